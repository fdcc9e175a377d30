"""The tables of the performance section."""

from dataclasses import dataclass

from markupsafe import Markup

from reportgen.analyses.performance import marks
from reportgen.analyses.performance.comparison.records import Contrast, Measurement, Metric
from reportgen.analyses.performance.comparison.result import PerformanceResult, aim_text
from reportgen.analyses.performance.precision import Precision
from reportgen.render.bands import Cell
from reportgen.render.geometry import Span
from reportgen.results.estimates import Estimate
from reportgen.results.numbers import counted, listing, number
from reportgen.results.phrasing import Phrasing, isolated
from reportgen.stats.metrics import METRICS
from reportgen.stats.metrics import Metric as Described

_MOST_CLASSES_IN_HALF_A_PAGE = 4


@dataclass(frozen=True)
class MetricRow:
    name: str
    note: str
    cells: list[Cell]
    is_difference: bool = False


@dataclass(frozen=True)
class BandRow:
    name: str
    predicted: list[str]
    actual: Cell
    lift: str
    mark: Markup


@dataclass(frozen=True)
class BandChart:
    models: list[str]
    rows: list[BandRow]


@dataclass(frozen=True)
class ConfusionTable:
    model: str
    predicted: list[str]
    rows: list[tuple[str, list[Cell]]]

    @property
    def size(self) -> str:
        return "half" if len(self.predicted) <= _MOST_CLASSES_IN_HALF_A_PAGE else "wide"


@dataclass(frozen=True)
class PerformanceView:
    columns: list[Described]
    groups: list[tuple[str | None, list[MetricRow]]]  # by sample
    metrics_note: str
    sample: str | None  # that the charts are of
    calibration: list[BandChart]
    calibration_note: str
    confusions: list[ConfusionTable]
    double_lifts: list[BandChart]
    actual_key: Markup
    prediction_keys: list[Markup]


def performance_view(result: PerformanceResult, say: Phrasing) -> PerformanceView:
    names, sample = result.shown_metrics(say), result.samples[-1]
    charted = [result.measurement(model, sample) for model in result.models]
    contrasts = [contrast for contrast in result.contrasts if contrast.sample == sample]
    return PerformanceView(
        columns=[METRICS[name] for name in names],
        groups=[(each, _metric_rows(result, each, names, say)) for each in result.samples],
        metrics_note=_metrics_note(result, names, say),
        sample=sample,
        calibration=_calibration([entry for entry in charted if len(entry.bands) > 1], say),
        calibration_note=actual_meaning(result.output, say) + _aims_note(result, say),
        confusions=_confusions(charted, say),
        double_lifts=[_double_lift(contrast, say) for contrast in contrasts if len(contrast.double_lift) > 1],
        actual_key=marks.actual_key(),
        prediction_keys=[marks.prediction_key(0), marks.prediction_key(1)],
    )


def _metric_rows(result: PerformanceResult, sample: str | None, names: list[str], say: Phrasing) -> list[MetricRow]:
    precisions = {name: _column_precision(result, name) for name in names}

    def cells(metrics: dict[str, Metric], *, signed: bool = False) -> list[Cell]:
        return [estimate_cell(metrics.get(name), precisions[name], signed=signed) for name in names]

    rows = []
    for model in result.models:
        note = _rows_note(result.measurement(model, sample))
        rows.append(MetricRow(say.model(model), note, cells(result.metrics_of(model, sample))))
    for contrast in result.contrasts:
        if contrast.sample == sample:
            name = f"{say.model(contrast.model)} less {say.model(contrast.against)}"
            measured = [result.measurement(model, sample).rows for model in (contrast.model, contrast.against)]
            note = "" if max(measured) == contrast.rows else f"{counted(contrast.rows, 'shared row')}"
            differences: dict[str, Metric] = {metric.metric: metric for metric in contrast.metrics}
            rows.append(MetricRow(name, note, cells(differences, signed=True), is_difference=True))
    return rows


def _column_precision(result: PerformanceResult, name: str) -> Precision:
    own = [metric for metric in result.metrics if metric.metric == name]
    # A ratio near 1 keeps the decimals that it would have just below 1.
    if name == "actual-over-expected":
        return Precision(max(3, Precision.of(own).decimals))
    return Precision.of(own)


def estimate_cell(estimate: Estimate | None, precision: Precision, *, signed: bool = False) -> Cell:
    if estimate is None:
        return Cell("–")
    return Cell(precision.text(estimate.value, signed=signed), precision.interval(estimate, signed=signed))


def _rows_note(measurement: Measurement) -> str:
    rows = counted(measurement.rows, "row")
    if measurement.trained_rows is None:
        return rows
    if measurement.trained_rows == 0:
        return f"{rows}, not trained on"
    if measurement.trained_rows == measurement.rows:
        return f"{rows}, all trained on"
    return f"{rows}, {measurement.trained_rows:,} trained on"


def _metrics_note(result: PerformanceResult, names: list[str], say: Phrasing) -> str:
    results = say.results
    sentences = ["Small figures, and those in brackets, are 95% intervals."]
    if result.contrasts:
        sentences.append("A difference whose interval includes 0 could be chance.")
    if "auc" in names and len(results.models[0].outputs) > 2:
        sentences.append("AUC tells how well the rows are ranked, for each class against the rest: 0.5 is chance.")
    elif "auc" in names:
        sentences.append("AUC tells how well the rows are ranked: 0.5 is chance and 1 is perfect.")
    if "deviance-explained" in names:
        sentences.append(
            "The deviance is an error, and the share explained is what the model saves on one common rate."
        )
    if "r2" in names:
        sentences.append("RMSE and MAE are sizes of a typical error, and R² is the share of the variation explained.")
    if "coverage" in names:
        sentences.append("The pinball loss is a quantile’s error; coverage is the share of rows at or below it.")
    if "accuracy" in names and results.decision:
        sentences.append(f"Accuracy is counted at the cutoff of {number(results.decision.cutoff, 12, trim=True)}.")
    if results.data.exposure:
        sentences.append("Each predicted rate is multiplied by its row’s exposure before it is scored.")
    if any(entry.trained_rows for entry in result.measurements):
        sentences.append("Rows that a model was trained on flatter it.")
    unknown = dict.fromkeys(say.model(entry.model) for entry in result.measurements if entry.trained_rows is None)
    if unknown:
        sentences.append(f"The report cannot tell whether {listing(unknown, last='or')} was trained on these rows.")
    for sample in result.samples:
        if left_out := result.measurement(result.models[0], sample).without_target:
            where = isolated(sample or "the data")
            sentences.append(f"Left out of {where}, with no recorded outcome: {counted(left_out, 'row')}.")
    return " ".join(sentences)


def actual_meaning(output: str | None, say: Phrasing) -> str:
    data = say.results.data
    target = isolated(data.target_label or "")
    if output is None:
        return "Predicted is for each row’s leading class, and Actual is how often that class was right."
    if say.results.output.kind != "value":
        return f"Actual is the share of {say.weight_name} whose {target} is {isolated(output)}."
    if data.exposure:
        return f"Actual is {target} per unit of exposure."
    return f"Actual is the mean of {target}."


def _aims_note(result: PerformanceResult, say: Phrasing) -> str:
    aims = {say.model(model): aim_text(say.results.model_named[model]) for model in result.models}
    return "".join(f" For {model} it is the {aim} instead." for model, aim in aims.items() if aim != "mean")


def _band_name(position: int, count: int) -> str:
    return {0: "Lowest", count - 1: "Highest"}.get(position, str(position + 1))


def _calibration(measurements: list[Measurement], say: Phrasing) -> list[BandChart]:
    """On one axis for all the models. A score is not on the target's scale, so it gets no mark."""
    bands = [band for entry in measurements for band in entry.bands]
    is_score = say.results.output.kind == "score"
    ends = [end for band in bands for end in (band.actual.low, band.actual.high)]
    predictions = [band.predicted for band in bands]
    span = Span.of(ends if is_score else [*ends, *predictions])
    precision = Precision.of([*(band.actual.value for band in bands), *([] if is_score else predictions)])
    of_predictions = Precision.of(predictions) if is_score else precision
    charts = []
    for entry in measurements:
        rows = [
            BandRow(
                name=_band_name(position, len(entry.bands)),
                predicted=[of_predictions.text(band.predicted)],
                actual=estimate_cell(band.actual, precision),
                lift="" if band.lift is None else f"{band.lift:.2f}",
                mark=marks.actual_and_predicted(span, band.actual, [] if is_score else [band.predicted]),
            )
            for position, band in enumerate(entry.bands)
        ]
        charts.append(BandChart([say.model(entry.model)], rows))
    return charts


def _confusions(measurements: list[Measurement], say: Phrasing) -> list[ConfusionTable]:
    tables = []
    for entry in measurements:
        if entry.confusion is None:
            continue
        rows = []
        for name, counts, shares in zip(
            entry.confusion.actual, entry.confusion.rows, entry.confusion.shares, strict=True
        ):
            within = [f"{share / sum(shares):.1%}" if sum(shares) else "" for share in shares]
            rows.append((name, [Cell(f"{count:,}", text) for count, text in zip(counts, within, strict=True)]))
        tables.append(ConfusionTable(say.model(entry.model), entry.confusion.predicted, rows))
    return tables


def _double_lift(contrast: Contrast, say: Phrasing) -> BandChart:
    """Drawn as multiples of the first model's prediction, since the bands' own levels would hide the contrast."""
    bands = contrast.double_lift
    actuals = [Estimate(**{name: value / band.against for name, value in dict(band.actual).items()}) for band in bands]
    ratios = [band.predicted / band.against for band in bands]
    span = Span.of([1, *ratios, *(end for actual in actuals for end in (actual.low, actual.high))])
    precision = Precision.of(value for band in bands for value in (band.predicted, band.against, band.actual.value))
    rows = [
        BandRow(
            name=_band_name(position, len(bands)),
            predicted=[precision.text(band.against), precision.text(band.predicted)],
            actual=estimate_cell(band.actual, precision),
            lift="",
            mark=marks.actual_and_predicted(span, actual, [1, ratio]),
        )
        for position, (band, actual, ratio) in enumerate(zip(bands, actuals, ratios, strict=True))
    ]
    return BandChart([say.model(contrast.against), say.model(contrast.model)], rows)
