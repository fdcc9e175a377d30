"""One small matplotlib plot: its margins, its axes and ticks, and its way into a page."""

import base64
import datetime
import io
import math
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import matplotlib
from matplotlib import font_manager
from matplotlib.dates import AutoDateFormatter, AutoDateLocator, num2date
from matplotlib.figure import Figure
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from reportgen.core.numbers import magnitude, number, to_place
from reportgen.present import style
from reportgen.present.style import PAD, Span, date_at, position
from reportgen.review.wording import Phrasing
from reportgen.schema.base import Value
from reportgen.schema.records import Feature

TEXT = 8.0  # points, like every length here
WIDTHS = {"third": 163.0, "half": 246.0, "wide": 500.0}
_LINE = 10.0
_SLANT = 40.0
_LONGEST_SLANTED = 90.0
_TICKS = {"color": style.MUTED, "major.size": 2.5, "major.width": 0.6, "major.pad": 2}
_RC: Any = {
    "font.family": style.FONT,
    "font.size": TEXT,
    "text.parse_math": False,
    "text.color": style.INK,
    "path.simplify_threshold": 0.08,
    "svg.fonttype": "path",
    "svg.hashsalt": "reportgen",
    "axes.edgecolor": style.MUTED,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "lines.solid_capstyle": "butt",
    "grid.color": "#e6e8eb",
    "grid.linewidth": 0.5,
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in _TICKS.items()},
    "date.autoformatter.hour": "%m-%d %H:%M",
    "date.autoformatter.minute": "%m-%d %H:%M",
}
_NARROW = math.log(3)  # below this ratio of the ends, evenly spaced numbers are nearly evenly spaced logs
_MANTISSAS = ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))
_TICK_ROOM = 42.0
_LEVEL_ROOM = 70.0


@cache
def _font() -> font_manager.FontProperties:
    font_manager.fontManager.addfont(style.font_file("Regular"))
    return font_manager.FontProperties(fname=style.font_file("Regular"), size=TEXT)


@cache
def width_of(text: str) -> float:
    """Infinite for text that the typeface cannot draw, so that it never fits."""
    face = font_manager.get_font(style.font_file("Regular"))
    is_drawable = all(face.get_char_index(ord(letter)) for letter in text)
    return text_to_path.get_text_width_height_descent(text, _font(), False)[0] if is_drawable else math.inf


def house_style() -> AbstractContextManager[None]:
    """Starts from matplotlib's defaults, so that no matplotlibrc on this machine changes a report."""
    _font()
    defaults: Any = {key: value for key, value in matplotlib.rcParamsDefault.items() if not key.startswith("backend")}
    return matplotlib.rc_context(defaults | _RC)


class Ticks(NamedTuple):
    span: Span
    places: Sequence[float]
    labels: Sequence[str]
    angle: float = 0


def number_ticks(span: Span, most: int, *, whole: bool = False, years: bool = False) -> Ticks:
    located = MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole).tick_values(span.low, span.high)
    # A step of 0.1 may come out as 0.09999, and adding 0.0 turns −0.0 into 0.0.
    last_digit = magnitude(float(located[1] - located[0]) * 1.001)
    places = [round(float(place), -last_digit) + 0.0 for place in located if span.low <= place <= span.high]
    labels = [to_place(place, last_digit) for place in places]
    return Ticks(span, places, [label.replace(",", "") if years else label for label in labels])


def date_ticks(span: Span, length: float, *, upright: bool = False) -> Ticks:
    """Round dates along an axis of this length, thinned until their labels stand apart."""
    locator = AutoDateLocator(datetime.UTC, minticks=3)  # type: ignore[no-untyped-call]
    located = locator.tick_values(date_at(span.low), date_at(span.high))  # type: ignore[no-untyped-call]
    formatter = AutoDateFormatter(locator, datetime.UTC)  # type: ignore[no-untyped-call]
    # A program that calls us may have given matplotlib another epoch than ours.
    moments = num2date(located, datetime.UTC)  # type: ignore[no-untyped-call]
    label_at = {position(moment.isoformat()): formatter(tick) for moment, tick in zip(moments, located, strict=True)}
    inside = [place for place in label_at if span.low <= place <= span.high]
    room = _LINE if upright else max(map(width_of, label_at.values()))
    least_distance = (room + PAD) / length * span.size
    every = 1
    while any(second - first < least_distance for first, second in pairwise(inside[::every])):
        every += 1
    places = inside[::every]
    return Ticks(span, places, [label_at[place] for place in places])


class Labels:
    """Users' names as tick labels. One that does not fit gets a number, and stands in full under the figure."""

    def __init__(self) -> None:
        self.key: list[tuple[str, str]] = []

    def fit(self, name: str, room: float) -> str:
        return name if width_of(name) <= room else self.numbered(name)

    def numbered(self, name: str) -> str:
        self.key.append((f"#{len(self.key) + 1}", name))
        return self.key[-1][0]

    def down(self, names: Sequence[str], room: float = 100.0) -> Ticks:
        """The first name at the top."""
        return Ticks(Span(len(names) - 0.5, -0.5), range(len(names)), [self.fit(name, room) for name in names])

    def across(self, names: Sequence[str], width: float) -> Ticks:
        """Level if the names fit, else slanted or upright, else as numbers of which only some are shown."""
        span, slot = Span(-0.5, len(names) - 0.5), width / len(names)
        if all(width_of(name) <= slot - 3 for name in names):
            return Ticks(span, range(len(names)), names)
        if slot >= TEXT:
            labels = [self.fit(name, _LONGEST_SLANTED) for name in names]
            return Ticks(span, range(len(names)), labels, _SLANT if slot > _LINE + 2 else 90)
        numbers = [self.numbered(name) for name in names]
        every = int(24 / slot) + 1
        return Ticks(span, range(0, len(names), every), numbers[::every])


class Canvas:
    """Margins come from measured text, which is several times faster than matplotlib's layout engines."""

    def __init__(
        self, size: str, height: float, across: Ticks, up: Ticks, up_name: Sequence[str] = (), right: float = 0.0
    ) -> None:
        """`right` is the least margin on that side."""
        width = WIDTHS[size]
        left = PAD + 5 + max(map(width_of, up.labels), default=0) + (_LINE * len(up_name) + 2 if up_name else 0)
        below = _LINE + 6
        if across.angle:
            angle, slot = math.radians(across.angle), (width - left) / len(across.labels)
            below += math.sin(angle) * max(map(width_of, across.labels))
            # A slanted label ends at its tick, and may start left of the plot.
            for place, text in enumerate(across.labels):
                left = max(left, math.cos(angle) * width_of(text) - slot * (place + 0.4) + PAD)
        elif across.labels:
            past_last_tick = (across.span.high - across.places[-1]) / across.span.size * (width - left - right) * 0.9
            right = max(right, width_of(across.labels[-1]) / 2 - past_last_tick)
        total = height + below + PAD
        self.figure = Figure(figsize=(width / 72, total / 72))
        box = left / width, below / total, 1 - (left + right + PAD) / width, height / total
        self.axes = self.figure.add_axes(box)
        self.axes.set(xlim=(across.span.low, across.span.high), ylim=(up.span.low, up.span.high), autoscale_on=False)
        slant: dict[str, Any] = {"ha": "right", "rotation_mode": "anchor"} if across.angle == _SLANT else {}
        self.axes.set_xticks(across.places, across.labels, rotation=across.angle, **slant)
        self.axes.set_yticks(up.places, up.labels)
        # Fixed positions spare matplotlib from measuring every tick again to place labels that we do not use.
        self.axes.xaxis.set_label_coords(0, 0)
        self.axes.yaxis.set_label_coords(0, 0)
        self.axes.set_title("", y=1)
        if up_name:
            middle, name = (below + height / 2) / total, "\n".join(up_name)
            self.figure.text(1 / width, middle, name, rotation=90, va="center", ma="center", color=style.MUTED)

    def source(self) -> str:
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def log_ticks(span: Span, most: int) -> Ticks:
    if span.size < _NARROW:
        even = number_ticks(Span(math.exp(span.low), math.exp(span.high)), most)
        return Ticks(span, [math.log(place) for place in even.places], even.labels)
    powers = range(math.floor(span.low / math.log(10)), math.floor(span.high / math.log(10)) + 1)
    values: list[float] = []
    for mantissas in _MANTISSAS:
        candidates = [mantissa * 10.0**power for power in powers for mantissa in mantissas]
        values = [value for value in candidates if value > 0 and span.low <= math.log(value) <= span.high]
        if len(values) <= most + 1:
            break
    values = values[:: math.ceil(len(values) / (most + 1)) or 1]
    return Ticks(span, [math.log(value) for value in values], [number(value, trim=True) for value in values])


class FeatureAxis:
    """Places a feature's values along `room` points. Special codes and a missing value stand past the end."""

    def __init__(
        self, feature: Feature, grid: Iterable[Value], room: float, say: Phrasing, labels: Labels, upright: bool = False
    ) -> None:
        distinct = list(dict.fromkeys(grid))
        known = [value for value in distinct if not feature.stands_apart(value)]
        apart = sorted(filter(feature.stands_apart, distinct), key=lambda value: value is None)
        self.stands_apart = feature.stands_apart
        self.ordered = feature.ordered and bool(known)
        if not self.ordered:
            levels = [*known, *apart]
            names = [say.value(feature.name, level, unit=False) for level in levels]
            self.place = {level: float(place) for place, level in enumerate(levels)}
            self.ticks = labels.down(names, _LEVEL_ROOM) if upright else labels.across(names, room)
            return
        self.place = {value: position(value) for value in known}
        span = Span.of(self.place.values())

        def ticks_along(length: float) -> Ticks:
            if feature.kind == "date":
                return date_ticks(span.padded(0.02), length, upright=upright)
            count = max(3, int(length / (_TICK_ROOM / 2 if upright else _TICK_ROOM)))
            return number_ticks(span.padded(0.02), count, whole=feature.kind == "whole", years=feature.years)

        self.ticks = ticks_along(room)
        if not apart:
            return
        most = _LEVEL_ROOM if upright else room / 2 / len(apart)
        names = ["missing" if value is None else labels.fit(say.value(feature.name, value), most) for value in apart]
        # Each lies far enough past the one before that their labels stand clear.
        widths = [max(map(width_of, self.ticks.labels), default=0), *map(width_of, names)]
        offsets = list(accumulate(12 if upright else (left + right) / 2 + 4 for left, right in pairwise(widths)))
        rest = max(room - offsets[-1] - 10, room / 4)
        ticks = ticks_along(rest) if feature.special else self.ticks
        places = [span.high + span.size * offset / rest for offset in offsets]
        self.place |= dict(zip(apart, places, strict=True))
        wider = Span(ticks.span.low, places[-1] + span.size * 0.05)
        self.ticks = Ticks(wider, [*ticks.places, *places], [*ticks.labels, *names])

    def places(self, values: Iterable[Value]) -> list[float]:
        return [self.place[value] for value in values]
