"""Lays columns of contributions out side by side, as a figure with its table."""

from collections.abc import Mapping, Sequence

from reportgen.render import style
from reportgen.render.bands import Band, BandTable, Cell, chunks
from reportgen.render.figures.contributions import side_by_side
from reportgen.render.geometry import Span
from reportgen.render.plotted import contribution_numbers
from reportgen.render.sparklines import swatch
from reportgen.results.charts import LabelledAttribution
from reportgen.results.explanations import Contribution, by_size
from reportgen.results.numbers import counted
from reportgen.results.phrasing import Phrasing

_COLUMNS_A_TABLE = 4
_PLAYERS_A_TABLE = 10


def attribution_bands(
    columns: Sequence[LabelledAttribution],
    names: Mapping[str, str],
    output: str | None,
    say: Phrasing,
    *,
    caption: str | None = None,
) -> list[Band]:
    """`names` are the headings by label, in the order of any curves above, so that a column keeps its curve's pen."""
    parts = by_size([part for column in columns for part in column.contributions])
    players = list(dict.fromkeys(part.feature for part in parts))
    if len(players) > _PLAYERS_A_TABLE + 1:
        players = players[:_PLAYERS_A_TABLE]
    span = Span.of([0, *(part.low for part in parts), *(part.high for part in parts)])
    pen_of: dict[str, style.Pen] = {}
    for labels in chunks(list(names), len(style.PENS)):
        pen_of.update(zip(labels, style.PENS, strict=False))

    bands = []
    for shown in chunks(columns, _COLUMNS_A_TABLE):
        pens = [pen_of[column.label] for column in shown]
        if len(set(pens)) < len(pens):
            pens = list(style.PENS)
        drawn = list(zip(shown, pens, strict=False))
        figure = side_by_side(drawn, players, span, say)
        figure.caption, figure.note = caption or say.scale.contribution_name, say.scale_name(output)
        for column in shown:
            quantity = say.scale.contribution_name
            figure.numbers += contribution_numbers(column.contributions, quantity, names[column.label], say)
        headings = [(swatch(pen, line=False), names[column.label]) for column, pen in drawn]
        bands.append(Band([figure], table=BandTable(headings, _rows(shown, players, say), _totals(shown, say))))
    return bands


def _rows(columns: Sequence[LabelledAttribution], players: list[str], say: Phrasing) -> list[tuple[str, list[Cell]]]:
    by_player = [{part.feature: part for part in column.contributions} for column in columns]
    rests = [[part.value for part in column.contributions if part.feature not in players] for column in columns]
    values = [parts[player].value for parts in by_player for player in players if player in parts]
    values += [sum(rest) for rest in rests]
    text_of = dict(zip(values, say.contributions(values), strict=True))

    def cell(part: Contribution | None) -> Cell:
        return Cell("not used") if part is None else Cell(text_of[part.value], say.interval(part))

    rows = [(say.feature(player), [cell(parts.get(player)) for parts in by_player]) for player in players]
    others = max(len(rest) for rest in rests)
    if others:
        rows.append((counted(others, "other"), [Cell(text_of[sum(rest)]) for rest in rests]))
    return rows


def _totals(columns: Sequence[LabelledAttribution], say: Phrasing) -> list[tuple[str, list[Cell]]]:
    def cell(value: float | None) -> Cell:
        return Cell("–" if value is None else say.level(value))

    return [
        (say.scale.baseline.capitalize(), [cell(column.baseline) for column in columns]),
        ("Prediction", [cell(column.prediction) for column in columns]),
    ]
