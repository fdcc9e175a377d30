"""Splits rows into named segments: by the levels of a column, by bins of a number, by period, or by several columns."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reportgen.core import limits
from reportgen.core.arrays import Bools, Ints
from reportgen.core.errors import InputError, Key, belonging_to
from reportgen.core.numbers import listing
from reportgen.data.cells import parse_cell
from reportgen.methods.column import MISSING_GROUP, Column, group_rows, group_rows_at
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.schema.fields import Period, Segmented

Segments = dict[str, Ints]  # by name, in the columns' order: ascending positions within the selected rows

_PERIOD_NAMES = {"month": "{0.year:04}-{0.month:02}", "quarter": "{0.year:04}-Q{0.quarter}", "year": "{0.year:04}"}


def split(study: Study, rows: Selected, entry: Segmented, key: Key, most: int = limits.SEGMENTS) -> Segments:
    """Every row is in one segment, and there is none without `by`. `key` is the entry's.

    Rare levels share a segment, and missing values have the last. Only a period of a single column can be empty.
    """
    names, quoted = entry.by or [], listing(f"'{name}'" for name in entry.by or ())
    for name in names:
        if name not in rows.table.kinds:
            raise InputError(f"{rows.path} has no readable column '{name}'.", (*key, "by"))
    dates = [name for name in names if rows.table.kinds[name] == "date" and not entry.cuts_of(name)]
    if entry.period and not dates:
        message = f"period needs a column of dates, and {quoted} holds none. Leave it out to split by value."
        raise InputError(message, (*key, "period"))
    parts = []
    for name in names:
        column, period = column_within(study, rows, name), entry.period if name in dates else None
        parts.append(_periods(column, period, key, most) if period else _groups(study, rows, column, entry, key, most))
    if len(parts) < 2:
        return parts[0] if parts else {}
    crossed = _crossed(parts, len(rows.positions))
    if len(crossed) > most:
        message = f"{quoted} make {len(crossed):,} groups; the limit is {most}. Name fewer columns."
        raise InputError(message, (*key, "by"))
    return crossed


def among_kept(segments: Segments, kept: Bools) -> Segments:
    """The same segments, as positions among the rows that are kept."""
    places = np.cumsum(kept) - 1
    return {name: places[rows[kept[rows]]] for name, rows in segments.items()}


def column_within(study: Study, rows: Selected, name: str) -> Column:
    table, declared = rows.table, bool(study.spec.feature(name).levels)
    needed = list(dict.fromkeys(filter(None, [name, table.weight, table.exposure])))
    table = replace(table, frame=table.frame[needed].iloc[rows.positions])
    return Column(table, name, coded=study.kinds.get(name) == "categorical", declared=declared)


def _groups(study: Study, rows: Selected, column: Column, entry: Segmented, key: Key, most: int) -> Segments:
    cuts = entry.cuts_of(column.name)
    by_level = not column.ordered or (column.coded and not entry.bins_given and cuts is None)
    if by_level and (count := _group_count(column)) > most:
        advice = "Give bins or cuts." if column.ordered else "Name a column with fewer levels."
        raise InputError(f"'{column.name}' makes {count:,} groups; the limit is {most}. {advice}", (*key, "by"))
    if cuts is None:
        return levels_or_ranges(study, column, entry.bins, bins_given=entry.bins_given)
    if not column.ordered:
        raise InputError(f"cuts need a number or a date, and '{column.name}' holds categories.", (*key, "cuts"))
    if len(cuts) >= most:
        raise InputError(f"{len(cuts):,} cuts make too many groups; the limit is {most}.", (*key, "cuts"))
    with belonging_to(*key, "cuts"):
        return group_rows_at(column, sorted({parse_cell(rows.table, column.name, cut) for cut in cuts}))


def levels_or_ranges(study: Study, column: Column, bins: int, *, bins_given: bool) -> Segments:
    """Whole numbers may be codes, of which a range would hide a bad one. So the report tells of such ranges."""
    groups = group_rows(column, bins, keep_codes=not bins_given)
    if column.kind == "whole" and not (column.coded or bins_given) and len(groups) < column.data.nunique(dropna=False):
        study.ranged.add(column.name)
    return groups


def _group_count(column: Column) -> int:
    """Rare levels make one group, unless they hold most rows, as those of an id do."""
    rows = column.data.value_counts().loc[lambda counts: counts > 0]
    rare = rows[np.array([column.is_rare(level) for level in rows.index], dtype=bool)]
    return len(rows) if 2 * rare.sum() > rows.sum() else len(rows) - max(len(rare) - 1, 0)


def _periods(column: Column, period: Period, key: Key, most: int) -> Segments:
    """Each from the first to the last, by the calendar of the column's own time zone."""
    periods, name = column.data.dt.tz_localize(None).dt.to_period(period[0].upper()), _PERIOD_NAMES[period].format
    span = pd.period_range(periods.min(), periods.max()) if periods.notna().any() else []
    if len(span) > most:
        raise InputError(
            f"'{column.name}' runs from {name(span[0])} to {name(span[-1])}, which makes {len(span):,} periods; "
            f"the limit is {most}. Use a longer period, or a sample of fewer dates.",
            (*key, "period"),
        )
    segments = {name(one): np.flatnonzero(periods.array == one) for one in span}
    return segments | {MISSING_GROUP: np.flatnonzero(periods.isna())} if periods.hasnans else segments


def _crossed(parts: list[Segments], count: int) -> Segments:
    """The combinations that occur among `count` rows, named like "female, under 25"."""
    codes = np.empty((count, len(parts)), dtype=np.intp)
    for place, part in enumerate(parts):
        for code, positions in enumerate(part.values()):
            codes[positions, place] = code
    members = sorted(pd.DataFrame(codes).groupby(list(range(len(parts)))).indices.items())
    levels = [list(part) for part in parts]
    combinations = [[own[code] for own, code in zip(levels, combination, strict=True)] for combination, _ in members]
    names = [", ".join(combination) for combination in combinations]
    if len(set(names)) < len(names):  # levels with commas of their own
        names = [", ".join(map(repr, combination)) for combination in combinations]
    return {name: positions for name, (_, positions) in zip(names, members, strict=True)}
