"""Building a report, and explaining a table, from Python."""

import html
import os
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reportgen import pipeline
from reportgen.present import csv
from reportgen.present.files import FILE_NAMES, render
from reportgen.schema.document import load
from reportgen.schema.results import Results

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Report:
    """The results of a build. Beside the two tables, the keys of results.json are attributes: `report.caveats`."""

    results: Results
    templates: Path | None = None

    def __getattr__(self, name: str) -> Any:
        if name not in Results.model_fields:
            raise AttributeError(f"a Report has no attribute '{name}'")
        return getattr(self.results, name)

    @property
    def passed(self) -> bool:
        """Whether every check ran and passed."""
        return self.results.passed

    @property
    def contributions(self) -> "pd.DataFrame":
        """The table in contributions.csv."""
        return _frame(csv.CONTRIBUTION_COLUMNS, list(csv.contribution_rows(self.results)))

    @property
    def profiles(self) -> "pd.DataFrame":
        """The table in profiles.csv."""
        return _frame(csv.PROFILE_COLUMNS, list(csv.profile_rows(self.results)))

    def to_dict(self) -> dict[str, Any]:
        """The content of results.json."""
        return self.results.model_dump(mode="json")

    def to_html(self) -> str:
        return render(self.results, ["html"], self.templates).files[FILE_NAMES["html"]].decode()

    def _repr_html_(self) -> str:
        # In a frame, so that the report's styles and the notebook's leave each other alone.
        return (
            f'<iframe title="{html.escape(self.results.title)}" srcdoc="{html.escape(self.to_html())}" '
            'style="width: 100%; height: 80vh; border: 0"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<Report {self.results.title!r}>"


def _frame(columns: Collection[str], rows: list[tuple[Any, ...]]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, columns=list(columns))


def build(
    spec: str | os.PathLike[str] | Mapping[str, Any],
    *,
    data: "pd.DataFrame | None" = None,
    models: Mapping[str, object] | None = None,
    out: str | os.PathLike[str] | None = None,
    approve: bool = False,
) -> Report:
    """Compute the report that a spec describes.

    `data` stands in for the data file. `models` maps names to fitted objects or functions, which stand in for the
    spec's models of those names; the spec may leave them out. With `out`, the report's files are written to that
    folder; without it, nothing is written anywhere, the cache included. `approve` lets the build replace the report
    that a `baseline` check names. Raises InputError where the input is at fault.
    """
    document = load(spec, list(models or ()))
    options = pipeline.Options(data=data, models=models or {}, cache=out is not None)
    if out is None:
        return Report(pipeline.compute(document, options), document.templates)
    built = pipeline.build(document, options, Path(out), None, approve=approve)
    for warning in built.warnings:
        warnings.warn(warning, stacklevel=2)
    return Report(built.results, document.templates)


def explain(
    spec: str | os.PathLike[str] | Mapping[str, Any],
    *,
    data: "pd.DataFrame | None" = None,
    models: Mapping[str, object] | None = None,
    rows: "pd.DataFrame | str | os.PathLike[str] | None" = None,
    model: str | None = None,
) -> "pd.DataFrame":
    """The table of `reportgen explain`: each row's prediction, outcome, principal reasons and contributions.

    `data` and `models` are as for `build`. `rows` is a DataFrame or a file to explain in place of the data's rows, and
    `model` names the model to explain, by default the first. Nothing is written. Raises InputError where the input is
    at fault.
    """
    from reportgen.explaining.run import explain_to_frame
    from reportgen.explaining.setup import Request

    document = load(spec, list(models or ()))
    options = pipeline.Options(data=data, models=models or {})
    source = Path(rows) if isinstance(rows, str | os.PathLike) else rows
    return explain_to_frame(Request(document, options, source, model, warn=_warn))


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=2)
