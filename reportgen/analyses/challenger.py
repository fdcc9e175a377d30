"""What would change if another model took the first one's place."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from reportgen.analyses.evaluation import actual_outcomes, seen_in_training, select_counted, with_target
from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import InputError, Key
from reportgen.data.table import consolidate
from reportgen.engine.tasks import Cost, Deferred
from reportgen.methods.calibration import Actuals
from reportgen.methods.scale import on_scale
from reportgen.methods.shapley.explainer import Explainer, TableReference
from reportgen.planner.context import Context, includes, plan_comparison
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.schema.base import Estimate, PredictionEstimate, Record, rounding_error
from reportgen.schema.fields import ComparisonSpec
from reportgen.schema.performance import (
    LEAST_GROUP,
    ActualOutcome,
    ChallengerGroup,
    ChallengerResult,
    CompareChallenger,
    Departures,
    Drivers,
    FeatureDifference,
    GroupName,
    Judged,
    Sizes,
    Swaps,
)
from reportgen.schema.records import Decision, Grade
from reportgen.stats import means
from reportgen.stats.bins import grade_codes
from reportgen.stats.influence import Statistic, estimate_fields, unpaired_interval, weighted_mean, weighted_share
from reportgen.stats.sampling import sample

_EXTREME_SHARE = 0.05
_AGREEING = ("both_adverse", "neither_adverse")

_MOST_EXACT_ROWS = 1_000  # of a group
_SAMPLED_ROWS = 100  # of a group, where exact values would take too long
_EXACT_SECONDS = 5.0  # nominal, for one model
_NOMINAL_ROW_SECONDS = 2e-6
_BACKGROUND = 30  # reference rows that each sampled row draws for itself
_POOL = 10_000  # that those are drawn from


@plan_comparison.register
def _plan_challenger(entry: CompareChallenger, context: Context, key: Key) -> Iterator[Deferred[ChallengerResult]]:
    challengers = _challengers(entry, context)
    if not challengers:
        raise InputError(f"this needs a second model, to set against '{context.study.audited.name}'.", key)
    for challenger in challengers:
        yield _plan_section(context, challenger, entry.sample, context.output_for(entry, key), key)


@includes.register
def _challenger_includes(entry: CompareChallenger, needed: ComparisonSpec, context: Context) -> bool:
    if not isinstance(needed, CompareChallenger) or needed.sample != entry.sample:
        return False
    return set(_challengers(needed, context)) <= set(_challengers(entry, context))


def _challengers(entry: CompareChallenger, context: Context) -> list[str]:
    """By default, it passes over one that has a scale of its own and no cutoff on it."""
    study = context.study
    named = dict.fromkeys(entry.models or study.models)
    names = [name for name in named if name != study.audited.name]
    comparable = [name for name in names if not study.has_own_scale(name) or study.decision_of(name)]
    return names if entry.models or not comparable else comparable


def _plan_section(
    context: Context, challenger: str, sample: str | None, output: str, key: Key
) -> Deferred[ChallengerResult]:
    study = context.study
    if study.has_own_scale(challenger) and study.decision_of(challenger) is None:
        raise InputError(
            f"'{challenger}' is on another scale than '{study.audited.name}', so only their decisions can be compared. "
            f"Give decision.cutoff and models.{challenger}.cutoff, or compare their performance.",
            key,
        )
    selected = study.with_scores([study.audited.name, challenger], select_counted(study, sample, key))
    pair = _pair(study, (study.audited.name, challenger), selected, output)
    hindsight, judged = _hindsight(study, pair, selected, output)
    call = partial(measure_departures, pair, hindsight, study.grades_of(challenger))
    task = context.tasks.add("swaps", challenger, Cost("from predictions"), call)
    departing: dict[GroupName, Ints] = {
        name: np.flatnonzero(rows)
        for name, rows in pair.groups().items()
        if name not in _AGREEING and rows.sum() >= LEAST_GROUP
    }
    drivers = _plan_drivers(context, pair, selected, departing, output)
    return lambda: ChallengerResult(
        models=list(pair.names),
        output=output,
        model=challenger,
        sample=sample,
        judged=judged,
        drivers=drivers(),
        **dict(task.result()),
    )


@dataclass(frozen=True, eq=False)
class Rivals:
    """Two models on the same rows. Every array has the shape (rows,)."""

    names: tuple[str, str]  # the first model and the challenger
    first: Floats  # on the prediction scale
    challenger: Floats
    # On the explained scale, and exactly 0 where only rounding parts the two. None if their scales differ.
    differences: Floats | None
    weights: Floats
    decision: Decision | None
    challenger_decision: Decision | None

    def groups(self) -> dict[GroupName, Bools]:
        if self.decision is None or self.challenger_decision is None:
            assert self.differences is not None
            return {"higher": self._largest(self.differences), "lower": self._largest(-self.differences)}
        first, challenger = self.decision.is_adverse(self.first), self.challenger_decision.is_adverse(self.challenger)
        return {
            "to_adverse": challenger & ~first,
            "from_adverse": first & ~challenger,
            "both_adverse": first & challenger,
            "neither_adverse": ~first & ~challenger,
        }

    @staticmethod
    def _largest(differences: Floats) -> Bools:
        """Those above 0 among the largest twentieth, or among the largest 30 of a small table."""
        count = min(max(math.ceil(_EXTREME_SHARE * len(differences)), LEAST_GROUP), len(differences))
        threshold = np.sort(differences)[-count]
        # Differences that are equal but for rounding go together.
        return np.asarray((differences >= threshold * (1 - 1e-9)) & (differences > 0))


def _pair(study: Study, names: tuple[str, str], selected: Selected, output: str) -> Rivals:
    def responses(name: str) -> Floats:
        return study.predictions_for(name, selected)[:, study.models[name].outputs.index(output)].copy()

    def explained(name: str, values: Floats) -> Floats:
        scale, features = study.spec.output.scale, study.features
        return on_scale(values, scale, model_name=name, row_at=lambda row: selected.frame.iloc[[row]][features])

    first, challenger = responses(names[0]), responses(names[1])
    differences = None
    if not study.has_own_scale(names[1]):
        differences = explained(names[1], challenger) - explained(names[0], first)
        relative_rounding = rounding_error(max(study.models[name].precision for name in names), 1)
        differences[np.isclose(challenger, first, rtol=relative_rounding, atol=0)] = 0
    return Rivals(
        names=names,
        first=first,
        challenger=challenger,
        differences=differences,
        weights=np.ones(len(first)) if selected.weights is None else selected.weights,
        decision=study.decision_of(names[0]),
        challenger_decision=study.decision_of(names[1]),
    )


@dataclass(frozen=True, eq=False)
class Hindsight:
    outcomes: Actuals  # of the judged rows alone
    judged: Bools  # which of the pair's rows those are
    names_winner: bool  # False on training rows, and for scores, which actual values cannot be set against


def _hindsight(study: Study, pair: Rivals, selected: Selected, output: str) -> tuple[Hindsight | None, Judged | None]:
    """Who was right is judged on the rows that neither model was trained on, if there are enough of them."""
    rows, models = with_target(study, pair.names, selected), [study.models[name] for name in pair.names]
    if rows is None:
        return None, None
    seen = [seen_in_training(study, model, selected) for model in models]
    unseen = rows.copy()
    for mask in seen:
        if mask is not None:
            unseen &= ~mask
    leaves_out_training = LEAST_GROUP <= unseen.sum() < rows.sum()
    if leaves_out_training:
        rows = unseen
    judged = Judged(
        rows=int(rows.sum()),
        held_out=bool(leaves_out_training),
        trained_rows=int((rows & ~unseen).sum()),
        unknown_training=[model.name for model, mask in zip(models, seen, strict=True) if mask is None],
    )

    outcomes = actual_outcomes(study, models[0], selected.at(rows), output)
    # A mean of what happened says nothing for or against a quantile.
    predicts_means = not any(each.scores or each.quantile or each.expectile for each in models)
    return Hindsight(outcomes, rows, names_winner=predicts_means and not judged.trained_rows), judged


def measure_departures(pair: Rivals, hindsight: Hindsight | None, grades: Sequence[Grade] = ()) -> Departures:
    """The size of each group, what happened in it, and how far apart the two models are."""
    members, groups, actuals = pair.groups(), [], {}
    for name, rows in members.items():
        outcome = None
        if hindsight is not None and (rows & hindsight.judged).sum() >= LEAST_GROUP:
            actuals[name] = hindsight.outcomes.mean(np.flatnonzero(rows[hindsight.judged]))
            outcome = _outcome(pair, name, rows & hindsight.judged, actuals[name], hindsight.names_winner)
        share = pair.weights[rows].sum() / pair.weights.sum()
        groups.append(ChallengerGroup(name=name, rows=int(rows.sum()), share=share, outcome=outcome))

    swaps = advantage = None
    if pair.decision is not None:
        to_adverse, from_adverse = members["to_adverse"], members["from_adverse"]
        swapped = weighted_share((to_adverse | from_adverse).astype(float), pair.weights)
        swaps = Swaps(
            to_adverse=int(to_adverse.sum()),
            from_adverse=int(from_adverse.sum()),
            share=Estimate(**estimate_fields(swapped)),
        )
    if "to_adverse" in actuals and "from_adverse" in actuals:
        low, high = unpaired_interval(actuals["to_adverse"], actuals["from_adverse"])
        value = actuals["to_adverse"].value - actuals["from_adverse"].value
        advantage = PredictionEstimate(value=value, low=low, high=high)
    return Departures(
        rows=len(pair.weights),
        swaps=swaps,
        sizes=_sizes(pair),
        groups=groups,
        swap_advantage=advantage,
        grade_moves=_grade_moves(pair, grades) if grades else [],
    )


def _grade_moves(pair: Rivals, grades: Sequence[Grade]) -> list[list[int]]:
    starts, size = [grade.start for grade in grades], len(grades)
    cells = grade_codes(pair.first, starts) * size + grade_codes(pair.challenger, starts)
    moves: list[list[int]] = np.bincount(cells, minlength=size**2).reshape(size, size).tolist()
    return moves


def _sizes(pair: Rivals) -> Sizes | None:
    if pair.differences is None:
        return None
    median, high = means.quantiles(np.abs(pair.differences), [0.5, 0.95], pair.weights)
    mean = PredictionEstimate(**estimate_fields(weighted_mean(pair.differences, pair.weights)))
    return Sizes(mean=mean, median_absolute=median, high_absolute=high)


def _outcome(pair: Rivals, name: GroupName, rows: Bools, statistic: Statistic, names_winner: bool) -> ActualOutcome:
    actual = PredictionEstimate(**estimate_fields(statistic))
    first = float(np.average(pair.first[rows], weights=pair.weights[rows]))
    challenger = float(np.average(pair.challenger[rows], weights=pair.weights[rows]))
    divide = (first + challenger) / 2 if pair.decision is None else pair.decision.cutoff
    borne_out = None
    if names_winner and name not in _AGREEING and not actual.covers(divide):
        sides_with_challenger = (actual.value > divide) == (challenger > first)
        borne_out = pair.names[1] if sides_with_challenger else pair.names[0]
    return ActualOutcome(rows=int(rows.sum()), actual=actual, first=first, challenger=challenger, borne_out=borne_out)


def _plan_drivers(
    context: Context, pair: Rivals, selected: Selected, groups: dict[GroupName, Ints], output: str
) -> Callable[[], list[Drivers]]:
    """Both models explain the same rows: all of a group's if that is quick, and else a sample."""
    study, explanations, seed = context.study, context.explanations, context.study.spec.seed
    if not groups or (gaps := pair.differences) is None or not set(pair.names) <= set(study.explained):
        return list

    def draw(most: int) -> tuple[dict[GroupName, Ints], pd.DataFrame]:
        """Some positions in each group, and those rows, one group after another."""
        own = {name: rows[sample(len(rows), most, seed, "challenger", name)] for name, rows in groups.items()}
        return own, consolidate(selected.at(np.concatenate(list(own.values()))).frame, study.features)

    drawn, rows = draw(_MOST_EXACT_ROWS)
    arguments = explanations.table_reference(), study.players, explanations.settings, rows, len(rows)
    explainers = [Explainer.for_table(explanations.subjects[name], *arguments) for name in pair.names]
    is_exact = all(_is_quick_and_exact(explainer, len(rows)) for explainer in explainers)
    if not is_exact:
        drawn, rows = draw(_SAMPLED_ROWS)
        explainers = [_for_sampled_rows(context, name) for name in pair.names]
    tasks = []
    for name, explainer in zip(pair.names, explainers, strict=True):
        call = partial(explain_rows, explainer, rows, output)
        tasks.append(context.add_explaining("challenger", f"{name}, {len(rows)} rows", explainer, len(rows), call))

    def drivers(name: GroupName, differences: Floats) -> Drivers:
        positions, weights = drawn[name], pair.weights[drawn[name]]
        baselines = weighted_mean(gaps[positions] - differences.sum(axis=1), weights)
        return Drivers(
            group=name,
            rows=len(positions),
            exact=is_exact and len(positions) == len(groups[name]),
            contributions=[
                FeatureDifference(feature=player, **estimate_fields(weighted_mean(own, weights)))
                for player, own in zip(study.players, differences.T, strict=True)
            ],
            baselines=PredictionEstimate(**estimate_fields(baselines)),
            total=float(np.average(gaps[positions], weights=weights)),
        )

    def finish() -> list[Drivers]:
        first, challenger = (np.array(task.result().values) for task in tasks)
        starts = np.cumsum([len(positions) for positions in drawn.values()])[:-1]
        return list(map(drivers, drawn, np.split(challenger - first, starts)))

    return finish


def _is_quick_and_exact(explainer: Explainer, rows: int) -> bool:
    route = explainer.route
    seconds = route.setup_seconds + rows * (route.seconds_a_row + route.model_rows_a_row * _NOMINAL_ROW_SECONDS)
    return route.exact and seconds <= _EXACT_SECONDS


def _for_sampled_rows(context: Context, model: str) -> Explainer:
    """Each row has its own draw of the reference, so that the spread between the rows holds that error too."""
    study, explanations = context.study, context.explanations
    reference, settings = explanations.table_reference(), explanations.settings
    pooled = sample(reference.size, _POOL, settings.seed, "challenger pool")
    weights = None if reference.whole_weights is None else reference.whole_weights[pooled]
    pool = TableReference.of(consolidate(reference.whole.iloc[pooled], study.features), weights)
    return Explainer.for_own_draws(explanations.subjects[model], pool, study.players, settings, _BACKGROUND)


class RowValues(Record):
    values: list[list[float]]  # rows × players


def explain_rows(explainer: Explainer, rows: pd.DataFrame, output: str) -> RowValues:
    return RowValues(values=explainer.explain_table(rows, output).values.tolist())
