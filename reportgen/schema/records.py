"""What the results record of the inputs, the data, the models and the judgements."""

import datetime
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from reportgen.schema import base
from reportgen.schema.base import Assumption, Exact, FeatureValue, Prediction, Quoted, Record, Unitless, Value, Wording

Metrics = TypedDict(
    "Metrics",
    {
        "RMSE": Prediction,
        "MAE": Prediction,
        "R²": Unitless,
        "Poisson deviance": Prediction,
        "Actual / expected": Unitless,
        "Pinball loss": Prediction,
        "Coverage": Unitless,
        "Expectile loss": Prediction,
        "Accuracy": Unitless,
        "AUC": Unitless,
        "Brier score": Unitless,
    },
    total=False,
)

LinkScale = Literal["prediction", "log-odds", "log", "probit", "complementary log-log"]
Severity = Literal["serious", "warning", "note"]
Status = Literal["passed", "failed", "not run"]
About = Literal["model", "data", "method"]

WORST_FIRST = ("failed", "not run", "passed")
PREDICTIONS_FILE = "predictions.parquet"
LEAST_ASSOCIATION_ROWS = 25  # with fewer, no association is measured
CORRELATED = 0.7
UNSHARED = 0.4
NOTABLE_SHAPE = 0.25  # of the size of the model's largest profiles


class Performance(Record):
    rows: int
    measured_on: Wording
    held_out: bool | None
    """Whether the model was trained without these rows; null where that is unknown."""
    metrics: Metrics
    constant: Metrics = {}
    """The same metrics for the one prediction that serves those rows best."""
    cutoff: Exact | None = None
    """At which accuracy was counted; null where the leading class counts as the prediction."""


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


class Chapter(Record):
    title: str
    text: str


class OwnFinding(Record):
    title: str
    severity: Severity
    text: str | None = None
    owner: str | None = None
    due: datetime.date | None = None


class Response(Record):
    code: str
    feature: str | None = None
    model: str | None = None
    sample: str | None = None
    title: str | None = None
    text: str

    def answers(self, caveat: "Caveat") -> bool:
        return (
            caveat.is_finding
            and caveat.code == self.code
            and self.feature in (None, *caveat.features)
            and self.model in (None, caveat.model)
            and self.sample in (None, caveat.sample)
            and self.title in (None, caveat.headline)
        )


class Audit(Record):
    date: datetime.date | None = None
    purpose: str | None = None
    conclusion: str | None = None
    sections: list[Chapter] = []
    findings: list[OwnFinding] = []
    responses: list[Response] = []
    details: dict[str, str] = {}
    signoff: list[str] = []


class Layout(Record):
    top: Annotated[int, Field(ge=1)] = 12
    paper: Literal["a4", "letter"] = "a4"
    logo: Annotated[str, Field(pattern=r"^data:image/(png|jpeg|svg\+xml);base64,[\w+/=]*$")] | None = None


class Data(Record):
    rows: int
    id: str | None
    target: str | None
    target_label: str | None
    weight: str | None = None
    """The column that weights every mean, which may be the exposure."""
    exposure: str | None = None
    weight_label: str | None = None
    labels: dict[str, str] = {}
    """Of the other columns that the spec labels."""
    checked_samples: list[str | None] = [None]
    """Those on which `disparity` and `swaps` must hold unless they name one. Null is the data as a whole."""
    ranged: dict[str, Wording] = {}
    """Columns of whole numbers that `by` cut into ranges unasked, each with the sentence that says so."""
    notes: list[Wording] = []
    assumptions: list[Assumption] = []


class Bulk(Record):
    """A histogram in equal bins from `start` to `end`. The outer bins also hold the few rows beyond them."""

    start: FeatureValue
    end: FeatureValue
    shares: list[Unitless]


class SpecialCode(Record):
    value: FeatureValue
    label: str
    share: Unitless
    """Of the rows, or of their weight."""


class Feature(Record):
    name: str
    label: str
    kind: base.Kind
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
    special: list[SpecialCode] = []
    """A number's range and counts leave these out. On a grid they follow its quantities."""

    def code_label(self, value: Value) -> str | None:
        return next((code.label for code in self.special if code.value == value), None)

    def stands_apart(self, value: Value) -> bool:
        """Whether it is missing or a special code, and so has no place on a number's axis."""
        return value is None or self.code_label(value) is not None

    @property
    def ordered(self) -> bool:
        return base.is_ordered(self.kind)

    @property
    def years(self) -> bool:
        return self.kind == "whole" and all(
            isinstance(end, int | float) and 1500 <= end <= 2200 for end in (self.minimum, self.maximum)
        )

    @property
    def constant(self) -> bool:
        """Whether the known values, if any, are all the same."""
        if self.ordered:
            return self.minimum == self.maximum and sum(code.share > 0 for code in self.special) + any(self.counts) <= 1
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


class RecordedScore(Record):
    """What a model that is only a column gave an instance."""

    model: str
    name: str
    response: Prediction | None
    """Null for an empty cell, and for a row that the spec wrote or changed."""
    decision: str | None = None
    grade: str | None = None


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
    ties: dict[str, Unitless] = {}
    """For a number or a date: the share of data rows with this very value, where that is a tenth or more."""
    broken_constraints: list[str]
    realism: Realism | None


class Shape(Record):
    feature: str
    output: str
    size: Prediction
    """Root mean square of the centred profiles of sampled rows."""
    unshared: Unitless
    """The share of their variance that their mean does not describe."""
    partner: str | None = None
    """The feature that changes them most. It is sought only for the shape that the `interaction` caveat tells of."""


class ModelRecord(Record):
    name: str
    label: str
    description: Wording
    source: str
    features: list[str]
    outputs: list[str]
    precision: Exact
    """The relative rounding error of one operation in the model."""
    notes: list[Wording]
    version_mismatches: dict[str, tuple[str, str]]
    """By package: the version that saved the model, and the one installed."""
    unseen_levels: dict[str, list[str]]
    unseen_counts: dict[str, int] = {}
    """How many levels of each feature are unseen, since `unseen_levels` lists only a few, and no rare one."""
    levels_untold: list[str] = []
    """The categories of which the model does not tell which levels it was trained on."""
    repeat_gap: Prediction
    """The largest change, beyond rounding, between two calls on the same rows."""
    spreads: dict[str, Prediction]
    """By output: the standard deviation of its predictions over sampled data rows."""
    performance: Performance | None = None
    shapes: list[Shape]
    shape_scale: LinkScale | None = None
    """The scale of its link, on which `shapes` were measured; null where that is the explained scale."""
    assumptions: list[Assumption] = []
    quantile: Exact | None = None
    """The quantile of the target that it predicts in place of the mean."""
    expectile: Exact | None = None
    column: str | None = None
    """The column of recorded scores that is the model, which then cannot be called."""
    ranking: Literal["ascending", "descending"] | None = None
    own_scale: Literal["value", "probability", "score"] | None = None
    """What it returns, where that cannot be set beside the first model's. `output` and `decision` are not for it."""
    cutoff: Exact | None = None
    """On that scale of its own."""

    @property
    def why_unexplained(self) -> str | None:
        return why_unexplained(self.column, self.own_scale is not None)


def why_unexplained(column: str | None, own_scale: bool) -> str | None:
    """To follow a model's name; None for one that is explained."""
    if column is not None:
        return "is a column of recorded scores, and cannot be asked about other values"
    return "is on another scale than the first model, and a report explains on one scale" if own_scale else None


class Output(Record):
    kind: Literal["value", "probability", "score"]
    scale: Literal["prediction", "log-odds", "log"]
    label: str | None
    explained: str | None
    """The output that `label` names; null where each instance explains its predicted class."""
    unit: str | None
    clip: Exact
    """On the log-odds scale, probabilities are held this far from 0 and 1."""


class Grade(Record):
    name: str
    start: Exact
    """Its lower end, on the prediction scale. The lowest grade also takes whatever lies below it."""


class Decision(Record):
    cutoff: Exact
    above: str
    below: str
    adverse: Literal["above", "below"]
    reasons: int

    def outcome(self, response: float) -> str:
        return self.above if response >= self.cutoff else self.below

    def is_adverse(self, responses: Any) -> Any:
        """For a prediction or an array of them. NaN is never adverse."""
        return responses >= self.cutoff if self.adverse == "above" else responses < self.cutoff

    @property
    def adverse_outcome(self) -> str:
        return self.above if self.adverse == "above" else self.below

    @property
    def favourable_outcome(self) -> str:
        return self.below if self.adverse == "above" else self.above

    def at(self, cutoff: float, *, reverse: bool) -> "Decision":
        """The same decision on another scale, which may run the other way."""
        if not reverse:
            return self.revised(cutoff=cutoff)
        adverse = "below" if self.adverse == "above" else "above"
        return self.revised(cutoff=cutoff, above=self.below, below=self.above, adverse=adverse)


class Proof(Record):
    """The few numbers that show a finding to a sceptic: a value of each series at each of `at`."""

    title: Wording
    feature: str | None = None
    """If `at` holds values of this column. Otherwise it names the rows of a table."""
    at: list[FeatureValue]
    value_label: Wording
    """What the series measure; "share" is shown in percent."""
    series: dict[str, list[Quoted]]


class Search(Record):
    """A kind of finding that was looked for, unless it has an obstacle."""

    code: str
    obstacle: Wording | None = None
    """Why it could not be, as a clause."""
    spec_advice: Wording = ""
    """What in the spec would allow it. The terminal shows it, and the pages do not."""


class Caveat(Record):
    code: str
    about: About = "method"
    """The limits of our own explanations, and remarks on one instance, are about the method."""
    severity: Severity
    model: str | None = None
    quoted_model: str | None = None
    """Where it holds for every model, the one whose number the message gives."""
    instance: str | None = None
    features: list[str] = []
    sample: str | None = None
    segment: str | None = None
    """The rows at fault, as an expression that `where` accepts."""
    protected: str | None = None
    """The protected column that its features are, or stand in for."""
    cause: str | None = None
    """The code of the finding that it probably follows from, and that tells of it. It is then only a note."""
    comparison: int | None = None
    """The position of the comparison that shows it."""
    headline: Wording = ""
    """What is wrong and where, in one line."""
    message: Wording
    stake: Wording = ""
    """What it costs, in decisions or in the main metric."""
    advice: Wording
    spec_advice: Wording = ""
    """What the spec's author can do about it. The terminal shows it, and the pages do not."""
    numbers: dict[str, Quoted] = {}
    proof: Proof | None = None
    response: str | None = None
    """The author's answer."""

    @property
    def is_finding(self) -> bool:
        return self.about != "method" and self.severity != "note"

    @property
    def is_open(self) -> bool:
        return self.is_finding and self.response is None

    @property
    def shown_with(self) -> str | None:
        """The model beside whose tables and figures it is true; None for any."""
        return self.model or self.quoted_model


class Absence(Record):
    """An entry of the spec that names a row or a level which these data lack."""

    entry: tuple[str | int, ...]
    """Its place, such as instances and 0."""
    facts: list[Wording]
    left_out: bool
    """Whether the report goes without the entry. Otherwise an absent level just matches no row."""


class CheckRecord(Record):
    check: str
    key: str = ""
    """Its entry of the spec as JSON, by which `diff` finds it in another report."""
    name: Wording
    status: Status
    message: Wording
    limit: Wording = ""
    value: Wording = ""
    """The figure that was held to the limit; of several, the worst."""
    comparison: int | None = None
    """The position of the comparison that shows it."""
    table: list[list[Wording]] = []
    """Where no comparison does: the headings and rows of what was found."""
    proof: Proof | None = None


def varied_shapes(shapes: Sequence[Shape]) -> list[Shape]:
    """Those that raise the caveat, the worst first."""
    largest = max((shape.size for shape in shapes), default=0)
    varied = [shape for shape in shapes if shape.unshared >= UNSHARED and shape.size >= NOTABLE_SHAPE * largest]
    return sorted(varied, key=lambda shape: -shape.size * shape.unshared)


class Overview(Record):
    """On the prediction scale, and weighted where the data are."""

    model: str
    output: str | None
    """Null for several classes of which the spec names none; then there are only `class_shares`."""
    rows: int
    """Those that the model could predict for."""
    mean: Prediction | None
    adverse_rate: Unitless | None
    adverse_rows: int | None
    quantiles: list[Prediction]
    """At 0%, 5%, 10% and so on up to 100%."""
    edges: list[Prediction]
    shares: list[Unitless]
    """With `edges`, a histogram. Its outer bins also hold the few predictions beyond them."""
    class_shares: dict[str, Unitless]
    """For a classifier: how often each class leads."""
    data_sha256: str
    """Of the ids and the features' values, whatever file they came in."""
    decisions_sha256: str | None
    """Of each row's outcome, or without a decision its leading class of three or more. Null for a random model."""


class Reconciliation(Record):
    model: str
    column: str
    rows: int
    """The rows that have a recorded score. All were compared, and all match."""
    largest_difference: Prediction
    tolerance: Prediction
    """The largest difference that was allowed in any row."""


class Derived(Record):
    name: str
    label: str
    unit: str | None = None
    missing_label: str | None = None
    formula: str
    sources: list[str]
    """The ordinary columns that it comes from, through any other derived ones."""
    rounded_to: Wording | None = None
    """How its results are rounded, to match the data."""
    values: dict[str, FeatureValue] = {}
    """By instance; empty unless all its sources are features."""


class Association(Record):
    features: tuple[str, str]
    measure: Wording
    strength: Unitless


class Evidence(Record):
    """Binned counts of the data around the most serious implausible profile."""

    instance: str
    feature: str
    partner: str
    bins: tuple[list[FeatureValue], list[FeatureValue]]
    """For the feature and its partner: bin edges, or levels."""
    counts: list[list[int]]
    """A cell with under five rows holds 0."""
