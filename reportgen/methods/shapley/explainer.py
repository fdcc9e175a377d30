"""Given a model and a reference, chooses a route once, and explains instances, a table or a gap by it."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats, Ints
from reportgen.core.errors import ModelError
from reportgen.core.seeds import stream
from reportgen.data.table import stack, with_columns
from reportgen.methods.scale import MAX_LOG_ODDS, rounding_on_scale
from reportgen.methods.shapley import gap
from reportgen.methods.shapley.effort import (
    MODEL_ROW_SECONDS,
    Effort,
    Settings,
    SolvedGame,
    affordable_seconds,
    affordable_step_pairs,
    choose_effort,
    fits_exactly,
    least_budget,
    solve_game,
)
from reportgen.methods.shapley.estimate import MIN_PAIRS, ShapleyEstimate, exact_ties
from reportgen.methods.shapley.game import Players, RowContrast, columns_of, in_batches
from reportgen.methods.shapley.rows import ExplainedRows, contributions_of
from reportgen.methods.shapley.shortcuts import ModelWithShortcut
from reportgen.methods.shapley.sums import ReferenceSummary, Sums
from reportgen.models.model import Model
from reportgen.schema.base import Record
from reportgen.schema.explanations import Attribution, Computation
from reportgen.stats.means import mean, standard_error
from reportgen.stats.sampling import BackgroundWeights, draw_by_weight, sample

_TRIED_ROWS = 3
_ROW_OVERHEAD_SECONDS = 5e-3  # for the frames and the estimate of a row that is explained on its own
_CHUNK_SECONDS = 4.0
_CHUNK_CELLS = 1_000_000
_MAX_GAP_CELLS = 8_000_000  # pairs × players × outputs
_MAX_SINGLE_ROWS = 1_000  # of a gap's smaller set, that are explained one by one
_MIN_GAP_PAIRS = 60
# Further shuffles than this would hardly narrow an interval, which the draw of the sets themselves then governs.
_ENOUGH_SHUFFLES = 10


@dataclass(frozen=True, eq=False)
class TableReference:
    """A whole reference, and the background that stands in for it where it would cost too much."""

    background: pd.DataFrame
    background_weights: BackgroundWeights | None
    whole: pd.DataFrame  # without the rows of weight 0
    whole_weights: Floats | None
    size: int  # the rows of `whole`, even once those are dropped
    may_use_whole: bool = True  # False where the spec asks for a number of background rows
    # By model, scale and players. Each costs a pass over `whole`, which the tasks of one process thus share.
    summaries: dict[Any, ReferenceSummary] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, rows: pd.DataFrame, weights: Floats | None = None) -> "TableReference":
        """All these rows, with no sample drawn."""
        if weights is None:
            return cls(rows, None, rows, None, len(rows))
        counted = weights > 0
        rows, weights = rows[counted], weights[counted]
        return cls(rows, BackgroundWeights.whole(weights), rows, weights, len(rows))

    @property
    def is_sampled(self) -> bool:
        return len(self.background) < self.size

    @cached_property
    def unsampled(self) -> "TableReference":
        """The same reference, with all its rows for a background."""
        return TableReference.of(self.whole.copy(), self.whole_weights)

    def background_only(self) -> "TableReference":
        """Without the rows that a task would digest and send to a worker for nothing."""
        return replace(self, whole=pd.DataFrame(), whole_weights=None)


@dataclass(frozen=True)
class Route:
    """Times are nominal, and leave out the model's calls. All of a gap's cost counts as its setup."""

    kind: Literal["sums", "row by row", "own draws", "every pair", "some pairs"]
    description: str = ""
    exact: bool = False  # for every row, against the whole reference
    packages: tuple[str, ...] = ()  # the optional ones that it needs
    setup_seconds: float = 0.0
    setup_model_rows: int = 0
    seconds_a_row: float = 0.0
    model_rows_a_row: int = 0
    draws: int = 0  # the background rows that each row draws for itself, or the most pairs that a gap may take


class MeanResponse(Record):
    """The reference's weighted arithmetic mean on the prediction scale, whatever scale is explained."""

    value: float
    error: float
    """Its standard error; 0 where the background is the whole reference."""


class ExplainedInstance(Computation):
    outputs: dict[str, Attribution]
    mean_responses: dict[str, MeanResponse]


class ExplainedInstances(Record):
    instances: list[ExplainedInstance]
    used_whole_reference: bool


@dataclass(frozen=True, eq=False)
class Explainer:
    """Made by one of the `for_` methods, which hold every choice of a route. It can be a task's argument."""

    subject: ModelWithShortcut
    reference: TableReference
    players: Players
    settings: Settings
    route: Route
    sums: Sums | None = field(default=None, compare=False)  # for the route of that kind
    summary: ReferenceSummary | None = field(default=None, compare=False)  # see `prepared`

    @classmethod
    def for_instances(
        cls,
        subject: ModelWithShortcut,
        reference: TableReference,
        players: Players,
        settings: Settings,
        *,
        may_summarise: bool = True,
    ) -> "Explainer":
        """Row by row, each instance has its own cost: see `effort_for`."""
        by_sums = cls._by_sums(subject, reference, players, settings, 1) if may_summarise else None
        return by_sums or cls._row_by_row(subject, reference, players, settings)

    @classmethod
    def for_table(
        cls,
        subject: ModelWithShortcut,
        reference: TableReference,
        players: Players,
        settings: Settings,
        tried: pd.DataFrame,
        rows: int,
    ) -> "Explainer":
        """For a table of this many `rows`. `tried` are one or more of them, and serve only to estimate the time."""
        by_sums = cls._by_sums(subject, reference, players, settings, rows)
        if by_sums:
            return by_sums
        explainer = cls._row_by_row(subject, reference, players, settings)
        reference = explainer.reference
        efforts = [explainer.effort_for(tried.iloc[[row]]) for row in range(min(len(tried), _TRIED_ROWS))]
        hardest = max(efforts, key=lambda effort: effort.method != "exact")
        route = Route(
            "row by row",
            hardest.description,
            exact=not reference.is_sampled and _is_always_exact(subject, reference.size, len(players), settings),
            packages=hardest.packages,
            seconds_a_row=_ROW_OVERHEAD_SECONDS + float(np.mean([effort.seconds for effort in efforts])),
            model_rows_a_row=int(np.mean([1 if effort.shortcut else effort.model_rows for effort in efforts])),
        )
        return replace(explainer, route=route)

    @classmethod
    def for_own_draws(
        cls, subject: ModelWithShortcut, pool: TableReference, players: Players, settings: Settings, draws: int
    ) -> "Explainer":
        """For a mean over a table's rows. Each draws its own background, so that no one draw's luck shifts them all."""
        draws = min(draws, pool.size)
        settings = replace(settings, method="auto", budget=least_budget(draws, len(players)))
        route = Route("own draws", "auto", model_rows_a_row=settings.budget, draws=draws)
        return cls(subject, pool, players, settings, route)

    @classmethod
    def for_gap(
        cls, subject: ModelWithShortcut, reference: TableReference, players: Players, settings: Settings, rows: int
    ) -> "Explainer":
        """For the gap between a set of this many `rows` and the whole reference."""
        sums, both = Sums.of(subject, None, players, settings), rows + reference.size
        cost = sums.cost(max(rows, reference.size), gap.VARIANCE_ROWS) if sums else None
        if sums is None or cost is None:
            route = _route_by_pairs(subject, rows, reference.size, len(players), settings)
            return cls(subject, reference, players, settings, route)
        seconds = 2 * cost.setup_seconds + min(both, 2 * gap.VARIANCE_ROWS) * cost.seconds_a_row
        return cls(subject, reference, players, settings, _route_by_sums(sums, seconds, both), sums)

    @classmethod
    def _by_sums(
        cls, subject: ModelWithShortcut, reference: TableReference, players: Players, settings: Settings, rows: int
    ) -> "Explainer | None":
        """None where the values are no sum's, or where the walk gives the same values sooner."""
        if reference.is_sampled and not reference.may_use_whole:
            return None
        sums = Sums.of(subject, reference.background, players, settings)
        cost = sums.cost(reference.size, rows) if sums else None
        if sums is None or cost is None:
            return None
        if not reference.is_sampled and settings.scale != "log-odds":
            walk_seconds = reference.size * sums.shortcut.margins.row_seconds
            is_walk_quicker = rows * (walk_seconds + _ROW_OVERHEAD_SECONDS - cost.seconds_a_row) < cost.setup_seconds
            if is_walk_quicker and walk_seconds <= affordable_seconds(settings.budget):
                return None
        route = _route_by_sums(sums, cost.setup_seconds, reference.size)
        route = replace(route, seconds_a_row=cost.seconds_a_row, model_rows_a_row=1)
        return cls(subject, reference, players, settings, route, sums)

    @classmethod
    def _row_by_row(
        cls, subject: ModelWithShortcut, reference: TableReference, players: Players, settings: Settings
    ) -> "Explainer":
        """Against the background; or against every row, if orderings that are read off the trees can afford that."""
        shortcut = subject.margin_shortcut
        if shortcut and reference.is_sampled and reference.may_use_whole and settings.method == "auto":
            seconds = shortcut.step_seconds(len(players))
            if seconds and affordable_step_pairs(reference.size, *seconds, settings.budget) >= MIN_PAIRS:
                reference = reference.unsampled
        return cls(subject, reference.background_only(), players, settings, Route("row by row"))

    @property
    def model(self) -> Model:
        return self.subject.model

    @property
    def background_rows(self) -> int:
        """How many rows each row is measured against."""
        return self.reference.size if self.sums else self.route.draws or len(self.reference.background)

    @property
    def setup_seconds(self) -> float:
        """Nominal, with the model's calls."""
        return self.route.setup_seconds + self.route.setup_model_rows * MODEL_ROW_SECONDS

    @property
    def seconds_a_row(self) -> float:
        """Nominal, with the model's calls."""
        return self.route.seconds_a_row + max(self.route.model_rows_a_row, 1) * MODEL_ROW_SECONDS

    @property
    def chunk_rows(self) -> int:
        """As many as take a moment and little memory. A power of two, as the engines' own blocks of rows are."""
        cells_a_row = len(self.players) * len(self.model.outputs)
        most = max(1, min(_CHUNK_SECONDS / self.seconds_a_row, _CHUNK_CELLS / cells_a_row))
        return int(2 ** math.floor(math.log2(most)))

    def is_quicker_on_log_odds(self) -> bool:
        """Whether log-odds would be exact and quick, where these probabilities are not."""
        if self.sums or self.settings.scale != "prediction" or not self.model.probabilities:
            return False
        on_log_odds = replace(self.settings, scale="log-odds")
        return self._by_sums(self.subject, self.reference, self.players, on_log_odds, 1) is not None

    def effort_for(self, row: pd.DataFrame) -> Effort:
        """What it takes to explain a frame of one row against the background."""
        return self._effort(RowContrast.of(row, self.reference.background, self.players))

    def prepared(self, run_all: Callable[[list[Callable[[], ReferenceSummary]]], Iterable[Any]]) -> "Explainer":
        """The same, with the reference summarised, and light to send. `run_all` may run the calls anywhere."""
        if self.sums is None:
            return self
        summary = self.sums.combine(run_all(self.sums.steps(self.reference.whole, self.reference.whole_weights)))
        return replace(self, reference=self.reference.background_only(), summary=summary)

    @property
    def _summary(self) -> ReferenceSummary:
        known, key = self.reference.summaries, (self.subject, self.settings.scale, *self.players.items())
        summary = self.summary or known.get(key) or self.prepared(lambda steps: (step() for step in steps)).summary
        assert summary is not None
        return known.setdefault(key, summary)

    def explain_instances(self, instances: list[pd.DataFrame]) -> ExplainedInstances:
        """For every output. If any values from sums fail to add up, all are found one by one against the background."""
        if self.sums:
            attempts = (self._instance_by_sums(self.sums, instance) for instance in instances)
            explained = [attempt for attempt in attempts if attempt is not None]
            if len(explained) == len(instances):
                return ExplainedInstances(instances=explained, used_whole_reference=True)
        explained = [self._instance_alone(instance) for instance in instances]
        return ExplainedInstances(instances=explained, used_whole_reference=not self.reference.is_sampled)

    def explain_table(self, rows: pd.DataFrame, output: str | None) -> ExplainedRows:
        """For a named output, or else each row's predicted class. Only own draws depend on a row's position."""
        responses = in_batches(self.model.predict, rows)
        outputs = responses.argmax(axis=1) if output is None else np.full(len(rows), self.model.outputs.index(output))
        if self.sums:
            return self._table_by_sums(self.sums, rows, responses, outputs)
        if self.route.kind == "own draws":
            return self._table_of(self._solve_against_own_draws(rows, responses), outputs)
        return self._table_of((self._solve(rows.iloc[[row]]) for row in range(len(rows))), outputs)

    def explain_gap(self, rows: TableReference) -> gap.ExplainedGap:
        """The mean prediction of these rows less the reference's, for every output."""
        first, second = (
            gap.RowSet.of(self.model, part.whole, part.whole_weights, self.settings.scale)
            for part in (rows, self.reference)
        )
        # The sets are taken in an order of their own, so that swapping them changes only the signs.
        is_swapped = second.sort_key < first.sort_key
        solved = self._solve_gap(second, first) if is_swapped else self._solve_gap(first, second)
        if solved is None:
            by_calls = self.for_gap(
                ModelWithShortcut(self.model), self.reference, self.players, self.settings, rows.size
            )
            return by_calls.explain_gap(rows)
        solved = solved.swapped() if is_swapped else solved
        return solved.recorded(self.model.outputs, self.players, self.route.description)

    def _solve_gap(self, first: gap.RowSet, second: gap.RowSet) -> gap.SolvedGap | None:
        subject, players, settings = self.subject, self.players, self.settings
        if self.sums:
            return gap.by_sums(self.sums, first, second, settings.seed)
        if self.route.kind == "every pair":
            return gap.by_every_pair(subject, first, second, players, settings.scale)
        trees = subject.margin_shortcut if _gap_step_seconds(subject, len(players), settings) else None
        return gap.by_some_pairs(self.model, trees, first, second, players, settings, self.route.draws)

    def _effort(self, contrast: RowContrast) -> Effort:
        weighted, sampled = self.reference.background_weights is not None, self.reference.is_sampled
        return choose_effort(contrast, self.settings, self.subject.margin_shortcut, weighted=weighted, sampled=sampled)

    def _solve(self, row: pd.DataFrame) -> SolvedGame:
        reference = self.reference
        contrast = RowContrast.of(row, reference.background, self.players)
        effort = self._effort(contrast)
        # The row is predicted alone, so that its number cannot depend on its company.
        responses = [self.model.predict(contrast.rows.iloc[:1]), self.subject.predict_background(reference.background)]
        game = self.subject.game(contrast, self.settings.scale, np.concatenate(responses))
        return solve_game(game, effort, reference.size, self.settings, reference.background_weights)

    def _solve_against_own_draws(self, rows: pd.DataFrame, responses: Floats) -> Iterator[SolvedGame]:
        """The estimates take each draw for the whole reference. Its error shows in the spread between the rows."""
        pool, settings, draws = self.reference, self.settings, self.route.draws
        pool_responses = in_batches(self.model.predict, pool.whole)
        both = stack([with_columns(part, columns_of(self.players)) for part in (rows, pool.whole)])
        contrast_at = self.subject.contrasts_among(both, self.players)
        for row in range(len(rows)):
            if pool.whole_weights is None:
                drawn, weights = sample(pool.size, draws, settings.seed, "population background", row), None
            else:
                random = stream(settings.seed, "population background", row)
                drawn, weights = draw_by_weight(pool.whole_weights, draws, random)
                weights = BackgroundWeights.whole(weights.shares)
            contrast = contrast_at(np.append(row, len(rows) + drawn))
            game = self.subject.game(
                contrast, settings.scale, np.concatenate([responses[[row]], pool_responses[drawn]])
            )
            effort = choose_effort(contrast, settings, self.subject.margin_shortcut)
            yield solve_game(game, effort, len(drawn), settings, weights, needs_intervals=False)

    def _table_of(self, solutions: Iterable[SolvedGame], outputs: Ints) -> ExplainedRows:
        """From each row's solved game, and the position of its output."""
        responses, predictions, baselines = np.empty((3, len(outputs)))
        values, half_widths = np.empty((2, len(outputs), len(self.players)))
        ties: list[tuple[int, int, int]] = []
        clipped = False
        for row, (solved, output) in enumerate(zip(solutions, outputs, strict=True)):
            game, estimate = solved.game, solved.estimate
            responses[row], predictions[row] = game.responses[0, output], game.full[output]
            baselines[row] = mean(game.empty[:, output], solved.shares)
            values[row], half_widths[row] = estimate.values[:, output] + 0.0, estimate.half_width[:, output]
            ties += [(row, *pair) for pair in estimate.ties(output, self._rounding(predictions[row], baselines[row]))]
            clipped |= game.clipped
        tied = np.array(ties, dtype=np.int64).reshape(-1, 3)
        return ExplainedRows(
            outputs, responses, predictions, baselines, values, half_widths, tied, clipped, self.model.precision
        )

    def _table_by_sums(self, sums: Sums, rows: pd.DataFrame, responses: Floats, outputs: Ints) -> ExplainedRows:
        """`responses` is rows × outputs. A table cannot leave an exact route halfway, so a mismatch is an error."""
        own, summary = (np.arange(len(rows)), outputs), self._summary
        predictions, baselines = sums.on_scale(rows, responses)[own], summary.baseline[outputs]
        values = np.empty((len(rows), len(self.players)), order="F")  # as the passes write them
        for output in np.unique(outputs):
            members = outputs == output
            values[members] = sums.values(rows if members.all() else rows[members], summary, output)
        adds_up = sums.adds_up(values, predictions, summary, outputs)
        if not adds_up.all():
            error = ModelError(
                f"The exact shortcut for model '{self.model.name}' differs from the model's own predictions. "
                "Set shapley.shortcuts to false, so that the model itself is called.",
                ("shapley", "shortcuts"),
            )
            error.row = rows.iloc[[int(adds_up.argmin())]]
            raise error
        tied = np.array(exact_ties(values, self._rounding(predictions, baselines)), dtype=np.int64).reshape(-1, 3)
        half_widths = np.zeros_like(values)
        return ExplainedRows(
            outputs, responses[own], predictions, baselines, values, half_widths, tied, False, self.model.precision
        )

    def _instance_alone(self, instance: pd.DataFrame) -> ExplainedInstance:
        solved = self._solve(instance)
        game, effort = solved.game, solved.effort
        return ExplainedInstance(
            method=effort.method,
            route=solved.route,
            effort=effort.in_words(weighted=solved.shares is not None),
            exact=effort.method == "exact" and not self.reference.is_sampled,
            model_rows=game.model_rows,
            clipped=game.clipped,
            outputs=self._attributions(solved.estimate, game.responses[0], game.full, *self._means(game.empty)),
            mean_responses=self._mean_responses(*self._means(game.responses[1:])),
        )

    def _instance_by_sums(self, sums: Sums, instance: pd.DataFrame) -> ExplainedInstance | None:
        summary, responses = self._summary, self.model.predict(instance)
        predictions, values = sums.on_scale(instance, responses), sums.values_by_output(instance, summary)
        if not sums.all_add_up(values, predictions, summary):
            return None
        estimate, no_errors = ShapleyEstimate.exact(values[0]), np.zeros_like(summary.baseline)
        return ExplainedInstance(
            method="exact",
            route=sums.games.route,
            effort="every coalition",
            exact=True,
            model_rows=1 + self.reference.size,
            clipped=sums.scale == "log-odds" and bool((np.abs(predictions) == MAX_LOG_ODDS).any()),
            outputs=self._attributions(estimate, responses[0], predictions[0], summary.baseline, no_errors),
            mean_responses=self._mean_responses(summary.mean_response, no_errors),
        )

    def _means(self, values: Floats) -> tuple[Floats, Floats]:
        """From background × outputs: the reference's estimated means, and their standard errors."""
        weights = self.reference.background_weights
        if weights is None:
            shares, errors = None, standard_error(values, population=self.reference.size)
        else:
            shares, errors = weights.shares, weights.standard_error(values)
        return np.array([mean(column, shares) for column in values.T]), errors

    def _mean_responses(self, means: Floats, errors: Floats) -> dict[str, MeanResponse]:
        by_output = zip(self.model.outputs, means, errors, strict=True)
        return {name: MeanResponse(value=value, error=error) for name, value, error in by_output}

    def _attributions(
        self, estimate: ShapleyEstimate, responses: Floats, predictions: Floats, baselines: Floats, errors: Floats
    ) -> dict[str, Attribution]:
        """The four arrays are by output, and `errors` are the baselines'."""
        players, attributions = list(self.players), {}
        for output, name in enumerate(self.model.outputs):
            rounding = self._rounding(predictions[output], baselines[output])
            values, value_errors = estimate.values[:, output], estimate.error[:, output]
            ordering_errors = np.sqrt(estimate.ordering_variance[:, output])
            is_fragile = estimate.fragile[:, output] & (value_errors > rounding)
            attributions[name] = Attribution(
                prediction=predictions[output],
                response=responses[output],
                baseline=baselines[output],
                baseline_error=errors[output],
                residual=predictions[output] - baselines[output] - values.sum(),
                contributions=contributions_of(
                    players, values, estimate.half_width[:, output], value_errors, ordering_errors
                ),
                ties=[(players[first], players[second]) for first, second in estimate.ties(output, rounding)],
                fragile=[players[player] for player in np.flatnonzero(is_fragile)],
            )
        return attributions

    def _rounding(self, predictions: Any, baselines: Any) -> Any:
        """For numbers or arrays."""
        sizes = np.maximum(np.abs(predictions), np.abs(baselines))
        return rounding_on_scale(self.model.precision, sizes, self.settings.scale)


def _route_by_sums(sums: Sums, seconds: float, model_rows: int) -> Route:
    return Route("sums", f"exact, {sums.games.route}", True, sums.shortcut.margins.packages, seconds, model_rows)


def _route_by_pairs(subject: ModelWithShortcut, first: int, second: int, players: int, settings: Settings) -> Route:
    """For a gap between sets of these sizes: every pair of rows if that is exact and affordable, and else some."""
    shortcut, rows, all_pairs = subject.margin_shortcut, first + second, first * second
    packages, seconds = shortcut.margins.packages if shortcut else (), affordable_seconds(settings.budget)
    if (
        settings.method in ("auto", "exact")
        and all_pairs * players <= _MAX_GAP_CELLS
        and min(first, second) <= _MAX_SINGLE_ROWS
        and _is_always_exact(subject, all_pairs, players, replace(settings, method="auto"))
    ):
        if shortcut:
            return Route("every pair", f"exact, {shortcut.margins.route}", True, packages, seconds, rows)
        return Route("every pair", "exact, model calls", True, setup_model_rows=rows + all_pairs * 2**players)

    most_pairs = min(_MAX_GAP_CELLS // (players * len(subject.model.outputs)), _ENOUGH_SHUFFLES * max(rows, 1_000))
    pair_seconds = _gap_step_seconds(subject, players, settings)
    if pair_seconds:
        pairs = max(min(int(seconds / pair_seconds), most_pairs), _MIN_GAP_PAIRS)
        return Route("some pairs", "paired rows, tree walk", False, packages, pairs * pair_seconds, rows, draws=pairs)
    pair_rows = 2 * max(players - 1, 1)
    pairs = max(min(settings.budget // pair_rows, most_pairs), _MIN_GAP_PAIRS)
    return Route("some pairs", "paired rows, model calls", setup_model_rows=rows + pairs * pair_rows, draws=pairs)


def _gap_step_seconds(subject: ModelWithShortcut, players: int, settings: Settings) -> float | None:
    """Nominal, for a pair of rows whose orderings are read off the trees; None where the model must be called."""
    shortcut = subject.margin_shortcut
    seconds = shortcut.step_seconds(players) if shortcut and settings.method in ("auto", "exact") else None
    return sum(seconds) if seconds else None


def _is_always_exact(subject: ModelWithShortcut, background: int, players: int, settings: Settings) -> bool:
    """Whether even a row that differs from every background row in every player would get exact values."""
    if settings.method != "auto":
        return settings.method == "exact"
    shortcut = subject.margin_shortcut
    if shortcut:
        is_sum = settings.scale != "log-odds" and shortcut.slope(settings.scale) is not None
        seconds = background * shortcut.margins.row_seconds if is_sum else shortcut.table_seconds(background, players)
        if seconds is not None and seconds <= affordable_seconds(settings.budget):
            return True
    return fits_exactly(np.ones((background, players), dtype=bool), settings.budget)
