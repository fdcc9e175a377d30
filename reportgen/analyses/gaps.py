"""Gaps between two sets of rows, split over the features, and the comparison of groups that rests on them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from reportgen.analyses.breakdown import group_errors
from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import AbsentError, InputError, Key
from reportgen.core.numbers import counted, listing
from reportgen.engine.tasks import Cost, Deferred
from reportgen.methods.association import separation
from reportgen.methods.scale import on_scale
from reportgen.methods.shapley.explainer import Explainer, TableReference
from reportgen.planner import segments
from reportgen.planner.context import Context, includes, plan_comparison
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.schema.base import Estimate, PredictionEstimate, rounding_error
from reportgen.schema.checks import CheckDisparity
from reportgen.schema.fields import ComparisonSpec, Segmented, Selector
from reportgen.schema.gaps import (
    LEAST_ROWS,
    CompareDisparity,
    CompareDrift,
    DisparityResult,
    Errors,
    GapPart,
    GapSplit,
    GapTests,
    Group,
    Outcomes,
    Proxies,
    Proxy,
    best_group,
    find_group,
    split_fields,
)
from reportgen.stats import disclosure, intervals
from reportgen.stats.intervals import SampleMean, rate_ratio
from reportgen.stats.sampling import draw, sample

_PROXY_ROWS = 2_000  # of each group
_LEAST_AUC = 0.55
_LEAST_ERRORS = 3  # above chance, since every feature is tried
_SECONDS_A_CELL = 2e-6

_SPLIT_ROWS = 20_000  # of each set
_SPLITS_WITH_MOST_ROWS = 4  # more than these in one section share their rows

_GROUPS_WITH_PROXIES = 3
_MOST_GROUPS = 60


@dataclass(frozen=True)
class PredictedRows:
    """One output of a model, for each of a set of rows."""

    responses: Floats
    explained: Floats  # the same, on the explained scale
    adverse: Bools | None
    weights: Floats | None
    precision: float  # of the model's arithmetic
    in_logs: bool = False

    def at(self, positions: Ints) -> Self:
        return type(self)(
            self.responses[positions],
            self.explained[positions],
            None if self.adverse is None else self.adverse[positions],
            None if self.weights is None else self.weights[positions],
            self.precision,
            self.in_logs,
        )

    def outcomes(self) -> Outcomes:
        mean = intervals.mean_interval(SampleMean.of(self.responses, self.weights))
        rate = None if self.adverse is None else intervals.rate_interval(SampleMean.of(self.adverse, self.weights))
        return Outcomes(
            rows=len(self.responses),
            mean=mean.value,
            explained_mean=SampleMean.of(self.explained, self.weights).value,
            mean_interval=PredictionEstimate.of(mean),
            adverse_rate=None if rate is None else rate.value,
            adverse_interval=None if rate is None else Estimate.of(rate),
        )

    def against(self, base: Self) -> GapTests:
        """Tests of the gap from other, independent rows: in the mean, and in the share of adverse outcomes."""
        own, other = (SampleMean.of(rows.explained, rows.weights) for rows in (self, base))
        is_rounding = abs(own.value - other.value) <= rounding_error(self.precision, abs(other.value))
        tests = GapTests(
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


def predict_rows(study: Study, name: str, output: str, rows: Selected) -> PredictedRows:
    model, scale, decision = study.models[name], study.scale_of(name), study.decision_of(name)
    responses = study.predictions_for(name, rows)[:, model.outputs.index(output)]
    explained = on_scale(responses, scale, model_name=name, row_at=lambda row: rows.frame.iloc[[row]])
    adverse = decision.is_adverse(responses) if decision else None
    return PredictedRows(responses, explained, adverse, rows.weights, model.precision, scale == "log")


def sample_rows(study: Study, sample: str | None, key: Key) -> Selected:
    """The rows of a named sample, or of the data, without those of weight 0."""
    rows = study.rows.select_weighted(Selector(sample=sample), key)
    if rows.weights is not None and not rows.weights.any():
        raise InputError(f"the weights are all 0 in {rows.description}, so there is nothing to measure.", key)
    return rows.counted()


def models_for(context: Context, entry: ComparisonSpec, key: Key) -> list[str]:
    """By default a comparison is about the first model, and one that a check asks for about all."""
    if key[0] == "checks":
        return entry.models or list(context.study.models)
    return entry.models or [context.study.audited.name]


@includes.register
def _gap_includes(entry: CompareDisparity | CompareDrift, needed: ComparisonSpec, context: Context) -> bool:
    """A check's entry is always planned, and then leaves out each model that has such a section already."""
    return False


def plan_proxies(
    context: Context, model: str, columns: list[str], group: Selected, against: Selected
) -> Deferred[Proxies] | None:
    """None if the model has no feature but these columns, which make the groups."""
    study = context.study
    features = [name for name in study.models[model].columns if name not in columns]
    if not features or not study.models[model].can_be_called:
        return None
    seed = study.spec.seed
    own, other = (rows.positions[draw(len(rows.positions), _PROXY_ROWS, seed, "proxies")] for rows in (group, against))
    positions, table = np.concatenate([own, other]), group.table
    call = partial(
        separation,
        table.frame.iloc[positions][features],
        {name: study.kinds[name] for name in features},
        np.arange(len(positions)) < len(own),
        None if table.weights is None else table.weights[positions],
        seed,
    )
    cost = Cost("boosted trees", seconds=_SECONDS_A_CELL * len(positions) * len(features))
    task = context.tasks.add("proxies", listing(columns), cost, call)

    def finish() -> Proxies:
        clear = [
            Proxy(feature=name, **dict(auc))
            for name, auc in task.result().alone.items()
            if auc.value >= max(_LEAST_AUC, 0.5 + _LEAST_ERRORS * auc.standard_error)
        ]
        # All the features tell at least what one does, though trees on few rows may miss it.
        together = max([task.result().together, *clear], key=lambda auc: auc.value)
        clear.sort(key=lambda proxy: -proxy.value)
        return Proxies(auc=Estimate(value=together.value, low=together.low, high=together.high), features=clear)

    return finish


def plan_split(
    context: Context, model: str, output: str, rows: Selected, base: Selected, gap: float, about: str, splits: int = 1
) -> Deferred[GapSplit]:
    """`gap` is the mean of `rows` less that of `base`, from every row. `splits` is how many the section has."""
    study, settings = context.study, context.explanations.settings
    if model not in study.explained:
        return GapSplit
    most_rows = round(_SPLIT_ROWS * min(_SPLITS_WITH_MOST_ROWS / splits, 1))
    settings = replace(settings, budget=max(settings.budget // splits, 1))
    first, second = (
        whole.at(sample(len(whole.positions), most_rows, settings.seed, "gap rows", role))
        for role, whole in enumerate([rows, base])
    )
    is_whole = np.array_equal(first.positions, rows.positions) and np.array_equal(second.positions, base.positions)
    own, reference = (TableReference.of(part.frame[study.features], part.weights) for part in (first, second))
    explainer = Explainer.for_gap(context.explanations.subjects[model], reference, study.players, settings, own.size)
    task = context.add_explaining("gap", about, explainer, 0, partial(Explainer.explain_gap, explainer, own))

    def finish() -> GapSplit:
        parts = [
            GapPart(feature=part.feature, value=part.value, low=part.low, high=part.high)
            for part in task.result().outputs[output].contributions
        ]
        return GapSplit(
            contributions=parts,
            residual=gap - sum(part.value for part in parts),
            exact=task.result().exact and is_whole and not context.probes[model].repeat_difference,
        )

    return finish


def by_label(study: Study, entry: Segmented) -> str:
    return listing(study.spec.feature(name).label or name for name in entry.by or ())


def players_of(study: Study, features: list[str] | None) -> list[str]:
    return [player for player, members in study.players.items() if set(members) & set(features or ())]


@plan_comparison.register
def _plan_disparity(entry: CompareDisparity, context: Context, key: Key) -> Iterator[Deferred[DisparityResult]]:
    study = context.study
    all_rows = sample_rows(study, entry.sample, key)
    output = context.output_for(entry, key)
    unit = study.spec.feature(entry.by[0]).unit if len(entry.by) == 1 else None
    limits = [
        check.min
        for check in study.spec.checks
        if isinstance(check, CheckDisparity)
        and check.sample in (None, entry.sample)
        and split_fields(check) == split_fields(entry)
    ]
    for model in models_for(context, entry, key):
        rows = study.with_scores([model], all_rows)
        members = _split_into_groups(study, rows, entry, key)
        largest = max(members, key=lambda name: len(members[name]))
        base = _base_group(members, largest, entry, key)
        scored = predict_rows(study, model, output, rows)
        groups = measure_groups(scored, group_errors(study, model, output, rows, scored.responses, members), members)
        best = best_group(groups)
        against = base if entry.against else best or largest
        section = model, output, entry.grouping(), against
        if key[0] == "checks" and section in context.sections:
            continue
        context.sections.append(section)
        result = DisparityResult(
            model=model,
            models=[model],
            output=output,
            by_label=by_label(study, entry),
            by_unit=unit,
            sample=entry.sample,
            against=against,
            against_best=not entry.against and best is not None,
            largest=largest,
            groups=compare_groups(groups, scored, members, against, max(limits, default=0)),
            features=players_of(study, entry.features),
            **split_fields(entry),
        )
        yield _plan_explanations(context, result, output, rows, members)


def _split_into_groups(study: Study, rows: Selected, entry: CompareDisparity, key: Key) -> dict[str, Ints]:
    """By group: positions within the selected rows."""
    groups = {name: own for name, own in segments.split(study, rows, entry, key, _MOST_GROUPS).items() if len(own)}
    if len(groups) < 2:
        raise InputError(
            f"'{listing(entry.by)}' makes only one group, {next(iter(groups))}, in {rows.description}, "
            "so there is nothing to compare.",
            (*key, "cuts" if entry.cuts else "by"),
        )
    return groups


def _base_group(groups: dict[str, Ints], largest: str, entry: CompareDisparity, key: Key) -> str:
    """The one that the entry names, or else the largest."""
    name = largest if entry.against is None else find_group(entry.against, groups)
    if name is None:
        known = listing((f"'{group}'" for group in groups), 12)
        raise AbsentError(
            f"'{listing(entry.by)}' has no group '{entry.against}'.", (*key, "against"), f" Its groups are {known}."
        )
    if len(groups[name]) < LEAST_ROWS:
        needed = f"and one to compare with needs {LEAST_ROWS}."
        rows = counted(len(groups[name]), "row")
        if entry.against is None:
            raise InputError(f"the largest group, '{name}', has only {rows}, {needed}", (*key, "by"))
        raise AbsentError(f"the group '{name}' has too few rows, {needed}", (*key, "against"), f" It has only {rows}.")
    return name


def measure_groups(scored: PredictedRows, errors: dict[str, Errors], members: dict[str, Ints]) -> list[Group]:
    """A small group gets only its count of rows."""

    def measured(name: str, positions: Ints) -> Group:
        if len(positions) < LEAST_ROWS:
            return Group(group=name, rows=len(positions))
        return Group(group=name, errors=errors.get(name), **dict(scored.at(positions).outcomes()))

    return [measured(name, positions) for name, positions in members.items()]


def compare_groups(
    groups: list[Group], scored: PredictedRows, members: dict[str, Ints], against: str, limit: float
) -> list[Group]:
    """A small group gets its ratio only where the whole interval lies under `limit`, the strictest of the checks."""
    base = scored.at(members[against])

    def compared(group: Group) -> Group:
        own = scored.at(members[group.group])
        ratio = _favourable_ratio(own, base)
        if group.rows < LEAST_ROWS:
            fails = group.rows >= disclosure.LEAST_ROWS and ratio is not None and ratio.high < limit
            return group.revised(ratio=ratio) if fails else group
        tests = own.against(base)
        return group.revised(tests=tests, gap=tests.gap.value, ratio=ratio)

    return [group if group.group == against else compared(group) for group in groups]


def _favourable_ratio(own: PredictedRows, base: PredictedRows) -> Estimate | None:
    if own.adverse is None or base.adverse is None:
        return None
    ratio = rate_ratio(SampleMean.of(~own.adverse, own.weights), SampleMean.of(~base.adverse, base.weights))
    return None if ratio is None else Estimate.of(ratio)


def _plan_explanations(
    context: Context, result: DisparityResult, output: str, rows: Selected, members: dict[str, Ints]
) -> Deferred[DisparityResult]:
    model, compared = result.model, result.compared()
    base = rows.at(members[result.against])
    splits, proxies = {}, {}
    for rank, group in enumerate(compared):
        own, about = rows.at(members[group.group]), f"{model}, {listing(result.by_columns)} {group.group}"
        splits[group.group] = plan_split(context, model, output, own, base, group.gap or 0.0, about, len(compared))
        if rank < _GROUPS_WITH_PROXIES:
            proxies[group.group] = plan_proxies(context, model, result.by_columns, own, base)

    def explained(group: Group) -> Group:
        if group.group not in splits:
            return group
        deferred = proxies.get(group.group)
        return group.revised(proxies=deferred() if deferred else None, **dict(splits[group.group]()))

    return lambda: result.revised(groups=[explained(group) for group in result.groups])
