"""Sampled contributions have wide intervals, or intervals that may be too narrow."""

from collections.abc import Iterator

from reportgen.caveats.rule import Rule
from reportgen.results.explanations import DEFAULT_REFERENCE, Contribution, Explanation
from reportgen.results.findings import Caveat
from reportgen.results.numbers import percent
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results

WIDE_INTERVAL = 0.15  # half its width, over the largest contribution
NOTABLE = 0.05  # of the largest contribution
SMALL_BACKGROUND = 500


class Imprecise(Rule):
    code = "imprecise"
    title = "Imprecise estimates"
    about_instances = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for (model, instance), explanation in results.main.items():
            if explanation.exact:
                continue
            background = results.references[DEFAULT_REFERENCE].rows_used(model)
            wide, fragile = _wide(results, explanation), _fragile(explanation)
            zeros, responsive = _doubtful_zeros(results, explanation)
            sentences = []
            if wide:
                widest = max(wide, key=lambda part: part.half_width)
                sentences.append(
                    f"The interval for {say.feature(widest.feature)} is as wide as {say.interval(widest)}."
                )
            if fragile:
                sentences.append(
                    f"A few sampled rows carry {say.features(fragile, 4)}, so the intervals there may be too narrow."
                )
            if zeros:
                share = min(3 / background, 1)  # the rule of three
                sentences.append(
                    f"None of the {background:,} sampled rows gave {say.features(zeros, 4)} a contribution, "
                    f"though up to {percent(share)} of the reference’s rows could."
                )
            if not sentences:
                continue
            matters = wide or responsive or set(fragile) & set(explanation.leading())
            yield self.caveat(
                "warning" if matters else "note",
                " ".join(sentences),
                "Take these contributions as rough.",
                spec_advice="Some estimates are rough. Raise shapley.budget, and shapley.background if you set it.",
                model=model,
                instance=instance,
                features=list(dict.fromkeys([*(part.feature for part in wide), *fragile, *zeros])),
                numbers={
                    "widest": max(part.half_width for part in explanation.contributions),
                    "background": background,
                },
            )


def _largest(explanation: Explanation) -> float:
    return max(abs(part.value) for part in explanation.contributions)


def _wide(results: Results, explanation: Explanation) -> list[Contribution]:
    limit = max(WIDE_INTERVAL * _largest(explanation), results.rounding(explanation))
    return [part for part in explanation.ranked() if part.half_width > limit]


def _fragile(explanation: Explanation) -> list[str]:
    # Such an interval may be several times too narrow, so it is stretched before it is called negligible.
    notable = NOTABLE * _largest(explanation)
    return [
        part.feature
        for part in explanation.ranked()
        if part.feature in explanation.fragile and abs(part.value) + 3 * part.half_width > notable
    ]


def _doubtful_zeros(results: Results, explanation: Explanation) -> tuple[list[str], bool]:
    """Zeros that the sample may have missed, and whether a small sample missed one that the model responds to."""
    reference = results.references[DEFAULT_REFERENCE]
    if reference.rows_used(explanation.model) == reference.rows:
        return [], False
    used, rounding = results.model_named[explanation.model].features, results.rounding(explanation)
    profiles = results.profiles_of[explanation.model, explanation.instance]
    zeros, responsive = [], []
    for part in explanation.contributions:
        names = results.members(part.feature)
        members = [results.feature_named[name] for name in names if name in used]
        varies = any(member.missing or not member.constant for member in members)
        if varies and abs(part.value) + part.half_width <= rounding:
            zeros.append(part.feature)
            if any(profiles[name].sensitivity > rounding for name in names if name in profiles):
                responsive.append(part.feature)
    if len(reference.background) >= SMALL_BACKGROUND:
        return responsive, False
    return list(dict.fromkeys([*responsive, *zeros])), bool(responsive)


RULE = Imprecise()
