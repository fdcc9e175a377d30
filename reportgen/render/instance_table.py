"""The table on an instance's page, for one model: a row for each feature, with its bar and its profile."""

import math
from dataclasses import dataclass, field
from itertools import accumulate

from markupsafe import Markup

from reportgen.render import instance_text, sparklines
from reportgen.render.geometry import Span
from reportgen.render.level_note import level_note
from reportgen.render.level_order import LevelRanks, level_order
from reportgen.results.base import Value
from reportgen.results.data import Feature
from reportgen.results.explanations import Contribution, Explanation
from reportgen.results.numbers import counted, magnitude, number, percent, to_place
from reportgen.results.phrasing import Phrasing
from reportgen.results.profiles import Profile
from reportgen.stats.intervals import t_95

_END_LABEL_LENGTH = 13
_LISTED_POINTS = 12


@dataclass
class Row:
    label: str
    value: str = ""
    member: bool = False  # of the group in the row above
    histogram: Markup = field(default_factory=Markup)
    feature: str | None = None  # None for a group and for the remainder
    standing: str = ""
    bar: Markup = field(default_factory=Markup)
    contribution: str = ""
    interval: str = ""
    profile: Markup = field(default_factory=Markup)
    ends: tuple[str, str] = ("", "")
    missing_point: bool = False  # stands past the end of the line
    # The last column, which an analysis fills.
    flip: str = ""
    flip_note: str = ""
    flipped: bool = False
    only_implausible: bool = False


class InstanceTable:
    def __init__(self, explanation: Explanation, say: Phrasing, level_ranks: LevelRanks, top: int) -> None:
        """The `top` largest contributions get a row each."""
        results = say.results
        self.explanation, self._say, self._level_ranks = explanation, say, level_ranks
        self._instance = results.instance_named[explanation.instance]
        self._cutoff = say.cutoff_on_scale()
        marks = [] if self._cutoff is None else [self._cutoff]

        shown, rest = self._split_contributions(top)
        names = [name for part in shown for name in results.members(part.feature)]
        self.hidden_features = [name for part in rest for name in results.members(part.feature)]

        profiles = results.profiles_of[explanation.model, explanation.instance]
        self._profiles = {name: profiles[name] for name in names if name in profiles}
        self._heights = Span.of([*marks, *(value for line in self._profiles.values() for value in line.predictions)])

        remainder = sum(part.value for part in rest)
        running = list(accumulate((part.value for part in shown), initial=explanation.baseline))
        extent = [*marks, *running, running[-1] + remainder, explanation.prediction]
        for end, part in zip(running[1:], shown, strict=True):
            extent += [end - part.half_width, end + part.half_width]
        self._widths = Span.of(extent)

        self.rows = [row for start, part in zip(running, shown, strict=False) for row in self._player_rows(part, start)]
        if rest:
            bar = self._bar(running[-1], remainder, 0)
            self.rows.append(Row(counted(len(rest), "other feature"), bar=bar))
        self._align([*(part.value for part in shown), *([remainder] if rest else [])])
        self.baseline_mark = sparklines.total(self._widths, explanation.baseline, self._cutoff)
        self.prediction_mark = sparklines.total(self._widths, explanation.prediction, self._cutoff)
        self.baseline_interval = say.plus_minus(self._half_width(explanation.baseline_error))
        self.base_remark = self._base_remark()
        self.has_profiles = bool(self._profiles)
        self.level_note = level_note(self._profiles, say)
        self.unjudged = any(None in line.plausible for line in self._profiles.values())
        self.height_range = self._height_range()
        self.sentence = instance_text.lead_sentence(explanation, say)
        self.total = (
            instance_text.product_text(explanation, shown, say)
            if say.in_factors
            else instance_text.sum_text(explanation, say)
        )
        self.reasons = instance_text.principal_reasons(explanation, say)
        self.other_flips: list[str] = []  # for the hidden features

    def _align(self, values: list[float]) -> None:
        texts = self._say.contributions(values, among=self.explanation)
        for row, text in zip((row for row in self.rows if not row.member), texts, strict=True):
            row.contribution = text

    def _split_contributions(self, top: int) -> tuple[list[Contribution], list[Contribution]]:
        """Those that get a row each, and those that share one. A principal reason always gets its own."""
        shown, rest = [], []
        for position, part in enumerate(self.explanation.ranked()):
            if position < top or part.feature in self.explanation.reasons:
                shown.append(part)
            else:
                rest.append(part)
        return shown, rest

    def _height_range(self) -> str:
        """The ends of the profiles' axis; on the log scale, as relativities to the prediction."""
        low, high = self._heights.low, self._heights.high
        if self._say.in_factors:
            return " to ".join(self._say.contribution(end - self.explanation.prediction) for end in (low, high))
        place = magnitude(self._heights.size) - 2
        return f"{to_place(low, place)} to {to_place(high, place)}"

    def _half_width(self, error: float) -> float:
        """Of the 95% interval of a mean over the background, by Student's t like those of the contributions."""
        if not error:
            return 0.0
        rows = self._say.results.references[self.explanation.reference].rows_used(self.explanation.model)
        return float(t_95(rows - 1)) * error

    def _base_remark(self) -> str:
        explanation, say = self.explanation, self._say
        if explanation.mean_response is None or say.results.references[explanation.reference].rows == 1:
            return ""
        mean = say.prediction(explanation.mean_response)
        if explanation.mean_response_error:
            mean += f" ±\u00a0{number(self._half_width(explanation.mean_response_error), 2)}"
        weighted = f", weighted by {say.weighting}," if say.results.data.weight else ""
        return f"The base is a geometric mean; the ordinary mean prediction{weighted} is {mean}."

    def _bar(self, start: float, length: float, half_width: float) -> Markup:
        return sparklines.step(self._widths, start, start + length, half_width, self._cutoff)

    def _player_rows(self, part: Contribution, start: float) -> list[Row]:
        members = self._say.results.groups.get(part.feature, [])
        row = Row(part.feature, "as a group") if members else self._feature_row(part.feature)
        row.bar = self._bar(start, part.value, part.half_width)
        row.interval = self._say.interval(part)
        return [row, *(self._feature_row(name, member=True) for name in members)]

    def _feature_row(self, name: str, *, member: bool = False) -> Row:
        say = self._say
        feature, value = say.results.feature_named[name], self._instance.values[name]
        row = Row(feature.label, say.value(name, value), member, sparklines.histogram(feature, value), name)
        row.standing = self._place_in_data(feature, value)
        profile = self._profiles.get(name)
        if profile:
            low, high = say.level(min(profile.predictions)), say.level(max(profile.predictions))
            description = f"As {feature.label} varies, the prediction runs between {low} and {high}."
            order = list(range(len(profile.grid))) if feature.ordered else level_order(profile, self._level_ranks)
            row.profile = sparklines.profile_line(
                profile,
                feature,
                order,
                self._heights,
                self._cutoff,
                description=description,
                values_text=self._values_text(feature, profile, order),
            )
            row.ends = self._ends(feature, profile, order)
            row.missing_point = feature.ordered and None in profile.grid
        return row

    def _place_in_data(self, feature: Feature, value: Value) -> str:
        share = self._instance.standing[feature.name]
        if value is None:
            return f"{percent(self._say.results.missing_share(feature.name))} missing"
        if share is None or not feature.ordered:
            return f"{percent(share or 0)} of {self._say.weight_name}"
        # A row of weight 0 can lie beyond all the weight, and still within the rows.
        if share in (0, 1) and self._say.results.data.weight is None:
            return "above all rows" if share else "below all rows"
        return f"percentile {min(max(round(100 * share), 1), 99)}"

    def _values_text(self, feature: Feature, profile: Profile, order: list[int]) -> str:
        """Every level, or a number's points at even steps, with the ends and the instance's own."""
        step = math.ceil(len(order) / _LISTED_POINTS) if feature.ordered else 1
        last_points = order[-2:] if None in profile.grid else order[-1:]
        kept = {*order[::step], *last_points, profile.own}
        lines = []
        for point in (point for point in order if point in kept):
            value = self._say.value(feature.name, profile.grid[point])
            remark = " (implausible)" if profile.plausible[point] is False else ""
            if point == profile.own:
                remark = " (this case)"
            lines.append(f"{value}: {self._say.level(profile.predictions[point])}{remark}")
        return "\n".join(lines)

    def _ends(self, feature: Feature, profile: Profile, order: list[int]) -> tuple[str, str]:
        values: list[Value] = [value for value in profile.grid if value is not None]
        if not feature.ordered:
            values = [profile.grid[point] for point in order]
        if len(values) < 2:
            return "", ""
        first, last = (self._say.value(feature.name, value, unit=False, digits=3) for value in (values[0], values[-1]))
        if not feature.ordered and len(first + last) > 2 * _END_LABEL_LENGTH:
            return counted(len(values), "level"), ""
        return first, last
