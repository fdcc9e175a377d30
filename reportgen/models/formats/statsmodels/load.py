"""A fitted statsmodels result, from a formula or from arrays."""

import ast
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reportgen.errors import InputError
from reportgen.models.assemble import Returns, assemble
from reportgen.models.classes import target_classes
from reportgen.models.inputs import inputs_for
from reportgen.models.model import Model
from reportgen.models.opened import AS_IS, NUMBER, Binding, Need, Opened
from reportgen.models.spelling import sort_of


@dataclass(frozen=True)
class _WithConstant:
    result: Any
    place: int | None
    value: float

    def __call__(self, inputs: Any) -> Any:
        return self.result.predict(inputs if self.place is None else np.insert(inputs, self.place, self.value, 1))


def wrap(result: Any) -> Opened:
    if not hasattr(result, "params") or not hasattr(result, "model"):
        raise InputError("It has not been fitted. Save the result of its fit method.")
    model = result.model
    if formula := getattr(model, "formula", None):
        needs = _formula_needs(model.data)
        names: list[str] | None = list(needs)
        predict = result.predict
    else:
        place = model.data.const_idx
        # Saving with remove_data drops the columns, and their names too unless they were asked for before.
        named = hasattr(result.params, "index") and result.params.index.inferred_type == "string"
        terms = list(map(str, result.params.index if named else range(len(result.params))))
        width = len(terms) - getattr(model, "k_extra", 0) if model.exog is None else model.exog.shape[1]
        needs = {name: NUMBER for i, name in enumerate(terms[:width]) if i != place}
        # For an array it makes up x1, x2 and so on, which may also be a frame's real names.
        made_up = list(needs) == [f"x{i + 1}" for i in range(len(needs))]
        from_array = isinstance(model.data.orig_exog, np.ndarray)
        names = list(needs) if named and not (made_up and from_array) else None
        constant = 1.0 if place is None or model.exog is None else float(model.exog[0, place])
        predict = _WithConstant(result, place, constant)

    def adapt(binding: Binding) -> Model:
        for term in ("offset", "exposure"):
            if getattr(model, term, None) is not None or getattr(model, f"_has_{term}", False):
                neutral = "an offset of 0" if term == "offset" else "an exposure of 1"
                binding.notes.append(f"It was fitted with an {term}; its predictions here are for {neutral}.")
        prepare = inputs_for(binding, list(needs.values()), "frame" if formula else "float64")
        description = f"statsmodels {type(model).__name__}"
        return replace(assemble(binding, description, prepare, predict, *_returns(model, binding)), estimator=result)

    return Opened(adapt, tuple(names) if names else None, len(needs))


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
