"""Gaps between two sets of rows, split over the features: between groups, and from one sample to another."""

import datetime
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from reportgen.analyses import evaluation
from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import AbsentError, InputError, Key
from reportgen.core.numbers import counted, listing
from reportgen.data.table import Special, label, stack
from reportgen.engine.tasks import Cost, Deferred
from reportgen.methods import stability
from reportgen.methods.association import separation
from reportgen.methods.column import numbers
from reportgen.methods.scale import on_scale
from reportgen.methods.shapley.explainer import Explainer, TableReference
from reportgen.planner.context import Context, includes, plan_comparison
from reportgen.planner.rows import Selected
from reportgen.planner.segments import Segments, among_kept, split
from reportgen.planner.study import Study
from reportgen.schema import gaps as records
from reportgen.schema.base import Estimate, Kind, PredictionEstimate, Value, is_ordered, picked, rounding_error
from reportgen.schema.checks import CheckDisparity
from reportgen.schema.fields import ComparisonSpec
from reportgen.schema.gaps import LEAST_ROWS, CompareDisparity, CompareDrift, FeatureStability, Group, split_fields
from reportgen.stats import disclosure, intervals
from reportgen.stats.bins import one_spelling
from reportgen.stats.influence import estimate_fields, share_among
from reportgen.stats.intervals import SampleMean
from reportgen.stats.means import mean
from reportgen.stats.sampling import draw, sample

_PROXY_ROWS = 2_000  # of each group
_LEAST_AUC = 0.55
_LEAST_ERRORS = 3  # above chance, since every feature is tried
_SECONDS_A_CELL = 2e-6

_SPLIT_ROWS = 20_000  # of each set
_SPLITS_WITH_MOST_ROWS = 4  # more than these in one section share their rows

_GROUPS_WITH_PROXIES = 3
_MOST_GROUPS = 60

_DRAWN_LEVELS = 8
_LACKING_NAMES = "(vanished levels)", "(new levels)"
_LEAST_DRAWN_SHARE = 0.01
_EPOCH = datetime.date(1970, 1, 1)

Samples = tuple[Selected, Selected]  # the earlier and the later


@dataclass(frozen=True)
class PredictedRows:
    """One output of a model, for each of a set of rows."""

    responses: Floats
    explained: Floats  # the same, on the explained scale
    adverse: Bools | None
    weights: Floats | None
    precision: float  # of the model's arithmetic
    in_logs: bool = False

    @classmethod
    def of(cls, study: Study, name: str, output: str, rows: Selected) -> Self:
        responses, decision = study.responses(name, rows, output), study.decision_of(name)
        scale = "prediction" if study.has_own_scale(name) else study.spec.output.scale
        explained = on_scale(responses, scale, model_name=name, row_at=lambda at: rows.frame.iloc[[at]][study.features])
        adverse = decision.is_adverse(responses) if decision else None
        return cls(responses, explained, adverse, rows.weights, study.models[name].precision, scale == "log")

    def at(self, rows: Ints) -> Self:
        arrays: dict[str, Any] = {name: own[rows] for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, **arrays)

    def outcomes(self) -> records.Outcomes:
        if len(self.responses) < LEAST_ROWS:
            return records.Outcomes(rows=len(self.responses))
        mean = intervals.mean_interval(SampleMean.of(self.responses, self.weights))
        found = records.Outcomes(rows=len(self.responses), mean=mean.value, mean_interval=PredictionEstimate.of(mean))
        found = found.revised(explained_mean=SampleMean.of(self.explained, self.weights).value)
        if self.adverse is None:
            return found
        rate = intervals.rate_interval(SampleMean.of(self.adverse, self.weights))
        return found.revised(adverse_rate=rate.value, adverse_interval=Estimate.of(rate))

    def against(self, base: Self) -> records.GapTests:
        """Tests of the gap from other, independent rows: in the mean, and in the share of adverse outcomes."""
        own, other = (SampleMean.of(rows.explained, rows.weights) for rows in (self, base))
        is_rounding = abs(own.value - other.value) <= rounding_error(self.precision, abs(other.value))
        tests = records.GapTests(
            gap=PredictionEstimate.of(intervals.mean_difference(own, other)),
            gap_p_value=1.0 if is_rounding else intervals.mean_p_value(own, other),
            spread=math.sqrt((own.variance + other.variance) / 2),
            in_logs=self.in_logs,
        )
        if self.adverse is None or base.adverse is None:
            return tests
        rates = SampleMean.of(self.adverse, self.weights), SampleMean.of(base.adverse, base.weights)
        return tests.revised(
            adverse_gap=Estimate.of(intervals.rate_difference(*rates)), adverse_p_value=intervals.rate_p_value(*rates)
        )


@includes.register
def _gap_includes(entry: CompareDisparity | CompareDrift, needed: ComparisonSpec, context: Context) -> bool:
    """A check's entry is always planned, and then leaves out each model that has such a section already."""
    return False


def _models_for(study: Study, entry: ComparisonSpec, key: Key) -> list[str]:
    """By default a comparison is about the first model, and one that a check asks for about all."""
    return entry.models or (list(study.models) if key[0] == "checks" else [study.audited.name])


def _shared_fields(study: Study, entry: CompareDisparity | CompareDrift, model: str, output: str) -> dict[str, Any]:
    by_label = listing(study.spec.feature(name).label or name for name in entry.by or ())
    players = [player for player, members in study.players.items() if set(members) & set(entry.features or ())]
    place = {"model": model, "models": [model], "output": output}
    return place | split_fields(entry) | {"by_label": by_label, "features": players}


def plan_proxies(
    context: Context, model: str, columns: list[str], group: Selected, against: Selected
) -> Deferred[records.Proxies | None]:
    """There are none if the model has no feature but these columns, which make the groups."""
    study, seed = context.study, context.study.spec.seed
    features = [name for name in study.models[model].columns if name not in columns]
    if not features or not study.models[model].can_be_called:
        return lambda: None
    own, other = (rows.positions[draw(len(rows.positions), _PROXY_ROWS, seed, "proxies")] for rows in (group, against))
    both = replace(group, positions=np.concatenate([own, other]))
    in_group, kinds = np.arange(len(both.positions)) < len(own), {name: study.kinds[name] for name in features}
    call = partial(separation, both.frame[features], kinds, in_group, both.weights, seed)
    cost = Cost("boosted trees", seconds=_SECONDS_A_CELL * len(in_group) * len(kinds))
    task = context.tasks.add("proxies", listing(columns), cost, call)

    def finish() -> records.Proxies:
        clear = [
            records.Proxy(feature=name, **dict(auc))
            for name, auc in task.result().alone.items()
            if auc.value >= max(_LEAST_AUC, 0.5 + _LEAST_ERRORS * auc.standard_error)
        ]
        # All the features tell at least what one does, though trees on few rows may miss it.
        together = max([task.result().together, *clear], key=lambda auc: auc.value)
        clear.sort(key=lambda proxy: -proxy.value)
        return records.Proxies(auc=Estimate(value=together.value, low=together.low, high=together.high), features=clear)

    return finish


def _plan_split(
    context: Context, model: str, output: str, rows: Selected, base: Selected, gap: float, about: str, splits: int = 1
) -> Deferred[records.GapSplit]:
    """`gap` is the mean of `rows` less that of `base`, from every row. `splits` is how many the section has."""
    study, settings = context.study, context.explanations.settings
    if model not in study.explained:
        return records.GapSplit
    most_rows = round(_SPLIT_ROWS * min(_SPLITS_WITH_MOST_ROWS / splits, 1))
    settings = replace(settings, budget=max(settings.budget // splits, 1))
    first, second = (
        whole.at(sample(len(whole.positions), most_rows, settings.seed, "gap rows", role))
        for role, whole in enumerate([rows, base])
    )
    is_whole = np.array_equal(first.positions, rows.positions) and np.array_equal(second.positions, base.positions)
    own, reference = (TableReference.of(part.frame[study.features], part.weights) for part in (first, second))
    explainer = context.explanations.explainer(model, reference, settings).for_gap(own.size)
    task = context.explanations.add_task("gap", about, explainer, 0, partial(Explainer.explain_gap, explainer, own))

    def finish() -> records.GapSplit:
        parts = [records.GapPart(**dict(part)) for part in task.result().outputs[output].contributions]
        is_exact = task.result().exact and is_whole and not context.probes[model].repeat_difference
        return records.GapSplit(contributions=parts, residual=gap - sum(part.value for part in parts), exact=is_exact)

    return finish


# Disparity


@plan_comparison.register
def _plan_disparity(entry: CompareDisparity, context: Context, key: Key) -> Iterator[Deferred[records.DisparityResult]]:
    study = context.study
    all_rows, output = evaluation.select_counted(study, entry.sample, key), context.output_for(entry, key)
    checks = [one for one in study.spec.checks if isinstance(one, CheckDisparity)]
    checks = [one for one in checks if one.sample in (None, entry.sample) and split_fields(one) == split_fields(entry)]
    for model in _models_for(study, entry, key):
        rows = study.with_scores([model], all_rows)
        members = {name: own for name, own in split(study, rows, entry, key, _MOST_GROUPS).items() if len(own)}
        largest = max(members, key=lambda name: len(members[name]))
        base = _base_group(members, largest, entry, rows.description, key)
        predicted = PredictedRows.of(study, model, output, rows)
        groups = measure_groups(predicted, _group_errors(study, model, output, rows, members), members)
        best = records.best_group(groups)
        against = base if entry.against else best or largest
        if not context.is_wanted(key, entry.compare, model, output, entry.grouping(), against):
            continue
        result = records.DisparityResult(
            by_unit=study.spec.feature(entry.by[0]).unit if len(entry.by) == 1 else None,
            sample=entry.sample,
            against=against,
            against_best=not entry.against and best is not None,
            largest=largest,
            groups=compare_groups(groups, predicted, members, against, max((one.min for one in checks), default=0)),
            **_shared_fields(study, entry, model, output),
        )
        yield _plan_explanations(context, result, output, rows, members)


def _base_group(groups: Segments, largest: str, entry: CompareDisparity, where: str, key: Key) -> str:
    """The one that the entry names, or else the largest."""
    if len(groups) < 2:
        message = f"'{listing(entry.by)}' makes only one group, {largest}, in {where}, so there is nothing to compare."
        raise InputError(message, (*key, "cuts" if entry.cuts else "by"))
    name = largest if entry.against is None else records.find_group(entry.against, groups)
    if name is None:
        hint = " Its groups are " + listing((f"'{group}'" for group in groups), 12) + "."
        raise AbsentError(f"'{listing(entry.by)}' has no group '{entry.against}'.", (*key, "against"), hint)
    if len(groups[name]) < LEAST_ROWS:
        rows, needed = counted(len(groups[name]), "row"), f"and one to compare with needs {LEAST_ROWS}."
        if entry.against is None:
            raise InputError(f"the largest group, '{name}', has only {rows}, {needed}", (*key, "by"))
        raise AbsentError(f"the group '{name}' has too few rows, {needed}", (*key, "against"), f" It has only {rows}.")
    return name


def _group_errors(study: Study, name: str, output: str, rows: Selected, groups: Segments) -> dict[str, records.Errors]:
    """For each group with enough rows that have a target. Training rows stay in."""
    known, model, decision = evaluation.with_target(study, [name], rows), study.models[name], study.decision_of(name)
    if known is None:
        return {}
    outcomes, rising = evaluation.outcomes_of(evaluation.score(study, model, rows.at(known), output).scored)
    if outcomes.kind == "value" and np.isin(outcomes.values, (0, 1)).all():
        outcomes = replace(outcomes, kind="indicator")

    def errors(own: Ints) -> records.Errors:
        actual, weights, predicted = outcomes.values[own], outcomes.weights[own], model.sign * rising[own]
        observed = PredictionEstimate(**estimate_fields(outcomes.mean(own)))
        found = records.Errors(rows=len(own), observed=observed, predicted=mean(predicted, weights))
        if outcomes.kind == "value":
            return found.revised(mean_absolute_error=mean(np.abs(predicted - actual), weights))
        if outcomes.kind == "rate" or decision is None:
            return found
        truly_adverse = (actual == 1) == ((decision.adverse == "above") == (model.sign > 0))
        is_wrong = decision.is_adverse(predicted) != truly_adverse
        for rate, among in {"false_adverse_rate": ~truly_adverse, "false_favourable_rate": truly_adverse}.items():
            if among.sum() >= evaluation.LEAST_ROWS:
                found = found.revised(**{rate: estimate_fields(share_among(is_wrong, among, weights))})
        return found

    return {group: errors(own) for group, own in among_kept(groups, known).items() if len(own) >= LEAST_ROWS}


def measure_groups(rows: PredictedRows, errors: dict[str, records.Errors], members: Segments) -> list[Group]:
    outcomes = {name: rows.at(own).outcomes() for name, own in members.items()}
    return [Group(group=name, errors=errors.get(name), **dict(own)) for name, own in outcomes.items()]


def compare_groups(
    groups: list[Group], rows: PredictedRows, members: Segments, against: str, limit: float
) -> list[Group]:
    """A small group gets its ratio only where the whole interval lies under `limit`, the strictest of the checks."""
    base = rows.at(members[against])

    def compared(group: Group) -> Group:
        own, ratio = rows.at(members[group.group]), None
        if own.adverse is not None and base.adverse is not None:
            favoured = SampleMean.of(~own.adverse, own.weights), SampleMean.of(~base.adverse, base.weights)
            ratio = Estimate.of(found) if (found := intervals.rate_ratio(*favoured)) else None
        if group.rows < LEAST_ROWS:
            fails = group.rows >= disclosure.LEAST_ROWS and ratio is not None and ratio.high < limit
            return group.revised(ratio=ratio) if fails else group
        tests = own.against(base)
        return group.revised(tests=tests, gap=tests.gap.value, ratio=ratio)

    return [group if group.group == against else compared(group) for group in groups]


def _plan_explanations(
    context: Context, result: records.DisparityResult, output: str, rows: Selected, members: Segments
) -> Deferred[records.DisparityResult]:
    model, compared, base = result.model, result.compared(), rows.at(members[result.against])
    splits, proxies = {}, {}
    for rank, group in enumerate(compared):
        own, about = rows.at(members[group.group]), f"{model}, {listing(result.by_columns)} {group.group}"
        splits[group.group] = _plan_split(context, model, output, own, base, group.gap or 0.0, about, len(compared))
        if rank < _GROUPS_WITH_PROXIES:
            proxies[group.group] = plan_proxies(context, model, result.by_columns, own, base)

    def explained(group: Group) -> Group:
        found = proxies[group.group]() if group.group in proxies else None
        return group.revised(proxies=found, **dict(splits[group.group]())) if group.group in splits else group

    return lambda: result.revised(groups=[explained(group) for group in result.groups])


# Drift


class SegmentRows(NamedTuple):
    """Positions within the two samples."""

    earlier: Ints | None  # None for all of it
    later: Ints


@plan_comparison.register
def _plan_drift(entry: CompareDrift, context: Context, key: Key) -> Iterator[Deferred[records.DriftResult]]:
    study = context.study
    samples = _sample(study, entry.from_, (*key, "from")), _sample(study, entry.to, (*key, "to"))
    all_parts, output = _segments(study, samples, entry, key), context.output_for(entry, key)

    @cache
    def with_scores(*recorded: str) -> tuple[Samples, dict[str, SegmentRows], list[FeatureStability]]:
        """The rows that have these models' scores, their segments, and each feature's stability there."""
        earlier, later = (study.with_scores(recorded, rows) for rows in samples)
        first = {name: part.earlier for name, part in all_parts.items() if part.earlier is not None}
        first = among_kept(first, np.isin(samples[0].positions, earlier.positions))
        second = {name: part.later for name, part in all_parts.items()}
        second = among_kept(second, np.isin(samples[1].positions, later.positions))
        parts, found = {name: SegmentRows(first.get(name), second[name]) for name in all_parts}, []
        for name, kind in study.kinds.items():
            own, special = {} if name in (entry.by or ()) else parts, study.table.special.get(name)
            columns, weights = (earlier.column(name), later.column(name)), (earlier.weights, later.weights)
            for part, psi in measure_stability(*columns, kind, weights, own, special).items():
                found.append(FeatureStability(feature=name, segment=part, **dict(psi)))
        return (earlier, later), parts, sorted(found, key=lambda psi: psi.segment is not None)

    def plan(model: str) -> Deferred[records.DriftResult]:
        (earlier, later), parts, features = with_scores(model) if study.models[model].column else with_scores()
        before, after = (PredictedRows.of(study, model, output, rows) for rows in (earlier, later))
        tests, scale = after.against(before), float(np.median(np.abs(before.responses)))
        responses = pd.Series(before.responses), pd.Series(after.responses)
        psi = measure_stability(*responses, "numeric", (before.weights, after.weights), parts, scale=scale)
        segments = []
        for name, part in parts.items():
            found = after.at(part.later).outcomes() if name in psi else records.Outcomes(rows=len(part.later))
            count, own = len(earlier.positions if part.earlier is None else part.earlier), psi.get(name)
            segments.append(records.DriftSegment(**dict(found), segment=name, earlier_rows=count, prediction_psi=own))
        result = records.DriftResult(
            **picked(entry, "from_", "to"),
            earlier=before.outcomes(),
            later=after.outcomes(),
            shared_rows=int(np.isin(earlier.positions, later.positions).sum()) if earlier.path == later.path else 0,
            gap=tests.gap.value,
            tests=tests,
            prediction_psi=psi[None],
            psi=features,
            segments=segments,
            like_for_like=any(part.earlier is not None for part in parts.values()),
            **_shared_fields(study, entry, model, output),
        )
        gap = _plan_split(context, model, output, later, earlier, result.gap, f"{model}, {entry.from_} to {entry.to}")
        return lambda: result.revised(**dict(gap()))

    for model in _models_for(study, entry, key):
        is_wanted = partial(context.is_wanted, key, entry.compare, model, output, entry.from_, entry.to)
        as_a_whole = is_wanted()  # which a section with segments shows too
        if is_wanted(split_fields(entry)) if entry.by else as_a_whole:
            yield plan(model)


def _sample(study: Study, name: str, key: Key) -> Selected:
    rows = evaluation.select_counted(study, name, key)
    if len(rows.positions) < LEAST_ROWS:
        count = counted(len(rows.positions), "row")
        raise InputError(f"the sample '{name}' has only {count}, and drift needs {LEAST_ROWS} in each.", key)
    return rows


def _segments(study: Study, samples: Samples, entry: CompareDrift, key: Key) -> dict[str, SegmentRows]:
    """A region always differs from the whole, so it is compared with its own past. A period has no past of its own."""
    earlier, later = samples
    if not entry.by or not all(_recurs(samples, name) for name in entry.by):
        return {name: SegmentRows(None, rows) for name, rows in split(study, later, entry, key).items()}
    table, count = later.table, len(earlier.positions)
    needed = list(dict.fromkeys(filter(None, [*entry.by, table.weight, table.exposure])))
    frame = stack([rows.table.frame[needed].iloc[rows.positions] for rows in samples])
    levels = {name: (*table.levels[name], *earlier.table.levels.get(name, ())) for name in table.levels.keys() & needed}
    levels = {name: tuple(dict.fromkeys(own)) for name, own in levels.items()}
    both = replace(later, table=replace(table, frame=frame, levels=levels), positions=np.arange(len(frame)))
    parts = split(study, both, entry, key)
    return {name: SegmentRows(rows[rows < count], rows[rows >= count] - count) for name, rows in parts.items()}


def _recurs(samples: Samples, name: str) -> bool:
    """Whether it is no date, and most later rows have a level of the earlier sample or a number within its range."""
    if any(rows.table.kinds.get(name, "date") == "date" for rows in samples):
        return False
    earlier, later = (rows.column(name).dropna() for rows in samples)
    if len(earlier) and is_ordered(samples[1].table.kinds[name]):
        return bool(2 * later.between(earlier.min(), earlier.max()).sum() > len(later))
    return bool(2 * later.isin(earlier.unique()).sum() > len(later))


def measure_stability(
    earlier: pd.Series,
    later: pd.Series,
    kind: Kind,
    weights: stability.Weights,
    parts: Mapping[str, SegmentRows] | None = None,
    special: Special | None = None,
    scale: float = 0.0,
) -> dict[str | None, records.Stability]:
    """Under None for the whole, and then by segment in the same bins. `scale` is the size of computed values."""
    special = special or {}
    if is_ordered(kind):
        both = np.concatenate([numbers(earlier), numbers(later)])
        if kind == "numeric":
            is_quantity = ~np.isin(both, list(special))
            both[is_quantity] = one_spelling(both[is_quantity], scale)
        before, after = np.split(both, [len(earlier)])
        binning, measurable = stability.decile_bins(before, after, weights, special), True
        drawn = stability.even_bins(before, after, weights, special, whole=kind != "numeric")
        histograms = _number_histograms(*drawn, kind, special)
    else:
        binning = levels = stability.level_bins(earlier, later, weights)
        histograms = _level_histograms(levels, special)
        binned, common = levels.binned(*levels.whole), len(levels.common)
        measurable = all(own[common:-1].sum() <= own[:common].sum() for own in binned)

    whole = binning.psi()
    measurable = measurable or whole.low >= records.LARGE_PSI  # rare levels cannot show calm, but can show a shift
    measured: dict[str | None, records.Stability] = {None: whole.revised(measurable=measurable, histograms=histograms)}
    for name, part in (parts or {}).items():
        if measurable and all(rows is None or len(rows) >= LEAST_ROWS for rows in part):
            measured[name] = binning.psi(*part)
    return measured


def _number_histograms(
    binning: stability.Binning, start: float, end: float, kind: Kind, special: Special
) -> records.Histograms:
    def value(number: float) -> Value:
        if kind != "date":
            return float(f"{number:.15g}")
        days = np.clip(number, (datetime.date.min - _EPOCH).days, (datetime.date.max - _EPOCH).days)
        return str(_EPOCH + datetime.timedelta(days=int(days)))

    (earlier, later), count = (tally.shares.tolist() for tally in binning.whole), binning.count - len(special)
    codes = {name: (earlier[place], later[place]) for place, name in enumerate(special.values(), count)}
    drawn = partial(records.Histograms, start=value(start), end=value(end), special=codes)
    return drawn(earlier=earlier[:count], later=later[:count], missing=(earlier[-1], later[-1]))


def _level_histograms(levels: stability.LevelBinning, special: Special) -> records.Histograms:
    labels = {label(code): name for code, name in special.items()}
    names = [labels.get(levels.names[level], levels.names[level]) for level in levels.common[:_DRAWN_LEVELS]]
    binned, at_lacking = levels.binned(*levels.whole), levels.lacking(*levels.whole)[0].round(12).tolist()
    lacking = [_LACKING_NAMES[at_lacking[1] > 0]] if max(at_lacking) >= _LEAST_DRAWN_SHARE else []

    def drawn(shares: Floats, at_lacking: float) -> list[float]:
        own = [at_lacking] * len(lacking)
        return [*shares[: len(names)], *own, max(shares[len(names) : -1].sum() - sum(own), 0)]

    earlier, later = map(drawn, binned, at_lacking)
    return records.Histograms(levels=names + lacking, earlier=earlier, later=later, missing=tuple(binned[:, -1]))
