"""Splits a sample into the groups that an entry means."""

from dataclasses import replace

from reportgen.analyses.disparity.analysis import CompareDisparity
from reportgen.analyses.disparity.result import find_group
from reportgen.analyses.gap.result import LEAST_ROWS
from reportgen.arrays import Ints
from reportgen.data.cells import parse_cell
from reportgen.data.table import Table
from reportgen.errors import InputError, Key
from reportgen.methods.column import Column
from reportgen.methods.grouping import group_rows, group_rows_at
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.results.numbers import counted, listing

_MOST_GROUPS = 60


def column_within(study: Study, rows: Selected, name: str) -> Column:
    table = rows.table
    needed = list(dict.fromkeys(filter(None, [name, table.weight, table.exposure])))
    return column_to_group(study, replace(table, frame=table.frame[needed].iloc[rows.positions]), name)


def column_to_group(study: Study, table: Table, name: str) -> Column:
    declared = name in study.spec.features and bool(study.spec.features[name].levels)
    return Column(table, name, coded=study.kinds.get(name) == "categorical", declared=declared)


def split_into_groups(study: Study, rows: Selected, entry: CompareDisparity, key: Key) -> dict[str, Ints]:
    """By group: positions within the selected rows."""
    if entry.by not in rows.table.kinds:
        raise InputError(f"{rows.path} has no readable column '{entry.by}'.", (*key, "by"))
    column = column_within(study, rows, entry.by)
    by_level = not column.ordered or (column.coded and not entry.bins_given and entry.cuts is None)
    if by_level and column.data.nunique() > _MOST_GROUPS:
        advice = "Give bins or cuts." if column.ordered else "Name a column with fewer levels."
        raise InputError(
            f"'{entry.by}' makes {column.data.nunique():,} groups; the limit is {_MOST_GROUPS}. {advice}", (*key, "by")
        )
    if entry.cuts is None:
        groups = group_rows(column, entry.bins, keep_codes=not entry.bins_given)
    else:
        groups = group_rows_at(column, _cut_values(rows, column, entry.cuts, (*key, "cuts")))
    if len(groups) < 2:
        raise InputError(
            f"'{entry.by}' makes only one group, {next(iter(groups))}, in {rows.description}, "
            "so there is nothing to compare.",
            (*key, "cuts" if entry.cuts else "by"),
        )
    return groups


def _cut_values(rows: Selected, column: Column, cuts: list[str], key: Key) -> list[object]:
    if not column.ordered:
        raise InputError(f"cuts need a number or a date, and '{column.name}' holds categories.", key)
    if len(cuts) >= _MOST_GROUPS:
        raise InputError(f"{len(cuts):,} cuts make too many groups; the limit is {_MOST_GROUPS}.", key)
    try:
        return sorted({parse_cell(rows.table, column.name, cut) for cut in cuts})
    except InputError as error:
        error.key = key
        raise


def largest_group(groups: dict[str, Ints]) -> str:
    return max(groups, key=lambda name: len(groups[name]))


def base_group(groups: dict[str, Ints], entry: CompareDisparity, key: Key) -> str:
    """The one that the entry names, or else the largest."""
    name = largest_group(groups) if entry.against is None else find_group(entry.against, groups)
    if name is None:
        known = listing((f"'{group}'" for group in groups), 12)
        raise InputError(f"'{entry.by}' has no group '{entry.against}'. Its groups are {known}.", (*key, "against"))
    if len(groups[name]) < LEAST_ROWS:
        which = "the largest group" if entry.against is None else "the group"
        raise InputError(
            f"{which}, '{name}', has only {counted(len(groups[name]), 'row')}, "
            f"and one to compare with needs {LEAST_ROWS}.",
            (*key, "by" if entry.against is None else "against"),
        )
    return name
