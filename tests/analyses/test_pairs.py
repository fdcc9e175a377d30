import re
from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from support import build, caveats, independent, linear, numbers_in, page_text, says

import reportgen
from reportgen.present import effects
from reportgen.present.blocks import Exhibit, walk
from reportgen.present.outline import remedies
from reportgen.review.diff import diff
from reportgen.review.wording import Phrasing

pytestmark = pytest.mark.usefixtures("brief_importance")


def table(rows=60, columns="abcd", seed=0):
    """b leans on a."""
    data = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, len(columns))), columns=list(columns))
    return data.assign(b=data["b"] + data["a"] / 2).round(2)


def tangled(rows):
    return 2 * rows["a"] * rows["b"] + rows["a"] * rows["c"] * (rows["d"] > 0) + np.sin(rows["d"])


def crossed(rows):
    return (rows["a"] - 5) * (rows["c"] - 5) + rows["b"]


def report(data, model, entry=None, columns=None, **spec):
    comparisons = [{"compare": "pairs", **(entry or {})}]
    spec = {"data": columns or {}, "instances": [{"row": 0, "name": "first"}], "comparisons": comparisons, **spec}
    return reportgen.build({"profiles": {"points": 3}, **spec}, data=data, models={"m": model})


def section(*arguments, **keys):
    return report(*arguments, **keys).comparisons[0]


def naive(predict, data, weights=None, players=None, reference=None):
    """The share, and by pair the strength, H² and the first row's index, straight from their definitions."""
    players = players or {name: [name] for name in data}
    reference = data if reference is None else reference

    def worth(row, coalition, rows):
        own = {name: data[name].iloc[row] for player in coalition for name in players[player]}
        return np.average(predict(rows.assign(**own)), weights=weights)

    def dependence(*coalition):
        values = np.array([worth(row, coalition, data) for row in range(len(data))])
        return values - np.average(values, weights=weights)

    def mean_square(values):
        return np.average(values**2, weights=weights)

    singles, whole = {player: dependence(player) for player in players}, dependence(*players)
    by_pair, count = {}, len(players)
    for j, k in combinations(players, 2):
        joint, index = dependence(j, k), 0
        square = mean_square(joint - singles[j] - singles[k])
        for size in range(count - 1):
            for rest in combinations([player for player in players if player not in (j, k)], size):
                both, first, second, none = (worth(0, rest + more, reference) for more in ((j, k), (j,), (k,), ()))
                chance = factorial(size) * factorial(count - size - 2) / factorial(count - 1)
                index += chance * (both - first - second + none)
        by_pair[frozenset((j, k))] = np.sqrt(square), square / mean_square(joint), index
    return mean_square(whole - sum(singles.values())) / mean_square(whole), by_pair


def assert_equal(result, expected):
    share, by_pair = expected
    indices = {frozenset(index.features): index.value for index in result.interactions}
    assert result.share.low == result.share.high == pytest.approx(share)
    assert len(result.pairs) == len(indices) == len(by_pair)
    for pair in result.pairs:
        key = frozenset(pair.features)
        assert (pair.strength, pair.h2, indices[key]) == pytest.approx(by_pair[key], abs=1e-7)
    assert [pair.strength for pair in result.pairs] == sorted((pair.strength for pair in result.pairs), reverse=True)


def test_h_on_iris_is_that_of_the_r_package_hstats():
    iris = load_iris()
    data = pd.DataFrame(iris.data, columns=["length", "width", "petal_length", "petal_width"])
    data["species"] = iris.target_names[iris.target]

    def design(rows):
        species = [(rows["species"] == name).to_numpy(float) for name in iris.target_names]
        slopes = [flag * rows["length"] for flag in species]
        return np.column_stack([*species, *slopes, rows["petal_length"], rows["petal_width"]])

    coefficients = np.linalg.lstsq(design(data), data.pop("width"), rcond=None)[0]
    first, *others = section(data, lambda rows: design(rows) @ coefficients).pairs
    assert first.features == ("length", "species")
    assert np.sqrt(first.h2) == pytest.approx(0.2624154, abs=5e-8)
    assert [pair.strength for pair in others] == [0] * 5


def test_a_function_equals_brute_force_against_another_reference():
    data = table(30)
    result = section(data, tangled, shapley={"reference": {"where": "c > 0"}})
    assert result.route == "every row"
    assert_equal(result, naive(tangled, data, reference=data[data["c"] > 0]))


@pytest.mark.parametrize("shortcuts", [True, False])
def test_trees_equal_brute_force_with_weights_a_group_and_missing_values(shortcuts):
    training = table(400, "abcde")
    training["y"] = tangled(training) + training["e"] * training["b"]
    training.loc[::7, "c"] = np.nan
    model = HistGradientBoostingRegressor(max_iter=6, learning_rate=0.5, min_samples_leaf=5)
    model.fit(training[list("abcde")], training["y"])
    data, weights = training.loc[:34, list("abcde")], np.arange(1, 36) % 4
    keys = {"groups": {"g": ["d", "e"]}, "shapley": {"shortcuts": shortcuts}}
    result = section(data.assign(w=weights), model, columns={"weight": "w"}, **keys)
    assert result.route == ("tree patterns" if shortcuts else "every row")
    assert_equal(result, naive(model.predict, data, weights, {"a": ["a"], "b": ["b"], "c": ["c"], "g": ["d", "e"]}))


@pytest.mark.parametrize(("explained", "sign"), [("yes", 1), ("no", -1)])
def test_a_boosted_classifier_is_judged_on_its_log_odds(explained, sign):
    training = table(300, "abc")
    labels = np.where(training["a"] * training["b"] + training["c"] > 0.3, "yes", "no")
    model = HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=5).fit(training, labels)
    result = section(training[:25], model, output={"class": explained})
    assert (result.route, result.scale) == ("tree patterns", "log-odds")
    assert "on the log-odds scale" in result.summary
    assert_equal(result, naive(lambda rows: sign * model.decision_function(rows), training[:25]))


def test_one_of_a_forests_three_classes():
    training = table(200, "abc")
    labels = np.array(["x", "y", "z"])[np.digitize(training["a"] * training["c"] + training["b"], [-0.5, 0.5])]
    model = RandomForestClassifier(3, random_state=0).fit(training, labels)
    result = section(training[:25], model, output={"class": "y"})
    assert result.route == "tree patterns"
    assert_equal(result, naive(lambda rows: model.predict_proba(rows)[:, 1], training[:25]))


def test_a_logistic_regression_interacts_only_in_probability():
    data = table(25, "abc")
    model = LogisticRegression().fit(data, data["a"] + data["c"] > 0)
    result = section(data, model)
    assert result.route == "linear terms"
    assert says(result.summary, "no interaction", "log-odds")
    assert_equal(
        section(data, model, {"scale": "explained"}), naive(lambda rows: model.predict_proba(rows)[:, 1], data)
    )


@pytest.mark.parametrize(("rows", "route"), [(40, "every row"), (1_000, "sampled")])
def test_an_additive_model_has_no_interaction(rows, route):
    built = report(table(rows), lambda rows: 1e6 + np.exp(rows["a"]) - rows["b"] ** 2 + rows["c"], {"budget": 30_000})
    result = built.comparisons[0]
    assert result.route == route
    where = " in the rows sampled" if route == "sampled" else ""
    assert result.summary.startswith(f"There is no interaction{where}: ")
    assert {(pair.h2, pair.high) for pair in result.pairs} == {(0, 0)}
    assert {(index.low, index.high) for index in result.interactions} == {(0, 0)}
    assert "Strongest pairs" not in built.to_html()


def test_stumps_have_no_interaction():
    data = table(200)
    result = section(data, HistGradientBoostingRegressor(max_iter=20, max_depth=1).fit(data, tangled(data)))
    assert result.route == "tree patterns"
    assert result.summary.startswith("There is no interaction: ")


def test_the_log_scale_and_a_derived_column():
    data = independent(30)
    keys = {"derived": {"ab": "a * b"}, "output": {"scale": "log"}}
    built = report(data, lambda rows: np.exp(rows["ab"] / 50 + rows["c"] / 5), **keys)
    assert_equal(built.comparisons[0], naive(lambda rows: rows["a"] * rows["b"] / 50 + rows["c"] / 5, data))
    factor = np.exp(built.comparisons[0].pairs[0].strength)
    assert says(page_text(built), "a with b", f"factor of {factor:.3f}")


@pytest.mark.parametrize(("budget", "route"), [(1_500_000, "every row"), (250_000, "sampled")])
def test_the_surface_holds_the_mean_interaction_of_cells_of_five_rows_or_more(budget, route):
    data = independent(400)
    data.loc[:3, "a"] = np.nan
    data["c"] = np.where(data.index < 4, "rare", np.where(data["c"] > 4, "high", "low"))

    def model(rows):
        return rows["a"].fillna(0) * (rows["c"] == "high") + rows["b"]

    result = section(data, model, {"budget": budget})
    a, high = data["a"].fillna(0), data["c"] == "high"
    interaction = (a - a.mean()) * (high - high.mean())
    interaction -= interaction.mean()
    ranges, levels = result.surface.bins
    assert (result.route, result.surface.features) == (route, ("a", "c"))
    assert ([part.kind for part in ranges], [part.value for part in levels]) == (["range"] * 5, ["high", "low"])
    for part, cells in zip(ranges, result.surface.cells, strict=True):
        inside = data["a"].between(part.above or -1, part.up_to or 11, inclusive="right")
        for level, cell in zip(levels, cells, strict=True):
            expected = interaction[inside & (data["c"] == level.value)].mean()
            assert cell.value == pytest.approx(expected, abs=cell.high - cell.low + 1e-9)
            assert cell.high - cell.low < 0.4
    assert "rare" not in result.model_dump_json()


def test_the_figures_offer_their_numbers():
    built = report(independent(200), lambda rows: np.exp(crossed(rows) / 10), output={"scale": "log"})
    result = built.comparisons[0]
    drawn = [
        block
        for block, _ in walk(effects.interacting_pairs(result, Phrasing(built.results)))
        if isinstance(block, Exhibit)
    ]
    (pair,), cells, (index,) = (block.numbers for block in drawn if block.numbers)
    assert (pair.feature, pair.second_feature) == ("a", "c")
    assert pair.value == pytest.approx(np.exp(result.pairs[0].strength))
    assert [cell.value for cell in cells] == pytest.approx(
        [np.exp(cell.value) for row in result.surface.cells for cell in row if cell]
    )
    assert (cells[0].at, cells[0].up_to) == (None, result.surface.bins[0][0].up_to)
    assert (index.series, index.value) == ("first", pytest.approx(np.exp(result.interactions[0].value)))


def test_dates_and_many_levels_are_binned():
    data = independent(300).assign(kind=np.random.default_rng(0).choice(list("pqrstuvw"), 300))
    data["a"] = pd.Timestamp("2026-01-01") + pd.to_timedelta((data["a"] * 30).round(), "D")
    built = report(data, lambda rows: rows["a"].dt.dayofyear * (rows["kind"] == "p"), {"budget": 50_000})
    days, kinds = built.comparisons[0].surface.bins
    assert days[0].up_to.startswith(str(data["a"].sort_values().iloc[59].date()))
    assert [part.kind for part in kinds] == ["value"] * 5 + ["other"]
    assert f"up to {days[0].up_to}" in built.to_html()


def test_a_wide_table_is_screened_within_the_budget():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 24)).round(2)).add_prefix("x")
    calls = []

    def model(rows):
        calls.append(len(rows))
        return rows.sum(axis=1) + 3 * rows["x20"] * rows["x23"]

    shapley = {"budget": 2_000}
    report(data, model, comparisons=[{"compare": "features"}], shapley=shapley)  # with the first page's importance
    without = sum(calls)
    result = section(data, model, {"budget": 100_000}, shapley=shapley)
    assert sum(calls) - 2 * without <= 140_000
    assert result.screened
    assert result.pairs[0].features == result.interactions[0].features == ("x20", "x23")
    assert section(data, model, {"budget": 10_000}, shapley=shapley).obstacle == "budget"


def test_features_limit_the_pairs_but_not_the_share():
    everything, some = section(table(30), tangled), section(table(30), tangled, {"features": ["c", "a"]})
    (expected,) = [pair for pair in everything.pairs if pair.features == ("a", "c")]
    assert some.share.value == pytest.approx(everything.share.value, rel=1e-12)
    assert [pair.strength for pair in some.pairs] == pytest.approx([expected.strength], rel=1e-12)
    assert says(some.summary, "among a and c")


def test_no_winner_is_named_among_equals():
    data = table(1_000)
    result = section(data.assign(b=data["c"].to_numpy()[::-1]), lambda rows: rows["a"] * (rows["b"] + rows["c"]))
    assert "No pair is clearly the strongest" in result.summary


@pytest.mark.parametrize(
    ("data", "model", "note"),
    [
        (independent(19), crossed, "fewer than 20 rows"),
        (independent(40)[["a"]], lambda rows: rows["a"] ** 2, "needs two features"),
        (independent(40).assign(b=1.5, c=2.5), crossed, "b and c each have one value throughout"),
        (independent(40), lambda rows: 0 * rows["a"] + 0.3, "does not vary"),
    ],
)
def test_a_note_stands_for_what_cannot_be_measured(data, model, note):
    built = report(data, model)
    result = built.comparisons[0]
    assert (result.pairs, result.interactions, result.share) == ([], [], None)
    assert note in result.summary
    assert note in built.to_html()


def test_noise_does_not_pass_for_interaction():
    random = np.random.default_rng(0)
    built = report(independent(40), lambda rows: rows["a"] + 9 * random.normal(size=len(rows)))
    assert built.comparisons[0].obstacle == "unrepeatable"
    (caveat,) = caveats(built, "interaction")
    assert "depends on" not in caveat.message


def test_a_constant_feature_is_in_no_pair():
    result = section(independent(40).assign(b=1.5), crossed)
    assert [pair.features for pair in result.pairs] == [index.features for index in result.interactions] == [("a", "c")]
    assert result.constant == ["b"]
    assert says(result.summary, "b", "one value")


def test_a_report_without_instances():
    spec = {"comparisons": [{"compare": "pairs"}]}
    built = reportgen.build(spec, data=independent(40), models={"m": crossed})
    assert (built.comparisons[0].pairs[0].features, built.comparisons[0].interactions) == (("a", "c"), [])
    assert "Strongest pairs" in built.to_html()


def test_diff_sees_another_model_but_not_another_seed():
    def results(slope=0.0, seed=0):
        def model(rows):
            return tangled(rows) + slope * rows["a"] * rows["b"]

        return report(table(400), model, {"budget": 30_000}, seed=seed).results

    def changes(old, new):
        return [change.text for change in diff(old, new) if change.section == "Comparisons"]

    first = results()
    assert first.comparisons == results().comparisons
    assert changes(first, results(seed=1)) == changes(first, results(seed=2)) == []
    for other in (results(slope=0.01), results(slope=10, seed=1)):
        assert re.search(r"a b strength [\d.]+ → [\d.]+", " ".join(changes(first, other)))


def test_the_caveat_names_the_partner_without_the_section():
    (caveat,) = caveats(build(model=crossed), "interaction")
    assert "{compare: pairs}" in caveat.spec_advice
    first = caveat.features[0]
    assert caveat.message.endswith(f"The effect of {first} depends on {({'a': 'c', 'c': 'a'})[first]}.")


def test_a_default_report_answers_its_differing_profiles():
    data = independent(80)
    built = build(data, crossed, comparisons=None)
    (caveat,) = caveats(built, "interaction")
    (remedy,) = remedies(caveat, Phrasing(built.results))
    size = ((data["a"] - data["a"].mean()) * (data["c"] - data["c"].mean())).std(ddof=0)
    assert not caveat.spec_advice
    first, second = caveat.features
    assert says(remedy.sentence, first, f"with {second}")
    assert numbers_in(remedy.sentence) == [f"{size:.2f}"]
    assert f'href="#{remedy.anchor}"><bdi>Features that act together' in built.to_html()


@pytest.mark.parametrize(
    ("data", "model"),
    [(independent(), linear), (independent().assign(b=lambda rows: rows["a"] + rows["b"] / 10), crossed)],
)
def test_a_default_report_has_none_without_the_warning_or_beside_local_effects(data, model):
    assert "pairs" not in [comparison.compare for comparison in build(data, model, comparisons=None).comparisons]


def test_verify_recomputes_it(loans, run):
    formula = "0.5 + (rows['income'] - 55) * (rows['amount'] - 500) / 50_000"
    (loans.folder / "rules.py").write_text(f"def risk(rows):\n    return ({formula}).clip(0, 1)\n")
    spec = loans.spec(comparisons=None)
    assert run("build", spec, "--out", "out", "--format", "json").code == 0
    assert loans.results()["comparisons"][-1]["pairs"][0]["features"] == ["income", "amount"]
    assert run("verify", spec, "out/results.json").code == 0


def test_a_group_does_not_lend_one_member_the_partner_of_another():
    data = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (200, 4)), columns=list("abcd"))
    built = reportgen.build(
        {"groups": {"G": ["a", "b"]}, "comparisons": [{"compare": "pairs"}], "instances": [{"row": 0}]},
        data=data,
        models={"m": lambda rows: 3 * (rows["a"] + 1) * rows["c"] + 4 * (rows["b"] + 1) * (rows["d"] + 1)},
    )
    (warning,) = (caveat for caveat in built.caveats if caveat.code == "interaction")
    assert says(warning.message, "of a", "on c")
    assert not says(warning.message, "d")


def test_an_interaction_inside_a_group_is_not_denied():
    data = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (200, 3)), columns=list("abd"))
    built = reportgen.build(
        {"groups": {"G": ["a", "b"]}, "comparisons": [{"compare": "pairs"}], "instances": [{"row": 0}]},
        data=data,
        models={"m": lambda rows: rows["a"] * rows["b"] + rows["d"]},
    )
    assert built.comparisons[0].summary.endswith("Interactions inside G are not measured.")
    assert built.to_html().count("There is no interaction") == 1
