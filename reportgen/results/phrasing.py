"""The words for one report's features, values and predictions."""

import math
import unicodedata
from collections.abc import Iterable

from reportgen.results.base import Value
from reportgen.results.explanations import Contribution
from reportgen.results.numbers import listing, magnitude, number
from reportgen.results.report import Results

_MOST_DIGITS = 12
_PLURAL_UNITS = ("years", "months", "weeks", "days", "hours", "minutes", "seconds")


def isolated(text: str) -> str:
    """Ends right-to-left text with a mark, so that the numbers after it keep their place in a sentence."""
    rightwards = not text.isascii() and any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in text)
    return text + "\u200e" if rightwards else text


def spaced(unit: str | None) -> str:
    """A unit as it follows a number."""
    return "" if not unit else unit if unit == "%" else f"\u00a0{unit}"


class Phrasing:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.quantity = "log-odds" if results.output.scale == "log-odds" else "prediction"
        self.on_link_scale = results.output.scale != "prediction"
        sizes = (abs(part.value) for explanation in results.main.values() for part in explanation.contributions)
        self._largest_contribution = max(sizes, default=0.0)

    def feature(self, name: str) -> str:
        """The label of a feature, or the name of a group or of any other column."""
        known = self.results.feature_named.get(name)
        return isolated(known.label if known and name not in self.results.groups else name)

    def features(self, names: Iterable[str], most: int = 5) -> str:
        return listing(map(self.feature, names), most)

    def reason(self, player: str) -> str:
        """A player as a principal reason: in the spec's own words, or else by its label."""
        wording = self.results.reason_wordings.get(player)
        return isolated(wording) if wording else self.feature(player)

    def with_unit(self, name: str) -> str:
        known = self.results.feature_named.get(name)
        return self.feature(name) + (f" ({known.unit})" if known and known.unit else "")

    def instance(self, name: str) -> str:
        """A bare number would read as an amount in a sentence."""
        return f"id\u00a0{name}" if name.isdecimal() else isolated(name)

    def model(self, name: str) -> str:
        return isolated(self.results.model_named[name].label)

    def value(self, name: str, value: Value, *, unit: bool = True, digits: int = 7) -> str:
        known = self.results.feature_named.get(name)
        if value is None:
            return (known and known.missing_label) or "missing"
        if isinstance(value, bool | str):
            return isolated(str(value).lower() if isinstance(value, bool) else value)
        text = number(value, digits, trim=True)
        # A separator would make a year or a code read as an amount.
        text = text.replace(",", "") if known and (known.years or not known.ordered) else text
        named = known.unit if unit and known else None
        return text + spaced(named[:-1] if named in _PLURAL_UNITS and value == 1 else named)

    def setting(self, instance: str, player: str) -> str:
        """A player with the instance's values, such as "Income (90 EUR)"."""
        values = self.results.instance_named[instance].values
        if player in self.results.groups:
            parts = (f"{self.feature(name)} {self.value(name, values[name])}" for name in self.results.groups[player])
            return f"{self.feature(player)} ({listing(parts, 3)})"
        return f"{self.feature(player)} ({self.value(player, values[player])})"

    def response_name(self, output: str | None) -> str:
        """What the model itself returns; `output` is None where several classes are meant."""
        described = self.results.output
        if described.label and output is not None and output == described.explained:
            return described.label
        if described.kind == "value":
            target = self.results.data.target
            return f"Predicted {target}" if target else "Prediction"
        noun = described.kind.capitalize()
        if output is None:
            return noun
        return f"{noun} of {isolated(output)}" if len(output) > 1 else f"{noun} of class {output}"

    def scale_name(self, output: str | None) -> str:
        """What contributions and profiles are measured in."""
        name, described = self.response_name(output), self.results.output
        if described.scale == "log-odds":
            return f"{name}, as log-odds"
        return f"{name} ({described.unit})" if described.unit else name

    def prediction(self, value: float) -> str:
        """With enough digits to show the contributions' size, and never rounded onto the cutoff or to 1."""
        digits = max(3, magnitude(value) - magnitude(self._largest_contribution or value) + 3)
        marks = [self.results.decision.cutoff] if self.results.decision else []
        marks += [1.0] if self.results.output.kind == "probability" else []
        for mark in marks:
            while digits < _MOST_DIGITS and value != mark and number(value, digits) == number(mark, digits):
                digits += 1
        return number(value, min(digits, _MOST_DIGITS))

    def contribution(self, value: float) -> str:
        """With its sign; what is only the rounding error of a larger one is 0."""
        return number(value if abs(value) > 1e-12 * self._largest_contribution else 0, signed=True)

    def interval(self, contribution: Contribution) -> str:
        return self.plus_minus(contribution.half_width)

    def plus_minus(self, half_width: float) -> str:
        """Empty where an interval is no wider than rounding."""
        return f"±\u00a0{number(half_width, 2)}" if half_width > 1e-12 * self._largest_contribution else ""

    def cutoff_on_scale(self) -> float | None:
        decision = self.results.decision
        if decision is None:
            return None
        odds = self.results.output.scale == "log-odds"
        return math.log(decision.cutoff / (1 - decision.cutoff)) if odds else decision.cutoff
