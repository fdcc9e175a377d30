import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from support import build, caveats, independent, linear, says

import reportgen
from reportgen.present.outline import remedies
from reportgen.review.diff import diff
from reportgen.review.wording import Phrasing

pytestmark = pytest.mark.usefixtures("brief_importance")


def related(rows=200, seed=0):
    """b follows a closely."""
    data = independent(rows, seed)
    return data.assign(b=(data["a"] + data["b"] / 10 - 0.5).round(2))


def product(rows):
    return rows["a"] * rows["c"] + rows["b"]


def beyond_the_data(rows):
    """0 wherever the related rows lie. Its mean profile along a has a slope of about 1."""
    distance = rows["a"] - rows["b"]
    return distance * (distance.abs() > 1.5)


def report(data, model, features=("a",), entry=None, table=None, **spec):
    comparison = {"compare": "ale", "features": list(features) or None, **(entry or {})}
    return reportgen.build({"data": table or {}, "comparisons": [comparison], **spec}, data=data, models={"m": model})


def section(*arguments, **keys):
    return report(*arguments, **keys).comparisons[0]


def test_it_equals_a_naive_loop():
    data = related()
    (curve,) = section(data, product, entry={"bins": 5}).curves
    edges = np.quantile(data["a"], np.arange(6) / 5, method="inverted_cdf")
    effects = [0.0]
    for _, rows in data.groupby(pd.cut(data["a"], edges, include_lowest=True), observed=True):
        lower, upper = edges[len(effects) - 1 : len(effects) + 1]
        effects.append(effects[-1] + (product(rows.assign(a=upper)) - product(rows.assign(a=lower))).mean())
    assert curve.grid == edges.tolist()
    assert curve.predictions == pytest.approx(effects - np.interp(data["a"], edges, effects).mean())
    assert curve.dependence.predictions == pytest.approx((edges - data["a"].mean()) * data["c"].mean())


@pytest.mark.parametrize(
    ("model", "verdict"),
    [
        (linear, "holds up"),
        (lambda rows: rows["c"], "nil"),
        (
            lambda rows: rows["a"] + beyond_the_data(rows),
            r"(49|50|51)%.* smaller",
        ),
        (
            lambda rows: rows["a"] - 3 * beyond_the_data(rows),
            "against",
        ),
        (
            lambda rows: rows["a"] * rows["c"] - 1.5 * beyond_the_data(rows),
            r"\d\d% \(\d\d?% to \d\d%\) larger",
        ),
        (lambda rows: rows["a"] * (rows["c"] - 5), "uncertain"),
    ],
)
def test_the_verdict(model, verdict):
    assert re.search(rf"of a .*\b{verdict}\b", section(related(), model).summary)


def test_whole_weights_equal_repeated_rows():
    data = related(120)
    data["kind"] = pd.cut(data["b"] + data["c"], 3, labels=["y", "x", "z"]).astype(str)
    weights = np.random.default_rng(0).integers(0, 4, 120)

    def model(rows):
        return product(rows) + (rows["kind"] == "x") * rows["c"]

    keys = {"features": ["a", "kind"], "entry": {"bins": 5}}
    weighted = section(data.assign(w=weights), model, table={"weight": "w"}, **keys)
    repeated = section(data.loc[data.index.repeat(weights)].reset_index(drop=True), model, **keys)
    assert len(weighted.curves) == 2
    for first, second in zip(weighted.curves, repeated.curves, strict=True):
        assert first.grid == second.grid
        assert first.predictions == pytest.approx(second.predictions)
        assert first.dependence.predictions == pytest.approx(second.dependence.predictions)


def test_the_log_scale_and_a_derived_column():
    data = related()
    built = report(data, lambda rows: np.exp(rows["twice"] / 10), derived={"twice": "2 * a"}, output={"scale": "log"})
    (curve,) = built.comparisons[0].curves
    assert curve.predictions == pytest.approx(0.2 * (np.array(curve.grid) - data["a"].mean()))
    assert "on the log scale" in built.comparisons[0].summary


def test_dates_levels_and_missing_values():
    data = related()
    data["day"] = pd.Timestamp("2026-01-01") + pd.to_timedelta((data["a"] * 30).round(), "D")
    data["kind"] = np.array(["m", "z", "a", None], dtype=object)[(data["a"] // 2.51).astype(int)]
    data.loc[:1, "kind"] = "rare"
    data["count"] = (data["c"] // 4).astype(int)
    data.loc[:19, "c"] = np.nan
    worth = {"m": 1, "z": 4, "a": 2, "rare": 50}

    def model(rows):
        kind = rows["kind"].astype(object).map(worth).fillna(7).astype(float)
        return rows["day"].dt.dayofyear + kind + rows["c"].fillna(99) + rows["count"] ** 2

    built = report(data, model, ["day", "kind", "c", "count"])
    day, kind, number, count = built.comparisons[0].curves
    assert np.diff(day.predictions) == pytest.approx(np.diff(pd.to_datetime(day.grid).dayofyear))
    assert kind.grid == ["m", "z", "a", None]
    assert np.diff(kind.predictions) == pytest.approx([3, -2, 5])
    assert number.predictions == pytest.approx(np.array(number.grid) - data["c"].mean())
    assert (count.grid, np.diff(count.predictions).round(9).tolist()) == ([0, 1, 2], [1, 3])
    assert [curve.left_out for curve in (day, kind, number)] == pytest.approx([0, 0.01, 0.1])
    assert "10% of the rows left out" in built.to_html()


def test_a_range_limits_the_rows():
    data = related()
    spec = {"features": {"a": {"range": [2, 6]}}, "comparisons": [{"compare": "ale", "features": ["a"]}]}
    (curve,) = reportgen.build(spec, data=data, models={"m": linear}).comparisons[0].curves
    inside = data["a"][data["a"].between(2, 6)]
    assert (curve.grid[0], curve.grid[-1], curve.rows) == (2, 6, len(inside))
    assert curve.predictions == pytest.approx(3 * (np.array(curve.grid) - inside.mean()))


@pytest.mark.parametrize(
    ("data", "note"),
    [
        (independent(29), "Too few rows measure the effect of a."),
        (independent(60).assign(a=lambda rows: rows["a"].where(rows.index < 20)), "Too few rows measure"),
        (independent(60).assign(a=1.5), "No effect can be measured for a, for want of a second value."),
        (independent(60)[["a"]], "a is the only feature"),
    ],
)
def test_a_note_stands_for_what_cannot_be_measured(data, note):
    result = section(data, lambda rows: rows["a"].fillna(0))
    assert not result.curves
    assert result.summary.startswith(note)


def test_unnamed_features_are_those_that_vary_most():
    result = section(independent(), linear, features=(), entry={"top": 2})
    assert [curve.feature for curve in result.curves] == ["a", "b"]


def test_diff_sees_another_model_but_not_another_seed():
    data = related(600)
    data["kind"] = np.random.default_rng(0).choice(list("wxyz"), 600)

    def changes(old, new):
        return [change.text for change in diff(old, new) if change.section == "Comparisons"]

    def results(slope=0.0, seed=0):
        def model(rows):
            return product(rows) + slope * rows["a"] + (rows["kind"] == "x") * rows["c"]

        return report(data, model, ["a", "b", "kind"], {"sample": 200}, seed=seed).results

    first = results()
    assert changes(first, results(seed=1)) == changes(first, results(seed=2)) == []
    for other in (results(slope=0.01), results(slope=5, seed=1)):
        (text,) = changes(first, other)
        assert re.match(r"Local effects: a at ", text)


def test_a_default_report_answers_its_correlated_features():
    built = build(related(), comparisons=None)
    assert [curve.feature for curve in built.comparisons[-1].curves] == ["a", "b"]
    say = Phrasing(built.results)
    (correlated,) = remedies(caveats(built, "correlated")[0], say)
    assert says(correlated.sentence, "a and b", "holds up")
    (implausible,) = remedies(caveats(built, "implausible-range")[0], say)
    assert says(implausible.sentence, "a", "holds up")
    assert not says(implausible.sentence, "b")


def test_grouped_features_need_no_answer():
    built = build(related(60), comparisons=None, groups={"both": ["a", "b"]})
    assert "ale" not in [comparison.compare for comparison in built.comparisons]


def test_verify_recomputes_it(loans, run):
    loans.data.assign(age=loans.data["income"] + loans.data["age"] // 10).to_csv("loans.csv", index=False)
    spec = loans.spec(comparisons=None)
    assert run("build", spec, "--out", "out", "--format", "json").code == 0
    assert loans.results()["comparisons"][-1]["compare"] == "ale"
    assert run("verify", spec, "out/results.json").code == 0


def test_one_far_row_does_not_set_the_end_of_the_curve():
    data = independent(400)
    data.loc[0, "a"] = 30
    (curve,) = section(data, lambda rows: 100 * (rows["a"] > 20) - rows["a"]).curves
    assert curve.grid[-1] <= 10
    assert np.diff(curve.predictions) == pytest.approx(-np.diff(curve.grid))
    assert 0 < curve.left_out <= 0.01


def test_a_warning_quotes_only_the_effects_on_its_own_class():
    data = related()
    kinds = np.array(["low", "middle", "high"])[np.digitize(data["a"], [3.3, 6.6])]
    rows = [int(data["a"].idxmin()), int(data["a"].idxmax())]
    built = build(
        data,
        LogisticRegression(max_iter=1000).fit(data, kinds),
        instances=[{"row": rows[0], "name": "first"}, {"row": rows[1], "name": "second"}],
        comparisons=[{"compare": "ale", "features": ["a", "b"]}],
    )
    (warning,) = caveats(built, "correlated")

    def titles(instance):
        return [remedy.title for remedy in remedies(warning.revised(instance=instance), Phrasing(built.results))]

    assert titles(None) == titles("first") == ["Local effects (Probability of low)"]
    assert titles("second") == []


@pytest.mark.parametrize(("rows", "behind_the_profile"), [(200, 200), (900, 500)])
def test_the_page_tells_where_the_mean_profile_has_fewer_rows(rows, behind_the_profile, tmp_path):
    spec = {"comparisons": [{"compare": "ale", "features": ["a"]}], "report": {"formats": "html"}}
    (curve,) = reportgen.build(spec, data=related(rows), models={"m": product}, out=tmp_path).comparisons[0].curves
    assert curve.dependence_rows == behind_the_profile
    assert ("500 of the rows" in (tmp_path / "report.html").read_text()) == (rows > 500)
