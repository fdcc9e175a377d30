"""Which classes a model's outputs stand for, tried against the target and its own labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats, Ints
from reportgen.core.errors import InputError, ModelError, suggest
from reportgen.data.table import label
from reportgen.models.model import FAILURES, ROUNDING, Binding, as_matrix, guarded, private_copy, quiet
from reportgen.models.spelling import by_meaning, meaning
from reportgen.schema.base import Assumption
from reportgen.stats.metrics import auc

Labels = tuple[str, ...]

_MOST_CLASSES = 1000
_TRIAL_ROWS = 400
_SINGLE_ROWS = 10
_COPIES = 7  # of a single row: unlike a usual number of classes, so that a transposed answer shows
_SUM_TOLERANCE = 0.02  # a model may round its probabilities


# In standard errors: how far another order of the classes must lead to be suspected, or trail to be ruled out.
_CLEARLY_BETTER = 3.0
_CLEARLY_WORSE = 2.0

_AGREEING_SHARE = 0.95
_LEAST_AUC = 0.6  # a tuned threshold gives 1, and a column that belongs to another class about 0.5 or less


@dataclass(frozen=True)
class TrialRun:
    """What the model returned for some rows of the data."""

    rows: pd.DataFrame
    values: Floats  # rows × width
    headings: Sequence[Any] | None  # the column names, if it returned a frame that has any

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def finite(self) -> Floats:
        return self.values[np.isfinite(self.values).all(axis=1)]

    @property
    def like_probabilities(self) -> bool:
        return bool(((self.finite >= -ROUNDING) & (self.finite <= 1 + ROUNDING)).all())

    @property
    def like_distribution(self) -> bool:
        adds_up = self.width == 1 or (np.abs(self.finite.sum(axis=1) - 1) <= _SUM_TOLERANCE).all()
        return self.like_probabilities and bool(adds_up)


def run_trial(
    binding: Binding, prepare: Callable[[pd.DataFrame], Any], predict: Callable[[Any], Any], *, stratified: bool
) -> TrialRun:
    """Rows that the model cannot take are a fault only if the report comes to use them, so others are tried."""

    def run(rows: pd.DataFrame) -> tuple[Floats, Sequence[Any] | None]:
        raw = predict(prepare(private_copy(rows)))
        has_headings = isinstance(raw, pd.DataFrame) and not raw.columns.equals(pd.RangeIndex(raw.shape[1]))
        return as_matrix(raw, len(rows)), list(raw.columns) if has_headings else None

    failures = []
    for rows in _candidates(binding, stratified):
        try:
            return TrialRun(rows, *guarded(binding.name, run, rows[list(binding.columns)]))
        except ModelError as failure:
            failures.append(failure)
    raise failures[0]


def _candidates(binding: Binding, stratified: bool) -> Iterator[pd.DataFrame]:
    sample = _sample(binding, stratified)
    yield sample
    complete = sample.dropna(subset=list(binding.columns))
    if 0 < len(complete) < len(sample):
        yield complete
    for row in range(min(len(sample), _SINGLE_ROWS)):
        yield sample.iloc[[row] * _COPIES]


def _sample(binding: Binding, stratified: bool) -> pd.DataFrame:
    """Rows from all over the data; if `stratified`, with every class of the target among them."""
    frame = binding.table.frame
    groups = list(frame.groupby(binding.table.target, observed=True).indices.values()) if stratified else []
    groups = groups or [np.arange(len(frame))]
    rows_per_group = max(_TRIAL_ROWS // len(groups), 2)
    picks = [rows[np.linspace(0, len(rows) - 1, min(rows_per_group, len(rows))).astype(int)] for rows in groups]
    return frame.iloc[np.sort(np.concatenate(picks))]


# The label of each output


def target_classes(binding: Binding) -> Labels:
    """The target's classes: as declared, else sorted. Empty without a target, or for an amount."""
    table = binding.table
    if table.target is None or table.exposure is not None:
        return ()
    if table.target in binding.declared_levels:
        return tuple(map(label, table.levels[table.target]))
    values = table.frame[table.target].dropna().unique()
    if len(values) > _MOST_CLASSES or any(isinstance(v, float | np.floating) and v % 1 for v in values):
        return ()
    return tuple(map(label, sorted(values, key=lambda value: (isinstance(value, str), value))))


def class_labels(
    binding: Binding, trial: TrialRun, own: Sequence[Any] | None, target: Labels, *, known_classifier: bool
) -> Labels:
    """The label of each output: from the spec, else the model's own, else the target's."""
    count = max(trial.width, 2)
    if own is not None and len(own) != count:
        raise InputError(f"It has {len(own)} classes but returns {trial.width} values for each row.")
    if binding.spec.classes:
        return _declared_classes(binding, count, own, target)
    recorded = None if own is None else _recorded_classes(binding, own, target)
    if recorded:
        return recorded
    if binding.table.target not in binding.declared_levels and _are_codes(target, count):
        labels = respelled(_codes(count), target)
        _check_order(binding, trial, labels, _CLEARLY_BETTER)
        binding.notes.append(f"Its class labels ({', '.join(labels)}) come from the target, read as codes.")
        return labels
    ask = f"List the labels in its order under models.{binding.name}.classes"
    if len(target) != count:
        if not known_classifier or binding.table.target is not None:
            reason = "there is no target"
            if binding.table.target is not None:
                reason = f"the target has {len(target) or 'no'} classes"
            raise InputError(f"It returns {count} classes without labels, and {reason}, which is ambiguous. {ask}.")
        binding.notes.append("It records no class labels, so its classes are numbered from 0.")
        return _codes(count)
    # Sorted order is only a habit: y = (status == "bad") is as common, and would invert every number.
    _check_order(binding, trial, target, -_CLEARLY_WORSE if known_classifier else _CLEARLY_BETTER)
    order = "declared" if binding.table.target in binding.declared_levels else "sorted"
    binding.notes.append(f"Its class labels ({', '.join(target)}) come from the target, in {order} order.")
    return target


def classes_of_one_column(binding: Binding, trial: TrialRun, target: Labels) -> tuple[Labels, int] | None:
    """The classes of a model that returns one unexplained number, and which one it is the probability of."""
    if binding.spec.classes:
        labels, place, why = _declared_classes(binding, 2, None, target), 1, "the second of classes"
    elif binding.explained_class is not None:
        (labels, place), why = _explained_class(binding, target), "the class to explain"
    elif len(target) == 2 and trial.like_probabilities:
        labels, place, why = target, 1, "the second of the target's two classes"
    else:
        binding.notes.append("It returns one number for each row, which is explained as it stands.")
        return None
    binding.notes.append(f"Its one number for each row is read as the probability of '{labels[place]}', {why}.")
    rival = _rival_order(binding, trial, (labels[1 - place], labels[place]))
    if rival and rival[1] > _CLEARLY_BETTER and not binding.spec.classes and binding.explained_class is None:
        raise InputError(
            f"Its one number for each row is clearly lower where the target is '{labels[place]}', so it may be the "
            f"probability of '{labels[1 - place]}'. List both under models.{binding.name}.classes, with the one whose "
            "probability it is last."
        )
    if rival and rival[1] > 0:
        binding.notes.append(
            f"That number is on average lower where the target is '{labels[place]}'. Check that it is not "
            f"the probability of '{labels[1 - place]}'."
        )
    return labels, place


def ranked_classes(binding: Binding, target: Labels) -> tuple[Labels, int]:
    """The classes of a model that returns one score which only ranks, and the place of the one that it is about."""
    if binding.spec.classes:
        raise binding.fault("classes", "ranking is about output.class. Remove classes.")
    if binding.explained_class is not None:
        return _explained_class(binding, target)
    if len(target) == 2 and _are_codes(target, 2):
        return respelled(_codes(2), target), 1
    message = "ranking says whether a higher or a lower score means one class of the target. Name it in output.class."
    raise binding.fault("ranking", message)


def check_direction(binding: Binding, trial: TrialRun, scores: Floats, name: str) -> None:
    """Stop if the target clearly contradicts `ranking`. `scores` (rows,) are for the class `name`."""
    if binding.table.target is None:
        return
    target = trial.rows[binding.table.target]
    known = target.notna().to_numpy() & np.isfinite(scores)
    is_class = np.array([label(value) == name for value in target[known]], dtype=bool)
    events, others = int(is_class.sum()), int((~is_class).sum())
    if not events or not others:
        return
    is_descending = binding.spec.ranking == "descending"
    area = auc(is_class, -scores[known] if is_descending else scores[known]).value
    by_chance = np.sqrt((events + others + 1) / (12 * events * others))  # Mann and Whitney's standard error
    if area < 0.5 - _CLEARLY_BETTER * by_chance:
        found, other = ("higher", "ascending") if is_descending else ("lower", "descending")
        raise binding.fault(
            "ranking",
            f"Its scores are clearly {found} where '{binding.table.target}' is '{name}', and ranking: "
            f"{binding.spec.ranking} says the opposite. Set ranking to {other}, or correct output.class.",
        )


def respelled(labels: Sequence[Any], target: Labels) -> Labels:
    """Each label as the target spells it, where the target has it in one spelling."""
    own = tuple(map(label, labels))
    spellings = by_meaning(target) if by_meaning(own) else {}
    return tuple(text if text in target else spellings.get(meaning(text), text) for text in own)


def _declared_classes(binding: Binding, count: int, own: Sequence[Any] | None, target: Labels) -> Labels:
    """The labels that the spec lists, if they fit the model."""
    labels = respelled(binding.spec.classes or (), target)
    if len(set(labels)) != len(labels) or len(labels) != count:
        raise binding.fault("classes", f"It has {count} classes, so classes needs {count} different labels.")
    recorded = respelled(() if own is None else own, labels)
    if set(recorded) == set(labels) and recorded != labels:
        order = ", ".join(recorded)
        raise binding.fault(
            "classes", f"It records its classes in the order {order}. Remove classes, or use that order."
        )
    if unknown := [text for text in target if text not in labels]:
        _note_unknown_classes(binding, unknown)
    binding.notes.append(f"Its class labels ({', '.join(labels)}) come from the spec.")
    return labels


def _recorded_classes(binding: Binding, own: Sequence[Any], target: Labels) -> Labels | None:
    """The model's own labels; None if they are only codes that stand for the target's classes."""
    texts, labels = tuple(map(label, own)), respelled(own, target)
    if len(set(labels)) != len(labels):
        raise InputError(f"Its classes repeat ({', '.join(labels)}). Name them under classes.")
    unknown = [text for text in target if text not in labels]
    if unknown and len(target) == len(own) and list(map(meaning, own)) == list(_codes(len(own))):
        return None
    if unknown:
        _note_unknown_classes(binding, unknown)
        if not set(labels) & set(target):
            return texts
    if labels != texts:
        binding.notes.append(f"Its classes {', '.join(texts)} are the target's {', '.join(labels)}.")
    return labels


def _note_unknown_classes(binding: Binding, unknown: list[str]) -> None:
    shown = binding.table.first_common(str(binding.table.target), unknown)
    value = f"'{shown}'" if shown else "a rare value"
    binding.notes.append(f"The target holds {value}, which is not one of its classes.")


def _explained_class(binding: Binding, target: Labels) -> tuple[Labels, int]:
    """Two labels for a model that returns only the probability of `output.class`, and that one's place."""
    (name,) = respelled([binding.explained_class], target)
    if len(target) > 1 and name not in target:
        raise InputError(f"The target has no class '{name}'.{suggest(name, target)}", ("output", "class"))
    if len(target) == 2:
        return target, target.index(name)
    return (f"not {name}", name), 1


def _codes(count: int) -> Labels:
    return tuple(map(str, range(count)))


def _are_codes(target: Labels, count: int) -> bool:
    """Whether the target counts from 0 (or no, or false), so that each class says which output it is."""
    return "0" in by_meaning(target) and set(by_meaning(target)) <= set(_codes(count))


def _check_order(binding: Binding, trial: TrialRun, labels: Labels, limit: float) -> None:
    """Stop if another order of the labels fits the target better by more than `limit` standard errors."""
    rival = _rival_order(binding, trial, labels)
    if rival and rival[1] > limit:
        fit = "better" if rival[1] > 0 else "about as well"
        raise InputError(
            f"It does not record what its classes stand for, and its predictions fit the target {fit} in the order "
            f"[{', '.join(rival[0])}] {'than' if rival[1] > 0 else 'as'} [{', '.join(labels)}]. "
            f"List the labels in its order under models.{binding.name}.classes."
        )


def _rival_order(binding: Binding, trial: TrialRun, labels: Labels) -> tuple[Labels, float] | None:
    """The other order of the labels that fits the target best, and by how many standard errors it fits better.

    An order's fit is the sum, over the classes, of the mean prediction that a class's rows get for it.
    None if there is no target, or the trial's rows lack a class.
    """
    if binding.table.target is None:
        return None
    from scipy.optimize import linear_sum_assignment

    predictions = np.hstack([-trial.values, trial.values]) if trial.width == 1 else trial.values
    usable = np.isfinite(predictions).all(axis=1)
    observed = np.array([label(value) for value in trial.rows[binding.table.target]])
    members = [usable & (observed == text) for text in labels]
    if not all(rows.any() for rows in members):
        return None
    means = np.array([predictions[rows].mean(axis=0) for rows in members]).T  # outputs × labels
    same = np.arange(len(labels))
    best = linear_sum_assignment(means.T, maximize=True)[1]  # each label's output
    if (best == same).all():
        gains = means + means.T - np.add.outer(np.diag(means), np.diag(means))
        gains[same, same] = -np.inf
        first, second = np.unravel_index(gains.argmax(), gains.shape)
        best[[first, second]] = second, first
    changes = [predictions[rows, best[own]] - predictions[rows, own] for own, rows in enumerate(members)]
    error = np.sqrt(sum(change.var() / len(change) for change in changes)) + 1e-6 * np.abs(means).max()
    gain = sum(change.mean() for change in changes)
    return tuple(labels[position] for position in np.argsort(best)), float(gain / error) if error else 0.0


# The labels that the model itself predicts


@dataclass(frozen=True)
class OwnLabels:
    """How a format gives labels, and what is known of their relation to its scores."""

    predict: Callable[[Any], Any]  # from the library's own input
    may_be_swapped: bool = False  # a known convention puts each of two classes' scores in the other's column
    platt_scaled: bool = False  # its probabilities were fitted apart from its labels, and can oppose them


def predict_labels(
    binding: Binding,
    own: OwnLabels,
    prepare: Callable[[pd.DataFrame], Any],
    trial: TrialRun,
    classes: Sequence[Any] | None,
) -> Ints | None:
    """For each row of the trial, the position of its label among the classes. None if there is no telling."""
    try:
        with quiet():
            labels = np.asarray(own.predict(prepare(private_copy(trial.rows[list(binding.columns)]))))
    except FAILURES:
        return None  # the report needs no labels
    if labels.size != len(trial.rows):
        if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and not trial.like_distribution:
            raise several_labels()
        return None
    predicted = [meaning(value) for value in labels.ravel().tolist()]
    if classes is None:
        if "0" not in predicted:
            return None  # they need not be codes
        classes = range(max(trial.width, 2))
    positions = {meaning(value): position for position, value in enumerate(classes)}
    if len(positions) != max(trial.width, 2) or not set(predicted) <= set(positions):
        return None
    return np.array([positions[text] for text in predicted], dtype=np.int64)


def several_labels() -> InputError:
    """The refusal of a multi-label model."""
    return InputError(
        "It predicts several labels for each row, which are not the classes of one outcome. Write a callable "
        "that returns the probability of one of them."
    )


def are_swapped(scores: Floats, labels: Ints) -> bool:
    """Whether, of two classes, the label is the one with the lower score."""
    return scores.shape[1] == 2 and _share_on_top(-scores, labels) > _share_on_top(scores, labels)


def check_agreement(binding: Binding, own: OwnLabels, scores: Floats, labels: Ints, classes: Sequence[str]) -> None:
    """`scores` is rows × classes. A label need not have the top score, but must go with high scores of its class."""
    finite = np.isfinite(scores).all(axis=1)
    scores, labels = scores[finite], labels[finite]
    if not len(labels) or _share_on_top(scores, labels) >= _AGREEING_SHARE:
        return
    for position, name in enumerate(classes):
        labelled = labels == position
        if labelled.all() or not labelled.any() or auc(labelled, scores[:, position]).value >= _LEAST_AUC:
            continue
        problem = f"The rows that it labels '{name}' do not have higher scores for '{name}' than other rows"
        if not own.platt_scaled:
            raise InputError(
                f"{problem}, so its columns cannot be read as the scores of its classes. Write a callable that "
                "returns the number to explain."
            )
        binding.assumptions.append(
            Assumption(
                message=f"{problem}. Its probabilities are explained, and they do not account for its labels.",
                advice=f"If its probabilities are what is used, name recorded ones under models.{binding.name}.scores.",
            )
        )
        return


def _share_on_top(scores: Floats, labels: Ints) -> float:
    """The share of rows whose label has the highest score, or ties for it."""
    of_label = scores[np.arange(len(labels)), labels]
    highest = scores.max(axis=1)
    return float(np.mean(of_label >= highest - ROUNDING * np.abs(highest)))
