"""The entries and results of the comparisons that lay curves and contributions over one another."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from reportgen.schema.base import Comparison, FeatureValue, Prediction, Quoted, Record, Unitless
from reportgen.schema.explanations import Contribution, Curve
from reportgen.schema.fields import ComparisonSpec, Selector, Text
from reportgen.schema.records import LinkScale

Takeover = TypedDict("Takeover", {"feature": str, "value": FeatureValue, "class": str})


class LabelledAttribution(Record):
    """One column of contributions in a comparison."""

    label: str
    baseline: Prediction | None
    prediction: Prediction | None
    contributions: list[Contribution]


class Surface(Record):
    features: tuple[str, str]
    grids: tuple[list[FeatureValue], list[FeatureValue]]
    predictions: list[list[Prediction]]
    plausible: list[list[bool | None]]
    own: tuple[int, int]


class Swarm(Record):
    """A dot for each small set of rows that are alike in the feature's contribution and value: their means."""

    feature: str
    contributions: list[Prediction]
    ranks: list[Unitless | None]
    """Each value's quantile rank; null for a category, a group or a missing value."""
    dot_rows: int = 1
    """The fewest rows in a set."""
    rows: int | None = None
    """In all the sets; null where each dot is one row."""


class ContributionGap(TypedDict):
    feature: str
    gap: Prediction


class CurveGap(TypedDict):
    feature: str
    value: FeatureValue
    gap: Prediction


class RankingChange(TypedDict):
    dropped: list[str]
    joined: list[str]
    turned: list[str]


class Numbers(TypedDict, total=False):
    """The figures behind a comparison's sentence. Each kind has only its own."""

    prediction_gap: Prediction  # models
    curve_gap: CurveGap
    contribution_gap: ContributionGap
    leader: str  # classes
    takeover: Takeover
    sensitivity: dict[str, Prediction]  # features
    gaps: dict[str, Prediction]  # instances
    means: dict[str, Prediction]  # subsets
    ranges: dict[str, Prediction]
    non_additive_share: Unitless  # interaction
    largest_gap: Prediction
    changes: dict[str, RankingChange]  # references
    fidelity: Unitless  # surrogate
    agreement: Unitless | None
    slopes: dict[str, Quoted]
    sample: int  # population
    background: int


class Charted(Comparison):
    """Results of format 1 promise all of these fields for each of these kinds, so some stay empty."""

    by: str | None = None
    """The column whose values the curves' labels are."""
    curves: list[Curve] = []
    splits: list[LabelledAttribution] = []
    surface: Surface | None = None
    swarms: list[Swarm] = []
    numbers: Numbers = {}

    @property
    def features(self) -> list[str]:
        drawn = self.surface.features if self.surface else [curve.feature for curve in self.curves]
        return list(dict.fromkeys(drawn))

    def curves_of(self, feature: str) -> list[Curve]:
        return [curve for curve in self.curves if curve.feature == feature]

    def instance_predictions(self) -> Iterator[tuple[str, str, str, float]]:
        for curve in self.curves:
            if curve.instance is not None and curve.own is not None:
                yield curve.model, curve.instance, curve.output, curve.predictions[curve.own]

    def identity(self) -> tuple[Any, ...]:
        return *super().identity(), self.by


class Relativity(Record):
    """One level or band of a feature, with the other features at the instance's values."""

    feature: str
    low: FeatureValue
    high: FeatureValue
    value: FeatureValue
    """At which the models were asked: the level, or the band's weighted median."""
    share: Unitless
    base: bool
    plausible: bool | None
    relativities: dict[str, Unitless]
    """By model: its prediction here, over that at the feature's base. These are factors, not logarithms."""


class ModelsResult(Charted):
    compare: Literal["models"] = "models"
    relativities: list[Relativity] = []
    """On the log scale only."""


class CompareModels(ComparisonSpec):
    """Several models' profiles and contributions for an instance."""

    compare: Literal["models"]


class ClassesResult(Charted):
    compare: Literal["classes"] = "classes"


class CompareClasses(ComparisonSpec):
    """The same for the classes of one model."""

    compare: Literal["classes"]


class FeaturesResult(Charted):
    compare: Literal["features"] = "features"


class CompareFeatures(ComparisonSpec):
    """All of an instance's profiles on one axis."""

    compare: Literal["features"]


class InstancesResult(Charted):
    compare: Literal["instances"] = "instances"
    instance: str


class CompareInstances(ComparisonSpec):
    """Several instances' profiles, and their gaps split over the features."""

    compare: Literal["instances"]


class Subset(Record):
    label: str
    rows: int
    mean: Prediction | None
    """The mean prediction for its rows as they are, on the prediction scale; null for under five rows."""


class SubsetsResult(Charted):
    compare: Literal["subsets"] = "subsets"
    by: str
    subsets: list[Subset] = []


class CompareSubsets(ComparisonSpec):
    """The mean profile in each of 2 to 24 parts of the data."""

    compare: Literal["subsets"]
    by: Text
    """The column that splits the data."""
    bins: Annotated[int, Field(ge=2, le=10)] = 3
    """Quantile groups for a number."""


class InteractionResult(Charted):
    compare: Literal["interaction"] = "interaction"
    instance: str
    output: str
    surface: Surface
    link_scale: LinkScale | None = None
    """The scale of the model's link, where that is known and is not the one drawn."""
    link_share: Unitless | None = None
    """The non-additive share on that scale."""

    def instance_predictions(self) -> Iterator[tuple[str, str, str, float]]:
        along, across = self.surface.own
        yield self.models[0], self.instance, self.output, self.surface.predictions[along][across]

    def identity(self) -> tuple[Any, ...]:
        return *super().identity(), self.surface.features


class CompareInteraction(ComparisonSpec):
    """An instance's prediction as two features vary together."""

    compare: Literal["interaction"]
    features: Annotated[list[Text], Field(min_length=2, max_length=2)]
    """Exactly two."""


class ReferencesResult(Charted):
    compare: Literal["references"] = "references"
    instance: str


class CompareReferences(ComparisonSpec):
    """Contributions against further references."""

    compare: Literal["references"]
    references: Annotated[dict[Text, Selector], Field(min_length=1)]
    """By name, a selector."""


class SurrogateResult(Charted):
    compare: Literal["surrogate"] = "surrogate"


class CompareSurrogate(ComparisonSpec):
    """A small linear model around an instance, and how faithful it is."""

    compare: Literal["surrogate"]
    size: Annotated[int, Field(ge=1, le=20)] = 3
    """The most features in it."""


_SideBySideEntry = CompareModels | CompareClasses | CompareFeatures | CompareInstances | CompareSubsets
OverlayEntry = _SideBySideEntry | CompareInteraction | CompareReferences | CompareSurrogate
_SideBySideResult = ModelsResult | ClassesResult | FeaturesResult | InstancesResult | SubsetsResult
OverlayComparison = _SideBySideResult | InteractionResult | ReferencesResult | SurrogateResult
