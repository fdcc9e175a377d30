"""What a check is given, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass

from reportgen.results.explanations import Explanation
from reportgen.results.findings import Status
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results

# By the path in the spec: a stored report, or why it could not be read.
StoredReports = Mapping[str, Results | str]


@dataclass(frozen=True)
class Verdict:
    status: Status
    message: str


@dataclass(frozen=True)
class Scope:
    results: Results
    say: Phrasing
    models: list[str]  # that the check is about
    stored: StoredReports

    @property
    def explanations(self) -> list[Explanation]:
        return [explanation for explanation in self.results.main.values() if explanation.model in self.models]

    @property
    def instances(self) -> str:
        count = len(self.results.instances)
        return "the instance" if count == 1 else f"the {count:,} instances"

    def about(self, explanation: Explanation) -> str:
        return self.say.instance(explanation.instance) + self.in_model(explanation.model)

    def in_model(self, model: str) -> str:
        return f" in {self.say.model(model)}" if len(self.results.models) > 1 else ""
