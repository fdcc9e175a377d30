"""Imports the code that lies beside a spec, without letting it linger in the process."""

import importlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from reportgen.core.errors import InputError
from reportgen.models.files import sha256_of

_lock = threading.RLock()


class ImportScope:
    """Folders to import from. Their modules are in sys.modules only while the scope is entered.

    Two specs may each have a helpers.py, and a file may be edited between builds in one notebook. Out of
    sys.modules, neither gets the other's code, and cloudpickle sends their classes to workers by value.
    """

    def __init__(self, *folders: Path) -> None:
        self.folders = [folder.resolve() for folder in folders]
        self.modules: dict[str, ModuleType] = {}
        importlib.invalidate_caches()

    def __reduce__(self) -> tuple[Any, ...]:
        return ImportScope, tuple(self.folders)

    @contextmanager
    def entered(self) -> Iterator[None]:
        with _lock:
            path, writes, before = sys.path, sys.dont_write_bytecode, dict(sys.modules)
            # A new list, since another thread's import may be going through the old one.
            sys.path = [*map(str, self.folders), *path]
            sys.dont_write_bytecode = True  # a .pyc can outlive an edit made in the same second
            sys.modules.update(self.modules)
            try:
                yield
            finally:
                new = sys.modules.keys() - before.keys()
                own = {name for name in new if name in self.modules or self._holds(sys.modules[name])}
                self.modules |= {name: sys.modules[name] for name in new if name.split(".")[0] in own}
                for name in self.modules:
                    sys.modules.pop(name, None)
                sys.modules.update({name: before[name] for name in self.modules if name in before})
                sys.path, sys.dont_write_bytecode = path, writes

    def _holds(self, module: ModuleType) -> bool:
        spec = getattr(module, "__dict__", {}).get("__spec__")
        if spec is None or "." in spec.name:
            return False
        places = spec.submodule_search_locations or [spec.origin or ""]
        return any(Path(place).parent in self.folders for place in places)


@dataclass(frozen=True)
class Scoped:
    """A function that may import its neighbours when it is called."""

    scope: ImportScope
    function: Callable[[Any], Any]

    def __call__(self, inputs: Any) -> Any:
        with self.scope.entered():
            return self.function(inputs)


class Reopened:
    """A function that may not survive pickling, so a worker opens it again from the same, unchanged file."""

    def __init__(self, opener: Callable[[], Callable[[Any], Any]], path: Path | None) -> None:
        self._opener = opener
        self._path = path.resolve() if path else None
        self._sha256 = sha256_of(path) if path else None
        self._function: Callable[[Any], Any] | None = opener()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_function": None}

    @property
    def function(self) -> Any:
        if self._function is None:
            if self._path and sha256_of(self._path) != self._sha256:
                raise InputError(f"{self._path.name} changed during the build")
            self._function = self._opener()
        return self._function

    def __call__(self, inputs: Any) -> Any:
        return self.function(inputs)
