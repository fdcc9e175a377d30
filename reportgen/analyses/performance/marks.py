"""The marks that stand in the rows of a table: estimates with their intervals, and predictions beside them."""

from collections.abc import Sequence

from markupsafe import Markup

from reportgen.render import style
from reportgen.render.geometry import Span
from reportgen.results.estimates import Estimate

_WIDTH, _HEIGHT = 150, 16
_MIDDLE = _HEIGHT / 2
_MARGIN = 6


def _svg(width: int, shapes: Sequence[str]) -> Markup:
    frame = Markup('<svg viewBox="0 0 {} {}" aria-hidden="true">{}</svg>')
    return frame.format(width, _HEIGHT, Markup("".join(shapes)))


def _line(steps: str, colour: str, width: float) -> str:
    return f'<path d="{steps}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def _actual(x: float) -> str:
    return f'<circle cx="{x:.1f}" cy="{_MIDDLE}" r="2.4" fill="{style.INK}"/>'


def _prediction(x: float, position: int) -> str:
    """An upright stroke for the first model, and a hollow diamond for the second."""
    if position == 0:
        return _line(f"M{x:.1f} 2V{_HEIGHT - 2}", style.ACCENT, 1.5)
    return _line(f"M{x:.1f} {_MIDDLE - 5}l4.5 5l-4.5 5l-4.5 -5z", style.PENS[1].colour, 1.3)


def actual_key() -> Markup:
    return _svg(12, [_actual(6)])


def prediction_key(position: int) -> Markup:
    return _svg(12, [_prediction(6, position)])


def actual_and_predicted(span: Span, actual: Estimate, predictions: Sequence[float]) -> Markup:
    """For one or two predictions. An interval that passes the span is cut at the edge."""

    def place(value: float) -> float:
        return min(max(span.place(value, _MARGIN, _WIDTH - _MARGIN), 0), _WIDTH)

    shapes = [_line(f"M{place(actual.low):.1f} {_MIDDLE}H{place(actual.high):.1f}", style.DATA, 4)]
    shapes += [_prediction(place(value), position) for position, value in enumerate(predictions)]
    return _svg(_WIDTH, [*shapes, _actual(place(actual.value))])


def bar(span: Span, estimate: Estimate) -> Markup:
    """From 0 to the value, with its interval below."""
    zero, end, low, high = (
        span.place(value, _MARGIN, _WIDTH - _MARGIN) for value in (0, estimate.value, estimate.low, estimate.high)
    )
    return _svg(
        _WIDTH,
        [
            _line(f"M{zero:.1f} 0V{_HEIGHT}", style.IMPLAUSIBLE, 0.6),
            _line(f"M{zero:.1f} 7H{end:.1f}", style.RAISES if estimate.value > 0 else style.LOWERS, 8),
            _line(f"M{low:.1f} 13.5H{high:.1f}", style.INK, 0.9),
        ],
    )
