"""Numbers and lists as a reader should see them."""

import math
from collections.abc import Iterable, Sequence, Sized

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value))) if value else 0


def number(value: float, digits: int = 3, *, signed: bool = False, trim: bool = False) -> str:
    """To `digits` significant digits, though never rounding away whole units. `trim` drops trailing zeros."""
    if value == 0:
        return "0"
    sign = "−" if value < 0 else "+" if signed else ""
    mantissa, _, power = f"{abs(value):.{digits - 1}e}".partition("e")
    exponent, suffix = int(power), ""
    if exponent < -5 or exponent >= max(9, digits):
        text, suffix = mantissa, f"×10{str(exponent).translate(_SUPERSCRIPTS)}"
    else:
        text = f"{abs(value):,.{max(digits - 1 - exponent, 0)}f}"
    return sign + (text.rstrip("0").rstrip(".") if trim and "." in text else text) + suffix


def to_place(value: float, place: int) -> str:
    """Rounded at the digit that stands for 10 to the power of `place`."""
    value = round(value, -place)
    return number(value, max(magnitude(value) - place + 1, 1))


def percent(share: float) -> str:
    """Never 0% or 100% unless exactly so."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.995 <= share < 1:
        return "over 99%"
    return f"{share:.1%}" if 0 < share < 0.0095 else f"{share:.0%}"


def listing(items: Iterable[str], most: int = 5, last: str = "and") -> str:
    """ "a, b and c", with any past `most` counted."""
    shown = list(items)
    if len(shown) > most + 1:
        shown = [*shown[:most], f"{len(shown) - most:,} more"]
    return f"{', '.join(shown[:-1])} {last} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def agreeing(subjects: Sized, singular: str, plural: str) -> str:
    """The form of a verb that goes with a listing of the subjects."""
    return singular if len(subjects) == 1 else plural


def told_apart(first: float, second: float, digits: int = 3, *, signed: bool = False) -> tuple[str, str]:
    """Two numbers with at least `digits` significant digits, and enough to differ."""
    while digits < 17 and number(first, digits) == number(second, digits):
        digits += 1
    return number(first, digits, signed=signed), number(second, digits, signed=signed)


def aligned(values: Sequence[float | None], digits: int = 3, *, signed: bool = False) -> list[str]:
    """A column of numbers with one precision, which gives the largest `digits` significant digits. None is a dash."""
    largest = max((abs(value) for value in values if value is not None), default=0.0)
    decimals = max(digits - 1 - magnitude(largest), 0)

    def written(value: float) -> str:
        if decimals > 8 or largest >= 1e9:
            return number(value, digits, signed=signed)
        if round(value, decimals) == 0:  # it has no sign, and among signed numbers zero itself has no decimals
            return "0" if signed and not value else f"{0:.{decimals}f}"
        return (f"{value:+,.{decimals}f}" if signed else f"{round(value, decimals):,.{decimals}f}").replace("-", "−")

    return ["–" if value is None else written(value) for value in values]
