"""A reference holds few rows."""

from collections.abc import Iterator

from reportgen.caveats.rule import Rule
from reportgen.results.explanations import DEFAULT_REFERENCE
from reportgen.results.findings import Caveat
from reportgen.results.numbers import counted
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results

SMALL_REFERENCE = 30


class SmallReference(Rule):
    code = "small-reference"
    title = "A small reference"
    factual = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for name, reference in results.references.items():
            if reference.rows < SMALL_REFERENCE and not reference.instance:
                which = "The reference" if name == DEFAULT_REFERENCE else f"The reference “{name}”"
                yield self.caveat(
                    "note" if reference.rows == 1 else "warning",
                    f"{which}, {reference.description}, holds only {counted(reference.rows, 'row')}.",
                    "Read the contributions as a contrast with just that, or widen the reference.",
                    numbers={"rows": reference.rows},
                )


RULE = SmallReference()
