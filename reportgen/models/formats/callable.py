"""A Python function from a DataFrame to predictions."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from reportgen.core.errors import InputError, ModelError, suggest
from reportgen.models.inputs import Inputs
from reportgen.models.model import Binding, Model, Opened, blamed
from reportgen.models.outputs import assemble
from reportgen.models.user_code import ImportScope, Reopened, Scoped


def open_callable(reference: str, file: Path | None, folder: Path) -> Opened:
    """The function that `reference` names, as file.py:name or module:name."""
    place, _, name = (part.strip() for part in reference.rpartition(":"))
    if not place or not name:
        raise InputError(f"Write the callable as file.py:name or module:name, not '{reference}'.")
    function = Reopened(partial(_import, place, name, file and file.resolve(), folder.resolve()), file)
    # Whatever its modules import may decide its predictions.
    used = [
        value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        for module in function.function.scope.modules.values()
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
        try:
            return attempt(binding.names)
        except ModelError:
            if numbered != binding.names:
                with suppress(ModelError):
                    return attempt(numbered)
            raise

    return Opened(adapt, self_contained=False)


def _import(place: str, name: str, file: Path | None, folder: Path) -> Scoped:
    scope = ImportScope(file.parent, folder) if file else ImportScope(folder)
    with blamed(f"{place} could not be imported"), scope.entered():
        member: Any = _run_file(file) if file else importlib.import_module(place)
        for part in name.split("."):
            if not hasattr(member, part):
                known = [key for key in dir(member) if key[0] != "_" and callable(getattr(member, key, None))]
                raise InputError(f"{place} has no '{part}'.{suggest(part, known)}")
            member = getattr(member, part)
    if not callable(member) or isinstance(member, type):
        raise InputError(f"'{name}' in {place} is not a function. Name a function or a method of an object.")
    return Scoped(scope, member)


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
