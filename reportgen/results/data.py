"""What a report records of the data and the instances."""

from reportgen.results.base import Assumption, FeatureValue, Kind, Record, Unitless, Wording, is_ordered


class Data(Record):
    rows: int
    id: str | None
    target: str | None
    target_label: str | None
    weight: str | None = None
    """The column that weights every mean, which may be the exposure."""
    exposure: str | None = None
    weight_label: str | None = None
    notes: list[Wording] = []
    assumptions: list[Assumption] = []


class Bulk(Record):
    """A histogram in equal bins from `start` to `end`. The outer bins also hold the few rows beyond them."""

    start: FeatureValue
    end: FeatureValue
    shares: list[Unitless]


class Feature(Record):
    name: str
    label: str
    kind: Kind
    unit: str | None
    missing_label: str | None
    fixed: bool
    missing: int
    """Data rows with no value."""
    minimum: FeatureValue
    maximum: FeatureValue
    levels: list[FeatureValue]
    """A category's levels without the rare ones, or the commonest of many."""
    counts: list[int]
    """Data rows at each level, or in equal bins from the minimum to the maximum."""
    shares: list[Unitless] | None = None
    """Where the data have weights: the share of all weight at each level, or in each bin."""
    missing_share: Unitless | None = None
    level_count: int | None = None
    """How many levels there are, where some are not listed. Those hold the rows that `counts` leaves over."""
    abridged: bool = False
    """Whether its profiles show only the commonest levels, and the instance's own."""
    discrete: bool = False
    """Whether a number or a date takes no values but those in the data."""
    bulk: Bulk | None = None
    """For a number whose few extreme values would squeeze the rest into the first bins of `counts`."""

    @property
    def ordered(self) -> bool:
        return is_ordered(self.kind)

    @property
    def years(self) -> bool:
        return self.kind == "whole" and all(
            isinstance(end, int | float) and 1500 <= end <= 2200 for end in (self.minimum, self.maximum)
        )

    @property
    def constant(self) -> bool:
        """Whether the known values, if any, are all the same."""
        if self.ordered:
            return self.minimum == self.maximum
        return (self.level_count or sum(count > 0 for count in self.counts)) <= 1


class Constraint(Record):
    expression: str
    features: list[str]
    violations: int
    """Data rows that break it."""
    first_row: int | None


class Realism(Record):
    distance_rank: Unitless
    """The share of data rows that lie nearer to their neighbours than this instance does."""
    unusual: bool
    far_mixed_rows: Unitless
    """The share of its mixed rows that lie farther from the data than 99% of real rows."""


class InstanceRecord(Record):
    name: str
    row: int | None
    id: str | None
    path: str | None
    origin: Wording
    """How it was picked; empty where the spec names it outright."""
    values: dict[str, FeatureValue]
    changed: list[str]
    """Features that the spec set."""
    omitted: list[str]
    """Features that `values` left out, and that therefore count as missing."""
    observed: FeatureValue
    """The target in the data."""
    exposure: FeatureValue = None
    """Over which `observed` is a total."""
    output: str
    standing: dict[str, Unitless | None]
    """For each feature, the share of data rows below the value (ties halved), or at the same level."""
    broken_constraints: list[str]
    realism: Realism | None
