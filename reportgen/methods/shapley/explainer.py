"""Given a model and a reference, chooses a route once, and explains instances, a table or a gap by it."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats, Ints
from reportgen.core.errors import ModelError
from reportgen.data.table import stack, with_columns
from reportgen.methods.scale import MAX_LOG_ODDS, is_clipped, on_scale, rounding_on_scale
from reportgen.methods.shapley import effort, gap
from reportgen.methods.shapley.effort import Effort, Settings, affordable_seconds, choose_effort, solve_game
from reportgen.methods.shapley.estimate import MIN_PAIRS, ShapleyEstimate, exact_ties, from_rows
from reportgen.methods.shapley.game import Players, RowContrast, columns_of, in_batches
from reportgen.methods.shapley.rows import ExplainedRows, contributions_of
from reportgen.methods.shapley.shortcuts import MarginShortcut, ModelWithShortcut
from reportgen.methods.shapley.sums import ReferenceSummary, Sums
from reportgen.models.model import Model
from reportgen.schema.base import Prediction, Record
from reportgen.schema.explanations import Attribution, Computation
from reportgen.stats.means import mean, standard_error
from reportgen.stats.sampling import BackgroundWeights, draw_by_weight, sample, stream

Means = list[tuple[float, float]]  # by output: the reference's estimated mean, and its standard error

_TRIED_ROWS = 3
_ROW_OVERHEAD_SECONDS = 5e-3  # for the frames and the estimate of a row that is explained on its own
_QUICK_SECONDS = 0.1  # an instance that surely takes less needs no plan of its own
_MAX_SETUP_SECONDS = 120  # for summarising a reference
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

    kind: Literal["sums", "row by row", "own draws", "every pair", "some pairs"] = "row by row"
    description: str = ""
    exact: bool = False  # for every row, against the whole reference
    packages: tuple[str, ...] = ()  # the optional ones that it needs
    setup_seconds: float = 0.0
    setup_model_rows: int = 0
    seconds_a_row: float = 0.0
    model_rows_a_row: int = 0
    draws: int = 0  # the background rows that each row draws for itself, or the most pairs that a gap may take


class OutputValues(Attribution):
    # On the log scale alone: see `Explanation`.
    mean_response: Prediction | None = None
    mean_response_error: Prediction = 0.0


class ExplainedInstance(Computation):
    outputs: dict[str, OutputValues]


class ExplainedInstances(Record):
    instances: list[ExplainedInstance]
    used_whole_reference: bool


@dataclass(frozen=True, eq=False)
class Explainer:
    """The `for_` methods give one with a route, and hold every choice of one. It can be a task's argument."""

    subject: ModelWithShortcut
    reference: TableReference
    players: Players
    settings: Settings
    route: Route = field(default_factory=Route)
    sums: Sums | None = field(default=None, compare=False)  # for the route of that kind
    planned: Effort | None = field(default=None, compare=False)  # see `for_instance`

    @property
    def model(self) -> Model:
        return self.subject.model

    @property
    def shortcut(self) -> MarginShortcut | None:
        """None too where the settings name a sampling engine."""
        return self.subject.margin_shortcut if self.settings.method in ("auto", "exact") else None

    @property
    def background_rows(self) -> int:
        """How many rows each row is measured against."""
        return self.reference.size if self.sums else self.route.draws or len(self.reference.background)

    @property
    def setup_seconds(self) -> float:
        """Nominal, with the model's calls."""
        return self.route.setup_seconds + self.route.setup_model_rows * effort.MODEL_ROW_SECONDS

    @property
    def seconds_a_row(self) -> float:
        """Nominal, with the model's calls."""
        return self.route.seconds_a_row + max(self.route.model_rows_a_row, 1) * effort.MODEL_ROW_SECONDS

    @property
    def chunk_rows(self) -> int:
        """As many as take a moment and little memory. A power of two, as the engines' own blocks of rows are."""
        cells_a_row = len(self.players) * len(self.model.outputs)
        most = max(1, min(_CHUNK_SECONDS / self.seconds_a_row, _CHUNK_CELLS / cells_a_row))
        return int(2 ** math.floor(math.log2(most)))

    # Choosing a route

    def for_instances(self, rows: int = 1, *, may_summarise: bool = True) -> Self:
        """By sums if that is the quickest for this many `rows`. Else row by row, against all rows if that is cheap."""
        if may_summarise and (by_sums := self._by_sums(rows)):
            return by_sums
        shortcut, reference, settings = self.shortcut, self.reference, self.settings
        if shortcut and shortcut.has_trees and reference.is_sampled and reference.may_use_whole:
            pairs = effort.affordable_step_pairs(shortcut, reference.size, len(self.players), settings.budget)
            # Where only a joint feature keeps a sum from its summary, the walk gives the same exact values.
            is_walked_sum = shortcut.slope(settings.scale) is not None and not shortcut.is_separable(self.players)
            can_walk = reference.size * shortcut.margins.row_seconds <= affordable_seconds(settings.budget) / 2
            if (settings.method == "auto" and pairs >= MIN_PAIRS) or (is_walked_sum and can_walk):
                reference = reference.unsampled
        return replace(self, reference=reference.background_only())

    def for_instance(self, row: pd.DataFrame) -> Self:
        """After `for_instances`: for this row alone, with its cost in the route. Its task takes over the effort."""
        if self.sums:
            return self
        shortcut, rows = self.shortcut, len(self.reference.background)
        if shortcut and (most := shortcut.most_seconds(rows, len(self.players), self.settings.scale)) <= _QUICK_SECONDS:
            return replace(self, route=_route_of(Effort("exact", rows + 1, shortcut=shortcut, seconds=most)))
        planned = self._effort(self._contrast(row))
        return replace(self, route=_route_of(planned), planned=planned)

    def for_table(self, tried: pd.DataFrame, rows: int) -> Self:
        """For a table of this many `rows`. `tried` are one or more of them, and serve only to estimate the time."""
        chosen = self.for_instances(rows)
        if chosen.sums:
            return chosen
        efforts = [chosen._effort(chosen._contrast(tried.iloc[[row]])) for row in range(min(len(tried), _TRIED_ROWS))]
        route = replace(
            _route_of(max(efforts, key=lambda each: each.method != "exact")),
            exact=not chosen.reference.is_sampled and self._is_always_exact(self.reference.size, self.settings.method),
            seconds_a_row=_ROW_OVERHEAD_SECONDS + float(np.mean([each.seconds for each in efforts])),
            model_rows_a_row=int(np.mean([1 if each.shortcut else each.model_rows for each in efforts])),
        )
        return replace(chosen, route=route)

    def for_own_draws(self, draws: int) -> Self:
        """For a mean over a table's rows. Each draws its own background, so that no one draw's luck shifts them all."""
        draws = min(draws, self.reference.size)
        budget = effort.least_budget(draws, len(self.players))
        route = Route("own draws", "auto", model_rows_a_row=budget, draws=draws)
        return replace(self, settings=replace(self.settings, method="auto", budget=budget), route=route)

    def for_gap(self, rows: int) -> Self:
        """For the gap between a set of this many `rows` and the whole reference."""
        both = rows + self.reference.size
        by_sums = self._summed(max(rows, self.reference.size), gap.VARIANCE_ROWS)
        if by_sums is None:
            return replace(self, route=self._route_by_pairs(rows, self.reference.size), sums=None)
        seconds = 2 * by_sums.route.setup_seconds + min(both, 2 * gap.VARIANCE_ROWS) * by_sums.route.seconds_a_row
        return replace(by_sums, route=replace(by_sums.route, setup_seconds=seconds, setup_model_rows=both))

    def is_quicker_on_log_odds(self) -> bool:
        """Whether log-odds would be exact and quick, where these probabilities are not."""
        if self.sums or self.settings.scale != "prediction" or not self.model.probabilities:
            return False
        return replace(self, settings=replace(self.settings, scale="log-odds"))._by_sums(1) is not None

    def _summed(self, reference_rows: int, rows: int) -> Self | None:
        """None unless the values are a sum's, and summarising the reference takes neither too much time nor memory."""
        shortcut, scale = self.shortcut, self.settings.scale
        if shortcut is None or (slope := shortcut.sum_slope(self.players, scale)) is None:
            return None
        sums, packages = Sums(shortcut, self.players, scale, slope), shortcut.margins.packages
        setup_seconds, a_row = sums.games.cost(reference_rows, rows)
        route = Route("sums", f"exact, {sums.games.route}", True, packages, setup_seconds, reference_rows, a_row, 1)
        return replace(self, route=route, sums=sums) if setup_seconds <= _MAX_SETUP_SECONDS else None

    def _by_sums(self, rows: int) -> Self | None:
        """None too where log-odds are clipped in the background, or where the walk gives the same values sooner."""
        reference, scale = self.reference, self.settings.scale
        summed = self._summed(reference.size, rows) if reference.may_use_whole or not reference.is_sampled else None
        if summed and scale == "log-odds":
            log_odds = on_scale(self.subject.predict_background(reference.background), scale)
            return None if is_clipped(log_odds, scale) else summed
        if summed and self.shortcut and not reference.is_sampled:
            walk_seconds = reference.size * self.shortcut.margins.row_seconds
            saved = rows * (walk_seconds + _ROW_OVERHEAD_SECONDS - summed.route.seconds_a_row)
            if saved < summed.route.setup_seconds and walk_seconds <= affordable_seconds(self.settings.budget):
                return None
        return summed

    def _route_by_pairs(self, first: int, second: int) -> Route:
        """For a gap between sets of these sizes: every pair of rows if that is exact and affordable, and else some."""
        shortcut, players, rows, all_pairs = self.shortcut, len(self.players), first + second, first * second
        packages, seconds = shortcut.margins.packages if shortcut else (), affordable_seconds(self.settings.budget)
        is_small = all_pairs * players <= _MAX_GAP_CELLS and min(first, second) <= _MAX_SINGLE_ROWS
        if self.settings.method in ("auto", "exact") and is_small and self._is_always_exact(all_pairs, "auto"):
            if shortcut:
                return Route("every pair", f"exact, {shortcut.margins.route}", True, packages, seconds, rows)
            return Route("every pair", "exact, model calls", True, setup_model_rows=rows + all_pairs * 2**players)

        most_pairs = min(_MAX_GAP_CELLS // (players * len(self.model.outputs)), _ENOUGH_SHUFFLES * max(rows, 1_000))
        if shortcut and shortcut.has_trees:
            a_pair = sum(shortcut.step_seconds(players))
            pairs = max(min(int(seconds / a_pair), most_pairs), _MIN_GAP_PAIRS)
            return Route("some pairs", "paired rows, tree walk", False, packages, pairs * a_pair, rows, draws=pairs)
        pair_rows = 2 * max(players - 1, 1)
        pairs = max(min(self.settings.budget // pair_rows, most_pairs), _MIN_GAP_PAIRS)
        return Route("some pairs", "paired rows, model calls", setup_model_rows=rows + pairs * pair_rows, draws=pairs)

    def _is_always_exact(self, background: int, method: str) -> bool:
        """Whether even a row that differs from every background row in every player would get exact values."""
        if method != "auto":
            return method == "exact"
        shortcut, players, budget = self.shortcut, len(self.players), self.settings.budget
        if shortcut and shortcut.most_seconds(background, players, self.settings.scale) <= affordable_seconds(budget):
            return True
        return effort.fits_exactly(np.ones((background, players), dtype=bool), budget)

    def _contrast(self, row: pd.DataFrame) -> RowContrast:
        return RowContrast.of(row, self.reference.background, self.players)

    def _effort(self, contrast: RowContrast) -> Effort:
        weighted, sampled = self.reference.background_weights is not None, self.reference.is_sampled
        return choose_effort(contrast, self.settings, self.shortcut, weighted=weighted, sampled=sampled)

    # Following it

    def prepared(self, run_all: Callable[[list[Callable[[], ReferenceSummary]]], Iterable[Any]]) -> Self:
        """The same, with the reference summarised, and light to send. `run_all` may run the calls anywhere."""
        sums, reference = self.sums, self.reference
        if sums is None:
            return self
        if self._summary_key not in reference.summaries:
            parts = run_all(sums.steps(reference.whole, reference.whole_weights))
            reference.summaries[self._summary_key] = reduce(sums.merge, parts)
        return replace(self, reference=reference.background_only())

    @property
    def _summary_key(self) -> tuple[Any, ...]:
        return self.subject, self.settings.scale, *self.players.items()

    def _summary(self) -> ReferenceSummary:
        return self.prepared(lambda steps: (step() for step in steps)).reference.summaries[self._summary_key]

    def explain_instances(self, instances: list[pd.DataFrame]) -> ExplainedInstances:
        """For every output. If any values from sums fail to add up, all are found one by one against the background."""
        if self.sums:
            explained = list(filter(None, (self._instance_by_sums(self.sums, instance) for instance in instances)))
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
        one_by_one = (self._solve(rows.iloc[[row]]) for row in range(len(rows)))
        solutions = self._solve_against_own_draws(rows, responses) if self.route.draws else one_by_one
        own_responses, predictions, baselines = np.empty((3, len(rows)))
        values, half_widths = np.empty((2, len(rows), len(self.players)))
        ties, clipped = [], False
        for row, ((game, shares, estimate, *_), place) in enumerate(zip(solutions, outputs, strict=True)):
            own_responses[row], predictions[row] = game.responses[0, place], game.full[place]
            baselines[row] = mean(game.empty[:, place], shares)
            values[row], half_widths[row] = estimate.values[:, place] + 0.0, estimate.half_width[:, place]
            ties += [(row, *pair) for pair in estimate.ties(place, self._rounding(predictions[row], baselines[row]))]
            clipped |= game.clipped
        tied = np.array(ties, dtype=np.int64).reshape(-1, 3)
        return ExplainedRows(
            outputs, own_responses, predictions, baselines, values, half_widths, tied, clipped, self.model.precision
        )

    def explain_gap(self, rows: TableReference) -> gap.ExplainedGap:
        """The mean prediction of these rows less the reference's, for every output."""
        players, settings, shortcut = self.players, self.settings, self.shortcut
        own, other = (
            gap.RowSet.of(self.model, part.whole, part.whole_weights, settings.scale) for part in (rows, self.reference)
        )
        # The sets are taken in an order of their own, so that swapping them changes only the signs.
        sets = sorted([own, other], key=lambda part: (len(part.rows), part.shares @ part.predictions[:, -1]))
        if self.sums:
            solved = gap.by_sums(self.sums, sets, settings.seed)
        elif self.route.kind == "every pair":
            solved = gap.by_every_pair(self.subject, sets, players, settings.scale)
        else:
            trees = shortcut if shortcut and shortcut.has_trees else None
            solved = gap.by_some_pairs(self.model, trees, sets, players, settings, self.route.draws)
        if solved is None:
            return replace(self, subject=ModelWithShortcut(self.model)).for_gap(rows.size).explain_gap(rows)
        solved = solved if sets[0] is own else solved.swapped()
        return solved.recorded(self.model.outputs, players, self.route.description)

    def _solve(self, row: pd.DataFrame) -> effort.SolvedGame:
        reference, contrast = self.reference, self._contrast(row)
        planned = self.planned or self._effort(contrast)
        # The row is predicted alone, so that its number cannot depend on its company.
        responses = [self.model.predict(contrast.rows.iloc[:1]), self.subject.predict_background(reference.background)]
        game = self.subject.game(contrast, self.settings.scale, np.concatenate(responses))
        return solve_game(game, planned, reference.size, self.settings, reference.background_weights, intervals=True)

    def _solve_against_own_draws(self, rows: pd.DataFrame, responses: Floats) -> Iterator[effort.SolvedGame]:
        """The estimates take each draw for the whole reference. Its error shows in the spread between the rows."""
        pool, settings, draws = self.reference, self.settings, self.route.draws
        responses = np.concatenate([responses, in_batches(self.model.predict, pool.whole)])
        both = stack([with_columns(part, columns_of(self.players)) for part in (rows, pool.whole)])
        contrast_at = self.subject.contrasts_among(both, self.players)
        for row in range(len(rows)):
            seed = settings.seed, "population background", row
            if pool.whole_weights is None:
                drawn, weights = sample(pool.size, draws, *seed), None
            else:
                drawn, weights = draw_by_weight(pool.whole_weights, draws, stream(*seed))
                weights = BackgroundWeights.whole(weights.shares)
            positions = np.append(row, len(rows) + drawn)
            game = self.subject.game(contrast_at(positions), settings.scale, responses[positions])
            planned = choose_effort(game.contrast, settings, self.shortcut, weighted=False, sampled=False)
            yield solve_game(game, planned, len(drawn), settings, weights, intervals=False)

    def _table_by_sums(self, sums: Sums, rows: pd.DataFrame, responses: Floats, outputs: Ints) -> ExplainedRows:
        """`responses` is rows × outputs. A table cannot leave an exact route halfway, so a mismatch is an error."""
        own, summary = (np.arange(len(rows)), outputs), self._summary()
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
        game, shares, estimate, spent, route = self._solve(instance)
        averages = self._means(game.responses[1:]) if self.settings.scale == "log" else []
        return ExplainedInstance(
            method=spent.method,
            route=route,
            effort=spent.in_words(weighted=shares is not None),
            exact=spent.method == "exact" and not self.reference.is_sampled,
            model_rows=game.model_rows,
            clipped=game.clipped,
            outputs=self._by_output(estimate, game.responses[0], game.full, self._means(game.empty), averages),
        )

    def _instance_by_sums(self, sums: Sums, instance: pd.DataFrame) -> ExplainedInstance | None:
        summary, responses = self._summary(), self.model.predict(instance)
        predictions, values = sums.on_scale(instance, responses), sums.values_by_output(instance, summary)
        if not sums.adds_up(values, predictions, summary).all():
            return None
        baselines = [(baseline, 0.0) for baseline in summary.baseline]
        averages = [(average, 0.0) for average in summary.mean_response] if sums.scale == "log" else []
        return ExplainedInstance(
            method="exact",
            route=sums.games.route,
            effort="every coalition",
            exact=True,
            model_rows=1 + self.reference.size,
            clipped=sums.scale == "log-odds" and bool((np.abs(predictions) == MAX_LOG_ODDS).any()),
            outputs=self._by_output(from_rows(values, 1), responses[0], predictions[0], baselines, averages),
        )

    def _means(self, values: Floats) -> Means:
        """From background × outputs."""
        weights = self.reference.background_weights
        if weights is None:
            shares, errors = None, standard_error(values, population=self.reference.size)
        else:
            shares, errors = weights.shares, weights.standard_error(values)
        return [(float(mean(column, shares)), error) for column, error in zip(values.T, errors, strict=True)]

    def _by_output(
        self, estimate: ShapleyEstimate, responses: Floats, predictions: Floats, baselines: Means, averages: Means
    ) -> dict[str, OutputValues]:
        """`averages` are the reference's mean responses, which only the log scale has."""
        players, by_output = list(self.players), {}
        for output, name in enumerate(self.model.outputs):
            baseline, baseline_error = baselines[output]
            average, average_error = averages[output] if averages else (None, 0.0)
            rounding = self._rounding(predictions[output], baseline)
            values, errors = estimate.values[:, output], estimate.error[:, output]
            widths, ordering_errors = estimate.half_width[:, output], np.sqrt(estimate.ordering_variance[:, output])
            is_fragile = estimate.fragile[:, output] & (errors > rounding)
            by_output[name] = OutputValues(
                prediction=predictions[output],
                response=responses[output],
                baseline=baseline,
                baseline_error=baseline_error,
                residual=predictions[output] - baseline - values.sum(),
                contributions=contributions_of(players, values, widths, errors, ordering_errors),
                ties=[(players[first], players[second]) for first, second in estimate.ties(output, rounding)],
                fragile=[players[player] for player in np.flatnonzero(is_fragile)],
                mean_response=average,
                mean_response_error=average_error,
            )
        return by_output

    def _rounding(self, predictions: Any, baselines: Any) -> Any:
        """For numbers or arrays."""
        sizes = np.maximum(np.abs(predictions), np.abs(baselines))
        return rounding_on_scale(self.model.precision, sizes, self.settings.scale)


def _route_of(planned: Effort) -> Route:
    route = Route(description=planned.method, seconds_a_row=planned.seconds, model_rows_a_row=planned.model_rows)
    if planned.shortcut is None:
        return route
    margins = planned.shortcut.margins
    return replace(route, description=f"{planned.method}, {margins.route}", packages=margins.packages)
