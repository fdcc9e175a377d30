"""skops files, which load without running code as long as they hold only known types."""

import re
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

from reportgen.core.errors import InputError, require
from reportgen.models.formats.pickle import open_saved
from reportgen.models.model import Opened

# Beyond what skops itself trusts: plain containers, and the inner parts of stock estimators.
# The function inside a partial is listed by skops, and so is checked, on its own.
_KNOWN_TYPES = {
    "builtins": {"object"},
    "collections": {"OrderedDict", "defaultdict"},
    "functools": {"partial"},
    "lightgbm.basic": {"Booster"},
    "lightgbm.sklearn": {"LGBMClassifier", "LGBMRegressor"},
    "numpy": {"dtype", "mean", "number"},
    "scipy._external.array_api_compat.numpy._aliases": {"asarray"},
    "scipy._lib.array_api_compat.numpy._aliases": {"asarray"},
    "scipy.interpolate._bsplines": {"BSpline", "_BSpline"},
    "sklearn._loss.loss": {"HalfTweedieLoss", "HalfTweedieLossIdentity"},
    "sklearn.calibration": {"_CalibratedClassifier", "_SigmoidCalibration", "_TemperatureScaling"},
    "sklearn.cluster._bisect_k_means": {"_BisectingTree"},
    "sklearn.cluster._kmeans": {"_kmeans_single_lloyd"},
    "sklearn.compose._column_transformer": {"_RemainderColsList", "make_column_selector"},
    "sklearn.ensemble._hist_gradient_boosting.predictor": {"TreePredictor"},
    "sklearn.gaussian_process._gpc": {"_BinaryGaussianProcessClassifierLaplace"},
    "sklearn.gaussian_process.kernels": {
        "ConstantKernel", "DotProduct", "ExpSineSquared", "Exponentiation", "Matern", "Product", "RBF",
        "RationalQuadratic", "Sum", "WhiteKernel",
    },
    "sklearn.metrics._dist_metrics": {
        "ChebyshevDistance64", "EuclideanDistance64", "ManhattanDistance64", "MinkowskiDistance64",
    },
    "sklearn.metrics._scorer": {"_CurveScorer", "_PassthroughScorer", "_Scorer"},
    "sklearn.model_selection._split": {
        "GroupKFold", "KFold", "ShuffleSplit", "StratifiedKFold", "StratifiedShuffleSplit", "TimeSeriesSplit",
    },
    "sklearn.multiclass": {"_ConstantPredictor"},
    "sklearn.neighbors._ball_tree": {"BallTree"},
    "sklearn.neighbors._kd_tree": {"KDTree"},
    "sklearn.neural_network._stochastic_optimizers": {"AdamOptimizer", "SGDOptimizer"},
    "sklearn.tree._tree": {"Tree"},
    "sklearn.utils._bunch": {"Bunch"},
    "sklearn.utils._metadata_requests": {"MetadataRequest", "MethodMetadataRequest"},
    "sklearn.utils.validation": {"check_array"},
    "xgboost.core": {"Booster"},
    "xgboost.sklearn": {"XGBClassifier", "XGBRFClassifier", "XGBRFRegressor", "XGBRegressor"},
}  # fmt: skip
# Pure functions that searches and feature selectors keep by name.
_KNOWN_FUNCTIONS = re.compile(
    r"sklearn\.(feature_selection\._univariate_selection|metrics\._(classification|ranking|regression))"
    r"\.(\w*_(score|error|loss)|f_classif|f_regression|chi2)"
)


def read(path: Path, folder: Path) -> Opened:
    return open_saved(partial(load, path))


def load(path: Path, also_trusted: Collection[str] = ()) -> Any:
    """The object in the file, if all its types are known to be safe or `also_trusted`."""
    skops = require("skops.io", "skops", "A .skops file")
    content = path.read_bytes()
    types = skops.get_untrusted_types(data=content)
    known = {*also_trusted, *(f"{module}.{name}" for module, names in _KNOWN_TYPES.items() for name in names)}
    if unknown := [name for name in types if name not in known and not _KNOWN_FUNCTIONS.fullmatch(name)]:
        raise InputError(
            f"{path.name} holds types that are not known to be safe: {', '.join(unknown)}. If you trust its "
            "source, load it with skops in a callable."
        )
    return skops.loads(content, trusted=types)
