"""A model's predictions are clearly too high or too low, overall or in a band of them."""

from collections.abc import Iterator, Sequence

from reportgen.analyses.performance.comparison.records import Measurement
from reportgen.analyses.performance.comparison.result import aim_text, results_in, rows_text
from reportgen.analyses.performance.precision import Precision
from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results


class Miscalibrated(Rule):
    code = "miscalibrated"
    title = "Predictions too high or too low"
    since = "0.4.0"

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for entry in _judged(results):
            bands = [band for band in entry.bands if band.miscalibrated]
            if entry.overall.miscalibrated:
                band, where = entry.overall, ""
            elif bands:
                band = max(bands, key=lambda band: abs(band.actual.value - band.predicted))
                where = f" in band {entry.bands.index(band) + 1} of {len(entry.bands)}, counted from its lowest"
            else:
                continue
            precision = Precision.of([band.predicted, band.actual])
            aim = aim_text(results.model_named[entry.model])
            actual = "an actual" if aim == "mean" else f"an actual {aim} of"
            message = (
                f"On {rows_text(entry)}, {say.model(entry.model)} predicts too "
                f"{'high' if band.predicted > band.actual.value else 'low'}{where}: "
                f"{precision.text(band.predicted)} on average, "
                f"against {actual} {precision.with_interval(band.actual)}."
            )
            advice = "It may still rank the rows well, but recalibrate it before taking its predictions at face value."
            numbers = {"predicted": band.predicted, "actual": band.actual.value}
            yield self.caveat("warning", message, advice, model=entry.model, numbers=numbers)

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        if results.output.kind == "score":
            return "scores are not on the target’s scale"
        if {entry.model for entry in _judged(results)} >= set(models):
            return None
        return "a model’s performance was not measured apart from its training rows, as holdout would allow"


def _judged(results: Results) -> list[Measurement]:
    """One for each model and sample. On its training rows a sound model looks too cautious, so those are left out.

    A saved model does not tell its training rows, so the first of several samples is taken to hold them.
    """
    first_samples = {result.samples[0] for result in results_in(results) if len(result.samples) > 1}
    doubtful = first_samples | {None} if first_samples else set()
    measurements = (entry for result in results_in(results) for entry in result.measurements)
    judged = (
        entry
        for entry in measurements
        if entry.trained_rows == 0 or (entry.trained_rows is None and entry.sample not in doubtful)
    )
    return list({(entry.model, entry.sample): entry for entry in judged}.values())


RULE = Miscalibrated()
