"""What the comparison with a challenger stores. A difference is always the challenger less the first model."""

from typing import Literal

from reportgen.results.base import Prediction, Record, Unitless
from reportgen.results.estimates import Estimate, PredictionEstimate

# With a decision: the rows that the challenger turns adverse or favourable, and those on which the models agree.
# Without one: the rows on which its prediction lies furthest above the first model's, and furthest below.
GroupName = Literal["to_adverse", "from_adverse", "both_adverse", "neither_adverse", "higher", "lower"]


class Swaps(Record):
    to_adverse: int
    from_adverse: int
    share: Estimate
    """Both together, as a share of the weight."""


class Sizes(Record):
    """Of the differences between the two predictions, on the explained scale."""

    mean: PredictionEstimate
    median_absolute: Prediction
    high_absolute: Prediction
    """The size that 95% of the weight stays within."""


class Outcome(Record):
    """What happened to those rows of a group that can be judged. All is on the prediction scale."""

    rows: int
    actual: PredictionEstimate
    first: Prediction
    challenger: Prediction
    borne_out: str | None
    """The model on whose side the whole interval lies: of the cutoff, or else of the midpoint of the two means."""


class Group(Record):
    name: GroupName
    rows: int
    share: Unitless
    outcome: Outcome | None
    """Null without a target, or with under 30 rows to judge."""


class Departures(Record):
    rows: int
    swaps: Swaps | None
    sizes: Sizes
    groups: list[Group]
    swap_advantage: PredictionEstimate | None
    """The actual mean of the rows turned adverse, less that of the rows turned favourable."""


class FeatureDifference(PredictionEstimate):
    feature: str


class Drivers(Record):
    """Why the models differ on one group, on the explained scale."""

    group: GroupName
    rows: int
    """Those explained, which are drawn at random from a large group."""
    exact: bool
    """Whether every row of the group was explained exactly, so that no seed changes the values."""
    contributions: list[FeatureDifference]
    """The mean difference between the two models' contributions."""
    baselines: PredictionEstimate
    """The difference between their baselines. It has an interval where each row drew its own reference rows."""
    total: Prediction
    """The mean difference between their predictions for those rows."""
