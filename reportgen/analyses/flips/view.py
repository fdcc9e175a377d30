"""A flip in words."""

from reportgen.analyses.flips.result import Flip
from reportgen.results.base import Value
from reportgen.results.phrasing import Phrasing

_DIGITS = 12  # enough that printing never moves a value across the cutoff
_LONGEST_LEVEL = 40


def flip_text(flip: Flip, say: Phrasing) -> str:
    """Such as "owner", "2,550 or less" or "between 2,400 and 2,550"."""
    if flip.extent is None:
        text = _value(flip, flip.value, say)
        return text if len(text) <= _LONGEST_LEVEL else f"{text[:_LONGEST_LEVEL]}…"
    low, high = _value(flip, flip.low, say), _value(flip, flip.high, say)
    dates = say.results.feature_named[flip.feature].kind == "date"
    if flip.low == flip.high:
        return low
    if flip.extent == "or more":
        return f"{low} or {'later' if dates else 'more'}"
    if flip.extent == "or less":
        return f"{high} or {'earlier' if dates else 'less'}"
    if flip.extent == "any":
        return "any value"
    return f"between {_value(flip, flip.low, say, unit=False)} and {high}"


def plausible_limit(flip: Flip, say: Phrasing) -> str:
    """Where an open-ended stretch stops being plausible, such as "up to 310"; empty if it runs to the data's end."""
    if flip.extent in (None, "between") or flip.low == flip.high:
        return ""
    feature = say.results.feature_named[flip.feature]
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
    if flip.elsewhere and flip.extent == "between":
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
