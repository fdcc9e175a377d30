"""The whole of results.json, with the look-ups that its readers share."""

from functools import cached_property
from typing import Annotated, Literal, TypeVar

from pydantic import ConfigDict, Field

from reportgen.schema import explanations as of_instances
from reportgen.schema import records
from reportgen.schema.base import Comparison, Record, rounding_error
from reportgen.schema.checks import Agreement, ColumnUse, EveryRow, Monotonicity
from reportgen.schema.effects import EffectComparison, Importance
from reportgen.schema.explanations import DEFAULT_REFERENCE, Contribution, Explanation, Flip, Profile, Reference
from reportgen.schema.gaps import GapComparison
from reportgen.schema.no_worse import NoWorseResult
from reportgen.schema.overlays import OverlayComparison
from reportgen.schema.performance import PerformanceComparison, PerformanceResult

FORMAT = 1
DISTRIBUTION = "reportgen-audit"
_SPREADS_IN_A_PREDICTION = 10  # a generous guess at the size of a prediction, from the predictions' spread

OfKind = TypeVar("OfKind", bound=Comparison)
AnyComparison = OverlayComparison | EffectComparison | PerformanceComparison | GapComparison | NoWorseResult


class Results(Record):
    model_config = ConfigDict(title="reportgen results")

    format: Literal[1] = 1
    title: str = ""
    verdict: Literal["clear", "attention", "failed"] = "clear"
    """`failed` if a check failed or was not run; else `attention` if a finding is unanswered."""
    audit: records.Audit = records.Audit()
    layout: records.Layout = records.Layout()
    provenance: records.Provenance = records.Provenance()
    data: records.Data
    features: list[records.Feature]
    derived: list[records.Derived] = []
    groups: dict[str, list[str]]
    reason_wordings: dict[str, str] = {}
    """By feature or group: the spec's own words for it as a principal reason."""
    constraints: list[records.Constraint]
    models: Annotated[list[records.ModelRecord], Field(min_length=1)]
    reconciliations: list[records.Reconciliation] = []
    output: records.Output
    decision: records.Decision | None
    grades: list[records.Grade] = []
    overview: list[records.Overview] = []
    performance: PerformanceResult | None = None
    """Of the audited model on every sample, for the first page, where no comparison has it."""
    importance: Importance | None = None
    """Likewise for what drives it."""
    references: dict[str, Reference]
    instances: list[records.InstanceRecord]
    recorded_scores: list[records.RecordedScore] = []
    explanations: list[Explanation]
    profiles: list[Profile]
    flips: list[Flip] = []
    counterfactuals: list[of_instances.Counterfactual] = []
    counterfactual_searches: list[of_instances.CounterfactualSearch] = []
    associations: list[records.Association] = []
    evidence: records.Evidence | None = None
    monotonicity: list[Monotonicity] = []
    column_uses: list[ColumnUse] = []
    every_row: list[EveryRow] = []
    agreements: list[Agreement] = []
    comparisons: list[Annotated[AnyComparison, Field(discriminator="compare")]]
    absences: list[records.Absence] = []
    caveats: list[records.Caveat] = []
    searches: list[records.Search] = []
    built_on: str | None = None
    """The sample that the audited model is taken to have been built on."""
    known_caveats: list[str] = []
    """The codes that this build could raise. The absence of any other says nothing."""
    checks: list[records.CheckRecord] = []

    @property
    def passed(self) -> bool:
        return all(check.status == "passed" for check in self.checks)

    def comparisons_of(self, kind: type[OfKind]) -> list[OfKind]:
        return [comparison for comparison in self.comparisons if isinstance(comparison, kind)]

    def place_of(self, comparison: Comparison | None) -> int | None:
        return next((place for place, other in enumerate(self.comparisons) if other is comparison), None)

    def grade_of(self, response: float) -> str | None:
        rising = sorted(self.grades, key=lambda grade: grade.start)
        reached = rising[:1] + [grade for grade in rising if grade.start <= response]
        return reached[-1].name if reached else None

    @cached_property
    def feature_named(self) -> dict[str, records.Feature]:
        return {feature.name: feature for feature in self.features}

    @cached_property
    def instance_named(self) -> dict[str, records.InstanceRecord]:
        return {instance.name: instance for instance in self.instances}

    @cached_property
    def model_named(self) -> dict[str, records.ModelRecord]:
        return {model.name: model for model in self.models}

    @cached_property
    def explained_models(self) -> list[records.ModelRecord]:
        """Those that have explanations and profiles. The first of them leads each instance's page."""
        return [model for model in self.models if not model.why_unexplained]

    def on_scale_of(self, *names: str) -> "Results":
        """With the `output` and the `decision` of a model that has its own, for a section about it alone."""
        model, decision = self.model_named[names[0]], self.decision
        if names[1:] or model.own_scale is None:
            return self
        if decision and model.cutoff is not None:
            reverse = (model.ranking == "descending") != (self.models[0].ranking == "descending")
            decision = decision.at(model.cutoff, reverse=reverse)
        output = self.output.revised(kind=model.own_scale, scale="prediction", label=None, unit=None)
        return self.revised(output=output, decision=None if model.cutoff is None else decision)

    @cached_property
    def by_reference(self) -> dict[tuple[str, str], dict[str, Explanation]]:
        """By model and instance: the explanations of the instance's own output against each named reference."""
        grouped: dict[tuple[str, str], dict[str, Explanation]] = {}
        for explanation in self.explanations:
            own_output = explanation.output == self.instance_named[explanation.instance].output
            if own_output and self.references[explanation.reference].instance is None:
                grouped.setdefault((explanation.model, explanation.instance), {})[explanation.reference] = explanation
        return grouped

    @cached_property
    def main(self) -> dict[tuple[str, str], Explanation]:
        """By model and instance: the explanation against the default reference."""
        return {key: named[DEFAULT_REFERENCE] for key, named in self.by_reference.items()}

    @cached_property
    def profiles_of(self) -> dict[tuple[str, str], dict[str, Profile]]:
        """By model and instance, then feature."""
        grouped: dict[tuple[str, str], dict[str, Profile]] = {key: {} for key in self.main}
        for profile in self.profiles:
            grouped[profile.model, profile.instance][profile.feature] = profile
        return grouped

    @cached_property
    def flips_of(self) -> dict[tuple[str, str], dict[str, Flip]]:
        """By model and instance, then feature."""
        grouped: dict[tuple[str, str], dict[str, Flip]] = {}
        for flip in self.flips:
            grouped.setdefault((flip.model, flip.instance), {})[flip.feature] = flip
        return grouped

    def adverse_parts(self, explanation: Explanation) -> list[Contribution]:
        """The contributions that push towards the adverse outcome, largest first."""
        if self.decision is None:
            return []
        sign = 1 if self.decision.adverse == "above" else -1
        rounding = self.rounding(explanation)
        return [part for part in explanation.ranked() if sign * part.value > rounding]

    def is_adverse(self, explanation: Explanation) -> bool:
        return self.decision is not None and explanation.decision == self.decision.adverse_outcome

    def tied_reasons(self, explanation: Explanation) -> list[tuple[str, str]]:
        """Ties that make the order, or the choice, of the principal reasons uncertain."""
        adverse = {part.feature for part in self.adverse_parts(explanation)}
        return [pair for pair in explanation.ties if adverse >= set(pair) and set(pair) & set(explanation.reasons)]

    def missing_share(self, name: str) -> float:
        """By weight, where the data have weights."""
        feature = self.feature_named[name]
        return feature.missing / self.data.rows if feature.missing_share is None else feature.missing_share

    def members(self, player: str) -> list[str]:
        return self.groups.get(player, [player])

    def player_of(self, feature: str) -> str:
        return next((group for group, members in self.groups.items() if feature in members), feature)

    def rounding(self, explanation: Explanation) -> float:
        """The largest difference in this explanation's numbers that rounding could cause."""
        size = max(abs(explanation.prediction), abs(explanation.baseline))
        size += sum(abs(contribution.value) for contribution in explanation.contributions)
        if self.output.scale == "log":
            size += 1  # a relative error in a prediction is an absolute one in its logarithm
        return rounding_error(self.model_named[explanation.model].precision, size)

    def usual_rounding(self, model: str) -> float:
        """The same for a model's numbers at large, whether or not any instance is explained."""
        record = self.model_named[model]
        own = [self.rounding(explanation) for explanation in self.explanations if explanation.model == model]
        size = 1.0 if self.output.scale != "prediction" else max(record.spreads.values())
        return max(own, default=rounding_error(record.precision, _SPREADS_IN_A_PREDICTION * size))
