"""The cache key of a model, and the installed distributions that it relies on."""

import hashlib
import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

from reportgen.models.model import Model
from reportgen.models.opened import Binding, Opened

# Asking for these by name saves a scan of everything installed.
_LIKELY = {"sklearn": ("scikit-learn",), "xgboost": ("xgboost", "xgboost-cpu"), "mlflow": ("mlflow", "mlflow-skinny")}
_scan = cache(metadata.packages_distributions)


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode(errors="backslashreplace")).hexdigest()


def fingerprint(opened: Opened, binding: Binding, model: Model) -> str | None:
    """`model.fingerprint` holds whatever else its format knows that the predictions depend on."""
    cacheable = binding.settled if opened.spec.cache is None else opened.spec.cache
    # Nothing identifies an object in memory, so not even `cache: true` can make its key.
    if opened.in_memory or not cacheable:
        return None
    dtypes = [binding.table.frame[column].dtype for column in model.columns]
    return digest(
        opened.sha256,
        opened.spec.model_dump(exclude={"label", "cache", "sha256", "path"}),
        model.fingerprint,
        model.columns,
        [(str(dtype), list(getattr(dtype, "categories", ())), getattr(dtype, "ordered", 0)) for dtype in dtypes],
        model.prepare,
        (model.outputs, model.classifier, model.scores, getattr(model.call, "place", None)),
    )


def packages(modules: Iterable[str]) -> tuple[str, ...]:
    distributions = [_distribution(module) for module in modules]
    return tuple(sorted({distribution.name for distribution in distributions if distribution is not None}))


def is_released(module: str) -> bool:
    """Whether a version number says what the module's code is."""
    if module in sys.stdlib_module_names:
        return True
    distribution = _distribution(module)
    if distribution is None or distribution.read_text("RECORD") is None:
        return False
    # An installer writes direct_url.json for a folder, a repository or an archive (PEP 610), whose code can
    # change under one version. A conda package is a release, and keeps the file from its own build.
    from_conda = (distribution.read_text("INSTALLER") or "").strip() == "conda"
    return from_conda or distribution.read_text("direct_url.json") is None


def _distribution(module: str) -> metadata.Distribution | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None or module in sys.stdlib_module_names:
        return None
    return _installed(_LIKELY.get(module, (module,)), file) or _installed(_scan().get(module, ()), file)


def _installed(names: Iterable[str], file: str) -> metadata.Distribution | None:
    """The first of these distributions that lies where the module was imported from."""
    for name in names:
        for distribution in metadata.distributions(name=name):
            if Path(str(distribution.locate_file(""))) in Path(file).parents[:2]:
                return distribution
    return None
