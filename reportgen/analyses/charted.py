"""What the comparisons that consist of curves and columns of contributions have in common."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from typing_extensions import TypedDict

from reportgen.diff.changes import Change, ReportPair
from reportgen.diff.curves import curve_changes
from reportgen.results.base import Record
from reportgen.results.charts import LabelledAttribution, Surface, Swarm
from reportgen.results.comparison import Comparison
from reportgen.results.explanations import Explanation
from reportgen.results.phrasing import Phrasing
from reportgen.results.profiles import Curve, Line, Profile

SHOWN_FEATURES = 4  # where a comparison names none


class Numbers(TypedDict, total=False):
    """The figures behind a comparison's sentence."""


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

    def rounding(self, say: Phrasing) -> float:
        """The largest difference between its numbers that rounding could cause."""
        results = say.results
        if self.instance is None:
            return max(results.usual_rounding(model) for model in self.models)
        return max(results.rounding(results.main[model, self.instance]) for model in self.models)

    def with_summary(self, sentence: str, say: Phrasing, numbers: Mapping[str, Any] | None = None) -> Self:
        if say.in_log_odds:
            sentence += f" Sizes are in {say.quantity}."
        return self.revised(summary=sentence, numbers={**self.numbers, **(numbers or {})})

    def instance_predictions(self) -> Iterator[tuple[str, str, str, float]]:
        for curve in self.curves:
            if curve.instance is not None and curve.own is not None:
                yield curve.model, curve.instance, curve.output, curve.predictions[curve.own]

    def identity(self) -> tuple[Any, ...]:
        return *super().identity(), self.by

    def differences(self, old: Self, pair: ReportPair) -> Iterator[Change]:
        """Its columns are explanations, which `diff` compares anyway, as it does the instances' own profiles."""
        return curve_changes(old, self, pair)


def as_curve(label: str, profile: Profile) -> Curve:
    return Curve(label=label, **_shared_fields(profile, Line))


def as_column(label: str, explanation: Explanation) -> LabelledAttribution:
    return LabelledAttribution(
        label=label,
        baseline=explanation.baseline,
        prediction=explanation.prediction,
        contributions=explanation.contributions,
    )


def _shared_fields(record: Record, base: type[Record]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in base.model_fields}


def overlay(
    result: type[Charted],
    profiles: Mapping[str, Callable[[], list[Profile]]],
    explanations: Mapping[str, Callable[[], Explanation]],
    *,
    keep_all: bool,
    **fields: Any,
) -> Charted:
    """A curve and a column for each label. Unless `keep_all`, only the features that move the prediction most."""
    by_feature = list(zip(*(deferred() for deferred in profiles.values()), strict=True))
    if not keep_all:
        by_feature.sort(key=lambda lines: -sum(line.sensitivity for line in lines))
        by_feature = by_feature[:SHOWN_FEATURES]
    curves = [as_curve(label, line) for lines in by_feature for label, line in zip(profiles, lines, strict=True)]
    columns = [as_column(label, deferred()) for label, deferred in explanations.items()]
    return result(curves=curves, splits=columns, **fields)
