"""Turns candidates into rows, and says whether the values that they change are plausible."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
import pandas as pd

from reportgen.arrays import Bools, Ints
from reportgen.data.table import stack, take_cells
from reportgen.methods.column import numbers
from reportgen.methods.counterfactual.values import Options
from reportgen.methods.plausibility.encoding import EncodedRows
from reportgen.methods.plausibility.model import PlausibilityModel, PlausibleValues, Rule


class ChangedRows:
    """One row, and the options of the features that may change. Candidates are as in `search.py`."""

    def __init__(self, row: pd.DataFrame, options: Mapping[str, Options]) -> None:
        self.row = row
        self.features = list(options)
        self.distances = [np.concatenate([[0.0], option.distances]) for option in options.values()]
        self.values = {
            name: stack([row[[name]], option.values.to_frame(name)])[name] for name, option in options.items()
        }
        # For each feature, by the rest of the row: which of its values are plausible.
        self._admitted: list[dict[bytes, Bools]] = [{} for _ in options]

    def frame(self, candidates: Ints) -> pd.DataFrame:
        unchanged = np.zeros(len(candidates), dtype=np.intp)
        columns = {name: take_cells(own, unchanged) for name, own in self.row.items() if name not in self.values}
        for position, name in enumerate(self.features):
            columns[name] = take_cells(self.values[name], candidates[:, position])
        return pd.DataFrame({name: columns[name] for name in self.row.columns}, copy=False)

    def plausible(self, candidates: Ints, model: PlausibilityModel, rule_of: Callable[[str], Rule]) -> Bools:
        """Whether every changed value is plausible given the rest of the final row. Too few data to tell allow it."""
        # A feature's own value plays no part, so candidates that differ only in it share a query.
        queries: dict[int, dict[int, bytes]] = {}  # by feature, then by candidate
        for feature in np.flatnonzero(candidates.any(axis=0)).tolist():
            changing = np.flatnonzero(candidates[:, feature])
            others = candidates[changing]
            others[:, feature] = 0
            queries[feature] = {row: other.tobytes() for row, other in zip(changing.tolist(), others, strict=True)}
        unanswered = dict.fromkeys(
            query for feature in queries for query in queries[feature].values() if query not in self._admitted[feature]
        )
        position_of = {query: position for position, query in enumerate(unanswered)}

        @cache
        def encoded() -> EncodedRows:
            rows = np.frombuffer(b"".join(unanswered), dtype=candidates.dtype).reshape(len(unanswered), -1)
            return model.encode(self.frame(rows))

        plausible = np.ones(len(candidates), dtype=bool)
        for feature, by_row in queries.items():
            name, admitted = self.features[feature], self._admitted[feature]
            remaining = {row: query for row, query in by_row.items() if plausible[row]}
            asked = list(dict.fromkeys(query for query in remaining.values() if query not in admitted))
            if asked:
                rows = encoded().take_rows(np.array([position_of[query] for query in asked]))
                answer = model.plausible_values(name, rule_of(name), rows)
                admitted.update(zip(asked, _admitted_values(answer, len(asked), self.values[name]), strict=True))
            for row, query in remaining.items():
                plausible[row] = admitted[query][candidates[row, feature]]
        return plausible


def _admitted_values(answer: PlausibleValues, rows: int, values: pd.Series) -> Bools:
    """Rows × values: whether each of the rows asked about could hold the value."""
    if answer.bands is not None:
        bands, points = np.array(answer.bands), numbers(values)
        return (bands[:, [0]] <= points) & (points <= bands[:, [1]])
    if answer.levels is None:
        return np.ones((rows, len(values)), dtype=bool)
    # Most rows allow the same few sets of levels.
    row_by_levels = {tuple(levels): row for row, levels in enumerate(answer.levels)}
    flags = {levels: [flag is not False for flag in answer.flags(row, values)] for levels, row in row_by_levels.items()}
    return np.array([flags[tuple(levels)] for levels in answer.levels], dtype=bool)
