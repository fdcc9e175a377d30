"""Stored curves and contributions as the numbers that a figure shows."""

from collections.abc import Iterable, Iterator

from reportgen.results.explanations import Contribution, Explanation
from reportgen.results.phrasing import Phrasing
from reportgen.results.plotted import Plotted, bounded
from reportgen.results.profiles import Curve, Line


def line_numbers(line: Line, quantity: str, series: str, say: Phrasing, origin: float = 0.0) -> Iterator[Plotted]:
    """`origin` is taken from every point, on the explained scale."""
    lows, highs = (line.low, line.high) if isinstance(line, Curve) else (None, None)
    for point, (at, prediction) in enumerate(zip(line.grid, line.predictions, strict=True)):
        yield Plotted(
            quantity=quantity,
            series=series,
            feature=line.feature,
            at=at,
            value=say.scale.shown(prediction - origin),
            low=say.scale.shown(lows[point] - origin) if lows else None,
            high=say.scale.shown(highs[point] - origin) if highs else None,
            plausible=line.plausible[point],
        )


def contribution_numbers(parts: Iterable[Contribution], quantity: str, series: str, say: Phrasing) -> Iterator[Plotted]:
    for part in parts:
        yield Plotted(quantity=quantity, series=series, feature=part.feature, **bounded(part, say.scale.shown))


def explanation_numbers(explanation: Explanation, say: Phrasing) -> Iterator[Plotted]:
    """Of an instance's table, for every feature."""
    yield Plotted(quantity=say.scale.baseline.capitalize(), value=say.scale.shown(explanation.baseline))
    yield from contribution_numbers(explanation.ranked(), say.scale.contribution_name, "", say)
    yield Plotted(quantity="Prediction", value=say.scale.shown(explanation.prediction))
    for profile in say.results.profiles_of[explanation.model, explanation.instance].values():
        yield from line_numbers(profile, "Profile", "", say)
