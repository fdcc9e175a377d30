"""Ticks for an axis of stored logarithms, labelled with the round numbers that they stand for."""

import math

from reportgen.render.figures.canvas import Ticks, number_ticks
from reportgen.render.geometry import Span
from reportgen.results.numbers import number
from reportgen.results.phrasing import Phrasing

_NARROW = math.log(3)  # below this ratio of the ends, evenly spaced numbers are nearly evenly spaced logs
_MANTISSAS = ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))


def scale_ticks(span: Span, most: int, say: Phrasing) -> Ticks:
    """For predictions or contributions on the explained scale."""
    return log_ticks(span, most) if say.in_factors else number_ticks(span, most)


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
