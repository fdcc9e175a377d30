"""A model's fingerprint, its derived inputs, and the choice between two ways to read it."""

import math
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.arrays import Floats
from reportgen.core.errors import InputError
from reportgen.data.cells import spec_number
from reportgen.data.table import Table, column_by_codes, floats, label, with_column
from reportgen.models.files import digest
from reportgen.models.model import NUMBER, Binding, Doubt, Model, Opened, observed
from reportgen.models.spelling import TakesText, alike, spread
from reportgen.schema.base import Assumption
from reportgen.schema.spec import ModelSpec

# Asking for these by name saves a scan of everything installed.
_LIKELY = {"sklearn": ("scikit-learn",), "xgboost": ("xgboost", "xgboost-cpu"), "mlflow": ("mlflow", "mlflow-skinny")}
_scan = cache(metadata.packages_distributions)

_ROWS = 5_000
# What it takes to fit clearly better: a paired t statistic, over so many rows that differ.
_LEAST_T = 4.0
_LEAST_ROWS = 5
# Many swaps of columns are tried, so one must also remove a good part of the error.
_MOST_SWAPS = 120
_SWAP_ROWS = 200
_ERROR_LEFT = 0.8
_RATE_ROWS = 50_000
# Limits on the log of actual over expected.
_NEAR = math.log(1.15)
_FAR = math.log(1.2)


# What identifies its predictions


def fingerprint(opened: Opened, binding: Binding, model: Model) -> str | None:
    """`model.fingerprint` holds whatever else its format knows that the predictions depend on."""
    cacheable = binding.spec.cache
    if cacheable is None:  # then its file and released libraries must settle every prediction
        cacheable = opened.self_contained and all(map(_is_released, opened.modules))
    # Nothing identifies an object in memory, so not even `cache: true` can make its key.
    if opened.in_memory or not cacheable:
        return None
    dtypes = [binding.table.frame[column].dtype for column in model.columns]
    return digest(
        opened.sha256,
        binding.spec.model_dump(exclude={"label", "cache", "sha256", "path"}),
        model.fingerprint,
        model.columns,
        [(str(dtype), list(getattr(dtype, "categories", ())), getattr(dtype, "ordered", 0)) for dtype in dtypes],
        model.prepare,
        (model.outputs, model.classifier, model.scores, getattr(model.call, "place", None)),
    )


def packages(modules: Iterable[str]) -> tuple[str, ...]:
    """The installed distributions that these modules were imported from."""
    return tuple(sorted({found.name for found in map(_distribution, modules) if found is not None}))


def _is_released(module: str) -> bool:
    """Whether a version number says what the module's code is."""
    if module in sys.stdlib_module_names:
        return True
    distribution = _distribution(module)
    if distribution is None or distribution.read_text("RECORD") is None:
        return False
    # An installer writes direct_url.json for a folder, a repository or an archive (PEP 610), whose code can
    # change under one version. A conda package is a release, and keeps the file from its own build.
    from_conda = (distribution.read_text("INSTALLER") or "").strip() == "conda"
    return from_conda or distribution.read_text("direct_url.json") is None


def _distribution(module: str) -> metadata.Distribution | None:
    """The installed one that lies where the module was imported from."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None or module in sys.stdlib_module_names:
        return None
    for find_names in (lambda: _LIKELY.get(module, (module,)), lambda: _scan().get(module, ())):
        for distribution in (found for name in find_names() for found in metadata.distributions(name=name)):
            if Path(str(distribution.locate_file(""))) in Path(file).parents[:2]:
                return distribution
    return None


# Inputs that are computed from the features


def features_behind(columns: Iterable[str], table: Table) -> tuple[str, ...]:
    """The features that settle these columns."""
    sources = table.derivation.without(table.exposure).sources(columns)
    return tuple(name for name in sources if name != table.exposure)


def with_computed_inputs(model: Model, table: Table) -> Model:
    """The model, made to take features alone: it computes derived columns, and an exposure of 1, from them."""
    exposure, features = table.exposure, features_behind(model.columns, table)
    if features == model.columns:
        return model
    if not features:
        raise InputError(f"Model '{model.name}' reads nothing but the exposure.", ("models", model.name))
    derivation = table.derivation.without(exposure).only_for(model.columns)
    inputs = {name: features_behind([name], table) for name in model.columns}
    exposed = [name for name in model.columns if exposure in derivation.sources([name])]
    ones = {exposure: table.frame[exposure].dtype} if exposure and exposed else {}
    notes = [f"It is given 1 for the exposure '{name}', so its predictions are rates." for name in ones]
    assumptions = list(model.assumptions)
    for name in filter(inputs.get, exposed):
        given = "so the model is given other values of it than the data have"
        advice = f"If it should keep its values, put '{name}' in the data and remove it from derived."
        assumptions.append(Assumption(message=f"'{name}' is computed for an exposure of 1, {given}.", advice=advice))
    for name, known in model.known_levels.items():  # the caveat about unseen levels covers only features
        if name in table.derivation and (unseen := set(map(label, table.frame[name].dropna().unique())) - known):
            message = f"The formula of '{name}' gives '{min(unseen)}', which the model was not trained on."
            assumptions.append(Assumption(message=message, advice=f"Check the levels in derived.{name}."))
    # The repr of pandas' categories leaves some out.
    formulas = [(*entry, list(getattr(entry[1].dtype, "categories", ()))) for entry in derivation.columns.items()]

    def prepare(rows: pd.DataFrame) -> Any:
        for name, dtype in ones.items():
            rows = with_column(rows, name, pd.Series(np.ones(len(rows)), rows.index, dtype))
        return model.prepare(derivation.apply(rows)[list(model.columns)].copy())

    return replace(
        model,
        columns=features,
        inputs=inputs,
        prepare=prepare,
        known_levels={name: levels for name, levels in model.known_levels.items() if name in features},
        notes=(*model.notes, *notes),
        assumptions=tuple(assumptions),
        fingerprint=model.fingerprint and digest(model.fingerprint, exposure, ones, formulas),
    )


# Columns that a model takes as the file spells them


class Readings:
    """The data as read, and read again with the columns that models take as text."""

    def __init__(self, read: Callable[[Collection[str]], Table]) -> None:
        self._with_texts = cache(read)
        self.table = self._with_texts(frozenset())
        self._texts: dict[str, frozenset[str]] = {}  # by model

    def bind(self, bind_to: Callable[[Table], Model]) -> Model:
        texts = frozenset[str]()
        while True:
            try:
                model = bind_to(self._with_texts(texts))
            except TakesText as takes:
                texts = texts.union(takes.columns)  # a column that stays text is never asked for again
            else:
                self._texts[model.name] = texts
                notes = [f"It takes '{column}' as text, spelled as in the file." for column in sorted(texts)]
                return replace(model, notes=(*model.notes, *notes))

    def shared(self, models: Mapping[str, Model]) -> tuple[Table, dict[str, Model]]:
        """The table that keeps as text what any model takes so, and the models made to take that table."""
        texts = frozenset[str]().union(*self._texts.values())
        table = self._with_texts(texts)
        return table, {name: self._rereading(model, table, texts - self._texts[name]) for name, model in models.items()}

    def _rereading(self, model: Model, table: Table, texts: frozenset[str]) -> Model:
        values, known_levels = {}, dict(model.known_levels)
        for column in filter(texts.__contains__, model.columns):
            cells = table.frame[column].dropna().drop_duplicates()
            values[column] = self.table.frame[column].loc[cells.index].set_axis(pd.Index(cells.tolist(), dtype=object))
            if known := known_levels.get(column):
                known_levels[column] = known | {text for text, value in values[column].items() if label(value) in known}
        if not values:
            return model

        def prepare(rows: pd.DataFrame) -> Any:
            """Texts first become the values that reading makes of them, which are indexed by their texts."""
            rows = rows.copy()
            for column, lookup in values.items():
                codes, spelled = pd.factorize(rows[column])
                cells = [lookup[text] if text in lookup.index else _new_value(text, lookup) for text in spelled]
                rows[column] = column_by_codes(lookup, cells, codes).set_axis(rows.index)
            return model.prepare(rows)

        lookups = [(column, list(lookup.items())) for column, lookup in values.items()]
        key = model.fingerprint and digest(model.fingerprint, lookups)
        return replace(model, prepare=prepare, known_levels=known_levels, fingerprint=key)


def _new_value(text: str, values: pd.Series) -> Any:
    """For a text that only a further file holds."""
    if isinstance(values.iloc[0], str):
        return text.strip()
    if (number := spec_number(text)) is None or values.dtype.kind in "bM":
        raise ValueError(f"'{text}' is not among the data's values of '{values.name}', nor a number")
    return number


# Keys that its file leaves open, the order of columns that it does not name, and rates against totals


@dataclass(frozen=True, eq=False)
class _Reading:
    keys: dict[str, Any]
    predicted: Floats  # rows × outputs
    errors: Floats | None


def settle(binding: Binding, bind_as: Callable[[dict[str, Any]], Model]) -> tuple[dict[str, Any], list[str]]:
    """The keys to add to the model's entry, and notes on why. `bind_as` gives the model under such keys."""
    doubts, table = list(binding.doubts.values()), binding.table
    rows = spread(table.frame, _ROWS) if all(doubt.has_default for doubt in doubts) else table.frame
    readings: list[_Reading] = []
    for values in product(*(doubt.values for doubt in doubts)):
        keys = {doubt.key: value for doubt, value in zip(doubts, values, strict=True)}
        try:
            model = with_computed_inputs(bind_as(keys), table)
        except InputError:
            continue
        rows = rows if readings or model.takes(rows) else rows.dropna(subset=list(model.columns))
        if (predicted := model.try_predict(rows)) is not None:
            readings.append(_Reading(keys, predicted, _errors(model, table, rows, predicted)))
    if not readings:
        return {}, []  # the model's own error is the one to show

    scored = readings
    if binding.spec.scores:  # whether the closest reading truly matches is for the reconciliation to say
        recorded = floats(pd.to_numeric(rows[binding.spec.scores], errors="coerce"))
        gaps = [np.nan_to_num(np.abs(reading.predicted.T - recorded)).max(axis=1).min() for reading in readings]
        scored = [reading for reading, gap in zip(readings, gaps, strict=True) if gap <= 2 * min(gaps)]

    def beats(one: _Reading, other: _Reading) -> bool:
        comparable = all(doubt.target_tells or one.keys[doubt.key] == other.keys[doubt.key] for doubt in doubts)
        return comparable and _clearly_better(one.errors, other.errors)

    left = [reading for reading in scored if not any(beats(other, reading) for other in scored)]
    for doubt in doubts:
        if doubt.has_default and any(reading.keys[doubt.key] == doubt.values[0] for reading in scored):
            left = [reading for reading in left if reading.keys[doubt.key] == doubt.values[0]]
            if not left:  # the data may have shifted, so the target alone does not overturn a default
                raise _question(binding, doubt, "It fits the target clearly better if read in the less usual way.")

    chosen, notes = left[0], []
    for doubt in doubts:
        if _differs(chosen, left, doubt.key):
            raise _question(binding, doubt, "Its recorded scores do not settle it." if binding.spec.scores else "")
        value = chosen.keys[doubt.key]
        if _differs(chosen, readings, doubt.key) and not (doubt.has_default and value == doubt.values[0]):
            by_target = _differs(chosen, scored, doubt.key)
            why = "fits the target clearly better" if by_target else "gives its recorded scores"
            notes.append(f"It is read with {doubt.key}: {label(value).lower()}, which {why}.")
    return chosen.keys, notes


def check_column_order(model: Model, binding: Binding) -> None:
    """For a model that names no columns: stop if it fits the target clearly better with two of them swapped."""
    table = binding.table
    quantities = [column for column in model.columns if table.kinds[column] in ("numeric", "whole")]
    numbers = [column for column in quantities if binding.needs.get(column) == NUMBER]
    if table.target is None or len(numbers) < 2:
        return
    rows = spread(table.frame, _SWAP_ROWS)
    given = rows[list(model.columns)]
    nearest_first = (pair for gap in range(1, len(numbers)) for pair in zip(numbers, numbers[gap:], strict=False))
    pairs = list(islice(nearest_first, _MOST_SWAPS))
    swapped = [with_column(with_column(given, first, given[second]), second, given[first]) for first, second in pairs]
    if (predicted := model.try_predict(pd.concat([given, *swapped], ignore_index=True))) is None:
        return
    as_given, *others = (_errors(model, table, rows, part) for part in np.split(predicted, len(pairs) + 1))
    for (first, second), errors in zip(pairs, others, strict=True):
        if _clearly_better(errors, as_given, _ERROR_LEFT):
            raise InputError(
                f"It does not name its columns, and fits the target clearly better with '{first}' and '{second}' "
                f"swapped than in the order {', '.join(model.columns)}. List them in training order under "
                f"models.{binding.name}.features."
            )


def check_rates(model: Model, spec: ModelSpec, table: Table) -> Model:
    """Stops where rate × exposure misses the target's total, and the predictions meet it as they stand."""
    if table.exposure is None or table.target is None or model.classifier:
        return model
    if model.off_target:
        doubt = Assumption(
            message=f"Its predictions are shown as '{table.target}' for one unit of '{table.exposure}', "
            f"but {model.off_target}.",
            advice="Check data.exposure and its unit, and data.target, against those that the model was fitted with.",
        )
        return replace(model, assumptions=(*model.assumptions, doubt))
    is_mean = not (model.quantile or model.expectile)  # the totals of any other aim need not meet the target's
    if not is_mean or spec.fit or model.takes_offset or not pd.api.types.is_numeric_dtype(table.frame[table.target]):
        return model
    frame = table.frame if model.can_be_called else table.frame.dropna(subset=[model.column])
    rows = spread(frame[frame[table.target].notna() & (frame[table.exposure] > 0)], _RATE_ROWS)
    if (rates := model.try_predict(rows)) is None:
        return model
    weights = rows[table.total_weight].astype(float) if table.total_weight else pd.Series(1.0, rows.index)
    actual = float(weights @ rows[table.target].astype(float))
    expected = float(weights @ (rates[:, 0] * rows[table.exposure].astype(float)))
    as_totals = float(weights @ rates[:, 0])
    if min(actual, expected, as_totals) <= 0 or abs(math.log(actual / expected)) < _FAR:
        return model
    if abs(math.log(actual / as_totals)) >= _NEAR or spec.offset is not None:
        return model
    raise InputError(
        f"Model '{model.name}': Actual over expected is {actual / expected:.2f} if its predictions are rates, and "
        f"{actual / as_totals:.2f} if they are totals for each row's own exposure. If they are totals, remove "
        f"data.exposure. If they are rates, set models.{model.name}.offset, to false unless it was trained with one.",
        ("models", model.name),
    )


def _differs(chosen: _Reading, readings: Sequence[_Reading], key: str) -> bool:
    """Whether that key alone makes a difference among these readings."""
    return any(
        [name for name in other.keys if other.keys[name] != chosen.keys[name]][:1] == [key]
        and not alike(other.predicted, chosen.predicted)
        for other in readings
    )


def _question(binding: Binding, doubt: Doubt, evidence: str) -> InputError:
    choices = " or ".join(label(value).lower() for value in doubt.values)
    advice = f"Set models.{binding.name}.{doubt.key} to {choices}."
    return InputError(" ".join(filter(None, [doubt.question, evidence, advice])))


def _errors(model: Model, table: Table, rows: pd.DataFrame, predicted: Floats) -> Floats | None:
    """Each row's squared error (Brier's, for classes) over a constant's mean one; NaN for a row with no target."""
    if table.target is None or model.off_target or model.scores or model.quantile or model.expectile:
        return None
    target = rows[table.target]
    if not model.classifier and not pd.api.types.is_numeric_dtype(target):
        return None
    known, truth = target.notna().to_numpy(), observed(model, target)
    if table.exposure:
        predicted = predicted * rows[[table.exposure]].to_numpy(dtype=float)
    variance = truth[known].var(axis=0).sum() if known.any() else 0.0
    return np.where(known, ((predicted - truth) ** 2).sum(axis=1) / variance, np.nan) if variance else None


def _clearly_better(errors: Floats | None, others: Floats | None, share: float = 1.0) -> bool:
    """It must leave under that share of the error; and beat a constant, or it would win by merely predicting less."""
    if errors is None or others is None or np.nanmean(errors) >= min(share * float(np.nanmean(others)), 1):
        return False
    gains = (others - errors)[np.abs(others - errors) > 1e-9]
    return len(gains) >= _LEAST_ROWS and bool(gains.mean() > _LEAST_T * gains.std(ddof=1) / np.sqrt(len(gains)))
