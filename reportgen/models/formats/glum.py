"""glum's generalised linear models, which take pandas categories and record their columns in their own way."""

from dataclasses import replace
from typing import Any

from reportgen.core.errors import InputError
from reportgen.models.formats import sklearn
from reportgen.models.inputs import inputs_for
from reportgen.models.model import AS_IS, NUMBER, Binding, Model, Need, Opened, Traits
from reportgen.models.outputs import NOT_FITTED, assemble


def wrap(fitted: Any) -> Opened:
    if not hasattr(fitted, "coef_"):
        raise InputError(NOT_FITTED)
    needs = _formula_needs(fitted.X_model_spec_) if hasattr(fitted, "X_model_spec_") else _frame_needs(fitted)
    if not needs:
        return sklearn.wrap(fitted)

    def adapt(binding: Binding) -> Model:
        prepare = inputs_for(binding, list(needs.values()), "frame")
        own = replace(sklearn.traits(fitted), off_target=_off_target_reason(fitted, binding))
        description = f"glum {type(fitted).__name__}"
        return assemble(binding, description, prepare, fitted.predict, "values", own, estimator=fitted)

    return Opened(adapt, tuple(needs), len(needs))


def traits(fitted: Any) -> Traits:
    return Traits("glum", sklearn.LINK_CLASSES.get(type(fitted.link_instance).__name__))


def _frame_needs(fitted: Any) -> dict[str, Need]:
    """Empty if it was fitted on an array, or on a frame whose columns have no names."""
    state = vars(fitted)
    dtypes = state.get("_feature_dtypes_") or state.get("feature_dtypes_") or {}  # renamed within glum 3
    if not all(isinstance(name, str) for name in dtypes):
        return {}
    levels = state.get("_categorical_levels_", {})
    needs = {}
    for name, dtype in dtypes.items():
        categories = levels.get(name, getattr(dtype, "categories", None))
        needs[name] = NUMBER if categories is None else Need("category", tuple(categories))
    return needs


def _formula_needs(model_spec: Any) -> dict[str, Need]:
    needs = {}
    for name in sorted(map(str, model_spec.required_variables)):
        _, state = model_spec.encoder_state.get(name, (None, {}))
        needs[name] = Need("category", tuple(state["categories"])) if "categories" in state else AS_IS
    return needs


def _off_target_reason(fitted: Any, binding: Binding) -> str | None:
    left_side = getattr(fitted, "y_model_spec_", None)
    if left_side is None or binding.table.target not in left_side.required_variables:
        return None
    outcome = str(left_side.formula)
    return None if outcome.strip("`") == binding.table.target else f"it predicts {outcome}"
