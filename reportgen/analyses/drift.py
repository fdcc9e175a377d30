"""Shifts from one sample to another: in the predictions and in each feature, as a whole and by segment."""

import datetime
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from reportgen.analyses.evaluation import among_kept
from reportgen.analyses.gaps import (
    by_label,
    models_for,
    plan_split,
    players_of,
    predict_rows,
    sample_rows,
)
from reportgen.core.arrays import Floats, Ints
from reportgen.core.errors import InputError, Key
from reportgen.core.numbers import counted
from reportgen.data.table import Special, label, stack
from reportgen.engine.tasks import Deferred
from reportgen.methods import stability
from reportgen.methods.column import numbers
from reportgen.planner import segments
from reportgen.planner.context import Context, plan_comparison
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.schema.base import Kind, Value, is_ordered
from reportgen.schema.gaps import (
    LARGE_PSI,
    LEAST_ROWS,
    CompareDrift,
    DriftResult,
    DriftSegment,
    FeatureStability,
    Histograms,
    Outcomes,
    Stability,
    split_fields,
)
from reportgen.stats.bins import one_spelling

_DRAWN_LEVELS = 8
_LACKING_NAMES = "(vanished levels)", "(new levels)"
_LEAST_DRAWN_SHARE = 0.01
_EPOCH = datetime.date(1970, 1, 1)

Samples = tuple[Selected, Selected]  # the earlier and the later


class SegmentRows(NamedTuple):
    """Positions within the two samples."""

    earlier: Ints | None  # None for all of it
    later: Ints

    @property
    def has_enough_rows(self) -> bool:
        return all(rows is None or len(rows) >= LEAST_ROWS for rows in self)


@plan_comparison.register
def _plan_drift(entry: CompareDrift, context: Context, key: Key) -> Iterator[Deferred[DriftResult]]:
    study = context.study
    samples = _sample(study, entry.from_, (*key, "from")), _sample(study, entry.to, (*key, "to"))
    parts = _segments(study, samples, entry, key)

    @cache
    def features(*recorded: str) -> list[FeatureStability]:
        """On the rows that have these models' scores."""
        scored = study.with_scores(recorded, samples[0]), study.with_scores(recorded, samples[1])
        weights, kept, measured = (scored[0].weights, scored[1].weights), _narrowed(parts, samples, scored), []
        for name, kind in study.kinds.items():
            earlier, later = (rows.column(name) for rows in scored)
            own = {} if name in (entry.by or ()) else kept
            by_segment = measure_stability(earlier, later, kind, weights, own, study.table.special.get(name))
            measured += [FeatureStability(feature=name, segment=part, **dict(psi)) for part, psi in by_segment.items()]
        return sorted(measured, key=lambda psi: psi.segment is not None)

    for model in models_for(context, entry, key):
        output = context.output_for(entry, key)
        whole = model, output, entry.from_, entry.to
        section = (*whole, split_fields(entry)) if entry.by else whole
        if key[0] != "checks" or section not in context.sections:
            context.sections.extend([whole, section])
            yield _plan_model(context, entry, model, output, samples, parts, features)


def _sample(study: Study, name: str, key: Key) -> Selected:
    rows = sample_rows(study, name, key)
    if len(rows.positions) < LEAST_ROWS:
        count = counted(len(rows.positions), "row")
        raise InputError(f"the sample '{name}' has only {count}, and drift needs {LEAST_ROWS} in each.", key)
    return rows


def _segments(study: Study, samples: Samples, entry: CompareDrift, key: Key) -> dict[str, SegmentRows]:
    """A region always differs from the whole, so it is compared with its own past. A period has no past of its own."""
    earlier, later = samples
    if not entry.by or not all(_recurs(samples, name) for name in entry.by):
        return {name: SegmentRows(None, rows) for name, rows in segments.split(study, later, entry, key).items()}
    table, count = later.table, len(earlier.positions)
    needed = list(dict.fromkeys(filter(None, [*entry.by, table.weight, table.exposure])))
    frame = stack([rows.table.frame[needed].iloc[rows.positions] for rows in samples])
    levels = {
        name: (*dict.fromkeys([*own, *earlier.table.levels.get(name, ())]),)
        for name, own in table.levels.items()
        if name in needed
    }
    both = replace(later, table=replace(table, frame=frame, levels=levels), positions=np.arange(len(frame)))
    parts = segments.split(study, both, entry, key)
    return {name: SegmentRows(rows[rows < count], rows[rows >= count] - count) for name, rows in parts.items()}


def _recurs(samples: Samples, name: str) -> bool:
    """Whether it is no date, and most later rows have a level of the earlier sample or a number within its range."""
    if any(rows.table.kinds.get(name, "date") == "date" for rows in samples):
        return False
    earlier, later = (rows.column(name).dropna() for rows in samples)
    if len(earlier) and is_ordered(samples[1].table.kinds[name]):
        return bool(2 * later.between(earlier.min(), earlier.max()).sum() > len(later))
    return bool(2 * later.isin(earlier.unique()).sum() > len(later))


def _plan_model(
    context: Context,
    entry: CompareDrift,
    model: str,
    output: str,
    samples: Samples,
    parts: dict[str, SegmentRows],
    features: Callable[..., list[FeatureStability]],
) -> Deferred[DriftResult]:
    study = context.study
    earlier, later = (study.with_scores([model], rows) for rows in samples)
    parts = _narrowed(parts, samples, (earlier, later))
    before, after = predict_rows(study, model, output, earlier), predict_rows(study, model, output, later)
    tests = after.against(before)
    split = plan_split(context, model, output, later, earlier, tests.gap.value, f"{model}, {entry.from_} to {entry.to}")

    def finish() -> DriftResult:
        responses = pd.Series(before.responses), pd.Series(after.responses)
        scale = float(np.median(np.abs(before.responses)))
        psi = measure_stability(*responses, "numeric", (before.weights, after.weights), parts, scale=scale)
        shared = np.isin(earlier.positions, later.positions).sum() if earlier.path == later.path else 0
        return DriftResult(
            model=model,
            models=[model],
            output=output,
            from_=entry.from_,
            to=entry.to,
            by_label=by_label(study, entry),
            earlier=before.outcomes(),
            later=after.outcomes(),
            shared_rows=int(shared),
            gap=tests.gap.value,
            tests=tests,
            prediction_psi=psi[None],
            psi=features(model) if study.models[model].column else features(),
            segments=[
                DriftSegment(
                    segment=name,
                    earlier_rows=len(earlier.positions if part.earlier is None else part.earlier),
                    prediction_psi=psi.get(name),
                    **dict(after.at(part.later).outcomes() if name in psi else Outcomes(rows=len(part.later))),
                )
                for name, part in parts.items()
            ],
            like_for_like=any(part.earlier is not None for part in parts.values()),
            features=players_of(study, entry.features),
            **split_fields(entry),
            **dict(split()),
        )

    return finish


def _narrowed(parts: dict[str, SegmentRows], samples: Samples, scored: Samples) -> dict[str, SegmentRows]:
    """As positions within the rows that have a score."""
    kept = [np.isin(whole.positions, own.positions) for whole, own in zip(samples, scored, strict=True)]
    earlier = among_kept({name: part.earlier for name, part in parts.items() if part.earlier is not None}, kept[0])
    later = among_kept({name: part.later for name, part in parts.items()}, kept[1])
    return {name: SegmentRows(earlier.get(name), later[name]) for name in parts}


def measure_stability(
    earlier: pd.Series,
    later: pd.Series,
    kind: Kind,
    weights: stability.Weights,
    parts: Mapping[str, SegmentRows] | None = None,
    special: Special | None = None,
    scale: float = 0.0,
) -> dict[str | None, Stability]:
    """Under None for the whole, and then by segment in the same bins. `scale` is the size of computed values."""
    special = special or {}
    if is_ordered(kind):
        both = np.concatenate([numbers(earlier), numbers(later)])
        if kind == "numeric":
            is_quantity = ~np.isin(both, list(special))
            both[is_quantity] = one_spelling(both[is_quantity], scale)
        before, after = np.split(both, [len(earlier)])
        binning, measurable = stability.decile_bins(before, after, weights, special), True
        drawn = stability.even_bins(before, after, weights, special, whole=kind != "numeric")
        histograms = _number_histograms(*drawn, kind, special)
    else:
        binning = levels = stability.level_bins(earlier, later, weights)
        histograms = _level_histograms(levels, special)
        binned, common = levels.binned(*levels.whole), len(levels.common)
        measurable = all(own[common:-1].sum() <= own[:common].sum() for own in binned)

    whole = binning.psi()
    measurable = measurable or whole.low >= LARGE_PSI  # rare levels cannot show calm, but can show a shift
    measured: dict[str | None, Stability] = {None: whole.revised(measurable=measurable, histograms=histograms)}
    for name, part in (parts or {}).items():
        if measurable and part.has_enough_rows:
            measured[name] = binning.psi(*part)
    return measured


def _number_histograms(
    binning: stability.Binning, start: float, end: float, kind: Kind, special: Special
) -> Histograms:
    def value(number: float) -> Value:
        if kind != "date":
            return float(f"{number:.15g}")
        days = np.clip(number, (datetime.date.min - _EPOCH).days, (datetime.date.max - _EPOCH).days)
        return str(_EPOCH + datetime.timedelta(days=int(days)))

    (earlier, later), count = (tally.shares.tolist() for tally in binning.whole), binning.count - len(special)
    return Histograms(
        start=value(start),
        end=value(end),
        earlier=earlier[:count],
        later=later[:count],
        missing=(earlier[-1], later[-1]),
        special={name: (earlier[place], later[place]) for place, name in enumerate(special.values(), count)},
    )


def _level_histograms(levels: stability.LevelBinning, special: Special) -> Histograms:
    labels = {label(code): name for code, name in special.items()}
    names = [labels.get(levels.names[level], levels.names[level]) for level in levels.common[:_DRAWN_LEVELS]]
    binned, at_lacking = levels.binned(*levels.whole), levels.lacking(*levels.whole)[0].round(12).tolist()
    lacking = [_LACKING_NAMES[at_lacking[1] > 0]] if max(at_lacking) >= _LEAST_DRAWN_SHARE else []

    def drawn(shares: Floats, at_lacking: float) -> list[float]:
        own = [at_lacking] * len(lacking)
        return [*shares[: len(names)], *own, max(shares[len(names) : -1].sum() - sum(own), 0)]

    return Histograms(
        levels=names + lacking,
        earlier=drawn(binned[0], at_lacking[0]),
        later=drawn(binned[1], at_lacking[1]),
        missing=(binned[0, -1], binned[1, -1]),
    )
