"""The table of performance, and the finding for a model that a constant beats."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from support import build, caveats, independent, linear, page_text, says

from reportgen import InputError

DATA = independent(48)
NOISE = np.random.default_rng(1).normal(size=48)
LABELS = np.where(DATA.a + 2 * NOISE > 7, "bad", "good")


def test_accuracy_goes_by_the_decisions_cutoff():
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.1, pos_label="bad").fit(DATA, LABELS)
    report = build(DATA.assign(y=LABELS), model, "y", output={"class": "bad"}, decision={"cutoff": 0.1})
    accuracy = report.models[0].performance.metrics["Accuracy"]
    assert accuracy == pytest.approx((model.predict(DATA) == LABELS).mean())
    assert accuracy != (model.estimator_.predict(DATA) == LABELS).mean()
    assert report.models[0].performance.cutoff == 0.1
    assert says(page_text(report), "Accuracy is", "cutoff of 0.1")


@pytest.mark.parametrize(("shift", "raised"), [(0.99, False), (1.01, True)])
def test_a_regression_is_worse_than_a_constant_once_its_error_passes_the_targets_spread(shift, raised):
    target = linear(DATA)
    report = build(DATA.assign(y=target), lambda rows: linear(rows) + shift * target.std(ddof=0), "y")
    assert report.models[0].performance.metrics["R²"] == pytest.approx(1 - shift**2)
    assert [caveat.severity for caveat in caveats(report, "worse-than-constant")] == ["serious"] * raised


@pytest.mark.parametrize(
    ("model", "remark"),
    [(lambda rows: 1 - rows["a"] / 10, "right model"), (lambda rows: 0.8 + rows["a"] / 100, "calibrated")],
    ids=["inverted", "miscalibrated"],
)
def test_a_classifier_is_told_what_kind_of_fault_it_has(model, remark):
    (caveat,) = caveats(build(DATA.assign(y=LABELS), model, "y", output={"class": "bad"}), "worse-than-constant")
    share = (LABELS == "bad").mean()
    assert caveat.numbers["constant"] == pytest.approx(share * (1 - share))
    assert caveat.numbers["model"] == pytest.approx(((model(DATA) - (LABELS == "bad")) ** 2).mean())
    assert remark in caveat.advice


def test_a_curve_that_misses_the_instances_prediction_stops_the_build():
    def reads_types(rows):
        return rows["a"] * (2 if rows["a"].dtype.kind == "f" else 1)

    with pytest.raises(InputError, match=r"two predictions: 3\.00 alone, and 6\.00"):
        build(pd.DataFrame({"a": [3, 1, 2, 8]}), reads_types, features={"a": {"type": "numeric", "grid": [0.5, 4]}})
