"""Measures each group, and plans the split of its gap and its proxies."""

from collections.abc import Iterator

from reportgen.analyses.disparity.analysis import CompareDisparity
from reportgen.analyses.disparity.check import CheckDisparity
from reportgen.analyses.disparity.errors import Targets, group_errors, targets_of
from reportgen.analyses.disparity.groups import base_group, largest_group, split_into_groups
from reportgen.analyses.disparity.result import DisparityResult, Group, best_group, find_group
from reportgen.analyses.gap.compute import Scored, models_for, part_of, planned_before, sample_rows, score
from reportgen.analyses.gap.proxies import plan_proxies
from reportgen.analyses.gap.result import LEAST_ROWS
from reportgen.analyses.gap.split import plan_split, players_of
from reportgen.arrays import Ints
from reportgen.errors import Key
from reportgen.planner.context import Context
from reportgen.planner.rows import Selected
from reportgen.planner.task import Deferred
from reportgen.results.estimates import Estimate
from reportgen.spec import schema
from reportgen.stats import disclosure
from reportgen.stats.intervals import SampleMean, rate_ratio

_GROUPS_WITH_PROXIES = 3


def plan_disparity(context: Context, entry: CompareDisparity, key: Key) -> Iterator[Deferred[DisparityResult]]:
    study = context.study
    rows = sample_rows(context, entry.sample, key)
    members = split_into_groups(study, rows, entry, key)
    base, largest = base_group(members, entry, key), largest_group(members)
    output = context.output_for(entry, key)
    described = study.spec.features.get(entry.by, schema.Feature())
    earlier = [both for both in planned_before(context, entry, key) if both[0].grouping() == entry.grouping()]
    limits = [
        check.min
        for check in study.spec.checks
        if isinstance(check, CheckDisparity) and check.comparison().grouping() == entry.grouping()
    ]
    for model in models_for(context, entry, key):
        planned = [other.against for other, models in earlier if model in models]
        if entry.against in planned:
            continue
        scored = score(context, model, output, rows)
        groups = measure_groups(scored, targets_of(study, model, output, rows), members)
        best = best_group(groups)
        against = base if entry.against else best or largest
        if against in [find_group(name or best or largest, members) for name in planned]:
            continue
        result = DisparityResult(
            model=model,
            models=[model],
            output=output,
            by=entry.by,
            by_label=described.label or entry.by,
            by_unit=described.unit,
            sample=entry.sample,
            bins=entry.bins,
            bins_given=entry.bins_given,
            cuts=entry.cuts,
            against=against,
            against_best=not entry.against and best is not None,
            largest=largest,
            groups=compare_groups(groups, scored, members, against, max(limits, default=0)),
            features=players_of(study, entry.features),
        )
        yield _plan_explanations(context, result, output, rows, members)


def measure_groups(scored: Scored, targets: Targets | None, members: dict[str, Ints]) -> list[Group]:
    def measured(name: str, positions: Ints) -> Group:
        if len(positions) < LEAST_ROWS:
            return Group(group=name, rows=len(positions))
        errors = None if targets is None else group_errors(scored, targets, positions)
        return Group(group=name, errors=errors, **dict(scored.at(positions).outcomes()))

    return [measured(name, positions) for name, positions in members.items()]


def compare_groups(
    groups: list[Group], scored: Scored, members: dict[str, Ints], against: str, limit: float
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


def _favourable_ratio(own: Scored, base: Scored) -> Estimate | None:
    if own.adverse is None or base.adverse is None:
        return None
    ratio = rate_ratio(SampleMean.of(~own.adverse, own.weights), SampleMean.of(~base.adverse, base.weights))
    return None if ratio is None else Estimate.of(ratio)


def _plan_explanations(
    context: Context, result: DisparityResult, output: str, rows: Selected, members: dict[str, Ints]
) -> Deferred[DisparityResult]:
    model, compared = result.model, result.compared()
    base = part_of(rows, members[result.against])
    splits, proxies = {}, {}
    for rank, group in enumerate(compared):
        own, about = part_of(rows, members[group.group]), f"{model}, {result.by} {group.group}"
        splits[group.group] = plan_split(context, model, output, own, base, group.gap or 0.0, about, len(compared))
        if rank < _GROUPS_WITH_PROXIES:
            proxies[group.group] = plan_proxies(context, model, result.by, own, base)

    def explained(group: Group) -> Group:
        if group.group not in splits:
            return group
        deferred = proxies.get(group.group)
        return group.revised(proxies=deferred() if deferred else None, **dict(splits[group.group]()))

    return lambda: result.revised(groups=[explained(group) for group in result.groups])
