"""A model or the data could be read in two ways that give different numbers."""

from collections.abc import Iterator

from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results


class OpenAssumption(Rule):
    code = "assumption"
    title = "An assumption to confirm"
    for_the_author = True
    since = "0.4.0"

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for assumption in results.data.assumptions:
            yield self.caveat("warning", assumption.message, assumption.advice)
        for model in results.models:
            for assumption in model.assumptions:
                yield self.caveat("warning", assumption.message, assumption.advice, model=model.name)


RULE = OpenAssumption()
