"""statsmodels' regressions, as a design matrix and a linear model behind it."""

import ast
import importlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.models.model import Model
from reportgen.models.parts import library_of
from reportgen.models.structure import link
from reportgen.models.structure.link import Link
from reportgen.models.structure.margins import LinearTerms, MarginModel
from reportgen.models.structure.matrix import Matrix
from reportgen.models.structure.stages import CombinesColumns, Stages, is_elementwise

# By the name of a model's class, or of a GLM's link.
_LINKS = {
    **dict.fromkeys(("GLS", "OLS", "QuantReg", "RLM", "WLS", "Identity"), link.IDENTITY),
    **dict.fromkeys(("Poisson", "Log"), link.EXP),
    "Logit": link.sigmoid(),
}
# Patsy's own functions that work value by value. Those that learn from the data keep what they learnt in training.
_ELEMENTWISE_IN_PATSY = {"C", "I", "Q", "Treatment", "Sum", "bs", "center", "cr", "scale", "standardize"}


@dataclass(frozen=True)
class _DesignTransformer:
    """The formula's right side. It holds the whole result, since patsy's own objects cannot be pickled apart."""

    result: Any

    def transform(self, rows: pd.DataFrame) -> Floats:
        patsy = importlib.import_module("patsy")  # which statsmodels brings
        return np.asarray(patsy.build_design_matrices([_design_info(self.result)], rows, NA_action="raise")[0])


def read_stages(model: Model, prepared: Matrix) -> Stages | None:
    """None unless the model has a patsy formula in which each term reads one column."""
    result = model.estimator
    if library_of(result) != "statsmodels" or not hasattr(_design_info(result), "factor_infos"):
        return None
    try:
        sources = _sources(_design_info(result), list(prepared))
    except CombinesColumns:
        return None
    return Stages(model, (_DesignTransformer(result),), sources, result, partial(result.predict, transform=False))


def read_margins(stages: Stages) -> MarginModel | None:
    """With a front, the features are the design matrix; without, they are the columns less the constant."""
    model = stages.estimator.model
    has_design = bool(stages.front)
    if getattr(model, "formula", None) and not has_design:
        return None
    model_link = _read_link(model)
    if model_link is None:
        return None
    parameters = np.asarray(stages.estimator.params, dtype=np.float64)
    constant_at = model.data.const_idx
    if has_design or constant_at is None:
        return MarginModel(LinearTerms(parameters[None], np.zeros(1)), model_link)
    constant = 1.0 if model.exog is None else model.exog[0, constant_at]
    terms = LinearTerms(np.delete(parameters, constant_at)[None], parameters[[constant_at]] * constant)
    return MarginModel(terms, model_link)


def _read_link(model: Any) -> Link | None:
    name = type(model).__name__
    if name == "GLM":
        return _LINKS.get(type(model.family.link).__name__.title(), Link(model.family.link.inverse))
    if name == "Probit":
        return Link(model.cdf)
    return _LINKS.get(name)


def _design_info(result: Any) -> Any:
    data = result.model.data
    return getattr(data, "model_spec", None) or getattr(data, "design_info", None)


def _sources(design: Any, names: list[str]) -> Ints:
    """For each column of the design matrix, the position in `names` of the one column that it depends on."""
    sources = np.zeros(len(design.column_names), dtype=np.intp)  # a constant may belong to any column
    for term, span in design.term_slices.items():
        columns = {name for factor in term.factors for name in _columns_in(ast.parse(factor.code.strip()))}
        if len(columns) > 1 or not columns.issubset(names):
            raise CombinesColumns
        if columns:
            sources[span] = names.index(columns.pop())
    return sources


def _columns_in(node: ast.AST) -> set[str]:
    """The names that an expression reads. Raises `CombinesColumns` unless it works value by value."""
    if isinstance(node, ast.Name):
        return {node.id}
    if isinstance(node, ast.Attribute | ast.Subscript | ast.MatMult):
        raise CombinesColumns
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        function = ast.unparse(node.func)
        if function == "Q":
            return {ast.literal_eval(node.args[0])}
        if not _is_elementwise_call(function):
            raise CombinesColumns
        children = [*node.args, *node.keywords]
    return {name for child in children for name in _columns_in(child)}


def _is_elementwise_call(function: str) -> bool:
    module, _, name = function.partition(".")
    if module in ("np", "numpy"):
        return is_elementwise(getattr(np, name, ""))
    return function in _ELEMENTWISE_IN_PATSY
