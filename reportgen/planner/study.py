"""The study: the spec with its data and models opened."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from reportgen.core.arrays import Bools, Floats
from reportgen.core.errors import Absences, AbsentError, InputError, Problems, suggest
from reportgen.data.cells import LevelFinder, matches
from reportgen.data.evaluate import evaluate
from reportgen.data.load import Wanted, load_table
from reportgen.data.table import Table, stack
from reportgen.methods.profiles import predict_all
from reportgen.methods.shapley.game import Players
from reportgen.methods.shapley.shortcuts import ModelWithShortcut, find_shortcut
from reportgen.models.load import bind, open_model
from reportgen.models.model import Model, Opened, check_row_by_row
from reportgen.models.readings import Readings, check_rates, features_behind, with_computed_inputs
from reportgen.planner.derived import with_derived
from reportgen.planner.rows import RowFinder, Selected, check_weights, naming_rows
from reportgen.schema.base import Kind, is_ordered, rounding_error
from reportgen.schema.document import Document
from reportgen.schema.expression import names_in
from reportgen.schema.records import Constraint, Decision, Grade, why_unexplained
from reportgen.schema.spec import Spec
from reportgen.stats import means, metrics, sampling

_RETURNS = {"value": "a plain number", "probability": "class probabilities", "score": "decision scores"}
_PROBE_ROWS = 300


@dataclass(frozen=True)
class Study:
    document: Document
    table: Table
    features: list[str]
    models: dict[str, Model]
    output: str | None  # None where each instance explains the class that it is predicted to have
    absences: Absences = field(default_factory=Absences)
    ranged: set[str] = field(default_factory=set)  # columns of whole numbers that `by` has cut into ranges unasked
    _predictions: dict[tuple[str, str | None], Floats] = field(default_factory=dict, init=False)  # by model and file

    @property
    def spec(self) -> Spec:
        return self.document.spec

    @property
    def audited(self) -> Model:
        return next(iter(self.models.values()))

    @cached_property
    def explained(self) -> dict[str, Model]:
        """The models that get explanations and profiles: those that can be called, and are on the report's scale."""
        models = self.models.items()
        return {name: model for name, model in models if not why_unexplained(model.column, self.has_own_scale(name))}

    def require_explained(self, names: Iterable[str], purpose: str) -> None:
        for name in names:
            if reason := why_unexplained(self.models[name].column, self.has_own_scale(name)):
                raise InputError(f"{purpose} needs a model that can be explained, but '{name}' {reason}.")

    def has_own_scale(self, name: str) -> bool:
        """Two scores that only rank share a scale only where they state the same direction and the same cutoff."""
        model, first, decision = self.models[name], self.audited, self.spec.decision
        if model is first or not (model.ranking or first.ranking):
            return False
        return not (model.ranking == first.ranking and decision and decision.cutoff == self.spec.models[name].cutoff)

    def decision_of(self, name: str) -> Decision | None:
        """On the model's own scale. None without a cutoff there."""
        if self.spec.decision is None:
            return None
        decision, cutoff = Decision(**dict(self.spec.decision)), self.spec.models[name].cutoff
        if not self.has_own_scale(name):
            return decision
        return None if cutoff is None else decision.at(cutoff, reverse=self.models[name].sign != self.audited.sign)

    def grades_of(self, name: str) -> list[Grade]:
        """They are on the first model's scale, so a model on another has none."""
        grades = [Grade(name=grade, start=start) for grade, start in self.spec.grades.items()]
        return [] if self.has_own_scale(name) else grades

    def with_scores(self, names: Iterable[str], rows: Selected) -> Selected:
        """Those of the rows for which each of the models has a prediction. Only a column can lack one."""
        for name in names:
            if column := self.models[name].column:
                scored = ~np.isnan(self.predictions_for(name, rows)[:, 0])
                if not scored.any():
                    raise InputError(f"'{column}' is empty in {rows.description}.", ("models", name, "scores"))
                rows = rows.at(scored)
        return rows

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """As the table has them, except that codes are categories unless the spec gives them a type."""
        categories = {name for name in self.coded if not self.spec.feature(name).type}
        return {name: "categorical" if name in categories else self.table.kinds[name] for name in self.features}

    @cached_property
    def coded(self) -> set[str]:
        """The numbers and dates that some model takes as levels, so that it knows nothing of values in between."""
        as_levels = {name for model in self.models.values() for name in model.categories}
        return {name for name in self.features if name in as_levels and is_ordered(self.table.kinds[name])}

    @cached_property
    def players(self) -> Players:
        """Each group stands where its first member does."""
        group_of = {member: group for group, members in self.spec.groups.items() for member in members}
        players: dict[str, tuple[str, ...]] = {}
        for name in self.features:
            player = group_of.get(name, name)
            players[player] = (*players.get(player, ()), name)
        return players

    @property
    def reason_wordings(self) -> dict[str, str]:
        described = self.spec.features.items()
        return {name: feature.reason for name, feature in described if feature.reason and name in self.players}

    @cached_property
    def profiled(self) -> list[str]:
        wanted = self.spec.profiles.features
        return [name for name in self.features if wanted is None or name in wanted]

    @cached_property
    def rows(self) -> RowFinder:
        predictors = {name: partial(self.responses, name) for name in self.models}
        return RowFinder(self.document, self.table, self.features, predictors, self.absences)

    def kept_predictions(self, name: str, rows: Selected) -> Floats:
        """For the whole table that the rows are from: rows × outputs, with NaN for what has not been predicted."""
        if (name, rows.path) not in self._predictions:
            shape = len(rows.table.frame), len(self.models[name].outputs)
            self._predictions[name, rows.path] = np.full(shape, np.nan)
        return self._predictions[name, rows.path]

    def predictions_for(self, name: str, rows: Selected) -> Floats:
        """Rows × outputs. The model is asked about each row once. A column of scores gives NaN where it is empty."""
        model, frame, kept = self.models[name], rows.table.frame, self.kept_predictions(name, rows)
        if model.column is not None and model.column not in rows.table.kinds:
            message = f"{rows.path} needs the column '{model.column}' too, as numbers."
            raise InputError(message, ("models", name, "scores"))
        lacking = np.sort(rows.positions[np.isnan(kept[rows.positions, 0])])
        if len(lacking) == len(frame):
            kept[:] = model.predict_table(frame)
        elif len(lacking):
            kept[lacking] = predict_all(model, frame.iloc[lacking])
        return kept[rows.positions]

    def responses(self, name: str, rows: Selected, output: str | None = None) -> Floats:
        """One output for each row. By default it is what the model's name means in an expression or a pick."""
        output = self.required_output(f"using '{name}' here") if output is None else output
        return self.predictions_for(name, rows)[:, self.models[name].outputs.index(output)]

    def required_output(self, purpose: str) -> str:
        if self.output is None:
            raise InputError(f"{purpose} needs output.class, one of: {', '.join(self.audited.outputs)}.")
        return self.output

    def form_of(self, model: Model, output: str | None = None) -> metrics.Form:
        """What its predictions are, to a metric. `output` is by default the explained one."""
        output, decision = output or self.output, self.decision_of(model.name)
        cutoff = decision.cutoff if decision and output is not None else None
        if cutoff is not None and model.sign < 0:
            cutoff = float(np.nextafter(-cutoff, np.inf))  # a score on the cutoff is above it, and so not the class
        return metrics.Form(
            classes=model.outputs if model.classifier else (),
            column=None if output is None else model.outputs.index(output),
            probabilities=model.probabilities,
            rates=self.table.exposure is not None,
            cutoff=cutoff,
            quantile=model.quantile,
            expectile=model.expectile,
            ranking=model.ranking,
            needs_cutoff=model.ranking is not None or self.has_own_scale(model.name),
        )

    def constrained_by(self, expression: str) -> list[str]:
        """The columns that an expression reads. A model's name or a derived column stands for those behind it."""
        names = names_in(expression)
        behind = [column for name in names if name in self.models for column in self.models[name].columns]
        direct = [column for name in names for column in matches(name, self.table.frame.columns)]
        return self.table.derivation.sources([*direct, *behind])

    @cached_property
    def constraints(self) -> "Constraints":
        table, columns_read = self.table, {rule: self.constrained_by(rule) for rule in self.spec.constraints}
        named = {name for rule in columns_read for name in names_in(rule)}
        read = [*(name for names in columns_read.values() for name in names), *table.derivation.columns]
        types = [(name, table.kinds[name], table.levels.get(name), name in table.verbatim) for name in read]
        models = {name: model for name, model in self.models.items() if name in named}
        without_rows = replace(table, frame=table.frame.iloc[:0].copy())
        return Constraints(columns_read, models, self.output, repr([types, table.derivation]), without_rows)

    def describe_constraint(self, rule: str) -> Constraint:
        for name in filter(self.models.__contains__, names_in(rule)):
            self.require_explained([name], "a constraint")
            self.required_output(f"using '{name}' here")
        on_absent = partial(self.absences.note, ("constraints", self.spec.constraints.index(rule)))
        broken = np.flatnonzero(self.constraints.broken(rule, self.table.frame, on_absent))
        first = int(broken[0]) if len(broken) else None
        return Constraint(expression=rule, features=self.constrained_by(rule), violations=len(broken), first_row=first)


@dataclass(frozen=True)
class Constraints:
    """The spec's constraints, in a form that a task can take."""

    columns_read: dict[str, list[str]]  # by expression
    models: dict[str, Model]  # that the expressions name
    output: str | None
    types: str  # what the expressions need of `table`, for the task's name
    table: Table = field(compare=False)  # without rows

    def broken(self, rule: str, rows: pd.DataFrame, on_absent: Callable[[AbsentError], None] = lambda _: None) -> Bools:
        """A row passes a constraint whose truth is unknown."""
        table = replace(self.table, frame=self.table.derivation.apply(rows))

        def responses(model: Model) -> Floats:
            return predict_all(model, table.frame)[:, model.outputs.index(str(self.output))]

        predictions = {name: partial(responses, model) for name, model in self.models.items()}
        return np.asarray(~evaluate(rule, table, predictions, on_absent).fillna(True).to_numpy(dtype=bool))


def open_study(document: Document, data: pd.DataFrame | None, given: Mapping[str, object]) -> Study:
    """`data` and the `given` models stand in for the spec's files."""
    spec, problems = document.spec, Problems()
    opened = {}
    for name, entry in spec.models.items():
        with problems.at("models", name):
            opened[name] = open_model(name, entry, document.folder, given.get(name))
    with problems.at("data"):
        readings = Readings(partial(_open_table, document, data, list(opened.values())))
    problems.raise_any()

    table = readings.table
    check_weights(table)
    for name, entry in spec.models.items():
        key = ("models", name, "scores")
        if entry.scores is not None and entry.scores not in table.kinds:
            raise InputError(f"the data have no column '{entry.scores}'.{suggest(entry.scores, table.kinds)}", key)
        if entry.scores is not None and entry.scores == table.target:
            raise InputError("that is the target. Name the column of the model's recorded predictions.", key)
    with naming_rows(table):
        study = _bound(document, readings, opened)
        for model in study.models.values():
            if model.ranking:
                _check_scale(study, model)
    return study


def _open_table(document: Document, data: pd.DataFrame | None, models: list[Opened], texts: Collection[str]) -> Table:
    spec = document.spec
    if data is None and spec.data.path is None:
        raise InputError("give the data file as data.path.")
    of_models = [column for model in models for column in model.columns or ()]
    wanted = Wanted([*_spellings(spec), *of_models], everything=not (spec.data.features or of_models), texts=texts)
    # The file need not have the derived columns.
    update: dict[str, object] = {key: None for key in ("weight", "exposure") if getattr(spec.data, key) in spec.derived}
    if spec.data.features:
        update["features"] = [name for name in spec.data.features if name not in spec.derived]
    # A group is no column, and its entry under `features` only words it as a reason.
    reasons = [name for name in spec.groups if spec.feature(name).model_fields_set == {"reason"}]
    columns = {name: feature for name, feature in spec.features.items() if name not in (*spec.derived, *reasons)}
    source = document.folder / (spec.data.path or "") if data is None else data
    return with_derived(load_table(source, spec.data.model_copy(update=update), columns, wanted), spec)


def _spellings(spec: Spec) -> Iterator[str]:
    """Column names as the spec writes them, which win over the file's own letter case."""
    yield from (member for members in spec.groups.values() for member in members)
    yield from spec.profiles.features or ()
    yield from (name for instance in spec.instances for name in [*instance.set, *(instance.values or ())])
    yield from [*spec.bookkeeping_columns(), *spec.derived]
    yield from (name for entry, _ in spec.entries() for name in entry.columns())
    conditions = [selector.where for _, selector, _ in spec.selectors()]
    for expression in [*spec.derived.values(), *spec.constraints, *conditions]:
        yield from (name for name in names_in(expression or "") if name not in spec.models)


def _bound(document: Document, readings: Readings, opened: dict[str, Opened]) -> Study:
    spec, problems = document.spec, Problems()
    models: dict[str, Model] = {}
    called, explained_class = [name for name in opened if opened[name].column is None], spec.output.class_

    def bind_each(names: list[str], features: list[str]) -> None:
        for name in names:
            # Training on one thread gives the same model whatever the number of cores.
            with problems.at("models", name), threadpool_limits(1):
                models[name] = readings.bind(partial(_bind, document, opened[name], features, explained_class))
        problems.raise_any()

    # The models that name their columns settle the features, which the others are then given.
    bind_each([name for name in opened if opened[name].columns], list(spec.data.features or ()))
    features = _choose_features(spec, readings.table, list(models.values()), is_called=bool(called))
    bind_each([name for name in called if name not in models], features)
    # With no target to tell, a column is taken to be about the same class as the models beside it.
    classes = next((model.outputs for model in models.values() if model.classifier), ())
    if len(classes) == 2 and spec.data.target is None:
        explained_class = explained_class or _second_class(classes)
    bind_each([name for name in opened if name not in models], features)
    table, models = readings.shared({name: models[name] for name in opened})
    for name, model in models.items():
        with threadpool_limits(1):
            computed = with_computed_inputs(model, table) if model.can_be_called else model
            models[name] = check_rates(computed, spec.models[name], table)
    return Study(document, table, features, models, _explained_output(spec, models))


def _bind(document: Document, opened: Opened, features: list[str], explained_class: str | None, table: Table) -> Model:
    spec = document.spec
    offered = features if opened.columns else _offered_columns(spec, table, features, opened.width)
    training, trained_elsewhere = table, False
    if opened.spec.train:
        needed = table.derivation.sources([*(opened.columns or offered), *filter(None, [table.target])])
        chosen = RowFinder(document, table, needed).select(opened.spec.train, ("models", opened.name, "train"))
        training, trained_elsewhere = replace(chosen.table, frame=chosen.frame), bool(chosen.path)
    try:
        model = bind(opened, table, spec, offered, training, explained_class)
    except InputError as error:
        # A function that asks for a column of groups or weights gets to know why it has none.
        for name in spec.bookkeeping_columns():
            if name not in offered and f"KeyError: {name!r}" in error.message:
                raise InputError(
                    f"The model asks for '{name}', which has another role in the spec and so is no feature. "
                    "If it is a column of groups or weights that the model does read, list it in the model's features.",
                    error.key,
                ) from error
        raise
    return replace(model, trained_on=None) if trained_elsewhere else model


def _choose_features(spec: Spec, table: Table, named: Sequence[Model], *, is_called: bool) -> list[str]:
    """`named` are the models that name their columns. Neither a derived column nor the exposure is a feature."""
    problems, read = Problems(), {("models", model.name): model.columns for model in named}
    for key, columns in [*read.items(), (("data", "features"), spec.data.features or ())]:
        for name in columns:
            if name in table.derivation and {table.id, table.target} & set(features_behind([name], table)):
                message = f"{table.derivation.explain(name)}, and a model may read neither the target nor the id."
                problems.add(message, key)
    used = {name for model in named for name in features_behind(model.columns, table)}
    if spec.data.features:
        features = list(features_behind(spec.data.features, table))
    elif used:
        features = [name for name in table.frame if name in used]
    else:
        others = [*spec.bookkeeping_columns(), *spec.derived]
        behind_exposure = table.derivation.sources([table.exposure]) if table.exposure else []
        if len(behind_exposure) == 1:  # the exposure in other units
            others += behind_exposure
        features = [name for name in table.frame if name not in others]
    for model in named:
        if left_out := [name for name in features_behind(model.columns, table) if name not in features]:
            message = f"the model '{model.name}' also uses {', '.join(left_out)}; add that here."
            problems.add(message, ("data", "features"))
    if not features and is_called:
        problems.add("the data has no columns to explain besides the id and the target.", ("data",))
    problems.raise_any()
    return features


def _offered_columns(spec: Spec, table: Table, features: Sequence[str], width: int | None) -> list[str]:
    """The features and what is derived from them, unless the model's `width` leaves no room for that."""
    listed = list(dict.fromkeys(spec.data.features or features))
    if width == len(listed):
        return listed
    derived = [name for name in table.derivation.computable_from(listed) if name not in spec.bookkeeping_columns()]
    if spec.data.features:
        return list(dict.fromkeys([*listed, *derived]))
    return [name for name in table.frame if name in (*listed, *derived)]


def kind_of(model: Model) -> Literal["value", "probability", "score"]:
    return "probability" if model.probabilities else "score" if model.classifier else "value"


def _explained_output(spec: Spec, models: Mapping[str, Model]) -> str | None:
    """None where there are more than two classes and the spec names none."""
    problems = Problems()
    first, *others = models.values()
    kind, wanted = kind_of(first), spec.output.class_
    output = _second_class(first.outputs) if len(first.outputs) <= 2 else None
    if wanted is not None and kind == "value":
        problems.add(f"'{first.name}' returns a plain number and has no classes.", ("output", "class"))
    elif wanted is not None:
        meant = [wanted] if wanted in first.outputs else LevelFinder(first.outputs).matching(wanted)
        output = str(meant[0]) if len(meant) == 1 else None
        if output is None:
            message = f"'{first.name}' has no class '{wanted}'.{suggest(wanted, first.outputs)}"
            problems.add(message, ("output", "class"))
    elif (spec.decision or spec.grades) and kind != "value":
        section, needing = ("decision", "a decision") if spec.decision else ("grades", "a scale of grades")
        fact = f"{needing} needs output.class, so that it cannot be inverted unnoticed"
        problems.add(f"{fact}: one of {', '.join(first.outputs)}.", (section,))
    if spec.data.exposure is not None and kind != "value":
        fact = f"with an exposure, predictions are rates, but '{first.name}' returns {_RETURNS[kind]}."
        problems.add(f"{fact} To weight its rows, name the column in data.weight instead.", ("data", "exposure"))
    if spec.output.scale == "log-odds" and kind != "probability":
        problems.add(f"log-odds need probabilities, and '{first.name}' returns {_RETURNS[kind]}.", ("output", "scale"))
    if spec.decision and kind == "probability" and not 0 < spec.decision.cutoff < 1:
        message = "the cutoff is a probability, whatever the scale, and lies between 0 and 1."
        problems.add(message, ("decision", "cutoff"))
    elif spec.decision and spec.output.scale == "log" and spec.decision.cutoff <= 0:
        problems.add("the cutoff is a prediction, not its logarithm, and must be above 0.", ("decision", "cutoff"))
    if kind == "probability" and (strays := [name for name, start in spec.grades.items() if not 0 <= start <= 1]):
        problems.add("a grade starts at a probability, from 0 to 1. Write 2% as 0.02.", ("grades", strays[0]))
    for model in others:
        if kind_of(model) != kind and not (first.classifier and model.classifier and (first.ranking or model.ranking)):
            fact = f"it returns {_RETURNS[kind_of(model)]} and '{first.name}' {_RETURNS[kind]}. A report has one scale"
            advice = "give them separate specs, or set the ranking of a score that only ranks"
            problems.add(f"{fact}, so {advice}.", ("models", model.name))
        elif lacking := [name for name in ([output] if output else first.outputs) if name not in model.outputs]:
            message = f"it has no class '{lacking[0]}', only {', '.join(model.outputs)}. Give its labels in classes."
            problems.add(message, ("models", model.name))
    for name, model in models.items():
        cutoff, key = spec.models[name].cutoff, ("models", name, "cutoff")
        if cutoff is None:
            continue
        if spec.decision is None:
            problems.add("a model's cutoff needs a decision, which names the outcomes.", key)
        elif model is first or not (first.ranking or model.ranking):
            problems.add("this model is on the scale of decision.cutoff. Remove its own.", key)
        elif model.probabilities and not 0 < cutoff < 1:
            problems.add("the cutoff is a probability, and lies between 0 and 1.", key)
    problems.raise_any()
    return output


def _second_class(outputs: tuple[str, ...]) -> str:
    try:
        return max(outputs, key=float)
    except ValueError:
        return max(outputs)


def _check_scale(study: Study, model: Model) -> None:
    """A cutoff, or a set of grades, that lies far from all of a model's scores was meant for another scale."""
    name, decision = model.name, study.decision_of(model.name)
    if (predictions := model.try_predict(probe_rows(study, model))) is None:
        return
    scores = predictions[:, model.outputs.index(study.output or "")]
    low, high, span = scores.min(), scores.max(), np.ptp(scores)
    cutoff_key = ("decision", "cutoff") if model is study.audited else ("models", name, "cutoff")
    marks = {
        cutoff_key: [decision.cutoff] if decision else [],
        ("grades",): sorted(grade.start for grade in study.grades_of(name))[1:],  # the lowest has no real end
    }
    for key, values in marks.items():
        if values and all(0 < value < 1 <= low or 0 < span < max(low - value, value - high) for value in values):
            fact = f"{values[-1]:g} lies outside the scores of '{name}', which run from about {low:.4g} to {high:.4g}."
            raise InputError(f"{fact} Give the {key[-1]} on their scale.", key)


@dataclass(frozen=True)
class Probe:
    subject: ModelWithShortcut
    repeat_difference: float  # the largest between two calls; 0 for a model that repeats itself
    spreads: dict[str, float]  # each output's standard deviation
    sizes: dict[str, float]  # each output's largest absolute value
    note: str | None = None  # why a shortcut was not taken


def probe_rows(study: Study, model: Model | None = None) -> pd.DataFrame:
    frame = study.table.frame.dropna(subset=model.column) if model and model.column else study.table.frame
    return frame.iloc[sampling.sample(len(frame), _PROBE_ROWS, study.spec.seed, "probe")]


def check_rows_from_elsewhere(study: Study, model: Model, frames: list[pd.DataFrame]) -> None:
    """Binding has seen it predict rows of the data one by one, but these may come from elsewhere, or be extreme."""
    others = probe_rows(study)[study.features]
    rows = stack([others, *frames])
    check_row_by_row(model, rows.iloc[len(others) :], rows.iloc[: len(others)])


def probe(study: Study, model: Model) -> Probe:
    """Calls the model twice on a few rows, to learn its size, whether it repeats itself, and its shortcut."""
    rows = probe_rows(study, model)
    first, second = model.predict(rows), model.predict(rows)
    difference = float(np.abs(first - second).max())
    weights = replace(study.table, frame=rows).weights
    deviations = np.sqrt(means.variance(first, weights if weights is not None and weights.any() else None))
    spreads = dict(zip(model.outputs, deviations.tolist(), strict=True))
    sizes = dict(zip(model.outputs, np.abs(first).max(axis=0).tolist(), strict=True))
    if difference > rounding_error(model.precision, max(sizes.values())):
        # Without a fingerprint, nothing about it is cached.
        return Probe(ModelWithShortcut(replace(model, fingerprint=None)), difference, spreads, sizes)
    if not study.spec.shapley.shortcuts or model.name not in study.explained:
        return Probe(ModelWithShortcut(model), 0.0, spreads, sizes)
    shortcut, note = find_shortcut(model, rows[study.features], study.spec.seed)
    return Probe(ModelWithShortcut(model, shortcut), 0.0, spreads, sizes, note)
