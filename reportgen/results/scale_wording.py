"""How numbers on the explained scale are written: as amounts that add up, or for logs as factors that multiply."""

import math

from reportgen.results.numbers import magnitude, number

_FACTOR_DECIMALS = 3
_MOST_FACTOR_DECIMALS = 12


class Amounts:
    """For the prediction scale and for log-odds."""

    baseline = "baseline"
    contribution_name = "Contribution"

    def __init__(self, largest_contribution: float) -> None:
        # What is only the rounding error of the largest contribution is 0.
        self._negligible = 1e-12 * largest_contribution

    def shown(self, value: float) -> float:
        """A stored number as the reader sees it."""
        return value

    def contribution(self, value: float) -> str:
        return number(value if abs(value) > self._negligible else 0, signed=True)

    def size(self, value: float) -> str:
        """How far something moves, to follow "by"."""
        return number(abs(value))

    def short_size(self, value: float) -> str:
        """The same, for a table or a label."""
        return number(abs(value))

    def relation(self, difference: float) -> str:
        """How one level stands to another, between their names."""
        return f"{number(abs(difference))} {'above' if difference > 0 else 'below'}"

    def plus_minus(self, half_width: float) -> str:
        """Empty where an interval is no wider than rounding."""
        return f"±\u00a0{number(half_width, 2)}" if half_width > self._negligible else ""


class Factors(Amounts):
    """For the log scale, whose stored numbers are logarithms."""

    baseline = "base"
    contribution_name = "Relativity"

    def __init__(self, largest_contribution: float) -> None:
        super().__init__(largest_contribution)
        # One precision throughout, which gives the largest factor's distance from 1 at least two digits.
        self._decimals = min(max(_FACTOR_DECIMALS, 1 - magnitude(largest_contribution)), _MOST_FACTOR_DECIMALS)

    def factor(self, logarithm: float) -> str:
        value = math.exp(logarithm)
        return f"{value:.{self._decimals}f}" if 0.1 <= value < 100 else number(value)

    def shown(self, value: float) -> float:
        return math.exp(value)

    def contribution(self, value: float) -> str:
        return f"×\u00a0{self.factor(value)}"

    def size(self, value: float) -> str:
        return f"a factor of {self.factor(abs(value))}"

    def short_size(self, value: float) -> str:
        return self.contribution(abs(value))

    def relation(self, difference: float) -> str:
        return f"{self.factor(difference)} times"

    def plus_minus(self, half_width: float) -> str:
        if half_width <= self._negligible:
            return ""
        decimals = min(max(1 - magnitude(half_width), 1), _MOST_FACTOR_DECIMALS)
        return f"×/÷\u00a0{math.exp(half_width):.{decimals}f}"
