"""Which estimators are sums, and how to read each. Treelite and numba are imported only for trees."""

import importlib
from typing import Any

from reportgen.methods.shapley.shortcuts import formulas, linear
from reportgen.methods.shapley.shortcuts.link import Link, undoing
from reportgen.methods.shapley.shortcuts.margins import Margins
from reportgen.methods.shapley.shortcuts.stages import Stages
from reportgen.methods.shapley.shortcuts.unusable import Unusable
from reportgen.models.parts import library_of

_SKLEARN_TREES = (
    "DecisionTree", "ExtraTree", "ExtraTrees", "RandomForest", "GradientBoosting", "HistGradientBoosting",
)  # fmt: skip
# By library. A subclass from elsewhere may predict in its own way, and does not count.
_TREES = {
    "sklearn": [kind + role for kind in _SKLEARN_TREES for role in ("Classifier", "Regressor")],
    "xgboost": ["Booster", "XGBClassifier", "XGBRegressor", "XGBRanker", "XGBRFClassifier", "XGBRFRegressor"],
    "lightgbm": ["Booster", "LGBMClassifier", "LGBMRegressor", "LGBMRanker"],
}


def read(stages: Stages) -> tuple[Margins, Link] | None:
    """The model's margins and their link, or None if it is no sum over the features."""
    if stages.middle:
        return None
    found: tuple[Margins, Link] | None = (
        linear.read(stages.final, stages.model)
        or formulas.read(stages.final, designed=bool(stages.front))
        or _read_trees(stages.final)
    )
    for target in stages.targets:
        if found is None or (link := undoing(found[1], target)) is None:
            return None
        found = found[0], link
    return found


def _read_trees(estimator: Any) -> tuple[Margins, Link] | None:
    library = library_of(estimator)
    if type(estimator).__name__ not in _TREES.get(library, ()):
        return None
    try:
        for package in ("treelite", "numba"):
            importlib.import_module(package)
    except ImportError as error:
        raise Unusable("it needs treelite and numba (pip install treelite numba)") from error
    from reportgen.methods.shapley.shortcuts import tree_libraries

    found: tuple[Margins, Link] = getattr(tree_libraries, f"read_{library}")(estimator)
    return found
