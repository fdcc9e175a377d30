"""Turns a library's predict function into a model, once its outputs have passed every guard."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats
from reportgen.core.errors import InputError, ModelError
from reportgen.models.classes import (
    Labels,
    OwnLabels,
    TrialRun,
    are_swapped,
    check_agreement,
    check_direction,
    class_labels,
    classes_of_one_column,
    predict_labels,
    ranked_classes,
    respelled,
    run_trial,
    target_classes,
)
from reportgen.models.inputs import Inputs
from reportgen.models.model import FAILURES, FLOAT32, FLOAT64, LARGEST, Binding, Link, Model, as_matrix, quiet
from reportgen.schema.base import rounding_error

_MOST_OTHERS = 400
_FEW_OTHERS = 8
_LEAST_SHARE_OF_RANGE = 1e-5
_ROWS_BEYOND_CHANCE = 4  # so many rows do not all lie on a tie

# A regression on 0 and 1 overshoots a little; log-odds lie well outside on many rows.
_OVERSHOOT = 0.25
_SHARE_OUTSIDE = 0.1

# What a format knows of its outputs. Where it leaves a choice, the answers, the spec and the target decide.
Returns = Literal["values", "probabilities", "scores", "probabilities or scores", "probabilities or values", "unknown"]


def assemble(
    binding: Binding,
    description: str,
    prepare: Inputs,
    predict: Callable[[Any], Any],
    returns: Returns,
    own_classes: Sequence[Any] | None = None,
    *,
    estimator: Any = None,
    own_labels: OwnLabels | None = None,
    precision: float = FLOAT64,
    link: Link | None = None,
    has_rounds: bool = False,
    off_target: str | None = None,
) -> Model:
    """Every format ends here. One that `has_rounds` has already acted on the spec's `rounds`."""
    if not has_rounds:
        refuse_rounds(binding)
    ranking = binding.spec.ranking
    target = () if returns == "values" and not ranking else target_classes(binding)
    trial = run_trial(binding, prepare, predict, stratified=bool(target))
    _check_magnitude(trial)
    labels = predict_labels(binding, own_labels, prepare, trial, own_classes) if own_labels else None
    returns = _narrowed(binding, returns, trial, target, own_classes)
    if ranking and trial.width == 1 and returns in ("values", "unknown"):
        returns, (classes, place) = "scores", ranked_classes(binding, target)
    else:
        classes, place = _classes(binding, returns, trial, target, own_classes)

    call = _Outputs(predict, trial.width, trial.headings)
    if classes and trial.width == 1:
        call = replace(call, place=place, total=0.0 if returns == "scores" else 1.0)
    if own_labels and labels is not None and classes:
        if own_labels.may_be_swapped and are_swapped(trial.values, labels):
            call = replace(call, swapped=True)
            binding.notes.append("Its two scores are stored in the reverse order of its classes, as its labels show.")
        check_agreement(binding, own_labels, call.arrange(trial.values), labels, classes)
    if ranking:
        _check_ranking(binding, trial, call.arrange(trial.values), classes, place)
    elif returns == "scores":
        binding.notes.append("It gives no probabilities, so its decision score is explained instead.")

    model = Model(
        name=binding.name,
        description=description,
        columns=binding.columns,
        outputs=classes or ("prediction",),
        classifier=bool(classes),
        prepare=prepare,
        call=call,
        estimator=estimator,
        precision=precision,
        scores=returns == "scores" or ranking is not None,
        ranking=ranking,
        link=link if len(classes) <= 2 else None,
    )
    rows = trial.rows[list(binding.columns)]
    check_row_by_row(model, rows.iloc[telling_rows(rows, trial.values)], rows)
    if off_target is None and not classes:
        off_target = _margin_reason(binding, trial)
    return marked_off_target(binding, model, off_target)


@dataclass(frozen=True)
class _Outputs:
    """A model's `call`: the library's answer as rows × outputs."""

    predict: Callable[[Any], Any]
    width: int
    headings: Sequence[Any] | None
    place: int | None = None  # of the one column that a two-class model returns
    total: float = 1.0  # what the two classes add up to
    swapped: bool = False  # each of two columns holds the other class's score

    def __call__(self, inputs: Any) -> Floats:
        rows = len(inputs)
        raw = self.predict(inputs)
        if self.width > 1 and self.headings is not None and isinstance(raw, pd.DataFrame):
            raw = raw[self.headings]
        return self.arrange(as_matrix(raw, rows, self.width))

    def arrange(self, values: Floats) -> Floats:
        if self.swapped:
            return np.fliplr(values)
        if self.place is None:
            return values
        other = self.total - values
        return np.hstack([other, values] if self.place == 1 else [values, other])


def _check_magnitude(trial: TrialRun) -> None:
    """Variances and errors square the predictions, and the squares must neither overflow nor vanish."""
    size = float(np.abs(trial.finite).max(initial=0))
    if size > LARGEST or 0 < size < 1 / LARGEST:
        raise InputError(
            f"Its largest prediction is about {size:.0e} in size, and only sizes from {1 / LARGEST:.0e} to "
            f"{LARGEST:.0e} can be explained. Write a callable that returns it in other units, or its logarithm."
        )


def _narrowed(
    binding: Binding, returns: Returns, trial: TrialRun, target: Labels, own_classes: Sequence[Any] | None
) -> Returns:
    """What it returns, where the format left a choice that the trial or the target settles."""
    if returns == "probabilities or scores":
        return "probabilities" if trial.like_distribution else "scores"
    names_no_class = own_classes is None and not binding.spec.classes
    if returns == "probabilities or values":
        other_target = binding.table.target is not None and len(target) not in (1, 2)
        return "values" if names_no_class and other_target else "probabilities"
    if returns == "probabilities" and trial.width == 1 and names_no_class:
        # A logistic model predicts a fraction as a number, and not as a class.
        numbers = _numeric_target(binding)
        if numbers is not None and numbers.between(0, 1).all() and not numbers.isin((0, 1)).all():
            return "values"
    return returns


def _classes(
    binding: Binding, returns: Returns, trial: TrialRun, target: Labels, own_classes: Sequence[Any] | None
) -> tuple[Labels, int]:
    """The classes, or none for a regression; and which of two classes a single column stands for."""
    if returns == "values":
        if trial.width > 1:
            raise InputError(
                f"It predicts {trial.width} values for each row. Wrap it in a callable that returns one of them."
            )
        if binding.spec.classes:
            raise binding.fault("classes", "It is a regression model. Remove classes.")
        return (), 1
    if returns != "unknown":
        return class_labels(binding, trial, own_classes, target, known_classifier=True), 1
    if trial.width == 1:
        return classes_of_one_column(binding, trial, target) or ((), 1)
    if not trial.like_distribution:
        raise InputError(
            f"It returns {trial.width} values for each row that are not class probabilities adding up to 1, "
            "so which to explain is ambiguous. Return one value a row, or one probability a class."
        )
    return class_labels(binding, trial, trial.headings, target, known_classifier=False), 1


def _check_ranking(binding: Binding, trial: TrialRun, scores: Floats, classes: Labels, place: int) -> None:
    if len(classes) != 2:
        raise binding.fault("ranking", "ranking is for one score a row. Remove it.")
    (name,) = respelled([binding.explained_class or classes[place]], classes)
    if name in classes:
        check_direction(binding, trial, scores[:, classes.index(name)], name)
    side = "lower" if binding.spec.ranking == "descending" else "higher"
    binding.notes.append(f"Its score only ranks the rows, and is no probability. A {side} one means '{name}'.")


def marked_off_target(binding: Binding, model: Model, reason: str | None) -> Model:
    """The model, marked as not to be scored against the target if there is a `reason`. The first one stands."""
    target = binding.table.target
    if reason is None or target is None or model.off_target:
        return model
    binding.notes.append(f"Its performance against '{target}' is not measured, because {reason}.")
    return replace(model, off_target=reason)


def _margin_reason(binding: Binding, trial: TrialRun) -> str | None:
    """Why a regression cannot be scored, if the target is 0 or 1 and the predictions are plainly no shares."""
    target = _numeric_target(binding)
    if binding.table.exposure is not None:
        return None  # 0 and 1 are counts here, and a rate may be of any size
    if target is None or set(target.unique()) != {0, 1} or not len(trial.finite):
        return None
    outside = (trial.finite < -_OVERSHOOT) | (trial.finite > 1 + _OVERSHOOT)
    if outside.mean() <= _SHARE_OUTSIDE:
        return None
    low, high = trial.finite.min(), trial.finite.max()
    return f"it gives scores such as {low:.3g} and {high:.3g}, and the target is 0 or 1 (for points, set ranking)"


def _numeric_target(binding: Binding) -> pd.Series | None:
    if binding.table.target is None:
        return None
    target = binding.table.frame[binding.table.target]
    return target.dropna().astype(float) if pd.api.types.is_numeric_dtype(target) else None


# A booster's rounds


def choose_rounds(binding: Binding, *, total: int, best: int | None, default: Literal["best", "all"]) -> int:
    """How many rounds to use, of `total`; `best` is a count too. The choice is noted for the report."""
    asked = binding.spec.rounds
    choice = default if asked is None else asked
    if isinstance(choice, int):
        if choice > total:
            raise binding.fault("rounds", f"It holds {total} rounds, so rounds cannot be {choice}.")
        binding.notes.append(f"The first {choice} of its {total} rounds are used, as the spec asks.")
        return choice
    if best is None:
        if asked == "best":
            binding.notes.append(f"It records no best round, so all its {total} rounds are used.")
        return total
    if choice == "all" or best >= total:
        binding.notes.append(f"All its {total} rounds are used; round {min(best, total)} did best in validation.")
        return total
    binding.notes.append(f"It stopped early, so the first {best} of its {total} rounds are used.")
    return best


def refuse_rounds(binding: Binding) -> None:
    """For a model that has no rounds to choose from."""
    if binding.spec.rounds is not None:
        message = "rounds is for an XGBoost, LightGBM or CatBoost model, alone or at the end of a pipeline. Remove it."
        raise binding.fault("rounds", message)


# Whether a row's prediction depends on the other rows of the call


def check_row_by_row(model: Model, rows: pd.DataFrame, others: pd.DataFrame) -> None:
    """Raise a ModelError if any of `rows` is predicted otherwise alone than in one call with `others`.

    Explanations predict mixed rows in large batches, and would then describe the batch and not the model.
    It costs one call, and one more for each of `rows`. A model that is random, or that fails on these
    rows, passes: the first is for a caveat to report, and the second for the call that needs the row.
    """
    columns = list(model.columns)
    others = others.iloc[:_MOST_OTHERS]
    batch = pd.concat([others[columns], rows[columns]], ignore_index=True)
    together = _predict(model, batch)
    if together is None:
        return
    tolerance = _tolerance(model, together)

    def differ(first: Floats, second: Floats) -> bool:
        return not np.isclose(first, second, rtol=0, atol=tolerance, equal_nan=True).all()

    changed = {}
    for position in range(len(others), len(batch)):
        alone = _predict_alone(model, batch, position)
        if alone is not None and differ(alone, together[position]):
            changed[position] = alone
    if not changed:
        return

    again = _predict(model, batch)
    if again is None or differ(again, together):
        return

    # The size of a call changes how matrix products round, which can break a tie between nearest neighbours
    # the other way. A call of the same size that holds only copies of the row rounds alike.
    all_changed = len(changed) == len(rows) and len(rows) >= _ROWS_BEYOND_CHANCE
    for position, alone in changed.items():
        among_copies = _predict(model, batch.iloc[[position] * len(batch)])
        if all_changed or among_copies is None or differ(among_copies[position], together[position]):
            output = np.argmax(np.abs(alone - together[position]))
            raise ModelError(
                f"Model '{model.name}': Its prediction for a row changes with the other rows in the same call: one row "
                f"gets {alone[output]:.10g} in one call and {together[position, output]:.10g} in another. That happens "
                "when it centres, ranks, fills or encodes by the rows that it is given. Hold those statistics and "
                "levels as in training.",
                ("models", model.name),
            )


def telling_rows(rows: pd.DataFrame, predictions: Floats) -> Sequence[int]:
    """The positions of a few rows on which a dependence would show: spread out, extreme, or with missing values."""
    spread_out = np.linspace(0, len(rows) - 1, _ROWS_BEYOND_CHANCE).astype(int)
    order = np.argsort(predictions[:, -1], kind="stable")
    missing = rows.isna().to_numpy()
    first_missing = missing.argmax(axis=0)[missing.any(axis=0)][:3]
    return sorted({*spread_out, order[0], order[-1], *first_missing})


def _predict(model: Model, rows: pd.DataFrame) -> Floats | None:
    try:
        with quiet():
            return model.predict_unchecked(rows)
    except FAILURES:
        return None


def _predict_alone(model: Model, batch: pd.DataFrame, position: int) -> Floats | None:
    """In the least company that it takes: some models squeeze a single row, or divide by a spread of 0."""
    for company in ([], [position], list(range(min(_FEW_OTHERS, len(batch))))):
        predictions = _predict(model, batch.iloc[[position, *company]])
        if predictions is not None:
            return np.asarray(predictions[0])
    return None


def _tolerance(model: Model, predictions: Floats) -> Floats:
    """For each output: rounding at the predictions' size, and a share of their range for terms that cancel."""
    finite = predictions[np.isfinite(predictions).all(axis=1)]
    if not len(finite):
        return np.zeros(predictions.shape[1])
    # A function does not say that it computes in float32, but its answers do.
    with np.errstate(over="ignore"):
        in_float32 = (finite.astype(np.float32) == finite).all(axis=0).any()
    precision = max(model.precision, FLOAT32) if in_float32 else model.precision
    share_of_range = max(np.sqrt(precision), _LEAST_SHARE_OF_RANGE)
    return np.asarray(rounding_error(precision, np.abs(finite).max()) + share_of_range * np.ptp(finite, axis=0))
