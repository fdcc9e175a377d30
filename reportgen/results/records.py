"""The records in results.json. Descriptions here become its JSON Schema's help texts."""

import datetime
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from reportgen.results.bounds import rounding_error

FORMAT = 1
DEFAULT_REFERENCE = "default"

# By code, in the order in which a reader should meet them.
CAVEAT_TITLES = {
    "nondeterministic-model": "The model does not repeat itself",
    "assumption": "An assumption to confirm",
    "models-disagree": "The models disagree",
    "version-mismatch": "Saved with another library version",
    "unseen-level": "Levels that the model never saw",
    "out-of-range": "Outside the data’s range",
    "unusual-instance": "Unlike the rows in the data",
    "constraint-violated": "A constraint is broken",
    "reference-sensitive": "The answer depends on the reference",
    "imprecise": "Imprecise estimates",
    "unstable-ranking": "Too close to rank",
    "small-reference": "A small reference",
    "clipped": "Clipped log-odds",
    "missing-value": "Missing values",
    "implausible-range": "Profiles leave the data",
    "correlated": "Features that move together",
    "unrealistic-coalitions": "Unrealistic mixed rows",
    "interaction": "Profiles differ between rows",
    "no-variation": "Nothing to vary",
}

Value = bool | int | float | str | None
Kind = Literal["numeric", "whole", "date", "categorical", "boolean"]
Severity = Literal["serious", "warning", "note"]


def is_ordered(kind: Kind) -> bool:
    return kind not in ("categorical", "boolean")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True)


class Input(Record):
    role: str
    """What the file is for, such as spec, data or model champion."""
    path: str
    """Relative to the spec."""
    sha256: str | None
    """Null for an object that was passed in memory."""


class Provenance(Record):
    inputs: list[Input] = []
    packages: dict[str, str] = {}
    platform: str = ""
    seed: int = 0
    command: str = ""
    """Rebuilds the report from the spec's folder."""
    spec: str = ""
    """The spec's text, with any absolute path made relative."""


class Audit(Record):
    date: datetime.date | None = None
    purpose: str | None = None
    details: dict[str, str] = {}
    signoff: list[str] = []


class Layout(Record):
    top: Annotated[int, Field(ge=1)] = 12
    paper: Literal["a4", "letter"] = "a4"
    logo: Annotated[str, Field(pattern=r"^data:image/(png|jpeg|svg\+xml);base64,[\w+/=]*$")] | None = None


class Assumption(Record):
    """A choice that had to be made in reading a model or the data, and that would change the numbers if wrong."""

    message: str
    advice: str
    """The key of the spec that settles it."""


class Data(Record):
    rows: int
    id: str | None
    target: str | None
    target_label: str | None
    notes: list[str] = []
    assumptions: list[Assumption] = []


class Feature(Record):
    name: str
    label: str
    kind: Kind
    unit: str | None
    missing_label: str | None
    fixed: bool
    missing: int
    """Data rows with no value."""
    minimum: Value
    maximum: Value
    levels: list[Value]
    counts: list[int]
    """Data rows at each level, or in equal bins from the minimum to the maximum."""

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
        return self.minimum == self.maximum if self.ordered else sum(count > 0 for count in self.counts) <= 1


class Constraint(Record):
    expression: str
    features: list[str]
    violations: int
    """Data rows that break it."""
    first_row: int | None


class Performance(Record):
    rows: int
    measured_on: str
    held_out: bool | None
    """Whether the model was trained without these rows; null where that is unknown."""
    metrics: dict[str, float]


class Shape(Record):
    feature: str
    output: str
    size: float
    """Root mean square of the centred profiles of sampled rows."""
    unshared: float
    """The share of their variance that their mean does not describe."""


class ModelRecord(Record):
    name: str
    label: str
    description: str
    source: str
    features: list[str]
    outputs: list[str]
    precision: float
    """The relative rounding error of one operation in the model."""
    notes: list[str]
    version_mismatches: dict[str, tuple[str, str]]
    """By package: the version that saved the model, and the one installed."""
    unseen_levels: dict[str, list[str]]
    repeat_gap: float
    """The largest change, beyond rounding, between two calls on the same rows."""
    spreads: dict[str, float]
    """By output: the standard deviation of its predictions over sampled data rows."""
    performance: Performance | None
    shapes: list[Shape]
    assumptions: list[Assumption] = []


class Output(Record):
    kind: Literal["value", "probability", "score"]
    scale: Literal["prediction", "log-odds"]
    label: str | None
    explained: str | None
    """The output that `label` names; null where each instance explains its predicted class."""
    unit: str | None
    clip: float
    """On the log-odds scale, probabilities are held this far from 0 and 1."""


class Decision(Record):
    cutoff: float
    above: str
    below: str
    adverse: Literal["above", "below"]
    reasons: int

    def outcome(self, response: float) -> str:
        return self.above if response >= self.cutoff else self.below

    @property
    def adverse_outcome(self) -> str:
        return self.above if self.adverse == "above" else self.below


class Reference(Record):
    rows: int
    background: list[int]
    """The rows used, as positions in the file that they come from."""
    description: str
    path: str | None = None
    instance: str | None = None
    """Set where the reference is another instance."""


class Realism(Record):
    distance_rank: float
    """The share of data rows that lie nearer to their neighbours than this instance does."""
    unusual: bool
    far_mixed_rows: float
    """The share of its mixed rows that lie farther from the data than 99% of real rows."""


class InstanceRecord(Record):
    name: str
    row: int | None
    id: str | None
    path: str | None
    origin: str
    """How it was picked; empty where the spec names it outright."""
    values: dict[str, Value]
    changed: list[str]
    """Features that the spec set."""
    omitted: list[str]
    """Features that `values` left out, and that therefore count as missing."""
    observed: Value
    """The target in the data."""
    output: str
    standing: dict[str, float | None]
    """For each feature, the share of data rows below the value (ties halved), or at the same level."""
    broken_constraints: list[str]
    realism: Realism | None


class Contribution(Record):
    feature: str
    value: float
    low: float
    high: float
    """With `low`, a 95% interval for the value against the whole reference."""
    error: float = 0.0
    """The standard error against the whole reference."""
    ordering_error: float = 0.0
    """The standard error given the background rows."""

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2

    @property
    def reach(self) -> float:
        """The released name of `half_width`, which users' programs and templates may use."""
        return self.half_width


class _Explained(Record):
    model: str
    instance: str
    output: str
    reference: str


class Computation(Record):
    """How an explanation was computed, for all of the model's outputs."""

    method: Literal["exact", "permutation", "monte-carlo"]
    route: str
    effort: str
    exact: bool
    """True only for an exact engine over the whole reference."""
    model_rows: int
    clipped: bool


class Attribution(Record):
    """One output's Shapley values."""

    prediction: float
    """On the explained scale."""
    response: float
    """On the prediction scale."""
    baseline: float
    baseline_error: float
    """The standard error of the baseline, as an estimate of the whole reference's mean prediction."""
    residual: float
    """The prediction, less the baseline and all contributions."""
    contributions: list[Contribution]
    ties: list[tuple[str, str]]
    """Pairs of leading contributions whose sizes cannot be told apart."""
    fragile: list[str]
    """Contributions that a few sampled rows carry, so that their intervals may be too narrow."""


# The fields of the last base come first.
class Explanation(Attribution, Computation, _Explained):
    decision: str | None = None
    reasons: list[str] = []
    reference_dependent: list[str] = []
    """Reasons that are not reasons against another named reference."""

    def ranked(self) -> list[Contribution]:
        return by_size(self.contributions)

    def leading(self, count: int = 4) -> list[str]:
        return [part.feature for part in self.ranked()[:count] if part.value]

    def part(self, feature: str) -> Contribution:
        return next(part for part in self.contributions if part.feature == feature)

    def tied(self, first: str, second: str) -> bool:
        return (first, second) in self.ties or (second, first) in self.ties


def by_size(contributions: list[Contribution]) -> list[Contribution]:
    return sorted(contributions, key=lambda contribution: -abs(contribution.value))


class Line(Record):
    model: str
    instance: str | None
    output: str
    feature: str
    grid: list[Value]
    """Ascending, or every level; a missing point comes last."""
    predictions: list[float]
    plausible: list[bool | None]
    """Null where the data are too few to judge."""
    own: int | None
    """The position of the instance's own value in the grid."""


class Profile(Line):
    instance: str
    own: int
    sensitivity: float
    """The mean distance from the prediction, weighted by where the data lie."""
    implausible_share: float
    """The share of data rows whose value would be implausible for this instance."""
    implausible_swing: float
    """How far the implausible points reach beyond the predictions at the plausible ones."""
    plausible_range: tuple[Value, Value] | None
    """The plausible values' ends, where a quarter or more of the data lie outside them."""

    @property
    def strays(self) -> bool:
        """Whether the other features rule out much more than the rare values at the column's ends."""
        return self.implausible_share >= 0.25


class Flip(Record):
    model: str
    instance: str
    feature: str
    value: Value
    """The nearest plausible value that changes the decision; null where none was found."""
    prediction: float | None
    """On the prediction scale."""
    judged: bool
    only_implausible: bool
    """The decision does change, but at no plausible value."""


class Association(Record):
    features: tuple[str, str]
    measure: str
    strength: float


class Evidence(Record):
    """Binned counts of the data around the most serious implausible profile."""

    instance: str
    feature: str
    partner: str
    bins: tuple[list[Value], list[Value]]
    """For the feature and its partner: bin edges, or levels."""
    counts: list[list[int]]


class Violation(Record):
    size: float
    instance: str | None
    row: int | None
    values: tuple[Value, Value]
    predictions: tuple[float, float]


class Monotonicity(Record):
    model: str
    feature: str
    direction: Literal["increasing", "decreasing"]
    rows: int
    points: int
    violating_rows: int
    worst: Violation | None


class Curve(Line):
    label: str
    low: list[float] | None = None
    high: list[float] | None = None
    """With `low`, a 95% interval for a mean over sampled rows."""
    rows: int | None = None
    """How many rows a mean stands for."""
    members: list[list[float]] = []
    """Curves of single sampled rows, without their values."""
    members_plausible: list[list[bool | None]] = []


class Split(Record):
    """One column of contributions in a comparison."""

    label: str
    baseline: float | None
    prediction: float | None
    contributions: list[Contribution]


class Surface(Record):
    features: tuple[str, str]
    grids: tuple[list[Value], list[Value]]
    predictions: list[list[float]]
    plausible: list[list[bool | None]]
    own: tuple[int, int]


class Swarm(Record):
    """In its own order for each feature, so that no row can be put back together."""

    feature: str
    contributions: list[float]
    ranks: list[float | None]
    """Each value's quantile rank; null for a category, a group or a missing value."""


class Comparison(Record):
    compare: str
    title: str | None = None
    text: str | None = None
    summary: str = ""
    models: list[str]
    instance: str | None = None
    output: str | None
    """Null where several classes are shown."""
    by: str | None = None
    """The column whose values the curves' labels are."""
    curves: list[Curve] = []
    splits: list[Split] = []
    surface: Surface | None = None
    swarms: list[Swarm] = []
    numbers: dict[str, Any] = {}

    @property
    def features(self) -> list[str]:
        drawn = self.surface.features if self.surface else [curve.feature for curve in self.curves]
        return list(dict.fromkeys(drawn))


class Caveat(Record):
    code: str
    severity: Severity
    model: str | None = None
    instance: str | None = None
    features: list[str] = []
    message: str
    advice: str
    numbers: dict[str, float] = {}


class Check(Record):
    check: str
    name: str
    status: Literal["passed", "failed", "not run"]
    message: str


class Results(Record):
    model_config = ConfigDict(title="reportgen results")

    format: Literal[1] = 1
    title: str = ""
    audit: Audit = Audit()
    layout: Layout = Layout()
    provenance: Provenance = Provenance()
    data: Data
    features: list[Feature]
    groups: dict[str, list[str]]
    constraints: list[Constraint]
    models: Annotated[list[ModelRecord], Field(min_length=1)]
    output: Output
    decision: Decision | None
    references: dict[str, Reference]
    instances: Annotated[list[InstanceRecord], Field(min_length=1)]
    explanations: list[Explanation]
    profiles: list[Profile]
    flips: list[Flip]
    associations: list[Association]
    evidence: Evidence | None
    monotonicity: list[Monotonicity]
    comparisons: list[Comparison]
    caveats: list[Caveat] = []
    checks: list[Check] = []

    @property
    def passed(self) -> bool:
        return all(check.status == "passed" for check in self.checks)

    def revised(self, **fields: Any) -> "Results":
        """A copy with these fields replaced. Unlike model_copy, it leaves the look-up tables behind."""
        return Results(**{name: getattr(self, name) for name in Results.model_fields} | fields)

    @cached_property
    def feature_named(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    @cached_property
    def instance_named(self) -> dict[str, InstanceRecord]:
        return {instance.name: instance for instance in self.instances}

    @cached_property
    def model_named(self) -> dict[str, ModelRecord]:
        return {model.name: model for model in self.models}

    @cached_property
    def by_reference(self) -> dict[tuple[str, str], dict[str, Explanation]]:
        """By model and instance: the explanations of the instance's own output against each named reference."""
        found: dict[tuple[str, str], dict[str, Explanation]] = {}
        for one in self.explanations:
            if one.output == self.instance_named[one.instance].output and not self.references[one.reference].instance:
                found.setdefault((one.model, one.instance), {})[one.reference] = one
        return found

    @cached_property
    def main(self) -> dict[tuple[str, str], Explanation]:
        """By model and instance: the explanation against the default reference."""
        return {key: found[DEFAULT_REFERENCE] for key, found in self.by_reference.items()}

    @cached_property
    def profiles_of(self) -> dict[tuple[str, str], dict[str, Profile]]:
        """By model and instance, then feature."""
        found: dict[tuple[str, str], dict[str, Profile]] = {key: {} for key in self.main}
        for profile in self.profiles:
            found[profile.model, profile.instance][profile.feature] = profile
        return found

    def adverse_parts(self, explanation: Explanation) -> list[Contribution]:
        """The contributions that push towards the adverse outcome, largest first."""
        if self.decision is None:
            return []
        sign, rounding = 1 if self.decision.adverse == "above" else -1, self.rounding(explanation)
        return [part for part in explanation.ranked() if sign * part.value > rounding]

    def tied_reasons(self, explanation: Explanation) -> list[tuple[str, str]]:
        """Ties that make the order, or the choice, of the principal reasons uncertain."""
        adverse = {part.feature for part in self.adverse_parts(explanation)}
        return [pair for pair in explanation.ties if adverse >= set(pair) and set(pair) & set(explanation.reasons)]

    def members(self, player: str) -> list[str]:
        return self.groups.get(player, [player])

    def rounding(self, explanation: Explanation) -> float:
        """The largest difference in this explanation's numbers that rounding could cause."""
        size = max(abs(explanation.prediction), abs(explanation.baseline))
        size += sum(abs(contribution.value) for contribution in explanation.contributions)
        return rounding_error(self.model_named[explanation.model].precision, size)
