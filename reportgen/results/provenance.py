"""What a report was built from, and how it is presented."""

import datetime
from typing import Annotated, Literal

from pydantic import Field

from reportgen.results.base import Record


class Input(Record):
    role: str
    """What the file is for, such as spec, data or model champion."""
    path: str
    """Relative to the spec."""
    sha256: str | None
    """Null for an object that was passed in memory."""


class Provenance(Record):
    inputs: list[Input] = []
    packages: dict[str, str] = {}
    platform: str = ""
    seed: int = 0
    command: str = ""
    """Rebuilds the report from the spec's folder."""
    spec: str = ""
    """The spec's text, with any absolute path made relative."""


class Audit(Record):
    date: datetime.date | None = None
    purpose: str | None = None
    details: dict[str, str] = {}
    signoff: list[str] = []


class Layout(Record):
    top: Annotated[int, Field(ge=1)] = 12
    paper: Literal["a4", "letter"] = "a4"
    logo: Annotated[str, Field(pattern=r"^data:image/(png|jpeg|svg\+xml);base64,[\w+/=]*$")] | None = None
