"""The table of one instance under one model: a row for each feature, with its bar, its profile and its flip."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from statistics import fmean

from reportgen.core.numbers import counted, listing, magnitude, number, percent, to_place
from reportgen.present import marks
from reportgen.present.blocks import Cell, Mark, Name, Row, Run, Strong, Table, joined, numeric
from reportgen.present.csv import explanation_numbers
from reportgen.present.style import Span
from reportgen.review.wording import Phrasing
from reportgen.schema.base import Value
from reportgen.schema.explanations import Contribution, Explanation, Flip, Profile
from reportgen.schema.records import Feature
from reportgen.schema.results import Results
from reportgen.stats.intervals import t_95

_END_LABEL_LENGTH = 13
_LISTED_POINTS = 12
_LISTED_FLIPS = 2  # beside the first
_DIGITS = 12  # enough that printing never moves a value across the cutoff
_LONGEST_LEVEL = 40


LevelRanks = dict[tuple[str, Value], float]  # by feature and level


def level_ranks(results: Results) -> LevelRanks:
    """Each level's mean height above its profile's mean, over the audited model's instances."""
    heights = defaultdict(list)
    for profile in results.profiles:
        if profile.model == results.explained_models[0].name and not results.feature_named[profile.feature].ordered:
            centre = fmean(profile.predictions)
            for level, prediction in zip(profile.grid, profile.predictions, strict=True):
                heights[profile.feature, level].append(prediction - centre)
    return {key: fmean(values) for key, values in heights.items()}


def level_order(profile: Profile, ranks: LevelRanks) -> list[int]:
    """The profile's points in the order that every instance and model shares."""
    return sorted(range(len(profile.grid)), key=lambda point: ranks.get((profile.feature, profile.grid[point]), 0.0))


def waterfall(one: Explanation, say: Phrasing, ranks: LevelRanks, top: int) -> Table:
    """The `top` largest contributions get a row each, as does every principal reason. The others share one."""
    results, cutoff = say.results, say.cutoff_on_scale()
    shown = [part for place, part in enumerate(one.ranked()) if place < top or part.feature in one.reasons]
    rest = [part for part in one.ranked() if part not in shown]
    remainder = sum(part.value for part in rest)
    features = _FeatureCells(one, [name for part in shown for name in results.members(part.feature)], say, ranks)

    running = list(accumulate((part.value for part in shown), initial=one.baseline))
    extent = [*running, running[-1] + remainder, one.prediction, *([] if cutoff is None else [cutoff])]
    for end, part in zip(running[1:], shown, strict=True):
        extent += [end - part.half_width, end + part.half_width]
    span = Span.of(extent)

    def total_row(label: str, level: float, interval: str, remark: str) -> Row:
        bar = Cell(mark=marks.total(span, level, cutoff), role="bar")
        remarked = Cell(remark, role="remark", span=2 if results.decision else 1)
        return Row(Cell(label, span=2), bar, numeric(say.level(level), interval), remarked, role="total")

    mean = f"{'weighted ' if results.data.weight else ''}{'geometric ' if say.in_factors else ''}mean"
    over = counted(results.references[one.reference].rows_used(one.model), "reference row")
    interval = say.plus_minus(_half_width(one, one.baseline_error, say))
    rows = [total_row(say.scale.baseline.capitalize(), one.baseline, interval, f"{mean} of {over}")]
    sizes = say.contributions([*(part.value for part in shown), *([remainder] if rest else [])], among=one)
    for part, start, size in zip(shown, running, sizes, strict=False):
        bar = marks.step(span, start, start + part.value, part.half_width, cutoff)
        if part.feature in results.groups:
            rows.append(features.blank_row(part.feature, "as a group", bar, numeric(size, say.interval(part))))
            rows += [features.row(name, None, numeric(), "member") for name in results.groups[part.feature]]
        else:
            rows.append(features.row(part.feature, bar, numeric(size, say.interval(part))))
    if rest:
        bar = marks.step(span, running[-1], running[-1] + remainder, 0, cutoff)
        rows.append(features.blank_row(counted(len(rest), "other feature"), "", bar, numeric(sizes[-1])))
    rows.append(total_row("Prediction", one.prediction, "", say.scale_name(one.output)))

    heading = Row(
        Cell("Feature and value", role="feature"),
        Cell("In the data", role="standing"),
        Cell(f"From {say.scale.baseline} to prediction", role="bar"),
        numeric(say.scale.contribution_name),
        Cell("If it alone changed", role="profile"),
        *([Cell("Flips at", role="flip")] if results.decision else []),
    )
    total = _product_text(one, shown, say) if say.in_factors else _sum_text(one, say)
    remarks = [_base_remark(one, say), _precision_remark(one, say), *features.remarks(rest)]
    return Table(
        f"How {say.model(one.model)} reaches its prediction",
        [heading],
        rows,
        "waterfall decided" if results.decision else "waterfall",
        [joined([Strong(f"{total}."), *filter(None, remarks)], " ")],
        numbers=list(explanation_numbers(one, say)),
        in_figures_csv=False,  # contributions.csv and profiles.csv hold them
    )


class _FeatureCells:
    """The cells around each bar. The profiles of the features `names` share one axis."""

    def __init__(self, one: Explanation, names: list[str], say: Phrasing, ranks: LevelRanks) -> None:
        results, key = say.results, (one.model, one.instance)
        self._explanation, self._say, self._ranks = one, say, ranks
        self._instance = results.instance_named[one.instance]
        self._flips = results.flips_of.get(key, {})
        self._profiles = {name: results.profiles_of[key][name] for name in names if name in results.profiles_of[key]}
        self._cutoff = say.cutoff_on_scale()
        heights = [value for line in self._profiles.values() for value in line.predictions]
        self._heights = Span.of(heights if self._cutoff is None else [self._cutoff, *heights])

    def blank_row(self, label: str, value: str, bar: Mark, size: Cell) -> Row:
        """For a group, or for the remainder."""
        flip = [Cell(role="flip")] if self._say.results.decision else []
        bar_cell = Cell(mark=bar, role="bar")
        return Row(_label_cell(label, value), Cell(role="standing"), bar_cell, size, Cell(role="profile"), *flip)

    def row(self, name: str, bar: Mark | None, size: Cell, role: str = "") -> Row:
        feature, value = self._say.results.feature_named[name], self._instance.values[name]
        return Row(
            _label_cell(feature.label, self._say.value(name, value)),
            Cell(note=self._place_in_data(feature, value), mark=marks.histogram(feature, value), role="standing"),
            Cell(mark=bar, role="bar"),
            size,
            self._profile_cell(feature),
            *([_flip_cell(self._flips.get(name), self._say)] if self._say.results.decision else []),
            role=role,
        )

    def remarks(self, hidden: list[Contribution]) -> Iterator[str]:
        """How to read the profiles and the flips, with the flips of the features that have no row."""
        say, results = self._say, self._say.results
        if self._profiles:
            yield (
                f"The profiles share one {'log ' if say.in_factors else ''}axis, from {self._height_range()}; "
                f"the dot is the real value{', the dashed line the cutoff' if results.decision else ''}."
            )
            unjudged = any(None in line.plausible for line in self._profiles.values())
            yield (
                "Plausibility was not judged where the data have too few rows." if unjudged else "Grey is implausible."
            )
            if any(line.gaps for line in self._profiles.values()):
                yield "A line stops where implausible values are left out."
            yield level_note(self._profiles, say)
            for name in self._profiles:
                feature = results.feature_named[name]
                apart = [say.value(name, value) for value in self._profiles[name].grid if feature.stands_apart(value)]
                if feature.special and feature.ordered and apart:
                    yield f"The hollow dots of {say.feature(name)} are {listing(apart, 10)}."
        if results.decision:
            flips = [self._flips.get(name) for part in hidden for name in results.members(part.feature)]
            if phrases := [flip_phrase(flip, say) for flip in flips if flip and flip.value is not None]:
                yield f"The outcome also flips with {listing(phrases, 50, 'or')}."
            yield "Flips are not advice, and a range can have narrow exceptions."

    def _height_range(self) -> str:
        """The ends of the profiles' axis; on the log scale, as relativities to the prediction."""
        ends = self._heights.low, self._heights.high
        if self._say.in_factors:
            factors = (self._say.contribution(end - self._explanation.prediction) for end in ends)
            return f"{' to '.join(factors)} of this prediction"
        return " to ".join(to_place(end, magnitude(self._heights.size) - 2) for end in ends)

    def _profile_cell(self, feature: Feature) -> Cell:
        say, profile = self._say, self._profiles.get(feature.name)
        if profile is None:
            return Cell(role="profile")
        low, high = say.level(min(profile.predictions)), say.level(max(profile.predictions))
        order = list(range(len(profile.grid))) if feature.ordered else level_order(profile, self._ranks)
        line = marks.profile_line(
            profile,
            feature,
            order,
            self._heights,
            self._cutoff,
            description=f"As {feature.label} varies, the prediction runs between {low} and {high}.",
        )
        first, last = self._ends(feature, profile, order)
        # Special codes and a missing point stand past the end of the line.
        apart = sum(map(feature.stands_apart, profile.grid)) if feature.ordered else 0
        right = Name(last, ("last", "last early", "last earlier", "last earliest")[min(apart, 3)])
        values = self._values_text(feature, profile, order)
        return Cell(note=[right, Name(first)] if first else "", mark=line, role="profile", hint=values)

    def _place_in_data(self, feature: Feature, value: Value) -> str:
        share = self._instance.standing[feature.name]
        if value is None:
            return f"{percent(self._say.results.missing_share(feature.name))} missing"
        tied = self._instance.ties.get(feature.name)
        if tied or share is None or not feature.ordered or feature.stands_apart(value):
            return f"{percent(tied or share or 0)} of {self._say.weight_name}"
        # A row of weight 0 can lie beyond all the weight, and still within the rows.
        if share in (0, 1) and self._say.results.data.weight is None:
            return "above all rows" if share else "below all rows"
        return f"percentile {min(max(round(100 * share), 1), 99)}"

    def _values_text(self, feature: Feature, profile: Profile, order: list[int]) -> str:
        """Every level, or a number's points at even steps, with the ends and the instance's own."""
        step = math.ceil(len(order) / _LISTED_POINTS) if feature.ordered else 1
        last_points = order[-1 - sum(map(feature.stands_apart, profile.grid)) :]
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
        values: list[Value] = [value for value in profile.grid if not feature.stands_apart(value)]
        if not feature.ordered:
            values = [profile.grid[point] for point in order]
        if len(values) < 2:
            return "", ""
        first, last = (self._say.value(feature.name, value, unit=False, digits=3) for value in (values[0], values[-1]))
        if not feature.ordered and len(first + last) > 2 * _END_LABEL_LENGTH:
            return counted(len(values), "level"), ""
        return first, last


def _label_cell(label: str, value: str) -> Cell:
    return Cell([Name(label), Run(Name(value), "value") if value else ""], role="feature")


def level_note(features: Iterable[str], say: Phrasing) -> str:
    """A sentence on those of the features that have too many levels to draw; empty if none has."""
    drawn = set(features)
    described = [feature for feature in say.results.features if feature.name in drawn]
    abridged = [
        f"{say.feature(feature.name)} ({feature.level_count:,} levels)" for feature in described if feature.abridged
    ]
    if not abridged:
        return ""
    return f"Only the commonest levels, and an instance’s own, are drawn for {listing(abridged)}."


def _half_width(one: Explanation, error: float, say: Phrasing) -> float:
    """Of the 95% interval of a mean over the background, by Student's t like those of the contributions."""
    if not error:
        return 0.0
    return float(t_95(say.results.references[one.reference].rows_used(one.model) - 1)) * error


def _base_remark(one: Explanation, say: Phrasing) -> str:
    if one.mean_response is None or say.results.references[one.reference].rows == 1:
        return ""
    mean = say.prediction(one.mean_response)
    if one.mean_response_error:
        mean += f" ±\u00a0{number(_half_width(one, one.mean_response_error, say), 2)}"
    weighted = f", weighted by {say.weighting}," if say.results.data.weight else ""
    return f"The base is a geometric mean; the ordinary mean prediction{weighted} is {mean}."


def _precision_remark(one: Explanation, say: Phrasing) -> str:
    if say.results.model_named[one.model].repeat_gap:
        return "The model is random, and no interval here covers that."
    noun = "Relativities" if say.in_factors else "Contributions"
    return f"{noun} are exact." if one.exact else f"{noun} are estimates, with 95% intervals."


def _product_text(explanation: Explanation, shown: list[Contribution], say: Phrasing) -> str:
    """For the log scale: the base times the factors of the table's rows, in their order."""
    logs = [part.value for part in shown]
    if len(shown) < len(explanation.contributions):
        logs.append(sum(part.value for part in explanation.contributions) - sum(logs))
    factors = [say.contribution(value) for value in logs]
    if explanation.method == "monte-carlo" and abs(explanation.residual) > say.results.rounding(explanation):
        factors.append(f"{say.contribution(explanation.residual)} (sampling gap)")
    return (
        f"Base {say.level(explanation.baseline)} {' '.join(factors)} = prediction {say.level(explanation.prediction)}"
    )


def _sum_text(explanation: Explanation, say: Phrasing) -> str:
    """The sum, with every term rounded at one decimal place so that it can be checked by hand."""
    terms = _terms(explanation, say)
    place = _decimal_place(explanation, terms, say.cutoff_on_scale())
    text = f"Baseline {to_place(explanation.baseline, place)}"
    for name, value in terms.items():
        shown = to_place(value, place)
        text += f" + {name} ({shown})" if value < 0 else f" + {name} {shown}"
    return f"{text} = prediction {to_place(explanation.prediction, place)}"


def _largest_contribution(explanation: Explanation) -> float:
    return max(abs(part.value) for part in explanation.contributions)


def _terms(explanation: Explanation, say: Phrasing) -> dict[str, float]:
    """What leads from the baseline to the prediction: the contributions, and any residual worth naming."""
    name, negligible = "sampling gap", say.results.rounding(explanation)
    if explanation.method != "monte-carlo":
        # This shows only in the log-odds of a float32 probability near 1.
        name, negligible = "the model’s rounding", max(negligible, _largest_contribution(explanation) / 1_000)
    difference = explanation.prediction - explanation.baseline
    if abs(explanation.residual) > negligible:
        return {"contributions": difference - explanation.residual, name: explanation.residual}
    return {"contributions": difference}


def _decimal_place(explanation: Explanation, terms: dict[str, float], cutoff: float | None) -> int:
    """The power of ten to round at: three digits of the largest contribution, or more if the sum needs them."""
    prediction = explanation.prediction
    largest = max(abs(explanation.baseline), abs(prediction), abs(terms["contributions"]))
    place = magnitude(_largest_contribution(explanation) or largest) - 2
    if largest < 1e9:
        place = min(place, 0)  # whole units are never rounded away
    place = max(place, magnitude(largest) - 11)
    # Rounded terms can miss the rounded sum by one; a further digit or two nearly always mends that.
    for finer in range(place, place - 5, -1):
        total = sum(round(value / 10**finer) for value in (explanation.baseline, *terms.values()))
        onto_cutoff = prediction != cutoff and round(prediction, -finer) == cutoff
        if total == round(prediction / 10**finer) and not onto_cutoff:
            return finer
    return place


def _flip_cell(flip: Flip | None, say: Phrasing) -> Cell:
    if flip is None:
        return Cell("held fixed", role="flip")
    if flip.value is None:
        return Cell("none found", "that is realistic" if flip.only_implausible else "", role="flip")
    note = flip_note(flip, say)
    return Cell(Name(flip_text(flip, say)), Name(note) if note else "", role="flip found")


def flip_text(flip: Flip, say: Phrasing) -> str:
    """Such as "owner", "exactly 8 years", "2,550 or less" or "between 2,400 and 2,550"."""
    if flip.extent is None:
        text = _value(flip, flip.value, say)
        return text if len(text) <= _LONGEST_LEVEL else f"{text[:_LONGEST_LEVEL]}…"
    low, high = _value(flip, flip.low, say), _value(flip, flip.high, say)
    feature = say.results.feature_named[flip.feature]
    dates = feature.kind == "date"
    if flip.low == flip.high and flip.extent == "between":
        return f"exactly {low}"
    if flip.low == flip.high and flip.low in (feature.minimum, feature.maximum):
        return low
    if flip.extent == "or more":
        return f"{low} or {'later' if dates else 'more'}"
    if flip.extent == "or less":
        return f"{high} or {'earlier' if dates else 'less'}"
    if flip.extent == "any":
        return "any value"
    return f"between {_value(flip, flip.low, say, unit=False)} and {high}"


def _others_text(flip: Flip, say: Phrasing) -> str:
    """Such as "also 10 to 40", or "also free, rent and 3 more"."""
    texts = []
    for other in flip.others[:_LISTED_FLIPS]:
        if other.extent is None or (other.extent not in ("between", flip.extent) and other.low != other.high):
            texts.append(flip_text(flip.revised(**dict(other), value=other.low), say))
        else:
            ends = (_value(flip, end, say, unit=False) for end in (other.low, other.high))
            texts.append(" to ".join(dict.fromkeys(ends)))
    if unlisted := len(flip.others) - len(texts):
        texts.append(counted(unlisted, "other range" if flip.extent else "other level"))
    return f"also {listing(texts)}"


def plausible_limit(flip: Flip, say: Phrasing) -> str:
    """Where an open-ended stretch stops being plausible, such as "up to 310"; empty if it runs to the data's end."""
    feature = say.results.feature_named[flip.feature]
    if flip.extent in (None, "between"):
        return ""
    if flip.low == flip.high:
        return "" if flip.low in (feature.minimum, feature.maximum) else "further is unrealistic"
    low, high = (_value(flip, end, say, unit=False) for end in (flip.low, flip.high))
    dates = feature.kind == "date"
    if flip.extent == "any":
        return f"from {low} to {high}"
    if flip.extent == "or more" and flip.high != feature.maximum:
        return f"until {high}" if dates else f"up to {high}"
    if flip.extent == "or less" and flip.low != feature.minimum:
        return f"back to {low}" if dates else f"down to {low}"
    return ""


def flip_note(flip: Flip, say: Phrasing) -> str:
    """What keeps a reader from taking the stretch's ends for the model's only thresholds."""
    notes = [plausible_limit(flip, say)]
    if flip.nearer_implausible:
        notes.append("nearer is unrealistic")
    if flip.others:
        notes.append(_others_text(flip, say))
    elif flip.elsewhere:
        notes.append("and in other ranges")
    return "; ".join(filter(None, notes))


def flip_phrase(flip: Flip, say: Phrasing) -> str:
    """With the feature's label, for a sentence: "Income at 70 or more (up to 310)"."""
    text, note = flip_text(flip, say), flip_note(flip, say)
    has_two_ends = flip.extent == "between" and flip.low != flip.high
    phrase = f"{say.feature(flip.feature)} {text if has_two_ends else f'at {text}'}"
    return f"{phrase} ({note})" if note else phrase


def _value(flip: Flip, value: Value, say: Phrasing, *, unit: bool = True) -> str:
    return say.value(flip.feature, value, unit=unit, digits=_DIGITS)
