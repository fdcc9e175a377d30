"""The plausibility model flags what cannot be, and little else."""

import numpy as np
import pandas as pd
import pytest
from methods.profiles.cases import by_feature, every_type, kinds_of, normal, sample_features
from support import build

from reportgen.methods.plausibility import model as plausibility
from reportgen.methods.plausibility.model import QuantileForest, grow


def plausible_values(sample, queries, features=None):
    """Through JSON, as in a build."""
    fitting, asking = (plausibility.PlausibilityModel(sample, kinds_of(sample)) for _ in range(2))
    stored = {name: fitting.fit_rule(name, 0).model_dump_json() for name in features or sample}
    rows = asking.encode(queries)
    return {
        name: asking.plausible_values(name, plausibility.FeatureRule.model_validate_json(rule), rows)
        for name, rule in stored.items()
    }


def flagged(sample, queries, features=None):
    """For each cell of the queries, whether it is called implausible."""
    return pd.DataFrame(
        {
            name: [answer.flags(row, queries[name].iloc[[row]]) == [False] for row in range(len(queries))]
            for name, answer in plausible_values(sample, queries, features).items()
        }
    )


def flags_of(sample, row, name, values):
    return plausible_values(sample, sample.loc[[row]], [name])[name].flags(0, pd.Series(values))


def test_the_lightest_gentoo_cannot_have_a_deep_bill():
    penguins = sample_features("penguins")
    lightest = penguins[penguins["species"] == "Gentoo"]["body_mass_g"].idxmin()
    assert flags_of(penguins, lightest, "bill_depth_mm", [14.5, 17.0]) == [True, False]


def test_the_lightest_gentoo_cannot_be_an_adelie():
    """It has an Adelie's mass, but no Adelie has so shallow a bill."""
    penguins = sample_features("penguins")
    lightest = penguins[penguins["species"] == "Gentoo"]["body_mass_g"].idxmin()
    assert flags_of(penguins, lightest, "species", ["Gentoo", "Adelie"]) == [True, False]


def test_a_january_day_cannot_be_hot():
    assert flags_of(sample_features("bike"), 17, "temp", [5.0, 30.0]) == [True, False]


@pytest.mark.parametrize("name", ["bike", "penguins", "credit"])
def test_few_held_out_values_are_flagged(name):
    frame = sample_features(name).sample(frac=1, random_state=0)
    folds = np.arange(len(frame)) % 5
    flags = pd.concat(flagged(frame[folds != fold][:600], frame[folds == fold][:150]) for fold in range(5))
    assert 0.02 <= flags.to_numpy().mean() <= 0.08
    assert flags.mean().max() <= 0.1


@pytest.mark.parametrize("rows", [200, 1_500])
def test_independent_features_are_plausible_in_their_middle_and_not_far_out(rows):
    def independent(count, seed):
        frame = normal(count, "abcde", seed)
        return frame.assign(b=np.exp(2 * frame["b"]), c=(3 * frame["c"]).round())

    queries = independent(300, 1)
    flags, central = flagged(independent(rows, 0), queries), normal(300, "abcde", 1).abs() < 1.645
    assert flags.to_numpy()[central].mean() < 0.01
    assert flagged(independent(rows, 0), queries.assign(a=4.0, d=-4.0), ["a", "d"]).all(axis=None)


def test_few_rows_are_not_judged():
    frame = normal(80, "ab")
    frame.loc[49:, "b"] = np.nan
    profiles = by_feature(build(frame, lambda rows: rows["a"]).to_dict()["profiles"])
    assert set(profiles["b"]["plausible"]) == {None}
    assert None not in profiles["a"]["plausible"]


@pytest.mark.parametrize("regions", [3, 30])
def test_a_level_that_never_occurs_with_another(regions):
    region = np.random.default_rng(0).integers(regions, size=1_500)
    frame = normal(1_500, "ab").assign(region=[f"r{code}" for code in region], office=[f"o{code}" for code in region])
    queries = frame.drop_duplicates("region")
    answer = plausible_values(frame, queries, ["office"])["office"]
    assert [answer.flags(row, queries["office"]) for row in range(regions)] == np.eye(regions, dtype=bool).tolist()


def test_one_empty_cell_in_a_table_of_levels():
    random = np.random.default_rng(0)
    frame = normal(1_500, "ab").assign(job=random.choice(list("pqrs"), 1_500), home=random.choice(list("wxyz"), 1_500))
    frame = frame[(frame["job"] != "p") | (frame["home"] != "w")]
    queries = frame[:200].assign(home="w")
    flags, impossible = flagged(frame, queries, ["home"])["home"].to_numpy(), (queries["job"] == "p").to_numpy()
    assert flags[impossible].mean() > 0.9
    assert flags[~impossible].mean() < 0.05


@pytest.mark.parametrize("width", [3, 50])
def test_a_sum_of_two_features(width):
    frame = normal(1_400, [f"x{place}" for place in range(width)])
    frame["x2"] = frame["x0"] + frame["x1"]
    sample, held = frame[:1_200], frame[1_200:]
    assert flagged(sample, held, ["x2"])["x2"].mean() <= 0.1
    assert flagged(sample, held.assign(x2=held["x2"] - np.sign(held["x2"])), ["x2"])["x2"].mean() > 0.85


def test_a_strong_correlation_among_50_columns():
    frame = normal(1_400, [f"x{place}" for place in range(50)])
    frame["x1"] = frame["x0"] + 0.2 * frame["x1"]
    sample, held = frame[:1_200], frame[1_200:]
    assert flagged(sample, held, ["x1"])["x1"].mean() <= 0.1
    assert flagged(sample, held.assign(x1=held["x0"] - np.sign(held["x0"])), ["x1"])["x1"].mean() > 0.9


def test_a_missing_value_is_plausible_only_where_others_are_missing():
    frame = normal(600, "ab").assign(job=["none", "fixed", "fixed"] * 200)
    frame.loc[frame["job"] == "none", "b"] = np.nan
    assert [flags_of(frame, row, "b", [np.nan]) for row in (0, 1)] == [[True], [False]]


def test_a_sampled_row_does_not_vouch_for_itself():
    frame = normal(300, "ab")
    frame["b"] = frame["a"] + 0.1 * frame["b"]
    frame.loc[0] = [1.5, -1.5]
    assert flags_of(frame, 0, "b", [-1.5, 1.5]) == [False, True]


def test_an_answer_depends_on_no_other_query_or_feature():
    frame = every_type()
    together = plausible_values(frame, frame[:9])
    for name in ("float", "partial", "text"):
        alone = plausible_values(frame, frame[4:5], [name])[name]
        assert alone.flags(0, frame[name]) == together[name].flags(4, frame[name])


def test_huge_values_are_judged_like_any_others():
    frame = normal(200, "ab").assign(b=lambda rows: rows["a"] + 0.1 * rows["b"])
    instances = [{"row": 5, "set": {"b": 1e300}}]
    assert build(frame, lambda rows: rows["a"], instances=instances).to_dict()["instances"][0]["realism"]["unusual"]
    frame.loc[2] = [1.0, 1.0]
    large, huge = (frame.assign(b=frame["b"].mask(frame.index < 2, value)) for value in (1e6, 1.7e308))
    assert flags_of(huge, 2, "b", [1.0, 1.7e308]) == [True, False]
    assert flags_of(huge, 2, "b", frame["b"]) == flags_of(large, 2, "b", frame["b"])


def test_constraints_rule_points_out_and_the_plausible_range_cuts_them_off():
    frame, spec = normal(200, "ab").assign(b=lambda rows: rows["b"] + 9), {"constraints": ["a < 0.5"]}
    full = build(frame, lambda rows: rows["a"], **spec).to_dict()["profiles"][0]
    cut = build(frame, lambda rows: rows["a"], profiles={"range": "plausible"}, **spec).to_dict()["profiles"][0]
    kept = [value for value, flag in zip(full["grid"], full["plausible"], strict=True) if flag]
    assert cut["grid"] == kept
    assert max(kept) == max(value for value in full["grid"] if value < 0.5)


def test_a_number_that_follows_only_a_category_keeps_its_whole_spread():
    frame = normal(900, "ab").assign(kind=["p", "q", "r"] * 300)
    frame["a"] += 3 * (frame["kind"] == "p")
    assert 0.02 <= flagged(frame[:400], frame[400:], ["a"])["a"].mean() <= 0.08


def test_a_sum_of_skewed_features_far_from_one_in_size():
    frame = np.exp(normal(900, "abcd")) * 1e-9
    frame["c"] = frame["a"] + frame["b"]
    sample, held = frame[:700], frame[700:]
    assert flagged(sample, held, ["c"])["c"].mean() <= 0.1
    assert flagged(sample, held.assign(c=held["c"] / 2), ["c"])["c"].mean() > 0.9


def test_a_sampled_row_does_not_vouch_for_its_own_pair_of_levels():
    frame = normal(400, "ab").assign(job=list("pqrs") * 100, home=np.repeat(list("wxyz"), 100))
    frame = frame[(frame["job"] != "p") | (frame["home"] != "w") | (frame.index == 0)]
    assert flags_of(frame, 0, "home", ["w", "x"]) == [False, True]


def test_of_many_levels_the_common_are_assessed_and_the_rare_are_not():
    city = ["north"] * 300 + ["south"] * 300 + [f"village {number}" for number in range(900)]
    frame = normal(1_500, "a").assign(city=city, region=["n"] * 300 + ["s"] * 1_200)
    assert flags_of(frame, 0, "city", ["north", "south", "village 7"]) == [True, False, None]


def test_texts_that_never_repeat_are_not_assessed():
    frame = normal(300, "a").assign(text=[f"text {number}" for number in range(300)])
    assert not plausible_values(frame, frame[:1], ["text"])["text"].assessed


def stored_forest(sample):
    forest, _ = grow(sample, np.arange(len(sample)) % 7.0, np.random.default_rng(0))
    return QuantileForest.model_validate_json(forest.model_dump_json())


@pytest.mark.parametrize("width", [0, 1, 300])
def test_stored_trees_lead_to_the_leaves_that_scikit_learn_found(width):
    # So close together that single precision decides the side of a split.
    sample = 1 + np.random.default_rng(1).random((400, width)) * 1e-5
    forest = stored_forest(sample)
    assert (forest.apply(sample) == forest.leaves).all()
    assert (len(np.unique(forest.leaves)) > len(forest.roots)) == (width > 0)


def test_weights_are_those_of_a_loop_over_trees():
    sample = np.random.default_rng(1).random((60, 2))
    forest, positions = stored_forest(sample), np.array([-1, 3])
    leaves = forest.apply(np.array([[0.5, 0.5], sample[3]]))
    expected = np.zeros((2, 60))
    for query, position in enumerate(positions):
        for tree, leaf in enumerate(leaves[query]):
            if position < 0 or forest.out_of_bag[position, tree]:
                mates = [row for row in range(60) if forest.leaves[row, tree] == leaf and row != position]
                expected[query, mates] += 1 / len(mates)
    assert forest.summarise(lambda weights: weights, leaves, positions) == pytest.approx(expected / [[40], [20]])
