import numpy as np
import pytest
from support import build, independent, linear, parts

import reportgen

DATA = independent(60).assign(y=lambda rows: np.where(rows.a > 5, linear(rows), 0))
SAMPLES = {"high": {"where": "a > 5"}, "both": {"sample": "high", "where": "b > 5"}}
HIGH = DATA[DATA.a > 5]
BOTH = HIGH[HIGH.b > 5]


@pytest.mark.parametrize(
    ("entry", "rows"),
    [
        ({"sample": "high"}, HIGH.index[:1]),
        ({"sample": "high", "row": 2}, HIGH.index[2:3]),
        ({"sample": "high", "where": "b > 5", "count": 3}, BOTH.index[:3]),
        ({"sample": "both", "pick": "lowest", "count": 2}, linear(BOTH).nsmallest(2).index),
    ],
)
def test_a_sample_selects_instances(entry, rows):
    report = build(DATA, target="y", samples=SAMPLES, instances=[entry])
    assert [instance.row for instance in report.instances] == list(rows)


def test_a_sample_is_a_reference(tmp_path):
    BOTH.to_csv(tmp_path / "more.csv", index=False)
    report = build(
        DATA,
        target="y",
        samples={**SAMPLES, "file": {"path": str(tmp_path / "more.csv")}},
        shapley={"reference": {"sample": "high"}},
        comparisons=[{"compare": "references", "references": {"other": {"sample": "file"}}}],
    )
    explanations = report.results.by_reference["m", "row 0"].values()
    for explanation, rows in zip(explanations, [HIGH, BOTH], strict=True):
        assert explanation.baseline == pytest.approx(linear(rows).mean())
        assert parts(explanation)["a"] == pytest.approx(3 * (DATA.a[0] - rows.a.mean()))


def test_a_sample_is_trained_on():
    spec = {
        "data": {"target": "y"},
        "samples": SAMPLES,
        "models": {"m": {"fit": "sklearn.linear_model.LinearRegression", "train": {"sample": "both"}}},
        "instances": [{"where": "a < 5"}],
        "comparisons": [],
    }
    report = reportgen.build(spec, data=DATA)
    assert report.explanations[0].prediction == pytest.approx(linear(DATA)[report.instances[0].row])
    assert f"on {len(BOTH)} rows" in report.models[0].notes[0]


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ({"hihg": {"where": "a > 5"}}, "unknown sample 'high'. Did you mean 'hihg'"),
        ({"high": {"sample": "low"}, "low": {"sample": "high"}}, "high → low → high"),
        ({"high": {"where": "a > 50"}}, "no rows match a > 50"),
    ],
)
def test_a_faulty_sample_is_explained(samples, message):
    with pytest.raises(reportgen.InputError, match=message):
        build(DATA, target="y", samples=samples, instances=[{"sample": "high"}])
