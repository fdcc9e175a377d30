"""The base of every caveat."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from reportgen.review.wording import Phrasing
from reportgen.schema.records import Caveat, Severity
from reportgen.schema.results import Results


class Rule:
    code: ClassVar[str]
    title: ClassVar[str]
    # It states a fact. The others cross a threshold, which any small change or another seed can tip.
    factual: ClassVar[bool] = False
    # Whoever runs the build can mend it, so the terminal tells them at once.
    for_the_author: ClassVar[bool] = False
    # It leads the first page only if one of its features has weight in the model.
    matters_as_its_features: ClassVar[bool] = False
    # It is looked for in the instances, and in no other row.
    about_instances: ClassVar[bool] = False

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        raise NotImplementedError

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        """Why it could not be looked for in these models, as a clause; None if it could."""
        return None

    def caveat(self, severity: Severity, message: str, advice: str, **fields: Any) -> Caveat:
        return Caveat(code=self.code, severity=severity, message=message, advice=advice, **fields)
