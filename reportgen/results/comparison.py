"""The base of every comparison's result. A subclass adds its fields, and says how they are told and compared."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from reportgen.results.base import Record, Wording

if TYPE_CHECKING:
    from reportgen.diff.changes import Change, ReportPair
    from reportgen.results.phrasing import Phrasing


class Comparison(Record):
    compare: str
    title: Wording | None = None
    text: str | None = None
    summary: Wording = ""
    models: list[str]
    instance: str | None = None
    output: str | None
    """Null where several classes are shown."""

    def heading(self, say: "Phrasing") -> str:
        """The title, where the spec gives none."""
        raise NotImplementedError

    def summarised(self, say: "Phrasing") -> Self:
        """A copy with its `summary`, the sentence on what to see. It may read any explanation or decision."""
        raise NotImplementedError

    def instance_predictions(self) -> Iterator[tuple[str, str, str, float]]:
        """Model, instance, output and value of each unchanged instance that it shows, on the explained scale."""
        return iter(())

    def identity(self) -> tuple[Any, ...]:
        """What tells it from others of its kind, so that `diff` finds it in another report."""
        return self.compare, tuple(self.models), self.instance, self.output

    def is_comparable(self, models: list[str]) -> bool:
        """Whether `diff` may look at it when it compares only these models."""
        return set(self.models) <= set(models)

    def differences(self, old: Self, pair: "ReportPair") -> "Iterator[Change]":
        """By default, every field that moved by more than its unit allows."""
        return pair.field_changes(old, self)
