"""The bases of the entries under `comparisons` and `checks`. Each kind is a subclass, listed in its table."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Self

from reportgen.errors import Key
from reportgen.spec.fields import Names, Section, Text
from reportgen.spec.selector import Selector

if TYPE_CHECKING:
    from reportgen.checks.scope import Scope, Verdict
    from reportgen.planner.context import Context
    from reportgen.planner.names import NameChecker
    from reportgen.planner.task import Deferred
    from reportgen.results.comparison import Comparison
    from reportgen.results.phrasing import Phrasing


class Entry(Section):
    def columns(self) -> list[str]:
        """The columns of the data that it names, so that they are read, and spelled its way."""
        return []

    def bookkeeping_columns(self) -> list[str]:
        """Those of its columns that are no features unless a model names them."""
        return []

    def selectors(self) -> Iterator[tuple[str, Selector, Key]]:
        """Its selectors of rows, each with what the rows are for and its key within the entry."""
        return iter(())

    def check_names(self, names: "NameChecker") -> None:
        """Report any name in it that the data or the models lack."""


class ComparisonSpec(Entry):
    compare: str
    title: Text | None = None
    """The heading."""
    text: Text | None = None
    """Your own remarks, in Markdown."""
    models: Names | None = None
    """The models to show."""
    instances: Names | None = None
    """The instances to show, by name; by default all."""
    features: Names | None = None
    """The features to show."""

    def columns(self) -> list[str]:
        return list(self.features or ())

    def check_names(self, names: "NameChecker") -> None:
        names.models(self.models, "models")
        names.features(self.features, "features")

    def plan(self, context: "Context", key: Key) -> "Iterator[Deferred[Comparison]]":
        """Add tasks to the context, and yield for each section a function to call once they have run."""
        raise NotImplementedError

    def includes(self, needed: "ComparisonSpec", context: "Context") -> bool:
        """Whether its results hold all that a check wants from the other entry."""
        wording = {"title", "text"}
        return self.model_dump(exclude=wording) == needed.model_dump(exclude=wording)

    @classmethod
    def by_default(cls, context: "Context", chosen: Sequence["ComparisonSpec"]) -> Self | None:
        """The entry that a spec without `comparisons` gets, given those that earlier kinds have chosen."""
        return None


class CheckSpec(Entry):
    check: str
    models: Names | None = None
    """The models to check; by default all."""

    def check_names(self, names: "NameChecker") -> None:
        names.models(self.models, "models")

    def reports(self) -> list[str]:
        """The paths of the stored reports that it reads."""
        return []

    def comparisons(self) -> list[ComparisonSpec]:
        """Those whose results it reads. The report gets each, unless one of its own `includes` it."""
        return []

    def title(self, say: "Phrasing") -> str:
        """What must hold, as a sentence without its full stop."""
        raise NotImplementedError

    def run(self, scope: "Scope") -> "Verdict":
        raise NotImplementedError
