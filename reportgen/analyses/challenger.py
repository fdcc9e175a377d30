"""What would change if another model took the first one's place."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reportgen.analyses.evaluation import outcomes_of, score, select_counted, with_target
from reportgen.analyses.gaps import PredictedRows
from reportgen.core.arrays import Bools, Floats, Ints, Packed
from reportgen.core.errors import InputError, Key
from reportgen.data.table import consolidate
from reportgen.engine.tasks import Deferred
from reportgen.methods.shapley.explainer import Explainer, TableReference
from reportgen.planner.context import Context, plan_comparison
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.schema import performance as records
from reportgen.schema.base import Estimate, PredictionEstimate, rounding_error
from reportgen.schema.gaps import GapPart
from reportgen.schema.performance import LEAST_GROUP, ChallengerResult, CompareChallenger, GroupName
from reportgen.stats.bins import grade_codes
from reportgen.stats.influence import estimate_fields, unpaired_interval, weighted_mean, weighted_share
from reportgen.stats.means import mean, quantiles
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
    """By default, it passes over a model that has a scale of its own and no cutoff on it."""
    study, first = context.study, context.study.audited.name
    names = [name for name in dict.fromkeys(entry.models or study.models) if name != first]
    if not names:
        raise InputError(f"this needs a second model, to set against '{first}'.", key)
    comparable = [name for name in names if not study.has_own_scale(name) or study.decision_of(name)]
    for name in names if entry.models or not comparable else comparable:
        if name not in comparable:
            fact = f"'{name}' is on another scale than '{first}', so only their decisions can be compared."
            advice = f"Give decision.cutoff and models.{name}.cutoff, or compare their performance."
            raise InputError(f"{fact} {advice}", key)
        output = context.output_for(entry, key)
        if context.is_wanted(key, entry.compare, name, entry.sample):
            rows = study.with_scores([first, name], select_counted(study, entry.sample, key))
            yield _plan_section(context, _rivals(study, (first, name), rows, output), entry.sample)


@dataclass(frozen=True, eq=False)
class Rivals:
    """Two models on the same rows. Every array has the shape (rows,)."""

    names: tuple[str, str]  # the first model and the challenger
    output: str
    rows: Selected
    weights: Floats
    first: Floats  # on the prediction scale
    challenger: Floats
    # On the explained scale, and exactly 0 where only rounding parts the two. None if their scales differ.
    differences: Floats | None
    groups: dict[GroupName, Bools]


def _rivals(study: Study, names: tuple[str, str], rows: Selected, output: str) -> Rivals:
    first, challenger = (PredictedRows.of(study, name, output, rows) for name in names)
    differences = challenger.explained - first.explained
    relative_rounding = rounding_error(max(first.precision, challenger.precision), 1)
    differences[np.isclose(challenger.responses, first.responses, rtol=relative_rounding, atol=0)] = 0
    groups: dict[GroupName, Bools]
    if first.adverse is None or challenger.adverse is None:
        groups = {"higher": _largest(differences), "lower": _largest(-differences)}
    else:
        groups = {
            "to_adverse": challenger.adverse & ~first.adverse,
            "from_adverse": first.adverse & ~challenger.adverse,
            "both_adverse": first.adverse & challenger.adverse,
            "neither_adverse": ~first.adverse & ~challenger.adverse,
        }
    weights = np.ones(len(differences)) if first.weights is None else first.weights
    on_one_scale = None if study.has_own_scale(names[1]) else differences
    return Rivals(names, output, rows, weights, first.responses, challenger.responses, on_one_scale, groups)


def _largest(differences: Floats) -> Bools:
    """Those above 0 among the largest twentieth, or among the largest 30 of a small table."""
    count = min(max(math.ceil(_EXTREME_SHARE * len(differences)), LEAST_GROUP), len(differences))
    # Differences that are equal but for rounding go together.
    return np.asarray((differences >= np.sort(differences)[-count] * (1 - 1e-9)) & (differences > 0))


def _plan_section(context: Context, pair: Rivals, sample: str | None) -> Deferred[ChallengerResult]:
    study, name, weights = context.study, pair.names[1], pair.weights
    swaps, sizes, moves = None, None, []
    if "to_adverse" in pair.groups:
        to, from_ = pair.groups["to_adverse"], pair.groups["from_adverse"]
        share = Estimate(**estimate_fields(weighted_share((to | from_).astype(float), weights)))
        swaps = records.Swaps(to_adverse=int(to.sum()), from_adverse=int(from_.sum()), share=share)
    if pair.differences is not None:
        median, high = quantiles(np.abs(pair.differences), [0.5, 0.95], weights)
        average = PredictionEstimate(**estimate_fields(weighted_mean(pair.differences, weights)))
        sizes = records.Sizes(mean=average, median_absolute=median, high_absolute=high)
    if starts := [grade.start for grade in study.grades_of(name)]:
        cells = grade_codes(pair.first, starts) * len(starts) + grade_codes(pair.challenger, starts)
        moves = np.bincount(cells, minlength=len(starts) ** 2).reshape(len(starts), -1).tolist()
    judged, outcomes, advantage = _hindsight(study, pair)
    groups = []
    for group, own in pair.groups.items():
        rows, part = int(own.sum()), weights[own].sum() / weights.sum()
        groups.append(records.ChallengerGroup(name=group, rows=rows, share=part, outcome=outcomes.get(group)))
    drivers = _plan_drivers(context, pair)
    section = partial(ChallengerResult, models=list(pair.names), output=pair.output, model=name, sample=sample)
    section = partial(section, rows=len(weights), swaps=swaps, sizes=sizes, grade_moves=moves)
    return lambda: section(groups=groups, judged=judged, swap_advantage=advantage, drivers=drivers())


def _hindsight(
    study: Study, pair: Rivals
) -> tuple[records.Judged | None, dict[GroupName, records.ActualOutcome], PredictionEstimate | None]:
    """The rows that tell who was right, what happened in each group of them, and what the swaps gain.

    They are those that neither model was trained on, if there are enough of them.
    """
    known, models = with_target(study, pair.names, pair.rows), [study.models[name] for name in pair.names]
    if known is None:
        return None, {}, None
    entries = {model.name: score(study, model, pair.rows.at(known), pair.output) for model in models}
    masks = [entry.seen for entry in entries.values() if entry.seen is not None]
    unseen = ~np.logical_or.reduce([np.zeros(known.sum(), dtype=bool), *masks])
    held_out = bool(LEAST_GROUP <= unseen.sum() < len(unseen))
    kept = unseen | (not held_out)
    unknown = [name for name, entry in entries.items() if entry.seen is None]
    trained = int((kept & ~unseen).sum())
    judged = records.Judged(rows=int(kept.sum()), held_out=held_out, trained_rows=trained, unknown_training=unknown)

    # A mean of what happened says nothing for or against a score or a quantile.
    names_winner = not trained and not any(model.scores or model.quantile or model.expectile for model in models)
    happened, _ = outcomes_of(entries[pair.names[0]].scored.at(kept))
    positions, decision = np.flatnonzero(known)[kept], study.spec.decision
    actuals, outcomes = {}, {}
    for name, members in pair.groups.items():
        if len(own := np.flatnonzero(members[positions])) < LEAST_GROUP:
            continue
        actuals[name], rows = happened.mean(own), positions[own]
        actual, borne_out = PredictionEstimate(**estimate_fields(actuals[name])), None
        first, challenger = (float(mean(side[rows], pair.weights[rows])) for side in (pair.first, pair.challenger))
        divide = (first + challenger) / 2 if decision is None else decision.cutoff
        if names_winner and name not in _AGREEING and not actual.covers(divide):
            borne_out = pair.names[1] if (actual.value > divide) == (challenger > first) else pair.names[0]
        means: dict[str, Any] = {"actual": actual, "first": first, "challenger": challenger}
        outcomes[name] = records.ActualOutcome(rows=len(own), borne_out=borne_out, **means)
    if "to_adverse" not in actuals or "from_adverse" not in actuals:
        return judged, outcomes, None
    to, from_ = actuals["to_adverse"], actuals["from_adverse"]
    return judged, outcomes, PredictionEstimate.of([to.value - from_.value, *unpaired_interval(to, from_)])


def _plan_drivers(context: Context, pair: Rivals) -> Deferred[list[records.Drivers]]:
    """Both models explain the same rows: all of a group's if that is quick, and else a sample."""
    study, explanations, seed = context.study, context.explanations, context.study.spec.seed
    groups = {name: np.flatnonzero(rows) for name, rows in pair.groups.items() if name not in _AGREEING}
    groups = {name: rows for name, rows in groups.items() if len(rows) >= LEAST_GROUP}
    if not groups or (gaps := pair.differences) is None or not set(pair.names) <= set(study.explained):
        return list

    def draw(most: int) -> tuple[dict[GroupName, Ints], pd.DataFrame]:
        """Some positions in each group, and those rows, one group after another."""
        own = {name: rows[sample(len(rows), most, seed, "challenger", name)] for name, rows in groups.items()}
        return own, consolidate(pair.rows.at(np.concatenate(list(own.values()))).frame, study.features)

    drawn, rows = draw(_MOST_EXACT_ROWS)
    explainers = [explanations.explainer(name).for_table(rows, len(rows)) for name in pair.names]
    is_exact = all(_is_quick_and_exact(explainer, len(rows)) for explainer in explainers)
    if not is_exact:
        drawn, rows = draw(_SAMPLED_ROWS)
        explainers = [_for_sampled_rows(context, name) for name in pair.names]
    tasks = []
    for name, explainer in zip(pair.names, explainers, strict=True):
        about, call = f"{name}, {len(rows)} rows", partial(explain_rows, explainer, rows, pair.output)
        tasks.append(explanations.add_task("challenger", about, explainer, len(rows), call))

    def drivers(name: GroupName, differences: Floats) -> records.Drivers:
        positions, weights = drawn[name], pair.weights[drawn[name]]
        baselines = weighted_mean(gaps[positions] - differences.sum(axis=1), weights)
        means = dict(zip(study.players, (weighted_mean(own, weights) for own in differences.T), strict=True))
        return records.Drivers(
            group=name,
            rows=len(positions),
            exact=is_exact and len(positions) == len(groups[name]),
            contributions=[GapPart(feature=player, **estimate_fields(own)) for player, own in means.items()],
            baselines=PredictionEstimate(**estimate_fields(baselines)),
            total=float(np.average(gaps[positions], weights=weights)),
        )

    def finish() -> list[records.Drivers]:
        first, challenger = (task.result() for task in tasks)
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
    reference, settings = explanations.default.table_reference, explanations.settings
    pooled = sample(reference.size, _POOL, settings.seed, "challenger pool")
    weights = None if reference.whole_weights is None else reference.whole_weights[pooled]
    pool = TableReference.of(consolidate(reference.whole.iloc[pooled], study.features), weights)
    return explanations.explainer(model, pool).for_own_draws(_BACKGROUND)


def explain_rows(explainer: Explainer, rows: pd.DataFrame, output: str) -> Packed:
    """Rows × players."""
    return explainer.explain_table(rows, output).values
