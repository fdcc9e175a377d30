"""Measures sets of rows, and how one differs from another."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from reportgen.analyses.gap.result import GapTests, Outcomes
from reportgen.arrays import Bools, Floats, Ints
from reportgen.errors import InputError, Key
from reportgen.methods.scale import on_scale
from reportgen.planner.context import Context
from reportgen.planner.rows import Selected
from reportgen.results.bounds import rounding_error
from reportgen.results.estimates import Estimate, PredictionEstimate
from reportgen.spec.entries import ComparisonSpec
from reportgen.spec.selector import Selector
from reportgen.stats import intervals
from reportgen.stats.intervals import SampleMean

Spec = TypeVar("Spec", bound=ComparisonSpec)


@dataclass(frozen=True)
class Scored:
    """One output of a model, for each of a set of rows."""

    responses: Floats
    explained: Floats  # the same, on the explained scale
    adverse: Bools | None
    weights: Floats | None
    precision: float  # of the model's arithmetic
    in_logs: bool = False

    def at(self, positions: Ints) -> "Scored":
        return Scored(
            self.responses[positions],
            self.explained[positions],
            None if self.adverse is None else self.adverse[positions],
            None if self.weights is None else self.weights[positions],
            self.precision,
            self.in_logs,
        )

    def outcomes(self) -> Outcomes:
        mean = intervals.mean_interval(SampleMean.of(self.responses, self.weights))
        rate = None if self.adverse is None else intervals.rate_interval(SampleMean.of(self.adverse, self.weights))
        return Outcomes(
            rows=len(self.responses),
            mean=mean.value,
            explained_mean=SampleMean.of(self.explained, self.weights).value,
            mean_interval=PredictionEstimate.of(mean),
            adverse_rate=None if rate is None else rate.value,
            adverse_interval=None if rate is None else Estimate.of(rate),
        )

    def against(self, base: "Scored") -> GapTests:
        own, other = (SampleMean.of(rows.explained, rows.weights) for rows in (self, base))
        is_rounding = abs(own.value - other.value) <= rounding_error(self.precision, abs(other.value))
        tests = GapTests(
            gap=PredictionEstimate.of(intervals.mean_difference(own, other)),
            gap_p_value=1.0 if is_rounding else intervals.mean_p_value(own, other),
            spread=math.sqrt((own.variance + other.variance) / 2),
            in_logs=self.in_logs,
        )
        if self.adverse is None or base.adverse is None:
            return tests
        rates = SampleMean.of(self.adverse, self.weights), SampleMean.of(base.adverse, base.weights)
        return tests.revised(
            adverse_gap=Estimate.of(intervals.rate_difference(*rates)), adverse_p_value=intervals.rate_p_value(*rates)
        )


def score(context: Context, name: str, output: str, rows: Selected) -> Scored:
    spec, model = context.study.spec, context.study.models[name]
    responses = context.predictions(name, rows)[:, model.outputs.index(output)]
    explained = on_scale(
        responses, spec.output.scale, model_name=name, row_at=lambda row: rows.table.frame.iloc[[rows.positions[row]]]
    )
    adverse = None
    if spec.decision:
        above = responses >= spec.decision.cutoff
        adverse = above if spec.decision.adverse == "above" else ~above
    return Scored(responses, explained, adverse, rows.weights, model.precision, spec.output.scale == "log")


def sample_rows(context: Context, sample: str | None, key: Key) -> Selected:
    """The rows of a named sample, or of the data, without those of weight 0."""
    rows = context.study.rows.select_weighted(Selector(sample=sample), key)
    weights = rows.weights
    if weights is None:
        return rows
    if not weights.any():
        raise InputError(f"the weights are all 0 in {rows.description}, so there is nothing to measure.", key)
    return part_of(rows, np.flatnonzero(weights))


def part_of(rows: Selected, positions: Ints) -> Selected:
    """`positions` count within the selected rows."""
    return replace(rows, positions=rows.positions[positions])


def column_of(rows: Selected, name: str) -> pd.Series:
    """Without copying the other columns."""
    return rows.table.frame[name].iloc[rows.positions]


def models_for(context: Context, entry: ComparisonSpec, key: Key) -> list[str]:
    """By default a comparison is about the first model, and one that a check asks for about all."""
    if key[0] == "checks":
        return entry.models or list(context.study.models)
    return context.models_named(entry.models)


def planned_before(context: Context, entry: Spec, key: Key) -> Iterator[tuple[Spec, list[str]]]:
    """For an entry that a check asks for: the earlier ones of its kind, each with its models."""
    if key[0] != "checks":
        return
    spec = context.study.spec
    earlier = [(other, "comparisons") for other in spec.comparisons or ()]
    earlier += [(other, "checks") for check in spec.checks[: int(key[1])] for other in check.comparisons()]
    for other, section in earlier:
        if isinstance(other, type(entry)) and other.instances is None:
            yield other, models_for(context, other, (section,))
