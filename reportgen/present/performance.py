"""How well the models predict, as a whole and by segment, grade and cutoff, and what a challenger gains or loses."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, cycle

from reportgen.core.numbers import counted, listing
from reportgen.present import marks, style
from reportgen.present.blocks import Block, Box, Chart, Plotted, Tabular, chunks, footnote, half, legend, plotted
from reportgen.present.canvas import WIDTHS, Canvas, Ticks, number_ticks, width_of
from reportgen.present.outline import presents
from reportgen.present.style import Span
from reportgen.present.text import Cell, Code, Mark, Name, Row, Strong, Text, applicable, group_row, number_row, numeric
from reportgen.review import performance as review
from reportgen.review.no_worse import old_and_new, proviso, tested_rows
from reportgen.review.performance import group_label, is_clearly_worse, is_period, split_text, understated
from reportgen.review.wording import Phrasing, Precision, exact_text, fixed, interval, isolated
from reportgen.schema import performance as records
from reportgen.schema.base import Estimate
from reportgen.schema.no_worse import MetricChange, NoWorseResult
from reportgen.schema.performance import LEAST_GROUP, ChallengerResult, Drivers, Measurement, Metric, PerformanceResult
from reportgen.stats.metrics import METRICS

_MOST_SEGMENTS = 9
_MOST_CLASSES_IN_HALF_A_PAGE = 4
_MOST_MODELS_BESIDE_ROC = 2
_MOST_COLUMNS = 8
_MOST_GRADES_A_TABLE = 14
_SHOWN_FEATURES = 6
_HEIGHT = 108.0
_LEAST_P_VALUE = 0.001
_MOST_TIMELINES = 2  # unless checks hold more metrics
_MEANINGS = {
    "auc": "AUC tells how well the rows are ranked: 0.5 is chance and 1 is perfect.",
    "ks": "KS is the widest gap between the scores of the class and of the others, from 0 to 1.",
    "calibration-slope": "A slope under 1 means that the predictions spread further than the outcomes bear out.",
    "deviance-explained": "The deviance is an error, and the share explained is what the model saves on one common "
    "rate.",
    "r2": "RMSE and MAE are sizes of a typical error, and R² is the share of the variation explained.",
    "coverage": "The pinball loss is a quantile’s error; coverage is the share of rows at or below it.",
}


def _on_sample(name: str, sample: str | None) -> str:
    return name if sample is None else f"{name}, on {sample}"


def _series_name(measured: Measurement | Metric | records.GradeTest, say: Phrasing) -> str:
    return _on_sample(say.model(measured.model), measured.sample)


def estimate_cell(estimate: Estimate | None, precision: Precision, *, signed: bool = False) -> Cell:
    if estimate is None:
        return numeric("–")
    return numeric(precision.text(estimate.value, signed=signed), precision.interval(estimate, signed=signed))


def _share_text(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _line_key(place: int) -> Mark:
    """Of the line in this place."""
    return marks.swatch(replace(style.PENS[place % len(style.PENS)], marker=""))


class _OutcomeAxis:
    """One axis and precision for predictions and actual outcomes. A score is on another scale, so it gets no mark."""

    def __init__(self, predictions: list[float], actuals: list[Estimate], say: Phrasing) -> None:
        self.is_score = say.results.output.kind == "score"
        levels = [] if self.is_score else predictions
        self.span = Span.of([*levels, *(end for actual in actuals for end in (actual.low, actual.high))])
        self.precision = Precision.of([*levels, *(actual.value for actual in actuals)])
        self.of_predictions = Precision.of(predictions) if self.is_score else self.precision

    def headings(self, score: str) -> list[Cell]:
        predicted = numeric(score) if self.is_score else numeric("Predicted", mark=marks.prediction_key(0))
        return [predicted, numeric("Actual", mark=marks.actual_key())]

    def cells(self, predicted: float, actual: Estimate, flag: str = "") -> list[Cell]:
        chart = marks.actual_and_predicted(self.span, actual, [] if self.is_score else [predicted])
        return [chart, numeric(self.of_predictions.text(predicted)), numeric(flag + self.precision.text(actual.value))]


@presents("performance")
def performance(result: PerformanceResult, say: Phrasing) -> Iterator[Block]:
    """The metrics for every sample, and charts of the last. A chart's numbers are those of every sample."""
    sample = result.samples[-1]
    charted = [result.measurement(model, sample) for model in result.models]
    yield _segments(result, result.split, say) if result.split else Box(_metrics_tables(result, say))
    if review.tells_of_grades(result, say.results):
        yield Box([_grades_table(result, say)])
    banded = [entry for entry in charted if len(entry.bands) > 1]
    # A section by segment shows the bands only if one is off, and no section of the whole has them.
    wholes = [other for other in say.results.comparisons_of(PerformanceResult) if not other.split]
    drawn = {(entry.model, entry.sample) for other in wholes for entry in other.measurements}
    is_off = any(band.miscalibrated for one in banded if (one.model, one.sample) not in drawn for band in one.bands)
    if banded and (is_off or not result.split):
        yield _calibration(banded, result, say)
    if result.split:
        return
    if ranked := [entry for entry in charted if len(entry.roc) > 2]:
        yield Box([_roc_figure(ranked, say), _class_table(ranked, result, say)])
    if confusions := [_confusion(entry, say) for entry in charted if entry.confusion]:
        note = f"Numbers of rows, each with its share of the line{', by weight' if say.results.data.weight else ''}."
        yield Box([*confusions, footnote(note)])
    if len(charted[0].cutoffs) > 1:
        yield Box([_cutoffs_table(charted[0], result.output, say)])
    for contrast in result.contrasts:
        if contrast.sample == sample and len(contrast.double_lift) > 1:
            yield _double_lift(contrast, result, say)


def _metrics_tables(result: PerformanceResult, say: Phrasing) -> list[Tabular]:
    shown = review.shown_metrics(result, say)
    tables: list[Tabular] = []
    for names in chunks(shown, _MOST_COLUMNS):
        heading = Row("Model", *(numeric(METRICS[name].heading, f"{METRICS[name].best} is better") for name in names))
        rows = []
        for sample in result.samples:
            rows += [group_row(sample, heading)] if sample else []
            rows += _metric_rows(result, sample, names, say)
        tables.append(Tabular("Further metrics" if tables else "Metrics", [heading], rows, "scores metrics"))
    if tables:
        named = [(say.model(metric.model), metric) for metric in result.metrics]
        named += [(_contrast_name(one, say), metric) for one in result.contrasts for metric in one.metrics]
        for name, metric in named:
            tables[0].numbers.append(Plotted.of(METRICS[metric.metric].label, metric, _on_sample(name, metric.sample)))
        tables[-1].notes = [_metrics_note(result, shown, say)]
    return tables


def _contrast_name(contrast: records.Contrast, say: Phrasing) -> str:
    return f"{say.model(contrast.model)} less {say.model(contrast.against)}"


def _metric_rows(result: PerformanceResult, sample: str | None, names: Sequence[str], say: Phrasing) -> Iterator[Row]:
    def cell(name: str, metrics: Mapping[str, Metric], *, signed: bool = False) -> Cell:
        precision = Precision.of(metric for metric in result.metrics if metric.metric == name)
        if name == "actual-over-expected":  # a ratio near 1 keeps the decimals that it would have just below 1
            precision = Precision(max(3, precision.decimals))
        return estimate_cell(metrics.get(name), precision, signed=signed)

    for model in result.models:
        entry, metrics = result.measurement(model, sample), result.metrics_of(model, sample)
        note = counted(entry.rows, "row")
        if (trained := entry.trained_rows) is not None:
            note += f", {'not' if trained == 0 else 'all' if trained == entry.rows else f'{trained:,}'} trained on"
        yield Row(Cell(say.model(model), note), *(cell(name, metrics) for name in names))
    for contrast in (contrast for contrast in result.contrasts if contrast.sample == sample):
        measured = max(result.measurement(model, sample).rows for model in (contrast.model, contrast.against))
        note = "" if measured == contrast.rows else counted(contrast.rows, "shared row")
        cells = (cell(name, {metric.metric: metric for metric in contrast.metrics}, signed=True) for name in names)
        yield Row(Cell(_contrast_name(contrast, say), note), *cells, role="difference")


def _metrics_note(result: PerformanceResult, names: list[str], say: Phrasing) -> str:
    results, measurements = say.results, result.measurements
    meanings = dict(_MEANINGS)
    if len(results.models[0].outputs) > 2:
        meanings["auc"] = "AUC tells how well the rows are ranked, for each class against the rest: 0.5 is chance."
    if results.decision:
        meanings["accuracy"] = f"Accuracy is counted at {review.cutoffs_text(result.models, say)}."
    unknown = listing({say.model(entry.model): None for entry in measurements if entry.trained_rows is None}, last="or")
    remarks: dict[str, object] = {
        "Small figures, and those in brackets, are 95% intervals.": True,
        "A difference whose interval includes 0 could be chance.": result.contrasts,
        **{meaning: name in names for name, meaning in meanings.items()},
        "Each predicted rate is multiplied by its row’s exposure before it is scored.": results.data.exposure,
        "Rows that a model was trained on flatter it.": any(entry.trained_rows for entry in measurements),
        f"The report cannot tell whether {unknown} was trained on these rows.": unknown,
    }
    for entry in measurements:
        where, rows = isolated(entry.sample or "the data"), counted(entry.without_score, "row")
        remarks[f"Left out of {where}, with no score from {say.model(entry.model)}: {rows}."] = entry.without_score
    for sample in result.samples:
        where, left_out = isolated(sample or "the data"), result.measurement(result.models[0], sample).without_target
        remarks[f"Left out of {where}, with no recorded outcome: {counted(left_out, 'row')}."] = left_out
    return applicable(remarks)


def _class_table(entries: list[Measurement], result: PerformanceResult, say: Phrasing) -> Box:
    """Beside the ROC curve, whose key it is."""
    output, sample = isolated(result.output or ""), result.samples[-1]
    meanings = (
        f"Share of {output} that is caught",
        "Share of the others that is not",
        f"Share of those caught that is {output}",
        "Precision, averaged over the cutoffs",
    )
    keys = [numeric(Name(say.model(one.model)), mark=_line_key(place)) for place, one in enumerate(entries)]
    rows = []
    for name, meaning in zip(review.OF_THE_CLASS, meanings, strict=True):
        metrics = [result.metrics_of(entry.model, sample).get(name) for entry in entries]
        if any(metrics):
            cells = (estimate_cell(metric, Precision(3)) for metric in metrics)
            rows.append(Row(Cell(METRICS[name].heading, meaning), *cells))
    table = Tabular(_on_sample(f"How well it catches {output}", sample), [Row("", *keys)], rows, "scores")
    return Box([table], "half" if len(entries) <= _MOST_MODELS_BESIDE_ROC else "wide")


def _band_name(position: int, count: int) -> str:
    return {0: "Lowest", count - 1: "Highest"}.get(position, str(position + 1))


def _calibration(banded: list[Measurement], result: PerformanceResult, say: Phrasing) -> Box:
    """On one axis for all the models."""
    bands = [band for entry in banded for band in entry.bands]
    axis = _OutcomeAxis([band.predicted for band in bands], [band.actual for band in bands], say)
    has_lift = bands[0].lift is not None
    heading = Row(Cell("Band", span=2), *axis.headings("Score"), *([numeric("Lift")] if has_lift else []))
    title, tables = "Outcomes by score" if axis.is_score else "Predicted and actual", []
    for entry in banded:
        rows, numbers = [], []
        for place, band in enumerate(entry.bands):
            chart, *cells = axis.cells(band.predicted, band.actual)
            chart.hint = f"95% interval: {axis.precision.interval(band.actual)}"
            cells += [numeric("" if band.lift is None else f"{band.lift:.2f}")] if has_lift else []
            rows.append(Row(_band_name(place, len(entry.bands)), chart, *cells))
        for own in (own for own in result.measurements if own.model == entry.model):
            for place, band in enumerate(own.bands, 1):
                numbers.append(Plotted("Predicted in the band", band.predicted, _series_name(own, say), at=place))
                numbers.append(Plotted.of("Actual in the band", band.actual, _series_name(own, say), at=place))
        table = Tabular(f"{title}: {_series_name(entry, say)}", [heading], rows, "scores marked", numbers=numbers)
        tables.append(Box([table], "half" if banded[1:] else "wide"))

    aims = {say.model(model): review.aim_text(say.results.model_named[model]) for model in result.models}
    other_aims = "".join(f" For {model} it is the {aim} instead." for model, aim in aims.items() if aim != "mean")
    note = (
        f"The rows are put in bands of about equal {'size' if say.weight_name == 'rows' else say.weight_name}, from "
        f"the lowest predictions to the highest. {_actual_meaning(result.output, say)}{other_aims} The grey bar is its "
        f"95% interval{'' if axis.is_score else ', which misses a right prediction in about one band out of twenty'}."
        f"{' Lift is Actual as a multiple of that for all the rows.' if has_lift else ''}"
    )
    return Box([*tables, footnote(note)])


def _confusion(entry: Measurement, say: Phrasing) -> Box:
    confusion, lead = entry.confusion, "" if say.results.decision else "Predicted "
    assert confusion is not None
    heading, rows = Row("", *(numeric([lead, Name(name)]) for name in confusion.predicted)), []
    for name, counts, shares in zip(confusion.actual, confusion.rows, confusion.shares, strict=True):
        within = [f"{share / sum(shares):.1%}" if sum(shares) else "" for share in shares]
        rows.append(Row(["Actually ", Name(name)], *map(numeric, [f"{count:,}" for count in counts], within)))
    table = Tabular(f"What happened: {_series_name(entry, say)}", [heading], rows, "scores confusion")
    return Box([table], "half" if len(confusion.predicted) <= _MOST_CLASSES_IN_HALF_A_PAGE else "wide")


def _double_lift(contrast: records.Contrast, result: PerformanceResult, say: Phrasing) -> Box:
    """Drawn as multiples of the first model's prediction, since the bands' own levels would hide the contrast."""
    bands, first, second = contrast.double_lift, say.model(contrast.against), say.model(contrast.model)
    actuals = [Estimate.of(value / band.against for value in dict(band.actual).values()) for band in bands]
    ratios = [band.predicted / band.against for band in bands]
    span = Span.of([1, *ratios, *(end for actual in actuals for end in (actual.low, actual.high))])
    precision = Precision.of(value for band in bands for value in (band.predicted, band.against, band.actual.value))
    keys = [numeric(Name(name), mark=marks.prediction_key(place)) for place, name in enumerate((first, second))]
    keys.append(numeric("Actual", mark=marks.actual_key()))
    heading, rows, numbers = Row("Ratio", ["As multiples of ", Name(first)], *keys, numeric("95% interval")), [], []
    for place, band in enumerate(bands):
        chart = marks.actual_and_predicted(span, actuals[place], [1, ratios[place]])
        cells = [numeric(precision.text(value)) for value in (band.against, band.predicted, band.actual.value)]
        interval = numeric(precision.interval(band.actual), role="remark")
        rows.append(Row(_band_name(place, len(bands)), chart, *cells, interval))
    for own in (own for own in result.contrasts if own.model == contrast.model):
        series = _on_sample(f"{second} against {first}", own.sample)
        for place, band in enumerate(own.double_lift, 1):
            numbers.append(Plotted(f"{first} in the band", band.against, series, at=place))
            numbers.append(Plotted(f"{second} in the band", band.predicted, series, at=place))
            numbers.append(Plotted.of("Actual in the band", band.actual, series, at=place))
    title = _on_sample(f"Where {second} and {first} disagree", contrast.sample)
    table = Tabular(f"{title} (double lift)", [heading], rows, "scores marked double-lift", numbers=numbers)
    note: Text = [
        ["The rows are put in bands of about equal exposure, by the ratio of the prediction of ", Name(second)],
        [" to that of ", Name(first), ". The dots follow the better model, as far as their 95% intervals can tell."],
    ]
    return Box([Box([table], "wide"), footnote(note)])


def _segments(result: PerformanceResult, split: records.Split, say: Phrasing) -> Block:
    names = review.segment_metrics(result, say)
    if not split.is_timeline:
        return _segments_table(result, f"{METRICS[names[0]].heading} by {split_text(split, say)}", names, say)
    drawn = [name for name in names if any(metric.segment and metric.metric == name for metric in result.metrics)]
    figures = [_timeline(result, split, name, say) for name in drawn[: max(_MOST_TIMELINES, len(result.checked))]]
    sentences = ["Each bar is a 95% interval, and the dashed line the value for all the rows."] if figures else []
    for sample in result.samples:
        listed = result.segments_of(result.models[0], sample)
        where = f" on {isolated(sample)}" if result.samples[1:] and sample else ""
        if skipped := review.unmeasured(listed, result.in_segments(result.models[0], sample, names[0])):
            sentences.append(f"No {METRICS[names[0]].label}{where} for {skipped}.")
        if undated := [segment for segment in listed if not is_period(segment.segment)]:
            sentences.append(f"Not drawn{where}: {counted(undated[0].rows, 'row')} without a date.")
    lines = [_series_name(entry, say) for entry in result.measurements]
    keys = [legend((_line_key(place), line) for place, line in enumerate(lines))] if figures and lines[1:] else []
    return Box([*keys, *figures, footnote(" ".join(sentences))])


def _segment_numbers(metrics: Iterable[Metric], say: Phrasing) -> list[Plotted]:
    return [Plotted.of(METRICS[one.metric].label, one, _series_name(one, say), at=one.segment) for one in metrics]


def _segments_table(result: PerformanceResult, title: str, names: list[str], say: Phrasing) -> Tabular:
    """The first of the metrics is drawn, and sets the order."""
    columns = {name: [metric for metric in result.metrics if metric.metric == name] for name in names}
    precisions = {name: Precision.of(metric.value for metric in column) for name, column in columns.items()}
    lead, headings = names[0], [METRICS[name].heading for name in names]
    span = Span.of(end for metric in columns[lead] for end in (metric.low, metric.high))
    heading = Row("Segment", numeric("Rows"), "", *map(numeric, [headings[0], "95% interval", *headings[1:]]))

    def row(label: str, rows: int, own: dict[str, Metric], whole: dict[str, Metric], role: str = "") -> Row:
        def cell(name: str) -> Cell:
            text = precisions[name].text(own[name].value) if name in own else "–"
            return numeric(Strong(text) if name in own and is_clearly_worse(own[name], whole.get(name), say) else text)

        mark = marks.interval_mark(span, own[lead], whole.get(lead, own[lead]).value) if lead in own else None
        interval = numeric(precisions[lead].interval(own[lead]) if lead in own else "", role="remark")
        cells = [numeric(f"{rows:,}"), Cell(mark=mark, role="mark"), cell(lead), interval, *map(cell, names[1:])]
        return Row(label, *cells, role=role)

    rows = []
    for entry in result.measurements:
        if result.measurements[1:]:
            rows.append(group_row(_series_name(entry, say) + (", trained on" if entry.trained_rows else ""), heading))
        place = entry.model, entry.sample
        whole = result.metrics_of(*place)
        badness = {metric.segment: review.shortfall(metric, say) for metric in result.in_segments(*place, lead)}
        for segment in sorted(result.segments_of(*place), key=lambda each: -badness.get(each.segment, -math.inf)):
            if own := result.metrics_of(*place, segment.segment):
                rows.append(row(segment.segment, segment.rows, own, whole))
            else:
                why = Cell(f"No figures: {review.obstacle_text(segment)}", role="remark", span=len(heading.cells) - 2)
                rows.append(Row(segment.segment, numeric(f"{segment.rows:,}"), why))
        rows.append(row("All rows", entry.rows, whole, whole, "difference"))
    note = (
        f"The segment with the worst {METRICS[lead].label} comes first, and the dashed line is that of all the rows. A "
        "figure in bold is worse than that of all the rows by more than chance would give among so many segments."
    )
    numbers = _segment_numbers(chain(*columns.values()), say)
    return Tabular(title, [heading], rows, "scores marked segments", [note], numbers=numbers)


def _timeline(result: PerformanceResult, split: records.Split, name: str, say: Phrasing) -> Chart:
    """A period without a figure breaks the line."""
    periods = sorted({segment.segment for segment in result.segments if is_period(segment.segment)})
    metrics = [metric for metric in result.metrics if metric.metric == name and metric.segment]
    drawn = [one for one in result.metrics if one.metric == name and (not one.segment or one.segment in periods)]
    span = Span.of(end for metric in drawn for end in (metric.low, metric.high)).padded(0.05)
    every = math.ceil(sum(width_of(period) + 8 for period in periods) / (WIDTHS["half"] - 50)) or 1
    across = Ticks(Span(-0.5, max(len(periods), 1) - 0.5), range(0, len(periods), every), periods[::every])
    canvas = Canvas("half", _HEIGHT, across, number_ticks(span, 5))
    axes = canvas.axes
    axes.yaxis.grid(True)
    for pen, entry in zip(cycle(style.PENS), result.measurements, strict=False):
        measured = result.in_segments(entry.model, entry.sample, name)
        own = {metric.segment: (metric.value, metric.low, metric.high) for metric in measured}
        places = [place for place, period in enumerate(periods) if period in own]
        if not places:
            continue
        values, lows, highs = zip(*(own.get(period, [math.nan] * 3) for period in periods), strict=True)
        axes.vlines(range(len(periods)), lows, highs, pen.colour, alpha=0.25, linewidth=min(100 / len(periods), 5))
        axes.plot(values, color=pen.colour, dashes=pen.dashes, linewidth=1.1, marker=pen.marker, markersize=2.6)
        if whole := result.metrics_of(entry.model, entry.sample).get(name):
            axes.plot([places[0] - 0.5, places[-1] + 0.5], [whole.value] * 2, color=pen.colour, lw=0.6, dashes=(4, 4))
    title, levels = f"{METRICS[name].heading} by {split.period}", [metric.value for metric in metrics]
    precision, rows = Precision.of(levels), []
    for metric in metrics:
        cells = numeric(f"{metric.rows:,}"), numeric(precision.with_interval(metric))
        rows.append(Row(metric.segment or "", Name(_series_name(metric, say)), *cells))
    table = Tabular(title, [Row("Period", "Model", numeric("Rows"), numeric(METRICS[name].heading))], rows, "")
    description = f"{title}, between {precision.text(min(levels))} and {precision.text(max(levels))}."
    numbers, axis = _segment_numbers(metrics, say), say.feature(split.by[0])
    return Chart(canvas.source(), "half", description, title, axis, values=[table], numbers=numbers)


def _grades_table(result: PerformanceResult, say: Phrasing) -> Tabular:
    """For the last sample, and for any other on which a grade is clearly at fault."""
    parts = {}
    for entry in result.measurements:
        own = result.grades_of(entry.model, entry.sample)
        is_faulty = understated(own) or any(grade.clearly_out_of_order for grade in own)
        if own and (entry.sample == result.samples[-1] or (is_faulty and not entry.trained_rows)):
            parts[_series_name(entry, say)] = own
    shown = [grade for own in parts.values() for grade in own if grade.actual is not None]
    axis = _OutcomeAxis([grade.predicted or 0 for grade in shown], [_actual_of(grade) for grade in shown], say)
    has_tests = any(grade.p_value is not None for grade in shown)
    starts = {grade.name: grade.start for grade in say.results.grades}
    heading = Row("Grade", numeric("From"), numeric("Rows"), "", *axis.headings("Mean score"), numeric("95% interval"))
    heading.cells += [numeric("p-value")] if has_tests else []
    rows = []
    for title, own in parts.items():
        rows += [group_row(title, heading)] if len(parts) > 1 else []
        for grade in own:
            row = number_row(grade.grade, exact_text(starts[grade.grade]), f"{grade.rows:,}")
            rows.append(row)
            if grade.predicted is None:
                why = "too few rows" if grade.rows else "no row has this grade"
                row.cells.append(Cell(f"No figures: {why}", role="remark", span=len(heading.cells) - 3))
                continue
            actual, flag = _actual_of(grade), "" if grade.out_of_order_with is None else "†\u00a0"
            interval = numeric(axis.precision.interval(actual), role="remark")
            row.cells += [*axis.cells(grade.predicted, actual, flag), interval]
            if (p_value := grade.p_value) is not None:
                text = f"under {_LEAST_P_VALUE}" if p_value < _LEAST_P_VALUE else f"{p_value:.3f}"
                row.cells.append(numeric(Strong(text) if grade in understated(own) else text))
    note = _actual_meaning(result.output, say)
    if has_tests:
        note += " A small p-value means that the risk is understated;"
        note += " one in bold is beyond chance among so many grades."
    if any(grade.out_of_order_with is not None for grade in shown):
        note += " † marks an outcome that is out of order:"
        note += " it should lie above that of another grade, and lies below it."
    title = "Grades" if len(parts) > 1 else f"Grades: {listing(parts)}"
    table = Tabular(title, [heading], rows, "scores marked", [note])
    for grade in result.grades:
        figures = {"Rows": grade.rows, "Predicted": grade.predicted, "p-value": grade.p_value}
        observed = {} if grade.actual is None else {"Actual": _actual_of(grade)}
        table.numbers += plotted(figures | observed, _series_name(grade, say), grade.grade)
    return table


def _actual_of(grade: records.GradeTest) -> Estimate:
    return Estimate.of(value or 0 for value in (grade.actual, grade.low, grade.high))


def _roc_figure(entries: Sequence[Measurement], say: Phrasing) -> Chart:
    ticks = Ticks(Span(0, 1.01), [0, 0.25, 0.5, 0.75, 1], ["0%", "25%", "50%", "75%", "100%"])
    canvas = Canvas("half", _HEIGHT, ticks, ticks, ["Recall"])
    canvas.axes.grid(True)
    canvas.axes.plot([0, 1], [0, 1], color=style.IMPLAUSIBLE, linewidth=0.6)
    numbers = []
    for pen, entry in zip(cycle(style.PENS), entries, strict=False):
        canvas.axes.plot(*zip(*entry.roc, strict=True), color=pen.colour, dashes=pen.dashes, linewidth=1.2)
        numbers += [Plotted("Recall", true, _series_name(entry, say), at=false) for false, true in entry.roc]
    description = "For every cutoff, the share of the class that it catches, against that of the others."
    axis = "Share of the others caught with them"
    return Chart(canvas.source(), "half", description, "ROC curve", axis, numbers=numbers)


def _cutoffs_table(entry: Measurement, output: str | None, say: Phrasing) -> Tabular:
    decision, model, series = say.results.decision, say.results.model_named[entry.model], _series_name(entry, say)
    assert decision is not None
    adverse, favourable = decision.adverse_outcome, decision.favourable_outcome
    real = model.cutoff if model.own_scale else decision.cutoff
    precision = Precision.of(side.value for one in entry.cutoffs for side in (one.adverse, one.favourable) if side)
    quantities = f"Share {adverse}", f"Actual among the {adverse}", f"Actual among the {favourable}"
    rows, numbers = [], list[Plotted]()
    for one in entry.cutoffs:
        sides, name = (one.adverse, one.favourable), exact_text(one.cutoff)
        texts = _share_text(one.share), *(precision.with_interval(side) if side else "–" for side in sides)
        rows.append(number_row(Strong(f"{name} (in use)") if one.cutoff == real else name, *texts))
        figures: list[Estimate | float | None] = [one.share, *sides]
        numbers += plotted(dict(zip(quantities, figures, strict=True)), series, one.cutoff)
    note = _actual_meaning(output, say)
    if not all(one.adverse and one.favourable for one in entry.cutoffs):
        note += f" No mean is given for fewer than {LEAST_GROUP} rows."
    heading = number_row("Cutoff", *map(Name, quantities))
    return Tabular(f"What other cutoffs would do: {series}", [heading], rows, "scores", [note], numbers=numbers)


@presents("challenger")
def challenger(result: ChallengerResult, say: Phrasing) -> Iterator[Block]:
    if groups := result.groups if result.swaps else [group for group in result.groups if group.rows]:
        yield Box([_groups_table(groups, result, say)])
    if result.grade_moves:
        yield Box(list(_moves_tables(result, say)))
    if not result.drivers:
        return
    # On one axis and to one precision, so that the two groups can be read side by side.
    parts = [part for drivers in result.drivers for part in drivers.contributions]
    span = Span.of([0, *(end for part in parts for end in (part.low, part.high))])
    precision = Precision.of([*(part.value for part in parts), *(drivers.total for drivers in result.drivers)])
    tables = [_driver_table(result, drivers, span, precision, say) for drivers in result.drivers]
    noun, relation, verb = ("relativity", "over", "multiply") if say.in_factors else ("contribution", "less", "add up")
    first, second = (Name(say.model(model)) for model in result.models)
    note: Text = [
        [f"A feature’s {noun} in ", second, f" {relation} that in ", first],
        f", on average for the group, with its 95% margin. The lines {verb} to the last.",
        f" Scale: {say.scale_name(result.output)}.",
    ]
    yield Box([*tables, footnote(note)])


def _moves_tables(result: ChallengerResult, say: Phrasing) -> Iterator[Tabular]:
    (first, second), grades = map(say.model, result.models), [grade.name for grade in say.results.grades]
    for columns in chunks(range(len(grades)), _MOST_GRADES_A_TABLE):
        rows, numbers = [], []
        for start, line in enumerate(result.grade_moves):
            texts = [Strong(f"{line[to]:,}") if to == start else f"{line[to]:,}" for to in columns]
            rows.append(Row(grades[start], *map(numeric, texts)))
            numbers += [Plotted("Rows", line[to], grades[start], at=grades[to]) for to in columns]
        heading = Row(f"Under {first}", *(numeric(Name(grades[to])) for to in columns))
        note = f"Numbers of rows. Each column is a grade under {second}, and those in bold keep their grade."
        yield Tabular("How rows move between grades", [heading], rows, "scores", [note], numbers=numbers)


def _groups_table(groups: list[records.ChallengerGroup], result: ChallengerResult, say: Phrasing) -> Tabular:
    outcomes = [group.outcome for group in groups if group.outcome]
    is_score = say.results.output.kind == "score" or result.sizes is None
    predictions = [value for outcome in outcomes for value in (outcome.first, outcome.challenger)]
    actuals = [outcome.actual.value for outcome in outcomes]
    of_predictions = Precision.of(predictions if is_score else predictions + actuals)
    of_actuals = Precision.of(actuals) if is_score else of_predictions
    has_verdicts = bool(outcomes and not is_score and result.judged and not result.judged.trained_rows)

    columns = ["Rows", "Share" if say.weight_name == "rows" else f"Share of {say.weight_name}"]
    alike = result.models if result.sizes else []  # means on two scales are not set side by side
    columns += ["Rows judged", *map(say.model, alike), "Actual"] if outcomes else []
    columns += ["Borne out"] if has_verdicts else []
    rows = []
    for group in groups:
        cells, borne_out = [numeric(f"{group.rows:,}"), numeric(_share_text(group.share))], ""
        if outcome := group.outcome:
            means = [numeric(of_predictions.text(value)) for value in (outcome.first, outcome.challenger) if alike]
            cells += [numeric(f"{outcome.rows:,}"), *means, estimate_cell(outcome.actual, of_actuals)]
            if group in result.groups[:2]:
                borne_out = say.model(outcome.borne_out) if outcome.borne_out else "unclear"
        elif outcomes:
            cells.append(Cell("too few to judge", role="number remark", span=2 + len(alike)))
        if has_verdicts:
            cells.append(numeric(Name(borne_out)))
        rows.append(Row(group_label(result, group.name, say), *cells))
    heading, note = number_row("Group", *columns), _groups_note(result, has_verdicts, say)
    numbers: list[Plotted] = []
    for group in result.groups:
        series = group_label(result, group.name, say)
        numbers += plotted({"Rows": group.rows, f"Share of {say.weight_name}": group.share}, series)
        if outcome := group.outcome:
            numbers.append(Plotted("Rows judged", outcome.rows, series))
            for model, mean in zip(result.models, (outcome.first, outcome.challenger), strict=True):
                numbers.append(Plotted(f"Mean prediction of {say.model(model)}", mean, series))
            numbers.append(Plotted.of("Actual", outcome.actual, series))
    return Tabular("Groups", [heading], rows, "scores swaps", [note] if note else [], numbers=numbers)


def _groups_note(result: ChallengerResult, has_verdicts: bool, say: Phrasing) -> str:
    judged, decision = result.judged, say.results.decision
    remarks: dict[str, object] = {}
    remarks[f"A group holds the twentieth of the rows, or the {LEAST_GROUP}, that differ most that way."] = not decision
    if judged and any(group.outcome for group in result.groups):
        divide = f"the cutoff of {exact_text(decision.cutoff)}" if decision else "the midpoint of the two"
        unknown = listing(map(say.model, judged.unknown_training), last="or")
        remarks |= {
            "Only rows held out from training are judged.": judged.held_out,
            "Under each model’s name is its mean for the rows judged.": result.sizes,
            _actual_meaning(result.output, say): True,
            f"A model is borne out where the whole 95% interval lies on its side of {divide}.": has_verdicts,
            f"The report cannot tell whether {unknown} was trained on these rows.": unknown,
        }
    elif judged is None and say.results.data.target:
        remarks["These rows have no recorded outcome that both models predict, so neither is judged."] = True
    is_short = any(one.rows and (one.rows < LEAST_GROUP or (judged and not one.outcome)) for one in result.groups)
    return applicable(remarks | {f"No mean is given for fewer than {LEAST_GROUP} rows.": is_short})


def _driver_table(result: ChallengerResult, drivers: Drivers, span: Span, precision: Precision, say: Phrasing) -> Box:
    def text(value: float) -> str:
        return say.contribution(value) if say.in_factors else precision.text(value, signed=True)

    def cells(estimate: Estimate) -> list[Cell]:
        reach, margin = estimate.high - estimate.value, ""
        if reach > say.results.usual_rounding(result.model):
            margin = f"×/÷\u00a0{say.factor(reach)}" if say.in_factors else f"±\u00a0{precision.text(reach)}"
        return [numeric(text(estimate.value)), numeric(margin, role="remark")]

    ranked = sorted(drivers.contributions, key=lambda part: -abs(part.value))
    shown = ranked if len(ranked) <= _SHOWN_FEATURES + 1 else ranked[:_SHOWN_FEATURES]
    rows = [Row(say.feature(part.feature), marks.signed_bar(span, part), *cells(part)) for part in shown]
    if rest := ranked[len(shown) :]:
        rows.append(Row(f"{len(rest):,} others", "", numeric(text(sum(part.value for part in rest))), ""))
    rows.append(Row(f"{say.baseline.capitalize()}s", "", *cells(drivers.baselines)))
    rows.append(Row(Cell(say.quantity.capitalize(), span=2), numeric(text(drivers.total)), "", role="total"))

    size, label = result.group(drivers.group).rows, group_label(result, drivers.group, say)
    note = counted(size, "row") if drivers.rows == size else f"{drivers.rows:,} drawn from {size:,} rows"
    difference, of_parts, of_baselines = "Difference", "Difference in contribution", "Difference in baseline"
    if say.in_factors:
        difference, of_parts, of_baselines = "Ratio", "Ratio of relativities", "Ratio of bases"
    heading = number_row(Cell(f"Feature, over {note}", span=2), difference, "Margin")
    numbers = [Plotted.of(of_parts, one, label, one.feature, shown=say.shown) for one in drivers.contributions]
    numbers.append(Plotted.of(of_baselines, drivers.baselines, label, shown=say.shown))
    return half(Tabular(f"{label}, by feature", [heading], rows, "scores marked drivers", numbers=numbers))


@presents("no-worse")
def gains_and_losses(result: NoWorseResult, say: Phrasing) -> Iterator[Block]:
    if not result.changes:
        return
    worst_of: dict[str, MetricChange] = {}
    for change in sorted(result.changes, key=lambda change: (not change.is_worse, change.value / change.detectable)):
        if change.segment is not None:
            worst_of.setdefault(change.segment, change)
    shown = [change for change in result.changes if change.segment is None] + [*worst_of.values()][:_MOST_SEGMENTS]
    span = Span.of([0, -result.margin, *(end for change in shown for end in (change.low, change.high))])
    new, old = (Name(say.model(model)) for model in result.models)
    header = Row("Rows", "Metric", numeric(old), numeric(new), numeric("Change"), "", numeric("Fails below"), "")
    note: Text = [
        ["A change is a share of what ", old, " gains over a constant on all rows, with its 95% interval. "],
        "A loss, to the left, fails if it passes both the margin and what chance could give in this many tests.",
        " A segment shows its least favourable metric." if worst_of else "",
        " The search chose the one that is written as a condition." if any(each.found for each in shown) else "",
        " The rows that led to it are left out of its test." if any(each.is_split for each in shown) else "",
    ]
    notes = [note]
    if any(proviso(change, say) for change in shown):
        moved: Text = [" is moved until it splits the rows as ", old, " does."]
        notes.append(["For the same share, the cutoff of ", new, moved])
    if (hidden := len(worst_of) - _MOST_SEGMENTS) > 0:
        notes.append(f"The CSV holds {counted(hidden, 'further segment')}, with no clearer loss.")
    numbers = [Plotted.of(f"change in {one.metric} over the gain", one, one.segment or "") for one in result.changes]
    rows = [_change_row(change, span, say) for change in shown]
    yield Box([Tabular("Gains and losses", [header], rows, "scores", notes, numbers=numbers)])


def _change_row(change: MetricChange, span: Span, say: Phrasing) -> Row:
    def signed(share: float) -> str:
        return f"{fixed(1, signed=True)(100 * share)}%"

    name: Text = "All" if change.segment is None else (Code if change.found else Name)(change.segment)
    return Row(
        Cell(name, tested_rows(change)),
        Cell(METRICS[change.metric].heading, proviso(change, say)),
        *map(numeric, old_and_new(change)),
        numeric(signed(change.value), interval(change, signed)),
        marks.signed_bar(span, change),
        numeric(signed(-change.detectable)),
        Strong("Worse") if change.is_worse else "Better" if change.is_better else "",
    )


def _actual_meaning(output: str | None, say: Phrasing) -> str:
    data = say.results.data
    target = isolated(data.target_label or "")
    if output is None:
        return "Predicted is for each row’s leading class, and Actual is how often that class was right."
    if say.results.output.kind != "value":
        return f"Actual is the share of {say.weight_name} whose {target} is {isolated(output)}."
    if data.exposure:
        return f"Actual is {target} per unit of exposure."
    return f"Actual is the mean of {target}."
