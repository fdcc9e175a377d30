"""Measures two samples and each of their columns, and plans the split of the shift."""

import datetime
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import pandas as pd

from reportgen.analyses.drift.analysis import CompareDrift
from reportgen.analyses.drift.result import DriftResult, FeatureStability, Histograms, Stability
from reportgen.analyses.gap.compute import column_of, models_for, planned_before, sample_rows, score
from reportgen.analyses.gap.result import LEAST_ROWS
from reportgen.analyses.gap.split import plan_split, players_of
from reportgen.errors import InputError, Key
from reportgen.methods import stability
from reportgen.methods.column import numbers
from reportgen.planner.context import Context
from reportgen.planner.rows import Selected
from reportgen.planner.task import Deferred
from reportgen.results.base import Kind, Value, is_ordered
from reportgen.results.numbers import counted

_DRAWN_LEVELS = 8
_EPOCH = datetime.date(1970, 1, 1)


def plan_drift(context: Context, entry: CompareDrift, key: Key) -> Iterator[Deferred[DriftResult]]:
    earlier, later = _sample(context, entry.from_, (*key, "from")), _sample(context, entry.to, (*key, "to"))
    planned = {
        model
        for other, models in planned_before(context, entry, key)
        if (other.from_, other.to) == (entry.from_, entry.to)
        for model in models
    }

    @cache
    def features() -> list[FeatureStability]:
        weights, measured = (earlier.weights, later.weights), []
        for name, kind in context.study.kinds.items():
            psi = measure_stability(column_of(earlier, name), column_of(later, name), kind, weights)
            measured.append(FeatureStability(feature=name, **dict(psi)))
        return measured

    for model in models_for(context, entry, key):
        if model not in planned:
            yield _plan_model(context, entry, model, context.output_for(entry, key), (earlier, later), features)


def _sample(context: Context, name: str, key: Key) -> Selected:
    rows = sample_rows(context, name, key)
    if len(rows.positions) < LEAST_ROWS:
        count = counted(len(rows.positions), "row")
        raise InputError(f"the sample '{name}' has only {count}, and drift needs {LEAST_ROWS} in each.", key)
    return rows


def _plan_model(
    context: Context,
    entry: CompareDrift,
    model: str,
    output: str,
    samples: tuple[Selected, Selected],
    features: Callable[[], list[FeatureStability]],
) -> Deferred[DriftResult]:
    earlier, later = samples
    before, after = score(context, model, output, earlier), score(context, model, output, later)
    tests = after.against(before)
    split = plan_split(context, model, output, later, earlier, tests.gap.value, f"{model}, {entry.from_} to {entry.to}")

    def finish() -> DriftResult:
        responses = pd.Series(before.responses), pd.Series(after.responses)
        shared = np.isin(earlier.positions, later.positions).sum() if earlier.path == later.path else 0
        return DriftResult(
            model=model,
            models=[model],
            output=output,
            from_=entry.from_,
            to=entry.to,
            earlier=before.outcomes(),
            later=after.outcomes(),
            shared_rows=int(shared),
            gap=tests.gap.value,
            tests=tests,
            prediction_psi=measure_stability(*responses, "numeric", (before.weights, after.weights)),
            psi=features(),
            features=players_of(context.study, entry.features),
            **dict(split()),
        )

    return finish


def measure_stability(earlier: pd.Series, later: pd.Series, kind: Kind, weights: stability.Weights) -> Stability:
    if is_ordered(kind):
        values = numbers(earlier), numbers(later)
        binned, measurable = stability.decile_bins(*values, weights), True
        histograms = _number_histograms(*stability.even_bins(*values, weights, whole=kind != "numeric"), kind)
    else:
        binned, levels = stability.level_bins(earlier, later, weights)
        measurable = bool(levels) or bool(earlier.isna().all() or later.isna().all())
        histograms = _level_histograms(binned, levels[:_DRAWN_LEVELS])
    sizes = stability.sample_size(len(earlier), weights[0]), stability.sample_size(len(later), weights[1])
    psi = stability.psi(binned, *sizes)
    return Stability(
        **dict(psi.estimate), critical=psi.critical, p_value=psi.p_value, measurable=measurable, histograms=histograms
    )


def _number_histograms(binned: stability.Binned, start: float, end: float, kind: Kind) -> Histograms:
    def value(number: float) -> Value:
        if kind != "date":
            return float(f"{number:.15g}")
        days = np.clip(number, (datetime.date.min - _EPOCH).days, (datetime.date.max - _EPOCH).days)
        return str(_EPOCH + datetime.timedelta(days=int(days)))

    return Histograms(
        start=value(start),
        end=value(end),
        earlier=binned.earlier[:-1].tolist(),
        later=binned.later[:-1].tolist(),
        missing=(binned.earlier[-1], binned.later[-1]),
    )


def _level_histograms(binned: stability.Binned, levels: list[str]) -> Histograms:
    earlier, later = (
        [*shares[: len(levels)], shares[len(levels) : -1].sum()] for shares in (binned.earlier, binned.later)
    )
    return Histograms(levels=levels, earlier=earlier, later=later, missing=(binned.earlier[-1], binned.later[-1]))
