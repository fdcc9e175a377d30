"""Caveats and the outcomes of checks."""

from typing import Literal

from reportgen.results.base import Quoted, Record, Wording

Severity = Literal["serious", "warning", "note"]
Status = Literal["passed", "failed", "not run"]


class Caveat(Record):
    code: str
    severity: Severity
    model: str | None = None
    quoted_model: str | None = None
    """Where it holds for every model, the one whose number the message gives."""
    instance: str | None = None
    features: list[str] = []
    message: Wording
    advice: Wording
    spec_advice: Wording = ""
    """What the spec's author can do about it. The terminal shows it, and the pages do not."""
    numbers: dict[str, Quoted] = {}

    @property
    def shown_with(self) -> str | None:
        """The model beside whose tables and figures it is true; None for any."""
        return self.model or self.quoted_model


class CheckRecord(Record):
    check: str
    name: Wording
    status: Status
    message: Wording
