"""Turns results that an earlier release stored into today's. Nothing after this module knows of versions."""

from typing import Any

from reportgen.schema.results import DISTRIBUTION

_FIRST_CAVEATS = (
    "nondeterministic-model models-disagree version-mismatch unseen-level out-of-range unusual-instance "
    "constraint-violated reference-sensitive imprecise unstable-ranking small-reference clipped missing-value "
    "implausible-range correlated unrealistic-coalitions interaction no-variation"
)
_CAVEATS_FROM_0_4 = "worse-than-constant performance-drop miscalibrated group-gap drift assumption"


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """`stored` is parsed JSON of format 1. A field that only needs its default needs no step here."""
    if "known_caveats" in stored:
        return stored
    codes = _FIRST_CAVEATS.split()
    if stored["provenance"]["packages"].get(DISTRIBUTION, "").startswith("0.4."):
        codes += _CAVEATS_FROM_0_4.split()
    return stored | {"known_caveats": codes}
