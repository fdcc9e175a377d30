"""What an instance's page shows for one model: a sentence, the reasons, and a row for each feature."""

from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

from markupsafe import Markup

from reportgen.render import sparklines
from reportgen.render.geometry import Span
from reportgen.results.bounds import t_95
from reportgen.results.numbers import counted, magnitude, number, percent, to_place
from reportgen.results.phrasing import Phrasing, spaced
from reportgen.results.records import Contribution, Explanation, Feature, Flip, Profile, Value

_END_LABEL_LENGTH = 13
# In rows of the table, leaving room for the heading and the footnotes.
_HALF_PAGE_ROWS = 7
_PAGE_ROWS = 18
_MOST_GROWTH = 0.9


@dataclass
class Row:
    label: str
    value: str = ""
    member: bool = False  # of the group in the row above
    histogram: Markup = field(default_factory=Markup)
    standing: str = ""
    bar: Markup = field(default_factory=Markup)
    contribution: str = ""
    interval: str = ""
    profile: Markup = field(default_factory=Markup)
    ends: tuple[str, str] = ("", "")
    missing_point: bool = False  # stands past the end of the line
    flip: str = ""
    flipped: bool = False
    only_implausible: bool = False


@dataclass(frozen=True)
class Reason:
    text: str
    contribution: str
    remarks: list[str]


def _extra_height(rows: int, other_rows: float) -> int:
    """An instance that is too long to share its page spreads over it, with taller profiles."""
    if rows + other_rows <= _HALF_PAGE_ROWS:
        return 0
    spare = (_PAGE_ROWS - rows - other_rows) / rows
    return round(sparklines.WATERFALL[1] * min(max(spare, 0), _MOST_GROWTH))


class InstanceTable:
    def __init__(
        self, explanation: Explanation, say: Phrasing, flips: dict[str, Flip], remarks: int | None = None
    ) -> None:
        """`remarks` is how many caveats follow a table that heads a page, and None for any other."""
        results = say.results
        self.explanation, self._say, self._flips = explanation, say, flips
        self._instance = results.instance_named[explanation.instance]
        self._cutoff = say.cutoff_on_scale()
        self._rounding = results.rounding(explanation)
        ranked = explanation.ranked()
        top = [
            part
            for place, part in enumerate(ranked)
            if place < results.layout.top or part.feature in explanation.reasons
        ]
        self._rest = [part for part in ranked[results.layout.top :] if part.feature not in explanation.reasons]
        names = [name for part in top for name in results.members(part.feature)]
        rows = len(names) + sum(part.feature in results.groups for part in top) + bool(self._rest)
        self._extra = 0 if remarks is None else _extra_height(rows, 2 * bool(results.decision) + 1.2 * remarks)
        profiles = results.profiles_of[explanation.model, explanation.instance]
        self._profiles = {name: profiles[name] for name in names if name in profiles}
        marks = [] if self._cutoff is None else [self._cutoff]
        self._heights = Span.of([*marks, *(value for line in self._profiles.values() for value in line.predictions)])

        steps = [*(part.value for part in top), *([sum(part.value for part in self._rest)] if self._rest else [])]
        running = list(accumulate(steps, initial=explanation.baseline))
        whiskers = [
            end + side * part.half_width for end, part in zip(running[1:], top, strict=False) for side in (-1, 1)
        ]
        self._widths = Span.of([*marks, *running, *whiskers, explanation.prediction])
        self.rows = [row for start, part in zip(running, top, strict=False) for row in self._player_rows(part, start)]
        if self._rest:
            bar = sparklines.step(self._widths, running[-2], running[-1], 0, self._cutoff, self._extra)
            self.rows.append(
                Row(counted(len(self._rest), "other feature"), bar=bar, contribution=say.contribution(steps[-1]))
            )
        self.baseline_mark = sparklines.total(self._widths, explanation.baseline, self._cutoff)
        self.prediction_mark = sparklines.total(self._widths, explanation.prediction, self._cutoff)
        self.baseline_interval = say.plus_minus(self._baseline_reach())
        self.has_profiles = bool(self._profiles)
        self.unjudged = any(flag is None for line in self._profiles.values() for flag in line.plausible)
        place = magnitude(self._heights.size) - 2
        self.height_range = " to ".join(to_place(end, place) for end in (self._heights.low, self._heights.high))

    def _baseline_reach(self) -> float:
        """Half the width of its 95% interval, by Student's t like those of the contributions."""
        if not self.explanation.baseline_error:
            return 0.0
        rows = len(self._say.results.references[self.explanation.reference].background)
        return float(t_95(rows - 1)) * self.explanation.baseline_error

    def _player_rows(self, part: Contribution, start: float) -> list[Row]:
        members = self._say.results.groups.get(part.feature)
        row = Row(part.feature, "as a group") if members else self._feature_row(part.feature)
        row.bar = sparklines.step(self._widths, start, start + part.value, part.half_width, self._cutoff, self._extra)
        row.contribution, row.interval = self._say.contribution(part.value), self._say.interval(part)
        return [row, *(self._feature_row(name, member=True) for name in members or ())]

    def _feature_row(self, name: str, *, member: bool = False) -> Row:
        say, feature, value = self._say, self._say.results.feature_named[name], self._instance.values[name]
        row = Row(feature.label, say.value(name, value), member, sparklines.histogram(feature, value))
        row.standing = self._standing(feature, value)
        if profile := self._profiles.get(name):
            low, high = (say.prediction(extreme(profile.predictions)) for extreme in (min, max))
            description = f"As {feature.label} varies, the prediction runs between {low} and {high}."
            row.profile = sparklines.profile_line(
                profile, feature, self._heights, self._cutoff, description, self._extra
            )
            row.ends = self._ends(feature, profile)
            row.missing_point = feature.ordered and None in profile.grid
        if say.results.decision:
            flip = self._flips.get(name)
            row.only_implausible = bool(flip and flip.only_implausible)
            row.flipped = bool(flip and flip.value is not None)
            row.flip = (
                "not varied"
                if flip is None
                else say.value(name, flip.value, digits=12)
                if row.flipped
                else "none found"
            )
        return row

    def _standing(self, feature: Feature, value: Value) -> str:
        share = self._instance.standing[feature.name]
        if value is None:
            return f"{percent(feature.missing / self._say.results.data.rows)} missing"
        if share is None or not feature.ordered:
            return f"{percent(share or 0)} of rows"
        if share in (0, 1):
            return "above all rows" if share else "below all rows"
        return f"percentile {min(max(round(100 * share), 1), 99)}"

    def _ends(self, feature: Feature, profile: Profile) -> tuple[str, str]:
        values: list[Value] = [value for value in profile.grid if value is not None]
        if not feature.ordered:
            values = [profile.grid[point] for point in sparklines.level_order(profile)]
        if len(values) < 2:
            return "", ""
        first, last = (self._say.value(feature.name, value, unit=False, digits=3) for value in (values[0], values[-1]))
        if not feature.ordered and len(first + last) > 2 * _END_LABEL_LENGTH:
            return counted(len(values), "level"), ""
        return first, last

    @property
    def sentence(self) -> str:
        say, one = self._say, self.explanation
        gap = one.prediction - one.baseline
        relation = (
            f"{number(abs(gap))} {'above' if gap > 0 else 'below'}" if abs(gap) > self._rounding else "level with"
        )
        unit = spaced(say.results.output.unit)
        odds = f", or {say.prediction(one.prediction)} as log-odds" if say.results.output.scale == "log-odds" else ""
        text = (
            f"{say.response_name(one.output)}: {say.prediction(one.response)}{unit}{odds}. That is {relation} the "
            f"baseline of {say.prediction(one.baseline)}."
        )
        if one.decision:
            return text
        moving = [part for part in one.ranked() if abs(part.value) > self._rounding]
        clauses = []
        for verb, sign in sorted((("raises", 1), ("lowers", -1)), key=lambda way: -way[1] * gap):
            if side := [part for part in moving if sign * part.value > 0]:
                most = "" if any(one.tied(side[0].feature, other.feature) for other in side[1:]) else " most,"
                clauses.append(
                    f"{say.setting(one.instance, side[0].feature)} {verb} it{most} by {number(abs(side[0].value))}"
                )
        return f"{text} {'; '.join(clauses) or 'No feature contributes'}."

    @property
    def total(self) -> str:
        """The sum, with every term rounded at one decimal place so that it can be checked by hand."""
        one = self.explanation
        sampled, size = one.method == "monte-carlo", max(abs(part.value) for part in one.contributions)
        # Else it is the model's rounding, which shows only in the log-odds of a float32 probability near 1.
        gap = [one.residual] if abs(one.residual) > max(self._rounding, 0 if sampled else size / 1_000) else []
        contributions = one.prediction - one.baseline - sum(gap)
        largest = max(abs(one.baseline), abs(one.prediction), abs(contributions))
        place = magnitude(size or largest) - 2
        place = max(min(place, 0) if largest < 1e9 else place, magnitude(largest) - 11)

        terms = [
            ("contributions", contributions),
            *(("sampling gap" if sampled else "the model’s rounding", value) for value in gap),
        ]
        # Rounded terms can miss the rounded sum by one; a further digit or two nearly always mends that.
        for finer in range(place, place - 5, -1):
            parts = sum(round(value / 10**finer) for value in (one.baseline, contributions, *gap))
            onto_cutoff = one.prediction != self._cutoff == round(one.prediction, -finer)
            if parts == round(one.prediction / 10**finer) and not onto_cutoff:
                place = finer
                break

        shown = partial(to_place, place=place)
        added = "".join(f" + {name} {f'({shown(value)})' if value < 0 else shown(value)}" for name, value in terms)
        return f"Baseline {shown(one.baseline)}{added} = prediction {shown(one.prediction)}"

    @property
    def reasons(self) -> list[Reason]:
        say, one = self._say, self.explanation
        ties, reasons = say.results.tied_reasons(one), []
        for name in one.reasons:
            partners = [other for pair in ties if name in pair for other in pair if other != name]
            remarks = [f"tied with {say.features(partners)}"] if partners else []
            remarks += ["depends on the reference"] if name in one.reference_dependent else []
            reasons.append(Reason(say.setting(one.instance, name), say.contribution(one.part(name).value), remarks))
        return reasons

    @property
    def other_flips(self) -> list[str]:
        """For features that share the remainder row."""
        hidden = [self._flips.get(name) for part in self._rest for name in self._say.results.members(part.feature)]
        return [
            f"{self._say.feature(flip.feature)} at {self._say.value(flip.feature, flip.value, digits=12)}"
            for flip in hidden
            if flip and flip.value is not None
        ]
