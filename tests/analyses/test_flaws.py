"""Each flaw is planted in data whose true model is known, and must be the one finding."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import roc_auc_score

import reportgen
from reportgen.methods.flaws import ks_distance, regress, score_alone
from reportgen.present.blocks import Chart, Tabular, walk
from reportgen.present.figures import proof_block
from reportgen.review.wording import Phrasing

pytestmark = pytest.mark.usefixtures("brief_importance")

ROWS = 3_000
SAMPLES = {"old": {"where": "part == 0"}, "new": {"where": "part == 1"}}
FEATURES = ["income", "age", "debt", "region"]
IS_LATER = np.arange(ROWS) >= ROWS // 2


def margin(rows):
    return (0.03 * (50 - rows["income"].fillna(50)) + 0.04 * (rows["age"] - 45) + 0.8 * rows["debt"]).clip(-8, 8) - 1


def table(kind="class"):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "income": random.gamma(4, 12.5, ROWS).round(1),
            "age": random.integers(20, 71, ROWS),
            "debt": random.normal(0, 1, ROWS).round(3),
            "region": random.choice(["east", "north", "west"], ROWS),
            "sex": random.choice(["f", "m"], ROWS),
            "years": random.uniform(0.5, 2, ROWS),
            "part": IS_LATER.astype(int),
        }
    )
    outcomes = {
        "class": np.where(random.random(ROWS) < expit(margin(rows)), "bad", "good"),
        "value": margin(rows) + random.normal(0, 1, ROWS),
        "rate": random.poisson(np.exp(margin(rows)) * rows["years"]),
    }
    return rows.assign(y=outcomes[kind])


def audit(rows, model=margin, kind="class", extra=(), **keys):
    link = {"class": expit, "value": np.asarray, "rate": np.exp}[kind]
    by_kind = {"class": {"output": {"class": "bad"}, "decision": {"cutoff": 0.5, "above": "no", "below": "yes"}}}
    spec = {
        "data": {"target": "y", "exposure": "years" if kind == "rate" else None},
        "models": {"m": {"features": [*FEATURES, *extra]}},
        "samples": SAMPLES,
        "comparisons": [],
        "instances": [{"row": 0}],  # cheaper than the importance of every feature
        "shapley": {"background": 10},
        **by_kind.get(kind, {}),
    }
    return reportgen.build(spec | keys, data=rows, models={"m": lambda frame: link(model(frame))}).results


def named(results):
    return [(caveat.code, *caveat.features) for caveat in results.caveats if caveat.is_finding]


def later(rows, **columns):
    return rows.assign(**{name: rows[name].mask(IS_LATER, values) for name, values in columns.items()})


def plus(shift):
    return lambda rows: margin(rows) + shift(rows)


NOISE = np.random.default_rng(1).normal(size=ROWS)
UNUSED = [{"check": "unused", "features": ["sex"]}]
PLANTED = {
    ("leak", "calls"): lambda t: audit(
        t.assign(calls=(t["y"] == "bad") + 0.2 * NOISE), lambda rows: 25 * (rows["calls"] - 0.54), extra=["calls"]
    ),
    ("identifier", "account"): lambda t: audit(
        t.assign(account=NOISE.argsort()), plus(lambda rows: (rows["account"] - 1500) / 1e4), extra=["account"]
    ),
    ("proxy", "shop"): lambda t: audit(
        t.assign(shop=(t["sex"] == "f") + 0.2 * NOISE - 0.5),
        plus(lambda rows: 0.25 * rows["shop"]),
        extra=["shop"],
        checks=UNUSED,
    ),
    ("protected-input", "sex"): lambda t: audit(
        t, plus(lambda rows: 0.05 * (rows["sex"] == "f")), extra=["sex"], checks=UNUSED
    ),
    ("broken-feed", "income"): lambda t: audit(later(t, income=t["income"].mask(NOISE > 0))),
    ("swapped-columns", "age", "debt"): lambda t: audit(later(t.astype({"age": float}), age=t["debt"], debt=t["age"])),
    ("placeholder-value", "income"): lambda t: audit(t.assign(income=t["income"].mask(NOISE > 2, 9999))),
    ("shared-rows",): lambda t: audit(pd.concat([t, t.iloc[:500].assign(part=1)], ignore_index=True)),
    ("wrong-direction", "debt"): lambda t: audit(t, plus(lambda rows: -1.6 * rows["debt"])),
    ("changed-relation", "debt"): lambda t: audit(later(t, debt=NOISE)),
    ("cliff", "age"): lambda t: audit(t, plus(lambda rows: 2.0 * (rows["age"] >= 40))),
    ("jagged", "age"): lambda t: audit(t, plus(lambda rows: 1.5 * np.sin(rows["age"]))),
    ("weak-segment", "age", "region"): lambda t: audit(
        later(t, y=t["y"].mask((t["region"] == "east") & (t["age"] < 35) & (NOISE > 0), "bad"))
    ),
    ("miscalibrated",): lambda t: audit(t, plus(lambda rows: 0.6)),
}


@pytest.mark.parametrize("flaw", PLANTED, ids=lambda flaw: flaw[0])
def test_a_flaw_is_the_one_finding_and_has_its_proof(flaw):
    results = PLANTED[flaw](table())
    assert named(results) == [flaw]
    finding = results.caveats[0]
    assert finding.headline and finding.stake and finding.advice and results.verdict != "clear"
    drawn = [
        block
        for block, _ in walk([proof_block(finding.proof, "", Phrasing(results))])
        if isinstance(block, Tabular | Chart)
    ]
    assert [number.value for number in drawn[0].numbers] == [v for row in finding.proof.series.values() for v in row]


@pytest.mark.parametrize("kind", ["class", "value", "rate"])
def test_the_true_model_is_clear_and_a_reversed_effect_is_not(kind):
    rows = table(kind)
    results = audit(rows, kind=kind)
    assert (named(results), results.verdict) == ([], "clear")
    unsearched = {search.code for search in results.searches if search.obstacle}
    assert unsearched == {"proxy", "protected-input", "performance-drop", "group-gap", "drift", "unseen-level"}
    assert named(audit(rows, plus(lambda rows: -1.6 * rows["debt"]), kind)) == [("wrong-direction", "debt")]


def test_a_proxy_names_the_rows_that_its_gap_is_measured_on():
    (finding,) = (caveat for caveat in PLANTED["proxy", "shop"](table()).caveats if caveat.code == "proxy")
    assert "1,500 rows of old" in finding.stake


def test_a_disparity_check_alone_makes_its_column_protected():
    checks = [{"check": "disparity", "by": "sex", "min": 0.1}]
    results = audit(table(), plus(lambda rows: 0.05 * (rows["sex"] == "f")), extra=["sex"], checks=checks)
    assert named(results) == [("protected-input", "sex")]


def test_a_model_that_knows_its_rows_by_heart_is_overfit():
    rows = table()
    known = {row.debt + row.income: 3 if row.y == "bad" else -3 for row in rows[~IS_LATER].itertuples()}

    def by_heart(frame):
        keys = frame["debt"] + frame["income"]
        return keys.map(known).fillna(margin(frame) + 3 * np.sin(1e4 * keys))

    assert ("overfit",) in named(audit(rows, by_heart))


def test_features_that_add_nothing_are_a_note():
    rows = table("value").assign(extra=np.roll(NOISE, 1), more=np.roll(NOISE, 2))

    def two(frame):
        return 0.04 * frame["age"] + 0.8 * frame["debt"]

    def model(frame):
        return two(frame) + 0.001 * frame["income"] + 0.02 * (frame["extra"] + frame["more"])

    rows = rows.assign(y=two(rows) + NOISE)
    results = audit(rows, model, "value", extra=["extra", "more"])
    (note,) = (caveat for caveat in results.caveats if caveat.code == "needless-complexity")
    assert (note.severity, set(note.features)) == ("note", {"age", "debt"})
    assert note.numbers["two"] == pytest.approx(two(rows[IS_LATER]).corr(rows["y"][IS_LATER]) ** 2, abs=0.01)


def test_a_field_that_is_filled_in_after_some_events_is_a_leak():
    rows = table()
    rows["letter"] = np.where((rows["y"] == "bad") & (NOISE > 0.3), "sent", "none")
    results = audit(rows, plus(lambda rows: 5.0 * (rows["letter"] == "sent")), extra=["letter"])
    (leak,) = (caveat for caveat in results.caveats if caveat.code == "leak")
    told = (rows["letter"] == "sent")[~IS_LATER & (rows["y"] == "bad")].mean()
    assert (leak.features, leak.numbers["share"]) == (["letter"], pytest.approx(told))


def test_a_column_of_scores_is_searched_for_proxies():
    rows = table().assign(height=lambda rows: 165 + 14 * (rows["sex"] == "m") + 5 * NOISE)
    rows["score"] = expit(margin(rows) + 0.08 * (rows["height"] - 172))
    spec = {"data": {"target": "y", "features": [*FEATURES, "height"]}, "models": {"m": {"scores": "score"}}}
    spec |= {"output": {"class": "bad"}, "comparisons": [{"compare": "disparity", "by": "sex"}]}
    (proxy,) = (caveat for caveat in reportgen.build(spec, data=rows).caveats if caveat.code == "proxy")
    assert proxy.features == ["height"]
    assert proxy.numbers["auc"] == pytest.approx(roc_auc_score(rows["sex"] == "m", rows["height"]), abs=0.02)


def test_a_very_good_model_whose_world_moves_has_not_learnt_noise():
    rows = table("value")
    rows = rows.assign(y=margin(rows) + 0.2 * NOISE)
    results = audit(later(rows, y=0.6 * rows["y"] - 1.5), kind="value")
    codes = {caveat.code for caveat in results.caveats}
    assert "miscalibrated" in codes and "overfit" not in codes


def test_a_proxy_is_looked_for_between_the_groups_that_the_spec_cuts():
    rows = table().assign(born=np.random.default_rng(2).uniform(0, 100, ROWS).round())
    rows["tenure"] = NOISE + (rows["born"] - 50) / 60
    model, ends = plus(lambda rows: 0.3 * rows["tenure"]), rows[~IS_LATER].query("born < 10 or born >= 85")
    for keys, is_raised in (({}, False), ({"cuts": [10, 85]}, True)):
        comparisons = [{"compare": "disparity", "by": "born", **keys}]
        results = audit(rows, model, extra=["tenure"], comparisons=comparisons)
        assert (("proxy", "tenure") in named(results)) == is_raised
    numbers = next(caveat.numbers for caveat in results.caveats if caveat.code == "proxy")
    assert numbers["auc"] == pytest.approx(roc_auc_score(ends["born"] >= 85, ends["tenure"]), abs=0.04)
    assert numbers["gap"] == pytest.approx(expit(model(ends)).groupby(ends["born"] < 10).mean().diff().iloc[1])


def test_a_weak_segment_takes_a_special_code_for_a_level():
    rows = table().assign(arrears=np.resize([-9, 0, 1, 2, 3, 4], ROWS))
    rows = rows.assign(y=rows["y"].mask((rows["arrears"] == -9) & (NOISE > 0), "bad"))
    results = audit(rows, extra=["arrears"], features={"arrears": {"special": {-9: "No record"}}})
    (segment,) = (caveat.segment for caveat in results.caveats if caveat.code == "weak-segment")
    # The planted outcomes surprise the model most where it sees little risk, so a second condition may narrow it.
    assert [condition for condition in segment.split(" and ") if "arrears" in condition] == ["arrears == -9"]


def test_consequences_are_notes_that_a_check_can_still_forbid():
    comparisons = [
        {"compare": "performance", "samples": list(SAMPLES)},
        {"compare": "drift", "from": "old", "to": "new"},
    ]
    rows = table()
    checks = [{"check": "caveats", "forbid": ["drift"]}, {"check": "caveats", "severity": "serious"}]
    results = audit(later(rows, income=100 * rows["income"]), comparisons=comparisons, checks=checks)
    assert named(results) == [("broken-feed", "income")]
    assert {"drift", "miscalibrated"} <= {caveat.code for caveat in results.caveats if caveat.cause == "broken-feed"}
    assert [check.status for check in results.checks] == ["failed", "failed"]


def test_a_column_may_be_called_self():
    rows = table().rename(columns={"sex": "self"})
    model = plus(lambda rows: 0.1 * (rows["self"] == "f") + 2 * rows["debt"] * (rows["age"] - 45) / 15)
    assert audit(rows, model, extra=["self"]).models[0].shapes


def test_shares_are_by_weight():
    rows = table()
    rows = later(rows, income=rows["income"].mask(rows["years"] > 1.5))
    finding = audit(rows, data={"target": "y", "weight": "years"}, features={"income": {"label": "Pay"}}).caveats[0]
    assert finding.headline.startswith("Pay is missing") and "Pay" in finding.proof.title
    new = rows[IS_LATER]
    assert finding.numbers["after"] == pytest.approx(np.average(new["income"].isna(), weights=new["years"]))


def test_a_declared_code_and_a_clock_are_no_flaws():
    rows = table()
    rows = rows.assign(income=rows["income"].mask(NOISE > 2, -9), opened=2000 + np.arange(ROWS) // 300)
    model = plus(lambda rows: (rows["opened"] - 2005) / 1000)
    assert named(audit(rows, model, extra=["opened"], features={"income": {"special": {-9: "No record"}}})) == []


def test_a_column_of_scores_gets_the_searches_that_need_no_model():
    rows = table()
    rows = later(rows, income=rows["income"].mask(NOISE > 0))
    spec = {"data": {"target": "y"}, "models": {"m": {"scores": "pd"}}, "output": {"class": "bad"}, "samples": SAMPLES}
    results = reportgen.build(spec, data=rows.assign(pd=expit(margin(rows)))).results
    assert named(results) == [("broken-feed", "income")]
    obstacles = {search.code: search.obstacle for search in results.searches}
    assert obstacles["cliff"] and not obstacles["weak-segment"]


def test_without_samples_the_search_says_which_key_it_lacks():
    results = audit(table(), samples={}, checks=[{"check": "caveats", "forbid": ["broken-feed"]}])
    assert "samples" in next(search.spec_advice for search in results.searches if search.code == "broken-feed")
    assert results.checks[0].status == "not run"


@pytest.mark.parametrize("budget", [50, 1_000, 5_000])
def test_the_search_keeps_to_the_budget(budget, monkeypatch):
    from reportgen.analyses.flaws import search

    calls, counted, original = [], [], search.search

    def counting(*arguments) -> search.Found:
        calls.clear()
        found = original(*arguments)
        counted.append(sum(calls))
        return found

    def model(rows):
        calls.append(len(rows))
        return margin(rows) + 2.0 * (rows["age"] >= 40)

    monkeypatch.setattr(search, "search", counting)
    rows = table()
    results = audit(later(rows, income=rows["income"].mask(NOISE > 0)), model, shapley={"budget": budget})
    assert counted[0] <= budget
    assert ("broken-feed", "income") in named(results)


@pytest.mark.parametrize(("kind", "link"), [("class", "logit"), ("rate", "log")])
def test_the_regression_is_that_of_scikit_learn(kind, link):
    rows = table(kind)
    terms, weights = rows[["debt", "age"]].to_numpy(), rows["years"].to_numpy()
    outcomes = (rows["y"] == "bad" if kind == "class" else rows["y"] / weights).to_numpy(dtype=float)
    settings = {"solver": "newton-cholesky", "tol": 1e-10}
    oracle = LogisticRegression(C=1e12, **settings) if kind == "class" else PoissonRegressor(alpha=0, **settings)
    expected = oracle.fit(terms, outcomes, sample_weight=weights).coef_.ravel()
    assert regress(list(terms.T), outcomes, weights, link).slopes == pytest.approx(expected, rel=1e-4)


def test_a_feature_is_scored_out_of_fold():
    codes, outcomes = np.arange(200) // 7 % 6, (NOISE[:200] > 0).astype(float)
    folds = np.arange(200) % 5
    others = [outcomes[(codes == code) & (folds != fold)].mean() for code, fold in zip(codes, folds, strict=True)]
    assert score_alone(codes, outcomes, np.ones(200)) == pytest.approx(2 * roc_auc_score(outcomes, others) - 1)
    first, second = np.sort(NOISE[:90]), np.sort(NOISE[90:200] + 0.4)
    assert ks_distance(first, second) == pytest.approx(stats.ks_2samp(first, second).statistic)


def test_a_target_that_is_coded_the_other_way_later_is_one_finding():
    rows = table()
    results = audit(later(rows, y=rows["y"].map({"bad": "good", "good": "bad"})))
    assert [code for code, *_ in named(results)] == ["changed-relation"]
    assert "target" in results.caveats[0].advice and "overfit" not in {caveat.code for caveat in results.caveats}


def test_a_leak_that_is_blank_later_is_costed_where_it_has_values():
    rows = later(table().assign(calls=lambda t: (t["y"] == "bad") + 0.2 * NOISE), calls=0.0)
    leak = audit(rows, lambda rows: 25 * (rows["calls"] - 0.54), extra=["calls"]).caveats[0]
    assert leak.code == "leak" and "old" in leak.stake and leak.numbers["stake"] > 0.5


def test_a_cliff_in_points_shows_its_jump_and_says_how_many_rows_its_metric_has():
    rows = table()
    spec = {
        "data": {"target": "y"},
        "models": {"m": {"features": FEATURES, "ranking": "descending"}},
        "output": {"class": "bad"},
        "samples": SAMPLES,
        "comparisons": [],
        "instances": [{"row": 0}],
        "shapley": {"background": 10, "budget": 40_000},
    }
    points = {"m": lambda rows: 500 - 20 * (margin(rows) + 2.0 * (rows["age"] >= 40))}
    cliff = reportgen.build(spec, data=rows, models=points).results.caveats[0]
    assert cliff.code == "cliff" and "1,000 rows of new" in cliff.stake
    place = np.searchsorted(cliff.proof.at, 40) - 1
    implied, actual = (np.diff(values) for values in cliff.proof.series.values())
    assert implied.argmax() == place and implied[place] > actual[place] + 0.05


@pytest.mark.parametrize(("kind", "column", "factor"), [("value", "y", 0.001), ("rate", "years", 12)])
def test_outcomes_in_another_unit_are_a_broken_feed(kind, column, factor):
    rows = table(kind)
    results = audit(later(rows, **{column: factor * rows[column]}), kind=kind)
    assert named(results) == [("broken-feed",)]
    new = later(rows, **{column: factor * rows[column]})[IS_LATER]
    size = new["y"].abs().sum() / (new["years"].sum() if kind == "rate" else len(new))
    assert results.caveats[0].numbers["after"] == pytest.approx(size)
    assert "miscalibrated" in {caveat.code for caveat in results.caveats if caveat.cause}


def test_a_broken_column_is_charged_only_with_its_own_shift():
    rows = table("value")
    results = audit(later(rows, income=np.nan, debt=rows["debt"] + 0.5), kind="value")
    shift = float(results.caveats[0].stake.rpartition(" ")[2].rstrip(".").replace("−", "-"))
    assert shift == pytest.approx(0.03 * (rows["income"][~IS_LATER].mean() - 50), abs=0.005)


def test_noise_learnt_for_each_level_is_no_changed_relation():
    rows = table("value").assign(shop=[f"s{place}" for place in NOISE.argsort() % 30])
    learnt = (rows["y"] - rows["y"].mean())[~IS_LATER].groupby(rows["shop"]).mean()
    results = audit(rows, plus(lambda rows: rows["shop"].astype(object).map(learnt)), "value", ["shop"])
    assert named(results) == []
