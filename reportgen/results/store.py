"""Results as JSON text, and back from any of the three files that carry them."""

import base64
import io
import json
import logging
import re
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from reportgen.errors import InputError
from reportgen.results.report import DISTRIBUTION, FORMAT, Results

RESULTS_FILE = "results.json"
DATA_URL = "data:application/json;base64,"
_EMBEDDED = re.compile(rb'<a id="results"[^>]* href="' + DATA_URL.encode() + rb'([\w+/=]*)"')
_SPREAD_DEPTH = 3


class NoResultsError(ValueError):
    """A page or a PDF that carries no results."""


def dumps(results: Results) -> bytes:
    # An older report gains no fields, whose defaults would claim that it had recorded them.
    fields = results.model_dump(mode="json", exclude_unset=results.predates(metadata.version(DISTRIBUTION)))
    return (_spread(fields, 0) + "\n").encode()


def _spread(value: Any, depth: int) -> str:
    """JSON with a line for each field of each record, so that two files compare well line by line."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        opening, closing = "[", "]"
        lines = [_spread(item, depth + 1) for item in value]
    elif isinstance(value, dict) and value and depth < _SPREAD_DEPTH:
        opening, closing = "{", "}"
        lines = [f"{json.dumps(key, ensure_ascii=False)}: {_spread(item, depth + 1)}" for key, item in value.items()]
    else:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    indent = "\n" + " " * depth
    return opening + ",".join(f"{indent} {line}" for line in lines) + indent + closing


def kind_of(content: bytes) -> str:
    """Which of json, html and pdf a report's bytes are."""
    if content.startswith(b"%PDF"):
        return "pdf"
    return "html" if content.lstrip().startswith(b"<") else "json"


def embedded_json(content: bytes) -> bytes:
    kind = kind_of(content)
    if kind == "html":
        links = _EMBEDDED.findall(content)
        if len(links) != 1:
            raise NoResultsError("it does not carry one set of results")
        return base64.b64decode(links[0])
    if kind == "pdf":
        import pypdf

        logging.getLogger("pypdf").setLevel(logging.CRITICAL)
        try:
            return pypdf.PdfReader(io.BytesIO(content)).attachments[RESULTS_FILE][0]
        except Exception as error:
            raise NoResultsError(f"no {RESULTS_FILE} can be read from its attachments") from error
    return content


def read(path: Path, shown_as: str | None = None) -> Results:
    name = shown_as or path
    try:
        stored = json.loads(embedded_json(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read the report {name}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not a reportgen report: {error}.") from error
    version = stored.get("format") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{name} is not a reportgen report: it names no results format.")
    if version > FORMAT:
        raise InputError(
            f"{name} has the newer results format {version}, and this reportgen reads up to format {FORMAT}. "
            "Upgrade reportgen to open it."
        )
    try:
        results = Results.model_validate(stored)
        _check_consistency(results)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{name} is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
    except LookupError as error:
        raise InputError(f"{name} is damaged: its records do not fit together at {error}.") from error
    return results


def _check_consistency(results: Results) -> None:
    """Raises LookupError unless each model explains each instance, and each profile fits its grid."""
    for model in results.models:
        for instance in results.instances:
            for profile in results.profiles_of[model.name, instance.name].values():
                points = {len(profile.grid), len(profile.predictions), len(profile.plausible)}
                if profile.feature not in results.feature_named or len(points) > 1 or profile.own >= min(points):
                    raise LookupError(f"the profile of {profile.feature}")
