"""One small plot: its margins, its ticks, and its way into a page."""

import base64
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure as MatplotlibFigure
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from reportgen.render import style
from reportgen.render.geometry import Point, Span, date_at
from reportgen.results.numbers import magnitude, to_place

TEXT = 8.0  # points, like every length here
WIDTHS = {"third": 163.0, "half": 246.0, "wide": 500.0}
_PAD = 4.0
_LINE = 10.0
_SLANT = 40.0
_LONGEST_SLANTED = 90.0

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
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in {
        "color": style.MUTED, "major.size": 2.5, "major.width": 0.6, "major.pad": 2,
    }.items()},
}  # fmt: skip


@dataclass
class Figure:
    source: str
    size: str  # a key of WIDTHS
    description: str
    caption: str = ""  # the horizontal axis's name
    note: str = ""
    key: list[tuple[str, str]] = field(default_factory=list)  # what each shortened label stands for
    narrow_source: str = ""  # for a phone, where a wide figure's text would be too small
    narrow_key: list[tuple[str, str]] = field(default_factory=list)


@cache
def _font() -> font_manager.FontProperties:
    font_manager.fontManager.addfont(style.font_file("Regular"))
    return font_manager.FontProperties(fname=style.font_file("Regular"), size=TEXT)


@cache
def _letters() -> frozenset[int]:
    return frozenset(font_manager.get_font(style.font_file("Regular")).get_charmap())


def drawable(text: str) -> bool:
    return all(ord(letter) in _letters() for letter in text)


@cache
def width_of(text: str) -> float:
    """Infinite for text that the typeface cannot draw, so that it never fits."""
    return text_to_path.get_text_width_height_descent(text, _font(), False)[0] if drawable(text) else float("inf")


@contextmanager
def house_style() -> Iterator[None]:
    """Starts from matplotlib's defaults, so that no matplotlibrc on this machine changes a report."""
    _font()
    defaults: Any = {key: value for key, value in matplotlib.rcParamsDefault.items() if not key.startswith("backend")}
    with matplotlib.rc_context(defaults | _RC):
        yield


@dataclass(frozen=True)
class Ticks:
    span: Span
    places: Sequence[float]
    labels: Sequence[str]
    angle: float = 0


def number_ticks(span: Span, most: int, *, whole: bool = False, years: bool = False) -> Ticks:
    found = MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole).tick_values(span.low, span.high)
    step = magnitude(float(found[1] - found[0]) * 1.001)
    places = [round(float(place), -step) + 0.0 for place in found if span.low <= place <= span.high]
    labels = [to_place(place, step) for place in places]
    return Ticks(span, places, [label.replace(",", "") if years else label for label in labels])


def date_ticks(span: Span, most: int) -> Ticks:
    count = max(2, most // 2)
    places = [span.low + span.size * (place + 0.5) / count for place in range(count)]
    form = "%Y-%m-%d" if span.size > count else "%m-%d %H:%M"
    places = [round(place) for place in places] if span.size > count else places
    return Ticks(span, places, [date_at(place).strftime(form) for place in places])


class Labels:
    """Users' names as tick labels. One that does not fit gets a number, and stands in full under the figure."""

    def __init__(self) -> None:
        self.key: list[tuple[str, str]] = []

    def fit(self, name: str, room: float) -> str:
        if width_of(name) <= room:
            return name
        self.key.append((f"#{len(self.key) + 1}", name))
        return self.key[-1][0]

    def down(self, names: Sequence[str], room: float = 100.0) -> Ticks:
        """The first name at the top."""
        return Ticks(Span(len(names) - 0.5, -0.5), range(len(names)), [self.fit(name, room) for name in names])

    def across(self, names: Sequence[str], width: float) -> Ticks:
        span, slot = Span(-0.5, len(names) - 0.5), width / len(names)
        if all(width_of(name) <= slot - 3 for name in names):
            return Ticks(span, range(len(names)), names)
        if slot >= TEXT:
            labels = [self.fit(name, _LONGEST_SLANTED) for name in names]
            return Ticks(span, range(len(names)), labels, _SLANT if slot > _LINE + 2 else 90)
        numbers = [self.fit(name, -1) for name in names]
        every = int(24 / slot) + 1
        return Ticks(span, range(0, len(names), every), numbers[::every])


class Canvas:
    """Margins come from measured text, which is several times faster than matplotlib's layout engines."""

    def __init__(
        self, size: str, height: float, across: Ticks, up: Ticks, up_name: Sequence[str] = (), right: float = 0.0
    ) -> None:
        width = WIDTHS[size]
        left = _PAD + 5 + max(map(width_of, up.labels), default=0) + (_LINE * len(up_name) + 2) * bool(up_name)
        below = _LINE + 6
        if across.angle:
            turn = math.radians(across.angle)
            below += math.sin(turn) * max(map(width_of, across.labels))
            slot = (width - left) / len(across.labels)
            left = max(
                left,
                *(
                    math.cos(turn) * width_of(text) - slot * (place + 0.4) + _PAD
                    for place, text in enumerate(across.labels)
                ),
            )
        elif across.labels:
            room = (across.span.high - across.places[-1]) / across.span.size * (width - left - right) * 0.9
            right = max(right, width_of(across.labels[-1]) / 2 - room)
        total = height + below + _PAD
        self.figure = MatplotlibFigure(figsize=(width / 72, total / 72))
        self.axes = self.figure.add_axes(
            (left / width, below / total, 1 - (left + right + _PAD) / width, height / total)
        )
        self.axes.set(xlim=(across.span.low, across.span.high), ylim=(up.span.low, up.span.high), autoscale_on=False)
        slant: dict[str, Any] = {"rotation": across.angle} | (
            {"ha": "right", "rotation_mode": "anchor"} if across.angle == _SLANT else {}
        )
        self.axes.set_xticks(across.places, across.labels, **slant)
        self.axes.set_yticks(up.places, up.labels)
        # Fixed positions spare matplotlib from measuring every tick again to place labels that we do not use.
        self.axes.xaxis.set_label_coords(0, 0)
        self.axes.yaxis.set_label_coords(0, 0)
        self.axes.set_title("", y=1)
        if up_name:
            middle = (below + height / 2) / total
            self.figure.text(
                1 / width, middle, "\n".join(up_name), rotation=90, va="center", ma="center", color=style.MUTED
            )

    def source(self) -> str:
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def draw_lines(axes: Axes, lines: Iterable[Sequence[Point]], **look: Any) -> None:
    """Many lines as one path, since the PDF engine's time grows with the number of elements."""
    points = [point for line in lines for point in (*line, (math.nan, math.nan))]
    axes.plot(*zip(*points, strict=True), **look)


def axis_name(name: str, short: str, height: float) -> list[str]:
    """The name in one or two lines beside an axis, or else the short one."""
    words = name.split(" ")
    splits = [[name], *([" ".join(words[:cut]), " ".join(words[cut:])] for cut in range(1, len(words)))]
    fitting = [lines for lines in splits if max(map(width_of, lines)) <= height + _PAD]
    return min(fitting, key=lambda lines: (len(lines), max(map(width_of, lines))), default=[short])
