"""The note under a chart that leaves out most of a feature's levels."""

from collections.abc import Iterable

from reportgen.results.phrasing import Phrasing


def level_note(features: Iterable[str], say: Phrasing) -> str:
    """A sentence for each of these features that has too many levels to draw; empty if none has."""
    described = (say.results.feature_named[name] for name in features)
    return " ".join(
        f"{say.feature(feature.name)} has {feature.level_count:,} levels; only the commonest are drawn, "
        "with an instance’s own."
        for feature in described
        if feature.abridged
    )
