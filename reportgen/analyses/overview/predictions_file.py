"""predictions.parquet: writing it, and counting the decisions that differ between two of them."""

import hashlib
import io
from pathlib import Path
from typing import TYPE_CHECKING

from reportgen.analyses.overview.result import PREDICTIONS_FILE
from reportgen.results.report import Results

if TYPE_CHECKING:
    import pandas as pd

_STAMP = b"reportgen-overview"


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


def adverse_by_row(folder: Path | None, results: Results, model: str) -> dict[object, bool] | None:
    """By id or row; None unless the folder holds this very report's file."""
    if folder is None or results.decision is None or not (folder / PREDICTIONS_FILE).is_file():
        return None
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(folder / PREDICTIONS_FILE)
        if (file.schema_arrow.metadata or {}).get(_STAMP) != _stamp(results):
            return None
        keys, outcomes = file.read([file.schema_arrow.names[0], f"outcome_{model}"]).columns
    except (OSError, ValueError, pa.ArrowException):
        return None
    adverse = results.decision.adverse_outcome
    pairs = zip(keys.to_pylist(), outcomes.to_pylist(), strict=True)
    return {key: outcome == adverse for key, outcome in pairs if outcome is not None}
