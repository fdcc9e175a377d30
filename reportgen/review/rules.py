"""What every caveat and every check is made of."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import singledispatch
from pathlib import Path
from typing import Any

from reportgen.review.wording import Phrasing
from reportgen.schema.base import Comparison
from reportgen.schema.explanations import Explanation
from reportgen.schema.fields import CheckSpec
from reportgen.schema.records import WORST_FIRST, About, Caveat, Proof, Severity, Status
from reportgen.schema.results import Results

FALSE_ALARMS = 0.05  # the share of reports that may raise an alarm where nothing is wrong, over all its tests

RowFiles = tuple[Path | bytes | None, Path | bytes | None]  # predictions.parquet of an old report and of a new one


@dataclass(frozen=True)
class Approved:
    results: Results
    row_files: RowFiles


# By the path in the spec: a stored report, or why it could not be read.
StoredReports = Mapping[str, Approved | str]
Finder = Callable[[Results, Phrasing], Iterator[Caveat]]


@dataclass(frozen=True)
class Rule:
    """A kind of caveat. One without a `finder` comes from the search for flaws, which needs the model and the data."""

    code: str
    title: str
    finder: Finder | None = None
    _: KW_ONLY
    about: About = "method"
    # It states a fact. The others cross a threshold, which any small change or another seed can tip.
    factual: bool = False
    for_the_author: bool = False  # whoever runs the build can mend it, so the terminal tells them at once
    about_instances: bool = False  # it is looked for in the instances, and in no other row
    leads_to: Collection[str] = ()  # the codes of the findings that it can bring about, whatever their features
    # It accounts for any finding on the same features that comes after it in the table and `follows_features`.
    blames_features: bool = False
    follows_features: bool = False


def rule_in(table: list[Rule], code: str, title: str, **traits: Any) -> Callable[[Finder], None]:
    """A decorator that adds a finder to a table of rules."""
    return lambda finder: table.append(Rule(code, title, finder, **traits))


def caveat(severity: Severity, message: str, advice: str, **fields: Any) -> Caveat:
    """For a rule's finder. `find_caveats` adds the code."""
    return Caveat(code="", severity=severity, message=message, advice=advice, **fields)


class UnmeasuredError(LookupError):
    """The results lack the comparison that a check reads."""


@dataclass(frozen=True)
class Verdict:
    status: Status
    message: str
    limit: str = ""
    value: str = ""
    shown_in: Comparison | None = None
    table: Sequence[Sequence[str]] = ()  # headings, then rows: the evidence that no comparison shows
    proof: Proof | None = None
    size: float = -math.inf  # how bad `value` is, for telling the worst of several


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


def combined(verdicts: Sequence[Verdict]) -> Verdict:
    """It passes only if all do. Its figures are those of the worst that settles its status."""
    worst = min(verdicts, key=lambda verdict: (WORST_FIRST.index(verdict.status), -verdict.size))
    return replace(worst, message=" ".join(verdict.message for verdict in verdicts))
