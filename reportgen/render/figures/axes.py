"""The axes that stand for a feature and for the prediction."""

from collections.abc import Iterable, Sequence

from reportgen.render.figures.canvas import Labels, Ticks, axis_name, date_ticks, number_ticks, width_of
from reportgen.render.geometry import Span, position
from reportgen.results.base import Value
from reportgen.results.data import Feature
from reportgen.results.phrasing import Phrasing

_TICK_ROOM = 42.0
_LEVEL_ROOM = 70.0


class FeatureAxis:
    """Places a feature's values along `length` points. A missing value stands apart, past the end."""

    def __init__(
        self,
        feature: Feature,
        values: Iterable[Value],
        length: float,
        say: Phrasing,
        labels: Labels,
        *,
        upright: bool = False,
    ) -> None:
        distinct = list(dict.fromkeys(values))
        known = [value for value in distinct if value is not None]
        has_missing = None in distinct
        self.ordered = feature.ordered and bool(known)
        if not self.ordered:
            levels = [*known, None] if has_missing else known
            names = [say.value(feature.name, level, unit=False) for level in levels]
            self._places = {level: float(place) for place, level in enumerate(levels)}
            self.ticks = labels.down(names, _LEVEL_ROOM) if upright else labels.across(names, length)
            return
        self._places = {value: position(value) for value in known}
        span = Span.of(self._places.values())
        self.ticks = _ordered_ticks(feature, span.padded(0.02), length, upright=upright)
        if has_missing:
            self._add_missing(span, length, upright=upright)

    def _add_missing(self, known: Span, length: float, *, upright: bool) -> None:
        """Far enough past the known values that its label clears the last tick's."""
        ticks = self.ticks
        room = 12 if upright else width_of("missing") / 2 + max(map(width_of, ticks.labels), default=0) / 2 + 4
        place = known.high + known.size * room / (length - room - 10)
        self._places[None] = place
        wider = Span(ticks.span.low, place + known.size * 0.05)
        self.ticks = Ticks(wider, [*ticks.places, place], [*ticks.labels, "missing"])

    def place(self, value: Value) -> float:
        return self._places[value]

    def places(self, values: Sequence[Value]) -> list[float]:
        return [self._places[value] for value in values]


def _ordered_ticks(feature: Feature, span: Span, length: float, *, upright: bool) -> Ticks:
    if feature.kind == "date":
        return date_ticks(span, length, upright=upright)
    room = _TICK_ROOM / 2 if upright else _TICK_ROOM
    return number_ticks(span, max(3, int(length / room)), whole=feature.kind == "whole", years=feature.years)


def prediction_name(say: Phrasing, output: str | None, height: float) -> list[str]:
    described = say.results.output
    if described.scale == "log-odds":
        short = "Log-odds"
    elif described.kind == "value":
        short = "Prediction"
    else:
        short = described.kind.capitalize()
    return axis_name(say.scale_name(output), short, height)
