"""Turns a library's predict function into a model: tries it, and settles what its outputs stand for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats, Ints
from reportgen.core.errors import InputError, ModelError, suggest
from reportgen.data.table import Table, label
from reportgen.models import model as guards
from reportgen.models.inputs import Inputs
from reportgen.models.model import LARGEST, ROUNDING, Binding, Model, Traits, as_matrix, attempt, guarded, private_copy
from reportgen.models.spelling import by_meaning, meaning
from reportgen.schema.base import Assumption
from reportgen.stats.metrics import auc

T = TypeVar("T")
Labels = tuple[str, ...]

NOT_FITTED = "It has not been fitted. Fit it first, or name its class under fit."
SEVERAL_LABELS = (
    "It predicts several labels for each row, which are not the classes of one outcome. Write a callable "
    "that returns the probability of one of them."
)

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

# A regression on 0 and 1 overshoots a little; log-odds lie well outside on many rows.
_OVERSHOOT = 0.25
_SHARE_OUTSIDE = 0.1
_NO_TRAITS = Traits()

_MEDIAN_LOSSES = ("absolute_error", "median", "reg:absoluteerror", "regression_l1", "mae")
# Their files do not record an offset. Only XGBoost puts something else in its place, which its reader undoes.
_MAY_HAVE_OFFSET = (*guards.BOOSTERS, "glum")

# What a format knows of its outputs. Where it leaves a choice, the answers, the spec and the target decide.
Returns = Literal["values", "probabilities", "scores", "probabilities or scores", "probabilities or values", "unknown"]


@dataclass(frozen=True)
class Trial:
    """What a model returned for some rows of the data."""

    binding: Binding
    target: Labels  # its classes, if the model may have any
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


def first_that_works(run: Callable[[Any], T], options: Iterable[Any]) -> T:
    """`run` of the first option on which the model does not fail. If it fails on all, the first failure stands."""
    failures = []
    for option in options:
        try:
            return run(option)
        except ModelError as failure:
            failures.append(failure)
    raise failures[0]


def _run_trial(binding: Binding, target: Labels, predict: Callable[[pd.DataFrame], Any]) -> Trial:
    """Rows that the model cannot take are a fault only if the report comes to use them, so others are tried."""

    def run(rows: pd.DataFrame) -> tuple[Floats, Sequence[Any] | None]:
        raw = predict(rows)
        has_headings = isinstance(raw, pd.DataFrame) and not raw.columns.equals(pd.RangeIndex(raw.shape[1]))
        return as_matrix(raw, len(rows)), list(raw.columns) if has_headings else None

    def trial_on(rows: pd.DataFrame) -> Trial:
        return Trial(binding, target, rows, *guarded(binding.name, run, rows[list(binding.columns)]))

    return first_that_works(trial_on, _candidates(binding, target))


def _candidates(binding: Binding, target: Labels) -> Iterator[pd.DataFrame]:
    """Rows from all over the data, with every class among them; then the complete ones; then one at a time."""
    frame = binding.table.frame
    groups = list(frame.groupby(binding.table.target, observed=True).indices.values()) if target else []
    groups = groups or [np.arange(len(frame))]
    rows_per_group = max(_TRIAL_ROWS // len(groups), 2)
    picks = [rows[np.linspace(0, len(rows) - 1, min(rows_per_group, len(rows))).astype(int)] for rows in groups]
    sample = frame.iloc[np.sort(np.concatenate(picks))]
    yield sample
    complete = sample.dropna(subset=list(binding.columns))
    if 0 < len(complete) < len(sample):
        yield complete
    for row in range(min(len(sample), _SINGLE_ROWS)):
        yield sample.iloc[[row] * _COPIES]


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


def _class_labels(trial: Trial, own: Sequence[Any] | None, *, known_classifier: bool) -> Labels:
    """The label of each output: from the spec, else the model's own, else the target's."""
    binding, target, count = trial.binding, trial.target, max(trial.width, 2)
    if own is not None and len(own) != count:
        raise InputError(f"It has {len(own)} classes but returns {trial.width} values for each row.")
    if binding.spec.classes:
        return _declared_classes(trial, own)
    if own is not None and (recorded := _recorded_classes(trial, own)):
        return recorded
    is_declared = binding.table.target in binding.declared_levels
    ask = f"List the labels in its order under models.{binding.name}.classes."
    if not is_declared and _are_codes(target, count):
        labels, limit, how = _respelled(_codes(count), target), _CLEARLY_BETTER, "read as codes"
    elif len(target) == count:
        # Sorted order is only a habit: y = (status == "bad") is as common, and would invert every number.
        labels, limit = target, -_CLEARLY_WORSE if known_classifier else _CLEARLY_BETTER
        how = "in declared order" if is_declared else "in sorted order"
    elif known_classifier and binding.table.target is None:
        binding.notes.append("It records no class labels, so its classes are numbered from 0.")
        return _codes(count)
    else:
        reason = f"the target has {len(target) or 'no'} classes" if binding.table.target else "there is no target"
        raise InputError(f"It returns {count} classes without labels, and {reason}, which is ambiguous. {ask}")
    rival, lead = _rival_order(trial, labels)
    if lead > limit:
        fit, than = ("better", "than") if lead > 0 else ("about as well", "as")
        raise InputError(
            f"It does not record what its classes stand for, and its predictions fit the target {fit} in the order "
            f"[{', '.join(rival)}] {than} [{', '.join(labels)}]. {ask}"
        )
    binding.notes.append(f"Its class labels ({', '.join(labels)}) come from the target, {how}.")
    return labels


def _classes_of_one_column(trial: Trial) -> tuple[Labels, int]:
    """The classes of a model that returns one unexplained number, and which one it is the probability of."""
    binding, target = trial.binding, trial.target
    if binding.spec.classes:
        labels, place, why = _declared_classes(trial, None), 1, "the second of classes"
    elif binding.explained_class is not None:
        (labels, place), why = _explained_class(trial), "the class to explain"
    elif len(target) == 2 and trial.like_probabilities:
        labels, place, why = target, 1, "the second of the target's two classes"
    else:
        binding.notes.append("It returns one number for each row, which is explained as it stands.")
        return (), 1
    binding.notes.append(f"Its one number for each row is read as the probability of '{labels[place]}', {why}.")
    _, lead = _rival_order(trial, (labels[1 - place], labels[place]))
    lower, other = f"lower where the target is '{labels[place]}'", f"the probability of '{labels[1 - place]}'"
    if lead > _CLEARLY_BETTER and not binding.spec.classes and binding.explained_class is None:
        advice = f"List both under models.{binding.name}.classes, with the one whose probability it is last."
        raise InputError(f"Its one number for each row is clearly {lower}, so it may be {other}. {advice}")
    if lead > 0:
        binding.notes.append(f"That number is on average {lower}. Check that it is not {other}.")
    return labels, place


def _ranked_classes(trial: Trial) -> tuple[Labels, int]:
    """The classes of a model that returns one score which only ranks, and the place of the one that it is about."""
    binding, target = trial.binding, trial.target
    if binding.spec.classes:
        raise binding.fault("classes", "ranking is about output.class. Remove classes.")
    if binding.explained_class is not None:
        return _explained_class(trial)
    if len(target) == 2 and _are_codes(target, 2):
        return _respelled(_codes(2), target), 1
    message = "ranking says whether a higher or a lower score means one class of the target. Name it in output.class."
    raise binding.fault("ranking", message)


def _check_ranking(trial: Trial, scores: Floats, classes: Labels, place: int) -> None:
    """Stop if the target clearly contradicts `ranking`. `scores` is rows × classes, and they are about `place`."""
    binding, target = trial.binding, trial.binding.table.target
    if len(classes) != 2:
        raise binding.fault("ranking", "ranking is for one score a row. Remove it.")
    (name,) = _respelled([binding.explained_class or classes[place]], classes)
    is_descending = binding.spec.ranking == "descending"
    side, found, other = ("lower", "higher", "ascending") if is_descending else ("higher", "lower", "descending")
    binding.notes.append(f"Its score only ranks the rows, and is no probability. A {side} one means '{name}'.")
    if target is None or name not in classes:
        return
    rising = scores[:, classes.index(name)] * (-1 if is_descending else 1)
    known = trial.rows[target].notna().to_numpy() & np.isfinite(rising)
    is_class = np.array([label(value) == name for value in trial.rows[target][known]], dtype=bool)
    events, others = int(is_class.sum()), int((~is_class).sum())
    if not events or not others:
        return
    by_chance = np.sqrt((events + others + 1) / (12 * events * others))  # Mann and Whitney's standard error
    if auc(is_class, rising[known]).value < 0.5 - _CLEARLY_BETTER * by_chance:
        problem = f"Its scores are clearly {found} where '{target}' is '{name}', and ranking: {binding.spec.ranking}"
        raise binding.fault("ranking", f"{problem} says the opposite. Set ranking to {other}, or correct output.class.")


def _respelled(labels: Sequence[Any], target: Labels) -> Labels:
    """Each label as the target spells it, where the target has it in one spelling."""
    own = tuple(map(label, labels))
    spellings = by_meaning(target) if by_meaning(own) else {}
    return tuple(text if text in target else spellings.get(meaning(text), text) for text in own)


def _declared_classes(trial: Trial, own: Sequence[Any] | None) -> Labels:
    """The labels that the spec lists, if they fit the model."""
    binding, count = trial.binding, max(trial.width, 2)
    labels = _respelled(binding.spec.classes or (), trial.target)
    if len(set(labels)) != len(labels) or len(labels) != count:
        raise binding.fault("classes", f"It has {count} classes, so classes needs {count} different labels.")
    recorded = _respelled(() if own is None else own, labels)
    if set(recorded) == set(labels) and recorded != labels:
        message = f"It records its classes in the order {', '.join(recorded)}. Remove classes, or use that order."
        raise binding.fault("classes", message)
    _note_unknown_classes(trial, labels)
    binding.notes.append(f"Its class labels ({', '.join(labels)}) come from the spec.")
    return labels


def _recorded_classes(trial: Trial, own: Sequence[Any]) -> Labels | None:
    """The model's own labels; None if they are only codes that stand for the target's classes."""
    target, texts, labels = set(trial.target), tuple(map(label, own)), _respelled(own, trial.target)
    if len(set(labels)) != len(labels):
        raise InputError(f"Its classes repeat ({', '.join(labels)}). Name them under classes.")
    if target != set(labels) and len(target) == len(own) and tuple(map(meaning, own)) == _codes(len(own)):
        return None
    _note_unknown_classes(trial, labels)
    if labels != texts:
        trial.binding.notes.append(f"Its classes {', '.join(texts)} are the target's {', '.join(labels)}.")
    return labels


def _note_unknown_classes(trial: Trial, labels: Labels) -> None:
    if unknown := [text for text in trial.target if text not in labels]:
        shown = trial.binding.table.first_common(str(trial.binding.table.target), unknown)
        value = f"'{shown}'" if shown else "a rare value"
        trial.binding.notes.append(f"The target holds {value}, which is not one of its classes.")


def _explained_class(trial: Trial) -> tuple[Labels, int]:
    """Two labels for a model that returns only the probability of `output.class`, and that one's place."""
    target, name = trial.target, _respelled([trial.binding.explained_class], trial.target)[0]
    if len(target) > 1 and name not in target:
        raise InputError(f"The target has no class '{name}'.{suggest(name, target)}", ("output", "class"))
    return (target, target.index(name)) if len(target) == 2 else ((f"not {name}", name), 1)


def _codes(count: int) -> Labels:
    return tuple(map(str, range(count)))


def _are_codes(target: Labels, count: int) -> bool:
    """Whether the target counts from 0 (or no, or false), so that each class says which output it is."""
    return "0" in by_meaning(target) and set(by_meaning(target)) <= set(_codes(count))


def _rival_order(trial: Trial, labels: Labels) -> tuple[Labels, float]:
    """The other order of the labels that fits the target best, and by how many standard errors it fits better.

    An order's fit is the sum, over the classes, of the mean prediction that a class's rows get for it.
    Its lead is −∞ if there is no target, or the trial's rows lack a class.
    """
    predictions = np.hstack([-trial.values, trial.values]) if trial.width == 1 else trial.values
    target = trial.binding.table.target
    observed = np.array([label(value) for value in trial.rows[target]] if target else [None] * len(predictions))
    members = [(observed == text) & np.isfinite(predictions).all(axis=1) for text in labels]
    if not all(rows.any() for rows in members):
        return labels, -np.inf
    means = np.array([predictions[rows].mean(axis=0) for rows in members]).T  # outputs × labels
    same, best = np.arange(len(labels)), np.arange(len(labels))  # each label's output
    if len(labels) > 2:  # two have only one other order, and SciPy is slow to import
        from scipy.optimize import linear_sum_assignment

        best = linear_sum_assignment(means.T, maximize=True)[1]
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


def _own_labels(trial: Trial, prepare: Inputs, own: OwnLabels, classes: Sequence[Any] | None) -> Ints | None:
    """For each row of the trial, the position of its label among the classes. None if there is no telling."""
    rows = private_copy(trial.rows[list(trial.binding.columns)])
    if (labels := attempt(lambda rows: np.asarray(own.predict(prepare(rows))), rows)) is None:
        return None  # the report needs no labels
    if labels.size != len(trial.rows):
        if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and not trial.like_distribution:
            raise InputError(SEVERAL_LABELS)
        return None
    predicted = [meaning(value) for value in labels.ravel().tolist()]
    if classes is None and "0" not in predicted:
        return None  # they need not be codes
    known = range(max(trial.width, 2)) if classes is None else classes
    positions = {meaning(value): position for position, value in enumerate(known)}
    if len(positions) != max(trial.width, 2) or not set(predicted) <= set(positions):
        return None
    return np.array([positions[text] for text in predicted], dtype=np.int64)


def _check_agreement(binding: Binding, own: OwnLabels, scores: Floats, labels: Ints, classes: Sequence[str]) -> None:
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
            advice = "Write a callable that returns the number to explain."
            raise InputError(f"{problem}, so its columns cannot be read as the scores of its classes. {advice}")
        message = f"{problem}. Its probabilities are explained, and they do not account for its labels."
        advice = f"If its probabilities are what is used, name recorded ones under models.{binding.name}.scores."
        binding.assumptions.append(Assumption(message=message, advice=advice))
        return


def _share_on_top(scores: Floats, labels: Ints) -> float:
    """The share of rows whose label has the highest score, or ties for it."""
    of_label = scores[np.arange(len(labels)), labels]
    highest = scores.max(axis=1)
    return float(np.mean(of_label >= highest - ROUNDING * np.abs(highest)))


# From a predict function to a model


def assemble(
    binding: Binding,
    description: str,
    prepare: Inputs,
    predict: Callable[[Any], Any],
    returns: Returns,
    traits: Traits = _NO_TRAITS,
    own_classes: Sequence[Any] | None = None,
    estimator: Any = None,
    own_labels: OwnLabels | None = None,
) -> Model:
    """Every format ends here. A booster's has already acted on the spec's `rounds`."""
    if binding.spec.rounds is not None and traits.library not in guards.BOOSTERS:
        message = "rounds is for an XGBoost, LightGBM or CatBoost model, alone or at the end of a pipeline. Remove it."
        raise binding.fault("rounds", message)
    ranking = binding.spec.ranking
    target = () if returns == "values" and not ranking else target_classes(binding)
    trial = _run_trial(binding, target, lambda rows: predict(prepare(private_copy(rows))))
    # Variances and errors square the predictions, and the squares must neither overflow nor vanish.
    size = float(np.abs(trial.finite).max(initial=0))
    if size > LARGEST or 0 < size < 1 / LARGEST:
        raise InputError(
            f"Its largest prediction is about {size:.0e} in size, and only sizes from {1 / LARGEST:.0e} to "
            f"{LARGEST:.0e} can be explained. Write a callable that returns it in other units, or its logarithm."
        )
    labels = _own_labels(trial, prepare, own_labels, own_classes) if own_labels else None
    returns = _narrowed(trial, returns, names_classes=own_classes is not None or bool(binding.spec.classes))
    if ranking and trial.width == 1 and returns in ("values", "unknown"):
        returns, (classes, place) = "scores", _ranked_classes(trial)
    else:
        classes, place = _classes(trial, returns, own_classes)

    call = _Outputs(predict, trial.width, trial.headings)
    if classes and trial.width == 1:
        call = replace(call, place=place, total=0.0 if returns == "scores" else 1.0)
    if own_labels and labels is not None and classes:
        may_be_swapped = own_labels.may_be_swapped and trial.width == 2
        if may_be_swapped and _share_on_top(-trial.values, labels) > _share_on_top(trial.values, labels):
            call = replace(call, swapped=True)
            binding.notes.append("Its two scores are stored in the reverse order of its classes, as its labels show.")
        _check_agreement(binding, own_labels, call.arrange(trial.values), labels, classes)
    if ranking:
        _check_ranking(trial, call.arrange(trial.values), classes, place)
    elif returns == "scores":
        binding.notes.append("It gives no probabilities, so its decision score is explained instead.")
    off_target = (traits.off_target or (None if classes else _margin_reason(trial))) if binding.table.target else None
    if off_target:
        binding.notes.append(f"Its performance against '{binding.table.target}' is not measured, because {off_target}.")

    model = Model(
        name=binding.name,
        description=description,
        columns=binding.columns,
        outputs=classes or ("prediction",),
        classifier=bool(classes),
        prepare=prepare,
        call=call,
        estimator=estimator,
        precision=traits.precision,
        off_target=off_target,
        scores=returns == "scores" or ranking is not None,
        link=traits.link if len(classes) <= 2 else None,
        takes_offset=traits.takes_offset,
        ranking=ranking,
    )
    if not binding.is_checked:
        rows = trial.rows[list(binding.columns)]
        guards.check_row_by_row(model, rows.iloc[guards.telling_rows(rows, trial.values)], rows)
    return _with_aim(_with_offset(model, binding, traits.library), binding, traits)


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
        rows, raw = len(inputs), self.predict(inputs)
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


def _narrowed(trial: Trial, returns: Returns, *, names_classes: bool) -> Returns:
    """What it returns, where the format left a choice that the trial or the target settles."""
    if returns == "probabilities or scores":
        return "probabilities" if trial.like_distribution else "scores"
    if returns == "probabilities or values":
        other_target = trial.binding.table.target is not None and len(trial.target) not in (1, 2)
        return "values" if other_target and not names_classes else "probabilities"
    if returns == "probabilities" and trial.width == 1 and not names_classes:
        # A logistic model predicts a fraction as a number, and not as a class.
        numbers = _numeric_target(trial.binding.table)
        if numbers.between(0, 1).all() and not numbers.isin((0, 1)).all():
            return "values"
    return returns


def _numeric_target(table: Table) -> pd.Series:
    """Its known values; none unless there is a target of numbers."""
    has_numbers = table.target is not None and pd.api.types.is_numeric_dtype(table.frame[table.target])
    return table.frame[table.target].dropna().astype(float) if has_numbers else pd.Series(dtype=float)


def _classes(trial: Trial, returns: Returns, own_classes: Sequence[Any] | None) -> tuple[Labels, int]:
    """The classes, or none for a regression; and which of two classes a single column stands for."""
    if returns == "values":
        if trial.width > 1:
            advice = "Wrap it in a callable that returns one of them."
            raise InputError(f"It predicts {trial.width} values for each row. {advice}")
        if trial.binding.spec.classes:
            raise trial.binding.fault("classes", "It is a regression model. Remove classes.")
        return (), 1
    if returns != "unknown":
        return _class_labels(trial, own_classes, known_classifier=True), 1
    if trial.width == 1:
        return _classes_of_one_column(trial)
    if not trial.like_distribution:
        raise InputError(
            f"It returns {trial.width} values for each row that are not class probabilities adding up to 1, "
            "so which to explain is ambiguous. Return one value a row, or one probability a class."
        )
    return _class_labels(trial, trial.headings, known_classifier=False), 1


def _margin_reason(trial: Trial) -> str | None:
    """Why a regression cannot be scored, if the target is 0 or 1 and the predictions are plainly no shares."""
    table = trial.binding.table
    # With an exposure, 0 and 1 are counts, and a rate may be of any size.
    if table.exposure or set(_numeric_target(table).unique()) != {0, 1} or not len(trial.finite):
        return None
    outside = (trial.finite < -_OVERSHOOT) | (trial.finite > 1 + _OVERSHOOT)
    ends = f"{trial.finite.min():.3g} and {trial.finite.max():.3g}"
    reason = f"it gives scores such as {ends}, and the target is 0 or 1 (for points, set ranking)"
    return reason if outside.mean() > _SHARE_OUTSIDE else None


# Whether it predicts the mean, and for what exposure


def _with_aim(model: Model, binding: Binding, traits: Traits) -> Model:
    """The model, with the quantile or the expectile that it predicts, if the spec or its own loss names one."""
    quantile, expectile = binding.spec.quantile, binding.spec.expectile
    if model.classifier and (quantile or expectile):
        key = "quantile" if quantile else "expectile"
        raise binding.fault(key, f"It is a classifier. Remove {key}.")
    if not (quantile or expectile or model.classifier):
        if traits.loss in _MEDIAN_LOSSES:
            quantile = 0.5
        elif traits.level and 0 < float(traits.level) < 1:
            level = float(f"{float(traits.level):.7g}")  # the boosters keep it in 32 bits
            quantile, expectile = (level if word in traits.loss else None for word in ("quantile", "expectile"))
    if expectile == 0.5:  # the mean
        expectile = None
    if quantile or expectile:
        aim = f"{quantile:g} quantile" if quantile else f"{expectile:g} expectile"
        binding.notes.append(f"It predicts the {aim} of its target, not the mean, and is judged as such.")
    return replace(model, quantile=quantile, expectile=expectile)


def _with_offset(model: Model, binding: Binding, library: str) -> Model:
    """The model, marked as trained with an offset if the spec says so and it can have been."""
    refusal, exposure = partial(binding.fault, "offset"), binding.table.exposure
    if not binding.spec.offset:
        if exposure and library == "xgboost" and model.link == "log":
            question = (
                f"XGBoost does not record whether it was trained with the log of '{exposure}' as its "
                "base margin, and every prediction depends on that."
            )
            binding.doubt(guards.Doubt("offset", (False, True), question, target_tells=False))
        return model
    if exposure is None:
        raise refusal("offset needs the column whose log was the base margin. Name it in data.exposure.")
    if model.takes_offset:
        return model
    if binding.spec.fit is not None:
        raise refusal("fit trains on the target per unit of exposure, and needs no offset. Remove offset.")
    if library not in _MAY_HAVE_OFFSET:
        raise refusal(
            f"offset is for an XGBoost, LightGBM, CatBoost or glum model, and this is a {model.description}. "
            "Remove offset, and see that it predicts for an exposure of 1."
        )
    if model.link != "log":
        raise refusal(
            "The log of an exposure is an offset only under a log link, as with a Poisson, Gamma or Tweedie "
            "objective, and it has none. Remove offset, or write a callable that returns its rate."
        )
    trained = f"It was trained with the log of '{exposure}' as an offset"
    binding.notes.append(f"{trained}; its predictions here are for an exposure of 1.")
    return replace(model, takes_offset=True)
