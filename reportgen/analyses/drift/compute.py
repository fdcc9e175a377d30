"""Measures two samples and each of their columns, and plans the split of the shift."""

import datetime
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import pandas as pd

from reportgen.analyses.drift.analysis import CompareDrift
from reportgen.analyses.drift.result import LARGE_PSI, DriftResult, FeatureStability, Histograms, Stability
from reportgen.analyses.gap.compute import column_of, models_for, planned_before, sample_rows, score
from reportgen.analyses.gap.result import LEAST_ROWS
from reportgen.analyses.gap.split import plan_split, players_of
from reportgen.arrays import Floats
from reportgen.errors import InputError, Key
from reportgen.methods import stability
from reportgen.methods.column import numbers
from reportgen.planner.context import Context
from reportgen.planner.rows import Selected
from reportgen.planner.task import Deferred
from reportgen.results.base import Kind, Value, is_ordered
from reportgen.results.numbers import counted
from reportgen.stats.bins import one_spelling

_DRAWN_LEVELS = 8
_LACKING_NAMES = "(vanished levels)", "(new levels)"
_LEAST_DRAWN_SHARE = 0.01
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
        scale = float(np.median(np.abs(before.responses)))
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
            prediction_psi=measure_stability(*responses, "numeric", (before.weights, after.weights), scale),
            psi=features(),
            features=players_of(context.study, entry.features),
            **dict(split()),
        )

    return finish


def measure_stability(
    earlier: pd.Series, later: pd.Series, kind: Kind, weights: stability.Weights, scale: float = 0.0
) -> Stability:
    """`scale` is the usual size of computed values."""
    if is_ordered(kind):
        both = np.concatenate([numbers(earlier), numbers(later)])
        before, after = np.split(one_spelling(both, scale) if kind == "numeric" else both, [len(earlier)])
        binned, measurable = stability.decile_bins(before, after, weights), True
        histograms = _number_histograms(*stability.even_bins(before, after, weights, whole=kind != "numeric"), kind)
    else:
        levels = stability.level_bins(earlier, later, weights)
        binned, histograms = levels.binned, _level_histograms(levels)
        common = len(levels.common)
        measurable = all(own[common:-1].sum() <= own[:common].sum() for own in (binned.earlier, binned.later))
    sizes = stability.sample_size(len(earlier), weights[0]), stability.sample_size(len(later), weights[1])
    psi = stability.psi(binned, *sizes)
    measurable = measurable or psi.estimate.low >= LARGE_PSI  # rare levels cannot show calm, but can show a shift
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


def _level_histograms(levels: stability.Levels) -> Histograms:
    names, binned = levels.common[:_DRAWN_LEVELS], levels.binned
    lacking = [_LACKING_NAMES[levels.lacking[1] > 0]] if max(levels.lacking) >= _LEAST_DRAWN_SHARE else []

    def drawn(shares: Floats, at_lacking: float) -> list[float]:
        own = [at_lacking] * len(lacking)
        return [*shares[: len(names)], *own, max(shares[len(names) : -1].sum() - sum(own), 0)]

    return Histograms(
        levels=names + lacking,
        earlier=drawn(binned.earlier, levels.lacking[0]),
        later=drawn(binned.later, levels.lacking[1]),
        missing=(binned.earlier[-1], binned.later[-1]),
    )
