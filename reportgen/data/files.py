"""Opens a data file with the reader for its format."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from reportgen.data.delimited import read_delimited
from reportgen.data.json_lines import read_json_lines
from reportgen.data.layout import keep_data
from reportgen.data.sheet import Sheet
from reportgen.data.workbook import read_workbook
from reportgen.errors import InputError
from reportgen.spec import schema

_UNREAD = {".xls", ".xlsb", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".feather", ".pkl", ".pickle", ".rds"}


def sheet_of_frame(frame: pd.DataFrame, name: str, spellings: Collection[str]) -> Sheet:
    headers = [str(header) for header in frame.columns]
    columns = [frame.iloc[:, position].reset_index(drop=True) for position in range(len(headers))]
    for level, header in enumerate(frame.index.names):
        if header in spellings and header not in headers:
            headers.insert(0, header)
            columns.insert(0, pd.Series(frame.index.get_level_values(level)))
    return Sheet(name, headers, columns, lambda row: f"row {row}")


def read_sheet(path: Path, data: schema.Data, spellings: Collection[str]) -> Sheet:
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if ending in _UNREAD:
        raise InputError(f"{path.name} is in a format that is not read. Save it as CSV, .xlsx or Parquet.")
    try:
        if ending in (".xlsx", ".xlsm"):
            return read_workbook(path, data, spellings)
        if ending in (".parquet", ".pq"):
            sheet = sheet_of_frame(pd.read_parquet(path), path.name, spellings)
        elif ending in (".jsonl", ".ndjson", ".json"):
            sheet = read_json_lines(path, data.encoding)
        else:
            return read_delimited(path, data, spellings)
        count = max(map(len, sheet.columns), default=0)
        return keep_data(sheet, np.arange(count - (data.footer or 0)), data)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        reason = getattr(error, "strerror", None) or str(error).replace(str(path), path.name)
        raise InputError(f"{path.name} cannot be read: {reason}") from error
