"""A fitted statsmodels result, from a formula or from arrays."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from reportgen.errors import InputError
from reportgen.models.formats.statsmodels import outcome
from reportgen.models.formats.statsmodels.inflation import Inflated, inflation_terms
from reportgen.models.inputs.converters import inputs_for
from reportgen.models.inputs.spelling import sort_of
from reportgen.models.model import Model
from reportgen.models.opened import AS_IS, NUMBER, Binding, Need, Opened
from reportgen.models.outputs.assemble import Returns, assemble
from reportgen.models.outputs.classes import target_classes
from reportgen.models.outputs.scale import off_target


@dataclass(frozen=True)
class _WithConstant:
    result: Any
    place: int | None
    value: float

    def __call__(self, inputs: Any, **options: Any) -> Any:
        exog = np.asarray(inputs, dtype=np.float64)
        if self.place is not None:
            exog = np.insert(exog, self.place, self.value, axis=1)
        return self.result.predict(exog, **options)


def wrap(result: Any) -> Opened:
    if not hasattr(result, "params") or not hasattr(result, "model"):
        raise InputError("It has not been fitted. Save the result of its fit method.")
    model = result.model
    has_formula = bool(getattr(model, "formula", None))
    predict: Callable[..., Any]
    if has_formula:
        needs, named = _formula_needs(model.data), True
        predict = result.predict
    else:
        needs, named = _array_needs(result)
        place = model.data.const_idx
        constant = 1.0 if place is None or model.exog is None else float(model.exog[0, place])
        predict = _WithConstant(result, place, constant)
    terms = inflation_terms(result, list(needs), named=named)
    if terms:
        predict = Inflated(predict, tuple(needs), terms)
        needs |= {term: NUMBER for term in terms if isinstance(term, str) and term not in needs}

    def adapt(binding: Binding) -> Model:
        binding.notes.extend(outcome.notes(model))
        prepare = inputs_for(binding, list(needs.values()), "frame" if has_formula or terms else "float64")
        if terms:
            prepare = replace(prepare, names=tuple(needs))  # `Inflated` goes by these, also where they are made up
        description = f"statsmodels {type(model).__name__}"
        bound = assemble(binding, description, prepare, predict, *_returns(model, binding), link=outcome.link(model))
        # The shortcuts would call the result without the terms of its inflation.
        bound = replace(bound, estimator=None if terms else result, takes_offset=bool(outcome.offsets(model)))
        return off_target(binding, bound, outcome.off_target_reason(model, binding, is_classifier=bound.classifier))

    return Opened(adapt, tuple(needs) if named and needs else None, len(needs))


def _array_needs(result: Any) -> tuple[dict[str, Need], bool]:
    """The columns besides the constant, and whether their names are real."""
    model = result.model
    exog = model.data.orig_exog
    if isinstance(exog, pd.DataFrame):
        named = exog.columns.inferred_type == "string"
        terms = list(map(str, exog.columns))
    else:
        # Saving with remove_data drops the columns, and their names too unless they were asked for before.
        named = hasattr(result.params, "index") and result.params.index.inferred_type == "string"
        width = getattr(model, "k_fe", len(result.params) - getattr(model, "k_extra", 0))
        if model.exog is not None:
            width = model.exog.shape[1]
        terms = list(map(str, result.params.index if named else range(len(result.params))))[:width]
    needs = {name: NUMBER for position, name in enumerate(terms) if position != model.data.const_idx}
    # For an array it makes up x1, x2 and so on, which may also be a frame's real names.
    made_up = list(needs) == [f"x{position + 1}" for position in range(len(needs))]
    return needs, named and not (made_up and isinstance(exog, np.ndarray))


def _returns(model: Any, binding: Binding) -> tuple[Returns, list[Any] | None]:
    if hasattr(model, "_ynames_map"):
        return "probabilities", list(model._ynames_map.values())
    if type(model).__name__ == "OrderedModel":
        return "probabilities", list(model.labels)
    binomial = type(getattr(model, "family", None)).__name__ == "Binomial"
    if type(model).__name__ not in ("Logit", "Probit") and not binomial:
        return "values", None
    names = model.endog_names
    if isinstance(names, list) and len(names) == 2 and all(name.endswith("]") for name in names):
        # A formula with a text outcome models the probability of its first level.
        return "probabilities", [name[name.rindex("[") + 1 : -1] for name in reversed(names)]
    is_share = binding.table.target is not None and len(target_classes(binding)) not in (1, 2)
    return "values" if is_share else "probabilities", None


def _formula_needs(data: Any) -> dict[str, Need]:
    """The columns on the formula's right, with the levels of those that it reads as categories."""
    frame = data.frame
    design = getattr(data, "model_spec", None) or data.design_info
    if not hasattr(design, "factor_infos"):  # formulaic, not patsy
        return {name: _need(frame[name], False) for name in frame if name in design.required_variables}
    categorical: dict[str, bool] = {}
    for factor, info in design.factor_infos.items():
        for node in ast.walk(ast.parse(factor.code.strip())):
            name = node.id if isinstance(node, ast.Name) else None
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "Q":
                name = ast.literal_eval(node.args[0])
            if name is not None and name in frame:
                whole = factor.code in (name, f"C({name})") or factor.code.startswith(f"C({name},")
                categorical[name] = categorical.get(name, False) or (whole and info.type == "categorical")
    return {name: _need(frame[name], categorical[name]) for name in frame if name in categorical}


def _need(trained: Any, categorical: bool) -> Need:
    levels = tuple(getattr(trained.dtype, "categories", trained.dropna().unique()))
    if hasattr(trained.dtype, "categories"):
        return Need("category", levels)  # patsy insists on the very same levels
    return Need("level", levels) if categorical or (levels and sort_of(levels[0]) in (str, bool)) else AS_IS
