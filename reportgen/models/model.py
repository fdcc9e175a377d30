"""The one adapter that every model gets, with the guards on its calls, and what a reader hands over."""

import logging
import sys
import threading
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any, Literal, TextIO, TypeAlias, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats, Ints
from reportgen.core.errors import InputError, ModelError
from reportgen.data.table import Table, floats, json_value, label, with_columns
from reportgen.schema.base import Assumption, rounding_error
from reportgen.schema.spec import ModelSpec

_lock = threading.Lock()
_quiet_threads: list[int] = []
_undo = ExitStack()

TABLE_PART_ROWS = 25_000
_CELLS_A_CALL = 2_000_000
# By model and first row: a part of a table, and its predictions.
_table_parts: "WeakKeyDictionary[Model, dict[int, tuple[Any, Any]]]" = WeakKeyDictionary()

T = TypeVar("T")
Run: TypeAlias = Callable[[pd.DataFrame], T]
FAILURES = (Exception, SystemExit)  # a model that calls sys.exit has failed too
ROUNDING = 1e-6  # how far float32 arithmetic may carry a probability past 0 or 1
LARGEST = 1e100  # of a prediction, so that sums of squares stay far from overflow
_SHOWN_VALUES = 80
_MOST_OTHERS = 400  # rows in whose company one is predicted
_FEW_OTHERS = 8
_LEAST_SHARE_OF_RANGE = 1e-5
_ROWS_BEYOND_CHANCE = 4  # so many rows do not all lie on a tie
BOOSTERS = ("xgboost", "lightgbm", "catboost")
Link = Literal["identity", "log", "logit", "probit", "cloglog"]
FLOAT32 = float(np.finfo(np.float32).eps)
FLOAT64 = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model bound to a table. It survives cloudpickle, so that workers can run it."""

    name: str
    description: str  # for the report, such as "LGBMClassifier"
    columns: tuple[str, ...]  # by the table's names, in the model's order
    outputs: tuple[str, ...]  # class labels in the model's order; for a regression, ("prediction",)
    classifier: bool
    # The table's `columns` become the library's own input: a frame or a 2-D array, column for column or as `inputs`.
    prepare: Callable[[pd.DataFrame], Any]
    # That input becomes rows × outputs, on one thread.
    call: Callable[[Any], Any]
    estimator: Any = None  # the library's own object, for the shortcuts to look into
    fingerprint: str | None = None  # changes whenever predictions could; None if that cannot be promised
    precision: float = FLOAT64  # of the model's arithmetic
    notes: tuple[str, ...] = ()  # sentences for the report: rounds used, where class labels came from
    assumptions: tuple[Assumption, ...] = ()  # choices that could be wrong, for the first page
    # Why its predictions cannot be scored against the target, such as "it predicts the log of loss".
    off_target: str | None = None
    packages: tuple[str, ...] = ()  # installed distributions that its predictions depend on
    version_mismatches: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # saved, installed
    known_levels: Mapping[str, frozenset[str]] = field(default_factory=dict)  # by column, as `label` texts
    # For a model that stores only hashes of its levels: those of the data that it never saw.
    unseen_levels: Mapping[str, list[str]] = field(default_factory=dict)
    categories: frozenset[str] = frozenset()  # the columns that it takes as levels, whatever the data hold
    trained_on: Ints | None = None  # positions in the table, where known
    scores: bool = False  # a classifier whose outputs are decision scores, on no fixed scale
    link: Link | None = None  # takes its prediction to the margin in which its terms or trees add up, where known
    # A regression predicts the target's mean, unless it has one of these levels.
    quantile: float | None = None
    expectile: float | None = None
    takes_offset: bool = False  # its file or the spec says that it was trained with an offset or an exposure
    # Where `prepare` computes columns: each of the library's inputs, in order, with the `columns` that it comes from.
    inputs: Mapping[str, tuple[str, ...]] | None = None
    # The column of recorded scores that is the model. It is then its only one, and predicts NaN where that is empty.
    column: str | None = None
    # Its `scores` only rank. The explained output holds them as they are, so it falls with that class if descending.
    ranking: Literal["ascending", "descending"] | None = None

    @property
    def can_be_called(self) -> bool:
        """Whether it predicts for rows other than those that were recorded."""
        return self.column is None

    @property
    def sign(self) -> int:
        """Its predictions times this rise with what they predict."""
        return -1 if self.ranking == "descending" else 1

    @property
    def probabilities(self) -> bool:
        return self.classifier and not self.scores

    def predict(self, rows: pd.DataFrame) -> Floats:
        """Finite predictions, rows × outputs. Columns that the model does not use are ignored."""
        if not len(rows):
            return np.empty((0, len(self.outputs)))
        if self.column is not None and (unscored := rows[self.column].isna().to_numpy()).any():
            values = np.full((len(rows), len(self.outputs)), np.nan)
            values[~unscored] = self.predict(rows[~unscored])
            return values
        return guarded(self.name, self._predict, with_columns(rows, self.columns))

    def predict_table(self, rows: pd.DataFrame) -> Floats:
        """For a stretch of a table that stays in memory. A long one is predicted once, however many tasks ask."""
        known, predictions = _table_parts.setdefault(self, {}), []
        step = max(1_000, _CELLS_A_CALL // len(self.columns))
        for start in range(0, len(rows), TABLE_PART_ROWS):
            part = rows.iloc[start : start + TABLE_PART_ROWS]
            earlier, values = known.get(part.index[0], (None, None))
            if earlier is None or not all(earlier[name].equals(part[name]) for name in self.columns):
                values = np.concatenate([self.predict(part.iloc[at : at + step]) for at in range(0, len(part), step)])
            if len(part) == TABLE_PART_ROWS:
                known[part.index[0]] = part, values
            predictions.append(values)
        return np.concatenate(predictions)

    def try_predict(self, rows: pd.DataFrame) -> Floats | None:
        """Rows × outputs, or None if it fails on any. Quicker than catching `predict`'s error, which seeks the row."""
        return attempt(lambda rows: self._predict(with_columns(rows, self.columns)), rows)

    def takes(self, rows: pd.DataFrame) -> bool:
        return self.try_predict(rows) is not None

    def predict_unchecked(self, rows: pd.DataFrame) -> Floats:
        """Rows × outputs from exactly its `columns`, with any NaN left in and any exception let through."""
        raw = self.call(self.prepare(private_copy(rows)))
        # A copy, since the model may reuse its buffer and pandas hands out read-only views.
        return as_matrix(raw, len(rows), len(self.outputs)).copy()

    def _predict(self, rows: pd.DataFrame) -> Floats:
        return checked(self.predict_unchecked(rows), self.probabilities)


def private_copy(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows that a model may edit, numbered from 0."""
    copy = rows.copy()
    copy.index = pd.RangeIndex(len(rows))
    return copy


def why_not_comparable(model: Model, target: pd.Series) -> str | None:
    """Why the model's predictions say nothing of this target, as a clause; None if they do."""
    if model.off_target:
        return model.off_target
    if model.classifier:
        if len(model.outputs) < 2 or not set(map(label, target.dropna().unique())) <= set(model.outputs):
            return f"that column holds values that are none of its classes ({', '.join(model.outputs)})"
    elif not pd.api.types.is_numeric_dtype(target):
        return (
            "it returns a plain number, and that column holds none. If it returns a probability, set output.class; "
            f"if a score that only ranks, set models.{model.name}.ranking too"
        )
    return None


def observed(model: Model, target: pd.Series) -> Floats:
    """The target in the shape of the predictions, rows × outputs: its values, or an indicator for each class."""
    if not model.classifier:
        return floats(target)[:, None]
    codes, classes = pd.factorize(target)
    indicators = [[float(label(value) == output) for output in model.outputs] for value in classes]
    return np.asarray(np.array([*indicators, [np.nan] * len(model.outputs)])[codes])


# What passes between a format's reader and the loader


@dataclass(frozen=True)
class Need:
    """The form in which a model takes one column; `levels` are those that it was trained on, in order."""

    # level: the value as spelled in training; category: a pandas category; code: the level's position;
    # hashed: text as CatBoost makes it, where True is "1"
    form: Literal["as-is", "number", "level", "category", "code", "text", "hashed"]
    levels: tuple[Any, ...] | None = None
    missing: float | None = None  # a number that the model reads as a missing value
    none_for_missing: bool = False  # an encoder that was trained on None does not know NaN
    objects: bool = False  # an encoder that was trained on numbers as Python objects fails on an array of them
    # For a category of plain codes: sets of codes from its file, each of which holds one that it was trained on.
    codes: frozenset[frozenset[int]] | None = None
    maybe_garbled: bool = False  # its `levels` count only if the data bear them out

    @property
    def is_category(self) -> bool:
        return self.form not in ("as-is", "number") or self.codes is not None


AS_IS = Need("as-is")
NUMBER = Need("number")


@dataclass(frozen=True)
class Traits:
    """What differs between fitted models, as far as their libraries record it. Some fields are as in `Model`."""

    library: str = ""  # of its last step
    link: Link | None = None
    off_target: str | None = None
    loss: str = ""  # the name of the one that it was trained with
    level: Any = None  # that would go with a quantile or an expectile loss
    precision: float = FLOAT64
    takes_offset: bool = False


@dataclass(frozen=True)
class Doubt:
    """A key that the model's entry lacks and its file does not settle."""

    key: str
    values: tuple[Any, ...]
    question: str
    has_default: bool = False  # the first value stands unless something speaks against it
    target_tells: bool = True  # the right value is the one that fits the target better


@dataclass
class Binding:
    """One model's meeting with a table. Formats add what they find, and a copy by `replace` starts without it."""

    name: str
    spec: ModelSpec
    table: Table
    training: Table
    columns: tuple[str, ...]  # by the table's names, in the model's order
    names: tuple[str, ...]  # the same columns, as the model spells them
    seed: int
    explained_class: str | None
    declared_levels: Collection[str]
    is_checked: bool = False  # it has shown, in an earlier reading, that it predicts row by row
    notes: list[str] = field(default_factory=list, init=False)
    assumptions: list[Assumption] = field(default_factory=list, init=False)
    known_levels: dict[str, frozenset[str]] = field(default_factory=dict, init=False)
    needs: dict[str, Need] = field(default_factory=dict, init=False)  # by column, where the format can tell
    placeholders: dict[str, str] = field(default_factory=dict, init=False)  # by column, a text that means missing
    doubts: dict[str, Doubt] = field(default_factory=dict, init=False)  # by key

    def fault(self, key: str, message: str) -> InputError:
        """An error that points at this key of the model's entry in the spec."""
        return InputError(message, ("models", self.name, key))

    def doubt(self, doubt: Doubt) -> None:
        """Leave a key open, unless the spec gives it. Of two doubts about one key, that with no default counts."""
        if getattr(self.spec, doubt.key) is None and (doubt.key not in self.doubts or not doubt.has_default):
            self.doubts[doubt.key] = doubt

    def choose_rounds(self, *, total: int, best: int | None, default: Literal["best", "all"]) -> int:
        """How many rounds to use, of `total`; `best` is a count too. The choice is noted for the report."""
        asked = self.spec.rounds
        choice = default if asked is None else asked
        if isinstance(choice, int):
            if choice > total:
                raise self.fault("rounds", f"It holds {total} rounds, so rounds cannot be {choice}.")
            self.notes.append(f"The first {choice} of its {total} rounds are used, as the spec asks.")
            return choice
        if best is None:
            if asked == "best":
                self.notes.append(f"It records no best round, so all its {total} rounds are used.")
            return total
        if choice == "all" or best >= total:
            self.notes.append(f"All its {total} rounds are used; round {min(best, total)} did best in validation.")
            return total
        self.notes.append(f"It stopped early, so the first {best} of its {total} rounds are used.")
        return best


@dataclass(frozen=True)
class Opened:
    """A model that has been read but has not met the data."""

    adapt: Callable[[Binding], Model]
    columns: tuple[str, ...] | None = None  # as the model spells them; `bind` finds them in the table
    width: int | None = None  # how many columns it takes, where it knows that but not their names
    ignored: frozenset[str] = frozenset()  # columns that it names and can do without
    modules: frozenset[str] = frozenset()  # the top-level modules whose code makes its predictions
    self_contained: bool = True  # the file and those modules settle every prediction
    version_mismatches: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    column: str | None = None  # of recorded scores, where that is all there is of it
    # The loader fills in the rest.
    name: str = ""
    spec: ModelSpec = field(default_factory=ModelSpec)
    sha256: str | None = None
    in_memory: bool = False


# Guards on a call


class BadOutput(Exception):
    """The rest of a sentence that starts with the model's name; `row` is a position, where known."""

    def __init__(self, problem: str, row: int | None = None) -> None:
        super().__init__(problem)
        self.row = row


def as_matrix(raw: Any, rows: int, width: int | None = None) -> Floats:
    """What a model returned, as rows × width numbers."""
    if raw is None:
        raise BadOutput("returned nothing")
    if isinstance(raw, pd.Series | pd.DataFrame):
        in_order = pd.RangeIndex(rows)
        if not raw.index.equals(in_order) and set(raw.index) == set(in_order):
            raw = raw.sort_index()  # it sorted or grouped the rows, and the index says how
        raw = raw.to_numpy(na_value=np.nan) if raw.isna().any(axis=None) else raw.to_numpy()
    cells = np.asarray(raw)
    if cells.dtype.kind not in "fiub":
        for cell in cells.flat:
            if not isinstance(cell, Real | Decimal | np.bool_ | None):
                raise BadOutput(f"returned '{str(cell)[:60]}' instead of a number or class probabilities")
    values = cells.astype(np.float64, copy=False)
    if values.ndim < 2:
        values = values.reshape((1, -1) if rows == 1 else (-1, 1))
    if values.ndim > 2 or len(values) != rows or not values.size or width not in (None, values.shape[1]):
        wanted = f"({rows}, {width})" if width else f"({rows},) or ({rows}, classes)"
        raise BadOutput(f"returned the shape {cells.shape} instead of {wanted}")
    return values


def checked(values: Floats, probabilities: bool) -> Floats:
    """The values, if all can be explained; probabilities are clipped where rounding took them past 0 or 1."""
    low, high = values.min(), values.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        row, column = np.argwhere(~np.isfinite(values))[0].tolist()
        raise BadOutput(f"returned {'NaN' if np.isnan(values[row, column]) else 'infinity'}", row)
    if max(-low, high) > LARGEST:
        row, column = np.argwhere(np.abs(values) > LARGEST)[0].tolist()
        raise BadOutput(f"returned {values[row, column]:.3g}, which is too large to explain (over {LARGEST:.0e})", row)
    if probabilities and max(-low, high - 1) > ROUNDING:
        row = int(np.maximum(-values, values - 1).max(axis=1).argmax())
        shown = ", ".join(f"{value:.7g}" for value in values[row])
        raise BadOutput(f"returned probabilities outside 0 to 1 ({shown})", row)
    return np.clip(values, 0, 1) if probabilities and (low < 0 or high > 1) else values


def attempt(run: Run[T], rows: pd.DataFrame) -> T | None:
    """`run(rows)`, quietly; None if it fails."""
    with suppress(*FAILURES), quiet():
        return run(rows)
    return None


def guarded(name: str, run: Run[T], rows: pd.DataFrame) -> T:
    """`run(rows)`, quietly. A failure becomes a ModelError that names the row at fault."""
    with quiet():
        try:
            return run(rows)
        except FAILURES as error:
            culprits, failure = _narrow(run, rows, error)
    problem = str(failure) if isinstance(failure, BadOutput) else f"raised {_cause(failure)}"
    where = "for the row" if len(culprits) == 1 else f"for {len(culprits)} rows together, the first of them"
    message = f"Model '{name}' {problem}, {where}: {row_as_text(culprits)}.{_advice(name, culprits.iloc[:1], failure)}"
    blame = ModelError(message, ("models", name))
    blame.row = culprits if len(culprits) == 1 else None
    raise blame from failure


def _narrow(run: Run[object], rows: pd.DataFrame, error: BaseException) -> tuple[pd.DataFrame, BaseException]:
    """The fewest rows, found by halving, on which the model still fails."""
    if isinstance(error, BadOutput) and error.row is not None:
        return rows.iloc[[error.row]], error
    middle = len(rows) // 2
    for half in (rows.iloc[:middle], rows.iloc[middle:]) if middle else ():
        try:
            run(half)
        except FAILURES as again:
            return _narrow(run, half, again)
    return rows, error


def row_as_text(rows: pd.DataFrame) -> str:
    """The first row's values, for a message."""
    cells = {name: json_value(column.iloc[0]) for name, column in rows.items()}
    shown = [f"{name} = {'missing' if cell is None else repr(cell)}" for name, cell in cells.items()]
    return ", ".join(shown[:_SHOWN_VALUES]) + (", ..." if len(shown) > _SHOWN_VALUES else "")


def _advice(name: str, row: pd.DataFrame, failure: BaseException) -> str:
    if isinstance(failure, BadOutput) and "outside 0 to 1" in str(failure):
        return f" {ranking_advice(name)}"
    dates = row.select_dtypes("datetime").columns
    if ".str accessor" in str(failure) and len(dates):
        return f" If it takes '{dates[0]}' as text, set features.{dates[0]}.type to categorical."
    if missing := [str(name) for name in row.columns[row.isna().any()]]:
        return f" If it cannot take a missing {' or '.join(missing[:5])}, fill in those values or leave those rows out."
    return " Explanations mix values from several rows, so a model must predict for any such mix."


def ranking_advice(name: str) -> str:
    return (
        f"If it is a score that only ranks, such as points, set models.{name}.ranking: descending if a lower one "
        "means output.class, or else ascending."
    )


@contextmanager
def blamed(problem: str, fix: str = "") -> Iterator[None]:
    """Run a library's or a user's code quietly, and report its failure as the input's fault."""
    try:
        with quiet():
            yield
    except InputError:
        raise
    except FAILURES as error:
        raise InputError(f"{problem} ({_cause(error)}). {fix}".strip()) from error


def _cause(error: BaseException) -> str:
    """An exception in one line, without the stack traces that native libraries append."""
    text = " ".join(str(error).split("Stack trace:")[0].split())
    return f"{type(error).__name__}: {text[:400]}".removesuffix(": ").rstrip(".")


@contextmanager
def quiet() -> Iterator[None]:
    """Silence this thread's prints, and all warnings and log messages short of errors."""
    # The streams and filters belong to the process, so the first thread in sets them and the last restores.
    with _lock:
        if not _quiet_threads:
            _undo.enter_context(warnings.catch_warnings(action="ignore"))
            _undo.enter_context(redirect_stdout(cast(TextIO, _Muted(sys.stdout))))
            _undo.enter_context(redirect_stderr(cast(TextIO, _Muted(sys.stderr))))
            _undo.callback(logging.disable, logging.root.manager.disable)
            logging.disable(max(logging.WARNING, logging.root.manager.disable))
        _quiet_threads.append(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _quiet_threads.remove(threading.get_ident())
            if not _quiet_threads:
                _undo.close()


class _Muted:
    """A stream that other threads, such as a progress bar's, can still write to."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() in _quiet_threads else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


# Whether a row's prediction depends on the other rows of the call


def check_row_by_row(model: Model, rows: pd.DataFrame, others: pd.DataFrame) -> None:
    """Raise a ModelError if any of `rows` is predicted otherwise alone than in one call with `others`.

    Explanations predict mixed rows in large batches, and would then describe the batch and not the model.
    It costs one call, and one more for each of `rows`. A model that is random, or that fails on these
    rows, passes: the first is for a caveat to report, and the second for the call that needs the row.
    """
    columns, predict = list(model.columns), partial(attempt, model.predict_unchecked)
    batch = pd.concat([others.iloc[:_MOST_OTHERS][columns], rows[columns]], ignore_index=True)
    if (together := predict(batch)) is None:
        return
    alike = partial(np.allclose, rtol=0, atol=_tolerance(model, together), equal_nan=True)
    singly = {at: _predict_alone(model, batch, at) for at in range(len(batch) - len(rows), len(batch))}
    changed = {at: alone for at, alone in singly.items() if alone is not None and not alike(alone, together[at])}
    if not changed or (again := predict(batch)) is None or not alike(again, together):
        return
    # The size of a call changes how matrix products round, which can break a tie between nearest neighbours
    # the other way. A call of the same size that holds only copies of the row rounds alike.
    all_changed = len(changed) == len(rows) and len(rows) >= _ROWS_BEYOND_CHANCE
    for position, alone in changed.items():
        among_copies = predict(batch.iloc[[position] * len(batch)])
        if all_changed or among_copies is None or not alike(among_copies[position], together[position]):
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


def _predict_alone(model: Model, batch: pd.DataFrame, position: int) -> Floats | None:
    """In the least company that it takes: some models squeeze a single row, or divide by a spread of 0."""
    for company in ([], [position], list(range(min(_FEW_OTHERS, len(batch))))):
        if (predictions := attempt(model.predict_unchecked, batch.take([position, *company]))) is not None:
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
