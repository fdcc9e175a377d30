"""Writes a first spec for a data file and its models."""

from collections.abc import Sequence
from pathlib import Path

from reportgen.errors import InputError
from reportgen.starter.draft import first_draft, model_entries
from reportgen.starter.proposals import workable_proposals
from reportgen.starter.text import bare_spec, spec_text


def starter_spec(data: Path, model_files: Sequence[str], target: str | None, out: Path, no_code: bool) -> str:
    """The spec's text. It has been planned as it stands, and again with its commented lines."""
    if not model_files and target is None:
        raise InputError("Give a model with --model FILE, or a column for a stand-in model with --target COLUMN.")
    models = model_entries(model_files)
    try:
        draft = first_draft(data, models, target, no_code)
    except InputError as error:
        start = bare_spec({"path": str(data), "target": target}, models, out)
        lines = [str(error), "  No spec was written. To set the keys named above, start from this one:", ""]
        raise InputError("\n".join([*lines, *(f"  {line}" for line in start)])) from error
    return spec_text(draft, workable_proposals(draft, no_code), out)
