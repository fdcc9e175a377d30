"""How another model's account of an instance differs from the audited model's."""

from dataclasses import dataclass

from reportgen.results.explanations import Explanation
from reportgen.results.numbers import listing
from reportgen.results.phrasing import Phrasing

_MOST_MODELS = 3
_MOST_FEATURES = 3
_NOTABLE = 0.2  # of the largest difference


@dataclass(frozen=True)
class Disagreement:
    explanation: Explanation
    sentence: str


def disagreements(instance: str, say: Phrasing) -> list[Disagreement]:
    """The models with another outcome; where all have the same, the one whose prediction is farthest."""
    first, *others = (say.results.main[model.name, instance] for model in say.results.models)
    others.sort(key=lambda other: -abs(other.response - first.response))
    dissenting = [other for other in others if other.decision != first.decision]
    return [Disagreement(other, _sentence(first, other, say)) for other in dissenting[:_MOST_MODELS] or others[:1]]


def _sentence(first: Explanation, other: Explanation, say: Phrasing) -> str:
    sentences = [_differences(first, other, say)]
    if say.results.is_adverse(other) and other.reasons:
        sentences.append(f"Its principal reasons are {say.features(other.reasons)}.")
    return " ".join(sentences)


def _differences(first: Explanation, other: Explanation, say: Phrasing) -> str:
    """Names only those that pass rounding and both intervals."""
    rounding = max(say.results.rounding(first), say.results.rounding(other))
    sizes = {}
    for own in first.contributions:
        theirs = other.part(own.feature)
        size = abs(theirs.value - own.value)
        if size > rounding + own.half_width + theirs.half_width:
            sizes[own.feature] = size
    noun = "relativities" if say.in_factors else "contributions"
    if not sizes:
        return f"None of its {noun} clearly differs from {say.model(first.model)}’s."

    ranked = sorted(sizes, key=lambda name: -sizes[name])[:_MOST_FEATURES]
    names = [name for name in ranked if sizes[name] >= _NOTABLE * sizes[ranked[0]]]
    theirs_texts = say.contributions([other.part(name).value for name in names], among=first)
    own_texts = say.contributions([first.part(name).value for name in names], among=first)
    pairs = [
        f"{say.feature(name)} ({theirs_text} against {own_text})"
        for name, theirs_text, own_text in zip(names, theirs_texts, own_texts, strict=True)
    ]
    how = "most" if first.exact and other.exact else "clearly"
    return f"Its {noun} differ {how} from {say.model(first.model)}’s for {listing(pairs)}."
