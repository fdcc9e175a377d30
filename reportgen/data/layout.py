"""Finds the table on a page of cells: its header, and the empty rows, remarks and totals around it.

A total, subtotal, mean or standard deviation is known by its arithmetic. Each match gets the rough chance that an
ordinary number would come as close. A label such as "Total" only makes up for numbers with too few digits to tell.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cache, partial
from itertools import islice, product, zip_longest

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import InputError
from reportgen.data.cells import date_parts, fold, shown
from reportgen.data.sheet import NUMBER, Notation, Raw, Sheet, is_bare, loose_values, texts_of
from reportgen.schema.spec import DataSpec

HEAD_ROWS = 200
Row = tuple[int, list[str]]  # a line number and its cells

_WORD = r"(?i)(?:total[es]?|totaal|(?:^| )sum|summe|ergebnis)(?:[^a-z]|$)"
_WORD_ALONE = r"(grand |sub[- ]?)?(totals?|totaal|totale|sum|summe|gesamt\w*|average|mean) ?(:|\(.*\))?"
_MEAN_WORD = r"(?i)(?:^| )(?:average|avg|mean|mittelwert|moyenne)(?:[^a-z]|$)"
_COMPANION = r"min|minimum|maximum|median|count"  # rows whose numbers ordinary rows have too
_ROUNDING = 1e-3  # a total may differ by this share from the sum of parts that were rounded for display
_SUSPECT, _CERTAIN = 1e-4, 1e-6  # below the first chance we ask; below the second we need not
_HINT = 1e-2  # the worth of a telling word or an empty cell, and the price of each further row in a block
_LABEL_COLUMNS, _BLOCK_ROWS = 3, 8
_TRIED_ROWS = 1_000  # as subtotals, in one search: among many more, some would add up by chance
_LONG_GROUP = 100
_CELL_BUDGET = 1_000_000


def find_header(head: Sequence[Row], line: int | None, spellings: Collection[str], file: str) -> Row:
    """The row with the most known names, else the first that is too full to be a title."""
    rows = [row for row in head if extent(row[1]) and line in (None, row[0])]
    if not rows:
        problem = f"has no column names on line {line}. Check data.header." if line else "is empty."
        raise InputError(f"{file} {problem}")
    known = {fold(spelling) for spelling in spellings}
    filled = [[fold(cell) for cell in cells if cell.strip()] for _, cells in rows]
    fullest = max(map(len, filled))
    full = [2 * len(cells) > fullest for cells in filled]

    def merit(row: int) -> tuple[int, bool]:
        # A data row may hold a known name by chance, but then it usually holds a number too.
        is_data = row > full.index(True) and any(re.fullmatch(NUMBER, cell) for cell in filled[row])
        return 0 if is_data else len(known.intersection(filled[row])), full[row]

    best = max(range(len(rows)), key=merit)
    if line is None and known.isdisjoint(filled[best]) and _is_data(rows[best][1], rows[best + 1 :]):
        raise InputError(
            f"{file} seems to have no header: line {rows[best][0]} holds the values {shown(', '.join(rows[best][1]))} "
            f"where the column names should be. Add a line of names, or set data.header: {rows[best][0]} "
            "if these are the names."
        )
    return rows[best]


def trim(sheet: Sheet, data: DataSpec) -> Sheet:
    """The sheet without its empty rows, its footer and its totals."""
    empty = np.ones(len(sheet.columns[0]), dtype=bool)
    for column in sheet.columns:
        if empty.any():
            empty &= _blank(column)
    rows = np.flatnonzero(~empty)
    footer = _count_remarks(sheet, rows) if data.footer is None else data.footer
    return keep_data(sheet, rows[: max(len(rows) - footer, 0)], data)


def keep_data(sheet: Sheet, rows: Ints, data: DataSpec) -> Sheet:
    """The sheet with only those of `rows` that are not totals."""
    if data.footer != 0 and len(rows) > 1:
        rows = _without_totals(sheet, rows, Notation(sheet, data.decimal).usual or ".", data.footer)
    for position, column in enumerate(sheet.columns):  # in place, so that a large file is never held twice
        if len(rows) < len(column):
            kept = column.take(rows)
            sheet.columns[position] = kept.reset_index(drop=True) if isinstance(kept, pd.Series) else kept
    return replace(sheet, place=lambda row: sheet.place(int(rows[row])))


def extent(cells: Sequence[str]) -> int:
    """How many cells a row has, up to its last filled one."""
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1].strip()), 0)


def is_lone_phrase(cells: Sequence[str]) -> bool:
    """Whether a row holds only a first cell of several words, or a comment."""
    return extent(cells) == 1 and bool(re.search(r"^#|[^\W\d]\S* +\S|\S +[^\W\d]", cells[0].strip()))


def _is_data(cells: list[str], below: Sequence[Row]) -> bool:
    """Whether a supposed header is mostly numbers, or is more like the rows below it than unlike them."""
    names = [cell.strip() for cell in cells if cell.strip()]
    numbers = [name for name in names if re.fullmatch(NUMBER, name)]
    if numbers and numbers == [str(position) for position in range(len(numbers))]:  # as pandas names columns
        return False
    alike = unlike = 0
    for cell, *column in zip_longest(cells, *(row for _, row in below if row != cells), fillvalue=""):
        if cell.strip() and not re.fullmatch(r"(19|20)\d\d", cell):  # a year may well be a name
            holds_values = any(map(_is_value, column[:5]))
            alike += (holds_values and _is_value(cell)) or column.count(cell) > 1
            unlike += holds_values and not _is_value(cell)
    return 2 * len(numbers) >= len(names) or (alike > unlike and (alike > 1 or bool(numbers)))


def _is_value(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER, cell.strip()) or date_parts(cell))


def _blank(column: Raw) -> np.ndarray:
    if isinstance(column, pd.Series):
        return np.asarray(column.isna())
    return np.asarray(pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True))


def _count_remarks(sheet: Sheet, rows: Ints) -> int:
    """How many rows at the end are remarks. A lone phrase that could be a value of its column is a row of data."""
    start = len(rows)
    while start > 1 and len(sheet.columns) > 2 and is_lone_phrase(list(sheet.cells(rows[start - 1]))):
        start -= 1
    values = texts_of(sheet.columns[0].take(rows[: min(start, 2_000)])).drop_null().to_pylist()
    most_words = max((len(value.split()) for value in values), default=0)
    holds_names = any(re.fullmatch(r"\D+|.*[^\W\d]{3} .*", value) for value in values)
    for position, row in enumerate(rows[start:], start):
        phrase, last_column = sheet.first_cell(row), sheet.columns[-1]
        short_line = sheet.separator is not None and not last_column[row].is_valid
        set_apart = row > rows[position - 1] + 1
        is_prose = re.search(r"^[#*(©]|: ", phrase) or len(phrase.split()) > max(most_words, 3)
        if short_line or (phrase not in values and (set_apart or is_prose or not holds_names)):
            sheet.notes.append(f"The end of {sheet.name}, from the remark {shown(phrase)} on, was left out.")
            return len(rows) - position
        if row == rows[-1] and phrase not in values:
            sheet.notes.append(f"The last row of {sheet.name} holds only its first cell, and was kept as data.")
    return 0


# Totals and other rows that summarise the rest


def _without_totals(sheet: Sheet, rows: Ints, mark: str, footer: int | None) -> Ints:
    """`rows` without those that summarise others, which are noted. Raises for a row that only may do so."""
    columns = _numeric_columns(sheet, rows, mark)
    kept, doubts = rows, []
    for find in (_subtotals, _summaries, _group_means):
        positions, certain = find(sheet, kept, [column[kept] for column in columns])
        doubts += kept[positions].tolist()
        kept = np.delete(kept, positions) if certain else kept
    if footer is None and _is_called_total(sheet, kept, -1):
        doubts.append(kept[-1])
    if footer is None and kept[-1] != rows[-1]:
        doubts += [row for row in kept[-3:] if re.fullmatch(_COMPANION, fold(sheet.first_cell(row)))]
    if doubts := kept[np.isin(kept, doubts)].tolist():
        raise InputError(
            f"{sheet.name}, {sheet.place(doubts[0])}, which starts with {shown(sheet.first_cell(doubts[0]))}, looks "
            "like a total or another summary of rows. Remove such rows, set data.footer to the number of rows "
            "to leave out at the end, or set data.footer: 0 to keep every row."
        )
    if len(kept) < len(rows):
        dropped = np.setdiff1d(rows, kept, assume_unique=True)
        subject = "One row that summarises others was" if len(dropped) == 1 else f"{len(dropped):,} summary rows were"
        sheet.notes.append(f"{subject} left out of {sheet.name}, starting with {shown(sheet.first_cell(dropped[0]))}.")
    return kept


def _numeric_columns(sheet: Sheet, rows: Ints, mark: str) -> list[Floats]:
    """A large table is judged by a few columns, first those that its end rows and its first totals fill."""
    ends = np.concatenate([rows[:_BLOCK_ROWS], rows[-_BLOCK_ROWS:], rows[_labelled(sheet, rows, _WORD)][:_BLOCK_ROWS]])
    empty = np.isnan([loose_values(column.take(ends), mark) for column in sheet.columns]).sum(axis=1)
    chosen = [position for position in np.argsort(empty, kind="stable") if empty[position] < len(ends)]
    return [loose_values(sheet.columns[position], mark) for position in chosen[: max(_CELL_BUDGET // len(rows), 2)]]


def _subtotals(sheet: Sheet, rows: Ints, columns: list[Floats]) -> tuple[list[int], bool]:
    """The rows that sum a group above or below them, and whether they are surely all such rows."""
    worded, positions = _labelled(sheet, rows, _WORD), np.arange(len(rows))
    names_a_group = cache(partial(_names_a_group, sheet, rows))
    suspects: list[int] = []
    for column, order in product(map(np.nan_to_num, columns), (positions, positions[::-1])):
        tried = _up_to_limit(order, worded)
        group_names = set(filter(names_a_group, tried[worded[tried]].tolist()))
        sums, lone_sums, chance = _group_sums(column, tried, worded)
        mostly_sums = 2 * len(group_names.intersection(sums)) > len(group_names.difference(lone_sums))
        if mostly_sums or chance < _HINT / (2 * len(sheet.columns)):
            if _are_all_sums(column, worded):
                return np.flatnonzero(worded).tolist(), True
            suspects += sums
        elif np.mean(column < 0) < 0.1:  # with no word to go by, since changes of either sign often add up by chance
            for is_candidate in (column > 0, _towering(column, order)):
                sums, _, chance = _group_sums(column, _up_to_limit(order, is_candidate), is_candidate)
                suspects += sums if chance < _CERTAIN else []
    return suspects, False


def _group_sums(column: Floats, order: Ints, is_candidate: Bools) -> tuple[list[int], list[int], float]:
    """Candidates that sum the rows since the last candidate or sum: of several parts, of one, and the chance of it."""
    totals, counts = np.append(0, column[order].cumsum()), np.append(0, (column[order] != 0).cumsum())
    sums, lone_sums = [], []
    chances = {}  # by number: the same sum again, as of the codes 1, 2 and 3, is no further evidence
    after_candidate = after_sum = tries = 0
    for step in np.flatnonzero(is_candidate[order]).tolist():
        number, tries = column[order[step]], tries + 1
        for start in (after_candidate, after_sum):
            total = totals[step] - totals[start]
            if start < step and math.isclose(number, total, rel_tol=_ROUNDING, abs_tol=1e-12 * abs(totals[step])):
                # A repeated value beside negligible ones is no sum of several parts.
                is_repeat = math.isclose(number, column[order[start:step]].max(), rel_tol=_ROUNDING)
                if counts[step] - counts[start] > 1 and not is_repeat:
                    sums.append(int(order[step]))
                    chances[number] = tries * _coincidence(number, total)
                else:
                    lone_sums.append(int(order[step]))
                after_sum, tries = step + 1, 0
                break
        after_candidate = step + 1
    return sums, lone_sums, math.prod(chances.values())


def _are_all_sums(column: Floats, worded: Bools) -> bool:
    """Whether every worded row is a subtotal or the grand total, and the subtotals are not all alike."""
    sums, lone_sums, _ = _group_sums(column, np.arange(len(column)), worded)
    others = set(np.flatnonzero(worded).tolist()) - {*sums, *lone_sums}
    if math.isclose(column[~worded].sum(), column[-1], rel_tol=_ROUNDING):
        others.discard(len(column) - 1)  # the grand total
    return not others and len(set(column[sums])) > 1


def _names_a_group(sheet: Sheet, rows: Ints, position: int) -> bool:
    """Whether a label is the word alone, or with a neighbouring row's cell: "East Total", but not "Total loss"."""
    neighbours = [*rows[position - 1 : position], *rows[position + 1 : position + 2]]
    names = [fold(cell) for row in neighbours for cell in islice(sheet.cells(row), _LABEL_COLUMNS) if cell]
    labels = [fold(cell) for cell in islice(sheet.cells(rows[position]), _LABEL_COLUMNS) if re.search(_WORD, cell)]
    return any(
        re.fullmatch(_WORD_ALONE, label) or re.search(rf"(?<!\w){re.escape(name)}(?!\w)", label)
        for label, name in product(labels, names)
        if name != label
    )


def _up_to_limit(order: Ints, is_candidate: Bools) -> Ints:
    """The start of `order`, as far as it takes to meet the most candidates that one search tries."""
    return order[: np.flatnonzero(is_candidate[order])[:_TRIED_ROWS].max(initial=0) + 1]


def _towering(column: Floats, order: Ints) -> Bools:
    """Which numbers exceed the sum of very many before them, as the subtotal of a long group does."""
    before = pd.Series(column[order]).rolling(_LONG_GROUP, closed="left").sum().to_numpy()
    return np.asarray(column > np.maximum(before[order], 0))  # upwards or downwards, `order` undoes itself


def _summaries(sheet: Sheet, rows: Ints, columns: list[Floats]) -> tuple[list[int], bool]:
    """The block of rows, at an end or at a column's largest number, that best summarises the rest; and if for sure."""
    positions, sizes = range(len(rows)), range(1, min(_BLOCK_ROWS, len(rows) - 2) + 1)
    peaks: Counter[int] = Counter()
    for column in columns:
        peak = int(np.nan_to_num(np.abs(column)).argmax())
        if math.isclose(column[peak], np.nansum(column) - column[peak], rel_tol=_ROUNDING):
            peaks[peak] += 1
    blocks = [list(block) for size in sizes for block in (positions[-size:], positions[:size])]
    best_chance, best_block, certain = _SUSPECT, [], False
    for block in [*blocks, [0, positions[-1]], *([peak] for peak, _ in peaks.most_common(_BLOCK_ROWS))]:
        chances = []
        for position, matches in zip(block, _matches(columns, block), strict=True):
            log_chance = math.log(math.comb(len(columns), len(matches))) + sum(map(math.log, matches.values()))
            chances.append(math.exp(min(log_chance, 0)) * _hint(sheet, rows, position) if matches else 1)
        chance = math.prod(chances) / _HINT ** (len(block) - 1)
        if chance < best_chance:
            best_chance, best_block, certain = chance, block, max(chances) <= _CERTAIN
    return best_block, certain


def _matches(columns: list[Floats], block: list[int]) -> list[dict[float, float]]:
    """For each row of the block, its numbers that are the other rows' sum, mean or deviation, with their chances."""
    matches: list[dict[float, float]] = [{} for _ in block]
    for column in columns:
        body = np.delete(column, block)
        body = body[~np.isnan(body)]
        if np.count_nonzero(body) < 2:
            continue
        total, deviation = body.sum(), body.std()
        statistics = [total / len(body), deviation, deviation * math.sqrt(len(body) / (len(body) - 1))]
        for chances, number in zip(matches, column[block].tolist(), strict=True):
            if not abs(number) > 0:
                continue
            error = min(abs(number - statistic) for statistic in statistics)
            if abs(number - total) <= _ROUNDING * abs(number):
                # An ordinary number is also unlikely to tower over all the others.
                chances[number] = _coincidence(number, total) * min(np.abs(body).max() / abs(total), 1) ** 2
            elif error <= 0.51 * _unit(number) and _unit(number) < deviation / 5 and number not in body:
                chances[number] = _unit(number) / min(deviation, abs(number))
    return matches


def _hint(sheet: Sheet, rows: Ints, position: int) -> float:
    """What a row's words and empty cells add to the evidence of its numbers."""
    if _is_called_total(sheet, rows, position):
        return _CERTAIN
    compared = np.append(rows[position], np.delete(rows, position)[:10])
    blanks = np.sum([_blank(column.take(compared)) for column in sheet.columns], axis=0)
    emptier = blanks[0] > blanks[1:].max()
    return _HINT if emptier or re.search(_WORD, sheet.first_cell(rows[position])) else 1


def _group_means(sheet: Sheet, rows: Ints, columns: list[Floats]) -> tuple[list[int], bool]:
    """The rows with a word such as "Average", if each holds the mean of the group above it. They are never certain."""
    worded = _labelled(sheet, rows, _MEAN_WORD)
    for column in columns if worded.any() else ():
        groups = pd.Series(column[~worded]).groupby(worded.cumsum()[~worded]).agg(["mean", "std"])
        groups = groups.assign(stated=pd.Series(column[worded])).query("std > 0").dropna()
        units = groups["stated"].map(_unit)
        are_means = ((groups["stated"] - groups["mean"]).abs() <= 0.51 * units).all()
        if are_means and (units / groups["std"]).clip(upper=1).prod() < _SUSPECT / len(columns):
            return np.flatnonzero(worded).tolist(), False
    return [], False


def _is_called_total(sheet: Sheet, rows: Ints, position: int) -> bool:
    """Whether a row starts with such a word, which is no level of its column."""
    label = sheet.first_cell(rows[position])
    if not re.fullmatch(_WORD_ALONE, fold(label)):
        return False
    column = sheet.columns[list(sheet.cells(rows[position])).index(label)]
    return bool(np.sum(np.asarray(texts_of(column).take(rows)) == label) <= 1)


def _labelled(sheet: Sheet, rows: Ints, pattern: str) -> Bools:
    """Which rows have such a word in one of their first cells."""
    worded = np.zeros(len(rows), dtype=bool)
    for labels in sheet.columns[:_LABEL_COLUMNS]:
        may_hold_words = labels.dtype.kind in "OU" if isinstance(labels, pd.Series) else not is_bare(labels)
        if may_hold_words:
            worded |= np.asarray(pc.match_substring_regex(texts_of(labels), pattern).fill_null(False))[rows]
    return worded


def _unit(number: float) -> float:
    """The place of the last digit that is not 0: 100 for 3,600 and 0.01 for 0.36."""
    # A number that was stored as float32 shows digits that nobody wrote.
    is_narrow = abs(number) < 1e38 and float(np.float32(number)) == number
    digits = str(np.float32(number)) if is_narrow else f"{number:.11e}"
    return 10.0 ** int(Decimal(digits).normalize().as_tuple().exponent)


def _coincidence(number: float, total: float) -> float:
    """Roughly the chance that an unrelated number comes this close to a total: 1 in 36 for 36, 3,600 or 0.36."""
    return max(_unit(number), 2 * abs(number - total)) / abs(number) if number else 1
