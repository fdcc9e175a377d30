"""Guesses what a column is for, from its name and its values."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from reportgen.data.cells import skeleton
from reportgen.data.table import Table, label
from reportgen.planner.study import Study

_ID_NAME = re.compile(r"(^|[\W_])(id|key|uuid|rownames?)$", re.IGNORECASE)
_SCORE_NAME = re.compile(r"score|pred|prob|fitted|(^|[\W_])(pd|yhat)($|[\W_])", re.IGNORECASE)
_WEIGHT_WORDS = {"weight", "weights", "wt", "wgt"}
_EXPOSURE_WORDS = {"exposure", "expo", "years", "duration"}
_GROUP_WORDS = {"sex", "gender", "race", "ethnicity", "age", "marital", "religion", "nationality", "disability"}
_EARLIER_WORDS = {"train", "training", "dev", "development"}
_LATER_WORDS = {"test", "testing", "val", "valid", "validation", "holdout", "oot"}

_MOST_LEVELS = 12
_EARLIER_SHARE = 0.7
_LEAST_CORRELATION = 0.2
_TRIAL_ROWS = 2000


@dataclass(frozen=True)
class Split:
    column: str
    conditions: dict[str, str]  # by the name of each sample, the earlier one first


def id_column(table: Table, spoken_for: Iterable[str]) -> str | None:
    excluded = set(map(skeleton, spoken_for))
    return next((name for name in table.frame if skeleton(name) not in excluded and _names_rows(table, name)), None)


def _names_rows(table: Table, name: str) -> bool:
    values = table.frame[name]
    is_number = re.fullmatch(r"[\d.,]+|.*%", str(values.iloc[0]))
    is_text = table.kinds[name] == "categorical" and not is_number
    return bool((_ID_NAME.search(name) or is_text) and values.notna().all() and values.is_unique)


def holds_percentages(table: Table, name: str) -> bool:
    return table.kinds[name] == "categorical" and any(str(level).endswith("%") for level in table.levels[name])


def could_be_scores(table: Table, name: str) -> bool:
    return bool(_SCORE_NAME.search(name)) or holds_percentages(table, name)


def class_columns(study: Study) -> list[str]:
    """The unused columns that hold exactly the model's classes."""
    frame, classes = study.table.frame, set(study.audited.outputs)
    unused = [name for name in frame if name not in study.features]
    return [name for name in unused if set(map(label, frame[name].dropna().unique())) == classes]


def first_predictions(study: Study) -> pd.DataFrame:
    """The audited model's predictions for rows spread evenly over the data, with a column for each output."""
    frame = study.table.frame
    rows = frame.iloc[:: max(1, len(frame) // _TRIAL_ROWS)]
    return pd.DataFrame(study.audited.predict(rows), index=rows.index, columns=list(study.audited.outputs))


def target_column(study: Study, predictions: pd.DataFrame, candidates: Sequence[str]) -> str | None:
    """The unused column that follows the predictions most closely."""
    table, output = study.table, study.audited.outputs[-1]
    rows = table.frame.loc[predictions.index]
    if study.audited.classifier:
        outcomes = {name: rows[name].map(label) == output for name in class_columns(study)}
    else:
        unused = [name for name in candidates if name not in study.features and not could_be_scores(table, name)]
        outcomes = {name: rows[name] for name in unused if _is_number(table, name)}
    varying = pd.DataFrame(outcomes, index=rows.index, dtype=float)
    varying = varying.loc[:, varying.nunique() > 1]
    if varying.empty or predictions[output].nunique() < 2:
        return None
    correlations = varying.corrwith(predictions[output], method="spearman")
    return str(correlations.idxmax()) if correlations.max() >= _LEAST_CORRELATION else None


def weight_column(table: Table, candidates: Sequence[str]) -> str | None:
    return next((name for name in candidates if _words(name) & _WEIGHT_WORDS and _can_weigh(table, name)), None)


def exposure_column(table: Table, candidates: Sequence[str]) -> str | None:
    return next((name for name in candidates if _words(name) & _EXPOSURE_WORDS and _can_weigh(table, name)), None)


def group_column(table: Table, candidates: Sequence[str], unused: Sequence[str]) -> str | None:
    """One whose name suggests groups of people, or else an unused one with a few levels."""
    named = [name for name in candidates if _words(name) & _GROUP_WORDS]
    usable = [name for name in named if _is_number(table, name) or _has_few_levels(table, name)]
    usable += [name for name in candidates if name in unused and _has_few_levels(table, name)]
    return usable[0] if usable else None


def split(table: Table, candidates: Sequence[str]) -> Split | None:
    """By a column with levels such as train and test, or else by a date or a year."""
    for name in candidates:
        levels = [label(level) for level in table.levels[name]] if _has_few_levels(table, name) else []
        earlier = [level for level in levels if _words(level) & _EARLIER_WORDS]
        later = [level for level in levels if _words(level) & _LATER_WORDS and level not in earlier]
        if earlier and later:
            conditions = {"development": _equals(name, earlier[0]), "validation": _equals(name, later[0])}
            return Split(name, conditions)
    for name in candidates:
        is_year = table.kinds[name] == "whole" and name.lower() == "year"
        values = table.frame[name].dropna()
        if (is_year or table.kinds[name] == "date") and values.nunique() > 1:
            start = max(values.quantile(_EARLIER_SHARE, interpolation="higher"), values[values > values.min()].min())
            cut = label(start) if is_year else str(start.date())
            column = _in_expression(name)
            return Split(name, {"earlier": f"{column} < {cut}", "later": f"{column} >= {cut}"})
    return None


def _equals(name: str, level: str) -> str:
    constant = f'"{level}"' if "'" in level else f"'{level}'"
    return f"{_in_expression(name)} == {constant}"


def _in_expression(name: str) -> str:
    is_plain = re.fullmatch(r"[^\W\d]\w*", name) and name.lower() not in ("and", "or", "not", "in", "true", "false")
    return name if is_plain else f"`{name}`"


def _words(name: str) -> set[str]:
    """Of a name in snake_case, CamelCase or plain words."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def _is_number(table: Table, name: str) -> bool:
    return table.kinds[name] in ("numeric", "whole")


def _can_weigh(table: Table, name: str) -> bool:
    values = table.frame[name]
    return _is_number(table, name) and bool(values.notna().all() and values.min() >= 0 and values.max() > 0)


def _has_few_levels(table: Table, name: str) -> bool:
    return 2 <= len(table.levels.get(name, ())) <= _MOST_LEVELS
