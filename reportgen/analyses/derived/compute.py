"""Records each derived column with its value for each instance."""

from reportgen.analyses.base import Addition
from reportgen.analyses.derived.result import Derived
from reportgen.data.table import Rounding, json_value
from reportgen.planner.context import Context
from reportgen.results.numbers import counted
from reportgen.spec import schema


def plan_derived(context: Context) -> Addition | None:
    spec, derivation = context.study.spec, context.study.table.derivation
    if not spec.derived:
        return None
    rows = {instance.name: derivation.apply(instance.frame) for instance in context.instances}
    records = []
    for name, formula in spec.derived.items():
        described = spec.features.get(name, schema.Feature())
        records.append(
            Derived(
                name=name,
                label=described.label or name,
                unit=described.unit,
                missing_label=described.missing_label,
                formula=formula,
                sources=derivation.sources([name]),
                rounded_to=_in_words(derivation.columns[name].rounding),
                values={instance: json_value(row[name].iloc[0]) for instance, row in rows.items() if name in row},
            )
        )
    return lambda results: results.revised(derived=records)


def _in_words(rounding: Rounding | None) -> str | None:
    if rounding is None:
        return None
    if rounding.to == "single precision":
        return rounding.to
    if rounding.to == "significant digits":
        return counted(rounding.digits, "significant digit")
    if rounding.digits > 0:
        return counted(rounding.digits, "decimal")
    return "whole numbers" if rounding.digits == 0 else f"multiples of {10**-rounding.digits:,}"
