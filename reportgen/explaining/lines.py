"""Turns a chunk of rows into its lines of the table. This is what a worker runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from reportgen.arrays import Ints
from reportgen.methods.shapley.explainer import Explainer
from reportgen.methods.shapley.rows import NO_REASON, ExplainedRows, principal_reasons
from reportgen.results.models import Decision


@dataclass(frozen=True)
class Chunk:
    first_row: int
    ids: list[str] | None
    features: pd.DataFrame


@dataclass(frozen=True)
class Lines:
    rows: int
    content: Any  # as the file's format encodes them
    has_estimates: bool
    clipped: bool
    without_reason: int  # rows with an adverse outcome that no feature pushes that way


@dataclass(frozen=True, eq=False)
class LineMaker:
    explainer: Explainer
    output: str | None  # None for each row's predicted class
    reason_wordings: dict[str, str]  # for every player, in order
    decision: Decision | None
    with_errors: bool
    encode: Callable[[pa.Table, bool], Any]  # also told whether these are the first lines

    def __call__(self, chunk: Chunk) -> Lines:
        explained = self.explainer.explain_table(chunk.features, self.output)
        table = self._table(chunk, explained)
        content = self.encode(table, chunk.first_row == 0)
        has_estimates = bool(explained.half_widths.any())
        return Lines(len(chunk.features), content, has_estimates, explained.clipped, self._count_without_reason(table))

    def _count_without_reason(self, table: pa.Table) -> int:
        if self.decision is None:
            return 0
        outcomes = table["outcome"].filter(table["reason_1"].is_null())
        return int(outcomes.to_pylist().count(self.decision.adverse_outcome))

    def _table(self, chunk: Chunk, explained: ExplainedRows) -> pa.Table:
        columns: dict[str, Any] = {}
        if chunk.ids is None:
            columns["row"] = chunk.first_row + np.arange(len(chunk.features), dtype=np.int64)
        else:
            columns["id"] = pa.array(chunk.ids, pa.string())
        if self.output is None:
            columns["class"] = _texts(self.explainer.model.outputs, explained.outputs)
        columns["response"] = explained.responses
        if self.decision:
            columns |= self._decision_columns(explained, self.decision)
        columns["prediction"] = explained.predictions
        columns["baseline"] = explained.baselines
        for player, values in zip(self.reason_wordings, explained.values.T, strict=True):
            columns[f"contribution_{player}"] = values
        if self.with_errors:
            for player, half_widths in zip(self.reason_wordings, explained.half_widths.T, strict=True):
                columns[f"error_{player}"] = half_widths
        return pa.table(columns)

    def _decision_columns(self, explained: ExplainedRows, decision: Decision) -> dict[str, Any]:
        reasons = principal_reasons(explained, decision)
        columns = {"outcome": _texts([decision.below, decision.above], reasons.is_above.astype(np.int64))}
        for place, players in enumerate(reasons.players.T, start=1):
            columns[f"reason_{place}"] = _texts(list(self.reason_wordings.values()), players)
        columns["reasons_tied"] = reasons.is_tied
        return columns


def _texts(choices: Sequence[str], positions: Ints) -> pa.Array:
    return pa.array(choices, pa.string()).take(pa.array(positions, mask=positions == NO_REASON))
