"""The numbers that the performance section draws, for every sample."""

from collections.abc import Iterator

from reportgen.analyses.performance.comparison.result import PerformanceResult
from reportgen.results.phrasing import Phrasing
from reportgen.results.plotted import Plotted, bounded
from reportgen.stats.metrics import METRICS


def performance_numbers(result: PerformanceResult, say: Phrasing) -> dict[str, list[Plotted]]:
    return {
        "Metrics": list(_metrics(result, say)),
        "Predicted and actual": list(_calibration(result, say)),
        "Double lift": list(_double_lifts(result, say)),
    }


def _series(name: str, sample: str | None) -> str:
    return name if sample is None else f"{name}, on {sample}"


def _metrics(result: PerformanceResult, say: Phrasing) -> Iterator[Plotted]:
    named = [(say.model(metric.model), metric) for metric in result.metrics]
    for contrast in result.contrasts:
        name = f"{say.model(contrast.model)} less {say.model(contrast.against)}"
        named += [(name, metric) for metric in contrast.metrics]
    for name, metric in named:
        yield Plotted(quantity=METRICS[metric.metric].label, series=_series(name, metric.sample), **bounded(metric))


def _calibration(result: PerformanceResult, say: Phrasing) -> Iterator[Plotted]:
    for measurement in result.measurements:
        series = _series(say.model(measurement.model), measurement.sample)
        for position, band in enumerate(measurement.bands, 1):
            yield Plotted(quantity="Predicted in the band", series=series, at=position, value=band.predicted)
            yield Plotted(quantity="Actual in the band", series=series, at=position, **bounded(band.actual))


def _double_lifts(result: PerformanceResult, say: Phrasing) -> Iterator[Plotted]:
    for contrast in result.contrasts:
        model, against = say.model(contrast.model), say.model(contrast.against)
        series = _series(f"{model} against {against}", contrast.sample)
        for position, band in enumerate(contrast.double_lift, 1):
            yield Plotted(quantity=f"{against} in the band", series=series, at=position, value=band.against)
            yield Plotted(quantity=f"{model} in the band", series=series, at=position, value=band.predicted)
            yield Plotted(quantity="Actual in the band", series=series, at=position, **bounded(band.actual))
