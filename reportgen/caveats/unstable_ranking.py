"""Leading contributions cannot be told apart in size."""

from collections.abc import Iterator

from reportgen.caveats.cliques import cliques
from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.numbers import counted
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results

_SETS_LISTED = 4


class UnstableRanking(Rule):
    code = "unstable-ranking"
    title = "Too close to rank"
    about_instances = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for (model, instance), explanation in results.main.items():
            leading = explanation.leading()
            of_reasons = results.tied_reasons(explanation)
            of_leaders = [pair for pair in explanation.ties if pair[0] in leading]
            pairs = list(dict.fromkeys([*of_reasons, *of_leaders]))
            if not pairs:
                continue
            sets = cliques(pairs, explanation.tied)
            listed = "; ".join(say.features(names) for names in sets[:_SETS_LISTED])
            if len(sets) > _SETS_LISTED:
                listed += f"; and {counted(len(sets) - _SETS_LISTED, 'more set')}"
            if explanation.exact:
                how, spec_advice = "are equal in size", ""
            else:
                how = "are too close in size to rank"
                spec_advice = "Some contributions are too close to rank. A larger shapley.budget may part them."
            yield self.caveat(
                "warning" if of_reasons or pairs[0][0] == leading[0] else "note",
                f"These contributions {how}: {listed}.",
                "Give them equal rank.",
                spec_advice=spec_advice,
                model=model,
                instance=instance,
                features=list(dict.fromkeys(name for pair in pairs for name in pair)),
                numbers={"pairs": len(pairs)},
            )


RULE = UnstableRanking()
