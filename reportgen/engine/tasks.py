"""A unit of work, known by the digest of everything that its outcome depends on."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache, partial
from typing import Any, Generic, TypeVar, get_type_hints

import numpy as np
import pandas as pd
from pydantic import BaseModel, TypeAdapter

from reportgen.models.files import digest
from reportgen.models.model import Model

Outcome = TypeVar("Outcome")
Deferred = Callable[[], Outcome]  # what can be had once the tasks have run


@dataclass(frozen=True)
class Cost:
    method: str  # for the listing of a plan
    model_rows: int = 0  # for each of the task's models
    seconds: float = 0.0  # nominal, apart from the models' calls


@dataclass(eq=False)
class Task(Generic[Outcome]):
    kind: str
    about: str
    cost: Cost
    call: partial[Outcome]
    key: str
    models: tuple[Model, ...]
    packages: tuple[str, ...]  # the optional ones that it needs, with its models'
    outcome: Outcome | None = None

    @property
    def cacheable(self) -> bool:
        return all(model.fingerprint is not None for model in self.models)

    def accept(self, text: bytes) -> None:
        """Every outcome passes through JSON, so that it is the same from here, a worker or the cache."""
        self.outcome = _outcome_type(self.call.func).validate_json(text)

    def result_now(self) -> Outcome:
        """For a task whose outcome is needed before the runner has given it one."""
        if self.outcome is None:
            self.accept(outcome_json(self.call))
        return self.result()

    def result(self) -> Outcome:
        if self.outcome is None:
            raise RuntimeError(f"the task '{self.kind}: {self.about}' has not run")
        return self.outcome


@cache
def _outcome_type(function: Callable[..., Any]) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(function, include_extras=True)["return"])


def outcome_json(call: partial[Any]) -> bytes:
    return _outcome_type(call.func).dump_json(call())


class Tasks:
    """The tasks of one build. Asking twice for the same work gives the same task."""

    def __init__(self) -> None:
        self._by_key: dict[str, Task[Any]] = {}
        self._frames: dict[int, tuple[pd.DataFrame, str]] = {}  # holds each frame, so that its id stays its own

    def __iter__(self) -> Iterator[Task[Any]]:
        return iter(self._by_key.values())

    def add(
        self, kind: str, about: str, cost: Cost, call: partial[Outcome], *, packages: Sequence[str] = ()
    ) -> Task[Outcome]:
        """`call` is a module-level function. The task's models are those in its arguments.

        It declares that it returns a record or a `Packed` array, or a container of those and of scalars.
        An argument is a scalar, an array, a series, a frame, a model, a record, or a container or dataclass of those.
        A dataclass field with `compare=False` is left out of the task's name, so the other fields must determine it.
        """
        models: dict[str, Model] = {}
        arguments = self._content([call.args, call.keywords], models)
        needed = (*packages, *(name for model in models.values() for name in model.packages))
        key = digest(call.func.__module__, call.func.__qualname__, arguments)
        return self._by_key.setdefault(key, Task(kind, about, cost, call, key, tuple(models.values()), needed))

    def _content(self, value: Any, models: dict[str, Model]) -> Any:
        """What stands for the value in a task's name. The models in it are added to `models`."""
        if value is None or isinstance(value, str | int | float | np.number):
            return value
        if isinstance(value, Model):
            if value.name not in models or value.fingerprint is None:
                models[value.name] = value
            return value.name, value.fingerprint, value.columns, value.outputs  # an outcome may quote the name
        if isinstance(value, np.ndarray | pd.Series):
            return _describe_array(value)
        if isinstance(value, pd.DataFrame):
            if id(value) not in self._frames:
                columns = [(name, _describe_array(column)) for name, column in value.items()]
                self._frames[id(value)] = value, digest(columns)
            return self._frames[id(value)][1]
        if isinstance(value, BaseModel):
            return value.model_dump_json()
        if isinstance(value, Mapping):
            return [(name, self._content(item, models)) for name, item in value.items()]
        if isinstance(value, list | tuple):
            return [self._content(item, models) for item in value]
        return [self._content(getattr(value, field.name), models) for field in fields(value) if field.compare]


def _describe_array(values: Any) -> tuple[Any, ...]:
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):  # its repr leaves out levels past the first few
        return dtype.categories.tolist(), dtype.ordered, _describe_array(values.array.codes)
    if isinstance(dtype, np.dtype) and not dtype.hasobject:
        array = values if isinstance(values, np.ndarray) else values.to_numpy()
        return dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()
    return dtype, values.shape, digest(values.tolist())
