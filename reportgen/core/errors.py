"""The errors that a user's input or model can cause. Anything else is a bug of ours."""

import difflib
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

Key = tuple[str | int, ...]


class InputError(Exception):
    """The spec, a file or a model is at fault. `key` is the place in the spec that it concerns."""

    def __init__(self, message: str, key: Key = ()) -> None:
        super().__init__(message, key)
        self.message = message
        self.key = key

    def __str__(self) -> str:
        return self.message


class ModelError(InputError):
    """A model raised, or returned something that is not a prediction."""

    row: Any = None  # the one-row frame that it failed on, where that is known


class AbsentError(InputError):
    """The spec names a row or a level that these data lack, and other data may have.

    `fact` may go into a report. The `hint` quotes the data, so it may not.
    """

    def __init__(self, fact: str, key: Key = (), hint: str = "") -> None:
        super().__init__(fact + hint, key)
        self.fact = fact


class PinError(InputError):
    """A file's SHA-256 is not the one that the spec pins."""


class WorkLostError(InputError):
    """A worker or a scheduler went away before the tasks were done."""


class SpecError(InputError):
    """Every fault found in one pass over a spec."""

    def __init__(self, problems: Iterable[InputError]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(problem.message for problem in self.problems))


def each_problem(error: InputError) -> list[InputError]:
    return error.problems if isinstance(error, SpecError) else [error]


@contextmanager
def belonging_to(*key: str | int) -> Iterator[None]:
    """Any fault in the block but a model's is at this key of the spec."""
    try:
        yield
    except InputError as error:
        for problem in each_problem(error):
            if not isinstance(problem, ModelError):
                problem.key = key
        raise


class Problems:
    """Collects faults, so that a user sees them all at once."""

    def __init__(self) -> None:
        self.errors: list[InputError] = []

    def add(self, message: str, key: Key = ()) -> None:
        self.errors.append(InputError(message, key))

    @contextmanager
    def at(self, *key: str | int) -> Iterator[None]:
        """Keep any input error from the block; one without a key of its own gets this key."""
        try:
            yield
        except InputError as error:
            for problem in each_problem(error):
                problem.key = problem.key or key
                self.errors.append(problem)

    def raise_any(self) -> None:
        if self.errors:
            raise SpecError(self.errors)


class Absences:
    """Collects what the data lack, by the entry of the spec that names it, so that a build can go on without it."""

    def __init__(self, *, tolerated: bool = False) -> None:
        self.tolerated = tolerated
        self.facts: dict[Key, list[str]] = {}
        self.left_out: set[Key] = set()

    def note(self, key: Key, error: AbsentError) -> None:
        if not self.tolerated:
            raise error
        self.facts.setdefault(key[:2], []).append(error.fact)

    @contextmanager
    def leaving_out(self, key: Key) -> Iterator[None]:
        """Ends the block if the entry itself names something absent. A sample without rows stays an error."""
        try:
            yield
        except InputError as error:
            problems = each_problem(error)
            own = [one for one in problems if isinstance(one, AbsentError) and one.key[:2] in ((), key)]
            if own != problems or not self.tolerated:
                raise
            self.left_out.add(key)
            for problem in own:
                self.note(key, problem)

    @property
    def of_instances(self) -> bool:
        return any(key[0] == "instances" for key in self.left_out)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence to append to "unknown ..." messages: the nearest spelling, or else the choices."""
    choices = list(known)
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(name.casefold()[:200], by_folded, n=1)
    if close:
        return f" Did you mean '{by_folded[close[0]]}'?"
    more = ", ..." if len(choices) > 15 else ""
    return f" Choose from: {', '.join(choices[:15])}{more}." if choices else ""


def require(module: str, package: str, purpose: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"{purpose} needs {package} ({error}). Install it: pip install {package}") from error
