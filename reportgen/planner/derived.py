"""Adds the spec's derived columns to a table, after checking each formula against what the table records."""

from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd

from reportgen.core import limits
from reportgen.core.arrays import Bools, Floats
from reportgen.core.errors import InputError, Problems, belonging_to
from reportgen.core.numbers import counted
from reportgen.data.cells import matches
from reportgen.data.columns import kind_of, levels_of
from reportgen.data.evaluate import compile_formula
from reportgen.data.table import Derivation, DerivedColumn, Rounding, Table, json_value, label, with_column
from reportgen.methods.column import numbers
from reportgen.methods.scale import decimal_places, rounding_margins
from reportgen.models.inputs import each_level
from reportgen.models.spelling import meaning
from reportgen.schema.expression import names_in
from reportgen.schema.spec import Spec

_NAMED_ROWS = 3
_SAME = 1e-13  # relative; a text file may drop the last digits of a float
_ONLY_FOR_FEATURES = ("range", "grid", "special", "fixed", "change", "reason")


def with_derived(table: Table, spec: Spec) -> Table:
    """For the main data, which also settle how each result is rounded and spelled."""
    if not spec.derived:
        return table
    _check_keys(spec)
    columns: dict[str, DerivedColumn] = {}
    for name in _in_order(spec.derived, table):
        with belonging_to("derived", name):
            column = DerivedColumn(compile_formula(spec.derived[name], table))
            if not column.formula.sources:
                raise InputError("the formula reads no column.")
            if _is_recorded(table, name):
                _check_recorded(table, name, column)
                column = _like_recorded(table, name, column)
                table = replace(table, notes=(*table.notes, *_notes_on_ties(table, name, column)))
        feature = spec.feature(name)
        if feature.levels:
            column = replace(column, dtype=_declared_levels(name, column(table.frame), feature.levels))
        columns[name] = column
        table = _with_column(table, name, column(table.frame), is_category=feature.type in ("categorical", "text"))
    return replace(table, derivation=Derivation(columns), weight=spec.data.weight, exposure=spec.data.exposure)


def with_derived_like(table: Table, main: Table) -> Table:
    """For a further file. It gets the derived columns whose sources it has."""
    for name in main.derivation.computable_from(table.frame.columns):
        column = main.derivation.columns[name]
        if _is_recorded(table, name):
            _check_recorded(table, name, column)
        table = _with_column(table, name, column(table.frame), is_category=main.kinds[name] == "categorical")
        if name in main.levels:
            levels = tuple(dict.fromkeys([*main.levels[name], *table.levels.get(name, ())]))
            table = replace(table, levels={**table.levels, name: levels})
        table = replace(table, kinds={**table.kinds, name: main.kinds[name]})
    weight, exposure = (name if name in table.kinds else None for name in (main.weight, main.exposure))
    return replace(table, derivation=main.derivation, weight=weight, exposure=exposure)


def _check_keys(spec: Spec) -> None:
    if len(spec.derived) > limits.DERIVED_COLUMNS:
        raise InputError(f"this is past the limit of {limits.DERIVED_COLUMNS} derived columns.", ("derived",))
    problems = Problems()
    for name in spec.derived:
        if name in (spec.data.id, spec.data.target):
            problems.add("the id and the target must be columns of the data, and cannot be derived.", ("derived", name))
        feature = spec.feature(name)
        for key in _ONLY_FOR_FEATURES:
            if getattr(feature, key):
                message = f"'{name}' is derived, and changes only with its sources. Give them the {key} instead."
                problems.add(message, ("features", name, key))
    problems.raise_any()


def _in_order(formulas: Mapping[str, str], table: Table) -> list[str]:
    """Each derived column after those that it reads."""
    known = list(dict.fromkeys([*table.frame.columns, *formulas]))
    reads = {
        name: [column for word in names_in(formula) for column in matches(word, known) if column in formulas]
        for name, formula in formulas.items()
    }
    try:
        order = list(TopologicalSorter(reads).static_order())
    except CycleError as error:
        circle = error.args[1][::-1]
        message = f"derived columns are computed from each other, in a circle: {' → '.join(circle)}."
        raise InputError(message, ("derived", circle[0])) from error
    depths: dict[str, int] = {}
    for name in order:
        depths[name] = 1 + max((depths[source] for source in reads[name]), default=0)
        if depths[name] > limits.DERIVED_DEPTH:
            message = f"this is past the limit of {limits.DERIVED_DEPTH} derived columns that each build on the last."
            raise InputError(message, ("derived", name))
    return order


def _is_recorded(table: Table, name: str) -> bool:
    return name in table.frame and bool(table.frame[name].notna().any())


def _are_amounts(table: Table, name: str, results: pd.Series) -> bool:
    return results.dtype.kind == "f" and table.kinds[name] in ("numeric", "whole")


def _check_recorded(table: Table, name: str, column: DerivedColumn) -> None:
    results, recorded = column.formula(table.frame), table.frame[name]
    known = (results.notna() & recorded.notna()).to_numpy()
    broken: Bools = results.isna().to_numpy() != recorded.isna().to_numpy()
    if _are_amounts(table, name, results):
        values = numbers(recorded)[known]
        noise = _SAME * np.abs(values).max(initial=0)  # what arithmetic in another order may leave of a result of 0
        broken[known] = np.abs(results.to_numpy()[known] - values) > rounding_margins(values) + noise
    else:
        computed, stored = (each_level(cells[known], meaning, None, object) for cells in (results, recorded))
        broken[known] = computed != stored
    if not broken.any():
        return
    examples = [
        f"{table.row_name(row)} has {_shown(recorded.iloc[row])} where it gives {_shown(results.iloc[row])}"
        for row in np.flatnonzero(broken)[:_NAMED_ROWS].tolist()
    ]
    raise InputError(
        f"the column '{name}' contradicts the formula {column.formula.expression} in {broken.sum():,} of "
        f"{len(broken):,} rows, by more than rounding: {'; '.join(examples)}. Correct the formula or the data."
    )


def _shown(value: object) -> str:
    cell = json_value(value)
    return "no value" if cell is None else f"{cell:.10g}" if isinstance(cell, float) else repr(cell)


def _like_recorded(table: Table, name: str, column: DerivedColumn) -> DerivedColumn:
    """The column, made to give what the data record for each of their rows."""
    known = table.frame[name].notna()
    results, recorded = column.formula(table.frame)[known], table.frame[name][known]
    if _are_amounts(table, name, results):
        exact, values = results.to_numpy(), numbers(recorded)
        misses = {
            rounding: ~np.isclose(rounding(exact) if rounding else exact, values, rtol=_SAME, atol=0)
            for rounding in _possible_roundings(values)
        }
        rounding = min(misses, key=lambda candidate: misses[candidate].sum())
        exceptions = dict(zip(exact[misses[rounding]].tolist(), values[misses[rounding]].tolist(), strict=True))
        column = replace(column, rounding=rounding, recorded_as=exceptions)
    else:
        first = ~results.duplicated()
        pairs = zip(results[first].tolist(), recorded[first].tolist(), strict=True)
        column = replace(column, recorded_as={result: cell for result, cell in pairs if repr(result) != repr(cell)})
    keeps_dtype = isinstance(recorded.dtype, pd.CategoricalDtype) or recorded.dtype.kind in "iu"
    return replace(column, dtype=recorded.dtype if keeps_dtype else None)


def _notes_on_ties(table: Table, name: str, column: DerivedColumn) -> list[str]:
    """Where the data record one result in two ways, a formula can give only one of them."""
    if not column.recorded_as or table.kinds[name] not in ("numeric", "whole"):
        return []
    same = np.isclose(numbers(column(table.frame)), numbers(table.frame[name]), rtol=_SAME, atol=0, equal_nan=True)
    rows = counted(int((~same).sum()), "row")
    note = f"The data round equal results of '{name}' in different ways, so in {rows} its last digit here differs"
    return [] if same.all() else [f"{note} from theirs."]


def _possible_roundings(values: Floats) -> list[Rounding | None]:
    """Where several fit the data equally, the first is taken."""
    nonzero = values[values != 0]
    decimals = decimal_places(values)
    mantissa_decimals = decimal_places(nonzero / 10 ** np.floor(np.log10(np.abs(nonzero))))
    roundings: list[Rounding | None] = [None]
    for halves_up in (False, True):
        if decimals is not None:
            roundings.append(Rounding("decimals", decimals, halves_up))
        if mantissa_decimals is not None:
            roundings.append(Rounding("significant digits", mantissa_decimals + 1, halves_up))
    return [*roundings, Rounding("single precision")]


def _declared_levels(name: str, values: pd.Series, declared: list[str]) -> pd.CategoricalDtype:
    key = ("features", name, "levels")
    present = {meaning(value): value for value in values.dropna().unique().tolist()}
    listed = [meaning(level) for level in declared]
    if len(set(listed)) < len(listed):
        raise InputError("a level is listed twice.", key)
    for word, value in present.items():
        if word not in listed:
            raise InputError(f"the formula of '{name}' also gives '{label(value)}'.", key)
    return pd.CategoricalDtype([present.get(word, level) for word, level in zip(listed, declared, strict=True)])


def _with_column(table: Table, name: str, values: pd.Series, *, is_category: bool) -> Table:
    frame = with_column(table.frame, name, values)
    kind = "categorical" if is_category else kind_of(values)
    levels = {other: known for other, known in table.levels.items() if other != name}
    if kind in ("boolean", "categorical"):
        levels[name] = (False, True) if kind == "boolean" else levels_of(values)
    return replace(table, frame=frame, kinds={**table.kinds, name: kind}, levels=levels)
