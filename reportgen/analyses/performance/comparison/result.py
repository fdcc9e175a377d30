"""The result of the comparison of performance: its sentence, and what changed since another report."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from reportgen.analyses.performance.comparison.records import Contrast, ErrorMetric, Measured, Measurement, Metric
from reportgen.analyses.performance.precision import Precision, with_interval
from reportgen.diff.changes import Change, ReportPair, move_text
from reportgen.results.base import Unit
from reportgen.results.comparison import Comparison
from reportgen.results.models import ModelRecord
from reportgen.results.numbers import counted, listing
from reportgen.results.phrasing import Phrasing, isolated
from reportgen.results.report import Results
from reportgen.stats.metrics import METRICS


class PerformanceResult(Measured, Comparison):
    compare: Literal["performance"] = "performance"
    samples: list[str | None]
    every_sample: bool = False
    """Whether those are all the samples of the spec, or all the rows of a spec without any."""

    def metrics_of(self, model: str, sample: str | None) -> dict[str, Metric]:
        return {metric.metric: metric for metric in self.metrics if (metric.model, metric.sample) == (model, sample)}

    def measurement(self, model: str, sample: str | None) -> Measurement:
        return next(entry for entry in self.measurements if (entry.model, entry.sample) == (model, sample))

    def leading_metric(self, results: Results) -> str:
        """The one that the summary speaks of, and that models are told apart by."""
        own = self.metrics_of(self.models[0], self.samples[-1])
        if tilted := [name for name in ("pinball-loss", "expectile-loss") if name in own]:
            return tilted[0]
        preferred = ["auc", "poisson-deviance"] if results.data.exposure else ["auc"]
        for name in preferred:
            if all(name in self.metrics_of(model, self.samples[-1]) for model in self.models):
                return name
        return "rmse"

    def shown_metrics(self, say: Phrasing) -> list[str]:
        """A deviance is only looked for with rates and factors. For counts of events, MAE and R² mislead."""
        shown: set[str] = {metric.metric for metric in self.metrics}
        if not (say.results.data.exposure or say.in_factors):
            shown -= {"poisson-deviance", "deviance-explained"}
        if self.leading_metric(say.results) == "poisson-deviance":
            shown -= {"mae", "r2"}
        if all(aim_text(say.results.model_named[model]) != "mean" for model in self.models):
            shown -= {"poisson-deviance", "deviance-explained", "rmse", "r2", "actual-over-expected"}
        return [name for name in METRICS if name in shown]

    def heading(self, say: Phrasing) -> str:
        return "Performance"

    def summarised(self, say: Phrasing) -> Self:
        model, sample, name = self.models[0], self.samples[-1], self.leading_metric(say.results)
        sentence = (
            f"On {rows_text(self.measurement(model, sample))}, the {METRICS[name].label} of {say.model(model)} is "
            f"{with_interval(self.metrics_of(model, sample)[name])}"
        )
        sentences = [sentence + self._change_clause(model, sample) + "."]
        sentences += [self._verdict(contrast, name, say) for contrast in self.contrasts if contrast.sample == sample]
        return self.revised(summary=" ".join(sentences))

    def _change_clause(self, model: str, sample: str | None) -> str:
        for change in self.sample_changes:
            if (change.model, change.sample) == (model, sample):
                before, after = (self.metrics_of(model, name)[change.metric] for name in (change.against, sample))
                precision = Precision.of([before, after])
                clause = f". Its {METRICS[change.metric].label} goes from {precision.text(before.value)} on "
                clause += f"{isolated(change.against)} to {precision.text(after.value)}"
                return clause + (", a change that could be chance" if change.covers(0) else ", a clear change")
        return ""

    def _verdict(self, contrast: Contrast, name: str, say: Phrasing) -> str:
        """By the leading metric, and then by any other that tells another story."""
        other, first = say.model(contrast.model), say.model(contrast.against)
        differences: dict[str, Metric] = {metric.metric: metric for metric in contrast.metrics}
        aim, first_aim = (aim_text(say.results.model_named[model]) for model in (contrast.model, contrast.against))
        if aim != first_aim:
            return f"{other} predicts the {aim} and {first} the {first_aim}, so neither is called better."
        if name not in differences:
            return f"{other} and {first} share too few rows to be compared."
        difference, models = differences[name], [contrast.model, contrast.against]
        precision = Precision.of([self.metrics_of(contrast.against, contrast.sample)[name]])
        if not difference.covers(0):
            precision = precision.apart_from(0, [difference.low, difference.high])
        figure = f"the difference is {precision.with_interval(difference, signed=True)}"
        if any(self.measurement(model, contrast.sample).rows != contrast.rows for model in models):
            figure += f" on the {counted(contrast.rows, 'row')} that both were measured on"
        leading = _standing(difference)
        standing = leading or "not clearly better or worse"
        sentences = [f"By {METRICS[name].label}, {other} is {standing} than {first}: {figure}."]
        standings = {each: _standing(differences[each]) for each in self.shown_metrics(say) if each in differences}
        for word in ("better", "worse"):
            labels = [METRICS[each].label for each, standing in standings.items() if standing == word]
            if labels and word != leading:
                sentences.append(f"{other} is {word} by {listing(labels)}.")
        was_trained = any(self.measurement(model, contrast.sample).trained_rows for model in models)
        if was_trained and any(standings.values()):
            sentences.append("Rows used in training cannot show which is better on new ones.")
        return " ".join(sentences)

    def identity(self) -> tuple[Any, ...]:
        return self.compare, self.output, self.samples[-1]

    def is_comparable(self, models: list[str]) -> bool:
        return not set(self.models).isdisjoint(models)

    def differences(self, old: Self, pair: ReportPair) -> Iterator[Change]:
        """Nothing here is drawn at random, so every move beyond rounding and the tolerance is real."""
        for entry in self.measurements:
            before, moves = old.metrics_of(entry.model, entry.sample), []
            for name, metric in self.metrics_of(entry.model, entry.sample).items():
                unit = Unit.PREDICTION if isinstance(metric, ErrorMetric) else Unit.UNITLESS
                if name in before and has_moved(before[name].value, metric.value, pair, unit):
                    moves.append(f"{METRICS[name].label} {move_text(before[name].value, metric.value)}")
            if moves and entry.model in pair.models:
                where = f" on {isolated(entry.sample)}" if entry.sample else ""
                text = f"Performance of {pair.say.model(entry.model)}{where}: {listing(moves, len(moves))}"
                leads = (entry.model, entry.sample) == (self.models[0], self.samples[-1])
                yield Change("Comparisons", text, headline=leads)


def _standing(difference: Metric) -> str | None:
    """ "better" or "worse", where the interval supports it."""
    best = METRICS[difference.metric].best
    if best.startswith("near") or difference.covers(0):
        return None
    return "better" if (difference.value > 0) == (best == "higher") else "worse"


def aim_text(model: ModelRecord) -> str:
    """What of the target it predicts, to follow "the"."""
    if model.quantile:
        return "median" if model.quantile == 0.5 else f"{model.quantile:g} quantile"
    return f"{model.expectile:g} expectile" if model.expectile else "mean"


def has_moved(before: float, after: float, pair: ReportPair, unit: Unit) -> bool:
    return abs(after - before) > pair.tolerance and not pair.rounding.allows(before, after, unit)


def rows_text(measurement: Measurement) -> str:
    """The rows of a measurement, to follow "on", with what is known of their use in training."""
    rows = counted(measurement.rows, "row")
    if measurement.sample is None and measurement.trained_rows == 0:
        return f"{rows} held out from training"
    text = f"the {rows} of {isolated(measurement.sample or 'the data')}"
    if not measurement.trained_rows:
        return f"{text} held out from training" if measurement.left_out else text
    trained = "all" if measurement.trained_rows == measurement.rows else f"{measurement.trained_rows:,}"
    return f"{text} ({trained} of them used in training)"


def results_in(results: Results) -> list[PerformanceResult]:
    return [comparison for comparison in results.comparisons if isinstance(comparison, PerformanceResult)]
