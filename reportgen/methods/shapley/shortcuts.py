"""Faster routes to a model's marginal Shapley values, and how each is found and held to the model's own predictions."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import sparse

from reportgen.core import limits
from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import ModelError
from reportgen.data.table import consolidate, take_cells
from reportgen.methods.scale import MAX_LOG_ODDS, Scale, is_clipped, on_scale, rounding_on_scale, saturation_error
from reportgen.methods.shapley import exact
from reportgen.methods.shapley.exact import coalition_at, values_from_tables
from reportgen.methods.shapley.game import (
    BATCH_CELLS,
    MarginalGame,
    Players,
    RowContrast,
    StepsDiffer,
    WorthsByStep,
    any_by_player,
    columns_of,
    in_batches,
    owners_of,
)
from reportgen.methods.shapley.margins import LinearMargins, MarginGames, Margins, SteppedMargins
from reportgen.models.load import read_margins, read_stages
from reportgen.models.model import FAILURES, Model, quiet
from reportgen.models.structure import InverseLink, LinearTerms, Matrix, Stages, TreeEnsemble, Unusable, both_classes
from reportgen.schema.base import rounding_error

_CELL_SECONDS = 3e-8  # for one coalition and margin, from its terms to the Shapley values
_STEP_SECONDS = 5e-8  # for one player and output in a pair of orderings, from the margins to the estimate
_BATCH_CELLS = 2**18
_MAX_CELLS = 2**24  # for one background row, over all margins: 128 MB
_TRIED_ROWS = 100
_PASSES_WORTH_BOUNDING = 4  # tables that take less time than this many passes are not worth shrinking
_SHORT_SUM = 64  # terms, whose rounding `rounding_error` allows for as it is

_CHECKED_ROWS = 256
_MISSING_SHARE = 0.15
# The kinds of dtype that get missing values, tried in turn. A boolean column would turn into objects.
_KINDS_WITH_MISSING = ("fiuOM", "fiu", "O", "")


@dataclass(frozen=True, eq=False)
class Shortcut:
    """For any estimator: the columns are transformed once, and the rest of the model is called on mixes of them."""

    stages: Stages

    def owners(self, players: Players) -> Ints:
        """The player that each feature belongs to."""
        return owners_of(players, self.stages.model.columns)[self.stages.sources]

    def hybrids(self, contrast: RowContrast) -> "FeatureHybrids":
        return FeatureHybrids(self.stages, self.owners(contrast.players), contrast)


def _features_of(contrast: RowContrast, stages: Stages) -> Matrix:
    return stages.features(contrast.rows) if contrast.features is None else contrast.features


@dataclass
class FeatureHybrids:
    """Predicts mixed rows by mixing their features. Nothing is transformed until the first call."""

    stages: Stages
    owners: Ints  # each feature's player
    contrast: RowContrast

    @cached_property
    def _features(self) -> Matrix:
        return _features_of(self.contrast, self.stages)

    @cached_property
    def _mix(self) -> Callable[[Ints, Bools], Matrix]:
        return _mixer_of(self._features, self.owners)

    def predict(self, background_rows: Ints, coalitions: Bools) -> Floats:
        """Row numbers (n) and coalitions (n × players) give n × outputs."""
        rows, cells_per_row = self._features.shape
        if sparse.issparse(self._features):
            cells_per_row = self._features.nnz // rows
        step = 2 * BATCH_CELLS // (cells_per_row + 1) + 1
        predictions = []
        for start in range(0, len(background_rows), step):
            batch = slice(start, start + step)
            predictions.append(self.stages.predict(self._mix(background_rows[batch] + 1, coalitions[batch].T)))
        return np.concatenate(predictions)

    def __call__(self, background_rows: Ints, coalitions: Bools) -> Floats:
        try:
            return self.predict(background_rows, coalitions)
        except FAILURES:
            # The model's own call names the row at fault.
            return self.stages.model.predict(self.contrast.hybrids(background_rows, coalitions))


def _mixer_of(matrix: Matrix, owners: Ints) -> Callable[[Ints, Bools], Matrix]:
    """Turns row numbers (n), and the players that come from row 0 instead (players × n), into n rows of like form."""
    if sparse.issparse(matrix):
        return partial(_mix_sparse, matrix, owners)
    if not isinstance(matrix, pd.DataFrame):
        return partial(_mix_array, matrix, owners)
    dtype, *other_dtypes = set(matrix.dtypes)
    if isinstance(dtype, np.dtype) and not other_dtypes:
        return partial(_mix_uniform_frame, np.ascontiguousarray(matrix.to_numpy()), matrix.columns, owners)
    return partial(_mix_frame, [column for _, column in matrix.items()], matrix.columns, owners)


def _mix_array(array: Matrix, owners: Ints, rows: Ints, from_first: Bools) -> Matrix:
    return np.where(np.ascontiguousarray(from_first[owners].T), array[0], array[rows])


def _mix_uniform_frame(array: Matrix, names: pd.Index, owners: Ints, rows: Ints, from_first: Bools) -> pd.DataFrame:
    return pd.DataFrame(_mix_array(array, owners, rows, from_first), columns=names, dtype=array.dtype, copy=False)


def _mix_frame(columns: list[pd.Series], names: pd.Index, owners: Ints, rows: Ints, from_first: Bools) -> pd.DataFrame:
    # Multiplying by False gives row 0, and is quicker than `where`.
    mixed = [take_cells(column, rows * ~from_first[owner]) for column, owner in zip(columns, owners, strict=True)]
    return pd.DataFrame(dict(enumerate(mixed)), copy=False).set_axis(names, axis=1)


def _mix_sparse(matrix: Matrix, owners: Ints, rows: Ints, from_first: Bools) -> Matrix:
    """Stored zeros stay stored and no others appear, since a model may read an absent cell as missing."""
    parts = []
    for source_rows, is_source in ((np.zeros_like(rows), from_first), (rows, ~from_first)):
        cells = matrix[source_rows].tocoo()
        keep = is_source[owners[cells.col], cells.row]
        parts.append((cells.data[keep], cells.row[keep], cells.col[keep]))
    data, row, column = map(np.concatenate, zip(*parts, strict=True))
    return type(matrix)((data, (row, column)), shape=(len(rows), matrix.shape[1]))


@dataclass(frozen=True)
class ExactValues:
    values: Floats  # background × players × outputs; rows are kept apart, so that any weights can be applied
    clipped: bool  # whether any coalition's log-odds reached the clipping bound


@dataclass(frozen=True)
class Offer:
    """Exact values with no model calls."""

    seconds: float  # nominal, from sizes alone
    solve: Callable[[], ExactValues]


@dataclass(frozen=True)
class _TablePlan:
    in_play: Bools  # rows × players
    needs_table: Bools  # by row
    slope: float = 0.0  # of the explained scale against the margin, for the other rows
    games: MarginGames | None = None  # if planning came to need them

    @property
    def table_players(self) -> Ints:
        """For each row that needs a table, the number of players in it."""
        counts: Ints = self.in_play[self.needs_table].sum(axis=1)
        return counts


@dataclass(frozen=True, eq=False)
class MarginShortcut(Shortcut):
    """Exact Shapley values, with no model calls, of a prediction that is a link of sums.

    Where the explained scale is a straight line in the margin, the values are the margin's own times the slope.
    Otherwise every coalition's margin is put in a table, and passed through the link.
    """

    margins: Margins
    link: InverseLink

    @property
    def precision(self) -> float:
        """The model's, worsened so that `rounding_error` bounds a long sum: n terms may lose n ε / 2 of its size.

        See Higham, Accuracy and Stability of Numerical Algorithms, section 4.2.
        """
        return self.stages.model.precision * max(1, self.margins.length / _SHORT_SUM)

    def offer(self, contrast: RowContrast, scale: Scale) -> Offer | None:
        """None where the tables would be too large."""
        plan = self._plan(contrast, scale)
        if not self._has_room(int(plan.table_players.max(initial=0))):
            return None
        passes = 1 if plan.games is None else 2
        seconds = passes * len(plan.in_play) * self.margins.row_seconds + self._table_seconds(plan)
        return Offer(seconds, partial(self._solve, contrast, scale, plan))

    def adds_up(self, row_values: Floats, game: MarginalGame) -> bool:
        """Whether each background row's values add up to the difference of the model's own two predictions."""
        size = max(np.abs(game.empty).max(), np.abs(game.full).max())
        tolerance = rounding_on_scale(self.precision, size, game.scale)
        for predictions in (game.empty, game.full):
            tolerance = tolerance + saturation_error(self.stages.model.precision, predictions, game.scale)
        residuals = row_values.sum(axis=1) - (game.full - game.empty)
        return bool((np.abs(residuals) <= tolerance).all())

    def slope(self, scale: Scale) -> float | None:
        """Of the explained scale against the margin, where that is a straight line."""
        if scale == "log" and self.margins.count < len(self.stages.model.outputs):
            return None  # log(1 − p) is no line in the margin, even where log p is
        return {"prediction": self.link.slope, "log-odds": self.link.log_odds_slope, "log": self.link.log_slope}[scale]

    def margin_of(self, output: int) -> tuple[int, int]:
        """The margin that gives an output, and its sign: the first of two classes loses what the second gains."""
        if self.margins.count == len(self.stages.model.outputs):
            return output, 1
        return 0, 1 if output else -1

    def table_seconds(self, rows: int, players: int) -> float | None:
        """The most that an offer can take for this many background rows; None where there may be no offer."""
        if not self._has_room(players):
            return None
        return float(rows * (2 * self.margins.row_seconds + 2**players * self.margins.count * _CELL_SECONDS))

    def step_seconds(self, players: int) -> tuple[float, float] | None:
        """Nominal, for a background row and for a pair of orderings; None where these cannot be read off trees."""
        if not isinstance(self.margins, SteppedMargins):
            return None
        row_seconds, pair_seconds = self.margins.step_seconds
        return row_seconds, pair_seconds + players * len(self.stages.model.outputs) * _STEP_SECONDS

    def worths_by_step(self, rows: pd.DataFrame, responses: Floats, players: Players, scale: Scale) -> WorthsByStep:
        """For any two of the rows. It raises `StepsDiffer` unless each ordering ends at their `responses`."""
        assert isinstance(self.margins, SteppedMargins)
        model, features = self.stages.model, self.stages.features(rows)
        with quiet():
            margins_by_step = self.margins.steps(features, self.owners(players))

        def worths(instances: Ints, others: Ints, ranks: Ints) -> Floats:
            with quiet():
                linked = self.link.apply(margins_by_step(instances, others, ranks))
            predictions = both_classes(np.moveaxis(linked, 0, -1), model)
            errors = [predictions[:, 0, 0] - responses[others], predictions[:, 0, -1] - responses[instances]]
            size = 1 if model.probabilities else np.abs(predictions).max()
            ends_agree = (np.abs(errors) <= 4 * rounding_error(self.precision, size)).all()
            # The model's own call names a row that has no prediction, or no log.
            has_log = scale != "log" or (predictions > 0).all()
            if not (ends_agree and has_log and np.isfinite(predictions).all()):
                raise StepsDiffer
            return on_scale(predictions, scale)

        return worths

    def _has_room(self, players: int) -> bool:
        return players <= limits.EXACT_PLAYERS and self.margins.count * 2**players <= _MAX_CELLS

    def _plan(self, contrast: RowContrast, scale: Scale) -> _TablePlan:
        players_read = self.owners(contrast.players)[self.margins.used]
        in_play = contrast.differs & np.isin(np.arange(len(contrast.players)), players_read)
        all_rows = np.ones(len(in_play), dtype=bool)
        slope = self.slope(scale)
        if slope is not None and scale != "log-odds":
            return _TablePlan(in_play, needs_table=~all_rows, slope=slope)

        unbounded = _TablePlan(in_play, needs_table=all_rows)
        pass_seconds = len(in_play) * self.margins.row_seconds
        if slope is None and self._table_seconds(unbounded) <= _PASSES_WORTH_BOUNDING * pass_seconds:
            return unbounded
        games = self._games(contrast)
        if slope is None and len(in_play) > _TRIED_ROWS:
            # One row with too many players rules the tables out, and a wide model has one among its first.
            most_players = games.bounds(in_play[:_TRIED_ROWS]).matters.sum(axis=1).max()
            if most_players > limits.EXACT_PLAYERS:
                return unbounded
        bounds = games.bounds(in_play)
        if slope is None:
            return _TablePlan(bounds.matters, needs_table=all_rows, games=games)
        # Log-odds are the margin itself only while no coalition is clipped.
        largest_log_odds = np.maximum(-bounds.lowest, bounds.highest).max(axis=0) * slope
        return _TablePlan(bounds.matters, needs_table=largest_log_odds >= MAX_LOG_ODDS, slope=slope, games=games)

    def _table_seconds(self, plan: _TablePlan) -> float:
        cells = float(np.exp2(np.minimum(plan.table_players, 64)).sum())
        return cells * self.margins.count * _CELL_SECONDS

    def _games(self, contrast: RowContrast) -> MarginGames:
        features = _features_of(contrast, self.stages)
        with quiet():
            return self.margins.games(features, self.owners(contrast.players), len(contrast.players))

    def _solve(self, contrast: RowContrast, scale: Scale, plan: _TablePlan) -> ExactValues:
        model = self.stages.model
        games = plan.games or self._games(contrast)
        outputs = len(model.outputs) if scale == "log" else self.margins.count
        values = np.zeros((*plan.in_play.shape, outputs))
        direct_rows = np.flatnonzero(~plan.needs_table)
        if len(direct_rows):
            of_margins = games.shapley_values(direct_rows, plan.in_play[direct_rows])
            values[direct_rows] = plan.slope * np.moveaxis(of_margins, 0, -1)

        clipped = False
        for rows in self._table_batches(plan):
            with quiet():
                worths = self._worths(games, contrast, scale, rows, plan.in_play[rows])
                clipped |= is_clipped(worths, scale)
                values[rows] = values_from_tables(worths, plan.in_play[rows])

        if not np.isfinite(values).all():
            model.predict(contrast.rows)  # which names the row, if a real one is at fault
            problem = f"Model '{model.name}' has no finite prediction for some mixes of the rows' values."
            raise ModelError(problem, ("models", model.name))
        if outputs < len(model.outputs):
            # Except on the log scale, the first of two classes loses what the second gains.
            values = np.concatenate([0.0 - values, values], axis=2)
        return ExactValues(values, clipped)

    def _worths(self, games: MarginGames, contrast: RowContrast, scale: Scale, rows: Ints, in_play: Bools) -> Floats:
        """Outputs × the rows' tables, on the explained scale."""

        def mixed_row(cell: int) -> pd.DataFrame:
            row, coalition = coalition_at(cell, in_play)
            return contrast.hybrids(rows[[row]], coalition[None])

        model = self.stages.model
        predictions = self.link.apply(games.tables(rows, in_play))
        if scale != "log":
            return on_scale(predictions, scale)
        by_cell = on_scale(both_classes(predictions.T, model), scale, model_name=model.name, row_at=mixed_row)
        return np.ascontiguousarray(by_cell.T)

    def _table_batches(self, plan: _TablePlan) -> list[Ints]:
        """The rows that need tables, smallest first, in runs of bounded size."""
        order = np.argsort(plan.table_players, kind="stable")
        if not len(order):
            return []
        batch_numbers = np.cumsum(self.margins.count * 2 ** plan.table_players[order]) // _BATCH_CELLS
        return np.split(np.flatnonzero(plan.needs_table)[order], np.flatnonzero(np.diff(batch_numbers)) + 1)


@dataclass(frozen=True, eq=False)
class ModelWithShortcut:
    """A model with the faster route to its values, if it has one."""

    model: Model
    shortcut: Shortcut | None = field(default=None, compare=False)
    has_shortcut: bool = field(init=False)  # the model determines the rest, so this is all that a task's name needs
    _latest: list[tuple[pd.DataFrame, Floats]] = field(default_factory=list, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "has_shortcut", self.shortcut is not None)

    @property
    def margin_shortcut(self) -> MarginShortcut | None:
        return self.shortcut if isinstance(self.shortcut, MarginShortcut) else None

    def predict_background(self, rows: pd.DataFrame) -> Floats:
        """The model's predictions, kept for the next instance: beside a shortcut they are much of the time."""
        for latest_rows, predictions in self._latest:
            if latest_rows is rows:
                return predictions
        predictions = in_batches(self.model.predict, rows)
        self._latest[:] = [(rows, predictions)]
        return predictions

    def contrasts_among(self, rows: pd.DataFrame, players: Players) -> Callable[[Ints], RowContrast]:
        """For many contrasts, each by its positions with the instance's first. The rows are transformed only once."""
        rows = consolidate(rows, columns_of(players))
        codes = np.column_stack([pd.factorize(column)[0] for _, column in rows.items()])
        features = self.shortcut.stages.features(rows) if self.shortcut else None

        def contrast(positions: Ints) -> RowContrast:
            differs = any_by_player(codes[positions[1:]] != codes[positions[0]], players)
            own_features = None if features is None else _take_rows(features, positions)
            return RowContrast(_take_rows(rows, positions), players, differs, own_features)

        return contrast

    def game(self, contrast: RowContrast, scale: Scale, responses: Floats) -> MarginalGame:
        """`responses` are the model's predictions for the contrast's rows."""
        hybrids = self.shortcut.hybrids(contrast) if self.shortcut else None
        model = self.model
        return MarginalGame(contrast, model.predict, scale, hybrids, responses=responses, model_name=model.name)


def find_shortcut(model: Model, rows: pd.DataFrame, seed: int) -> tuple[Shortcut | None, str | None]:
    """A shortcut that has matched `model.predict`, and a sentence on any that could not be used."""
    if model.estimator is None:
        return None, None
    for name, sources in (model.inputs or {}).items():
        if len(sources) > 1:
            reason = f"it reads '{name}', which is computed from {' and '.join(map(repr, sources))} together"
            return None, _note("A shortcut", Unusable(reason))
    try:
        with quiet():
            check = _ShortcutCheck(model, rows, np.random.default_rng(seed))
            stages = read_stages(model, check.rows)
    except FAILURES:
        return None, None  # if the model is at fault, the first call that the report needs will say so

    transform_once = Shortcut(stages)
    try:
        with quiet():
            check.transform_once(transform_once)
    except FAILURES as error:
        return None, _note("The shortcut that transforms each column once", error)

    try:
        with quiet():
            margin_model = read_margins(stages)
            if margin_model is None:
                return transform_once, None
            shortcut = MarginShortcut(stages, _margins_of(margin_model.terms), margin_model.link)
            check.margin_shortcut(shortcut)
    except FAILURES as error:
        return transform_once, _note("The exact shortcut for this kind of model", error)
    return shortcut, None


def _margins_of(terms: LinearTerms | TreeEnsemble) -> Margins:
    if isinstance(terms, LinearTerms):
        return LinearMargins(terms)
    from reportgen.methods.shapley.trees import TreeMargins  # which needs the optional compiler

    return TreeMargins(terms)


def _note(shortcut: str, error: BaseException) -> str:
    reason = str(error) if isinstance(error, Unusable) else f"it failed on this model ({type(error).__name__})"
    return f"{shortcut} was not used: {reason}. The values come from calls to the model."


class _ShortcutCheck:
    """Each check raises `Unusable` if the shortcut differs from the model on `rows`.

    Those mix the sample's values, with missing values where the model takes them.
    """

    def __init__(self, model: Model, sample: pd.DataFrame, random: np.random.Generator) -> None:
        self.model = model
        self._random = random
        self.rows = self._accepted_rows(sample[list(model.columns)].reset_index(drop=True))

    def _accepted_rows(self, sample: pd.DataFrame) -> pd.DataFrame:
        mixed = self._shuffle_columns(sample)
        for kinds in _KINDS_WITH_MISSING:
            may_be_missing = [dtype.kind in kinds for dtype in mixed.dtypes]
            missing = (self._random.random(mixed.shape) < _MISSING_SHARE) & may_be_missing
            missing[: _CHECKED_ROWS // 2] = False
            if kinds and not missing.any():
                continue
            rows = mixed.mask(missing)
            if self.model.takes(rows):
                return rows
        complete = self._shuffle_columns(sample.dropna())
        self.model.predict(complete)  # which raises if it takes none of these either
        return complete

    def _shuffle_columns(self, sample: pd.DataFrame) -> pd.DataFrame:
        picks = self._random.integers(len(sample), size=(sample.shape[1], _CHECKED_ROWS))
        columns = zip(sample.items(), picks, strict=True)
        return pd.DataFrame({name: column.take(rows).reset_index(drop=True) for (name, column), rows in columns})

    def transform_once(self, shortcut: Shortcut) -> None:
        contrast = RowContrast.of(self.rows.iloc[:1], self.rows, {name: (name,) for name in self.rows})
        rows = np.arange(_CHECKED_ROWS)
        coalitions = self._random.random(contrast.differs.shape) < 0.5
        actual = shortcut.hybrids(contrast).predict(rows, coalitions)
        expected = self.model.predict(contrast.hybrids(rows, coalitions))
        self._compare(actual, expected, expected, "on mixed rows")

    def margin_shortcut(self, shortcut: MarginShortcut) -> None:
        # Two players keep the exact engine cheap, and still take the shortcut through all that it does.
        halves = np.array_split(self._random.permutation(list(self.rows)), 2)
        players = {str(number): tuple(half.tolist()) for number, half in enumerate(halves) if len(half)}
        contrast = RowContrast.of(self.rows.iloc[-1:], self.rows, players)
        game = MarginalGame(contrast, self.model.predict, "prediction")
        offer = shortcut.offer(contrast, "prediction")
        if offer is None:
            raise Unusable("the model has too many outputs")
        self._compare(offer.solve().values, exact.solve(game), game.empty, "on mixed rows")
        self._check_thresholds(shortcut)

    def _check_thresholds(self, shortcut: MarginShortcut) -> None:
        """The features are edited, not the rows, as no raw value need scale to a threshold exactly."""
        stages, margins = shortcut.stages, shortcut.margins
        features = stages.features(self.rows)
        with quiet():
            splits = margins.thresholds(features, self._random.random(_CHECKED_ROWS))
        trials = {"on mixed rows": features}
        if splits is not None:
            columns, thresholds = splits
            values = _values_around(thresholds)
            repeated = np.arange(len(values)) % _CHECKED_ROWS
            trials["at its splits"] = _with_cells(_take_rows(features, repeated), columns[repeated], values)
            with_missing = _with_cells(features, columns, np.full(_CHECKED_ROWS, np.nan))
            with suppress(*FAILURES):  # the estimator takes no missing values
                stages.predict(with_missing.copy())
                trials["on missing values"] = with_missing
        for where, trial in trials.items():
            with quiet():
                actual = both_classes(shortcut.link.apply(margins.predict(trial)).T, self.model)
            expected = stages.predict(trial)
            self._compare(actual, expected, expected, where)

    def _compare(self, actual: Floats, expected: Floats, predictions: Floats, where: str) -> None:
        # Rounding grows with the length of a sum, and with terms that are larger than their total.
        tolerance = max(128 * self.model.precision, 1e-11) * np.abs(predictions).max()
        if actual.shape != expected.shape or not (np.abs(actual - expected) <= tolerance).all():
            raise Unusable(f"it differed from the model's own predictions {where}")


def _values_around(thresholds: Floats) -> Floats:
    """End to end: the thresholds, the next float64, the nearest float32, and the float32 on either side of that."""
    nearest = thresholds.astype(np.float32)
    below = np.nextafter(nearest, np.float32(-np.inf))
    above = np.nextafter(nearest, np.float32(np.inf))
    return np.concatenate([thresholds, np.nextafter(thresholds, np.inf), nearest, below, above])


def _take_rows(matrix: Matrix, rows: Ints) -> Matrix:
    return matrix.iloc[rows].reset_index(drop=True) if isinstance(matrix, pd.DataFrame) else matrix[rows]


def _with_cells(matrix: Matrix, columns: Ints, values: Floats) -> Matrix:
    """A copy with one cell of each row replaced. Whole numbers widen to float64; categories stay."""
    if isinstance(matrix, pd.DataFrame):
        edited = matrix.copy()
        for position in np.unique(columns).tolist():
            column = matrix.iloc[:, position]
            if pd.api.types.is_numeric_dtype(column.dtype):
                cells = column.to_numpy(dtype=np.float64, na_value=np.nan)
                edited.isetitem(position, np.where(columns == position, values, cells))
        return edited
    edited = matrix.astype(np.float64).tolil() if sparse.issparse(matrix) else matrix.astype(np.float64)
    edited[np.arange(len(columns)), columns] = values
    return edited.tocsr() if sparse.issparse(matrix) else edited
