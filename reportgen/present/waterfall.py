"""The table of one instance under one model: a row for each feature, with its bar, its profile and its flip."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import accumulate
from statistics import fmean

from reportgen.core.numbers import counted, listing, magnitude, number, percent, to_place
from reportgen.present import marks
from reportgen.present.blocks import Plotted, Tabular
from reportgen.present.csv import contribution_numbers, line_numbers
from reportgen.present.style import Span
from reportgen.present.text import Cell, Mark, Name, Row, Run, Strong, joined, numeric
from reportgen.review.wording import Phrasing
from reportgen.schema.base import Value
from reportgen.schema.explanations import Explanation, Flip, Profile
from reportgen.schema.records import InstanceRecord
from reportgen.schema.results import Results
from reportgen.stats.intervals import t_95

_END_LABEL_LENGTH = 13
_LISTED_POINTS = 12
_LISTED_FLIPS = 2  # beside the first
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


def waterfall(one: Explanation, say: Phrasing, ranks: LevelRanks, top: int) -> Tabular:
    """The `top` largest contributions get a row each, as does every principal reason. The others share one."""
    results, cutoff = say.results, say.cutoff_on_scale()
    shown = [part for place, part in enumerate(one.ranked()) if place < top or part.feature in one.reasons]
    rest = [part for part in one.ranked() if part not in shown]
    values = [part.value for part in shown] + ([sum(part.value for part in rest)] if rest else [])
    running, sizes = list(accumulate(values, initial=one.baseline)), say.contributions(values, among=one)
    extent = [*running, one.prediction, *([] if cutoff is None else [cutoff])]
    for end, part in zip(running[1:], shown, strict=False):
        extent += [end - part.half_width, end + part.half_width]
    span = Span.of(extent)

    every_profile = results.profiles_of[one.model, one.instance]
    names = [name for part in shown for name in results.members(part.feature)]
    profiles = {name: every_profile[name] for name in names if name in every_profile}
    levels = [level for profile in profiles.values() for level in profile.predictions]
    heights = Span.of(levels if cutoff is None else [cutoff, *levels])  # the profiles share one axis
    instance, flips = results.instance_named[one.instance], results.flips_of.get((one.model, one.instance), {})

    def row(label: str, value: str, bar: Mark | None, size: Cell, name: str | None = None, role: str = "") -> Row:
        """Without a feature's `name`, it is that of a group or of the remainder."""
        title = Cell([Name(label), Run(Name(value), "value") if value else ""], role="feature")
        standing = Cell(role="standing") if name is None else _standing_cell(instance, name, say)
        profile = _profile_cell(profiles[name], heights, ranks, say) if name in profiles else Cell(role="profile")
        flip = Cell(role="flip") if name is None else _flip_cell(flips.get(name), say)
        cells = [title, standing, Cell(mark=bar, role="bar"), size, profile, flip]
        return Row(*(cells if results.decision else cells[:-1]), role=role)

    def feature_row(name: str, bar: Mark | None, size: Cell, role: str = "") -> Row:
        return row(results.feature_named[name].label, say.value(name, instance.values[name]), bar, size, name, role)

    def total_row(label: str, level: float, interval: str, remark: str) -> Row:
        bar = Cell(mark=marks.total(span, level, cutoff), role="bar")
        remarked = Cell(remark, role="remark", span=2 if results.decision else 1)
        return Row(Cell(label, span=2), bar, numeric(say.level(level), interval), remarked, role="total")

    mean = f"{'weighted ' if results.data.weight else ''}{'geometric ' if say.in_factors else ''}mean"
    over = counted(results.references[one.reference].rows_used(one.model), "reference row")
    base, interval = say.baseline.capitalize(), say.plus_minus(_half_width(one, one.baseline_error, say))
    rows = [total_row(base, one.baseline, interval, f"{mean} of {over}")]
    for part, start, text in zip(shown, running, sizes, strict=False):
        bar = marks.step(span, start, start + part.value, part.half_width, cutoff)
        size = numeric(text, say.plus_minus(part.half_width))
        if part.feature in results.groups:
            rows.append(row(part.feature, "as a group", bar, size))
            rows += [feature_row(name, None, numeric(), "member") for name in results.groups[part.feature]]
        else:
            rows.append(feature_row(part.feature, bar, size))
    if rest:
        bar = marks.step(span, running[-2], running[-1], 0, cutoff)
        rows.append(row(counted(len(rest), "other feature"), "", bar, numeric(sizes[-1])))
    rows.append(total_row("Prediction", one.prediction, "", say.scale_name(one.output)))

    heading = Row(
        Cell("Feature and value", role="feature"),
        Cell("In the data", role="standing"),
        Cell(f"From {say.baseline} to prediction", role="bar"),
        numeric(say.contribution_name),
        Cell("If it alone changed", role="profile"),
        *([Cell("Flips at", role="flip")] if results.decision else []),
    )
    total = _product_text(one, values, say) if say.in_factors else _sum_text(one, say)
    remarks = [*_remarks(one, say), *(_profile_remarks(one, profiles, heights, say) if profiles else [])]
    if results.decision:
        hidden = [flips.get(name) for part in rest for name in results.members(part.feature)]
        if phrases := [_flip_phrase(flip, say) for flip in hidden if flip and flip.value is not None]:
            remarks.append(f"The outcome also flips with {listing(phrases, 50, 'or')}.")
        remarks.append("Flips are not advice, and a range can have narrow exceptions.")
    numbers = [
        Plotted(base, say.shown(one.baseline)),
        *contribution_numbers(one.ranked(), say.contribution_name, "", say),
        Plotted("Prediction", say.shown(one.prediction)),
        *(entry for profile in every_profile.values() for entry in line_numbers(profile, "Profile", "", say)),
    ]
    title, note = f"How {say.model(one.model)} reaches its prediction", joined([Strong(f"{total}."), *remarks], " ")
    role = "waterfall decided" if results.decision else "waterfall"
    # contributions.csv and profiles.csv hold its numbers.
    return Tabular(title, [heading], rows, role, [note], numbers=numbers, in_figures_csv=False)


def _standing_cell(instance: InstanceRecord, name: str, say: Phrasing) -> Cell:
    feature, value = say.results.feature_named[name], instance.values[name]
    share, tied = instance.standing[name], instance.ties.get(name)
    if value is None:
        place = f"{percent(say.results.missing_share(name))} missing"
    elif tied or share is None or not feature.ordered or feature.stands_apart(value):
        place = f"{percent(tied or share or 0)} of {say.weight_name}"
    elif share in (0, 1) and say.results.data.weight is None:  # a row of weight 0 can lie beyond all the weight
        place = "above all rows" if share else "below all rows"
    else:
        place = f"percentile {min(max(round(100 * share), 1), 99)}"
    return Cell(note=place, mark=marks.histogram(feature, value), role="standing")


def _profile_cell(profile: Profile, heights: Span, ranks: LevelRanks, say: Phrasing) -> Cell:
    name, grid, feature = profile.feature, profile.grid, say.results.feature_named[profile.feature]
    order = list(range(len(grid)))
    if not feature.ordered:  # every instance and model has the levels in one order
        order.sort(key=lambda point: ranks.get((name, grid[point]), 0.0))
    low, high = say.level(min(profile.predictions)), say.level(max(profile.predictions))
    description = f"As {feature.label} varies, the prediction runs between {low} and {high}."
    line = marks.profile_line(profile, feature, order, heights, say.cutoff_on_scale(), description)

    # A number's special codes and missing point stand past the end of the line, and of its labels.
    apart = sum(map(feature.stands_apart, grid)) if feature.ordered else 0
    along, first, last = order[: len(order) - apart], "", ""
    if len(along) > 1:
        first, last = (say.value(name, grid[point], unit=False, digits=3) for point in (along[0], along[-1]))
        if not feature.ordered and len(first + last) > 2 * _END_LABEL_LENGTH:
            first, last = counted(len(along), "level"), ""
    right = Name(last, ("last", "last early", "last earlier", "last earliest")[min(apart, 3)])

    # The hint lists every level, or a number's points at even steps, with the ends and the instance's own.
    step = math.ceil(len(order) / _LISTED_POINTS) if feature.ordered else 1
    kept, lines = {*order[::step], *order[-1 - apart :], profile.own}, []
    for point in (point for point in order if point in kept):
        remark = " (implausible)" if profile.plausible[point] is False else ""
        remark = " (this case)" if point == profile.own else remark
        lines.append(f"{say.value(name, grid[point])}: {say.level(profile.predictions[point])}{remark}")
    return Cell(note=[right, Name(first)] if first else "", mark=line, role="profile", hint="\n".join(lines))


def _profile_remarks(one: Explanation, profiles: dict[str, Profile], heights: Span, say: Phrasing) -> Iterator[str]:
    ends = heights.low, heights.high
    if say.in_factors:
        factors = (say.contribution(end - one.prediction) for end in ends)
        axis = f"log axis, from {' to '.join(factors)} of this prediction"
    else:
        axis = f"axis, from {' to '.join(to_place(end, magnitude(heights.size) - 2) for end in ends)}"
    dashed = ", the dashed line the cutoff" if say.results.decision else ""
    yield f"The profiles share one {axis}; the dot is the real value{dashed}."
    unjudged = any(None in profile.plausible for profile in profiles.values())
    yield "Plausibility was not judged where the data have too few rows." if unjudged else "Grey is implausible."
    if any(profile.gaps for profile in profiles.values()):
        yield "A line stops where implausible values are left out."
    if note := level_note(profiles, say):
        yield note
    for name, profile in profiles.items():
        feature = say.results.feature_named[name]
        apart = [say.value(name, value) for value in profile.grid if feature.stands_apart(value)]
        if feature.special and feature.ordered and apart:
            yield f"The hollow dots of {say.feature(name)} are {listing(apart, 10)}."


def level_note(names: Collection[str], say: Phrasing) -> str:
    """A sentence on those of the features that have too many levels to draw; empty if none has."""
    abridged = [feature for feature in say.results.features if feature.name in names and feature.abridged]
    listed = listing(f"{say.feature(feature.name)} ({feature.level_count:,} levels)" for feature in abridged)
    return f"Only the commonest levels, and an instance’s own, are drawn for {listed}." if abridged else ""


def _half_width(one: Explanation, error: float, say: Phrasing) -> float:
    """Of the 95% interval of a mean over the background, by Student's t like those of the contributions."""
    rows = say.results.references[one.reference].rows_used(one.model)
    return float(t_95(rows - 1)) * error if error else 0.0


def _remarks(one: Explanation, say: Phrasing) -> Iterator[str]:
    """On the base, and on the precision."""
    if one.mean_response is not None and say.results.references[one.reference].rows != 1:
        mean = say.prediction(one.mean_response)
        if one.mean_response_error:
            mean += f" ±\u00a0{number(_half_width(one, one.mean_response_error, say), 2)}"
        weighted = f", weighted by {say.weighting}," if say.results.data.weight else ""
        yield f"The base is a geometric mean; the ordinary mean prediction{weighted} is {mean}."
    noun = "Relativities" if say.in_factors else "Contributions"
    if say.results.model_named[one.model].repeat_gap:
        yield "The model is random, and no interval here covers that."
    else:
        yield f"{noun} are exact." if one.exact else f"{noun} are estimates, with 95% intervals."


def _product_text(one: Explanation, logs: list[float], say: Phrasing) -> str:
    """For the log scale: the base times the factors of the table's rows, in their order."""
    factors = [say.contribution(value) for value in logs]
    if one.method == "monte-carlo" and abs(one.residual) > say.results.rounding(one):
        factors.append(f"{say.contribution(one.residual)} (sampling gap)")
    return f"Base {say.level(one.baseline)} {' '.join(factors)} = prediction {say.level(one.prediction)}"


def _sum_text(one: Explanation, say: Phrasing) -> str:
    """The sum, with every term rounded at one decimal place so that it can be checked by hand."""
    largest = max(abs(part.value) for part in one.contributions)
    residual, negligible = "sampling gap", say.results.rounding(one)
    if one.method != "monte-carlo":
        # This shows only in the log-odds of a float32 probability near 1.
        residual, negligible = "the model’s rounding", max(negligible, largest / 1_000)
    terms = {"contributions": one.prediction - one.baseline}
    if abs(one.residual) > negligible:
        terms = {"contributions": terms["contributions"] - one.residual, residual: one.residual}
    place = _decimal_place(one, terms, largest, say.cutoff_on_scale())
    text = f"Baseline {to_place(one.baseline, place)}"
    for name, value in terms.items():
        shown = to_place(value, place)
        text += f" + {name} ({shown})" if value < 0 else f" + {name} {shown}"
    return f"{text} = prediction {to_place(one.prediction, place)}"


def _decimal_place(one: Explanation, terms: dict[str, float], largest_part: float, cutoff: float | None) -> int:
    """The power of ten to round at: three digits of the largest contribution, or more if the sum needs them."""
    largest = max(abs(one.baseline), abs(one.prediction), abs(terms["contributions"]))
    place = magnitude(largest_part or largest) - 2
    if largest < 1e9:
        place = min(place, 0)  # whole units are never rounded away
    place = max(place, magnitude(largest) - 11)
    # Rounded terms can miss the rounded sum by one; a further digit or two nearly always mends that.
    for finer in range(place, place - 5, -1):
        total = sum(round(value / 10**finer) for value in (one.baseline, *terms.values()))
        onto_cutoff = one.prediction != cutoff and round(one.prediction, -finer) == cutoff
        if total == round(one.prediction / 10**finer) and not onto_cutoff:
            return finer
    return place


def _flip_cell(flip: Flip | None, say: Phrasing) -> Cell:
    if flip is None:
        return Cell("held fixed", role="flip")
    if flip.value is None:
        return Cell("none found", "that is realistic" if flip.only_implausible else "", role="flip")
    note = _flip_note(flip, say)
    return Cell(Name(_flip_text(flip, say)), Name(note) if note else "", role="flip found")


def _flip_text(flip: Flip, say: Phrasing) -> str:
    """Such as "owner", "exactly 8 years", "2,550 or less" or "between 2,400 and 2,550"."""
    if flip.extent is None:
        text = say.exact_value(flip.feature, flip.value)
        return text if len(text) <= _LONGEST_LEVEL else f"{text[:_LONGEST_LEVEL]}…"
    low, high = say.exact_value(flip.feature, flip.low), say.exact_value(flip.feature, flip.high)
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
    return f"between {say.exact_value(flip.feature, flip.low, unit=False)} and {high}"


def _others_text(flip: Flip, say: Phrasing) -> str:
    """Such as "also 10 to 40", or "also free, rent and 3 more"."""
    texts = []
    for other in flip.others[:_LISTED_FLIPS]:
        if other.extent is None or (other.extent not in ("between", flip.extent) and other.low != other.high):
            texts.append(_flip_text(flip.revised(**dict(other), value=other.low), say))
        else:
            ends = (say.exact_value(flip.feature, end, unit=False) for end in (other.low, other.high))
            texts.append(" to ".join(dict.fromkeys(ends)))
    if unlisted := len(flip.others) - len(texts):
        texts.append(counted(unlisted, "other range" if flip.extent else "other level"))
    return f"also {listing(texts)}"


def _plausible_limit(flip: Flip, say: Phrasing) -> str:
    """Where an open-ended stretch stops being plausible, such as "up to 310"; empty if it runs to the data's end."""
    feature = say.results.feature_named[flip.feature]
    if flip.extent in (None, "between"):
        return ""
    if flip.low == flip.high:
        return "" if flip.low in (feature.minimum, feature.maximum) else "further is unrealistic"
    low, high = (say.exact_value(flip.feature, end, unit=False) for end in (flip.low, flip.high))
    dates = feature.kind == "date"
    if flip.extent == "any":
        return f"from {low} to {high}"
    if flip.extent == "or more" and flip.high != feature.maximum:
        return f"until {high}" if dates else f"up to {high}"
    if flip.extent == "or less" and flip.low != feature.minimum:
        return f"back to {low}" if dates else f"down to {low}"
    return ""


def _flip_note(flip: Flip, say: Phrasing) -> str:
    """What keeps a reader from taking the stretch's ends for the model's only thresholds."""
    nearer = "nearer is unrealistic" if flip.nearer_implausible else ""
    others = _others_text(flip, say) if flip.others else "and in other ranges" if flip.elsewhere else ""
    return "; ".join(filter(None, [_plausible_limit(flip, say), nearer, others]))


def _flip_phrase(flip: Flip, say: Phrasing) -> str:
    """With the feature's label, for a sentence: "Income at 70 or more (up to 310)"."""
    text, note = _flip_text(flip, say), _flip_note(flip, say)
    has_two_ends = flip.extent == "between" and flip.low != flip.high
    phrase = f"{say.feature(flip.feature)} {text if has_two_ends else f'at {text}'}"
    return f"{phrase} ({note})" if note else phrase
