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
        reconciled = {record.model for record in results.reconciliations}
        for model in results.models:
            for package, (saved, installed) in model.version_mismatches.items():
                message = f"It was saved with {package} {saved} and is run here with {installed}."
                if model.name in reconciled:
                    yield self.caveat("note", message, "It gives the recorded scores all the same.", model=model.name)
                else:
                    advice = f"Its predictions may differ from those in use. Build with {package} {saved}."
                    yield self.caveat("warning", message, advice, model=model.name)


RULE = VersionMismatch()
