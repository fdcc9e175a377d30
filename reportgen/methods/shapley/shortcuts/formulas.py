"""statsmodels' regressions, as a design matrix and a linear model behind it."""

import ast
import importlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.methods.shapley.shortcuts import link
from reportgen.methods.shapley.shortcuts.columnwise import CombinesColumns, is_elementwise
from reportgen.methods.shapley.shortcuts.linear import Linear
from reportgen.methods.shapley.shortcuts.link import Link
from reportgen.models.parts import library_of

_LINKS = {
    **dict.fromkeys(("GLS", "OLS", "QuantReg", "RLM", "WLS", "Identity"), link.IDENTITY),
    **dict.fromkeys(("Poisson", "Log"), link.EXP),
    "Logit": link.sigmoid(),
}
# Patsy's own functions; those that learn from the data keep what they learnt in training.
_BY_VALUE = {"C", "I", "Q", "Treatment", "Sum", "bs", "center", "cr", "scale", "standardize"}


@dataclass(frozen=True)
class Design:
    """The formula's right side, as a transformer. Patsy's own objects cannot be pickled apart."""

    result: Any

    def transform(self, rows: pd.DataFrame) -> Floats:
        patsy = importlib.import_module("patsy")  # which statsmodels brings
        return np.asarray(patsy.build_design_matrices([_design(self.result)], rows, NA_action="raise")[0])

    def sources(self, names: list[str]) -> Ints:
        """The place in `names` of the one column that each of its outputs depends on."""
        design = _design(self.result)
        sources = np.zeros(len(design.column_names), dtype=np.intp)  # a constant may belong to anyone
        for term, places in design.term_slices.items():
            read = {name for factor in term.factors for name in _columns_in(factor.code)}
            if len(read) > 1 or not read <= set(names):
                raise CombinesColumns
            sources[places] = names.index(read.pop()) if read else 0
        return sources


def has_formula(result: Any) -> bool:
    return library_of(result) == "statsmodels" and hasattr(_design(result), "factor_infos")


def _design(result: Any) -> Any:
    data = result.model.data
    return getattr(data, "model_spec", None) or getattr(data, "design_info", None)


def _columns_in(code: str) -> set[str]:
    """The names that an expression reads, if it works value by value."""

    def visit(node: ast.AST) -> set[str]:
        if isinstance(node, ast.Call):
            function = ast.unparse(node.func)
            if function == "Q":
                return {ast.literal_eval(node.args[0])}
            module, _, name = function.partition(".")
            if function not in _BY_VALUE and not (module in ("np", "numpy") and is_elementwise(getattr(np, name, ""))):
                raise CombinesColumns
            return set().union(*map(visit, [*node.args, *node.keywords]))
        if isinstance(node, ast.Attribute | ast.Subscript | ast.MatMult):
            raise CombinesColumns
        return {node.id} if isinstance(node, ast.Name) else set().union(*map(visit, ast.iter_child_nodes(node)))

    return visit(ast.parse(code.strip()))


def read(result: Any, designed: bool) -> tuple[Linear, Link] | None:
    """With `designed`, the features are the design matrix; without, the columns less the constant."""
    if library_of(result) != "statsmodels" or (getattr(result.model, "formula", None) and not designed):
        return None
    model = result.model
    if (name := type(model).__name__) == "GLM":
        found = _LINKS.get(type(model.family.link).__name__.title(), Link(model.family.link.inverse))
    elif name == "Probit":
        found = Link(model.cdf)
    elif name in _LINKS:
        found = _LINKS[name]
    else:
        return None
    weights = np.asarray(result.params, dtype=np.float64)
    if designed or (place := model.data.const_idx) is None:
        return Linear(weights[None], np.zeros(1)), found
    constant = 1.0 if model.exog is None else model.exog[0, place]
    return Linear(np.delete(weights, place)[None], weights[[place]] * constant), found
