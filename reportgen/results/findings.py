"""Caveats and the outcomes of checks."""

from typing import Literal

from reportgen.results.base import Quoted, Record, Wording

Severity = Literal["serious", "warning", "note"]
Status = Literal["passed", "failed", "not run"]


class Caveat(Record):
    code: str
    severity: Severity
    model: str | None = None
    instance: str | None = None
    features: list[str] = []
    message: Wording
    advice: Wording
    numbers: dict[str, Quoted] = {}


class CheckRecord(Record):
    check: str
    name: Wording
    status: Status
    message: Wording
