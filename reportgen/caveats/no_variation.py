"""Features are empty or constant throughout the data."""

from collections.abc import Iterator

from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results


class NoVariation(Rule):
    code = "no-variation"
    title = "Nothing to vary"

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        empty = [feature.name for feature in results.features if feature.missing == results.data.rows]
        constant = [feature.name for feature in results.features if feature.constant and not feature.missing]
        for names, state in ((empty, "empty"), (constant, "constant")):
            if names:
                yield self.caveat(
                    "note",
                    f"{say.features(names)} {'is' if len(names) == 1 else 'are'} {state} throughout the data.",
                    "A zero contribution here does not show that the model ignores the feature.",
                    features=names,
                    numbers={"rows": results.data.rows},
                )


RULE = NoVariation()
