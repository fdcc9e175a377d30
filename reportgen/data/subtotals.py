"""Finds rows of subtotals among the data. "Total" may also be part of a name, and small numbers add up by chance."""

import math
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from reportgen.arrays import Bools, Floats, Ints
from reportgen.data.numbers import loose_values
from reportgen.data.sheet import Raw, Sheet, texts_of
from reportgen.errors import InputError

_WORD = r"(total[es]?|totaal|(^| )sum|summe|ergebnis)([^a-z]|$)"
_LABEL_COLUMNS = 3
_SURVEYED_ROWS = 5_000
_DISPLAY_ROUNDING = 1e-3
_CHANCE = 0.01  # that a file without subtotals has sums as striking, in any column
_MARKS = ".,"


def subtotal_rows(sheet: Sheet, rows: Ints) -> Ints:
    """Those of `rows` that sum the ones above them, with any grand total. Raises where only some are clear."""
    labels = [column for column in sheet.columns[:_LABEL_COLUMNS] if not isinstance(column, pd.Series)]
    labelled = np.zeros(len(rows), dtype=bool)
    for column in labels:
        labelled |= np.asarray(pc.match_substring_regex(column, _WORD, ignore_case=True).fill_null(False))[rows]
    first, marked = rows[:_SURVEYED_ROWS], labelled[:_SURVEYED_ROWS]
    if not labelled[:-1].any() or not marked.any():  # a last row alone is the footer's business
        return rows[:0]
    cells = list(zip(*(column.take(first).fill_null("").to_pylist() for column in labels), strict=True))
    plain = np.array([_is_plain(cells, place) for place in np.flatnonzero(marked).tolist()])
    chance = _CHANCE / (2 * len(sheet.columns))
    suspects: list[int] = []
    for column in sheet.columns:
        for mark in _MARKS:
            values = _values(column, first, mark)
            above, below = _Sums.of(values, marked), _Sums.of(values[::-1], marked[::-1])
            if above.convincing(plain, chance):
                if _all_clear(_values(column, rows, mark), labelled):
                    return rows[labelled]
                suspects.append(first[marked][above.found][0])
            elif below.convincing(plain[::-1], chance):
                suspects.append(first[marked][below.found[::-1]][0])
    if suspects:
        raise InputError(
            f"{sheet.name}, {sheet.place(suspects[0])} looks like a row of subtotals, and it is not clear which others "
            "are. Remove them from the file, or set data.footer: 0 to keep every row."
        )
    return rows[:0]


def _is_plain(cells: list[tuple[str, ...]], place: int) -> bool:
    """Whether a label is the word alone, or with a neighbouring row's cell: "East Total", but not "Total loss"."""
    beside = [_words(cell) for row in (*cells[place - 1 : place], *cells[place + 1 : place + 2]) for cell in row]
    for label in map(_words, cells[place]):
        rest = {word for word in label if not re.search(_WORD, word)}
        if rest != label and (rest <= {"sub", "grand"} or any(words and words <= rest for words in beside)):
            return True
    return False


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold()))


def _values(column: Raw, rows: Ints, mark: str) -> Floats:
    values: Floats = loose_values(texts_of(column[: rows[-1] + 1]), mark)[rows]
    return values


@dataclass(frozen=True)
class _Sums:
    """One column's labelled rows."""

    totals: Floats
    gaps: Floats  # from the sum of the group above; infinite where it is no such sum
    telling: Bools  # whether the group has several numbers

    @classmethod
    def of(cls, values: Floats, labelled: Bools) -> "_Sums":
        """A group starts after the last labelled row or, if that was only a name, after the last subtotal."""
        places = np.flatnonzero(labelled)
        sums, filled = (np.concatenate([[0], parts.cumsum()]) for parts in (values, values != 0))
        gaps, telling = np.full(len(places), np.inf), np.zeros(len(places), dtype=bool)
        after_label = after_subtotal = 0
        for number, place in enumerate(places.tolist()):
            telling[number] = filled[place] - filled[after_label] > 1
            for start in (after_label, after_subtotal):
                gap = abs(sums[place] - sums[start] - values[place])
                if start < place and gap <= _DISPLAY_ROUNDING * abs(values[place]) + 1e-12 * abs(sums[place]):
                    gaps[number], telling[number], after_subtotal = gap, filled[place] - filled[start] > 1, place + 1
                    break
            after_label = place + 1
        return cls(values[places], gaps, telling)

    @property
    def found(self) -> Bools:
        return np.isfinite(self.gaps) & self.telling

    def convincing(self, plain: Bools, chance: float) -> bool:
        """Most plainly labelled rows are sums, or the sums have too many digits to be coincidence."""
        if self.found[plain].sum() > self.telling[plain].sum() / 2:
            return True
        # The same sum again, as of the codes 1, 2 and 3, is no further evidence.
        distinct = dict(zip(np.abs(self.totals[self.found]).tolist(), self.gaps[self.found].tolist(), strict=True))
        odds = [len(self.totals) * _coincidence(total, gap) for total, gap in distinct.items()]
        return sum(map(math.log, odds)) - math.lgamma(len(odds) + 1) < math.log(chance)


def _coincidence(total: float, gap: float) -> float:
    """Roughly the chance that an unrelated number comes this close: 1 in 36 for 36, 3,600 or 0.36."""
    digits = f"{total:.11e}".partition("e")[0].replace(".", "").rstrip("0")
    return max(1 / int(digits), 2 * gap / total) if total else 1


def _all_clear(values: Floats, labelled: Bools) -> bool:
    sums = _Sums.of(values, labelled)
    summed = np.isfinite(sums.gaps)
    summed[-1] |= labelled[-1] and np.isclose(values[~labelled].sum(), values[-1], rtol=_DISPLAY_ROUNDING, atol=0)
    return bool(summed.all() and len(set(sums.totals[sums.found])) > 1)
