"""Each caveat just either side of each of its thresholds, on edited records of one small build."""

import math

import pytest
from support import build, independent, linear

from reportgen.review.caveats import RULES, TITLES, needs
from reportgen.review.wording import Phrasing
from reportgen.schema.explanations import Contribution
from reportgen.schema.records import Association, Performance, Shape


@pytest.fixture(scope="module")
def results():
    data = independent(60)
    models = {"m": linear, "n": lambda rows: linear(rows)}
    return build(data.assign(y=linear(data)), models, "y", instances=[{"values": {"a": 8, "b": 7, "c": 6}}]).results


def severities(results, code):
    return [caveat.severity for caveat in RULES[code].finder(results, Phrasing(results))]


def with_first(results, field, **fields):
    """With these fields replaced in the first record of a list."""
    first, *others = getattr(results, field)
    return results.revised(**{field: [first.revised(**fields), *others]})


def with_reference(results, **fields):
    return results.revised(references={"default": results.references["default"].revised(**fields)})


def contributions(values, half_widths=(0, 0, 0)):
    return [
        Contribution(feature=name, value=value, low=value - half, high=value + half)
        for name, value, half in zip("abc", values, half_widths, strict=True)
    ]


@pytest.mark.parametrize(("strength", "expected"), [(0.699, []), (0.7, ["warning"])])
def test_correlated(results, strength, expected):
    pair = Association(features=("a", "b"), measure="rank correlation", strength=strength)
    assert severities(results.revised(associations=[pair]), "correlated") == expected


@pytest.mark.parametrize(
    ("share", "swing", "expected"), [(0.249, 0.5, []), (0.25, 0.199, ["note"]), (0.25, 0.201, ["warning"])]
)
def test_implausible_range(results, share, swing, expected):
    a = independent(60).a
    widest = 3 * (a.max() - a.min())
    profiles = [profile.revised(implausible_share=0.0) for profile in results.profiles]
    profiles[0] = profiles[0].revised(
        predictions=[0.0] * (len(profiles[0].grid) - 1) + [widest],
        implausible_share=share,
        implausible_swing=swing * widest,
    )
    assert severities(results.revised(profiles=profiles), "implausible-range") == expected


@pytest.mark.parametrize(("half_width", "expected"), [(1.49, []), (1.51, ["warning"])])
def test_imprecise_by_a_wide_interval(results, half_width, expected):
    parts = contributions((10, 5, 1), (0, half_width, 0))
    assert severities(with_first(results, "explanations", exact=False, contributions=parts), "imprecise") == expected


@pytest.mark.parametrize(("value", "expected"), [(0.19, []), (0.21, ["warning"])])
def test_imprecise_by_a_few_rows(results, value, expected):
    """The value and three half-widths must pass a twentieth of the largest contribution."""
    parts = contributions((10, 5, value), (0, 0, 0.1))
    edited = with_first(results, "explanations", exact=False, contributions=parts, fragile=["c"])
    assert severities(edited, "imprecise") == expected


@pytest.mark.parametrize(
    ("background", "sensitivity", "expected"),
    [(499, 0, ["note"]), (500, 0, []), (499, 1, ["warning"]), (500, 1, ["note"])],
)
def test_imprecise_by_a_zero_that_the_sample_may_have_missed(results, background, sensitivity, expected):
    edited = with_reference(results, rows=1_000, background=list(range(background)))
    edited = with_first(edited, "explanations", exact=False, contributions=contributions((0, 5, 1)))
    assert severities(with_first(edited, "profiles", sensitivity=sensitivity), "imprecise") == expected


@pytest.mark.parametrize(("unshared", "size", "expected"), [(0.399, 4, []), (0.4, 0.999, []), (0.4, 1, ["warning"])])
def test_interaction(results, unshared, size, expected):
    shapes = [
        Shape(feature="a", output="prediction", size=4, unshared=0),
        Shape(feature="b", output="prediction", size=size, unshared=unshared),
    ]
    assert severities(with_first(results, "models", shapes=shapes), "interaction") == expected


@pytest.mark.parametrize(("difference", "expected"), [(4.99, []), (5.01, ["warning"]), (-5.01, ["warning"])])
def test_models_disagree_by_half_a_standard_deviation(results, difference, expected):
    edited = with_first(results, "models", spreads={"prediction": 10})
    edited = with_first(edited, "explanations", response=3 * 8 - 2 * 7 + 0.5 * 6 + difference)
    assert severities(edited, "models-disagree") == expected


@pytest.mark.parametrize(
    ("first", "second", "half_width", "expected"),
    [(2.51, -2.51, 0, ["note"]), (2.49, -2.51, 0, []), (2.51, -2.49, 0, []), (2.51, -2.51, 0.02, [])],
)
def test_models_disagree_by_opposite_contributions(results, first, second, half_width, expected):
    explanations = [
        explanation.revised(contributions=contributions((10, value, 0), (0, half_width, 0)))
        for explanation, value in zip(results.explanations, (first, second), strict=True)
    ]
    assert severities(results.revised(explanations=explanations), "models-disagree") == expected


@pytest.mark.parametrize(("rows", "expected"), [(30, []), (29, ["warning"]), (2, ["warning"]), (1, ["note"])])
def test_small_reference(results, rows, expected):
    assert severities(with_reference(results, rows=rows), "small-reference") == expected


@pytest.mark.parametrize(("share", "expected"), [(0.099, []), (0.1, ["note"]), (0.249, ["note"]), (0.25, ["warning"])])
def test_unrealistic_coalitions(results, share, expected):
    realism = results.instances[0].realism.revised(far_mixed_rows=share)
    assert severities(with_first(results, "instances", realism=realism), "unrealistic-coalitions") == expected


@pytest.mark.parametrize(
    ("end", "beyond", "expected"), [(min, 0, []), (min, -0.001, ["warning"]), (max, 0, []), (max, 0.001, ["warning"])]
)
def test_out_of_range(results, end, beyond, expected):
    values = {"a": end(independent(60).a) + beyond, "b": 5, "c": 5}
    assert severities(with_first(results, "instances", values=values), "out-of-range") == expected


@pytest.mark.parametrize(("short_by", "expected"), [(1e-6, []), (0, ["warning"])])
def test_clipped(results, short_by, expected):
    edited = results.revised(output=results.output.revised(scale="log-odds", clip=1e-30))
    predictions = [-(30 * math.log(10) - short_by)] * len(results.profiles[0].grid)
    assert severities(with_first(edited, "profiles", predictions=predictions), "clipped") == expected


@pytest.mark.parametrize(
    ("metric", "own", "expected"),
    [
        ("RMSE", 0.5000004, []),
        ("RMSE", 0.5000006, ["serious"]),
        ("AUC", 0.4999996, []),
        ("AUC", 0.4999994, ["serious"]),
    ],
)
def test_worse_than_constant(results, metric, own, expected):
    performance = Performance(rows=60, measured_on="", held_out=None, metrics={metric: own}, constant={metric: 0.5})
    assert severities(with_first(results, "models", performance=performance), "worse-than-constant") == expected


@pytest.mark.parametrize(("pair", "expected"), [(None, []), (("b", "c"), ["note"]), (("a", "b"), ["warning"])])
def test_unstable_ranking_warns_only_of_the_first_place(results, pair, expected):
    edited = with_first(results, "explanations", contributions=contributions((3, 2, 1)), ties=[pair] if pair else [])
    assert severities(edited, "unstable-ranking") == expected


@pytest.mark.parametrize(("contribution", "expected"), [(0, ["note"]), (0.1, ["warning"])])
def test_missing_value_warns_only_of_a_leading_feature(results, contribution, expected):
    edited = with_first(results, "instances", values={"a": 8, "b": 7, "c": None})
    edited = with_first(edited, "explanations", contributions=contributions((3, 2, contribution)))
    assert severities(edited, "missing-value") == expected


@pytest.mark.parametrize(("value", "expected"), [(0.01, []), (-0.01, ["warning"])])
def test_reference_sensitive_when_a_leading_contribution_changes_sign(results, value, expected):
    edited = with_first(results, "explanations", contributions=contributions((3, 2, 1)))
    other = edited.explanations[0].revised(reference="other", contributions=contributions((3, 2, value)))
    references = edited.references | {"other": edited.references["default"]}
    edited = edited.revised(references=references, explanations=[*edited.explanations, other])
    assert severities(edited, "reference-sensitive") == expected


@pytest.mark.parametrize(("missing", "expected"), [(59, []), (60, ["note"])])
def test_no_variation_when_every_value_is_missing(results, missing, expected):
    assert severities(with_first(results, "features", missing=missing), "no-variation") == expected


def forbidding(codes, rows, columns=None, **spec):
    data = independent(rows).assign(**columns or {})
    checks = [{"check": "caveats", "forbid": [code]} for code in codes]
    instances = [{"values": {"a": 5, "b": 5, "c": 5}}]
    report = build(data.assign(y=linear(data)), instances=instances, checks=checks, **{"target": "y"} | spec)
    return dict(zip(codes, report.results.checks, strict=True))


# The builds in which each caveat cannot be looked for, with the reason that the check gives.
OBSTACLES = [
    (["correlated", "implausible-range", "unrealistic-coalitions", "unusual-instance"], 20, {}, "too few rows"),
    (["correlated"], 24, {}, "too few rows"),
    (["implausible-range", "interaction"], 60, {"profiles": {"features": []}}, "is profiled"),
    (["worse-than-constant"], 60, {"target": None}, "could not be scored"),
    (["drift", "group-gap"], 60, {}, "were compared"),
    (["performance-drop"], 60, {}, "two samples"),
    (["miscalibrated"], 60, {}, "apart from its training rows"),
    (["models-disagree"], 60, {}, "only one model"),
    (["reference-sensitive"], 60, {}, "no second reference"),
    (["unseen-level"], 60, {"columns": {"kind": ["p", "q"] * 30}}, "does not tell"),
]


@pytest.mark.parametrize(("codes", "rows", "spec", "reason"), OBSTACLES)
def test_forbidding_a_caveat_that_cannot_be_looked_for_is_not_run(codes, rows, spec, reason):
    for code, check in forbidding(codes, rows, **spec).items():
        is_named = TITLES[code].lower() in check.message.lower()
        assert (check.status, is_named, reason in check.message) == ("not run", True, True), code


def test_without_the_obstacles_the_same_checks_pass():
    results = build(independent(60), instances=[{"row": 0}]).results
    codes = list(dict.fromkeys(code for code, *_ in needs(results, results.models[0].name)))
    assert set(codes) == {code for listed, *_ in OBSTACLES for code in listed}
    models = {"m": linear, "n": linear}
    audits = [
        {"compare": "performance", "samples": ["even", "odd"]},
        {"compare": "drift", "from": "even", "to": "odd", "models": list(models)},
        {"compare": "disparity", "by": "odd", "models": list(models)},
        {"compare": "references", "references": {"same": {"where": "odd >= 0"}}, "models": list(models)},
    ]
    samples = {"even": {"where": "odd == 0"}, "odd": {"where": "odd == 1"}}
    checks = forbidding(codes, 200, columns={"odd": [0, 1] * 100}, model=models, samples=samples, comparisons=audits)
    assert {code: check.status for code, check in checks.items()} == dict.fromkeys(codes, "passed")
    assert forbidding(["correlated"], 25)["correlated"].status == "passed"
