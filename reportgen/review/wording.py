"""The words for one report's features, values, predictions and estimates."""

import math
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, singledispatch
from typing import Self

from reportgen.core.numbers import aligned, listing, magnitude, number
from reportgen.schema.base import Comparison, Estimate, Value
from reportgen.schema.explanations import Explanation
from reportgen.schema.results import Results

Format = Callable[[float], str]

_MOST_DIGITS = 12
_PLURAL_UNITS = ("years", "months", "weeks", "days", "hours", "minutes", "seconds")


class Amounts:
    """Writes numbers of the explained scale. On the log scale they are stored as logarithms, and shown as factors."""

    def __init__(self, largest_contribution: float, *, in_factors: bool) -> None:
        self._largest_contribution, self.in_factors = largest_contribution, in_factors
        self.baseline, self.contribution_name = ("base", "Relativity") if in_factors else ("baseline", "Contribution")
        # What is only the rounding error of the largest contribution is 0.
        self._negligible = 1e-12 * largest_contribution
        # One precision throughout, which gives the largest factor's distance from 1 at least two digits.
        self._decimals = min(max(3, 1 - magnitude(largest_contribution)), _MOST_DIGITS)

    def shown(self, value: float) -> float:
        """A stored number as the reader sees it."""
        return math.exp(value) if self.in_factors else value

    def factor(self, logarithm: float) -> str:
        value = math.exp(logarithm)
        return f"{value:.{self._decimals}f}" if 0.1 <= value < 100 else number(value)

    def contribution(self, value: float) -> str:
        """With its sign, or as a factor."""
        if self.in_factors:
            return f"×\u00a0{self.factor(value)}"
        return number(value if abs(value) > self._negligible else 0, signed=True)

    def size(self, value: float) -> str:
        """How far something moves, to follow "by"."""
        return f"a factor of {self.factor(abs(value))}" if self.in_factors else number(abs(value))

    def short_size(self, value: float) -> str:
        """The same, for a table or a label."""
        return self.contribution(abs(value)) if self.in_factors else number(abs(value))

    def relation(self, difference: float) -> str:
        """How one level stands to another, between their names."""
        side = "above" if difference > 0 else "below"
        return f"{self.factor(difference)} times" if self.in_factors else f"{number(abs(difference))} {side}"

    def plus_minus(self, half_width: float) -> str:
        """Empty where an interval is no wider than rounding."""
        if half_width <= self._negligible:
            return ""
        if self.in_factors:
            return f"×/÷\u00a0{math.exp(half_width):.{min(max(1 - magnitude(half_width), 1), _MOST_DIGITS)}f}"
        return f"±\u00a0{number(half_width, 2)}"


def isolated(text: str) -> str:
    """Ends right-to-left text with a mark, so that the numbers after it keep their place in a sentence."""
    rightwards = not text.isascii() and any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in text)
    return text + "\u200e" if rightwards else text


def spaced(unit: str | None) -> str:
    """A unit as it follows a number."""
    return "" if not unit else unit if unit == "%" else f"\u00a0{unit}"


class Phrasing(Amounts):
    def __init__(self, results: Results) -> None:
        sizes = (abs(part.value) for explanation in results.main.values() for part in explanation.contributions)
        super().__init__(max(sizes, default=0.0), in_factors=results.output.scale == "log")
        self.results, data, decision = results, results.data, results.decision
        self.in_log_odds = results.output.scale == "log-odds"
        self.quantity = "log-odds" if self.in_log_odds else "prediction"
        self.adverse = isolated(decision.adverse_outcome) if decision else ""
        self.favourable = isolated(decision.favourable_outcome) if decision else ""
        # What a share of the data is a share of, and what the means are weighted by.
        self.weight_name = "rows" if data.weight is None else "exposure" if data.weight == data.exposure else "weight"
        self.weighting = "exposure" if data.weight == data.exposure else isolated(data.weight_label or "")
        self.weighted = f", weighted by {self.weighting}" if data.weight else ""

    def feature(self, name: str) -> str:
        """The label of a feature, or the name of a group or of any other column."""
        derived = (column for column in self.results.derived if column.name == name)
        known = self.results.feature_named.get(name) or next(derived, None)
        label = known.label if known else self.results.data.labels.get(name, name)
        return isolated(name if name in self.results.groups else label)

    def features(self, names: Iterable[str], most: int = 5) -> str:
        return listing(map(self.feature, names), most)

    def reason(self, player: str, instance: str) -> str:
        """A player as a principal reason: in the spec's own words, or else by its label.

        Those words tell of a value, so they do not hold where the instance has none, or only a special code.
        """
        results, values = self.results, self.results.instance_named[instance].values
        if player not in results.reason_wordings:
            return self.feature(player)
        if any(results.feature_named[name].stands_apart(values[name]) for name in results.members(player)):
            return self.setting(instance, player)
        return isolated(results.reason_wordings[player])

    def with_unit(self, name: str) -> str:
        known = self.results.feature_named.get(name)
        return self.feature(name) + (f" ({known.unit})" if known and known.unit else "")

    def instance(self, name: str) -> str:
        """A bare number would read as an amount in a sentence."""
        return f"id\u00a0{name}" if name.isdecimal() else isolated(name)

    def model(self, name: str) -> str:
        return isolated(self.results.model_named[name].label)

    def subject(self, comparison: Comparison) -> list[str]:
        """What stands beside a comparison's title: its instance, any model or class among several, and its samples."""
        results, kind, fields = self.results, comparison.compare, dict(comparison)
        if kind == "challenger":
            return [isolated(fields["sample"])] if fields["sample"] else []
        names = [isolated(fields["sample"] or "all the data")] if kind == "disparity" else []
        # A comparison of instances is about the others as much as the first.
        if comparison.instance and kind != "instances":
            names.append(self.instance(comparison.instance))
        if len(comparison.models) == 1 and len(results.models) > 1:
            names.append(self.model(comparison.models[0]))
        if not comparison.instance and comparison.output not in (None, results.output.explained):
            names.append(self.response_name(comparison.output))
        if kind == "performance":
            names += [isolated(sample) for sample in fields["samples"] if sample]
        return names

    def value(self, name: str, value: Value, *, unit: bool = True, digits: int = 7) -> str:
        known = self.results.feature_named.get(name)
        if value is None:
            return (known and known.missing_label) or "missing"
        if code := known and known.code_label(value):
            return isolated(code)
        if isinstance(value, bool | str):
            return isolated(str(value).lower() if isinstance(value, bool) else value)
        text = number(value, digits, trim=True)
        # A separator would make a year or a code read as an amount.
        text = text.replace(",", "") if known and (known.years or not known.ordered) else text
        named = known.unit if unit and known else None
        return text + spaced(named[:-1] if named in _PLURAL_UNITS and value == 1 else named)

    def exact_value(self, name: str, value: Value, *, unit: bool = True) -> str:
        """With enough digits that printing never moves it across the cutoff."""
        return self.value(name, value, unit=unit, digits=_MOST_DIGITS)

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
        resolution = self._largest_contribution * (abs(value) if self.in_factors else 1)
        digits = max(3, magnitude(value) - magnitude(resolution or value) + (2 if self.in_factors else 3))
        marks = [self.results.decision.cutoff] if self.results.decision else []
        marks += [1.0] if self.results.output.kind == "probability" else []
        for mark in marks:
            while digits < _MOST_DIGITS and value != mark and number(value, digits) == number(mark, digits):
                digits += 1
        return number(value, min(digits, _MOST_DIGITS))

    def level(self, value: float) -> str:
        """A prediction, a baseline or a point of a curve, from its stored value on the explained scale."""
        return self.prediction(self.shown(value))

    def contributions(self, values: Sequence[float], among: Explanation | None = None) -> list[str]:
        """With one precision, which the largest sets. `among` gives them the precision of that one's table."""
        if self.in_factors:
            return [self.contribution(value) for value in values]
        others = [part.value for part in among.contributions] if among else []
        rounding = self.results.rounding(among) if among else self._negligible
        column = [value if abs(value) > rounding else 0.0 for value in (*values, *others)]
        return aligned(column, signed=True)[: len(values)]

    def judged_on(self, link_scale: str | None) -> str:
        """A clause that names the scale of a judgement: the model's link's, or else the explained one."""
        scale = self.results.output.scale
        return f" on the {link_scale or scale} scale" if link_scale or scale != "prediction" else ""

    def cutoff_on_scale(self) -> float | None:
        if (decision := self.results.decision) is None:
            return None
        if self.in_log_odds:
            return math.log(decision.cutoff / (1 - decision.cutoff))
        return math.log(decision.cutoff) if self.in_factors else decision.cutoff


@singledispatch
def summarised(result: Comparison, say: Phrasing) -> Comparison:
    """A copy with its `summary`, the sentence on what to see. It may read any explanation or decision."""
    return result


def fixed(decimals: int, *, signed: bool = False) -> Format:
    return partial(Precision(decimals).text, signed=signed)


def column_format(values: Iterable[float], *, signed: bool = False, resolving: float = 0.0) -> Format:
    """One precision for a column: three digits of its largest number, and two of `resolving`."""
    decimals = 2 - magnitude(max(map(abs, values), default=0.0))
    if resolving:
        decimals = max(decimals, min(1 - magnitude(resolving), decimals + 3))
    return partial(number, signed=signed) if decimals > 8 else fixed(max(decimals, 0), signed=signed)


def gap_format(values: Iterable[float], say: Phrasing) -> Format:
    """For gaps and their parts, which on the log scale are factors."""
    return say.contribution if say.in_factors else column_format(values, signed=True)


def rate(share: float) -> str:
    """Never 0.0% or 100.0% unless exactly so."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def interval(estimate: Estimate, text: Format) -> str:
    return f"{text(estimate.low)} to {text(estimate.high)}"


def beside_limit(estimate: Estimate, limit: float, decimals: int) -> str:
    """A check's figure with its interval, with enough decimals to show on which side of the limit each lies."""
    precision = Precision(decimals).apart_from(limit, [estimate.value, estimate.low, estimate.high])
    return f"{precision.text(estimate.value)} (95% interval {precision.interval(estimate)})"


def auc_text(auc: Estimate) -> str:
    return f"{auc.value:.2f} (95% interval {interval(auc, fixed(2))}), where 0.5 is chance and 1 is certainty"


def exact_text(value: float, digits: int = _MOST_DIGITS) -> str:
    """A number from the spec, as it was written."""
    return number(value, digits, trim=True)


@dataclass(frozen=True)
class Precision:
    decimals: int

    @classmethod
    def of(cls, column: Iterable[Estimate | float]) -> Self:
        """Three digits of the largest number, and up to two more if the narrowest interval would not show."""
        entries = list(column)
        largest = max((abs(entry.value if isinstance(entry, Estimate) else entry) for entry in entries), default=0)
        decimals = 2 - magnitude(largest)
        widths = [entry.high - entry.low for entry in entries if isinstance(entry, Estimate)]
        if narrowest := min(filter(None, widths), default=0):
            decimals = min(max(decimals, -magnitude(narrowest / 2)), decimals + 2)
        return cls(min(max(decimals, 0), _MOST_DIGITS))

    def apart_from(self, limit: float, values: Iterable[float]) -> "Precision":
        """With enough decimals that each value is printed on its own side of the limit."""
        decimals = self.decimals
        for value in values:
            while decimals < _MOST_DIGITS and value != limit and round(value, decimals) == round(limit, decimals):
                decimals += 1
        return Precision(decimals)

    def text(self, value: float, *, signed: bool = False) -> str:
        if not round(value, self.decimals):
            return f"{0:.{self.decimals}f}"
        return f"{value:{'+' if signed else ''},.{self.decimals}f}".replace("-", "−")

    def interval(self, estimate: Estimate, *, signed: bool = False) -> str:
        return interval(estimate, partial(self.text, signed=signed))

    def with_interval(self, estimate: Estimate, *, signed: bool = False) -> str:
        return f"{self.text(estimate.value, signed=signed)} ({self.interval(estimate, signed=signed)})"


def with_interval(estimate: Estimate, *, signed: bool = False) -> str:
    """For a sentence, with enough decimals to see on which side of 0 a signed interval ends."""
    precision = Precision.of([estimate, estimate.low, estimate.high])
    if signed and not estimate.covers(0):
        precision = precision.apart_from(0, [estimate.low, estimate.high])
    return precision.with_interval(estimate, signed=signed)
