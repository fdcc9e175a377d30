"""Plans what the report says about the data and the instances, apart from any model."""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.data.table import plain, stack
from reportgen.planner.board import Board
from reportgen.planner.instances import Case
from reportgen.planner.judging import breaks
from reportgen.planner.study import Study
from reportgen.planner.task import Cost, Later
from reportgen.profiles import association, realism
from reportgen.profiles.column import Column, numbers
from reportgen.profiles.plausibility import MIN_ROWS
from reportgen.results import records
from reportgen.results.records import Value
from reportgen.spec import schema

_STORED_STRENGTH = 0.5
_MOST_PAIRS = 1_000
_EVIDENCE_LEVELS = 12
_MIXING_ROWS = 500


def describe_feature(study: Study, column: Column) -> records.Feature:
    described = study.spec.features.get(column.name, schema.Feature())
    ends = (column.data.min(), column.data.max()) if column.ordered else (None, None)
    return records.Feature(
        name=column.name,
        label=described.label or column.name,
        kind=column.kind,
        unit=described.unit,
        missing_label=described.missing_label,
        fixed=described.fixed,
        missing=column.missing,
        minimum=plain(ends[0]),
        maximum=plain(ends[1]),
        levels=[plain(level) for level in column.levels],
        counts=column.counts,
    )


def describe_constraint(study: Study, expression: str) -> records.Constraint:
    broken = np.flatnonzero(breaks(study, expression, study.table.frame))
    return records.Constraint(
        expression=expression,
        features=study.constrained_by(expression),
        violations=len(broken),
        first_row=int(broken[0]) if len(broken) else None,
    )


def plan_instances(board: Board) -> Callable[[], list[records.Instance]]:
    study, rows = board.study, stack([case.context for case in board.cases])
    realisms = _plan_realism(board) if len(board.judging.sample) >= MIN_ROWS else []

    def finish() -> list[records.Instance]:
        standing = {name: column.standing(rows[name]) for name, column in board.grids.columns.items()}
        broken = {rule: breaks(study, rule, rows) for rule in study.spec.constraints}
        return [
            records.Instance(
                name=case.name,
                row=case.row,
                id=case.id,
                path=case.path,
                origin=case.origin,
                values={name: plain(values.iloc[0]) for name, values in case.frame.items()},
                changed=list(case.entry.set),
                omitted=[name for name in study.features if case.row is None and name not in written],
                observed=case.observed,
                output=case.output,
                standing={name: shares[place] for name, shares in standing.items()},
                broken_constraints=[rule for rule, flags in broken.items() if flags[place]],
                realism=realisms[place]() if realisms else None,
            )
            for place, case in enumerate(board.cases)
            for written in [{**(case.entry.values or {}), **case.entry.set}]
        ]

    return finish


def _plan_realism(board: Board) -> list[Later[records.Realism]]:
    study, partners = board.study, board.explanations.default.frame
    space = realism.Space(board.judging.sample, study.kinds)
    partners = partners.iloc[:: len(partners) // _MIXING_ROWS + 1]
    call = partial(realism.usual_distances, space)
    usual = board.tasks.add("realism", "the data", Cost("nearest rows", seconds=0.2), call)

    def plan(case: Case) -> Later[records.Realism]:
        call = partial(realism.own_distances, space, case.frame, partners, study.players, study.spec.seed)
        own = board.tasks.add("realism", case.name, Cost("nearest rows", seconds=0.02), call)
        return lambda: realism.realism_of(own.result(), usual.result())

    return [plan(case) for case in board.cases]


def plan_strengths(board: Board) -> Callable[[], Floats]:
    """How strongly each pair of features moves together; all zero where the rows are too few to tell."""
    sample, count = board.judging.sample, len(board.study.features)
    if len(sample) < MIN_ROWS // 2:
        return lambda: np.zeros((count, count))
    call = partial(association.strengths, sample, board.study.kinds)
    task = board.tasks.add("association", "every pair of features", Cost("rank correlations", seconds=0.05), call)
    return lambda: np.array(task.result().matrix)


def associations(study: Study, strengths: Floats) -> list[records.Association]:
    pairs = [pair for pair in combinations(range(len(strengths)), 2) if strengths[pair] >= _STORED_STRENGTH]
    return [
        records.Association(
            features=(study.features[first], study.features[second]),
            measure=association.measure_name(study.kinds[study.features[first]], study.kinds[study.features[second]]),
            strength=strengths[first, second],
        )
        for first, second in sorted(pairs, key=lambda pair: -strengths[pair])[:_MOST_PAIRS]
    ]


def evidence(board: Board, profiles: list[records.Profile], strengths: Floats) -> records.Evidence | None:
    """Counts around the profile whose implausible stretch moves the audited model's prediction most."""
    study = board.study
    straying = [one for one in profiles if one.model == study.audited.name and one.strays]
    for worst in sorted(straying, key=lambda one: -one.implausible_swing):
        case = next(case for case in board.cases if case.name == worst.instance)
        ties = strengths[study.features.index(worst.feature)] * case.frame.notna().to_numpy()[0]
        if ties.max() > 0:
            names = worst.feature, study.features[int(ties.argmax())]
            (first, across), (second, down) = (_binned(board.grids.columns[name], case.frame[name]) for name in names)
            counts = np.zeros((across.max() + 1, down.max() + 1), dtype=int)
            known = (across >= 0) & (down >= 0)
            np.add.at(counts, (across[known], down[known]), 1)
            return records.Evidence(
                instance=case.name, feature=names[0], partner=names[1], bins=(first, second), counts=counts.tolist()
            )
    return None


def _binned(column: Column, own: pd.Series) -> tuple[list[Value], Ints]:
    """The bins' edges or levels, and each data row's bin; −1 for none."""
    if column.ordered:
        edges, points = column.edges(), numbers(column.data)
        bins = np.where(np.isnan(points), -1, np.searchsorted(edges[1:-1], points, "right"))
        return [plain(edge) for edge in (column.axis.values(edges) if column.kind == "date" else edges)], bins
    common = {column.levels[place] for place in np.argsort(column.counts, kind="stable")[-_EVIDENCE_LEVELS:]}
    levels = [level for level in dict.fromkeys([*column.levels, *own.dropna()]) if level in common | set(own.dropna())]
    return [plain(level) for level in levels], pd.Index(levels, dtype=object).get_indexer(column.data.astype(object))
