"""The base of every comparison's result. A subclass adds its fields, and says how they are told and compared."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from reportgen.results.base import Record, Wording
from reportgen.results.explanations import Contribution
from reportgen.results.findings import Caveat
from reportgen.results.plotted import Plotted

if TYPE_CHECKING:
    from reportgen.diff.changes import Change, ReportPair
    from reportgen.render.bands import Band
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

    def subject(self, say: "Phrasing") -> list[str]:
        """What stands beside the title: the instance, and the model and the class if the report has others."""
        names = [say.instance(self.instance)] if self.instance else []
        if len(self.models) == 1 and len(say.results.models) > 1:
            names.append(say.model(self.models[0]))
        if self.output is not None and not self.instance and self.output != say.results.output.explained:
            names.append(say.response_name(self.output))
        return names

    def bands(self, say: "Phrasing") -> "list[Band]":
        """Rows of figures. They are the whole section unless there is a template sections/<compare>.html."""
        return []

    def view(self, say: "Phrasing") -> Any:
        """Whatever else its template needs, as `section.view`."""
        return None

    def plotted(self, say: "Phrasing") -> dict[str, list[Plotted]]:
        """The numbers of the charts that its template draws, by title. Figures in `bands` carry their own."""
        return {}

    def concerns(self, caveat: Caveat) -> bool:
        """Whether a warning about one of its models should stand beside it."""
        return False

    def remedy(self, caveat: Caveat, say: "Phrasing") -> str | None:
        """One sentence on what it finds about the matter that a caveat raises; None if it has no answer to that."""
        return None

    def importance_over_the_data(self) -> list[Contribution]:
        """Each player's mean absolute contribution, if it measures that, for the first page."""
        return []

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
