"""The numbers that the section on drift draws."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from reportgen.analyses.drift.result import DriftResult, Histograms, Stability
from reportgen.analyses.gap.plotted import outcome_numbers, part_numbers
from reportgen.render.geometry import date_at, position
from reportgen.results.base import Value
from reportgen.results.phrasing import Phrasing
from reportgen.results.plotted import Plotted, bounded


def drift_numbers(result: DriftResult, say: Phrasing) -> dict[str, list[Plotted]]:
    """The feature None is the prediction."""
    stabilities: dict[str | None, Stability] = {None: result.prediction_psi}
    stabilities |= {psi.feature: psi for psi in result.psi if psi.measurable}
    shift = [
        *outcome_numbers(result.earlier, result.from_, say),
        *outcome_numbers(result.later, result.to, say),
        *part_numbers(result, "", say),
    ]
    for feature, psi in stabilities.items():
        quantity = "Shift score (PSI)" if feature else "Shift score (PSI) of the prediction"
        shift.append(Plotted(quantity=quantity, feature=feature, **bounded(psi)))
    shares = [
        number for feature, psi in stabilities.items() for number in _shares(feature, psi.histograms, result, say)
    ]
    return {"The shift and its parts": shift, "Distributions": shares}


def _shares(feature: str | None, histograms: Histograms, result: DriftResult, say: Phrasing) -> Iterator[Plotted]:
    quantity = f"Share of {say.weight_name}" + ("" if feature else ", by prediction")
    samples = [(result.from_, histograms.earlier), (result.to, histograms.later)]
    for (sample, shares), missing in zip(samples, histograms.missing, strict=True):
        for (at, up_to), share in zip(_bins(histograms), shares, strict=True):
            yield Plotted(quantity=quantity, series=sample, feature=feature, at=at, up_to=up_to, value=share)
        if any(histograms.missing):
            yield Plotted(quantity=quantity, series=sample, feature=feature, value=missing)


def _bins(histograms: Histograms) -> list[tuple[Value, Value]]:
    if histograms.levels is not None:
        return [(level, None) for level in (*histograms.levels, "other levels")]
    places = np.linspace(position(histograms.start), position(histograms.end), len(histograms.earlier) + 1).tolist()
    edges: list[Value] = [float(f"{place:.12g}") for place in places]
    if isinstance(histograms.start, str):
        edges = [date_at(place).date().isoformat() for place in places]
    # The end bins also hold the rows beyond them, so they are open.
    return list(pairwise([None, *edges[1:-1], None] if len(edges) > 2 else edges))
