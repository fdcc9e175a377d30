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
        self.ordered = feature.ordered
        distinct = list(dict.fromkeys(values))
        known = [value for value in distinct if value is not None]
        if not feature.ordered or not known:
            self.ordered = False
            levels = [*known, *([None] if None in distinct else [])]
            names = [say.value(feature.name, level, unit=False) for level in levels]
            self._places = {level: float(place) for place, level in enumerate(levels)}
            self.ticks = labels.down(names, _LEVEL_ROOM) if upright else labels.across(names, length)
            return
        self._places = {value: position(value) for value in known}
        span = Span.of(self._places.values())
        most = max(3, int(length / (_TICK_ROOM / 2 if upright else _TICK_ROOM)))
        if feature.kind == "date":
            self.ticks = date_ticks(span.padded(0.02), most)
        else:
            self.ticks = number_ticks(span.padded(0.02), most, whole=feature.kind == "whole", years=feature.years)
        if None in distinct:
            room = 12 if upright else width_of("missing") / 2 + max(map(width_of, self.ticks.labels), default=0) / 2 + 4
            self._places[None] = apart = span.high + span.size * room / (length - room - 10)
            wider = Span(self.ticks.span.low, apart + span.size * 0.05)
            self.ticks = Ticks(wider, [*self.ticks.places, apart], [*self.ticks.labels, "missing"])

    def place(self, value: Value) -> float:
        return self._places[value]

    def places(self, values: Sequence[Value]) -> list[float]:
        return [self._places[value] for value in values]


def prediction_name(say: Phrasing, output: str | None, height: float) -> list[str]:
    described = say.results.output
    short = (
        "Log-odds"
        if described.scale == "log-odds"
        else {"value": "Prediction"}.get(described.kind, described.kind.capitalize())
    )
    return axis_name(say.scale_name(output), short, height)
