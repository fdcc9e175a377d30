"""An instance has a value that lies beyond the data."""

from collections.abc import Iterator

from reportgen.caveats.rule import Rule
from reportgen.results.base import Value
from reportgen.results.data import Feature, InstanceRecord
from reportgen.results.findings import Caveat
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results


class OutOfRange(Rule):
    code = "out-of-range"
    title = "Outside the data’s range"
    about_instances = True
    factual = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for instance in results.instances:
            outside = [feature for feature in results.features if _is_outside(feature, instance)]
            if outside:
                yield self.caveat(
                    "warning",
                    " ".join(_describe(feature, instance.values[feature.name], say) for feature in outside[:4]),
                    "The model is extrapolating. Check the value before relying on the prediction.",
                    instance=instance.name,
                    features=[feature.name for feature in outside],
                    numbers={"features": len(outside)},
                )


def _is_outside(feature: Feature, instance: InstanceRecord) -> bool:
    value = instance.values[feature.name]
    if value is None:
        return False
    if not feature.ordered:
        # The feature may list only its commonest levels, so the share of rows at this one decides.
        return not instance.standing[feature.name]
    # Dates are in ISO form, so they too compare in order.
    return feature.minimum is None or not feature.minimum <= value <= feature.maximum  # type: ignore[operator]


def _describe(feature: Feature, value: Value, say: Phrasing) -> str:
    opening = f"{say.feature(feature.name)} is {say.value(feature.name, value)}"
    if feature.minimum is None:
        return f"{opening}, which no row of the data has."
    ends = f"{say.value(feature.name, feature.minimum, unit=False)} to {say.value(feature.name, feature.maximum)}"
    return f"{opening}, while the data run from {ends}."


RULE = OutOfRange()
