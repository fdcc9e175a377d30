"""Caveats about the Shapley values themselves."""

from collections.abc import Iterator

from reportgen.audit.cliques import cliques
from reportgen.audit.decisions import displaced
from reportgen.results.bounds import log_odds_bound
from reportgen.results.numbers import counted, listing, number, percent
from reportgen.results.phrasing import Phrasing
from reportgen.results.records import DEFAULT_REFERENCE, Caveat, Contribution, Explanation, Results

SMALL_REFERENCE = 30
LEADING = 3
WIDE_INTERVAL = 0.15  # half its width, over the largest contribution
NOTABLE = 0.05  # of the largest contribution
SMALL_BACKGROUND = 500


def reference_sensitive(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for (model, instance), by_reference in results.by_reference.items():
        first = by_reference[DEFAULT_REFERENCE]
        changes = {
            name: lost for name, one in by_reference.items() if one is not first and (lost := dropped(first, one))
        }
        if changes:
            among = "principal reasons" if first.decision else f"{LEADING} largest contributions on the same side"
            sentences = [
                f"Against “{name}”, {say.features(lost)} {'is' if len(lost) == 1 else 'are'} "
                f"no longer among the {among}."
                for name, lost in changes.items()
            ]
            features = list(dict.fromkeys(name for lost in changes.values() for name in lost))
            yield Caveat(
                code="reference-sensitive",
                severity="warning",
                model=model,
                instance=instance,
                features=features,
                message=" ".join(sentences),
                advice="Quote them only together with the reference, and choose the one that fits the question.",
                numbers={"changed": len(features)},
            )


def dropped(first: Explanation, other: Explanation) -> list[str]:
    """The reasons, or else the leading features, that do not hold against the other reference."""
    if first.decision:
        return [reason for reason in first.reasons if displaced(reason, other.reasons, other)]
    leaders = other.leading(LEADING)
    return [
        name
        for name in first.leading(LEADING)
        if (name not in leaders and not any(other.tied(name, last) for last in leaders[-1:]))
        or first.part(name).value * other.part(name).value < 0
    ]


def small_reference(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for name, reference in results.references.items():
        if reference.rows < SMALL_REFERENCE and not reference.instance:
            which = "The reference" if name == DEFAULT_REFERENCE else f"The reference “{name}”"
            yield Caveat(
                code="small-reference",
                severity="note" if reference.rows == 1 else "warning",
                message=f"{which}, {reference.description}, holds only {counted(reference.rows, 'row')}.",
                advice="Read the contributions as a contrast with just that, or widen the reference.",
                numbers={"rows": reference.rows},
            )


def unstable_ranking(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for (model, instance), explanation in results.main.items():
        leading = explanation.leading()
        of_reasons = results.tied_reasons(explanation)
        if pairs := list(dict.fromkeys([*of_reasons, *(pair for pair in explanation.ties if pair[0] in leading)])):
            how = "are equal in size" if explanation.exact else "are too close in size to rank"
            sets = cliques(pairs, explanation.tied)
            yield Caveat(
                code="unstable-ranking",
                severity="warning" if of_reasons or pairs[0][0] == leading[0] else "note",
                model=model,
                instance=instance,
                features=list(dict.fromkeys(name for pair in pairs for name in pair)),
                message=f"These contributions {how}: {'; '.join(say.features(names) for names in sets[:4])}"
                + (f"; and {counted(len(sets) - 4, 'more set')}." if sets[4:] else "."),
                advice="Give them equal rank."
                + ("" if explanation.exact else " A larger shapley.budget may part them."),
                numbers={"pairs": len(pairs)},
            )


def imprecise(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for (model, instance), explanation in results.main.items():
        if explanation.exact:
            continue
        largest, rounding = (max(abs(part.value) for part in explanation.contributions), results.rounding(explanation))
        reference = results.references[DEFAULT_REFERENCE]
        wide = [part for part in explanation.ranked() if part.half_width > max(WIDE_INTERVAL * largest, rounding)]
        # Such an interval may be several times too narrow, so it is stretched before it is called negligible.
        fragile = [
            part.feature
            for part in explanation.ranked()
            if part.feature in explanation.fragile and abs(part.value) + 3 * part.half_width > NOTABLE * largest
        ]
        silent, responsive = (
            _silent(results, explanation) if len(reference.background) < reference.rows else ([], False)
        )
        sentences = []
        if wide:
            widest = max(wide, key=lambda part: part.half_width)
            sentences.append(
                f"The interval for {say.feature(widest.feature)} is as wide as ±\u00a0{number(widest.half_width, 2)}."
            )
        if fragile:
            sentences.append(
                f"A few sampled rows carry {say.features(fragile, 4)}, so the intervals there may be too narrow."
            )
        if silent:
            share = min(3 / len(reference.background), 1)
            sentences.append(
                f"None of the {len(reference.background):,} sampled rows gave "
                f"{say.features(silent, 4)} a contribution, "
                f"though up to {percent(share)} of the reference’s rows could."
            )
        if sentences:
            yield Caveat(
                code="imprecise",
                severity="warning" if wide or responsive or set(fragile) & set(explanation.leading()) else "note",
                model=model,
                instance=instance,
                features=list(dict.fromkeys([*(part.feature for part in wide), *fragile, *silent])),
                message=" ".join(sentences),
                advice="Raise shapley.budget, and shapley.background if the spec sets it.",
                numbers={
                    "widest": max(part.half_width for part in explanation.contributions),
                    "background": len(reference.background),
                },
            )


def _silent(results: Results, explanation: Explanation) -> tuple[list[str], bool]:
    """Zeros that the sample may have missed, and whether the model is seen to respond to any of them."""
    used, rounding = results.model_named[explanation.model].features, results.rounding(explanation)
    profiles = results.profiles_of[explanation.model, explanation.instance]
    small = len(results.references[DEFAULT_REFERENCE].background) < SMALL_BACKGROUND

    def could_matter(part: Contribution) -> bool:
        members = [results.feature_named[name] for name in results.members(part.feature) if name in used]
        return abs(part.value) + part.half_width <= rounding and any(one.missing or not one.constant for one in members)

    zeros = [part.feature for part in explanation.contributions if could_matter(part)]
    moving = [
        player
        for player in zeros
        if any(profiles[name].sensitivity > rounding for name in results.members(player) if name in profiles)
    ]
    return (list(dict.fromkeys([*moving, *zeros])) if small else moving), bool(moving) and small


def clipped(results: Results, say: Phrasing) -> Iterator[Caveat]:
    bound = log_odds_bound(results.output.clip)
    for model in results.models if results.output.scale == "log-odds" else ():
        affected = [one.instance for one in results.explanations if one.model == model.name and one.clipped]
        affected += [
            one.instance
            for one in results.profiles
            if one.model == model.name and max(map(abs, one.predictions)) > bound - 1e-9
        ]
        if affected:
            yield Caveat(
                code="clipped",
                severity="warning",
                model=model.name,
                message="It gives probabilities at or next to 0 or 1, so its log-odds "
                f"were clipped at ±\u00a0{number(bound)} "
                f"for {listing(map(say.instance, dict.fromkeys(affected)), 3)}.",
                advice="The sizes shown depend on that bound. Use scale: prediction for this model.",
                numbers={"bound": bound, "instances": len(set(affected))},
            )
