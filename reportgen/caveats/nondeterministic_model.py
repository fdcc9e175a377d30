"""A model gave different predictions for the same rows."""

from collections.abc import Iterator

from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.numbers import number
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results


class NondeterministicModel(Rule):
    code = "nondeterministic-model"
    title = "The model does not repeat itself"
    factual = True
    for_the_author = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for model in results.models:
            if model.repeat_gap:
                yield self.caveat(
                    "serious",
                    f"Called twice on the same rows, it gave predictions up to {number(model.repeat_gap)} apart.",
                    "No number about it is exact or can be reproduced. Fix its random seed and build again.",
                    model=model.name,
                    numbers={"gap": model.repeat_gap},
                )


RULE = NondeterministicModel()
