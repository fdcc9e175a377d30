"""Models that belong to no library: a Python function of a DataFrame, or a column of recorded scores."""

import importlib.util
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from reportgen.core.errors import InputError, suggest
from reportgen.models.files import ImportScope, Reopened
from reportgen.models.inputs import Inputs
from reportgen.models.model import ROUNDING, Binding, Model, Opened, blamed, ranking_advice
from reportgen.models.outputs import assemble, first_that_works
from reportgen.schema.spec import ModelSpec

_KEYS_OF_A_REAL_MODEL = ("sha256", "format", "features", "rounds", "offset", "missing", "codes", "score_tolerance")


def open_callable(reference: str, file: Path | None, folder: Path) -> Opened:
    """The function that `reference` names, as file.py:name or module:name."""
    place, _, name = (part.strip() for part in reference.rpartition(":"))
    if not place or not name:
        raise InputError(f"Write the callable as file.py:name or module:name, not '{reference}'.")
    scope = ImportScope(file.resolve().parent, folder) if file else ImportScope(folder)
    function = Reopened(partial(_import, place, name, file and file.resolve(), scope), file)
    # Whatever its modules import may decide its predictions.
    used = [
        value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        for module in scope.modules.values()
        for key, value in vars(module).items()
        if not key.startswith("__")
    ]
    modules = frozenset(text.split(".")[0] for text in [*used, None if file else place] if isinstance(text, str))
    return replace(open_function(function, f"Python function {Path(place).name}:{name}"), modules=modules)


def open_function(function: Callable[[Any], Any], description: str) -> Opened:
    def adapt(binding: Binding) -> Model:
        def attempt(names: tuple[str | int, ...]) -> Model:
            return assemble(binding, description, Inputs(names, (None,) * len(names), "frame"), function, "unknown")

        # Every column's name is read as text, though the function may know the column "0" as 0.
        numbered = tuple(int(name) if name.isdecimal() else name for name in binding.names)
        return first_that_works(attempt, dict.fromkeys([binding.names, numbered]))

    return Opened(adapt, self_contained=False)


def _import(place: str, name: str, file: Path | None, scope: ImportScope) -> Callable[[Any], Any]:
    with blamed(f"{place} could not be imported"), scope.entered():
        member: Any = _run_file(file) if file else importlib.import_module(place)
        for part in name.split("."):
            if not hasattr(member, part):
                known = [key for key in dir(member) if key[0] != "_" and callable(getattr(member, key, None))]
                raise InputError(f"{place} has no '{part}'.{suggest(part, known)}")
            member = getattr(member, part)
    if not callable(member) or isinstance(member, type):
        raise InputError(f"'{name}' in {place} is not a function. Name a function or a method of an object.")
    return partial(scope.call, member)


def _run_file(file: Path) -> ModuleType:
    name = file.stem.replace(".", "_")
    while name in sys.modules:
        name += "_"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    # From the source, which the pin vouches for, and never from a .pyc beside it.
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


# A column of recorded scores


def open_column(spec: ModelSpec) -> Opened:
    for key in _KEYS_OF_A_REAL_MODEL:
        if getattr(spec, key) is not None:
            raise InputError(f"{key} is for a model that can be called. Give path or callable too, or remove {key}.")
    return Opened(_adapt_column, column=spec.scores)


def _adapt_column(binding: Binding) -> Model:
    (column,), table = binding.columns, binding.table
    scores = table.frame[column].dropna()
    if scores.empty:
        raise binding.fault("scores", f"'{column}' is empty.")
    if table.kinds[column] not in ("numeric", "whole"):
        message = f"'{column}' must hold numbers. If a text in it means no score, list that in data.missing."
        raise binding.fault("scores", message)
    binding.table = replace(table, frame=table.frame.loc[scores.index])
    model = assemble(binding, "Recorded scores", Inputs((column,), (None,), "frame"), pd.DataFrame, "unknown")
    has_two_classes = table.target and not table.exposure and table.frame[table.target].nunique() == 2
    should_be_probabilities = (model.classifier or has_two_classes) and not model.ranking
    if should_be_probabilities and not scores.between(-ROUNDING, 1 + ROUNDING).all():
        problem = f"'{column}' runs from {scores.min():.6g} to {scores.max():.6g}, so it holds no probabilities."
        raise binding.fault("scores", f"{problem} {ranking_advice(binding.name)}")
    # A task is named by the rows that it takes, and those hold the scores.
    fingerprint = repr(["column", model.outputs, model.ranking, getattr(model.call, "place", None)])
    return replace(model, column=column, fingerprint=fingerprint)
