"""The small charts in the rows of tables. They hold no text, which the PDF engine would set badly."""

from collections.abc import Iterable, Sequence

from markupsafe import escape

from reportgen.present import style
from reportgen.present.blocks import Interval
from reportgen.present.style import Span, position, stretches, unjoined
from reportgen.present.text import Cell, Mark
from reportgen.schema.base import Estimate, Value
from reportgen.schema.explanations import Profile
from reportgen.schema.records import Feature

_WATERFALL = (150, 32)
_PROFILE = (140, 24)
_HISTOGRAM = (64, 14)
_MARGIN = 3
_MOST_DOTS = 20
_MISSING_ROOM = 12  # for the missing point, and for each special code
_INTERVAL = (150, 22)
_HISTOGRAMS = (120, 24)
_SCORES = (150, 16)
_STRENGTH = (80, 12)
_MOST_BAR_WIDTH = 20


def _svg(size: tuple[int, int], shapes: Iterable[str], description: str = "", *, elastic: bool = False) -> Mark:
    label = f'role="img" aria-label="{escape(description)}"' if description else 'aria-hidden="true"'
    label += ' preserveAspectRatio="none"' if elastic else ""
    return Mark(f'<svg viewBox="0 0 {size[0]} {size[1]}" {label}>{"".join(shapes)}</svg>')


def _filled(steps: str, colour: str) -> str:
    return f'<path d="{steps}" fill="{colour}"/>'


def _rect(left: float, top: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{left:.1f}" y="{top:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def _path(steps: str, colour: str, width: float, dashes: str = "") -> str:
    dashed = f' stroke-dasharray="{dashes}"' if dashes else ""
    return f'<path d="{steps}" fill="none" stroke="{colour}" stroke-width="{width}"{dashed}/>'


def _dot(x: float, y: float, radius: float, fill: str, edge: str = "none") -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" fill="{fill}" stroke="{edge}" stroke-width="0.8"/>'


def _cutoff_line(span: Span, cutoff: float | None, height: int) -> str:
    x = span.place(cutoff or 0, _MARGIN, _WATERFALL[0] - _MARGIN)
    return "" if cutoff is None else _path(f"M{x:.1f} 0v{height}", style.MUTED, 0.45, "3 3")


def step(span: Span, start: float, end: float, half_width: float, cutoff: float | None = None) -> Mark:
    """One bar of the waterfall, joined to those above and below."""
    width, height = _WATERFALL
    left, right = (span.place(value, _MARGIN, width - _MARGIN) for value in (start, end))
    joints = _path(f"M{left:.1f} 0v{height / 2}M{right:.1f} {height / 2}V{height}", style.IMPLAUSIBLE, 0.6)
    shapes = [_cutoff_line(span, cutoff, height), joints]
    if end != start:
        length, colour = max(abs(right - left), 0.8), style.RAISES if end > start else style.LOWERS
        shapes.append(_rect((left + right - length) / 2, height / 2 - 6.5, length, 13, colour))
    if (reach := half_width / span.size * (width - 2 * _MARGIN)) > 0.8:
        shapes.append(_path(f"M{right - reach:.1f} {height / 2 + 9.5}h{2 * reach:.1f}", style.INK, 0.9))
    return _svg(_WATERFALL, shapes, elastic=True)


def total(span: Span, value: float, cutoff: float | None = None) -> Mark:
    """The baseline or the prediction, as a mark on the waterfall's axis."""
    x = span.place(value, _MARGIN, _WATERFALL[0] - _MARGIN)
    return _svg((_WATERFALL[0], 16), [_cutoff_line(span, cutoff, 16), _rect(x - 0.9, 1, 1.8, 14, style.INK)])


def profile_line(
    profile: Profile, feature: Feature, order: list[int], span: Span, cutoff: float | None, description: str
) -> Mark:
    """`order` places a category's points."""
    width, height = _PROFILE
    ys = [span.place(value, height - _MARGIN, _MARGIN) for value in profile.predictions]
    known = [position(value) for value in profile.grid if feature.ordered and not feature.stands_apart(value)]
    dots: Sequence[int] = range(len(ys))
    behind, front = [], []
    if feature.ordered:
        apart = len(ys) - len(known)
        room = min(_MISSING_ROOM, width / 3 / max(apart, 1))
        along, end = Span.of(known), width - _MARGIN - room * apart
        xs = [along.place(value, _MARGIN, end) for value in known] + [end + room * (at + 1) for at in range(apart)]
        # The model never meets a value between a few discrete ones, so no line joins them.
        is_joined = not (feature.discrete and len(known) <= _MOST_DOTS)
        for believed, run in stretches(list(zip(xs[: len(known)], ys, strict=False)), profile.plausible, profile.gaps):
            steps = "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in run)
            line = _path(steps, style.ACCENT, 1.3) if believed else _path(steps, style.IMPLAUSIBLE, 1)
            front += [line] if is_joined else []
            behind += [] if believed else [_rect(run[0][0], 0, run[-1][0] - run[0][0], height, style.SHADE)]
        dots = unjoined(len(ys), len(known), profile.gaps) if is_joined else dots
    else:
        slot = width / len(ys)
        xs = [(order.index(point) + 0.5) * slot for point in dots]
        implausible = [x for x, flag in zip(xs, profile.plausible, strict=True) if flag is False]
        behind = [_rect(x - slot / 2, 0, slot, height, style.SHADE) for x in implausible]
    for point in dots:
        colour = style.IMPLAUSIBLE if profile.plausible[point] is False else style.ACCENT
        fill = "#fff" if feature.stands_apart(profile.grid[point]) else colour
        front.append(_dot(xs[point], ys[point], 1.6, fill, colour))
    if cutoff is not None:
        y = span.place(cutoff, height - _MARGIN, _MARGIN)
        behind.append(_path(f"M0 {y:.1f}H{width}", style.MUTED, 0.45, "3 3"))
    front.append(_dot(xs[profile.own], ys[profile.own], 2.7, style.INK, "#fff"))
    if feature.stands_apart(profile.grid[profile.own]):
        front.append(_dot(xs[profile.own], ys[profile.own], 1.2, "#fff"))
    return _svg(_PROFILE, [*behind, _path(f"M0 {height - 0.3}H{width}", style.RULE, 0.6), *front], description)


def histogram(feature: Feature, value: Value) -> Mark | None:
    """The data's distribution, with the instance's value marked."""
    width, height = _HISTOGRAM
    if not any(feature.shares or feature.counts):
        return None
    counts = list(feature.bulk.shares if feature.bulk else feature.shares or feature.counts)
    own = feature.levels.index(value) if value in feature.levels else None
    if feature.level_count and not feature.ordered and own is None and value is not None:
        # A level that is too rare to be listed gets the least bar, after the others.
        own = len(counts)
        counts.append(1e-9 if feature.shares else 1)
    slot, tallest = (width - 2) / len(counts), max(counts)
    filled = slot if feature.ordered else slot * 0.8
    tops = {place: max(count / tallest * (height - 1), 0.6) for place, count in enumerate(counts) if count}
    bars = {place: f"M{1 + place * slot:.2f} {height}v-{top:.1f}h{filled:.2f}V{height}z" for place, top in tops.items()}
    # One path, since the PDF engine's time grows with the number of elements.
    shapes = [_filled("".join(bars.values()), style.DATA), _filled(bars[own], style.INK) if own in bars else ""]
    if feature.ordered and not feature.stands_apart(value):
        ends = (feature.bulk.start, feature.bulk.end) if feature.bulk else (feature.minimum, feature.maximum)
        x = Span.of(position(end) for end in ends if end is not None).place(position(value), 1, width - 1)
        shapes.append(_rect(min(max(x, 1), width - 1) - 0.7, 0, 1.4, height, style.INK))
    return _svg(_HISTOGRAM, shapes)


def swatch(pen: style.Pen, *, line: bool = True) -> Mark:
    """A pen's line and marker, for a legend."""
    markers = {
        "o": "M10 5a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
        "s": "M10.3 2.3h5.4v5.4h-5.4z",
        "^": "M13 1.5l3.5 6.5h-7z",
        "D": "M13 1.3l3.7 3.7-3.7 3.7-3.7-3.7z",
        "v": "M13 8.5l3.5-6.5h-7z",
        "P": "M12 1.5h2v2.5h2.5v2h-2.5v2.5h-2v-2.5h-2.5v-2h2.5z",
    }
    dashes = " ".join(f"{length * pen.width:.1f}" for length in pen.dashes)
    marker = _filled(markers[pen.marker], pen.colour) if pen.marker in markers else ""
    return _svg((26, 10), [_path("M0 5H26", pen.colour, pen.width, dashes) if line else "", marker])


def interval_mark(span: Span, estimate: Estimate, guide: float) -> Mark:
    """A dot on its interval, with a dashed line at `guide` that runs through all the rows."""
    width, height = _INTERVAL
    low, value, high = (span.place(point, 4, width - 4) for point in (estimate.low, estimate.value, estimate.high))
    dashed = _path(f"M{span.place(guide, 4, width - 4):.1f} 0v{height}", style.MUTED, 0.5, "3 2")
    bar = _path(f"M{low:.1f} {height / 2}H{high:.1f}", style.ACCENT, 1.2)
    return _svg(_INTERVAL, [dashed, bar, _dot(value, height / 2, 2.8, style.ACCENT)])


def overlaid_histograms(earlier: Sequence[float], later: Sequence[float], description: str, *, joined: bool) -> Mark:
    """The earlier shares as filled bars, and the later ones as an outline. Bars of levels are not `joined`."""
    width, height = _HISTOGRAMS
    slot, tallest, floor = (width - 2) / len(earlier), max([*earlier, *later]) or 1, height - 0.5
    bar = slot if joined else min(0.75 * slot, _MOST_BAR_WIDTH)

    def top(share: float) -> str:
        return f"V{floor - share / tallest * (height - 2):.1f}h{bar:.2f}"

    def bars(shares: Sequence[float]) -> str:
        starts = (f"M{1 + place * slot + (slot - bar) / 2:.1f} {floor}" for place in range(len(shares)))
        return "".join(f"{start}{top(share)}V{floor}" for start, share in zip(starts, shares, strict=True))

    outline = f"M1 {floor}{''.join(map(top, later))}V{floor}" if joined else bars(later)
    return _svg(_HISTOGRAMS, [_filled(bars(earlier), style.DATA), _path(outline, style.INK, 0.9)], description)


def strength_bar(estimate: Interval, longest: float) -> Cell:
    width, height = _STRENGTH
    value, low, high = (max(end, 0) / longest * width for end in (estimate.value, estimate.low, estimate.high))
    whisker = _path(f"M{low:.1f} {height / 2}H{high:.1f}", style.INK, 0.9) if low < high else ""
    return Cell(mark=_svg(_STRENGTH, [_rect(0, 2, value, height - 4, style.DATA), whisker]), role="mark")


def _score_places(span: Span, *values: float) -> list[float]:
    """What passes the span is cut at the edge."""
    return [min(max(span.place(value, 6, _SCORES[0] - 6), 0), _SCORES[0]) for value in values]


def _prediction(x: float, model: int) -> str:
    """An upright stroke for the first model, and a hollow diamond for the second."""
    if model == 0:
        return _path(f"M{x:.1f} 2V14", style.ACCENT, 1.5)
    return _path(f"M{x:.1f} 3l4.5 5l-4.5 5l-4.5 -5z", style.PENS[1].colour, 1.3)


def prediction_key(model: int) -> Mark:
    return _svg((12, 16), [_prediction(6, model)])


def actual_key() -> Mark:
    return _svg((12, 16), [_dot(6, 8, 2.4, style.INK)])


def actual_and_predicted(span: Span, actual: Estimate, predictions: Sequence[float]) -> Cell:
    """For one or two predictions."""
    low, value, high, *places = _score_places(span, actual.low, actual.value, actual.high, *predictions)
    predicted = [_prediction(x, model) for model, x in enumerate(places)]
    shapes = [_path(f"M{low:.1f} 8H{high:.1f}", style.DATA, 4), *predicted, _dot(value, 8, 2.4, style.INK)]
    return Cell(mark=_svg(_SCORES, shapes), role="mark")


def signed_bar(span: Span, estimate: Estimate) -> Cell:
    """From 0 to the value, with its interval below."""
    zero, end, low, high = _score_places(span, 0, estimate.value, estimate.low, estimate.high)
    shapes = [
        _path(f"M{zero:.1f} 0V16", style.IMPLAUSIBLE, 0.6),
        _path(f"M{zero:.1f} 7H{end:.1f}", style.RAISES if estimate.value > 0 else style.LOWERS, 8),
        _path(f"M{low:.1f} 13.5H{high:.1f}", style.INK, 0.9),
    ]
    return Cell(mark=_svg(_SCORES, shapes), role="mark")
