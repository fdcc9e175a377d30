"""Measures each group, and plans the split of its gap and its proxies."""

from collections.abc import Iterator

from reportgen.analyses.disparity.analysis import CompareDisparity
from reportgen.analyses.disparity.errors import Targets, group_errors, targets_of
from reportgen.analyses.disparity.groups import base_group, largest_group, split_into_groups
from reportgen.analyses.disparity.result import DisparityResult, Group, find_group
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
from reportgen.stats.intervals import SampleMean, rate_ratio

_GROUPS_WITH_PROXIES = 3


def plan_disparity(context: Context, entry: CompareDisparity, key: Key) -> Iterator[Deferred[DisparityResult]]:
    study = context.study
    rows = sample_rows(context, entry.sample, key)
    members = split_into_groups(rows, entry, key)
    against, largest = base_group(members, entry, key), largest_group(members)
    output = context.output_for(entry, key)
    described = study.spec.features.get(entry.by, schema.Feature())
    planned = {
        model
        for other, models in planned_before(context, entry, key)
        if other.grouping() == entry.grouping() and find_group(other.against or largest, members) == against
        for model in models
    }
    for model in models_for(context, entry, key):
        if model in planned:
            continue
        scored, targets = score(context, model, output, rows), targets_of(study, model, output, rows)
        result = DisparityResult(
            model=model,
            models=[model],
            output=output,
            by=entry.by,
            by_label=described.label or entry.by,
            by_unit=described.unit,
            sample=entry.sample,
            bins=entry.bins,
            cuts=entry.cuts,
            against=against,
            largest=largest,
            groups=measure_groups(scored, targets, members, against),
            features=players_of(study, entry.features),
        )
        yield _plan_explanations(context, result, output, rows, members)


def measure_groups(scored: Scored, targets: Targets | None, members: dict[str, Ints], against: str) -> list[Group]:
    base, groups = scored.at(members[against]), []
    for name, positions in members.items():
        if len(positions) < LEAST_ROWS:
            groups.append(Group(group=name, rows=len(positions)))
            continue
        own = scored.at(positions)
        errors = None if targets is None else group_errors(scored, targets, positions)
        group = Group(group=name, errors=errors, **dict(own.outcomes()))
        if name != against:
            tests = own.against(base)
            group = group.revised(tests=tests, gap=tests.gap.value)
            if own.adverse is not None and base.adverse is not None:
                favourable = SampleMean.of(~own.adverse, own.weights), SampleMean.of(~base.adverse, base.weights)
                ratio = rate_ratio(*favourable)
                group = group.revised(ratio=None if ratio is None else Estimate.of(ratio))
        groups.append(group)
    return groups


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
