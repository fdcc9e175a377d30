"""A change, and the pair of reports in which every part of `diff` looks for changes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from reportgen.results.base import Unit, Value
from reportgen.results.comparison import Comparison
from reportgen.results.data import InstanceRecord
from reportgen.results.explanations import DEFAULT_REFERENCE
from reportgen.results.leaves import Tolerance, differing_leaves
from reportgen.results.numbers import listing, told_apart
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results

# A diff makes hundreds of comparisons, so the usual 2 standard errors would raise false alarms.
NOISE_ERRORS = 4.0
TABLE_SECTION = "Whole table"


@dataclass(frozen=True)
class Change:
    section: str
    text: str
    # A detail is listed only beside a difference. A cause, such as another input, is no difference in itself, and
    # neither is context, which says what stayed the same.
    role: Literal["difference", "detail", "cause", "context"] = "difference"
    headline: bool = False  # it may stand in the first lines, which say whether to worry

    @property
    def counts(self) -> bool:
        return self.role in ("difference", "detail")


def value_text(value: Value) -> str:
    if value is None:
        return "missing"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def move_text(before: float, after: float, *, signed: bool = False) -> str:
    return " → ".join(told_apart(before, after, signed=signed))


def share_move(before: float, after: float) -> str:
    """In per cent, with enough decimals to differ."""
    if before == after:
        return f"stays at {after:.1%}"
    decimals = next((places for places in range(1, 9) if f"{before:.{places}%}" != f"{after:.{places}%}"), 9)
    return f"{before:.{decimals}%} → {after:.{decimals}%}"


@dataclass(frozen=True)
class ReportPair:
    old: Results
    new: Results
    tolerance: float = 0.0  # changes up to this size are ignored
    only_models: list[str] | None = None
    # Where the reports lie, for the files that a build may write beside one.
    old_folder: Path | None = None
    new_folder: Path | None = None

    @cached_property
    def say(self) -> Phrasing:
        return Phrasing(self.new)

    @cached_property
    def models(self) -> list[str]:
        """Those to compare."""
        return [name for name in self.only_models or self.new.model_named if name in self.old.model_named]

    @property
    def same_scale(self) -> bool:
        return self.old.output.scale == self.new.output.scale

    @property
    def same_draws(self) -> bool:
        """Whether both builds drew the same random rows, so that an estimate without an error can be compared."""
        old, new = self.old, self.new
        same_data = old.data.rows == new.data.rows and old.features == new.features
        same_reference = old.references[DEFAULT_REFERENCE].background == new.references[DEFAULT_REFERENCE].background
        return old.provenance.seed == new.provenance.seed and same_data and same_reference

    @property
    def scale_suffix(self) -> str:
        return f", in {self.say.quantity}" if self.say.in_log_odds else ""

    @cached_property
    def rounding(self) -> Tolerance:
        old, new = Tolerance.of(self.old), Tolerance.of(self.new)
        return Tolerance(max(old.absolute, new.absolute), max(old.relative, new.relative))

    @cached_property
    def instances(self) -> list[tuple[InstanceRecord, InstanceRecord]]:
        """Matched by id, or else by row. A name only tells apart several versions of one row."""
        pairs = []
        unmatched_old, unmatched_new = list(self.old.instances), list(self.new.instances)
        for same_name in (True, False):
            for before in list(unmatched_old):
                for after in unmatched_new:
                    if _identity(after) == _identity(before) and (after.name == before.name or not same_name):
                        pairs.append((before, after))
                        unmatched_old.remove(before)
                        unmatched_new.remove(after)
                        break
        return pairs

    def level_move(self, before: float, after: float) -> str:
        """From one stored prediction to another, as the pages show them."""
        return move_text(self.say.scale.shown(before), self.say.scale.shown(after))

    def contribution_move(self, before: float, after: float) -> str:
        if self.say.in_factors:
            return "× " + self.level_move(before, after).replace("→", "→ ×")
        return move_text(before, after, signed=True)

    def subject(self, model: str, instance: str) -> str:
        return instance if model == self.new.models[0].name else f"{instance} ({self.say.model(model)})"

    def field_changes(self, old: Comparison, new: Comparison) -> Iterator[Change]:
        """One change that lists the numbers which moved by more than their rounding and the tolerance."""
        moves = []
        for leaf in differing_leaves(old, new, self.rounding):
            if not leaf.recorded or leaf.unit is Unit.WORDING or leaf.path == "text":
                continue
            if isinstance(leaf.old, float) and isinstance(leaf.new, float):
                if abs(leaf.new - leaf.old) > self.tolerance:
                    moves.append(f"{leaf.path} {move_text(leaf.old, leaf.new)}")
            else:
                moves.append(f"{leaf.path} changed")
        if moves:
            yield Change("Comparisons", f"{self.comparison_name(new)}: {listing(moves, 3)}")

    def comparison_name(self, comparison: Comparison) -> str:
        return ", ".join([comparison.title or comparison.compare, *self.say.subject(comparison)])


def _identity(instance: InstanceRecord) -> object:
    if instance.row is None:
        return instance.name
    return instance.id or (instance.path, instance.row), tuple(instance.changed)
