"""Tries a format's predict function on the data, settles what its outputs mean, and makes the Model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.errors import InputError, ModelError
from reportgen.models import classes
from reportgen.models.classes import Labels
from reportgen.models.guard import ROUNDING, as_matrix, guarded
from reportgen.models.inputs import Inputs
from reportgen.models.model import Model, private_copy
from reportgen.models.opened import Binding

Returns = Literal["values", "probabilities", "scores", "probabilities or scores", "unknown"]
FLOAT32 = float(np.finfo(np.float32).eps)
_TRIAL_ROWS = 400


@dataclass(frozen=True)
class _Trial:
    """What the model returned for some rows of the data."""

    rows: pd.DataFrame
    values: Floats
    headings: Sequence[Any] | None  # the column names, if it returned a frame that has any

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def finite(self) -> Floats:
        return self.values[np.isfinite(self.values).all(axis=1)]

    @property
    def like_probabilities(self) -> bool:
        return bool((np.abs(self.finite - 0.5) <= 0.5 + ROUNDING).all())

    @property
    def like_distribution(self) -> bool:
        adds_up = self.width == 1 or (np.abs(self.finite.sum(axis=1) - 1) <= 0.02).all()  # it may round
        return self.like_probabilities and bool(adds_up)


@dataclass(frozen=True)
class _Outputs:
    """A model's `call`: the library's answer as rows × outputs."""

    predict: Callable[[Any], Any]
    width: int
    headings: Sequence[Any] | None
    place: int | None = None  # of the one column that a two-class model returns
    total: float = 1.0  # what the two classes add up to

    def __call__(self, inputs: Any) -> Floats:
        rows = len(inputs)
        raw = self.predict(inputs)
        if self.width > 1 and self.headings is not None and isinstance(raw, pd.DataFrame):
            raw = raw[self.headings]
        values = as_matrix(raw, rows, self.width)
        if self.place is None:
            return values
        return np.hstack([self.total - values, values] if self.place else [values, self.total - values])


def assemble(
    binding: Binding,
    description: str,
    prepare: Inputs,
    predict: Callable[[Any], Any],
    returns: Returns,
    own_classes: Sequence[Any] | None = None,
) -> Model:
    """With `returns` unknown, the shape and range of the answers, the spec and the target decide."""
    target = () if returns == "values" else classes.target_classes(binding)
    trial = _try(binding, prepare, predict, stratified=bool(target))
    call = _Outputs(predict, trial.width, trial.headings)
    regression = Model(binding.name, description, binding.columns, ("prediction",), False, prepare, call)
    if returns == "values":
        _check_regression(binding, trial)
        return regression
    if returns == "probabilities or scores":
        returns = "probabilities" if trial.like_distribution else "scores"
    place = 1
    if returns == "unknown" and trial.width == 1:
        if (settled := _one_column(binding, trial, target)) is None:
            return regression
        labels, place = settled
    else:
        if returns == "unknown":
            _check_distribution(trial)
            own_classes = trial.headings
        labels = _labels(binding, trial, own_classes, target, returns)
    if scores := returns == "scores":
        binding.notes.append("It gives no probabilities, so its decision score is explained instead.")
    if trial.width == 1:
        call = replace(call, place=place, total=0.0 if scores else 1.0)
    return replace(regression, outputs=labels, classifier=True, scores=scores, call=call)


def _try(binding: Binding, prepare: Inputs, predict: Callable[[Any], Any], stratified: bool) -> _Trial:
    def run(rows: pd.DataFrame) -> tuple[Floats, Sequence[Any] | None]:
        raw = predict(prepare(private_copy(rows)))
        named = isinstance(raw, pd.DataFrame) and not raw.columns.equals(pd.RangeIndex(raw.shape[1]))
        return as_matrix(raw, len(rows)), list(raw.columns) if named else None

    def attempt(rows: pd.DataFrame) -> _Trial:
        return _Trial(rows, *guarded(binding.name, run, rows[list(binding.columns)]))

    sample = _sample(binding, stratified)
    complete = sample.dropna(subset=list(binding.columns))
    # Rows that the model cannot take are a fault only if the report comes to use them.
    failures = []
    for rows in (sample, complete, *(sample.iloc[[row] * 7] for row in range(min(len(sample), 10)))):
        try:
            if len(rows):
                trial = attempt(rows)
                if not binding.settled:
                    _check_row_by_row(trial, attempt)
                return trial
        except ModelError as failure:
            failures.append(failure)
    raise failures[0]


def _sample(binding: Binding, stratified: bool) -> pd.DataFrame:
    """Rows from all over the data, with every class of the target among them."""
    frame = binding.table.frame
    groups = frame.groupby(binding.table.target, observed=True).indices.values() if stratified else ()
    groups = list(groups) or [np.arange(len(frame))]
    share = max(_TRIAL_ROWS // len(groups), 2)
    picks = [rows[np.linspace(0, len(rows) - 1, min(share, len(rows))).astype(int)] for rows in groups]
    return frame.iloc[np.sort(np.concatenate(picks))]


def _check_row_by_row(trial: _Trial, attempt: Callable[[pd.DataFrame], _Trial]) -> None:
    """Explanations mean nothing if a row's prediction depends on the rows that come with it."""
    count = len(trial.rows)
    subsets = [list(range(count // 3, -1, -1)), *([row, row] for row in (0, count // 3, count // 2, count - 1))]
    tolerance = 1e-4 * np.abs(trial.finite).max(initial=0)

    def differs(again: _Trial, expected: Floats) -> bool:
        if again.headings != trial.headings or again.width != trial.width:
            return False  # `call` puts the columns in order, or names the fault
        return bool((np.abs(again.values - expected) > tolerance).any())

    varies = any(differs(attempt(trial.rows.iloc[some]), trial.values[some]) for some in subsets)
    # A model that differs on the very same rows is random, which is for a caveat to report.
    if varies and not differs(attempt(trial.rows), trial.values):
        raise InputError(
            "Its prediction for a row changes with the other rows in the same call, as when it scales, ranks "
            "or encodes by the rows that it is given. Hold those statistics and levels as in training."
        )


def _check_regression(binding: Binding, trial: _Trial) -> None:
    if trial.width > 1:
        raise InputError(
            f"It predicts {trial.width} values for each row. Wrap it in a callable that returns one of them."
        )
    if binding.spec.classes:
        raise InputError("It is a regression model. Remove classes.", ("models", binding.name, "classes"))


def _check_distribution(trial: _Trial) -> None:
    if not trial.like_distribution:
        raise InputError(
            f"It returns {trial.width} values for each row that are not class probabilities adding up to 1, "
            "so which to explain is ambiguous. Return one value a row, or one probability a class."
        )


def _one_column(binding: Binding, trial: _Trial, target: Labels) -> tuple[Labels, int] | None:
    """The classes of a model that returns one unexplained number, and which one it is the probability of."""
    if binding.spec.classes:
        labels, place, why = classes.declared_classes(binding, 2, None, target), 1, "the second of classes"
    elif binding.explained_class is not None:
        (labels, place), why = classes.explained_class(binding, target), "the class to explain"
    elif len(target) == 2 and trial.like_probabilities:
        labels, place, why = target, 1, "the second of the target's two classes"
    else:
        binding.notes.append("It returns one number for each row, which is explained as it stands.")
        return None
    binding.notes.append(f"Its one number for each row is read as the probability of '{labels[place]}', {why}.")
    if _better_order(binding, trial, labels if place else labels[::-1]):
        binding.notes.append(
            f"That number is on average lower where the target is '{labels[place]}'. Check that it is not "
            f"the probability of '{labels[1 - place]}'."
        )
    return labels, place


def _labels(binding: Binding, trial: _Trial, own: Sequence[Any] | None, target: Labels, returns: Returns) -> Labels:
    count = max(trial.width, 2)
    if own is not None and len(own) != count:
        raise InputError(f"It has {len(own)} classes but returns {trial.width} values for each row.")
    if binding.spec.classes:
        return classes.declared_classes(binding, count, own, target)
    if own is not None and (labels := classes.recorded_classes(binding, own, target)):
        return labels
    if binding.table.target not in binding.declared_levels and classes.are_codes(target, count):
        labels = classes.respelled(classes.codes(count), target)
        binding.notes.append(f"Its class labels ({', '.join(labels)}) come from the target, read as codes.")
        return labels
    ask = f"List the labels in its order under models.{binding.name}.classes"
    if len(target) != count:
        if returns == "unknown" or binding.table.target is not None:
            found = f"the target has {len(target) or 'no'} classes" if binding.table.target else "there is no target"
            raise InputError(f"It returns {count} classes without labels, and {found}, which is ambiguous. {ask}.")
        binding.notes.append("It records no class labels, so its classes are numbered from 0.")
        return classes.codes(count)
    # Sorted order is only a habit: y = (status == "bad") is as common, and would invert every number.
    if better := _better_order(binding, trial, target):
        if returns != "unknown":
            raise InputError(
                f"It does not record what its classes stand for, and its predictions fit the target better "
                f"in the order [{', '.join(better)}] than [{', '.join(target)}]. {ask}."
            )
        binding.notes.append(f"Its predictions fit the target better in the order {', '.join(better)}.")
    order = "declared" if binding.table.target in binding.declared_levels else "sorted"
    binding.notes.append(f"Its class labels ({', '.join(target)}) come from the target, in {order} order.")
    return target


def _better_order(binding: Binding, trial: _Trial, labels: Labels) -> Labels | None:
    if binding.table.target is None:
        return None
    values = np.hstack([-trial.values, trial.values]) if trial.width == 1 else trial.values
    return classes.better_order(labels, trial.rows[binding.table.target], values)
