"""The check that holds a model to an approved one, and the comparison that it reads."""

from typing import Annotated, Any, Literal

from pydantic import Field

from reportgen.schema.base import Comparison, Estimate, Exact, Prediction, Record, Unitless
from reportgen.schema.fields import AnyCase, CheckSpec, ComparisonSpec, OneOrMore, Segmented, Text
from reportgen.stats.metrics import MetricName

AT_CUTOFF = ("accuracy", "precision", "recall", "specificity")
LEAST_JUDGED_ROWS = 100
LEAST_SEGMENT_ROWS = 30

# Why the rows settle nothing: they are too few to measure on, a model was built on them, the old model gains nothing
# clear over a constant, chance could hide too large a loss, the new model leaves rows unscored, or its scores moved
# to another level where the old ones only rank.
Obstacle = Literal["few rows", "training rows", "no gain", "imprecise", "unscored rows", "other level"]


class CheckNoWorse(Segmented, CheckSpec):
    """The audited model is nowhere clearly worse than another."""

    check: Literal["no-worse"]
    than: Text
    """That other model."""
    sample: Text | None = None
    """By default the last with outcomes."""
    metrics: Annotated[list[Annotated[MetricName, AnyCase]], OneOrMore, Field(min_length=1)] | None = None
    """By default one each of loss, ranking and the cutoff."""
    margin: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """The share of its gain that may be lost."""

    def as_text(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    def comparisons(self) -> list[ComparisonSpec]:
        return [CompareNoWorse(compare="no-worse", models=self.models, check=self)]


class CompareNoWorse(ComparisonSpec):
    """Only the check asks for it."""

    check: CheckNoWorse


class MetricChange(Estimate):
    """From the old model to the new, as a share of the old one's gain on the whole sample. A loss is negative."""

    metric: MetricName
    segment: str | None = None
    """Null for the whole sample. A group reads "sex: female", and a `found` one is an expression for `where`."""
    found: bool = False
    is_split: bool = False
    """Whether some of the segment's rows served to find it, and only the others test it."""
    rows: int
    """Those that it is measured on, which leaves out any whose outcomes led the search to it."""
    old: Prediction
    new: Prediction
    margin: Unitless
    """The loss that is allowed here."""
    chance: Unitless
    """The largest change that is put down to chance, given how many were tested."""
    ruled_out: bool = False
    """Whether these rows rule out a loss of `limit`."""

    @property
    def limit(self) -> float:
        """The loss that a pass must rule out."""
        return max(0.5 if self.segment else 0.2, 2 * self.margin)

    @property
    def detectable(self) -> float:
        """The smallest loss that these rows could have shown."""
        return max(self.margin, self.chance)

    @property
    def is_worse(self) -> bool:
        return self.value < -self.detectable

    @property
    def is_better(self) -> bool:
        return self.value > self.detectable


class Judgement(Record):
    outcome: Literal["worse", "no worse", "better", "unknown"]
    where: str | None = None
    """The segment with the worst loss, or whose rows are too few for a pass. Null for the whole sample."""
    obstacle: Obstacle | None = None
    rows: int
    detectable: Unitless | None = None
    """The smallest loss that the whole sample could have shown, as a share of the gain."""
    changes: list[MetricChange] = []
    without_gain: list[MetricName] = []
    """The metrics by which the old model does not clearly beat a constant."""
    unjudged: list[str] = []
    """The groups that have too few rows, and the protected columns that give no groups."""
    elsewhere: Unitless | None = None
    """The change outside the segment with the worst loss, by the same metric."""
    losses: tuple[Prediction, Prediction] | None = None
    """The old and the new Brier score, where a rise in it is the obstacle."""

    @property
    def worst(self) -> MetricChange:
        """The largest loss that fails the check, or else the least favourable change on the whole sample."""
        failing = [change for change in self.changes if change.is_worse]
        whole = [change for change in self.changes if change.segment is None]
        return min(failing or whole, key=lambda change: change.value)


class NoWorseResult(Judgement, Comparison):
    """Its `models` are the new one and the old."""

    compare: Literal["no-worse"] = "no-worse"
    check: str
    """The keys of the check that asked for it, as JSON."""
    sample: str | None
    margin: Exact
    held_out: bool
    """Whether the spec tells these rows from those that the new model was built on."""
    unscored: int = 0
    """The rows that only the old model has a score for."""
    adverse_rates: tuple[Unitless, Unitless] | None = None
    """Of the old and the new model on these rows, each at its own cutoff."""

    def identity(self) -> tuple[Any, ...]:
        return *super().identity(), self.check
