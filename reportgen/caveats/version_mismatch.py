"""A model runs on another version of its library than the one that saved it."""

from collections.abc import Iterator

from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results


class VersionMismatch(Rule):
    code = "version-mismatch"
    title = "Saved with another library version"
    factual = True
    for_the_author = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for model in results.models:
            for package, (saved, installed) in model.version_mismatches.items():
                yield self.caveat(
                    "warning",
                    f"It was saved with {package} {saved} and is run here with {installed}.",
                    f"Its predictions may differ from those in use. Build with {package} {saved}.",
                    model=model.name,
                )


RULE = VersionMismatch()
