"""Building a report, and explaining a table, from Python."""

import html
import os
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from reportgen import destinations, pipeline
from reportgen.core.errors import InputError
from reportgen.data.files import as_pandas
from reportgen.present import blocks, csv, pictures
from reportgen.present.files import FILE_NAMES, render
from reportgen.schema.document import Document, load
from reportgen.schema.performance import PerformanceResult
from reportgen.schema.results import Results
from reportgen.stats.metrics import NAMES_BY_HEADING

SpecSource = str | os.PathLike[str] | Mapping[str, Any]
Frame = Any  # of pandas, polars or Arrow

_FINDING_COLUMNS = (
    *("code", "severity", "about", "model", "sample", "features", "segment"),
    *("headline", "message", "stake", "advice", "response"),
)
_METRIC_COLUMNS = ("model", "sample", "by", "segment", "rows", "metric", "value", "low", "high")


@dataclass(frozen=True)
class Figure:
    """One of a report's charts."""

    title: str
    svg: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write it as the SVG or the PNG that the path's ending asks for."""
        path = Path(path)
        if path.suffix.lower() not in (".svg", ".png"):
            raise InputError(f"A figure is saved as .svg or .png, which {path} is not.")
        destinations.check_figure(path)
        destinations.write({path: pictures.as_file(self.svg, path.suffix.lower())})
        return path

    def _repr_svg_(self) -> str:
        return self.svg


@dataclass(frozen=True, repr=False)
class Report:
    """The results of a build. Beside its own names, the keys of results.json are attributes: `report.verdict`."""

    results: Results
    _further_files: dict[str, bytes]
    _document: Document

    def __getattr__(self, name: str) -> Any:
        if name not in Results.model_fields:
            raise AttributeError(f"a Report has no attribute '{name}'")
        return getattr(self.results, name)

    @property
    def passed(self) -> bool:
        """Whether every check ran and passed."""
        return self.results.passed

    @property
    def findings(self) -> pd.DataFrame:
        """What is wrong with the model or the data, the most important first."""
        rows = [caveat.model_dump() for caveat in self.results.caveats if caveat.is_finding]
        return pd.DataFrame(rows, columns=_FINDING_COLUMNS)

    @property
    def metrics(self) -> pd.DataFrame:
        """Each metric of each model, sample and segment, with its 95% interval."""
        rows = [
            metric.model_dump()
            | {"rows": metric.rows or result.measurement(metric.model, metric.sample).rows}
            | {"by": ", ".join(result.split.by) if result.split and metric.segment else None}
            for result in (self.results.performance, *self.results.comparisons)
            if isinstance(result, PerformanceResult)
            for metric in result.metrics
        ]
        compared = {row["model"] for row in rows}
        for model in self.results.models:
            if model.performance and model.name not in compared:  # these few figures have no intervals
                place = {"model": model.name, "rows": model.performance.rows}
                values: Mapping[str, Any] = model.performance.metrics
                rows += [place | {"metric": NAMES_BY_HEADING[key], "value": value} for key, value in values.items()]
        return pd.DataFrame(rows, columns=_METRIC_COLUMNS).drop_duplicates(ignore_index=True)

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """The charts, by the names of their CSV files."""
        from reportgen.present.document import document_of  # it brings in matplotlib, which is slow to import

        figures = {}
        legends: dict[int, list[blocks.Item]] = {}
        for block, _ in document_of(self.results).blocks():
            if isinstance(block, blocks.Box):
                keys = [each for each in block.blocks if isinstance(each, blocks.Items) and each.role == "legend"]
                legends |= {id(each): key.items for key in keys for each in block.blocks}
            elif isinstance(block, blocks.Chart):
                name = csv.csv_name(block).removesuffix(".csv")
                figures[name] = Figure(block.title, pictures.standalone(block, legends.get(id(block), [])))
        return figures

    @property
    def contributions(self) -> pd.DataFrame:
        """The table in contributions.csv."""
        return pd.DataFrame(csv.contribution_rows(self.results), columns=csv.CONTRIBUTION_COLUMNS)

    @property
    def profiles(self) -> pd.DataFrame:
        """The table in profiles.csv."""
        return pd.DataFrame(csv.profile_rows(self.results), columns=csv.PROFILE_COLUMNS)

    def save(
        self, folder: str | os.PathLike[str], formats: str | Collection[str] | None = None, *, approve: bool = False
    ) -> list[Path]:
        """Write the files that a build into this folder would, and give their paths."""
        document, computed = self._document, (self.results, self._further_files)
        formats, options = [formats] if isinstance(formats, str) else formats, pipeline.Options()
        built = pipeline.build(document, options, Path(folder), formats, approve=approve, computed=lambda: computed)
        _warn(*built.warnings)
        return built.files

    def to_dict(self) -> dict[str, Any]:
        """The content of results.json."""
        return self.results.model_dump(mode="json")

    def to_html(self) -> str:
        return render(self.results, ["html"], self._document.templates).files[FILE_NAMES["html"]].decode()

    def _repr_html_(self) -> str:
        # In a frame, so that the report's styles and the notebook's leave each other alone.
        title, page = html.escape(self.results.title), html.escape(self.to_html())
        return f'<iframe title="{title}" srcdoc="{page}" style="width: 100%; height: 80vh; border: 0"></iframe>'

    def __repr__(self) -> str:
        return f"<Report {self.results.title!r}>"


def build(
    spec: SpecSource,
    *,
    data: Frame | None = None,
    samples: Mapping[str, Frame] | None = None,
    models: Mapping[str, object] | None = None,
    out: str | os.PathLike[str] | None = None,
    approve: bool = False,
) -> Report:
    """Compute the report that a spec describes.

    `data` stands in for the data file. `samples` maps names to frames, and `models` to fitted objects or functions,
    which stand in for the spec's of those names; the spec may leave them out. With `out`, the report's files are
    written to that folder; without it, nothing is written anywhere, the cache included. `approve` lets the build
    replace the report that a `baseline` check names. Raises InputError where the input is at fault.
    """
    document, options = _opened(spec, data, samples, models)
    computed = cache(partial(pipeline.compute, document, replace(options, cache=out is not None)))
    if out is not None:
        _warn(*pipeline.build(document, options, Path(out), None, approve=approve, computed=computed).warnings)
    return Report(*computed(), replace(document, frames={}, working_folder=Path.cwd()))


def explain(
    spec: SpecSource,
    *,
    data: Frame | None = None,
    samples: Mapping[str, Frame] | None = None,
    models: Mapping[str, object] | None = None,
    rows: Frame | str | os.PathLike[str] | None = None,
    model: str | None = None,
) -> pd.DataFrame:
    """The table of `reportgen explain`: each row's prediction, outcome, principal reasons and contributions.

    `data`, `samples` and `models` are as for `build`. `rows` is a frame or a file to explain in place of the data's
    rows, and `model` names the model to explain, by default the first. Nothing is written. Raises InputError where
    the input is at fault.
    """
    from reportgen.explaining import Request, explain_to_frame

    if rows is not None:
        rows = Path(rows) if isinstance(rows, str | os.PathLike) else as_pandas(rows, "rows")
    return explain_to_frame(Request(*_opened(spec, data, samples, models), rows, model, warn=_warn))


def _opened(
    spec: SpecSource, data: Frame | None, samples: Mapping[str, Frame] | None, models: Mapping[str, object] | None
) -> tuple[Document, pipeline.Options]:
    samples = {} if samples is None else samples
    if not isinstance(samples, Mapping) or not all(isinstance(name, str) and name for name in samples):
        raise InputError('samples must map names to frames, as in {"validation": frame}.')
    frames = {name: as_pandas(frame, f"The sample '{name}'") for name, frame in samples.items()}
    options = pipeline.Options(data=None if data is None else as_pandas(data, "data"), models=models or {})
    return load(spec, list(options.models)).with_samples(frames), options


def _warn(*texts: str) -> None:
    for text in texts:
        warnings.warn(text, stacklevel=3)
