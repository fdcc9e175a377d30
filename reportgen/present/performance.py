"""How well the models predict, and where a challenger departs from the audited model."""

import math
from collections.abc import Iterator

from reportgen.core.numbers import counted, listing, number
from reportgen.present import breakdown, marks
from reportgen.present.blocks import (
    Block,
    Cell,
    Group,
    Name,
    Plotted,
    Row,
    Strong,
    Table,
    Text,
    bounded,
    chunks,
    footnote,
    half,
    numeric,
)
from reportgen.present.breakdown import estimate_cell, series_name, share_text
from reportgen.present.style import Span
from reportgen.review.performance import (
    OF_THE_CLASS,
    actual_meaning,
    aim_text,
    cutoffs_text,
    group_label,
    shown_metrics,
    tells_of_grades,
)
from reportgen.review.wording import Phrasing, Precision, isolated
from reportgen.schema.base import Estimate
from reportgen.schema.performance import (
    LEAST_GROUP,
    ChallengerGroup,
    ChallengerResult,
    Contrast,
    Drivers,
    Measurement,
    Metric,
    PerformanceResult,
)
from reportgen.stats.metrics import METRICS

_MOST_CLASSES_IN_HALF_A_PAGE = 4
_MOST_MODELS_BESIDE_ROC = 2
_MOST_COLUMNS = 8
_MOST_GRADES_A_TABLE = 14
_SHOWN_FEATURES = 6


def performance(result: PerformanceResult, say: Phrasing) -> Iterator[Block]:
    """The metrics for every sample, and charts of the last. A chart's numbers are those of every sample."""
    sample = result.samples[-1]
    charted = [result.measurement(model, sample) for model in result.models]
    if result.split:
        yield from breakdown.segments(result, say)
    else:
        yield Group(list(_metrics_tables(result, say)))
    if tells_of_grades(result, say.results):
        yield Group([breakdown.grades_table(result, say)])
    banded = [entry for entry in charted if len(entry.bands) > 1]
    if banded and (not result.split or _alone_shows_a_fault(result, banded, say)):
        yield _calibration(banded, result, say)
    if result.split:
        return
    if ranked := [entry for entry in charted if len(entry.roc) > 2]:
        yield Group([*breakdown.roc_figure(ranked, say), *_class_tables(ranked, result, say)])
    if confusions := [_confusion(entry, say) for entry in charted if entry.confusion]:
        note = f"Numbers of rows, each with its share of the line{', by weight' if say.results.data.weight else ''}."
        yield Group([*confusions, footnote(note)])
    if len(charted[0].cutoffs) > 1:
        yield Group([breakdown.cutoffs_table(charted[0], result.output, say)])
    for contrast in result.contrasts:
        if contrast.sample == sample and len(contrast.double_lift) > 1:
            yield _double_lift(contrast, result, say)


def _alone_shows_a_fault(result: PerformanceResult, banded: list[Measurement], say: Phrasing) -> bool:
    """Whether a section by segment must show the bands, since one is off and no section of the whole has them."""
    shown = [
        entry
        for other in say.results.comparisons_of(PerformanceResult)
        if not other.split
        for entry in other.measurements
    ]
    drawn = {(entry.model, entry.sample) for entry in shown}
    return any(band.miscalibrated for one in banded if (one.model, one.sample) not in drawn for band in one.bands)


def _metrics_tables(result: PerformanceResult, say: Phrasing) -> Iterator[Table]:
    shown = shown_metrics(result, say)
    for names in chunks(shown, _MOST_COLUMNS):
        columns = (numeric(METRICS[name].heading, f"{METRICS[name].best} is better") for name in names)
        heading, rows = Row("Model", *columns), []
        for sample in result.samples:
            if sample:
                rows.append(Row(Cell(sample, span=len(heading.cells)), role="group"))
            rows += _metric_rows(result, sample, list(names), say)
        table = Table("Metrics" if names[0] == shown[0] else "Further metrics", [heading], rows, "scores metrics")
        if names[-1] == shown[-1]:
            table.notes = [_metrics_note(result, shown, say)]
        if names[0] == shown[0]:
            table.numbers = list(_metric_numbers(result, say))
        yield table


def _class_tables(entries: list[Measurement], result: PerformanceResult, say: Phrasing) -> Iterator[Block]:
    """Beside the ROC curve, whose key it is."""
    output, sample = isolated(result.output or ""), result.samples[-1]
    meanings = (
        f"Share of {output} that is caught",
        "Share of the others that is not",
        f"Share of those caught that is {output}",
        "Precision, averaged over the cutoffs",
    )
    heading = Row("", *(numeric(Name(say.model(one.model)), mark=breakdown.key(at)) for at, one in enumerate(entries)))
    rows = []
    for name, meaning in zip(OF_THE_CLASS, meanings, strict=True):
        metrics = [result.metrics_of(entry.model, sample).get(name) for entry in entries]
        if any(metrics):
            cells = (estimate_cell(metric, Precision(3)) for metric in metrics)
            rows.append(Row(Cell(METRICS[name].heading, meaning), *cells))
    table = Table(series_name(f"How well it catches {output}", sample), [heading], rows, "scores")
    yield Group([table], "half" if len(entries) <= _MOST_MODELS_BESIDE_ROC else "wide")


def _metric_rows(result: PerformanceResult, sample: str | None, names: list[str], say: Phrasing) -> list[Row]:
    precisions = {name: _column_precision(result, name) for name in names}

    def cells(metrics: dict[str, Metric], *, signed: bool = False) -> list[Cell]:
        return [estimate_cell(metrics.get(name), precisions[name], signed=signed) for name in names]

    rows = []
    for model in result.models:
        note = _rows_note(result.measurement(model, sample))
        rows.append(Row(Cell(say.model(model), note), *cells(result.metrics_of(model, sample))))
    for contrast in result.contrasts:
        if contrast.sample == sample:
            name = f"{say.model(contrast.model)} less {say.model(contrast.against)}"
            measured = [result.measurement(model, sample).rows for model in (contrast.model, contrast.against)]
            note = "" if max(measured) == contrast.rows else f"{counted(contrast.rows, 'shared row')}"
            differences: dict[str, Metric] = {metric.metric: metric for metric in contrast.metrics}
            rows.append(Row(Cell(name, note), *cells(differences, signed=True), role="difference"))
    return rows


def _column_precision(result: PerformanceResult, name: str) -> Precision:
    own = [metric for metric in result.metrics if metric.metric == name]
    # A ratio near 1 keeps the decimals that it would have just below 1.
    if name == "actual-over-expected":
        return Precision(max(3, Precision.of(own).decimals))
    return Precision.of(own)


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
    if "ks" in names:
        sentences.append("KS is the widest gap between the scores of the class and of the others, from 0 to 1.")
    if "calibration-slope" in names:
        sentences.append("A slope under 1 means that the predictions spread further than the outcomes bear out.")
    if "deviance-explained" in names:
        sentences.append(
            "The deviance is an error, and the share explained is what the model saves on one common rate."
        )
    if "r2" in names:
        sentences.append("RMSE and MAE are sizes of a typical error, and R² is the share of the variation explained.")
    if "coverage" in names:
        sentences.append("The pinball loss is a quantile’s error; coverage is the share of rows at or below it.")
    if "accuracy" in names and results.decision:
        sentences.append(f"Accuracy is counted at {cutoffs_text(result.models, say)}.")
    if results.data.exposure:
        sentences.append("Each predicted rate is multiplied by its row’s exposure before it is scored.")
    if any(entry.trained_rows for entry in result.measurements):
        sentences.append("Rows that a model was trained on flatter it.")
    unknown = dict.fromkeys(say.model(entry.model) for entry in result.measurements if entry.trained_rows is None)
    if unknown:
        sentences.append(f"The report cannot tell whether {listing(unknown, last='or')} was trained on these rows.")
    for entry in (entry for entry in result.measurements if entry.without_score):
        where, rows = isolated(entry.sample or "the data"), counted(entry.without_score, "row")
        sentences.append(f"Left out of {where}, with no score from {say.model(entry.model)}: {rows}.")
    for sample in result.samples:
        if left_out := result.measurement(result.models[0], sample).without_target:
            where = isolated(sample or "the data")
            sentences.append(f"Left out of {where}, with no recorded outcome: {counted(left_out, 'row')}.")
    return " ".join(sentences)


def _aims_note(result: PerformanceResult, say: Phrasing) -> str:
    aims = {say.model(model): aim_text(say.results.model_named[model]) for model in result.models}
    return "".join(f" For {model} it is the {aim} instead." for model, aim in aims.items() if aim != "mean")


def _band_name(position: int, count: int) -> str:
    return {0: "Lowest", count - 1: "Highest"}.get(position, str(position + 1))


def _metric_numbers(result: PerformanceResult, say: Phrasing) -> Iterator[Plotted]:
    named = [(say.model(metric.model), metric) for metric in result.metrics]
    for contrast in result.contrasts:
        name = f"{say.model(contrast.model)} less {say.model(contrast.against)}"
        named += [(name, metric) for metric in contrast.metrics]
    for name, metric in named:
        yield Plotted(quantity=METRICS[metric.metric].label, series=series_name(name, metric.sample), **bounded(metric))


def _calibration(banded: list[Measurement], result: PerformanceResult, say: Phrasing) -> Group:
    """On one axis for all the models. A score is not on the target's scale, so it gets no mark."""
    bands = [band for entry in banded for band in entry.bands]
    is_score, has_lift = say.results.output.kind == "score", bands[0].lift is not None
    ends = [end for band in bands for end in (band.actual.low, band.actual.high)]
    predictions = [band.predicted for band in bands]
    span = Span.of(ends if is_score else [*ends, *predictions])
    precision = Precision.of([*(band.actual.value for band in bands), *([] if is_score else predictions)])
    of_predictions = Precision.of(predictions) if is_score else precision

    title, tables = "Outcomes by score" if is_score else "Predicted and actual", []
    for entry in banded:
        heading = Row(
            Cell("Band", span=2),
            numeric("Score") if is_score else numeric("Predicted", mark=marks.prediction_key(0)),
            numeric("Actual", mark=marks.actual_key()),
            *([numeric("Lift")] if has_lift else []),
        )
        rows = []
        for place, band in enumerate(entry.bands):
            mark = marks.actual_and_predicted(span, band.actual, [] if is_score else [band.predicted])
            texts = [of_predictions.text(band.predicted), precision.text(band.actual.value)]
            if has_lift:
                texts.append("" if band.lift is None else f"{band.lift:.2f}")
            chart = Cell(mark=mark, role="mark", hint=f"95% interval: {precision.interval(band.actual)}")
            rows.append(Row(_band_name(place, len(entry.bands)), chart, *map(numeric, texts)))
        table = Table(f"{title}: {series_name(say.model(entry.model), entry.sample)}", [heading], rows, "scores marked")
        table.numbers = list(_calibration_numbers(result, entry.model, say))
        tables.append(Group([table], "half" if banded[1:] else "wide"))

    note = (
        f"The rows are put in bands of about equal {'size' if say.weight_name == 'rows' else say.weight_name}, from "
        f"the lowest predictions to the highest. {actual_meaning(result.output, say)}{_aims_note(result, say)} "
        "The grey bar is its 95% interval"
        f"{'' if is_score else ', which misses a right prediction in about one band out of twenty'}."
        f"{' Lift is Actual as a multiple of that for all the rows.' if has_lift else ''}"
    )
    return Group([*tables, footnote(note)])


def _calibration_numbers(result: PerformanceResult, model: str, say: Phrasing) -> Iterator[Plotted]:
    for entry in (entry for entry in result.measurements if entry.model == model):
        series = series_name(say.model(model), entry.sample)
        for place, band in enumerate(entry.bands, 1):
            yield Plotted(quantity="Predicted in the band", series=series, at=place, value=band.predicted)
            yield Plotted(quantity="Actual in the band", series=series, at=place, **bounded(band.actual))


def _confusion(entry: Measurement, say: Phrasing) -> Group:
    confusion, model = entry.confusion, say.model(entry.model)
    assert confusion is not None
    lead = "" if say.results.decision else "Predicted "
    heading = Row("", *(numeric([lead, Name(name)]) for name in confusion.predicted))
    rows = []
    for name, counts, shares in zip(confusion.actual, confusion.rows, confusion.shares, strict=True):
        within = [f"{share / sum(shares):.1%}" if sum(shares) else "" for share in shares]
        cells = [numeric(f"{count:,}", text) for count, text in zip(counts, within, strict=True)]
        rows.append(Row(["Actually ", Name(name)], *cells))
    table = Table(f"What happened: {series_name(model, entry.sample)}", [heading], rows, "scores confusion")
    return Group([table], "half" if len(confusion.predicted) <= _MOST_CLASSES_IN_HALF_A_PAGE else "wide")


def _double_lift(contrast: Contrast, result: PerformanceResult, say: Phrasing) -> Group:
    """Drawn as multiples of the first model's prediction, since the bands' own levels would hide the contrast."""
    bands, first, second = contrast.double_lift, Name(say.model(contrast.against)), Name(say.model(contrast.model))
    actuals = [Estimate(**{name: value / band.against for name, value in dict(band.actual).items()}) for band in bands]
    ratios = [band.predicted / band.against for band in bands]
    span = Span.of([1, *ratios, *(end for actual in actuals for end in (actual.low, actual.high))])
    precision = Precision.of(value for band in bands for value in (band.predicted, band.against, band.actual.value))
    heading = Row(
        "Ratio",
        ["As multiples of ", first],
        numeric(first, mark=marks.prediction_key(0)),
        numeric(second, mark=marks.prediction_key(1)),
        numeric("Actual", mark=marks.actual_key()),
        numeric("95% interval"),
    )
    rows = [
        Row(
            _band_name(place, len(bands)),
            Cell(mark=marks.actual_and_predicted(span, actual, [1, ratio]), role="mark"),
            *(numeric(precision.text(value)) for value in (band.against, band.predicted, band.actual.value)),
            numeric(precision.interval(band.actual), role="remark"),
        )
        for place, (band, actual, ratio) in enumerate(zip(bands, actuals, ratios, strict=True))
    ]
    title = series_name(f"Where {second.text} and {first.text} disagree", contrast.sample)
    table = Table(f"{title} (double lift)", [heading], rows, "scores marked double-lift")
    table.numbers = list(_double_lift_numbers(result, contrast.model, say))
    note: Text = [
        ["The rows are put in bands of about equal exposure, by the ratio of the prediction of ", second],
        [" to that of ", first, ". The dots follow the better model, as far as their 95% intervals can tell."],
    ]
    return Group([Group([table], "wide"), footnote(note)])


def _double_lift_numbers(result: PerformanceResult, name: str, say: Phrasing) -> Iterator[Plotted]:
    for contrast in (contrast for contrast in result.contrasts if contrast.model == name):
        model, against = say.model(contrast.model), say.model(contrast.against)
        series = series_name(f"{model} against {against}", contrast.sample)
        for position, band in enumerate(contrast.double_lift, 1):
            yield Plotted(quantity=f"{against} in the band", series=series, at=position, value=band.against)
            yield Plotted(quantity=f"{model} in the band", series=series, at=position, value=band.predicted)
            yield Plotted(quantity="Actual in the band", series=series, at=position, **bounded(band.actual))


def challenger(result: ChallengerResult, say: Phrasing) -> Iterator[Block]:
    if groups := result.groups if result.swaps else [group for group in result.groups if group.rows]:
        yield Group([_groups_table(groups, result, say)])
    if result.grade_moves:
        yield Group(list(_moves_tables(result, say)))
    if not result.drivers:
        return
    # On one axis and to one precision, so that the two groups can be read side by side.
    parts = [part for drivers in result.drivers for part in drivers.contributions]
    span = Span.of([0, *(end for part in parts for end in (part.low, part.high))])
    precision = Precision.of([*(part.value for part in parts), *(drivers.total for drivers in result.drivers)])
    tables = [half(_driver_table(result, drivers, span, precision, say)) for drivers in result.drivers]
    noun, relation, verb = ("relativity", "over", "multiply") if say.in_factors else ("contribution", "less", "add up")
    first, second = (Name(say.model(model)) for model in result.models)
    note: Text = [
        [f"A feature’s {noun} in ", second, f" {relation} that in ", first],
        f", on average for the group, with its 95% margin. The lines {verb} to the last.",
        f" Scale: {say.scale_name(result.output)}.",
    ]
    yield Group([*tables, footnote(note)])


def _moves_tables(result: ChallengerResult, say: Phrasing) -> Iterator[Table]:
    (first, second), grades = map(say.model, result.models), [grade.name for grade in say.results.grades]
    for columns in chunks(range(len(grades)), _MOST_GRADES_A_TABLE):
        rows, numbers = [], []
        for start, line in enumerate(result.grade_moves):
            texts = [Strong(f"{line[to]:,}") if to == start else f"{line[to]:,}" for to in columns]
            rows.append(Row(grades[start], *map(numeric, texts)))
            numbers += [Plotted(quantity="Rows", series=grades[start], at=grades[to], value=line[to]) for to in columns]
        heading = Row(f"Under {first}", *(numeric(Name(grades[to])) for to in columns))
        note = f"Numbers of rows. Each column is a grade under {second}, and those in bold keep their grade."
        yield Table("How rows move between grades", [heading], rows, "scores", [note], numbers=numbers)


def _groups_table(groups: list[ChallengerGroup], result: ChallengerResult, say: Phrasing) -> Table:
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
        cells, borne_out = [numeric(f"{group.rows:,}"), numeric(share_text(group.share))], ""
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
    heading, note = Row("Group", *map(numeric, columns)), _groups_note(result, has_verdicts, say)
    return Table(
        "Groups", [heading], rows, "scores swaps", [note] if note else [], numbers=list(_group_numbers(result, say))
    )


def _groups_note(result: ChallengerResult, has_verdicts: bool, say: Phrasing) -> str:
    sentences, judged, decision = [], result.judged, say.results.decision
    if decision is None:
        sentences.append(f"A group holds the twentieth of the rows, or the {LEAST_GROUP}, that differ most that way.")
    if judged and any(group.outcome for group in result.groups):
        if judged.held_out:
            sentences.append("Only rows held out from training are judged.")
        if result.sizes:
            sentences.append("Under each model’s name is its mean for the rows judged.")
        sentences.append(actual_meaning(result.output, say))
        if has_verdicts:
            divide = (
                f"the cutoff of {number(decision.cutoff, 12, trim=True)}" if decision else "the midpoint of the two"
            )
            sentences.append(f"A model is borne out where the whole 95% interval lies on its side of {divide}.")
        if judged.unknown_training:
            unknown = listing(map(say.model, judged.unknown_training), last="or")
            sentences.append(f"The report cannot tell whether {unknown} was trained on these rows.")
    if judged is None and say.results.data.target:
        sentences.append("These rows have no recorded outcome that both models predict, so neither is judged.")
    if any(0 < group.rows < LEAST_GROUP or (judged and group.rows and not group.outcome) for group in result.groups):
        sentences.append(f"No mean is given for fewer than {LEAST_GROUP} rows.")
    return " ".join(sentences)


def _driver_table(result: ChallengerResult, drivers: Drivers, span: Span, precision: Precision, say: Phrasing) -> Table:
    def text(value: float) -> str:
        return say.contribution(value) if say.in_factors else precision.text(value, signed=True)

    def cells(estimate: Estimate) -> list[Cell]:
        half_width = estimate.high - estimate.value
        if half_width <= say.results.usual_rounding(result.model):
            return [numeric(text(estimate.value)), numeric(role="remark")]
        margin = (
            f"×/÷\u00a0{say.factor(math.exp(half_width))}" if say.in_factors else f"±\u00a0{precision.text(half_width)}"
        )
        return [numeric(text(estimate.value)), numeric(margin, role="remark")]

    ranked = sorted(drivers.contributions, key=lambda part: -abs(part.value))
    count = len(ranked) if len(ranked) <= _SHOWN_FEATURES + 1 else _SHOWN_FEATURES
    rows = [
        Row(say.feature(part.feature), Cell(mark=marks.signed_bar(span, part), role="mark"), *cells(part))
        for part in ranked[:count]
    ]
    if rest := ranked[count:]:
        rows.append(Row(f"{len(rest):,} others", "", numeric(text(sum(part.value for part in rest))), ""))
    rows.append(Row(f"{say.scale.baseline.capitalize()}s", "", *cells(drivers.baselines)))
    rows.append(Row(Cell(say.quantity.capitalize(), span=2), numeric(text(drivers.total)), "", role="total"))

    size = result.group(drivers.group).rows
    note = counted(size, "row") if drivers.rows == size else f"{drivers.rows:,} drawn from {size:,} rows"
    label, difference = group_label(result, drivers.group, say), "Ratio" if say.in_factors else "Difference"
    heading = Row(Cell(label, note, role="whose", span=2), numeric(difference), numeric("Margin"))
    parts = list(_driver_numbers(drivers, label, say))
    return Table(f"What makes the difference: {label}", [heading], rows, "scores marked drivers", numbers=parts)


def _group_numbers(result: ChallengerResult, say: Phrasing) -> Iterator[Plotted]:
    for group in result.groups:
        series, outcome = group_label(result, group.name, say), group.outcome
        yield Plotted(quantity="Rows", series=series, value=group.rows)
        yield Plotted(quantity=f"Share of {say.weight_name}", series=series, value=group.share)
        if outcome:
            yield Plotted(quantity="Rows judged", series=series, value=outcome.rows)
            for model, mean in ((result.models[0], outcome.first), (result.model, outcome.challenger)):
                yield Plotted(quantity=f"Mean prediction of {say.model(model)}", series=series, value=mean)
            yield Plotted(quantity="Actual", series=series, **bounded(outcome.actual))


def _driver_numbers(drivers: Drivers, series: str, say: Phrasing) -> Iterator[Plotted]:
    of_parts, of_baselines = "Difference in contribution", "Difference in baseline"
    if say.in_factors:
        of_parts, of_baselines = "Ratio of relativities", "Ratio of bases"
    for part in drivers.contributions:
        yield Plotted(quantity=of_parts, series=series, feature=part.feature, **bounded(part, say.scale.shown))
    yield Plotted(quantity=of_baselines, series=series, **bounded(drivers.baselines, say.scale.shown))
