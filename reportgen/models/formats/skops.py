"""skops files, which load without running code as long as they hold only known types."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from reportgen.errors import InputError, require
from reportgen.models.formats.table import open_object
from reportgen.models.opened import Opened
from reportgen.models.versions import recording_mismatches

# Beyond what skops itself trusts: plain containers, and the inner parts of stock estimators.
KNOWN_TYPES = frozenset(
    {
        "builtins.object",
        "collections.OrderedDict",
        "collections.defaultdict",
        "lightgbm.basic.Booster",
        "lightgbm.sklearn.LGBMClassifier",
        "lightgbm.sklearn.LGBMRegressor",
        "numpy.dtype",
        "numpy.number",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.calibration._TemperatureScaling",
        "sklearn.compose._column_transformer._RemainderColsList",
        "sklearn.compose._column_transformer.make_column_selector",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.metrics._dist_metrics.EuclideanDistance64",
        "sklearn.metrics._dist_metrics.ManhattanDistance64",
        "sklearn.metrics._scorer._PassthroughScorer",
        "sklearn.metrics._scorer._Scorer",
        "sklearn.model_selection._split.KFold",
        "sklearn.model_selection._split.StratifiedKFold",
        "sklearn.neighbors._ball_tree.BallTree",
        "sklearn.neighbors._kd_tree.KDTree",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
        "sklearn.tree._tree.Tree",
        "sklearn.utils._bunch.Bunch",
        "xgboost.core.Booster",
        "xgboost.sklearn.XGBClassifier",
        "xgboost.sklearn.XGBRegressor",
    }
)
# Pure functions that searches and feature selectors keep by name.
_KNOWN_FUNCTIONS = (
    "sklearn.feature_selection._univariate_selection.",
    "sklearn.metrics._classification.",
    "sklearn.metrics._ranking.",
    "sklearn.metrics._regression.",
)
_FUNCTION_ENDINGS = ("_score", "_error", "_loss", ".f_classif", ".f_regression", ".chi2")


def read(path: Path, folder: Path) -> Opened:
    with recording_mismatches() as mismatches:
        fitted = load(path)
    return replace(open_object(fitted, shared=False), version_mismatches=mismatches)


def load(path: Path, also_trusted: Collection[str] = ()) -> Any:
    skops = require("skops.io", "skops", "A .skops file")
    content = path.read_bytes()
    types = skops.get_untrusted_types(data=content)
    if unknown := [name for name in types if not _is_known(name) and name not in also_trusted]:
        raise InputError(
            f"{path.name} holds types that are not known to be safe: {', '.join(unknown)}. If you trust its "
            "source, load it with skops in a callable."
        )
    return skops.loads(content, trusted=types)


def _is_known(name: str) -> bool:
    module = name.rpartition(".")[0] + "."
    return name in KNOWN_TYPES or (module in _KNOWN_FUNCTIONS and name.endswith(_FUNCTION_ENDINGS))
