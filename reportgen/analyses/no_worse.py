"""Whether a model is worse than another on the same rows: overall, in a group, or in a segment that a search finds.

Every change is paired, and is a share of the old model's gain over a constant on the whole sample.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from reportgen.analyses.evaluation import evaluate, rows_among, seen_in_training, select_counted, target_of
from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import InputError, Key
from reportgen.engine.tasks import Cost, Deferred
from reportgen.methods.subgroups import MOST_SEARCHED_ROWS, Subgroup, find_subgroup, halves
from reportgen.planner.context import Context, plan_comparison
from reportgen.planner.rows import Selected
from reportgen.planner.segments import split
from reportgen.planner.study import Study
from reportgen.schema.checks import CheckDisparity, CheckUnused
from reportgen.schema.fields import Segmented
from reportgen.schema.gaps import CompareDisparity
from reportgen.schema.no_worse import (
    AT_CUTOFF,
    LEAST_JUDGED_ROWS,
    LEAST_SEGMENT_ROWS,
    CheckNoWorse,
    CompareNoWorse,
    Judgement,
    MetricChange,
    NoWorseResult,
)
from reportgen.stats.disclosure import LEAST_ROWS
from reportgen.stats.influence import Statistic, estimate_fields, paired_difference, rescaled
from reportgen.stats.means import mean, variance
from reportgen.stats.metrics import METRICS, Scored, applicable, measure
from reportgen.stats.sampling import draw, stream

# The 5% chance of a false alarm. Most goes to two tests of the leading metric: on the whole sample, and where the
# models depart most. All other tests share the rest.
_MAIN_ALPHA, _OTHERS_ALPHA = 0.02, 0.01
_WRONG_PASS = 0.05  # the chance of ruling out a loss that is there
_CONCENTRATED = 0.4  # of the departure: a harmless retraining seldom has as much in one segment
_LOSSES = ("brier", "pinball-loss", "expectile-loss", "poisson-deviance", "rmse")  # the first that applies is used
_ROUNDING = 1e-6  # of the gain: even a margin of 0 allows for float32


@plan_comparison.register
def _plan_no_worse(entry: CompareNoWorse, context: Context, key: Key) -> Iterator[Deferred[NoWorseResult]]:
    if context.study.table.target is None:
        raise InputError("models are compared by what really happened. Name that column in data.target.", key)
    for model in dict.fromkeys(entry.models or [context.study.audited.name]):
        yield _plan_model(model, entry.check, context, key)


def _plan_model(model: str, entry: CheckNoWorse, context: Context, key: Key) -> Deferred[NoWorseResult]:
    study, models = context.study, [model, entry.than]
    sample, rows = _rows_to_judge(study, model, entry.sample, key)
    is_held_out = sample is not None or seen_in_training(study, study.models[model], rows) is not None

    def result(judgement: Judgement, **keys: Any) -> NoWorseResult:
        keys |= {"check": entry.as_text(), "sample": sample, "margin": entry.margin, "held_out": is_held_out}
        return NoWorseResult(models=models, output=study.output, **keys, **dict(judgement))

    target = target_of(study, rows)
    if target is None or len(target) < LEAST_JUDGED_ROWS or target.nunique() < 2:
        return partial(result, Judgement(outcome="unknown", obstacle="few rows", rows=len(rows.positions)))
    evaluated = evaluate(study, models, [sample], key).samples[sample]
    new, old = (evaluated.models[name] for name in models)
    if new.trained_rows or old.trained_rows:
        return partial(result, Judgement(outcome="unknown", obstacle="training rows", rows=len(rows.positions)))
    scored_before = old.measured & np.isin(evaluated.positions, rows.positions)
    kept, unscored = scored_before & new.measured, int(np.isnan(new.scored.predictions[scored_before, 0]).sum())
    rows = replace(rows, positions=evaluated.positions[kept])
    groups, grouping = _groups(study, rows, entry, key)
    columns = [name for name in dict.fromkeys([*study.features, *grouping]) if name in rows.table.kinds]
    categorical = [name for name in columns if study.kinds.get(name, rows.table.kinds[name]) == "categorical"]
    special = {name: list(codes) for name, codes in rows.table.special.items()}
    frame, scored = rows.table.frame[columns].iloc[rows.positions], (new.scored.at(kept), old.scored.at(kept))
    call = partial(judge, *scored, frame, groups, metrics=entry.metrics, margin=entry.margin, seed=study.spec.seed)
    call = partial(call, categorical=categorical, special=special)
    task = context.tasks.add("no-worse", " against ".join(models), Cost("from predictions"), call)
    rates = [_adverse_rate(study, name, own) for name, own in ((entry.than, scored[1]), (model, scored[0]))]

    def finish() -> NoWorseResult:
        judgement = task.result()
        if unscored and judgement.outcome != "worse":
            judgement = judgement.revised(outcome="unknown", obstacle="unscored rows", where=None)
        return result(judgement, unscored=unscored, adverse_rates=None if None in rates else rates)

    return finish


def _adverse_rate(study: Study, model: str, scored: Scored) -> float | None:
    decision, form = study.decision_of(model), scored.form
    if decision is None or form.column is None or not len(scored.weights):
        return None
    is_adverse = decision.is_adverse(form.sign * scored.predictions[:, form.column])
    return float(mean(is_adverse.astype(float), scored.weights * scored.exposures))


def _rows_to_judge(study: Study, model: str, named: str | None, key: Key) -> tuple[str | None, Selected]:
    """A sample, and its rows with an outcome. By default none is in the sample that the model was built on."""

    def with_outcomes(sample: str | None) -> Selected:
        rows = select_counted(study, sample, key)
        target = target_of(study, rows)
        return rows.at(np.zeros(len(rows.positions), bool) if target is None else target.notna().to_numpy())

    samples, new = list(study.spec.samples), study.models[model]
    if named or not samples:
        return named, with_outcomes(named)
    first = study.spec.built_sample()
    built = select_counted(study, first, key)
    knows_its_rows = seen_in_training(study, new, built) is not None
    if not knows_its_rows:
        samples.remove(first)
    if not samples:
        advice = "Add a later one, or name it in sample if the model has not seen it."
        raise InputError(f"the only sample is taken as the one that the model was built on. {advice}", key)
    candidates = []
    for sample in reversed(samples):
        rows = with_outcomes(sample)
        seen = seen_in_training(study, new, rows) if knows_its_rows else rows_among(study, new, rows, built)
        candidates.append((sample, rows if seen is None else rows.at(~seen)))
    return max(candidates, key=lambda candidate: min(len(candidate[1].positions), LEAST_JUDGED_ROWS))


def _groups(study: Study, rows: Selected, entry: CheckNoWorse, key: Key) -> tuple[dict[str, Ints], list[str]]:
    """The segments of `by` and the protected groups, and their columns. One that gives no groups has an empty one."""
    protected = []
    for other, _ in study.spec.entries():
        if isinstance(other, CompareDisparity | CheckDisparity):
            protected.append(Segmented(**other.model_dump(include=set(Segmented.model_fields), exclude_unset=True)))
    for check in (check for check in study.spec.checks if isinstance(check, CheckUnused)):
        split_already = [keys.by for keys in protected]
        protected += [Segmented(by=[name]) for name in check.features if [name] not in split_already]
    groups: dict[str, Ints] = {}
    for keys in [entry, *protected]:
        columns = ", ".join(keys.by or ())
        try:
            groups |= {f"{columns}: {name}": members for name, members in split(study, rows, keys, key).items()}
        except InputError:
            if keys is entry:
                raise
            groups[columns] = np.arange(0)
    return groups, [name for keys in [entry, *protected] for name in keys.by or ()]


@dataclass(frozen=True, eq=False)
class _Yardstick:
    """One metric, with the two models' rows as it sees them."""

    metric: str
    new: Scored
    old: Scored
    gain: Statistic  # of the old model over a constant; negative if it does worse
    sign: int  # of a change for the better

    def change(self, rows: Ints | None = None) -> tuple[Statistic, float, float] | None:
        """As a share of the gain, with the old and the new value. None where these rows have no such metric."""
        both = [scored if rows is None else scored.at(rows) for scored in (self.old, self.new)]
        # Where a class has only a few rows, they cannot show how much a ranking varies.
        is_lopsided = bool(self.old.form.classes) and np.sort(both[0].truth.sum(axis=0))[-2] < LEAST_ROWS
        old, new = (measure(scored, [self.metric]).get(self.metric) for scored in both)
        if old is None or new is None or (is_lopsided and self.sign > 0):
            return None
        share = rescaled(paired_difference(new, old), slope=self.sign / self.gain.value, intercept=0)
        return share, old.value, new.value

    def test(self, alpha: float, margin: float, rows: Ints | None = None, **place: Any) -> list[MetricChange]:
        """A one-sided test for a loss, if it can be made."""
        if (rows is not None and len(rows) < LEAST_SEGMENT_ROWS) or (measured := self.change(rows)) is None:
            return []
        change, old, new = measured
        fields = estimate_fields(change) | place | {"chance": max(change.half_width(2 * alpha), _ROUNDING)}
        record = MetricChange(metric=self.metric, rows=len(change.influence), old=old, new=new, margin=margin, **fields)
        # The gain is an estimate too, so overall the bound is that of change + limit × gain (Fieller, 1954).
        of_gain = record.limit * self.gain.influence / self.gain.value if rows is None else 0
        bound, _ = Statistic(change.value + record.limit, change.influence + of_gain).interval(2 * _WRONG_PASS)
        return [record.revised(ruled_out=bound >= 0)]


def judge(
    new: Scored,
    old: Scored,
    frame: pd.DataFrame,
    groups: Mapping[str, Ints],
    *,
    metrics: Sequence[str] | None = None,
    margin: float = 0.05,
    seed: int = 0,
    **columns: Any,
) -> Judgement:
    """Both models and the frame hold the same rows, and `groups` are positions among them.

    The frame is searched by `find_subgroup`, to which `columns` say which are categorical or have special codes.
    """
    if len(frame) < LEAST_JUDGED_ROWS:
        return Judgement(outcome="unknown", obstacle="few rows", rows=len(frame))
    names = list(dict.fromkeys(metrics or _default_metrics(new, old)))
    gains = {name: stick for name in names if (stick := _yardstick(name, new, old, seed))}
    without_gain = [name for name in names if name not in gains or gains[name].gain.interval()[0] <= 0]
    losses = None
    if metrics is None and "brier" in gains and gains["brier"].gain.interval()[1] < 0:
        names.remove("brier")  # as with class weights, whose probabilities only serve to rank
        losses = _risen_loss(new, old, margin)
    sticks = [stick for stick in gains.values() if stick.gain.value > 0 and stick.change()]
    tests = len(sticks) * (1 + sum(len(members) >= LEAST_SEGMENT_ROWS for members in groups.values()))
    alpha = _OTHERS_ALPHA / max(tests, 1)

    whole = [each for stick in sticks for each in stick.test(_MAIN_ALPHA if stick is sticks[0] else alpha, margin)]
    changes = list(whole)
    for (name, members), stick in product(groups.items(), sticks):
        changes += stick.test(alpha, margin, members, segment=name)
    leading = names if metrics else names[:1]
    led = [change for change in whole if change.metric in leading]
    doubts = [change for change in led if not change.ruled_out]
    places = dict(groups)
    if sticks:
        suspects, in_doubt, found = _suspects(sticks[0], frame, alpha, margin, seed, columns)
        places |= found
        told = [groups[each.segment] for each in changes if each.segment is not None and each.is_worse]
        suspects = [each for each in suspects if not any(np.array_equal(found[each.segment], rows) for rows in told)]
        suspects.sort(key=lambda each: (not each.is_worse, each not in in_doubt, each.value / each.chance))
        changes += suspects[:1]
        doubts += in_doubt

    judgement = Judgement(
        outcome="unknown",
        rows=len(frame),
        detectable=max((change.detectable for change in led), default=None),
        changes=changes,
        without_gain=without_gain,
        unjudged=[name for name in groups if all(change.segment != name for change in changes)],
    )
    if any(change.is_worse for change in changes):
        worst, rest = judgement.worst, None
        if worst.segment is not None and len(places[worst.segment]) <= len(frame) - LEAST_SEGMENT_ROWS:
            rest = gains[worst.metric].change(np.delete(np.arange(len(frame)), places[worst.segment]))
        return judgement.revised(outcome="worse", where=worst.segment, elsewhere=rest[0].value if rest else None)
    if losses:
        return judgement.revised(obstacle="other level", losses=losses)
    if len(led) < len(leading) or any(change.metric in without_gain and not change.found for change in doubts):
        return judgement.revised(obstacle="no gain")
    if doubts:
        return judgement.revised(obstacle="imprecise", where=doubts[-1].segment)
    return judgement.revised(outcome="better" if any(change.is_better for change in whole) else "no worse")


def _risen_loss(new: Scored, old: Scored, margin: float) -> tuple[float, float] | None:
    """Both Brier scores, if it clearly rose by more than the margin of itself: there is no gain to measure it by."""
    before, after = (measure(scored, ["brier"])["brier"] for scored in (old, new))
    least_rise, _ = paired_difference(after, before).interval()
    return (before.value, after.value) if least_rise > max(margin, _ROUNDING) * before.value else None


def _default_metrics(new: Scored, old: Scored) -> list[str]:
    """Loss, ranking and the cutoff. Scores that are no probabilities are judged by their ranking alone."""
    if old.form.classes and not (new.form.probabilities and old.form.probabilities):
        return ["auc"]
    same_level = (new.form.quantile, new.form.expectile) == (old.form.quantile, old.form.expectile)
    losses = [name for name in _LOSSES if name != "poisson-deviance" or old.form.rates] if same_level else ["rmse"]
    loss = next(name for name in losses if measure(new, [name]) and measure(old, [name]))
    others = ["auc"] if old.form.cutoff is None else ["auc", "accuracy"]
    return [loss, *(name for name in others if name in applicable(old.form))]


def _yardstick(metric: str, new: Scored, old: Scored, seed: int) -> _Yardstick | None:
    sign = 1 if METRICS[metric].best == "higher" else -1
    own = measure(old, [metric]).get(metric)
    if metric in AT_CUTOFF and old.form.cutoff is not None:
        new, by_lot = _at_equal_volume(new, old, seed)
        base = measure(by_lot, [metric]).get(metric)
        base = base and Statistic(base.value, base.influence.reshape(2, -1).sum(axis=0))
    else:
        base = measure(old.constant, [metric]).get(metric)
    if own is None or base is None:
        return None
    gain = rescaled(paired_difference(own, base), slope=sign, intercept=0)
    return _Yardstick(metric, new, old, gain, sign) if abs(gain.value) > 1e-9 * abs(base.value) else None


def _at_equal_volume(new: Scored, old: Scored, seed: int) -> tuple[Scored, Scored]:
    """The decisions of the new model, and of a lottery, if each put as much weight above the cutoff as the old one.

    So a move along the same curve is no loss. The lottery has every row twice, once on each side.
    """
    cutoff, count = old.form.cutoff or 0.0, len(old.weights)

    def deciding(rows: Scored, is_above: Bools) -> Scored:
        predictions = np.where(is_above, cutoff, np.nextafter(cutoff, -np.inf))
        form = replace(rows.form, cutoff=cutoff)
        return replace(rows, form=form, predictions=np.broadcast_to(predictions[:, None], rows.truth.shape))

    shares = old.weights / old.weights.sum()
    volume = float(shares @ (old.expected >= cutoff))
    order = np.lexsort((stream(seed, "ties").random(count), -new.expected))
    is_above = np.empty(count, bool)
    is_above[order] = np.cumsum(shares[order]) - shares[order] / 2 < volume
    twice = replace(old.at(np.tile(np.arange(count), 2)), weights=np.outer([volume, 1 - volume], shares).ravel())
    return deciding(new, is_above), deciding(twice, np.arange(2 * count) < count)


def _suspects(
    stick: _Yardstick, frame: pd.DataFrame, alpha: float, margin: float, seed: int, columns: Mapping[str, Any]
) -> tuple[list[MetricChange], list[MetricChange], dict[Any, Ints]]:
    """The tests where the new model lost most and where it departs most, and the second again if it bars a pass.

    Last come all the rows of each of those segments.
    """
    weights, measured = stick.old.weights, stick.change()
    assert measured is not None

    def test(subgroup: Subgroup, alpha: float, rows: Ints) -> list[MetricChange]:
        wider = margin / math.sqrt(mean(subgroup.mask.astype(float), weights))
        place = {"segment": subgroup.expression, "found": True, "is_split": len(rows) < len(frame)}
        return stick.test(alpha, wider, rows[subgroup.mask[rows]], **place)

    # A row's influence is its own part of the change less the mean, times its share of the weight.
    losses = -measured[0].influence * weights.sum() / weights + min(-measured[0].value - margin, 0)
    searched, held_out = halves(len(frame), seed)
    variances = np.full(len(frame), variance(losses, weights))
    lost = find_subgroup(frame, losses, variances, weights, searched, positive=True, **columns)
    suspects = test(lost, alpha, held_out) if lost else []

    # A row's departure is its expected loss, and the variance of that loss is in proportion. So this finds the segment
    # with the most telling test. It reads no outcome, so all the segment's rows can make that test.
    departures = _departures(stick)
    departures /= mean(departures, weights) or 1
    searched = draw(len(frame), MOST_SEARCHED_ROWS, seed, "departures")
    departed = find_subgroup(frame, departures - 1, departures, weights, searched, positive=True, **columns)
    found = {each.expression: np.flatnonzero(each.mask) for each in (lost, departed) if each}
    if departed is None:
        return suspects, [], found
    tested = test(departed, _MAIN_ALPHA, np.arange(len(frame)))
    is_concentrated = mean(departures * departed.mask, weights) > _CONCENTRATED
    in_doubt = [each for each in tested if is_concentrated and each.value < 0 and not each.ruled_out]
    return suspects + tested, in_doubt, found


def _departures(stick: _Yardstick) -> Floats:
    """By row, about what the new model would lose if the old one were right: the squared distance between them."""
    shared = [name for name in stick.old.form.classes if name in stick.new.form.classes]

    def explained(rows: Scored) -> Floats:
        form = rows.form
        return rows.predictions[:, [*map(form.classes.index, shared)] if form.column is None else [form.column]]

    new, old = explained(stick.new), explained(stick.old)
    if stick.metric == "poisson-deviance":
        new, old = (np.sqrt(rates * stick.old.exposures[:, None]) for rates in (new, old))
    elif stick.metric in ("auc", "gini", "ks", "average-precision"):
        new, old = (pd.DataFrame(scores).rank(pct=True).to_numpy() for scores in (new, old))
    return np.asarray(((new - old) ** 2).sum(axis=1))
