"""The keys of a spec. Descriptions here become the JSON Schema's help texts, and the tables of docs/spec.md."""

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
from reportgen.schema import fields
from reportgen.schema.checks import AnyCheck
from reportgen.schema.effects import EffectEntry
from reportgen.schema.fields import AnyCase, Expression, Names, OneOrMore, Selector, Sha256, SpecSection, Text, Texts
from reportgen.schema.gaps import CompareDrift, GapEntry
from reportgen.schema.overlays import CompareReferences, OverlayEntry
from reportgen.schema.performance import ComparePerformance, PerformanceEntry
from reportgen.schema.records import Severity

VERSION = 1


def _known_version(version: int) -> int:
    if version != VERSION:
        raise ValueError(f"this reportgen reads spec version {VERSION}, not {version}; upgrade reportgen")
    return version


def _word_or_count(words: tuple[str, ...], counted: str) -> BeforeValidator:
    def read(value: Any) -> str | int:
        text = str(value).lower()
        if text not in words and not (text.isdecimal() and int(text) > 0):
            raise ValueError(f"expected {', '.join(words)} or a number of {counted}, not '{value}'")
        return text if text in words else int(text)

    return BeforeValidator(read)


def _marker(value: Any) -> str | float:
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


class ChapterSpec(SpecSection):
    title: Text
    """The heading."""
    text: Text | None = None
    """Markdown."""
    path: Text | None = None
    """A UTF-8 file of Markdown instead."""

    @model_validator(mode="after")
    def _one_text(self) -> Self:
        self._at_most_one("text", "path")
        if not self._given("text", "path"):
            raise ValueError("give text or path")
        return self


class FindingSpec(SpecSection):
    title: Text
    """What is wrong, in one line."""
    severity: Annotated[Severity, AnyCase] = "warning"
    """How grave it is."""
    text: Text | None = None
    """The details."""
    owner: Text | None = None
    """Who is to mend it."""
    due: datetime.date | None = None
    """By when, as YYYY-MM-DD."""


class ResponseSpec(SpecSection):
    code: Text
    """The findings to answer."""
    feature: Text | None = None
    """Only those that name this column."""
    model: Text | None = None
    """Only those about this model."""
    sample: Text | None = None
    """Only those about this sample."""
    title: Text | None = None
    """Only the one with this headline."""
    text: Text
    """The answer."""


class AuditSpec(SpecSection):
    date: datetime.date | None = None
    """As YYYY-MM-DD; else from `SOURCE_DATE_EPOCH`. The clock is never read."""
    purpose: Text | None = None
    """Why the report was made, in Markdown."""
    conclusion: Text | None = None
    """Your conclusion, in Markdown."""
    sections: list[ChapterSpec] = []
    """Your own chapters, which come before the checks."""
    findings: list[FindingSpec] = []
    """Your own findings, which count like the report's."""
    responses: list[ResponseSpec] = []
    """Answers to findings."""
    details: dict[Text, Text] = {}
    """Names and values for the first page."""
    signoff: Texts = []
    """Roles that get a signature line."""


class DataSpec(SpecSection):
    path: Text | None = None
    """The data file."""
    id: Text | None = None
    """A column that names each row. It is unique text, so 007 is not 7."""
    target: Text | None = None
    """The column that the models predict."""
    weight: Text | None = None
    """A column by which every mean is weighted."""
    exposure: Text | None = None
    """A column over which the target is a total."""
    features: Names | None = None
    """The columns to explain; by default the models', else all that no other key names."""
    sha256: Sha256 | None = None
    """Refuses any other content."""
    separator: Text | None = None
    """One character, or `tab` or `space`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, `.` or `,`."""
    dates: Annotated[Literal["day-first", "month-first"], AnyCase] | None = None
    """`day-first` or `month-first`."""
    encoding: Text = "utf-8"
    """Such as `cp1252`. It is never guessed."""
    sheet: Text | None = None
    """The sheet of an Excel workbook."""
    header: Annotated[int, Field(ge=1)] | None = None
    """The line of the column names, from 1."""
    footer: Annotated[int, Field(ge=0)] | None = None
    """How many rows at the end are not data; 0 keeps them all."""
    percent: Annotated[Literal["fraction", "number"], AnyCase] | None = None
    """`fraction` reads 12% as 0.12, and `number` as 12."""
    missing: Texts | None = None
    """The texts that mean a missing value; by default those of pandas."""


class FeatureSpec(SpecSection):
    label: Text | None = None
    """Its name in the report."""
    unit: Text | None = None
    """Follows each value. The target's is the prediction's too."""
    type: Annotated[Literal["numeric", "categorical", "date", "text"], AnyCase] | None = None
    """Overrides the type read from the data."""
    levels: Annotated[list[Text], Field(min_length=1, max_length=limits.LEVELS)] | None = None
    """Every level of a category, in the order that the model was trained with."""
    range: tuple[Text, Text] | None = None
    """The ends of the profile. It does not limit flips."""
    grid: Annotated[list[Text], Field(min_length=1, max_length=limits.GRID_POINTS)] | None = None
    """The profile's values, in place of `range`."""
    missing_label: Text | None = None
    """What to call a missing value."""
    special: dict[Text, Text] = {}
    """Numbers that are codes and no quantities, each with its label."""
    reason: Text | None = None
    """Its wording as a principal reason. A group may have one too."""
    fixed: bool = False
    """No flip or counterfactual changes it."""
    change: Annotated[Literal["up", "down"], AnyCase] | None = None
    """`up` or `down`: the only way that those may move it."""

    @model_validator(mode="after")
    def _one_grid(self) -> Self:
        self._at_most_one("range", "grid")
        return self


class InstanceSpec(Selector):
    name: Text | None = None
    """Its name in the report; by default the id."""
    pick: Annotated[Pick, AnyCase] | None = None
    """How to choose among the rows, by the first model's prediction where that matters."""
    count: Annotated[int, Field(ge=1, le=limits.INSTANCES)] | None = None
    """How many rows to pick; by default one, or every row of a `path`."""
    set: dict[Text, Text | None] = {}
    """Values to change in the selected rows."""
    values: dict[Text, Text | None] | None = None
    """A made-up row. A feature that is left out is missing."""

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


class ModelSpec(SpecSection):
    path: Text | None = None
    """A model file or MLflow folder."""
    callable: Text | None = None
    """A function, as `file.py:name` or `module:name`."""
    fit: Text | None = None
    """An estimator class to train on the data."""
    params: dict[Text, Any] = {}
    """Arguments for the `fit` class."""
    train: Selector | None = None
    """A selector of the rows that `fit` trains on."""
    holdout: Annotated[float, Field(gt=0, lt=1)] | None = None
    """A seeded share of those rows to keep back."""
    sha256: Sha256 | None = None
    """Refuses any other content."""
    format: Annotated[ModelFormat, AnyCase] | None = None
    """The file's format, where its ending does not say."""
    features: Names | None = None
    """Its columns in training order, if it names none."""
    classes: Annotated[list[Text], Field(min_length=2)] | None = None
    """Its class labels in its own order."""
    rounds: Annotated[Literal["best", "all"] | int, _word_or_count(("best", "all"), "rounds")] | None = None
    """Which of a booster's rounds predict: `best`, `all` or a number."""
    offset: bool | None = None
    """Whether a booster was trained with the log of the exposure as its base margin."""
    missing: Annotated[Literal["nan"] | float, BeforeValidator(_marker)] | None = None
    """The number that XGBoost reads as missing: 0 after training on a sparse matrix, or `nan`."""
    codes: Annotated[Literal["values", "positions"], AnyCase] | None = None
    """Whether it takes numeric `levels` as `values`, or as `positions` from 0."""
    quantile: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The quantile that it predicts, if its file does not say."""
    expectile: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The same for an expectile."""
    scores: Text | None = None
    """A column of recorded predictions. Alone, it is the model; else the model must reproduce it."""
    ranking: Annotated[Literal["ascending", "descending"], AnyCase] | None = None
    """For a score that only ranks: `descending` if a lower one means `output.class`, else `ascending`."""
    cutoff: float | None = None
    """Its own cutoff, if it is on another scale than the first model."""
    score_tolerance: Annotated[float, Field(ge=0)] | None = None
    """A larger difference from `scores` than rounding to allow."""
    label: Text | None = None
    """Its name in the report."""
    cache: bool | None = None
    """Whether to cache its results; by default only where that is safe."""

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


class OutputSpec(SpecSection):
    class_: Text | None = Field(default=None, alias="class")
    """The class to explain; by default the second of two, sorted, or of more the predicted one."""
    scale: Annotated[Scale, AnyCase] = "prediction"
    """The scale of contributions and profiles, never of the cutoff."""
    label: Text | None = None
    """What to call the prediction."""


class DecisionSpec(SpecSection):
    cutoff: float
    """On the prediction scale."""
    above: Text = "Above cutoff"
    """The outcome at or above the cutoff."""
    below: Text = "Below cutoff"
    """The outcome below it."""
    adverse: Annotated[Literal["above", "below"], AnyCase] = "above"
    """The unwelcome side. A descending `ranking` makes `below` the default."""
    reasons: Annotated[int, Field(ge=1, le=limits.REASONS)] = 4
    """The most principal reasons to give."""
    changes: Annotated[int, Field(ge=1, le=10)] = 3
    """The most features that one counterfactual may change."""

    @model_validator(mode="after")
    def _two_outcomes(self) -> Self:
        if self.above == self.below:
            raise ValueError("above and below need different names")
        return self


class ShapleySpec(SpecSection):
    method: Annotated[Method, AnyCase] = "auto"
    """The engine."""
    reference: Selector = Selector()
    """A selector of the rows that contributions are measured against; by default all."""
    background: Annotated[Literal["auto", "all"] | int, _word_or_count(("auto", "all"), "rows")] = "auto"
    """How many of them to use: a number, `all`, or as many as the budget allows."""
    budget: Annotated[int, Field(ge=10, le=limits.BUDGET)] = 250_000
    """The most rows to predict for one explanation. `method: exact` ignores it."""
    shortcuts: bool = True
    """With `false`, every number comes from calling the model."""


class ProfilesSpec(SpecSection):
    points: Annotated[int, Field(ge=2, le=limits.GRID_POINTS)] = 51
    """Grid points for a number or a date."""
    grid: Annotated[Literal["uniform", "quantile"], AnyCase] = "uniform"
    """`quantile` puts the points where the data are."""
    range: Annotated[Literal["full", "plausible"], AnyCase] = "full"
    """`plausible` leaves out the grey stretches."""
    features: Texts | None = None
    """The features to profile; by default all."""


class ReportSpec(SpecSection):
    formats: Annotated[list[Annotated[Format, AnyCase]], OneOrMore] | None = None
    """The pages to write; by default HTML and PDF."""
    top: Annotated[int, Field(ge=1)] = 12
    """Features shown for each instance; the rest share one row."""
    paper: Annotated[Literal["a4", "letter"], AnyCase, WithJsonSchema({"enum": ["A4", "Letter"]})] = "a4"
    """The PDF's paper size."""
    predictions: bool = False
    """Also writes predictions.parquet, from which `diff` counts changed decisions."""
    logo: Text | None = None
    """A PNG, JPEG or SVG file for the first page."""
    templates: Text | None = None
    """A folder of your own Jinja templates."""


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


class Spec(SpecSection):
    model_config = ConfigDict(title="reportgen spec")

    version: Annotated[int, AfterValidator(_known_version)] = VERSION
    """The spec format."""
    title: Text = "Model explanation report"
    """The report's title."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Settles every random draw, and the `random_state` of `fit`."""
    audit: AuditSpec = AuditSpec()
    """Your own words, and the sign-off."""
    data: DataSpec = DataSpec()
    """The table, and how to read it."""
    samples: dict[Text, Selector] = {}
    """By name, a selector of rows. List the earliest first."""
    derived: dict[Text, Expression] = {}
    """By name, the formula of a column that is computed from others."""
    features: dict[Text, FeatureSpec] = {}
    """By column, how to name it and vary it."""
    groups: dict[Text, Names] = {}
    """By name, a list of features that share one contribution."""
    constraints: Annotated[list[Expression], OneOrMore] = []
    """Expressions that hold for every real row."""
    models: Annotated[dict[Text, ModelSpec], Field(min_length=1)]
    """By name, the models. The first is under audit."""
    output: OutputSpec = OutputSpec()
    """What is explained."""
    decision: DecisionSpec | None = None
    """A cutoff, which adds outcomes, reasons, flips and counterfactuals."""
    grades: Annotated[dict[Text, float], Field(max_length=limits.GRADES), AfterValidator(_in_order)] = {}
    """By name, each grade's lower end on the prediction scale. The lowest also takes what lies below it."""
    instances: Annotated[list[InstanceSpec], Field(max_length=limits.INSTANCES)] = []
    """The rows that get a page each. An entry is a selector with these further keys."""
    shapley: ShapleySpec = ShapleySpec()
    """The reference and the effort of contributions."""
    profiles: ProfilesSpec = ProfilesSpec()
    """The grids of the what-if curves."""
    comparisons: list[Annotated[AnyEntry, Field(discriminator="compare")]] | None = None
    """Each entry names its kind under `compare`. Without this key you get a useful few, and with `[]` none."""
    checks: list[Annotated[AnyCheck, Field(discriminator="check")]] = []
    """Each entry names its kind under `check`. One that fails, or has nothing to judge, gives exit status 1."""
    report: ReportSpec = ReportSpec()
    """Formats and layout."""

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

    def entries(self) -> Iterator[tuple[fields.ComparisonSpec | fields.CheckSpec, Key]]:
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
            for name, selector in entry.references.items() if isinstance(entry, CompareReferences) else ():
                yield "reference", selector, (*key, "references", name)

    def selectors(self) -> Iterator[tuple[str, Selector, Key]]:
        """Every place where the spec selects rows, with what they are for."""
        for name, model in self.models.items():
            if model.train:
                yield "training rows", model.train, ("models", name, "train")
        for position, instance in enumerate(self.instances):
            yield "instances", instance, ("instances", position)
        yield from self.reference_selectors()

    def bookkeeping_columns(self) -> list[str]:
        """The columns that say something about a row, and are no features unless a model names them."""
        columns = [self.data.id, self.data.target, self.data.weight, self.data.exposure]
        columns += [model.scores for model in self.models.values()]
        columns += [column for entry, _ in self.entries() for column in entry.bookkeeping_columns()]
        return [column for column in columns if column is not None]
