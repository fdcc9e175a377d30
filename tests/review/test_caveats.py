"""Each caveat fires on data made to deserve it, and stays quiet on data that do not."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import ROOT, build, caveats, independent, linear, numbers_in

import reportgen
from reportgen.review.caveats import RULES

DATA = independent(300)
TWINS = DATA.assign(b=DATA.a + DATA.b / 20)
MIDDLE = [{"values": {"a": 6.5, "b": 6, "c": 6}}]
HALVES = np.where(DATA.a > 5, "high", "low")


def at(**values):
    return [{"values": {"a": 5, "b": 5, "c": 5} | values}]


def noisy(rows):
    return linear(rows) + np.random.default_rng().normal(size=len(rows))


def rare(rows):
    return rows["b"] / 100 + 100 * (rows["a"] > 9.9)


def old_pickle(folder):
    saved = pickle.dumps(LinearRegression().fit(DATA, linear(DATA)))
    older = "0.0." + "1" * (len(sklearn.__version__) - 4)
    (folder / "m.pkl").write_bytes(saved.replace(sklearn.__version__.encode(), older.encode()))
    spec = {"models": {"m": {"path": str(folder / "m.pkl")}}, "instances": MIDDLE, "comparisons": []}
    return reportgen.build(spec, data=DATA)


def new_level(_):
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression())
    model.fit(pd.DataFrame({"kind": ["p", "q"]}), [0, 1])
    return build(pd.DataFrame({"kind": ["p", "q", "r"]}), model)


def formula_of_the_exposure(_):
    """The model is given an exposure of 1, and so another load than the data have."""
    data = DATA.assign(years=1 + DATA.c, y=DATA.b)
    spec = {"data": {"target": "y", "exposure": "years"}, "instances": [{"row": 0}], "comparisons": []}
    spec |= {"derived": {"load": "a / years"}, "models": {"m": {"features": ["load"]}}}
    return reportgen.build(spec, data=data, models={"m": lambda rows: 1 + rows["load"]})


def audited(comparison, data=DATA):
    return build(data, target="y" if "y" in data else None, samples=SIDES, comparisons=[comparison])


SIDES = {"low": {"where": "a <= 5"}, "high": {"where": "a > 5"}}
OFF_WHERE_HIGH = DATA.assign(y=linear(DATA) + 10 * (DATA.a > 5))
ALIKE = [{"compare": "references", "references": {"alike": {"where": "a > 8"}}}]
FIRING = {
    "own-finding": lambda _: build(audit={"findings": [{"title": "No owner", "text": "None.", "owner": "Data"}]}),
    "correlated": lambda _: build(TWINS),
    "implausible-range": lambda _: build(TWINS),
    "unrealistic-coalitions": lambda _: build(TWINS),
    "unusual-instance": lambda _: build(TWINS, instances=at(a=2, b=8)),
    "out-of-range": lambda _: build(DATA, instances=at(a=11)),
    "missing-value": lambda _: build(DATA, lambda rows: linear(rows.fillna(0)), instances=at(a=None)),
    "constraint-violated": lambda _: build(DATA, constraints=["a <= b"]),
    "interaction": lambda _: build(DATA, lambda rows: (rows["a"] - 5) * (rows["b"] - 5)),
    "models-disagree": lambda _: build(DATA, {"m": linear, "n": lambda rows: linear(rows) + 20}),
    "reference-sensitive": lambda _: build(DATA, instances=at(a=7), comparisons=ALIKE),
    "small-reference": lambda _: build(DATA, shapley={"reference": {"where": "a > 9.7"}}),
    "unstable-ranking": lambda _: build(DATA, instances=at(a=7.3, b=1.9), shapley={"background": 30}),
    "imprecise": lambda _: build(independent(5_000), rare, instances=MIDDLE, shapley={"background": 100}),
    "nondeterministic-model": lambda _: build(DATA, noisy),
    "clipped": lambda _: build(DATA, lambda rows: 1.0 * (rows["a"] > 5), output={"class": "x", "scale": "log-odds"}),
    "version-mismatch": old_pickle,
    "unseen-level": new_level,
    "assumption": formula_of_the_exposure,
    "worse-than-constant": lambda _: build(DATA.assign(y=-linear(DATA)), target="y"),
    "performance-drop": lambda _: audited({"compare": "performance", "samples": list(SIDES)}, OFF_WHERE_HIGH),
    "miscalibrated": lambda _: audited({"compare": "performance", "samples": ["high"]}, OFF_WHERE_HIGH),
    "group-gap": lambda _: audited({"compare": "disparity", "by": "half"}, DATA.assign(half=HALVES)),
    "drift": lambda _: audited({"compare": "drift", "from": "low", "to": "high"}),
    "no-variation": lambda _: build(DATA.assign(c=1.5)),
}


@pytest.fixture(scope="module")
def sound():
    """Has every feature of a spec that could raise a caveat, and nothing wrong."""
    scores = {name: lambda rows, k=k: 1 / (1 + np.exp(-k * linear(rows))) for name, k in (("m", 0.1), ("n", 0.101))}
    return build(
        DATA,
        scores,
        instances=at(a=8, b=8, c=8),
        output={"class": "x", "scale": "log-odds"},
        constraints=["a <= 10"],
        comparisons=[{"compare": "references", "references": {"most": {"where": "c > 1"}}}],
    )


@pytest.mark.parametrize("code", [code for code, rule in RULES.items() if rule.finder])
def test_fires(code, tmp_path):
    raised = caveats(FIRING[code](tmp_path), code)
    assert raised
    assert all(caveat.message and caveat.advice for caveat in raised)


@pytest.mark.parametrize("code", RULES)
def test_stays_quiet(code, sound):
    assert not caveats(sound, code)


@pytest.mark.parametrize(
    ("data", "measure"),
    [
        (TWINS, "rank correlation"),
        (DATA.assign(b=HALVES), "correlation ratio of ranks"),
        (DATA.assign(a=HALVES, b=np.char.upper(HALVES)), "Cramér’s V"),
    ],
)
def test_correlation_of_any_two_types_suggests_a_group_and_a_group_settles_it(data, measure):
    report = build(data, lambda rows: rows["c"])
    (caveat,) = caveats(report, "correlated")
    assert caveat.features == ["a", "b"]
    assert numbers_in(caveat.message) == [f"{caveat.numbers['strength']:.2f}", "0", "1"]
    assert [pair.measure for pair in report.associations if list(pair.features) == ["a", "b"]] == [measure]
    # Halving a uniform variable explains 3/4 of its variance.
    assert caveat.numbers["strength"] == pytest.approx(0.75**0.5 if "ratio" in measure else 1, abs=0.01)
    assert "[a, b]" in caveat.spec_advice
    assert not caveats(build(data, lambda rows: rows["c"], groups={"g": ["a", "b"]}), "correlated")


def test_a_broken_constraint_is_counted():
    broken = DATA.index[DATA.a > DATA.b + 5]
    (caveat,) = caveats(build(DATA, constraints=["a <= b + 5"], instances=MIDDLE), "constraint-violated")
    assert caveat.numbers == {"rows": len(broken), "first_row": broken[0]}


def test_different_outcomes_are_serious_however_close():
    models = {"m": lambda rows: rows["a"], "n": lambda rows: rows["a"] - 0.01}
    (caveat,) = caveats(build(DATA, models, instances=at(a=5), decision={"cutoff": 5}), "models-disagree")
    assert caveat.severity == "serious"


@pytest.mark.parametrize("seed", range(6))
def test_a_contribution_that_rare_rows_carry_is_never_passed_as_precise(seed):
    report = build(independent(5_000), rare, instances=MIDDLE, shapley={"background": 100}, seed=seed)
    (caveat,) = caveats(report, "imprecise")
    assert caveat.severity == "warning"
    assert "a" in caveat.features


def test_a_random_model_is_never_called_exact():
    assert not build(DATA, noisy).explanations[0].exact


def test_the_evidence_counts_the_rows_of_the_related_pair_from_five():
    evidence = build(TWINS).evidence
    assert {evidence.feature, evidence.partner} == {"a", "b"}
    expected = np.histogram2d(TWINS[evidence.feature], TWINS[evidence.partner], bins=evidence.bins)[0]
    assert evidence.counts == np.where(expected < 5, 0, expected).tolist()


def test_many_correlated_sets_are_merged_and_the_weightiest_stand_alone():
    values = np.random.default_rng(0).normal(size=(100, 6))
    data = pd.DataFrame(np.repeat(values, 2, axis=1), columns=[f"{side}{pair}" for pair in range(6) for side in "xy"])
    instances = [{"values": dict.fromkeys(data, 1)}]
    report = build(data, lambda rows: rows @ 3.0 ** np.arange(12), instances=instances, shapley={"budget": 2_000})
    raised = [caveat.features for caveat in caveats(report, "correlated")]
    assert raised == [["x5", "y5"], ["x4", "y4"], ["x3", "y3"], ["x2", "y2", "x1", "y1", "x0", "y0"]]


def test_no_feature_is_suggested_for_two_groups():
    report = build(pd.read_csv(ROOT / "samples/penguins.csv").drop(columns="sex"), lambda rows: rows["bill_depth_mm"])
    raised = caveats(report, "correlated")
    assert sum("species" in caveat.features for caveat in raised) == 2
    assert sum("species" in caveat.spec_advice.partition("[")[2] for caveat in raised) == 1


def test_three_equal_contributions_are_named_as_one_set():
    data = pd.DataFrame(np.repeat(np.arange(40.0)[:, None], 3, axis=1), columns=["a", "b", "c"])
    (caveat,) = caveats(build(data, lambda rows: rows.sum(axis=1)), "unstable-ranking")
    assert (caveat.features, "equal in size" in caveat.message) == (["a", "b", "c"], True)
    assert caveat.message.endswith(": a, b and c.")
