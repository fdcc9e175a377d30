"""Whether a model is worse than another on the same rows: overall, in a group, or in a segment that a search finds.

Every change is paired, and is a share of the old model's gain over a constant on the whole sample.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from reportgen.analyses.evaluation import evaluate, rows_among, seen_in_training, select_counted, target_of
from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import InputError, Key
from reportgen.core.seeds import stream
from reportgen.engine.tasks import Cost, Deferred
from reportgen.methods.subgroups import find_subgroup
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
from reportgen.stats.means import mean
from reportgen.stats.metrics import METRICS, Scored, applicable, measure

_FALSE_ALARMS = 0.05  # the whole sample, the groups and the search share it equally
_LARGEST_HIDDEN_LOSS = 0.25  # of the gain: rows that could hide more give no pass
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

    def result(judgement: Judgement) -> NoWorseResult:
        keys = {"check": entry.as_text(), "sample": sample, "margin": entry.margin, "held_out": is_held_out}
        return NoWorseResult(models=models, output=study.output, **keys, **dict(judgement))

    target = target_of(study, rows)
    if target is None or len(target) < LEAST_JUDGED_ROWS or target.nunique() < 2:
        return partial(result, Judgement(outcome="unknown", obstacle="few rows", rows=len(rows.positions)))
    evaluated = evaluate(study, models, [sample], key).samples[sample]
    new, old = (evaluated.models[name] for name in models)
    if new.trained_rows or old.trained_rows:
        return partial(result, Judgement(outcome="unknown", obstacle="training rows", rows=len(rows.positions)))
    kept = new.measured & old.measured & np.isin(evaluated.positions, rows.positions)
    rows = replace(rows, positions=evaluated.positions[kept])
    groups, grouping = _groups(study, rows, entry, key)
    columns = [name for name in dict.fromkeys([*study.features, *grouping]) if name in rows.table.kinds]
    call = partial(
        judge,
        new.scored.at(kept),
        old.scored.at(kept),
        rows.table.frame[columns].iloc[rows.positions],
        groups,
        metrics=entry.metrics,
        margin=entry.margin,
        categorical=[name for name in columns if study.kinds.get(name, rows.table.kinds[name]) == "categorical"],
        seed=study.spec.seed,
    )
    task = context.tasks.add("no-worse", " against ".join(models), Cost("from predictions"), call)
    return lambda: result(task.result())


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
        raise InputError(
            "the only sample is taken as the one that the model was built on. Add a later one, or name it in sample "
            "if the model has not seen it.",
            key,
        )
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
    for check in study.spec.checks:
        if isinstance(check, CheckUnused):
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
        if is_lopsided and METRICS[self.metric].best == "higher":
            return None
        old, new = (measure(scored, [self.metric]).get(self.metric) for scored in both)
        if old is None or new is None:
            return None
        change = rescaled(paired_difference(new, old), slope=self.sign / self.gain.value, intercept=0)
        return change, old.value, new.value


def judge(
    new: Scored,
    old: Scored,
    frame: pd.DataFrame,
    groups: Mapping[str, Ints],
    *,
    metrics: Sequence[str] | None = None,
    margin: float = 0.05,
    categorical: Collection[str] = (),
    seed: int = 0,
) -> Judgement:
    """Both models and the frame, whose columns are searched, hold the same rows. `groups` are positions among them."""
    rows = len(frame)
    if rows < LEAST_JUDGED_ROWS:
        return Judgement(outcome="unknown", obstacle="few rows", rows=rows)
    names = list(dict.fromkeys(metrics or _default_metrics(new, old)))
    gains = {name: stick for name in names if (stick := _yardstick(name, new, old, seed))}
    if metrics is None and "brier" in gains and gains["brier"].gain.interval()[1] < 0:
        names.remove("brier")  # as with class weights, whose probabilities only serve to rank
    leading = names if metrics else names[:1]  # these must be measured well enough for a pass
    clear = [name for name, stick in gains.items() if stick.gain.interval()[0] > 0]
    without_gain = [name for name in dict.fromkeys([*gains, *names]) if name not in clear]
    sticks = [stick for stick in gains.values() if stick.gain.value > 0]
    named = {name: members for name, members in groups.items() if len(members) >= LEAST_SEGMENT_ROWS}
    alpha = _FALSE_ALARMS / (3 if named else 2)

    def tested(stick: _Yardstick, segment: str | None, members: Ints | None, tests: int) -> list[MetricChange]:
        if (measured := stick.change(members)) is None:
            return []
        change, before, after = measured
        record = MetricChange(
            metric=stick.metric,
            segment=segment,
            rows=rows if members is None else len(members),
            old=before,
            new=after,
            margin=margin,
            chance=max(change.half_width(2 * alpha / tests), _ROUNDING),
            **estimate_fields(change),
        )
        return [record]

    whole = [change for stick in sticks for change in tested(stick, None, None, len(sticks))]
    changes = list(whole)
    for name, members in named.items():
        changes += [change for stick in sticks for change in tested(stick, name, members, len(named) * len(sticks))]
    if whole:
        stick = next(stick for stick in sticks if stick.metric == whole[0].metric)
        suspects = [
            change.revised(found=True, margin=margin / math.sqrt(share))
            for expression, members, share in _suspects(stick, frame, margin, categorical, seed)
            for change in tested(stick, expression, members, 2)
        ]
        changes += sorted(suspects, key=lambda change: (not change.is_worse, change.value / change.chance))[:1]
    unjudged = [name for name in groups if all(change.segment != name for change in changes)]
    judgement = Judgement(outcome="unknown", rows=rows, changes=changes, without_gain=without_gain, unjudged=unjudged)
    return _concluded(judgement, leading)


def _concluded(judgement: Judgement, leading: Sequence[str]) -> Judgement:
    whole = [change for change in judgement.changes if change.segment is None]
    led = [change for change in whole if change.metric in leading]
    judgement = judgement.revised(detectable=max((change.detectable for change in led), default=None))
    if any(change.is_worse for change in judgement.changes):
        return judgement.revised(outcome="worse", where=judgement.worst.segment)
    # A model that is clearly ahead has lost nothing, however uncertain the gain is.
    is_unclear = any(change.metric in judgement.without_gain and change.low <= 0 for change in led)
    if not led or len(led) < len(leading) or is_unclear:
        return judgement.revised(obstacle="no gain")
    if any(change.chance - change.value > max(_LARGEST_HIDDEN_LOSS, 2 * change.margin) for change in led):
        return judgement.revised(obstacle="imprecise")
    return judgement.revised(outcome="better" if any(change.is_better for change in whole) else "no worse")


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
    stick: _Yardstick, frame: pd.DataFrame, margin: float, categorical: Collection[str], seed: int
) -> Iterator[tuple[str, Ints, float]]:
    """Where the new model lost most, and where it departs most: the expression, the rows to test, and its share.

    The first is tested on the half that did not find it. The second is found without the outcomes, so all its rows
    can test it.
    """
    weights, measured = stick.old.weights, stick.change()
    assert measured is not None
    change = measured[0]
    search = partial(find_subgroup, frame, seed=seed, weights=weights, categorical=categorical, positive=True)
    # A row's influence is its own part of the change less the mean, times its share of the weight.
    losses = -change.influence * weights.sum() / weights + min(-change.value - margin, 0)
    departures = _departures(stick)
    lost, departed = search(losses), search(departures - mean(departures, weights))
    for subgroup in filter(None, (lost, departed)):
        members = subgroup.held_out.positions if subgroup is lost else np.flatnonzero(subgroup.mask)
        if len(members) >= LEAST_SEGMENT_ROWS:
            yield subgroup.expression, members, float(mean(subgroup.mask.astype(float), weights))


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
