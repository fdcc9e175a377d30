"""What every caveat and every check is made of."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import singledispatch
from pathlib import Path
from typing import Any, ClassVar

from reportgen.review.wording import Phrasing
from reportgen.schema.base import Comparison
from reportgen.schema.explanations import Explanation
from reportgen.schema.fields import CheckSpec
from reportgen.schema.records import About, Caveat, Proof, Severity, Status
from reportgen.schema.results import Results

RowFiles = tuple[Path | bytes | None, Path | bytes | None]  # predictions.parquet of an old report and of a new one


@dataclass(frozen=True)
class Approved:
    results: Results
    row_files: RowFiles


# By the path in the spec: a stored report, or why it could not be read.
StoredReports = Mapping[str, Approved | str]


class Rule:
    code: ClassVar[str]
    title: ClassVar[str]
    about: ClassVar[About] = "method"
    # It states a fact. The others cross a threshold, which any small change or another seed can tip.
    factual: ClassVar[bool] = False
    # Whoever runs the build can mend it, so the terminal tells them at once.
    for_the_author: ClassVar[bool] = False
    # It is looked for in the instances, and in no other row.
    about_instances: ClassVar[bool] = False

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        raise NotImplementedError

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        """Why it could not be looked for in these models, as a clause; None if it could."""
        return None

    def caveat(self, severity: Severity, message: str, advice: str, **fields: Any) -> Caveat:
        about = "method" if fields.get("instance") else self.about
        return Caveat(code=self.code, about=about, severity=severity, message=message, advice=advice, **fields)


@dataclass(frozen=True)
class Verdict:
    status: Status
    message: str
    limit: str = ""
    value: str = ""
    shown_in: Comparison | None = None
    table: Sequence[Sequence[str]] = ()  # headings, then rows: the evidence that no comparison shows
    proof: Proof | None = None
    size: float = 0.0  # of `value`, for telling the worst of several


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


@singledispatch
def check_title(check: CheckSpec, say: Phrasing) -> str:
    """What must hold, as a sentence without its full stop."""
    raise NotImplementedError(check.check)


@singledispatch
def run_check(check: CheckSpec, scope: Scope) -> Verdict:
    """A check that had nothing to look at answers "not run"."""
    raise NotImplementedError(check.check)


def exceeds(value: float, limit: float) -> bool:
    """A share that equals its limit must not fail by a rounding error in its sum."""
    return value > limit and not math.isclose(value, limit, rel_tol=1e-12)


def combined(verdicts: Sequence[Verdict]) -> Verdict:
    """It passes only if all do."""
    order: list[Status] = ["passed", "not run", "failed"]
    worst = max(verdicts, key=lambda verdict: order.index(verdict.status))
    return replace(worst, message=" ".join(verdict.message for verdict in verdicts))
