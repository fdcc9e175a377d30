"""Fitted results of statsmodels."""

import ast
import re
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats
from reportgen.core.errors import InputError, require
from reportgen.models import structure
from reportgen.models.inputs import inputs_for
from reportgen.models.model import AS_IS, NUMBER, Binding, Link, Model, Need, Opened, Traits
from reportgen.models.outputs import Returns, assemble, target_classes
from reportgen.models.spelling import sort_of
from reportgen.models.structure import InverseLink, LinearTerms, MarginModel, Matrix, Stages

_MODEL_LINKS: dict[str, Link] = {
    **dict.fromkeys(("GLS", "GLSAR", "MixedLM", "OLS", "QuantReg", "RLM", "WLS"), "identity"),
    **dict.fromkeys(("GeneralizedPoisson", "NegativeBinomial", "NegativeBinomialP", "Poisson"), "log"),
    "Logit": "logit",
    "Probit": "probit",
}
_AT_NEUTRAL = {"offset": "an offset of 0", "exposure": "an exposure of 1"}
_LEAST_ROWS = 20  # two unrelated columns of fewer rows could be in the same order by chance

Term = str | float  # a column's name, or a constant

# By the name of a model's class, or of a GLM's link.
_LINKS = {
    **dict.fromkeys(("GLS", "OLS", "QuantReg", "RLM", "WLS", "Identity"), structure.IDENTITY),
    **dict.fromkeys(("Poisson", "Log"), structure.EXP),
    "Logit": structure.sigmoid(),
}
# Patsy's own functions that work value by value. Those that learn from the data keep what they learnt in training.
_ELEMENTWISE_IN_PATSY = {"C", "I", "Q", "Treatment", "Sum", "bs", "center", "cr", "scale", "standardize"}


def wrap(result: Any) -> Opened:
    if not hasattr(result, "params") or not hasattr(result, "model"):
        raise InputError("It has not been fitted. Save the result of its fit method.")
    model = result.model
    has_formula = bool(getattr(model, "formula", None))
    needs, named = (_formula_needs(result), True) if has_formula else _array_needs(result)
    predict = result.predict if has_formula else partial(_predict_with_constant, result)
    if terms := _inflation_terms(result, list(needs), named=named):
        predict = partial(_predict_inflated, predict, list(needs), terms)
        needs |= {term: NUMBER for term in terms if isinstance(term, str) and term not in needs}

    def adapt(binding: Binding) -> Model:
        for term in _offsets(model):
            binding.notes.append(f"It was fitted with an {term}; its predictions here are for {_AT_NEUTRAL[term]}.")
        if "Mixed" in type(model).__name__:
            binding.notes.append(
                "It has random effects, which are left out: its predictions here come from its fixed effects alone, "
                "as for a group whose own effect is 0."
            )
        prepare = inputs_for(binding, list(needs.values()), "frame" if has_formula or terms else "float64")
        if terms:
            prepare = replace(prepare, names=tuple(needs))  # the terms go by these, also where they are made up
        returns, classes = _returns(model, binding)
        off_target = _off_target_reason(model, binding, is_classifier=returns != "values" or bool(binding.spec.ranking))
        level = getattr(result, "q", None)
        traits = Traits("statsmodels", _link(model), off_target, "quantile", level, takes_offset=bool(_offsets(model)))
        description = f"statsmodels {type(model).__name__}"
        # The shortcuts would call the result without the terms of its inflation.
        return assemble(binding, description, prepare, predict, returns, traits, classes, None if terms else result)

    return Opened(adapt, tuple(needs) if named and needs else None, len(needs))


def _predict_with_constant(result: Any, inputs: Any, **options: Any) -> Any:
    exog, place = np.asarray(inputs, dtype=np.float64), result.model.data.const_idx
    if place is not None:
        exog = np.insert(exog, place, _constant(result.model), axis=1)
    return result.predict(exog, **options)


def _constant(model: Any) -> float:
    """What its constant column holds. Saving with remove_data drops the columns."""
    return 1.0 if model.exog is None else float(model.exog[0, model.data.const_idx])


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


def _link(model: Any) -> Link | None:
    if (family_link := getattr(getattr(model, "family", None), "link", None)) is not None:
        return next((name for name in get_args(Link) if name == type(family_link).__name__.lower()), None)
    return _MODEL_LINKS.get(type(model).__name__)


def _offsets(model: Any) -> list[str]:
    """Which of "offset" and "exposure" it was fitted with."""
    from statsmodels.discrete.discrete_model import CountModel

    def is_used(term: str) -> bool:
        if (values := getattr(model, term, None)) is not None:
            return bool(np.any(values))  # an exposure is kept as its log
        # A count model deletes the attribute if unused, and remove_data sets it to None.
        return hasattr(model, term) if isinstance(model, CountModel) else getattr(model, f"_has_{term}", False)

    return list(filter(is_used, _AT_NEUTRAL))


# The columns that it takes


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


def _formula_needs(result: Any) -> dict[str, Need]:
    """The columns on the formula's right, with the levels of those that it reads as categories."""
    frame, design = result.model.data.frame, _design_info(result)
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


def _design_info(result: Any) -> Any:
    data = result.model.data
    return getattr(data, "model_spec", None) or getattr(data, "design_info", None)


def _inflation_terms(result: Any, count_columns: list[str], *, named: bool) -> tuple[Term, ...]:
    """What each column of `exog_infl` holds. Empty for a model that was given none."""
    model = result.model
    if getattr(model, "_no_exog_infl", True):
        return ()
    # statsmodels keeps the values of the matrix, and its names only inside those of the parameters.
    design = np.asarray(model.exog_infl, dtype=np.float64).reshape(-1, model.k_inflate)
    names = [name.removeprefix("inflate_") for name in model.exog_names[: model.k_inflate]]
    if getattr(model, "formula", None):
        candidates = {name: model.data.frame[name].to_numpy() for name in count_columns}
    else:
        varying = [values for position, values in enumerate(model.exog.T) if position != model.data.const_idx]
        candidates = dict(zip(count_columns, varying, strict=True))
    terms: list[Term] = []
    for name, values in zip(names, design.T, strict=True):
        same = [column for column, trained in candidates.items() if np.array_equal(trained, values)]
        is_made_up = name[0] == "x" and name[1:].isdecimal()
        if np.ptp(values) == 0:
            terms.append(float(values[0]))
        elif same:
            terms.append(name if name in same else same[0])
        elif named and not is_made_up and name not in candidates:
            terms.append(name)
        else:
            raise InputError(
                f"It does not record which column '{name}' of its exog_infl is. Write a callable that builds "
                "exog_infl and predicts."
            )
    return tuple(terms)


def _predict_inflated(predict: Any, count_columns: list[str], terms: tuple[Term, ...], rows: pd.DataFrame) -> Any:
    design = [rows[term] if isinstance(term, str) else np.full(len(rows), term) for term in terms]
    return predict(rows[count_columns], exog_infl=np.column_stack(design).astype(np.float64))


# Whether it predicts the target


def _off_target_reason(model: Any, binding: Binding, *, is_classifier: bool) -> str | None:
    """Why its predictions cannot be scored against the target, as a clause; None if they can."""
    target, exposure, terms = binding.table.target, binding.table.exposure, _offsets(model)
    if target is None:
        return None
    if not is_classifier and (other_outcome := _other_outcome(model, binding)):
        if exposure is None:
            fits = bool(terms)  # fitted to counts, it may well be set against their rate
        else:
            training = None if terms else _training_rows(model, binding)
            fits = training is not None and _are_close(model.endog, training[target] / training[exposure])
        return None if fits else f"it predicts {other_outcome}"
    if not terms:
        return None
    if exposure is None:
        return f"it predicts for {_AT_NEUTRAL[terms[0]]}, and each row of the target has its own"
    if _link(model) != "log" and not type(model).__name__.startswith("ZeroInflated"):
        return "it has an offset but no log link, so it predicts no rate"
    training, stored = _training_rows(model, binding), [getattr(model, term) for term in terms]
    if training is None or any(values is None for values in stored):
        binding.notes.append(f"Its file does not show whether it was fitted with '{exposure}' as its exposure.")
    elif not _are_close(np.exp(sum(map(np.asarray, stored))), training[exposure]):
        return f"the {' and '.join(terms)} that it was fitted with does not match the exposure '{exposure}'"
    return None


def _training_rows(model: Any, binding: Binding) -> pd.DataFrame | None:
    """The target and the exposure of the rows that it was fitted to: from its own file, or else from the data."""
    if model.endog is None:
        return None
    columns = [binding.table.target, binding.table.exposure]
    labels = model.data.row_labels
    own = getattr(model.data, "frame", None)
    for frame in (own, binding.table.frame):
        if not isinstance(frame, pd.DataFrame) or not all(name in frame for name in columns):
            continue
        rows = frame[columns]
        if labels is not None and rows.index.is_unique and labels.isin(rows.index).all():
            rows = rows.loc[labels]
        if len(rows) != len(model.endog) or not all(map(pd.api.types.is_numeric_dtype, rows.dtypes)):
            continue
        rows = rows.astype(float)
        if frame is own or _are_close(model.endog, rows[binding.table.target]):
            return rows
    return None


def _are_close(fitted_with: Any, column: pd.Series) -> bool:
    """Loosely, since the data may be rounded."""
    tolerance = 1e-2 * column.abs().mean()
    return np.shape(fitted_with) == column.shape and np.allclose(fitted_with, column, rtol=1e-3, atol=tolerance)


def _other_outcome(model: Any, binding: Binding) -> str | None:
    """What it was fitted to, if that is known not to be the target."""
    target = str(binding.table.target)
    if not (formula := getattr(model, "formula", None)):
        is_transformed = _is_transformation(model.endog, binding.table.frame[target])
        return f"a transformation of {target}" if is_transformed else None
    left_side = str(formula).partition("~")[0].strip()
    training = model.data.frame
    if target not in training or left_side == target:
        return None
    if model.endog is not None and pd.api.types.is_numeric_dtype(training[target]):
        holds_target = np.isin(model.endog, training[target].astype(float)).all()
        return None if holds_target else left_side
    quoted = re.fullmatch(rf"""Q\(['"]{re.escape(target)}['"]\)|`{re.escape(target)}`""", left_side)
    return None if quoted else left_side


def _is_transformation(outcome: Any, target: pd.Series) -> bool:
    """Whether the outcome of training is the target, row for row, in the same order and with other values."""
    if outcome is None or np.shape(outcome) != target.shape or not pd.api.types.is_numeric_dtype(target):
        return False
    values = target.astype(float).to_numpy()
    if len(values) < _LEAST_ROWS or np.allclose(outcome, values, rtol=1e-3, atol=1e-3 * np.std(values)):
        return False
    return bool(pd.Series(outcome).rank().equals(pd.Series(values).rank()))


# Its terms, for the shortcuts


def _design_matrix(result: Any, rows: pd.DataFrame) -> Floats:
    """The formula's right side. It takes the whole result, since patsy's own objects cannot be pickled apart."""
    patsy = require("patsy", "patsy", "A formula")  # which statsmodels brings
    return np.asarray(patsy.build_design_matrices([_design_info(result)], rows, NA_action="raise")[0])


def read_stages(model: Model, prepared: Matrix) -> Stages | None:
    """None unless the model has a patsy formula in which each term reads one column."""
    result, design = model.estimator, _design_info(model.estimator)
    if not hasattr(design, "factor_infos"):
        return None
    names, sources = list(prepared), np.zeros(len(design.column_names), dtype=np.intp)
    for term, span in design.term_slices.items():
        columns = {name for factor in term.factors for name in _columns_in(ast.parse(factor.code.strip()))}
        if len(columns) > 1 or not columns.issubset(names):
            return None
        sources[span] = names.index(columns.pop()) if columns else 0  # a constant may belong to any column
    return Stages(model, [partial(_design_matrix, result)], sources, result, partial(result.predict, transform=False))


def read_margins(stages: Stages) -> MarginModel | None:
    """With a front, the features are the design matrix; without, they are the columns less the constant."""
    model, has_design = stages.estimator.model, bool(stages.front)
    name = type(model).__name__
    model_link = InverseLink(model.cdf) if name == "Probit" else _LINKS.get(name)
    if name == "GLM":
        model_link = _LINKS.get(type(model.family.link).__name__.title(), InverseLink(model.family.link.inverse))
    if model_link is None or (getattr(model, "formula", None) and not has_design):
        return None
    parameters = np.asarray(stages.estimator.params, dtype=np.float64)
    constant_at = model.data.const_idx
    if has_design or constant_at is None:
        return MarginModel(LinearTerms(parameters[None], np.zeros(1)), model_link)
    terms = LinearTerms(np.delete(parameters, constant_at)[None], parameters[[constant_at]] * _constant(model))
    return MarginModel(terms, model_link)


def _columns_in(node: ast.AST) -> set[str | None]:
    """The names that an expression reads; with None among them unless it works value by value."""
    if isinstance(node, ast.Name):
        return {node.id}
    if isinstance(node, ast.Attribute | ast.Subscript | ast.MatMult):
        return {None}
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        if (function := ast.unparse(node.func)) == "Q":
            return {ast.literal_eval(node.args[0])}
        module, _, name = function.partition(".")
        is_numpy = module in ("np", "numpy") and structure.is_elementwise(getattr(np, name, ""))
        if not is_numpy and function not in _ELEMENTWISE_IN_PATSY:
            return {None}
        children = [*node.args, *node.keywords]
    return {name for child in children for name in _columns_in(child)}
