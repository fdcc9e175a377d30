"""Measures every pair of features, and counts the data around the worst implausible profile."""

from collections.abc import Mapping
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from reportgen.analyses.associations.result import MIN_ROWS, Association, Evidence
from reportgen.analyses.base import Addition
from reportgen.arrays import Floats, Ints
from reportgen.data.table import json_value
from reportgen.methods import association
from reportgen.methods.column import Column, numbers
from reportgen.planner.context import Context
from reportgen.planner.task import Cost
from reportgen.results.base import Kind, Value
from reportgen.results.profiles import Profile
from reportgen.results.report import Results
from reportgen.stats.bins import codes_of
from reportgen.stats.disclosure import LEAST_ROWS

_STORED_STRENGTH = 0.5
_MOST_PAIRS = 1_000
_EVIDENCE_LEVELS = 12
_EVIDENCE_BINS = (3, 24)  # the least and the most


def plan_associations(context: Context) -> Addition | None:
    sample, kinds = context.plausibility.sample, context.plausibility.kinds
    if len(sample) < MIN_ROWS:
        return None
    call = partial(association.strengths, sample, kinds)
    task = context.tasks.add("association", "every pair of features", Cost("rank correlations", seconds=0.05), call)

    def add(results: Results) -> Results:
        strengths = np.array(task.result().matrix)
        return results.revised(
            associations=_strong_pairs(kinds, strengths),
            evidence=_evidence(context, results.profiles, strengths),
        )

    return add


def _strong_pairs(kinds: Mapping[str, Kind], strengths: Floats) -> list[Association]:
    features = list(kinds)
    pairs = [pair for pair in combinations(range(len(strengths)), 2) if strengths[pair] >= _STORED_STRENGTH]
    pairs.sort(key=lambda pair: -strengths[pair])
    records = []
    for pair in pairs[:_MOST_PAIRS]:
        first, second = (features[position] for position in pair)
        measure = association.measure_name(kinds[first], kinds[second])
        records.append(Association(features=(first, second), measure=measure, strength=strengths[pair]))
    return records


def _evidence(context: Context, profiles: list[Profile], strengths: Floats) -> Evidence | None:
    """Counts around the profile whose implausible stretch moves the audited model's prediction most."""
    study = context.study
    instances = {instance.name: instance for instance in context.instances}
    straying = [profile for profile in profiles if profile.model == study.audited.name and profile.strays]
    for profile in sorted(straying, key=lambda profile: -profile.implausible_swing):
        row = instances[profile.instance].frame
        # The partner is drawn at the instance's value, so it must have one.
        candidates = strengths[study.features.index(profile.feature)] * row.notna().to_numpy()[0]
        if candidates.max() <= 0:
            continue
        partner = study.features[int(candidates.argmax())]
        own_bins, across = _bin(context.grids.columns[profile.feature], row[profile.feature])
        partner_bins, down = _bin(context.grids.columns[partner], row[partner])
        counts = np.zeros((across.max() + 1, down.max() + 1), dtype=int)
        known = (across >= 0) & (down >= 0)
        np.add.at(counts, (across[known], down[known]), 1)
        counts[counts < LEAST_ROWS] = 0
        if not counts.any():
            continue
        return Evidence(
            instance=profile.instance,
            feature=profile.feature,
            partner=partner,
            bins=(own_bins, partner_bins),
            counts=counts.tolist(),
        )
    return None


def _bin(column: Column, own: pd.Series) -> tuple[list[Value], Ints]:
    """The bins' edges or levels, and each data row's bin; −1 for none."""
    if column.ordered:
        # Fewer rows get wider bins, so that most of them lie in cells that can be shown.
        count = int(np.clip(np.sqrt(len(column.data) / (2 * LEAST_ROWS)), *_EVIDENCE_BINS))
        edges, points = column.edges(count), numbers(column.data)
        bins = codes_of(points, edges[1:-1], cut_starts_bin=True)
        shown = column.axis.values(edges) if column.kind == "date" else edges
        return [json_value(edge) for edge in shown], bins
    kept = {*column.commonest(_EVIDENCE_LEVELS), *own.dropna()}
    levels = [level for level in dict.fromkeys([*column.levels, *own.dropna()]) if level in kept]
    bins = pd.Index(levels, dtype=object).get_indexer(column.data.astype(object))
    return [json_value(level) for level in levels], bins
