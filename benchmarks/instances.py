"""What one more instance costs in a whole build, beside shap's exact values for it alone. CPU time on one thread."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import shap
from lightgbm import LGBMClassifier
from xgboost import XGBClassifier

import reportgen
from benchmarks import samplers
from benchmarks.table import Row, agreement, faster
from benchmarks.workloads import BOOSTING, dataset, in_turns, timed
from reportgen.core.arrays import Floats

FURTHER = 100


def further_instance() -> Iterator[Row]:
    frame, status = dataset("credit_data", "Status")
    estimator = LGBMClassifier(**BOOSTING).fit(frame, status)
    yield _further("LightGBM on credit", estimator, estimator.booster_.predict, frame, "Amount", 1e-10)


def few_valued() -> Iterator[Row]:
    """The best case for shap, which skips the columns in which two rows agree."""
    random = np.random.default_rng(0)
    numbers, flags = random.normal(size=(4_000, 7)).round(2), random.random((4_000, 6)) < 0.3
    frame = pd.DataFrame(np.hstack([numbers, flags])).add_prefix("x")
    target = frame.x0 * frame.x1 + np.sin(frame).sum(axis=1) + random.normal(size=len(frame)) > 1.5
    estimator = XGBClassifier(n_jobs=1).fit(frame, target.astype(int))
    name = "XGBoost on 13 columns, 6 of them yes or no"
    yield _further(name, estimator, lambda rows: estimator.predict_proba(rows)[:, 1], frame, "x0", 1e-5)


def _further(
    name: str,
    estimator: object,
    predict: Callable[[Floats], Floats],
    frame: pd.DataFrame,
    profiled: str,
    allowed: float,
) -> Row:
    def build(instances: int) -> reportgen.Report:
        spec = {
            "instances": [{"pick": "first", "count": instances}],
            "shapley": {"method": "exact", "background": 100},
            "profiles": {"features": [profiled], "points": 5},
            "comparisons": [],
        }
        return reportgen.build(spec, data=frame, models={"boosted": estimator})

    build(1)  # compiles the walk, or loads it
    (_, few_seconds), (report, many_seconds) = in_turns(3, lambda: build(2), lambda: build(2 + FURTHER))

    instances = frame[:2].to_numpy(float)
    background = frame.iloc[report.references["default"].background].to_numpy(float)
    # Its first call compiles, so that is made on a model that costs nothing.
    shap.ExactExplainer(lambda rows: rows[:, 0], samplers.masker(background))(instances[:1], silent=True)
    explainer = shap.ExactExplainer(predict, samplers.masker(background))
    expected, theirs = timed(lambda: explainer(instances, silent=True).values)
    actual = np.array([[part.value for part in explanation.contributions] for explanation in report.explanations[:2]])
    return faster(
        f"one further instance in a build's results: {name}, exact, 100 background rows, one short profile",
        "shap ExactExplainer", 100, theirs / len(instances), (many_seconds - few_seconds) / FURTHER,
        agreement(actual, expected, allowed),
    )  # fmt: skip
