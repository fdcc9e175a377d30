"""What one more instance costs in a whole build, beside shap's exact values for it alone. CPU time on one thread."""

from collections.abc import Iterator

import numpy as np
import shap
from lightgbm import LGBMClassifier

import reportgen
from benchmarks import samplers
from benchmarks.table import Row, agreement, faster
from benchmarks.workloads import BOOSTING, dataset, in_turns, timed

FURTHER = 100


def further_instance() -> Iterator[Row]:
    frame, status = dataset("credit_data", "Status")
    estimator = LGBMClassifier(**BOOSTING).fit(frame, status)

    def build(instances: int) -> reportgen.Report:
        spec = {
            "instances": [{"pick": "first", "count": instances}],
            "shapley": {"method": "exact", "background": 100},
            "profiles": {"features": ["Amount"], "points": 5},
            "comparisons": [],
        }
        return reportgen.build(spec, data=frame, models={"boosted": estimator})

    build(1)  # compiles the walk, or loads it
    (_, few_seconds), (report, many_seconds) = in_turns(3, lambda: build(2), lambda: build(2 + FURTHER))

    instances = frame[:2].to_numpy(float)
    background = frame.iloc[report.references["default"].background].to_numpy(float)
    # Its first call compiles, so that is made on a model that costs nothing.
    shap.ExactExplainer(lambda rows: rows[:, 0], samplers.masker(background))(instances[:1], silent=True)
    explainer = shap.ExactExplainer(estimator.booster_.predict, samplers.masker(background))
    expected, theirs = timed(lambda: explainer(instances, silent=True).values)
    actual = np.array([[part.value for part in explanation.contributions] for explanation in report.explanations[:2]])
    yield faster(
        "one further instance in a build's results: credit, exact, 100 background rows, one short profile",
        "shap ExactExplainer", 100, theirs / len(instances), (many_seconds - few_seconds) / FURTHER,
        agreement(actual, expected, 1e-10),
    )  # fmt: skip
