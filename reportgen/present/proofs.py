"""The one small table or figure that shows a finding."""

from reportgen.core.numbers import aligned
from reportgen.present import marks, style
from reportgen.present.blocks import Block, Figure, Group, Name, Plotted, Row, Table, legend, numeric
from reportgen.present.canvas import WIDTHS, Canvas, FeatureAxis, Labels, axis_name, number_ticks
from reportgen.present.style import Span
from reportgen.review.wording import Phrasing, rate
from reportgen.schema.records import Caveat, CheckRecord, Proof

_HEIGHT = 90.0


def proof_block(caveat: Caveat | CheckRecord, say: Phrasing) -> Block | None:
    """None where the caveat has no proof of its own, as when a comparison shows it."""
    proof = caveat.proof
    if proof is None or not proof.at:
        return None
    feature = say.results.feature_named.get(proof.feature or "")
    if feature is None or not feature.ordered or len(proof.at) < 4:
        return _table(proof, say)
    pens = dict(zip(proof.series, style.PENS, strict=False))
    labels = Labels()
    axis = FeatureAxis(feature, proof.at, WIDTHS["half"] - 50, say, labels)
    span = Span.of(value for values in proof.series.values() for value in values).padded(0.08)
    name = axis_name(proof.value_label[0].upper() + proof.value_label[1:], "", _HEIGHT)
    canvas = Canvas("half", _HEIGHT, axis.ticks, number_ticks(span, 5), name)
    canvas.axes.yaxis.grid(True)
    places, joined = axis.places(proof.at), sum(at is not None for at in proof.at)
    for key, values in proof.series.items():
        pen = pens[key]
        canvas.axes.plot(places[:joined], values[:joined], color=pen.colour, linewidth=1.2, dashes=pen.dashes or (1, 0))
        canvas.axes.plot(places, values, pen.marker, color=pen.colour, markersize=2.8)
    ranges = "; ".join(f"{key} from {' to '.join(aligned([min(row), max(row)]))}" for key, row in proof.series.items())
    figure = Figure(
        canvas.source(),
        "half",
        f"{proof.title}: {ranges}.",
        proof.title,
        key=labels.key,
        axis=say.with_unit(feature.name),
        numbers=_numbers(proof),
    )
    if len(pens) == 1:
        return figure
    return Group([figure, legend((marks.swatch(pen), key) for key, pen in pens.items())], "whole")


def _table(proof: Proof, say: Phrasing) -> Table:
    texts = iter(_texts(proof, [value for values in proof.series.values() for value in values]))
    columns = [[next(texts) for _ in proof.at] for _ in proof.series]
    names = [say.value(proof.feature, at) if proof.feature else str(at) for at in proof.at]
    header = Row(Name(say.feature(proof.feature or "")), *(numeric(Name(key)) for key in proof.series))
    rows = [Row(Name(name), *map(numeric, cells)) for name, *cells in zip(names, *columns, strict=True)]
    return Table(proof.title, [header], rows, numbers=_numbers(proof))


def _texts(proof: Proof, values: list[float]) -> list[str]:
    if proof.value_label == "share":
        return [rate(value) for value in values]
    return (
        [f"{value:,.0f}".replace("-", "−") for value in values] if not any(v % 1 for v in values) else aligned(values)
    )


def _numbers(proof: Proof) -> list[Plotted]:
    return [
        Plotted(quantity=proof.title, series=key, feature=proof.feature, at=at, value=value)
        for key, values in proof.series.items()
        for at, value in zip(proof.at, values, strict=True)
    ]
