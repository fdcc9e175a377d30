"""A model's performance broken down: by segment, over time, by grade and by cutoff."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, cycle

from reportgen.core.numbers import counted, listing
from reportgen.present import marks, style
from reportgen.present.blocks import (
    Block,
    Cell,
    Figure,
    Group,
    Plotted,
    Row,
    Tabular,
    footnote,
    group_row,
    legend,
    number_row,
    numeric,
)
from reportgen.present.canvas import WIDTHS, Canvas, Ticks, number_ticks, width_of
from reportgen.present.style import Span
from reportgen.present.text import Mark, Name, Strong
from reportgen.review.performance import (
    actual_meaning,
    is_clearly_worse,
    is_period,
    obstacle_text,
    segment_metrics,
    shortfall,
    split_text,
    understated,
    unmeasured,
)
from reportgen.review.wording import Phrasing, Precision, exact_text, isolated
from reportgen.schema.base import Estimate
from reportgen.schema.performance import LEAST_GROUP, GradeTest, Measurement, Metric, PerformanceResult, Split
from reportgen.stats.metrics import METRICS

_HEIGHT = 108.0
_LEAST_P_VALUE = 0.001
_MOST_TIMELINES = 2  # unless checks hold more metrics


def on_sample(name: str, sample: str | None) -> str:
    return name if sample is None else f"{name}, on {sample}"


def series_name(measured: Measurement | Metric | GradeTest, say: Phrasing) -> str:
    return on_sample(say.model(measured.model), measured.sample)


def estimate_cell(estimate: Estimate | None, precision: Precision, *, signed: bool = False) -> Cell:
    if estimate is None:
        return numeric("–")
    return numeric(precision.text(estimate.value, signed=signed), precision.interval(estimate, signed=signed))


def share_text(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def key(place: int) -> Mark:
    """Of the line in this place."""
    return marks.swatch(replace(style.PENS[place % len(style.PENS)], marker=""))


def segments(result: PerformanceResult, split: Split, say: Phrasing) -> Block:
    names = segment_metrics(result, say)
    if not split.is_timeline:
        return _segments_table(result, f"{METRICS[names[0]].heading} by {split_text(split, say)}", names, say)
    drawn = [name for name in names if any(metric.segment and metric.metric == name for metric in result.metrics)]
    figures = [_timeline(result, split, name, say) for name in drawn[: max(_MOST_TIMELINES, len(result.checked))]]
    sentences = ["Each bar is a 95% interval, and the dashed line the value for all the rows."] if figures else []
    for sample in result.samples:
        listed = result.segments_of(result.models[0], sample)
        where = f" on {isolated(sample)}" if result.samples[1:] and sample else ""
        if skipped := unmeasured(listed, result.in_segments(result.models[0], sample, names[0])):
            sentences.append(f"No {METRICS[names[0]].label}{where} for {skipped}.")
        if undated := [segment for segment in listed if not is_period(segment.segment)]:
            sentences.append(f"Not drawn{where}: {counted(undated[0].rows, 'row')} without a date.")
    lines = [series_name(entry, say) for entry in result.measurements]
    keys = [legend((key(place), line) for place, line in enumerate(lines))] if figures and lines[1:] else []
    return Group([*keys, *figures, footnote(" ".join(sentences))])


def _segment_numbers(metrics: Iterable[Metric], say: Phrasing) -> list[Plotted]:
    return [Plotted.of(METRICS[one.metric].label, one, series_name(one, say), at=one.segment) for one in metrics]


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
            rows.append(group_row(series_name(entry, say) + (", trained on" if entry.trained_rows else ""), heading))
        place = entry.model, entry.sample
        whole = result.metrics_of(*place)
        badness = {metric.segment: shortfall(metric, say) for metric in result.in_segments(*place, lead)}
        for segment in sorted(result.segments_of(*place), key=lambda each: -badness.get(each.segment, -math.inf)):
            if own := result.metrics_of(*place, segment.segment):
                rows.append(row(segment.segment, segment.rows, own, whole))
            else:
                why = Cell(f"No figures: {obstacle_text(segment)}", role="remark", span=len(heading.cells) - 2)
                rows.append(Row(segment.segment, numeric(f"{segment.rows:,}"), why))
        rows.append(row("All rows", entry.rows, whole, whole, "difference"))
    note = (
        f"The segment with the worst {METRICS[lead].label} comes first, and the dashed line is that of all the rows. A "
        "figure in bold is worse than that of all the rows by more than chance would give among so many segments."
    )
    numbers = _segment_numbers(chain(*columns.values()), say)
    return Tabular(title, [heading], rows, "scores marked segments", [note], numbers=numbers)


def _timeline(result: PerformanceResult, split: Split, name: str, say: Phrasing) -> Figure:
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
        rows.append(Row(metric.segment or "", Name(series_name(metric, say)), *cells))
    table = Tabular(title, [Row("Period", "Model", numeric("Rows"), numeric(METRICS[name].heading))], rows, "")
    description = f"{title}, between {precision.text(min(levels))} and {precision.text(max(levels))}."
    numbers, axis = _segment_numbers(metrics, say), say.feature(split.by[0])
    return Figure(canvas.source(), "half", description, title, axis, values=[table], numbers=numbers)


def grades_table(result: PerformanceResult, say: Phrasing) -> Tabular:
    """For the last sample, and for any other on which a grade is clearly at fault."""
    parts = {}
    for entry in result.measurements:
        own = result.grades_of(entry.model, entry.sample)
        is_faulty = understated(own) or any(grade.clearly_out_of_order for grade in own)
        if own and (entry.sample == result.samples[-1] or (is_faulty and not entry.trained_rows)):
            parts[series_name(entry, say)] = own
    shown = [grade for own in parts.values() for grade in own if grade.actual is not None]
    axis = OutcomeAxis([grade.predicted or 0 for grade in shown], [_actual_of(grade) for grade in shown], say)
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
    note = actual_meaning(result.output, say)
    if has_tests:
        note += " A small p-value means that the risk is understated;"
        note += " one in bold is beyond chance among so many grades."
    if any(grade.out_of_order_with is not None for grade in shown):
        note += " † marks an outcome that is out of order:"
        note += " it should lie above that of another grade, and lies below it."
    title = "Grades" if len(parts) > 1 else f"Grades: {listing(parts)}"
    return Tabular(title, [heading], rows, "scores marked", [note], numbers=list(_grade_numbers(result, say)))


class OutcomeAxis:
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


def _actual_of(grade: GradeTest) -> Estimate:
    return Estimate.of(value or 0 for value in (grade.actual, grade.low, grade.high))


def _grade_numbers(result: PerformanceResult, say: Phrasing) -> Iterator[Plotted]:
    for grade in result.grades:
        for quantity, value in {"Rows": grade.rows, "Predicted": grade.predicted, "p-value": grade.p_value}.items():
            if value is not None:
                yield Plotted(quantity, value, series_name(grade, say), at=grade.grade)
        if grade.actual is not None:
            yield Plotted.of("Actual", _actual_of(grade), series_name(grade, say), at=grade.grade)


def roc_figure(entries: Sequence[Measurement], say: Phrasing) -> Figure:
    ticks = Ticks(Span(0, 1.01), [0, 0.25, 0.5, 0.75, 1], ["0%", "25%", "50%", "75%", "100%"])
    canvas = Canvas("half", _HEIGHT, ticks, ticks, ["Recall"])
    canvas.axes.grid(True)
    canvas.axes.plot([0, 1], [0, 1], color=style.IMPLAUSIBLE, linewidth=0.6)
    numbers = []
    for pen, entry in zip(cycle(style.PENS), entries, strict=False):
        canvas.axes.plot(*zip(*entry.roc, strict=True), color=pen.colour, dashes=pen.dashes, linewidth=1.2)
        numbers += [Plotted("Recall", true, series_name(entry, say), at=false) for false, true in entry.roc]
    description = "For every cutoff, the share of the class that it catches, against that of the others."
    axis = "Share of the others caught with them"
    return Figure(canvas.source(), "half", description, "ROC curve", axis, numbers=numbers)


def cutoffs_table(entry: Measurement, output: str | None, say: Phrasing) -> Tabular:
    decision, model, series = say.results.decision, say.results.model_named[entry.model], series_name(entry, say)
    assert decision is not None
    adverse, favourable = decision.adverse_outcome, decision.below if decision.adverse == "above" else decision.above
    real = model.cutoff if model.own_scale else decision.cutoff
    precision = Precision.of(side.value for one in entry.cutoffs for side in (one.adverse, one.favourable) if side)
    quantities = f"Share {adverse}", f"Actual among the {adverse}", f"Actual among the {favourable}"
    rows, numbers = [], []
    for one in entry.cutoffs:
        sides, name = (one.adverse, one.favourable), exact_text(one.cutoff)
        texts = share_text(one.share), *(precision.with_interval(side) if side else "–" for side in sides)
        rows.append(number_row(Strong(f"{name} (in use)") if one.cutoff == real else name, *texts))
        numbers.append(Plotted(quantities[0], one.share, series, at=one.cutoff))
        for quantity, side in zip(quantities[1:], sides, strict=True):
            numbers += [Plotted.of(quantity, side, series, at=one.cutoff)] if side else []
    note = actual_meaning(output, say)
    if not all(one.adverse and one.favourable for one in entry.cutoffs):
        note += f" No mean is given for fewer than {LEAST_GROUP} rows."
    heading = number_row("Cutoff", *map(Name, quantities))
    return Tabular(f"What other cutoffs would do: {series}", [heading], rows, "scores", [note], numbers=numbers)
