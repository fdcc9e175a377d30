"""The note under a chart that leaves out most of a feature's levels."""

from collections.abc import Iterable

from reportgen.results.numbers import listing
from reportgen.results.phrasing import Phrasing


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
