"""Results as JSON text and back from any file that carries them, and predictions.parquet beside them."""

import base64
import hashlib
import io
import json
import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from reportgen.core.errors import InputError
from reportgen.schema.migrations import migrated
from reportgen.schema.results import FORMAT, Results

if TYPE_CHECKING:
    import pandas as pd

RESULTS_FILE = "results.json"
DATA_URL = "data:application/json;base64,"
_EMBEDDED = re.compile(rb'<a id="results"[^>]* href="' + DATA_URL.encode() + rb'([\w+/=]*)"')
_SPREAD_DEPTH = 3
_STAMP = b"reportgen-overview"


class NoResultsError(ValueError):
    """A page or a PDF that carries no results."""


def dumps(results: Results) -> bytes:
    return (_spread(results.model_dump(mode="json"), 0) + "\n").encode()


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
    if kind_of(content) == "html":
        links = _EMBEDDED.findall(content)
        if len(links) != 1:
            raise NoResultsError("it does not carry one set of results")
        return base64.b64decode(links[0])
    if kind_of(content) == "pdf":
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
        content = path.read_bytes()
        if path.suffix.lower() == ".docx":
            raise InputError(
                f"{name} is an editable copy for Word, which carries no results and which verify does not cover. "
                f"Give the report's {RESULTS_FILE}, report.html or report.pdf."
            )
        stored = json.loads(embedded_json(content))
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
        results = Results.model_validate(migrated(stored))
        _check_consistency(results)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{name} is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{name} is damaged: its records do not fit together at {error}.") from error
    return results


def _check_consistency(results: Results) -> None:
    """Raises LookupError unless each model explains each instance, and each profile fits its grid."""
    for model in results.explained_models:
        for instance in results.instances:
            for profile in results.profiles_of[model.name, instance.name].values():
                points = {len(profile.grid), len(profile.predictions), len(profile.plausible)}
                if profile.feature not in results.feature_named or len(points) > 1 or profile.own >= min(points):
                    raise LookupError(f"the profile of {profile.feature}")


def _stamp(results: Results) -> bytes:
    """Ties the file to its report, since an earlier build may have left one in the same folder."""
    summary = [(record.model, record.mean, record.data_sha256, record.decisions_sha256) for record in results.overview]
    return hashlib.sha256(repr(summary).encode()).hexdigest().encode()


def write_predictions(frame: "pd.DataFrame", results: Results) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata({_STAMP: _stamp(results)})
    file = io.BytesIO()
    pq.write_table(table, file)
    return file.getvalue()


def outcomes_by_row(source: Path | bytes | None, results: Results, model: str) -> dict[object, str] | None:
    """Each row's outcome, or else its class, by id or position. None unless `source` is this very report's file."""
    if source is None or (isinstance(source, Path) and not source.is_file()):
        return None
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(io.BytesIO(source) if isinstance(source, bytes) else source)
        if (file.schema_arrow.metadata or {}).get(_STAMP) != _stamp(results):
            return None
        column = f"{'outcome' if results.decision else 'class'}_{model}"
        keys, outcomes = file.read([file.schema_arrow.names[0], column]).columns
    except (OSError, ValueError, pa.ArrowException):
        return None
    pairs = zip(keys.to_pylist(), outcomes.to_pylist(), strict=True)
    return {key: outcome for key, outcome in pairs if outcome is not None}
