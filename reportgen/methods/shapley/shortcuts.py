"""Faster routes to a model's marginal Shapley values, and how each is found and held to the model's own predictions."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
from scipy import sparse

from reportgen.core import limits
from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import ModelError
from reportgen.data.table import consolidate, take_cells
from reportgen.methods.scale import MAX_LOG_ODDS, is_clipped, on_scale, rounding_on_scale, saturation_error
from reportgen.methods.shapley import exact, game
from reportgen.methods.shapley.game import MarginalGame, Players, PredictHybrids, RowContrast, WorthsByStep, owners_of
from reportgen.methods.shapley.joint import JointFeatures
from reportgen.methods.shapley.linear import LinearGames, LinearMargins
from reportgen.models.load import read_margins, read_stages
from reportgen.models.model import FAILURES, Model, quiet
from reportgen.models.structure import InverseLink, LinearTerms, Matrix, Stages, Unusable, both_classes
from reportgen.schema.base import rounding_error
from reportgen.schema.spec import Scale

if TYPE_CHECKING:  # they need the optional compiler
    from reportgen.methods.shapley.trees import TreeGames, TreeMargins

_CELL_SECONDS = 3e-8  # for one coalition and margin, from its terms to the Shapley values
_STEP_SECONDS = 5e-8  # for one player and output in a pair of orderings, from the margins to the estimate
# Against the walk for exact values, which shares its work among many rows: a row's own walk, and a pair of orderings.
_STEP_WALK_COST = 3.0
_STEP_PAIR_COST = 0.4
_BATCH_CELLS = 2**18
_MAX_CELLS = 2**24  # for one background row, over all margins: 128 MB
_MAX_SOURCES = 6  # of a joint feature, since each doubles its states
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

    @cached_property
    def sources(self) -> list[tuple[str, ...]]:
        """The columns that each feature comes from. A constant may belong to any."""
        model = self.stages.model
        inputs = list(model.inputs.values()) if model.inputs else [(column,) for column in model.columns]
        return [inputs[position] or model.columns[:1] for position in self.stages.sources]

    @cached_property
    def joint_sources(self) -> list[tuple[str, ...]]:
        """Those of each feature that is derived from several."""
        return list(dict.fromkeys(sources for sources in self.sources if len(sources) > 1))

    def is_separable(self, players: Players) -> bool:
        """Whether each feature belongs to one player."""
        return all(len(set(owners_of(players, sources))) == 1 for sources in self.joint_sources)

    def owners(self, players: Players) -> Ints:
        """The player of each feature, or of its first source."""
        return owners_of(players, (sources[0] for sources in self.sources))

    def features(self, contrast: RowContrast) -> Matrix:
        if self.stages not in contrast.made:
            contrast.made[self.stages] = self.stages.features(contrast.rows)
        return contrast.made[self.stages]

    def predict_mixes(self, contrast: RowContrast, background_rows: Ints, coalitions: Bools) -> Floats:
        """Row numbers (n) and coalitions (n × players) give n × outputs, by mixing the rows' features."""
        features, owners = self.features(contrast), self.owners(contrast.players)
        cells_a_row = features.nnz // features.shape[0] if sparse.issparse(features) else features.shape[1]
        parts = game.batches(len(background_rows), 2 * game.BATCH_CELLS // (cells_a_row + 1) + 1)
        mixes = (_mix(features, owners, background_rows[part] + 1, coalitions[part].T) for part in parts)
        return np.concatenate([self.stages.predict(mixed) for mixed in mixes])

    def hybrids(self, contrast: RowContrast) -> PredictHybrids | None:
        """None where features cannot be mixed."""

        def predict(background_rows: Ints, coalitions: Bools) -> Floats:
            try:
                return self.predict_mixes(contrast, background_rows, coalitions)
            except FAILURES:
                # The model's own call names the row at fault.
                return self.stages.model.predict(contrast.hybrids(background_rows, coalitions))

        return predict if self.is_separable(contrast.players) else None


def _mix(matrix: Matrix, owners: Ints, rows: Ints, from_first: Bools) -> Matrix:
    """n rows of like form: those at `rows` (n), with the players in `from_first` (players × n) taken from row 0."""
    if sparse.issparse(matrix):
        # Stored zeros stay stored and no others appear, since a model may read an absent cell as missing.
        parts = []
        for source_rows, is_source in ((np.zeros_like(rows), from_first), (rows, ~from_first)):
            cells = matrix[source_rows].tocoo()
            keep = is_source[owners[cells.col], cells.row]
            parts.append((cells.data[keep], cells.row[keep], cells.col[keep]))
        data, row, column = map(np.concatenate, zip(*parts, strict=True))
        return type(matrix)((data, (row, column)), shape=(len(rows), matrix.shape[1]))
    if not isinstance(matrix, pd.DataFrame):
        return np.where(np.ascontiguousarray(from_first[owners].T), matrix[0], matrix[rows])
    dtype, *other_dtypes = set(matrix.dtypes)
    if isinstance(dtype, np.dtype) and not other_dtypes:
        array = _mix(np.ascontiguousarray(matrix.to_numpy()), owners, rows, from_first)
        return pd.DataFrame(array, columns=matrix.columns, dtype=dtype, copy=False)
    # Multiplying by False gives row 0, and is quicker than `where`.
    columns = zip(matrix.items(), owners, strict=True)
    mixed = [take_cells(column, rows * ~from_first[owner]) for (_, column), owner in columns]
    return pd.DataFrame(dict(enumerate(mixed)), copy=False).set_axis(matrix.columns, axis=1)


@dataclass(frozen=True)
class Offer:
    """How a shortcut would find one instance's exact values."""

    in_play: Bools  # background × players
    needs_table: Bools  # by background row
    seconds: float  # nominal, from sizes alone


@dataclass(frozen=True, eq=False)
class MarginShortcut(Shortcut):
    """Exact Shapley values, with no model calls, of a prediction that is a link of sums.

    Where the explained scale is a straight line in the margin, the values are the margin's own times the slope.
    Otherwise every coalition's margin is put in a table, and passed through the link.
    """

    margins: "LinearMargins | TreeMargins"
    link: InverseLink

    @property
    def precision(self) -> float:
        """The model's, worsened so that `rounding_error` bounds a long sum: n terms may lose n ε / 2 of its size.

        See Higham, Accuracy and Stability of Numerical Algorithms, section 4.2.
        """
        return self.stages.model.precision * max(1, self.margins.length / _SHORT_SUM)

    @property
    def has_trees(self) -> bool:
        return not isinstance(self.margins, LinearMargins)

    def slope(self, scale: Scale) -> float | None:
        """Of the explained scale against the margin, where that is a straight line."""
        if scale == "log" and self.margins.count < len(self.stages.model.outputs):
            return None  # log(1 − p) is no line in the margin, even where log p is
        return {"prediction": self.link.slope, "log-odds": self.link.log_odds_slope, "log": self.link.log_slope}[scale]

    def sum_slope(self, players: Players, scale: Scale) -> float | None:
        """The same, where a summary of the reference can also stand for its rows."""
        return self.slope(scale) if self.is_separable(players) else None

    def margin_of(self, output: int) -> tuple[int, int]:
        """The margin that gives an output, and its sign: the first of two classes loses what the second gains."""
        if self.margins.count == len(self.stages.model.outputs):
            return output, 1
        return 0, 1 if output else -1

    def first_alike(self, rows: pd.DataFrame, column: str) -> Ints:
        """For rows that differ only in `column`: the first that is known to predict as each does, whatever the rest."""
        # Where a joint feature crosses a threshold depends on its other sources.
        if isinstance(self.margins, LinearMargins) or any(column in sources for sources in self.joint_sources):
            return np.arange(len(rows))
        return self.margins.trees.first_alike(self.stages.features(rows))

    def offer(self, contrast: RowContrast, scale: Scale) -> Offer | None:
        """None where the tables would be too large."""
        players, slope = contrast.players, self.slope(scale)
        read = owners_of(players, {column for feature in self.margins.used for column in self.sources[feature]})
        in_play = contrast.differs & (np.bincount(read, minlength=len(players)) > 0)
        needs_table = np.full(len(in_play), slope is None)
        seconds = len(in_play) * self.margins.row_seconds
        if slope is None and self._table_seconds(in_play) > _PASSES_WORTH_BOUNDING * seconds:
            games = self._games(contrast)
            # One row with too many players rules the tables out, and a wide model has one among its first.
            if len(in_play) > _TRIED_ROWS and not self._has_room(games.bounds(in_play[:_TRIED_ROWS])[0]):
                return None
            in_play, seconds = games.bounds(in_play)[0], 2 * seconds
        elif slope is not None and scale == "log-odds":
            # Log-odds are the margin itself only while no coalition is clipped.
            if self.is_separable(players):
                in_play, largest = self._games(contrast).bounds(in_play)
            else:  # the walk stands in for `Sums`, which looks at real rows alone
                sizes = np.abs(self.margins.predict(self.features(contrast))).max(axis=0)
                largest = np.maximum(sizes[0], sizes[1:])
            needs_table, seconds = largest * slope >= MAX_LOG_ODDS, 2 * seconds
        tabled = in_play[needs_table]
        return Offer(in_play, needs_table, seconds + self._table_seconds(tabled)) if self._has_room(tabled) else None

    def most_seconds(self, rows: int, players: int, scale: Scale) -> float:
        """The most that an offer can take for this many background rows; infinite where there may be none."""
        if scale != "log-odds" and self.slope(scale) is not None:
            return rows * self.margins.row_seconds
        everyone = np.ones((1, players), dtype=bool)
        table_seconds = self._table_seconds(everyone) if self._has_room(everyone) else np.inf
        return rows * (2 * self.margins.row_seconds + table_seconds)

    def solve(self, offer: Offer, contrast: RowContrast, scale: Scale) -> tuple[Floats, bool]:
        """Background × players × outputs, and whether any coalition's log-odds reached the clipping bound."""
        model, in_play = self.stages.model, offer.in_play
        outputs = len(model.outputs) if scale == "log" else self.margins.count
        values, clipped = np.zeros((*in_play.shape, outputs)), False
        direct = np.flatnonzero(~offer.needs_table)
        if len(direct):
            of_margins = self._games(contrast).shapley_values(direct, in_play[direct])
            values[direct] = np.moveaxis(of_margins, 0, -1) * (self.slope(scale) or 0)
        with quiet():
            for rows in exact.runs(np.flatnonzero(offer.needs_table), in_play, _BATCH_CELLS // self.margins.count):
                worths = self._worths(contrast, scale, rows, in_play[rows])
                clipped |= is_clipped(worths, scale)
                values[rows] = exact.values_from_tables(worths, in_play[rows], exact.in_few_passes)

        if not np.isfinite(values).all():
            model.predict(contrast.rows)  # which names the row, if a real one is at fault
            problem = f"Model '{model.name}' has no finite prediction for some mixes of the rows' values."
            raise ModelError(problem, ("models", model.name))
        if outputs < len(model.outputs):
            # Except on the log scale, the first of two classes loses what the second gains.
            values = np.concatenate([0.0 - values, values], axis=2)
        return values, clipped

    def checked_values(self, offer: Offer, marginal: MarginalGame) -> Floats | None:
        """Those of `solve`, if each background row's add up to the difference of the model's own two predictions."""
        values, clipped = self.solve(offer, marginal.contrast, marginal.scale)
        size = max(np.abs(marginal.empty).max(), np.abs(marginal.full).max())
        tolerance = rounding_on_scale(self.precision, size, marginal.scale)
        for predictions in (marginal.empty, marginal.full):
            tolerance = tolerance + saturation_error(self.stages.model.precision, predictions, marginal.scale)
        if not (np.abs(values.sum(axis=1) - (marginal.full - marginal.empty)) <= tolerance).all():
            return None
        marginal.clipped |= clipped
        return values

    def step_seconds(self, players: int) -> tuple[float, float]:
        """Nominal, for a background row and for a pair of orderings that are read off the trees."""
        walk, outputs = self.margins.row_seconds, len(self.stages.model.outputs)
        return _STEP_WALK_COST * walk, _STEP_PAIR_COST * walk + players * outputs * _STEP_SECONDS

    def worths_by_step(self, rows: pd.DataFrame, responses: Floats, players: Players, scale: Scale) -> WorthsByStep:
        """For any two of the rows. It raises `StepsDiffer` unless each ordering ends at their `responses`."""
        assert not isinstance(self.margins, LinearMargins)
        model = self.stages.model
        with quiet():
            margins_by_step = self.margins.steps(rows, players, self.stages.features(rows), self.owners(players))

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
                raise game.StepsDiffer
            return on_scale(predictions, scale)

        return worths

    def _has_room(self, in_play: Bools) -> bool:
        players = int(in_play.sum(axis=1).max(initial=0))
        return players <= limits.EXACT_PLAYERS and self.margins.count * 2**players <= _MAX_CELLS

    def _table_seconds(self, in_play: Bools) -> float:
        cells = float(np.exp2(np.minimum(in_play.sum(axis=1), 64)).sum())
        return cells * self.margins.count * _CELL_SECONDS

    def _games(self, contrast: RowContrast) -> "LinearGames | TreeGames":
        if self not in contrast.made:
            with quiet():
                games = self.margins.games(contrast, self.features(contrast), self.owners(contrast.players))
            contrast.made[self] = games
        return cast("LinearGames | TreeGames", contrast.made[self])

    def _worths(self, contrast: RowContrast, scale: Scale, rows: Ints, in_play: Bools) -> Floats:
        """Outputs × the rows' tables, on the explained scale."""

        def mixed_row(cell: int) -> pd.DataFrame:
            cells, edges = np.array([cell]), exact.table_edges(in_play)
            table = np.searchsorted(edges, cells, side="right") - 1
            return contrast.hybrids(rows[table], exact.coalitions_at(cells, table, edges, exact.player_bits(in_play)))

        model = self.stages.model
        predictions = self.link.apply(self._games(contrast).tables(rows, in_play))
        if scale != "log":
            return on_scale(predictions, scale)
        by_cell = on_scale(both_classes(predictions.T, model), scale, model_name=model.name, row_at=mixed_row)
        return np.ascontiguousarray(by_cell.T)


@dataclass(eq=False)
class ModelWithShortcut:
    """A model with the faster route to its values, if it has one."""

    model: Model
    shortcut: Shortcut | None = field(default=None, compare=False)
    has_shortcut: bool = field(init=False)  # the model determines the rest, so this is all that a task's name needs

    def __post_init__(self) -> None:
        self.has_shortcut = self.shortcut is not None
        self.margin_shortcut = self.shortcut if isinstance(self.shortcut, MarginShortcut) else None
        self._latest: tuple[pd.DataFrame, Floats] | None = None

    def predict_background(self, rows: pd.DataFrame) -> Floats:
        """The model's predictions, kept for the next instance: beside a shortcut they are much of the time."""
        latest = self._latest
        if latest is None or latest[0] is not rows:
            latest = self._latest = rows, game.in_batches(self.model.predict, rows)
        return latest[1]

    def contrasts_among(self, rows: pd.DataFrame, players: Players) -> Callable[[Ints], RowContrast]:
        """For many contrasts, each by its positions with the instance's first. The rows are transformed only once."""
        rows = consolidate(rows, game.columns_of(players))
        differs = game.differences_among(rows, players)
        features = self.shortcut.stages.features(rows) if self.shortcut else None

        def contrast_at(positions: Ints) -> RowContrast:
            contrast = RowContrast(_take_rows(rows, positions), players, differs(positions[:1], positions[1:]))
            if self.shortcut:
                contrast.made[self.shortcut.stages] = _take_rows(features, positions)
            return contrast

        return contrast_at

    def game(self, contrast: RowContrast, scale: Scale, responses: Floats) -> MarginalGame:
        """`responses` are the model's predictions for the contrast's rows."""
        model, hybrids = self.model, self.shortcut.hybrids(contrast) if self.shortcut else None
        return MarginalGame(contrast, model.predict, scale, hybrids, responses, model.name)


# Finding a shortcut. Each check raises `Unusable` if it differs from the model.


def find_shortcut(model: Model, sample: pd.DataFrame, seed: int) -> tuple[Shortcut | None, str | None]:
    """A shortcut that has matched `model.predict`, and a sentence on any that could not be used."""
    if model.estimator is None:
        return None, None
    random = np.random.default_rng(seed)
    try:
        with quiet():
            rows = _rows_to_check(model, sample[list(model.columns)], random)
            transform_once = Shortcut(read_stages(model, rows))
    except FAILURES:
        return None, None  # if the model is at fault, the first call that the report needs will say so

    found, name = None, "The shortcut that transforms each column once"
    try:
        with quiet():
            _check_mixes(transform_once, rows, random)
            found, name = transform_once, "The exact shortcut for this kind of model"
            if shortcut := _with_margins(transform_once):
                _check_values(shortcut, rows, random)
                _check_margins(shortcut, rows, random)
    except FAILURES as error:
        reason = str(error) if isinstance(error, Unusable) else f"it failed on this model ({type(error).__name__})"
        return found, f"{name} was not used: {reason}. The values come from calls to the model."
    return shortcut or transform_once, None


def _with_margins(shortcut: Shortcut) -> MarginShortcut | None:
    stages = shortcut.stages
    margin_model = read_margins(stages)
    if margin_model is None:
        return None
    terms = margin_model.terms
    for name, sources in (stages.model.inputs or {}).items():
        if sources in shortcut.joint_sources and (isinstance(terms, LinearTerms) or len(sources) > _MAX_SOURCES):
            raise Unusable(f"it reads '{name}', which is computed from {' and '.join(map(repr, sources))} together")
    if isinstance(terms, LinearTerms):
        return MarginShortcut(stages, LinearMargins(terms), margin_model.link)
    from reportgen.methods.shapley.trees import TreeMargins  # which needs the optional compiler

    joint = []
    for sources in shortcut.joint_sources:
        features = np.flatnonzero([shortcut.sources[feature] == sources for feature in terms.used])
        if len(features):
            joint.append(JointFeatures(stages, terms, sources, features))
    return MarginShortcut(stages, TreeMargins(terms, joint), margin_model.link)


def _rows_to_check(model: Model, sample: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Mixes of the sample's values, with missing values where the model takes them."""

    def shuffled(rows: pd.DataFrame) -> pd.DataFrame:
        picks = random.integers(len(rows), size=(rows.shape[1], _CHECKED_ROWS))
        return pd.DataFrame({name: _take_rows(rows[name], pick) for name, pick in zip(rows, picks, strict=True)})

    mixed = shuffled(sample)
    for kinds in _KINDS_WITH_MISSING:
        missing = (random.random(mixed.shape) < _MISSING_SHARE) & [dtype.kind in kinds for dtype in mixed.dtypes]
        missing[: _CHECKED_ROWS // 2] = False
        if (missing.any() or not kinds) and model.takes(rows := mixed.mask(missing)):
            return rows
    complete = shuffled(sample.dropna())
    model.predict(complete)  # which raises if it takes none of these either
    return complete


def _check_mixes(shortcut: Shortcut, rows: pd.DataFrame, random: np.random.Generator) -> None:
    """Each column is a player of its own, but for the sources of joint features, which move together."""
    joined = tuple(dict.fromkeys(column for sources in shortcut.joint_sources for column in sources))
    groups = [(name,) for name in rows if name not in joined] + ([joined] if joined else [])
    contrast = RowContrast.of(rows.iloc[:1], rows, {group[0]: group for group in groups})
    mixes = np.arange(_CHECKED_ROWS), random.random(contrast.differs.shape) < 0.5
    expected = shortcut.stages.model.predict(contrast.hybrids(*mixes))
    _compare(shortcut, shortcut.predict_mixes(contrast, *mixes), expected, expected, "on mixed rows")


def _check_values(shortcut: MarginShortcut, rows: pd.DataFrame, random: np.random.Generator) -> None:
    """Against the plain exact engine. Two players keep that cheap, and take the shortcut through all that it does."""
    half = np.array_split(random.permutation(list(rows)), 2)[0].tolist()
    # Every joint feature's first source is parted from its others.
    for first in (half, *dict.fromkeys(sources[:1] for sources in shortcut.joint_sources)):
        groups = tuple(first), tuple(name for name in rows if name not in first)
        contrast = RowContrast.of(rows.iloc[-1:], rows, {group[0]: group for group in groups if group})
        marginal = MarginalGame(contrast, shortcut.stages.model.predict, "prediction")
        offer = shortcut.offer(contrast, "prediction")
        if offer is None:
            raise Unusable("the model has too many outputs")
        values, _ = shortcut.solve(offer, contrast, "prediction")
        _compare(shortcut, values, exact.solve(marginal), marginal.empty, "on mixed rows")


def _check_margins(shortcut: MarginShortcut, rows: pd.DataFrame, random: np.random.Generator) -> None:
    """At the splits too. The features are edited, not the rows, as no raw value need scale to a threshold exactly."""
    stages, margins = shortcut.stages, shortcut.margins
    features = stages.features(rows)
    trials = {"on mixed rows": features}
    if not isinstance(margins, LinearMargins) and len(margins.used):
        columns, thresholds = margins.thresholds(features, random.random(_CHECKED_ROWS))
        # Each threshold, the next float64, the nearest float32, and the float32 on either side of that.
        nearest = thresholds.astype(np.float32)
        beside = [np.nextafter(nearest, np.float32(end)) for end in (-np.inf, np.inf)]
        values = np.concatenate([thresholds, np.nextafter(thresholds, np.inf), nearest, *beside])
        repeated = np.arange(len(values)) % _CHECKED_ROWS
        trials["at its splits"] = _with_cells(_take_rows(features, repeated), columns[repeated], values)
        with_missing = _with_cells(features, columns, np.full(_CHECKED_ROWS, np.nan))
        with suppress(*FAILURES):  # the estimator takes no missing values
            stages.predict(with_missing.copy())
            trials["on missing values"] = with_missing
    for where, trial in trials.items():
        actual = both_classes(shortcut.link.apply(margins.predict(trial)).T, stages.model)
        expected = stages.predict(trial)
        _compare(shortcut, actual, expected, expected, where)


def _compare(shortcut: Shortcut, actual: Floats, expected: Floats, predictions: Floats, where: str) -> None:
    # Rounding grows with the length of a sum, and with terms that are larger than their total.
    tolerance = max(128 * shortcut.stages.model.precision, 1e-11) * np.abs(predictions).max()
    if actual.shape != expected.shape or not (np.abs(actual - expected) <= tolerance).all():
        raise Unusable(f"it differed from the model's own predictions {where}")


def _take_rows(matrix: Matrix, rows: Ints) -> Matrix:
    return matrix.iloc[rows].reset_index(drop=True) if isinstance(matrix, pd.DataFrame | pd.Series) else matrix[rows]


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
