"""What passes between the loader and a format: a model before it meets the data, and the data it meets."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from reportgen.data.table import Table
from reportgen.models.model import Model
from reportgen.results.base import Assumption
from reportgen.spec import schema


@dataclass(frozen=True)
class Doubt:
    """A key that the model's entry lacks and its file does not settle."""

    key: str
    values: tuple[Any, ...]
    question: str
    has_default: bool = False  # the first value stands unless something speaks against it
    target_tells: bool = True  # the right value is the one that fits the target better


@dataclass(frozen=True)
class Binding:
    """One model's meeting with a table. Formats add to `notes` and `known_levels` as they decide things."""

    name: str
    spec: schema.ModelSpec
    table: Table
    training: Table
    columns: tuple[str, ...]  # by the table's names, in the model's order
    names: tuple[str, ...]  # the same columns, as the model spells them
    seed: int
    explained_class: str | None
    declared_levels: Collection[str]
    settled: bool  # its file and released libraries settle every prediction; no code of the user's does
    notes: list[str] = field(default_factory=list)
    assumptions: list[Assumption] = field(default_factory=list)
    known_levels: dict[str, frozenset[str]] = field(default_factory=dict)
    needs: dict[str, "Need"] = field(default_factory=dict)  # by column, where the format can tell
    placeholders: dict[str, str] = field(default_factory=dict)  # by column, the text that stands for a missing value
    unseen_levels: dict[str, list[str]] = field(default_factory=dict)
    doubts: dict[str, Doubt] = field(default_factory=dict)  # by key

    def doubt(self, doubt: Doubt) -> None:
        """Leave a key open, unless the spec gives it. Of two doubts about one key, that with no default counts."""
        if getattr(self.spec, doubt.key) is None and (doubt.key not in self.doubts or not doubt.has_default):
            self.doubts[doubt.key] = doubt


class ExactNames(tuple[str, ...]):
    """Column names that were recorded as they stood in training, with their spaces and punctuation."""


@dataclass(frozen=True)
class Opened:
    """A model that has been read but has not met the data."""

    adapt: Callable[[Binding], Model]
    columns: tuple[str, ...] | None = None  # as the model spells them; `bind` finds them in the table
    width: int | None = None  # how many columns it takes, where it knows that but not their names
    ignored: frozenset[str] = frozenset()  # columns that it names and can do without
    modules: frozenset[str] = frozenset()  # the top-level modules whose code makes its predictions
    self_contained: bool = True  # the file and those modules settle every prediction
    version_mismatches: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    # The loader fills in the rest.
    name: str = ""
    spec: schema.ModelSpec = field(default_factory=schema.ModelSpec)
    sha256: str | None = None
    in_memory: bool = False


@dataclass(frozen=True)
class Need:
    """The form in which a model takes one column; `levels` are those that it was trained on, in order."""

    # level: the value as spelled in training; category: a pandas category; code: the level's position;
    # hashed: text as CatBoost makes it, where True is "1"
    form: Literal["as-is", "number", "level", "category", "code", "text", "hashed"]
    levels: tuple[Any, ...] | None = None
    missing: float | None = None  # a number that the model reads as a missing value
    none_for_missing: bool = False  # an encoder that was trained on None does not know NaN
    objects: bool = False  # an encoder that was trained on numbers as Python objects fails on an array of them
    # For a category of plain codes: sets of codes from its file, each of which holds one that it was trained on.
    codes: frozenset[frozenset[int]] | None = None
    maybe_garbled: bool = False  # its `levels` count only if the data bear them out

    @property
    def is_category(self) -> bool:
        return self.form not in ("as-is", "number") or self.codes is not None


AS_IS = Need("as-is")
NUMBER = Need("number")
