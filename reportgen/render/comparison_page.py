"""Lays a comparison out as small figures, so that a big one runs over pages and is never squeezed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from markupsafe import Markup

from reportgen.render import style
from reportgen.render.figures import contributions, curves, maps
from reportgen.render.figures.canvas import Figure
from reportgen.render.geometry import Span
from reportgen.render.sparklines import swatch
from reportgen.results.numbers import counted, number
from reportgen.results.phrasing import Phrasing
from reportgen.results.records import Caveat, Comparison, Contribution, Curve, Split, by_size

Item = TypeVar("Item")

_SPLITS_A_TABLE = 4
_PLAYERS_A_TABLE = 10
_MANY_LEVELS = 12
_MEMBERS = style.Pen("#5f88b3", marker="", width=0.5)
# The caveats that bear on one kind of comparison, beside those about the features that it draws.
_CONCERNS = {"models": "models-disagree", "references": "reference-sensitive"}


@dataclass(frozen=True)
class Cell:
    value: str
    interval: str = ""


@dataclass(frozen=True)
class SplitTable:
    headings: list[tuple[Markup, str]]
    rows: list[tuple[str, list[Cell]]]
    totals: list[tuple[str, list[Cell]]]


@dataclass
class Band:
    """One row of figures, with what must stay on the same page."""

    figures: list[Figure]
    legend: list[tuple[Markup, str]] = field(default_factory=list)
    table: SplitTable | None = None
    footnote: str = ""


def bands(comparison: Comparison, say: Phrasing) -> list[Band]:
    found = _curve_bands(comparison, say) if comparison.curves else []
    if comparison.surface and not comparison.curves:
        figure = _responsive(partial(maps.heat_map, comparison.surface, output=comparison.output, say=say))
        found.append(
            Band(
                [figure],
                footnote=(
                    "The dot is the instance. Implausible combinations are grey, and there too darker is higher."
                ),
            )
        )
    if comparison.swarms:
        return [*found, _importance_band(comparison, say)]
    return found + _split_bands(comparison, say)


def concerns(comparison: Comparison, say: Phrasing) -> list[Caveat]:
    def applies(caveat: Caveat) -> bool:
        if caveat.severity == "note" or caveat.model not in (None, *comparison.models):
            return False
        drawn = bool(set(caveat.features[:1] if caveat.instance else caveat.features) & set(comparison.features))
        if comparison.instance is None:
            return drawn and caveat.code == "interaction"
        own = caveat.code == _CONCERNS.get(comparison.compare) or (
            drawn and caveat.code in ("implausible-range", "out-of-range")
        )
        return own and caveat.instance == comparison.instance

    return [caveat for caveat in say.results.caveats if applies(caveat)]


def _chunks(items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    """As few and as equal as can be."""
    size = -(-len(items) // -(-len(items) // most)) if items else 1
    return [items[start : start + size] for start in range(0, len(items), size)]


def _responsive(draw: Callable[..., Figure]) -> Figure:
    narrow = draw(size="half")
    return replace(draw(size="wide"), narrow_source=narrow.source, narrow_key=narrow.key)


def _name(comparison: Comparison, label: str, say: Phrasing) -> str:
    if comparison.compare in ("models", "features"):
        return say.model(label)
    if comparison.compare in ("instances", "population"):
        return say.instance(label)
    return f"{say.feature(comparison.by)}: {label}" if comparison.by else label


def _is_mean(comparison: Comparison, curve: Curve) -> bool:
    return comparison.compare == "population" and curve.instance is None


def _curve_bands(comparison: Comparison, say: Phrasing) -> list[Band]:
    every = comparison.curves
    features = list(dict.fromkeys(curve.feature for curve in every))
    heights = Span.of(
        value
        for curve in every
        for line in (curve.predictions, curve.low or [], curve.high or [], *curve.members)
        for value in line
    )
    labels = list(dict.fromkeys(curve.label for curve in every if not _is_mean(comparison, curve)))
    # A category with many levels needs the page's whole width for their names.
    wide = [name for name in features if len(say.results.feature_named[name].levels) > _MANY_LEVELS]
    wide = features if len(features) - len(wide) == 1 else wide  # a lone small figure would leave half a row empty
    small, across = ("half", 2) if len(features) - len(wide) in (2, 4) else ("third", 3)
    found: list[Band] = []
    population = comparison.compare == "population"
    for shown in _chunks(labels, len(style.PENS) - population) or [[]]:
        # Next to the many blue lines of a population, the instances take the other colours.
        pens = dict(zip(shown, style.PENS[population:], strict=False))
        figures = []
        legend: dict[str, Markup] = {}
        for feature in features:
            series = [
                curves.Series("Mean of the rows", style.MEAN_PEN, curve, _MEMBERS)
                if _is_mean(comparison, curve)
                else curves.Series(
                    _name(comparison, curve.label, say),
                    replace(pens[curve.label], width=2.2) if curve.members else pens[curve.label],
                    curve,
                    pens[curve.label],
                )
                for curve in every
                if curve.feature == feature and (_is_mean(comparison, curve) or curve.label in pens)
            ]
            legend |= {one.label: swatch(one.pen) for one in series}
            draw = partial(curves.draw, series, heights, output=comparison.output, say=say)
            figures.append(_responsive(draw) if feature in wide else draw(size=small))
            if sensitivity := comparison.numbers.get("sensitivity"):
                figures[-1].note = f"sensitivity {number(sensitivity[feature])}"
        found += _banded(figures, across, [(mark, label) for label, mark in legend.items()] if len(legend) > 1 else [])
    found[-1].footnote = _how_to_read(comparison, say)
    return found


def _banded(figures: list[Figure], across: int, legend: list[tuple[Markup, str]]) -> list[Band]:
    """Every band has the legend, since any may start a page. So that it is not on every row, a band takes two."""
    small, step = [figure for figure in figures if figure.size != "wide"], across * (2 if legend else 1)
    groups = [small[start : start + step] for start in range(0, len(small), step)]
    return [Band(group, legend) for group in [*groups, *([figure] for figure in figures if figure.size == "wide")]]


def _how_to_read(comparison: Comparison, say: Phrasing) -> str:
    every = comparison.curves
    flags = [flag for curve in every for line in (curve.plausible, *curve.members_plausible) for flag in line]
    cutoff = say.cutoff_on_scale()
    remarks = {
        "Thin lines are single sampled rows.": any(curve.members for curve in every),
        "Bands are 95% intervals for the means.": any(curve.low for curve in every),
        "Outlined marks are real values.": any(curve.own is not None for curve in every),
        "Grey stretches are implausible.": False in flags,
        "Plausibility was not judged: the data have too few rows.": None in flags,
        "The dashed level is the cutoff.": cutoff is not None
        and comparison.output == say.results.output.explained
        and min(min(curve.predictions) for curve in every) <= cutoff <= max(max(curve.predictions) for curve in every),
    }
    return " ".join(remark for remark, applies in remarks.items() if applies)


def _importance_band(comparison: Comparison, say: Phrasing) -> Band:
    parts = by_size(comparison.splits[0].contributions)
    bars = contributions.importance(parts[: len(comparison.swarms)], say)
    swarm = contributions.beeswarm(comparison.swarms, say)
    bars.caption, swarm.caption = "Mean absolute contribution", "Contribution in each sampled row"
    bars.note, swarm.note = "with 95% intervals", "blue: low values; orange: high; grey: no order"
    rest = (
        f" {counted(len(parts) - len(comparison.swarms), 'smaller feature')} left out."
        if parts[len(comparison.swarms) :]
        else ""
    )
    return Band(
        [bars, swarm],
        footnote=f"Scale: {say.scale_name(comparison.output)}. Each row is explained against its own draw of "
        f"{counted(comparison.numbers['background'], 'reference row')}; that "
        f"noise makes the bars slightly too long.{rest}",
    )


def _split_bands(comparison: Comparison, say: Phrasing) -> list[Band]:
    parts = by_size([part for split in comparison.splits for part in split.contributions])
    players = list(dict.fromkeys(part.feature for part in parts))
    players = players[: _PLAYERS_A_TABLE if len(players) > _PLAYERS_A_TABLE + 1 else None]
    span = Span.of([0, *(end for part in parts for end in (part.low, part.high))])
    # A split keeps the pen of its curve.
    labels = list(
        dict.fromkeys([*(curve.label for curve in comparison.curves), *(split.label for split in comparison.splits)])
    )
    pens = {
        label: pen for chunk in _chunks(labels, len(style.PENS)) for label, pen in zip(chunk, style.PENS, strict=False)
    }
    gaps, found = comparison.compare == "instances", []
    for splits in _chunks(comparison.splits, _SPLITS_A_TABLE):
        own = [pens[split.label] for split in splits]
        own = own if len(set(own)) == len(own) else list(style.PENS)
        figure = contributions.side_by_side(list(zip(splits, own, strict=False)), players, span, say)
        figure.caption = f"Part of the gap to {say.instance(comparison.instance or '')}" if gaps else "Contribution"
        figure.note = say.scale_name(comparison.output)
        names = [
            (f"against {say.instance(split.label)}") if gaps else _name(comparison, split.label, say)
            for split in splits
        ]
        headings = [(swatch(pen, line=False), name) for pen, name in zip(own, names, strict=False)]
        found.append(Band([figure], table=SplitTable(headings, _rows(splits, players, say), _totals(splits, say))))
    return found


def _rows(splits: Sequence[Split], players: list[str], say: Phrasing) -> list[tuple[str, list[Cell]]]:
    columns = [{part.feature: part for part in split.contributions} for split in splits]

    def cell(player: str, parts: dict[str, Contribution]) -> Cell:
        return (
            Cell(say.contribution(parts[player].value), say.interval(parts[player]))
            if player in parts
            else Cell("not used")
        )

    rows = [(say.feature(player), [cell(player, parts) for parts in columns]) for player in players]
    rests = [[part.value for player, part in parts.items() if player not in players] for parts in columns]
    if others := max(map(len, rests)):
        rows.append((counted(others, "other"), [Cell(say.contribution(sum(rest))) for rest in rests]))
    return rows


def _totals(splits: Sequence[Split], say: Phrasing) -> list[tuple[str, list[Cell]]]:
    return [
        (name, [Cell("–" if value is None else say.prediction(value)) for value in values])
        for name, values in (
            ("Baseline", [one.baseline for one in splits]),
            ("Prediction", [one.prediction for one in splits]),
        )
    ]
