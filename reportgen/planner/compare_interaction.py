"""Two features of one instance, varied together."""

from functools import partial

import numpy as np
import pandas as pd

from reportgen.data.table import label, plain
from reportgen.errors import InputError, Key
from reportgen.planner.board import Board
from reportgen.planner.compare_instance import Drafts, each
from reportgen.planner.instances import Case
from reportgen.planner.task import Cost, Later
from reportgen.profiles.column import position_of
from reportgen.profiles.curves import responses, what_if
from reportgen.results.bounds import rounding_error
from reportgen.results.records import Comparison, Curve, Surface, Value
from reportgen.shapley.scale import on_scale
from reportgen.spec import schema

_SIDE_POINTS = 25
_MOST_CURVES = 12  # past this many levels, a heat map reads better


def interaction(board: Board, entry: schema.CompareInteraction, key: Key) -> Drafts:
    if len(set(entry.features)) < 2:
        raise InputError("name two different features.", (*key, "features"))
    # Where one feature has few levels, each level gets a curve along the other.
    along, across = sorted(entry.features, key=lambda name: _has_few_levels(board, name))
    for model, case in each(board, entry, key):
        yield _plan(board, model, case, along, across)


def _has_few_levels(board: Board, feature: str) -> bool:
    most = 4 if board.grids.columns[feature].ordered else _MOST_CURVES
    return len(set(board.grids.values(feature))) <= most


def _plan(board: Board, model: str, case: Case, along: str, across: str) -> Later[Comparison]:
    study, as_curves = board.study, _has_few_levels(board, across)
    first = board.grids.through(along, case.frame[along], None if as_curves else _SIDE_POINTS)
    second = board.grids.through(across, case.frame[across], _SIDE_POINTS)
    by_second = board.judging.ask(what_if(case.context, {across: second}), [along])
    by_first = board.judging.ask(what_if(case.context, {along: first}), [across])
    task = board.tasks.add(
        "interaction",
        f"{model}, {case.name}, {along} by {across}",
        Cost("grid", len(first) * len(second)),
        partial(responses, study.models[model], by_second.rows[study.features], {along: first}),
    )

    def finish() -> Comparison:
        column = study.models[model].outputs.index(case.output)
        values = on_scale(np.array(task.result().by_feature[along])[:, :, column], study.spec.output.scale)
        one_way, other_way = by_second.flags(along, first), by_first.flags(across, second)
        plausible = [
            [_both(one_way[row][point], other_way[point][row]) for point in range(len(first))]
            for row in range(len(second))
        ]
        own = position_of(case.frame[along].iloc[0], first), position_of(case.frame[across].iloc[0], second)
        beyond = values - values.mean(axis=0) - values.mean(axis=1, keepdims=True) + values.mean()
        largest = float(np.abs(beyond).max())
        additive = largest <= rounding_error(study.models[model].precision, float(np.abs(values).max()))
        surface = Surface(
            features=(along, across),
            grids=(_plain(first), _plain(second)),
            predictions=values.T.tolist(),
            plausible=[list(flags) for flags in zip(*plausible, strict=True)],
            own=own,
        )
        curves = [
            Curve(
                label="missing" if pd.isna(level) else label(level),
                model=model,
                instance=case.name,
                output=case.output,
                feature=along,
                grid=surface.grids[0],
                predictions=values[row].tolist(),
                plausible=plausible[row],
                own=own[0] if row == own[1] else None,
            )
            for row, level in enumerate(second if as_curves else ())
        ]
        return Comparison(
            compare="interaction",
            models=[model],
            instance=case.name,
            output=case.output,
            by=across,
            curves=curves,
            surface=surface,
            numbers={
                "non_additive_share": 0.0 if additive else float(beyond.var() / values.var()),
                "largest_gap": 0.0 if additive else largest,
            },
        )

    return finish


def _both(first: bool | None, second: bool | None) -> bool | None:
    return False if False in (first, second) else first or second


def _plain(grid: pd.Series) -> list[Value]:
    return [plain(value) for value in grid]
