"""The keys of a spec. Descriptions here become the JSON Schema's help texts."""

import datetime
import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.json_schema import WithJsonSchema

from reportgen.core import limits
from reportgen.core.errors import Key
from reportgen.schema.checks import AnyCheck
from reportgen.schema.effects import EffectEntry
from reportgen.schema.fields import (
    AnyCase,
    CheckSpec,
    ComparisonSpec,
    Expression,
    Names,
    OneOrMore,
    Section,
    Selector,
    Sha256,
    Text,
    Texts,
)
from reportgen.schema.gaps import CompareDrift, GapEntry
from reportgen.schema.overlays import OverlayEntry
from reportgen.schema.performance import ComparePerformance, PerformanceEntry
from reportgen.schema.records import Severity

VERSION = 1


def _known_version(version: int) -> int:
    if version != VERSION:
        raise ValueError(f"this reportgen reads spec version {VERSION}, not {version}; upgrade reportgen")
    return version


def _word_or_count(value: Any, words: tuple[str, ...], counted: str) -> str | int:
    text = str(value).lower()
    if text in words:
        return text
    if text.isdecimal() and int(text) > 0:
        return int(text)
    raise ValueError(f"expected {', '.join(words)} or a number of {counted}, not '{value}'")


def _background(value: Any) -> str | int:
    return _word_or_count(value, ("auto", "all"), "rows")


def _rounds(value: Any) -> str | int | None:
    return None if value is None else _word_or_count(value, ("best", "all"), "rounds")


def _marker(value: Any) -> str | float | None:
    if value is None:
        return None
    if str(value).lower() in ("nan", ".nan"):
        return "nan"
    with suppress(TypeError, ValueError):
        if math.isfinite(float(value)):
            return float(value)
    raise ValueError(f"expected a number or nan, not '{value}'")


Scale = Literal["prediction", "log-odds", "log"]
Method = Literal["auto", "exact", "permutation", "monte-carlo"]
Pick = Literal["first", "random", "highest", "lowest", "spread", "largest-error", "disagreement"]
Format = Literal["html", "pdf", "docx", "json"]
ModelFormat = Literal["joblib", "pickle", "skops", "xgboost", "lightgbm", "catboost", "onnx", "mlflow"]


class ChapterSpec(Section):
    title: Text
    """The section's heading."""
    text: Text | None = None
    """Its text, in Markdown."""
    path: Text | None = None
    """A UTF-8 file of Markdown, in place of `text`."""

    @model_validator(mode="after")
    def _one_text(self) -> Self:
        self._at_most_one("text", "path")
        if not self._given("text", "path"):
            raise ValueError("give text or path")
        return self


class FindingSpec(Section):
    title: Text
    """What is wrong, in one line."""
    severity: Annotated[Severity, AnyCase] = "warning"
    """A note does not count for the verdict."""
    text: Text | None = None
    """The details, in Markdown."""
    owner: Text | None = None
    """Who is to mend it."""
    due: datetime.date | None = None
    """By when, as YYYY-MM-DD."""


class ResponseSpec(Section):
    code: Text
    """The code of the findings that it answers."""
    feature: Text | None = None
    """Only those that name this column."""
    model: Text | None = None
    """Only those about this model."""
    sample: Text | None = None
    """Only those about this sample."""
    title: Text | None = None
    """Only the one with this headline, such as one of your own."""
    text: Text
    """The answer, in Markdown."""


class AuditSpec(Section):
    date: datetime.date | None = None
    """The report's date, as YYYY-MM-DD; else SOURCE_DATE_EPOCH, else undated."""
    purpose: Text | None = None
    """Why the report was made, in Markdown."""
    conclusion: Text | None = None
    """Your own conclusion for the first page, in Markdown."""
    sections: list[ChapterSpec] = []
    """Your own chapters, which come before the checks."""
    findings: list[FindingSpec] = []
    """Your own findings, which count like the report's."""
    responses: list[ResponseSpec] = []
    """Answers to findings. An answered finding stays in print, and no longer counts for the verdict."""
    details: dict[Text, Text] = {}
    """Facts for the first page, such as a model id and its owner."""
    signoff: Texts = []
    """Roles that get a signature line."""


class DataSpec(Section):
    path: Text | None = None
    """The data file, relative to the spec."""
    id: Text | None = None
    """A column that names each row; read as text, unique."""
    target: Text | None = None
    """The column that the models predict."""
    weight: Text | None = None
    """A column by which every mean is weighted."""
    exposure: Text | None = None
    """A column over which the target is a total. Predictions are per unit of it, and it is the default weight."""
    features: Names | None = None
    """The columns to explain; by default what the models name, else all but id and target."""
    sha256: Sha256 | None = None
    """Refuse a file with any other SHA-256."""
    separator: Text | None = None
    """The character between fields."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    dates: Annotated[Literal["day-first", "month-first"], AnyCase] | None = None
    """How to read a date such as 03/04/2026."""
    encoding: Text = "utf-8"
    """The text encoding, such as cp1252 or utf-16."""
    sheet: Text | None = None
    """The sheet of an Excel workbook."""
    header: Annotated[int, Field(ge=1)] | None = None
    """The line that holds the column names, counted from 1."""
    footer: Annotated[int, Field(ge=0)] | None = None
    """How many rows at the end are totals or remarks rather than data."""
    percent: Annotated[Literal["fraction", "number"], AnyCase] | None = None
    """Read 12% as 0.12 (fraction) or as 12 (number)."""
    missing: Texts | None = None
    """The texts that mean a missing value."""


class FeatureSpec(Section):
    label: Text | None = None
    """The name shown in the report."""
    unit: Text | None = None
    """The unit shown after each value."""
    type: Annotated[Literal["numeric", "categorical", "date", "text"], AnyCase] | None = None
    """Overrides the type read from the data."""
    levels: Annotated[list[Text], Field(min_length=1, max_length=limits.LEVELS)] | None = None
    """Every level of a category, in the order that the model was trained with."""
    range: tuple[Text, Text] | None = None
    """The ends of the profile's grid."""
    grid: Annotated[list[Text], Field(min_length=1, max_length=limits.GRID_POINTS)] | None = None
    """The profile's grid, value by value."""
    missing_label: Text | None = None
    """What to call a missing value."""
    special: dict[Text, Text] = {}
    """Numbers that are codes and no quantities, each with its label."""
    reason: Text | None = None
    """Its wording as a principal reason; by default the label. A group may have one too."""
    fixed: bool = False
    """Never propose a change to this feature."""
    change: Annotated[Literal["up", "down"], AnyCase] | None = None
    """The only way in which a proposed change may move this feature."""

    @model_validator(mode="after")
    def _one_grid(self) -> Self:
        self._at_most_one("range", "grid")
        return self


class InstanceSpec(Selector):
    name: Text | None = None
    """The name in the report; by default the id, else "row N"."""
    pick: Annotated[Pick, AnyCase] | None = None
    """How to choose among the selected rows; by default the first."""
    count: Annotated[int, Field(ge=1, le=limits.INSTANCES)] | None = None
    """How many rows to pick; by default one, or every row of a `path`."""
    set: dict[Text, Text | None] = {}
    """Values to change in the selected rows."""
    values: dict[Text, Text | None] | None = None
    """A row that is not in the data, value by value."""

    @model_validator(mode="after")
    def _says_which(self) -> Self:
        for other in ("where", "id", "row", "path", "sample", "pick", "count"):
            self._at_most_one("values", other)
        for single in ("id", "row"):
            self._at_most_one(single, "pick")
            self._at_most_one(single, "count")
        if not self._given("where", "id", "row", "path", "sample", "values", "pick", "count"):
            raise ValueError("say which row: give id, row, where, pick, values, path or sample")
        return self


class ModelSpec(Section):
    path: Text | None = None
    """A model file or MLflow folder."""
    callable: Text | None = None
    """A function, as file.py:name or module:name, from a DataFrame to predictions."""
    fit: Text | None = None
    """A scikit-learn-style estimator class to train on the data."""
    params: dict[Text, Any] = {}
    """Arguments for the `fit` class."""
    train: Selector | None = None
    """The rows that `fit` trains on; by default all."""
    holdout: Annotated[float, Field(gt=0, lt=1)] | None = None
    """A seeded share of the training rows to leave out and measure performance on."""
    sha256: Sha256 | None = None
    """Refuse a file with any other SHA-256."""
    format: Annotated[ModelFormat, AnyCase] | None = None
    """The file's format, where its ending does not say."""
    features: Names | None = None
    """The model's columns, in its order, where it does not name them."""
    classes: Annotated[list[Text], Field(min_length=2)] | None = None
    """The class labels, in the model's order, where it does not name them."""
    rounds: Annotated[Literal["best", "all"] | int | None, BeforeValidator(_rounds)] = None
    """Which of a booster's rounds predict: best, all or a number."""
    offset: bool | None = None
    """Whether a booster was trained with the log of the exposure as its base margin."""
    missing: Annotated[Literal["nan"] | float | None, BeforeValidator(_marker)] = None
    """The number that an XGBoost model reads as missing: 0 if it was trained on a sparse matrix, nan for none."""
    codes: Annotated[Literal["values", "positions"], AnyCase] | None = None
    """Whether it takes `levels` that are numbers as those values, or as their positions from 0."""
    quantile: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The quantile of the target that it predicts in place of the mean, where its file does not say."""
    expectile: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The same for an expectile."""
    scores: Text | None = None
    """A column of recorded predictions. Alone, it is the model; else the model must reproduce it."""
    ranking: Annotated[Literal["ascending", "descending"], AnyCase] | None = None
    """For a score that is no probability: whether a higher one (ascending) or a lower one means `output.class`."""
    cutoff: float | None = None
    """Its own cutoff for the decision, where it is on another scale than the first model."""
    score_tolerance: Annotated[float, Field(ge=0)] | None = None
    """The largest difference from `scores` to allow, where their rounding does not account for it."""
    label: Text | None = None
    """The name shown in the report."""
    cache: bool | None = None
    """Cache this model's results even though it may depend on other files (true), or never (false)."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self._at_most_one("path", "callable", "fit")
        self._at_most_one("quantile", "expectile")
        if self.score_tolerance is not None and self.scores is None:
            raise ValueError("score_tolerance goes with scores")
        if self.fit is None and (self.params or self._given("train", "holdout")):
            raise ValueError("params, train and holdout go with fit")
        if self.fit is not None and (given := self._given("sha256", "format")):
            raise ValueError(f"{given[0]} is for a model file and does not go with fit")
        return self


class OutputSpec(Section):
    class_: Text | None = Field(default=None, alias="class")
    """The class whose probability is explained."""
    scale: Annotated[Scale, AnyCase] = "prediction"
    """The scale of contributions and profiles."""
    label: Text | None = None
    """What to call the prediction."""


class DecisionSpec(Section):
    cutoff: float
    """On the prediction scale; a prediction equal to it is above it."""
    above: Text = "Above cutoff"
    """The outcome at or above the cutoff."""
    below: Text = "Below cutoff"
    """The outcome below the cutoff."""
    adverse: Annotated[Literal["above", "below"], AnyCase] = "above"
    """Which side is the unwelcome one; by default below if the first model's ranking is descending."""
    reasons: Annotated[int, Field(ge=1, le=limits.REASONS)] = 4
    """How many principal reasons to give."""
    changes: Annotated[int, Field(ge=1, le=10)] = 3
    """The most features that one counterfactual may change."""

    @model_validator(mode="after")
    def _two_outcomes(self) -> Self:
        if self.above == self.below:
            raise ValueError("above and below need different names")
        return self


class ShapleySpec(Section):
    method: Annotated[Method, AnyCase] = "auto"
    """The engine; auto is exact where the budget or a shortcut allows."""
    reference: Selector = Selector()
    """The rows that contributions are measured against; by default all the data."""
    background: Annotated[Literal["auto", "all"] | int, BeforeValidator(_background)] = "auto"
    """How many of the reference rows to use."""
    budget: Annotated[int, Field(ge=10, le=limits.BUDGET)] = 250_000
    """The most model rows for one explanation; does not limit method: exact."""
    shortcuts: bool = True
    """With false, every number comes from the model's own predict call."""


class ProfilesSpec(Section):
    points: Annotated[int, Field(ge=2, le=limits.GRID_POINTS)] = 51
    """Grid points for a numeric feature."""
    grid: Annotated[Literal["uniform", "quantile"], AnyCase] = "uniform"
    """Space the points evenly, or by the data's quantiles."""
    range: Annotated[Literal["full", "plausible"], AnyCase] = "full"
    """Grey the implausible stretches, or cut them off."""
    features: Texts | None = None
    """The features to profile; by default all."""


class ReportSpec(Section):
    formats: Annotated[list[Annotated[Format, AnyCase]], OneOrMore] | None = None
    """What to write beside results.json and the CSVs; by default html and pdf."""
    top: Annotated[int, Field(ge=1)] = 12
    """Features shown for each instance; the rest share one row."""
    paper: Annotated[Literal["a4", "letter"], AnyCase, WithJsonSchema({"enum": ["A4", "Letter"]})] = "a4"
    """The PDF's paper size."""
    predictions: bool = False
    """Also write predictions.parquet, with each model's prediction and outcome for every row."""
    logo: Text | None = None
    """A PNG, JPEG or SVG file for the first page."""
    templates: Text | None = None
    """A folder of Jinja templates, found before the built-in ones."""


def _in_order(grades: dict[str, float]) -> dict[str, float]:
    if len(grades) == 1:
        raise ValueError("give at least two grades")
    steps = list(pairwise(grades))
    for before, name in steps:
        if grades[before] == grades[name]:
            raise ValueError(f"'{before}' and '{name}' both start at {grades[name]:g}, so one of them would be empty")
        if (grades[before] < grades[name]) != (grades[steps[0][0]] < grades[steps[0][1]]):
            raise ValueError(
                f"the grades are out of order: '{name}' starts at {grades[name]:g}, after '{before}' at "
                f"{grades[before]:g}. List them with lower ends that only rise, or only fall"
            )
    return grades


AnyEntry = OverlayEntry | EffectEntry | PerformanceEntry | GapEntry


class Spec(Section):
    model_config = ConfigDict(title="reportgen spec")

    version: Annotated[int, AfterValidator(_known_version)] = VERSION
    """The spec format."""
    title: Text = "Model explanation report"
    """The report's title."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Fixes every random draw."""
    audit: AuditSpec = AuditSpec()
    data: DataSpec = DataSpec()
    samples: dict[Text, Selector] = {}
    """Named sets of rows, which any selector can take as {sample: name}."""
    derived: dict[Text, Expression] = {}
    """Columns that are computed from others, in every changed row too."""
    features: dict[Text, FeatureSpec] = {}
    groups: dict[Text, Names] = {}
    """Features that count as one Shapley player."""
    constraints: Annotated[list[Expression], OneOrMore] = []
    """What real rows always satisfy."""
    models: Annotated[dict[Text, ModelSpec], Field(min_length=1)]
    """The first is the model under audit."""
    output: OutputSpec = OutputSpec()
    decision: DecisionSpec | None = None
    grades: Annotated[dict[Text, float], Field(max_length=limits.GRADES), AfterValidator(_in_order)] = {}
    """By name, each grade's lower end on the prediction scale, in rising or falling order."""
    instances: Annotated[list[InstanceSpec], Field(max_length=limits.INSTANCES)] = []
    """Without any, the report is about the whole table alone."""
    shapley: ShapleySpec = ShapleySpec()
    profiles: ProfilesSpec = ProfilesSpec()
    comparisons: list[Annotated[AnyEntry, Field(discriminator="compare")]] | None = None
    """An empty list means none; no key means a useful few."""
    checks: list[Annotated[AnyCheck, Field(discriminator="check")]] = []
    report: ReportSpec = ReportSpec()

    @model_validator(mode="after")
    def _adverse_side(self) -> Self:
        """By default it is the side of `output.class`."""
        is_descending = next(iter(self.models.values())).ranking == "descending"
        if is_descending and self.decision and "adverse" not in self.decision.model_fields_set:
            return self.model_copy(update={"decision": self.decision.model_copy(update={"adverse": "below"})})
        return self

    def feature(self, name: str | None) -> FeatureSpec:
        """What the spec says of a column, which may be nothing."""
        return self.features.get(name or "", FeatureSpec())

    def entries(self) -> Iterator[tuple[ComparisonSpec | CheckSpec, Key]]:
        """The comparisons and the checks, with their keys."""
        for position, comparison in enumerate(self.comparisons or ()):
            yield comparison, ("comparisons", position)
        for position, check in enumerate(self.checks):
            yield check, ("checks", position)

    def built_sample(self) -> str:
        """The one that a saved model is taken to be built on: the first that no comparison puts after another."""
        later = set()
        for entry in self.comparisons or ():
            if isinstance(entry, CompareDrift) and entry.to != entry.from_:
                later.add(entry.to)
            elif isinstance(entry, ComparePerformance):
                later.update((entry.samples or [])[1:])
        return min(self.samples, key=lambda name: name in later)

    def reference_selectors(self) -> Iterator[tuple[str, Selector, Key]]:
        """The selectors of sets of rows to measure against or on, each with what its rows are for."""
        for name, selector in self.samples.items():
            yield f"sample {name}", selector, ("samples", name)
        yield "reference", self.shapley.reference, ("shapley", "reference")
        for entry, key in self.entries():
            for role, selector, inner in entry.selectors():
                yield role, selector, (*key, *inner)

    def bookkeeping_columns(self) -> list[str]:
        """The columns that say something about a row, and are no features unless a model names them."""
        columns = [self.data.id, self.data.target, self.data.weight, self.data.exposure]
        columns += [model.scores for model in self.models.values()]
        columns += [column for entry, _ in self.entries() for column in entry.bookkeeping_columns()]
        return [column for column in columns if column is not None]
