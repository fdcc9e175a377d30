"""skops files, which load without running code as long as they hold only known types."""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

from reportgen.core.errors import InputError, require
from reportgen.models.formats.pickle import open_saved
from reportgen.models.model import Opened

# Beyond what skops itself trusts: plain containers, and the inner parts of stock estimators.
# The function inside a partial is listed by skops, and so is checked, on its own.
KNOWN_TYPES = frozenset(
    {
        "builtins.object",
        "collections.OrderedDict",
        "collections.defaultdict",
        "functools.partial",
        "lightgbm.basic.Booster",
        "lightgbm.sklearn.LGBMClassifier",
        "lightgbm.sklearn.LGBMRegressor",
        "numpy.dtype",
        "numpy.mean",
        "numpy.number",
        "scipy._external.array_api_compat.numpy._aliases.asarray",
        "scipy._lib.array_api_compat.numpy._aliases.asarray",
        "scipy.interpolate._bsplines.BSpline",
        "scipy.interpolate._bsplines._BSpline",
        "sklearn._loss.loss.HalfTweedieLoss",
        "sklearn._loss.loss.HalfTweedieLossIdentity",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.calibration._TemperatureScaling",
        "sklearn.cluster._bisect_k_means._BisectingTree",
        "sklearn.cluster._kmeans._kmeans_single_lloyd",
        "sklearn.compose._column_transformer._RemainderColsList",
        "sklearn.compose._column_transformer.make_column_selector",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
        "sklearn.gaussian_process.kernels.ConstantKernel",
        "sklearn.gaussian_process.kernels.DotProduct",
        "sklearn.gaussian_process.kernels.ExpSineSquared",
        "sklearn.gaussian_process.kernels.Exponentiation",
        "sklearn.gaussian_process.kernels.Matern",
        "sklearn.gaussian_process.kernels.Product",
        "sklearn.gaussian_process.kernels.RBF",
        "sklearn.gaussian_process.kernels.RationalQuadratic",
        "sklearn.gaussian_process.kernels.Sum",
        "sklearn.gaussian_process.kernels.WhiteKernel",
        "sklearn.metrics._dist_metrics.ChebyshevDistance64",
        "sklearn.metrics._dist_metrics.EuclideanDistance64",
        "sklearn.metrics._dist_metrics.ManhattanDistance64",
        "sklearn.metrics._dist_metrics.MinkowskiDistance64",
        "sklearn.metrics._scorer._CurveScorer",
        "sklearn.metrics._scorer._PassthroughScorer",
        "sklearn.metrics._scorer._Scorer",
        "sklearn.model_selection._split.GroupKFold",
        "sklearn.model_selection._split.KFold",
        "sklearn.model_selection._split.ShuffleSplit",
        "sklearn.model_selection._split.StratifiedKFold",
        "sklearn.model_selection._split.StratifiedShuffleSplit",
        "sklearn.model_selection._split.TimeSeriesSplit",
        "sklearn.multiclass._ConstantPredictor",
        "sklearn.neighbors._ball_tree.BallTree",
        "sklearn.neighbors._kd_tree.KDTree",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
        "sklearn.tree._tree.Tree",
        "sklearn.utils._bunch.Bunch",
        "sklearn.utils._metadata_requests.MetadataRequest",
        "sklearn.utils._metadata_requests.MethodMetadataRequest",
        "sklearn.utils.validation.check_array",
        "xgboost.core.Booster",
        "xgboost.sklearn.XGBClassifier",
        "xgboost.sklearn.XGBRFClassifier",
        "xgboost.sklearn.XGBRFRegressor",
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
    return open_saved(partial(load, path))


def load(path: Path, also_trusted: Collection[str] = ()) -> Any:
    """The object in the file, if all its types are known to be safe or `also_trusted`."""
    skops = require("skops.io", "skops", "A .skops file")
    content = path.read_bytes()
    types = skops.get_untrusted_types(data=content)
    unknown = [name for name in types if not _is_known(name) and name not in also_trusted]
    if unknown:
        raise InputError(
            f"{path.name} holds types that are not known to be safe: {', '.join(unknown)}. If you trust its "
            "source, load it with skops in a callable."
        )
    return skops.loads(content, trusted=types)


def _is_known(name: str) -> bool:
    module = name.rpartition(".")[0] + "."
    return name in KNOWN_TYPES or (module in _KNOWN_FUNCTIONS and name.endswith(_FUNCTION_ENDINGS))
