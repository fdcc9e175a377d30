"""A line of the benchmark, and its table in Markdown."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

import numpy as np

from reportgen.core.arrays import Floats


@dataclass(frozen=True)
class Row:
    work: str
    against: str
    target: str
    measured: str
    met: bool


def show(rows: Iterable[Row]) -> None:
    """Prints each row as soon as it has been measured."""
    print("| Work | Against | Target | Measured | Met |\n| --- | --- | --- | --- | --- |", flush=True)
    for row in rows:
        print("|", " | ".join([*astuple(row)[:-1], "yes" if row.met else "no"]), "|", flush=True)


def agreement(actual: Floats, expected: Floats, allowed: float) -> str:
    """The largest difference as a share of the largest value."""
    share = np.abs(actual - expected).max() / np.abs(expected).max()
    assert share <= allowed, f"the values differ by {share:.1e}"
    return f"values agree to {share:.0e}"


def faster(work: str, against: str, target: float, theirs: float, ours: float, *remarks: str) -> Row:
    measured = "; ".join([f"{theirs / ours:,.1f} times ({ours:.3g} s against {theirs:.3g} s)", *remarks])
    return Row(work, against, f"{target:,g} times faster", measured, theirs / ours >= target)
