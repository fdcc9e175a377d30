"""Opens the data and the models that a spec names, and settles what is to be explained."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

import pandas as pd
from threadpoolctl import threadpool_limits

from reportgen.arrays import Floats, Ints
from reportgen.data.cells import matches
from reportgen.data.load import Wanted, load_table
from reportgen.data.table import Table
from reportgen.errors import InputError, Problems, suggest
from reportgen.methods.profiles.curves import predict_all
from reportgen.methods.shapley.game import Players
from reportgen.models.inputs.computed import with_computed_inputs
from reportgen.models.inputs.readings import Readings
from reportgen.models.load import bind, open_model
from reportgen.models.model import Model
from reportgen.models.opened import Opened
from reportgen.models.outputs.rates import check_rates
from reportgen.planner.derived import keys_for_reading, with_derived
from reportgen.planner.features import choose_features, offered_columns
from reportgen.planner.files import selectors
from reportgen.planner.outputs import explained_output
from reportgen.planner.rows import RowFinder, naming_rows
from reportgen.planner.weights import check_weights
from reportgen.results.base import Kind, is_ordered
from reportgen.spec import schema
from reportgen.spec.document import Document
from reportgen.spec.expression import names_in
from reportgen.stats.metrics import Form


@dataclass(frozen=True)
class Study:
    document: Document
    table: Table
    features: list[str]
    models: dict[str, Model]
    output: str | None  # None where each instance explains the class that it is predicted to have

    @property
    def spec(self) -> schema.Spec:
        return self.document.spec

    @property
    def audited(self) -> Model:
        return next(iter(self.models.values()))

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """As the table has them, except that codes are categories unless the spec gives them a type."""
        typed = {name for name, feature in self.spec.features.items() if feature.type}
        categories = self.coded - typed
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
        return RowFinder(self.document, self.table, self.features, predictors)

    @cached_property
    def _predictions(self) -> dict[str, Floats]:
        return {}

    def predictions(self, name: str) -> Floats:
        """The model's predictions for all the data, rows × outputs. They are computed once."""
        if name not in self._predictions:
            self._predictions[name] = predict_all(self.models[name], self.table.frame)
        return self._predictions[name]

    def predictions_at(self, name: str, positions: Ints) -> Floats:
        """For some rows of the data, without troubling the model with the others."""
        if name in self._predictions or len(positions) == len(self.table.frame):
            return self.predictions(name)[positions]
        return predict_all(self.models[name], self.table.frame.iloc[positions])

    def responses(self, name: str, table: Table) -> Floats:
        """What a model's name means in an expression or a pick."""
        model = self.models[name]
        column = model.outputs.index(self.required_output(f"using '{name}' here"))
        predictions = self.predictions(name) if table.frame is self.table.frame else predict_all(model, table.frame)
        return predictions[:, column]

    def required_output(self, purpose: str) -> str:
        if self.output is None:
            raise InputError(f"{purpose} needs output.class, one of: {', '.join(self.audited.outputs)}.")
        return self.output

    def form_of(self, model: Model, output: str | None = None) -> Form:
        """What its predictions are, to a metric. `output` is by default the explained one."""
        output, decision = output or self.output, self.spec.decision
        return Form(
            classes=model.outputs if model.classifier else (),
            column=None if output is None else model.outputs.index(output),
            probabilities=model.probabilities,
            rates=self.table.exposure is not None,
            cutoff=decision.cutoff if decision and output is not None else None,
            quantile=model.quantile,
            expectile=model.expectile,
        )

    def constrained_by(self, expression: str) -> list[str]:
        """The columns that an expression reads. A model's name or a derived column stands for those behind it."""
        names = names_in(expression)
        behind = [column for name in names if name in self.models for column in self.models[name].columns]
        direct = [column for name in names for column in matches(name, self.table.frame.columns)]
        return self.table.derivation.sources([*direct, *behind])


def open_study(document: Document, data: pd.DataFrame | None, given: Mapping[str, object]) -> Study:
    spec, problems = document.spec, Problems()
    opened = {}
    for name, entry in spec.models.items():
        with problems.at("models", name):
            opened[name] = open_model(name, entry, document.folder, given.get(name))
    with problems.at("data"):
        readings = Readings(partial(_open_table, document, data, list(opened.values())))
    problems.raise_any()

    _check_bookkeeping(spec, readings.table)
    with naming_rows(readings.table):
        return _bound(document, readings, opened)


def _check_bookkeeping(spec: schema.Spec, table: Table) -> None:
    check_weights(table)
    for name, model in spec.models.items():
        key = ("models", name, "scores")
        if model.scores is not None and model.scores not in table.kinds:
            raise InputError(f"the data have no column '{model.scores}'.{suggest(model.scores, table.kinds)}", key)
        if model.scores is not None and model.scores == table.target:
            raise InputError("that is the target. Name the column of the model's recorded predictions.", key)


def _bound(document: Document, readings: Readings, opened: dict[str, Opened]) -> Study:
    spec, problems = document.spec, Problems()
    models: dict[str, Model] = {}

    def bind_each(names: list[str], features: list[str]) -> None:
        for name in names:
            # Training on one thread gives the same model whatever the number of cores.
            with problems.at("models", name), threadpool_limits(1):
                models[name] = readings.bind(partial(_bind, document, opened[name], features))
        problems.raise_any()

    # The models that name their columns settle the features, which the others are then given.
    bind_each([name for name in opened if opened[name].columns], list(spec.data.features or ()))
    features = choose_features(spec, readings.table, list(models.values()), problems)
    problems.raise_any()
    bind_each([name for name in opened if name not in models], features)
    table, models = readings.shared({name: models[name] for name in opened})
    for name, model in models.items():
        with threadpool_limits(1):
            models[name] = check_rates(with_computed_inputs(model, table), spec.models[name], table)
    return Study(document, table, features, models, explained_output(spec, models))


def _open_table(document: Document, data: pd.DataFrame | None, models: list[Opened], texts: Collection[str]) -> Table:
    spec = document.spec
    if data is None and spec.data.path is None:
        raise InputError("give the data file as data.path.")
    of_models = [column for model in models for column in model.columns or ()]
    wanted = Wanted([*_spellings(spec), *of_models], everything=not (spec.data.features or of_models), texts=texts)
    data_keys, features = keys_for_reading(spec)
    # A group is no column, and its entry under `features` only words it as a reason.
    columns = {
        name: feature
        for name, feature in features.items()
        if name not in spec.groups or feature.model_fields_set != {"reason"}
    }
    source = document.folder / (spec.data.path or "") if data is None else data
    return with_derived(load_table(source, data_keys, columns, wanted), spec)


def _spellings(spec: schema.Spec) -> Iterator[str]:
    """Column names as the spec writes them, which win over the file's own letter case."""
    yield from (member for members in spec.groups.values() for member in members)
    yield from spec.profiles.features or ()
    yield from (name for instance in spec.instances for name in [*instance.set, *(instance.values or ())])
    yield from spec.bookkeeping_columns()
    yield from spec.derived
    for entry, _ in spec.entries():
        yield from entry.columns()
    for expression in [
        *spec.derived.values(),
        *spec.constraints,
        *(selector.where for _, selector, _ in selectors(spec)),
    ]:
        yield from (name for name in names_in(expression or "") if name not in spec.models)


def _bind(document: Document, opened: Opened, features: list[str], table: Table) -> Model:
    spec = document.spec
    offered = features if opened.columns else offered_columns(spec, table, features, opened.width)
    training, trained_elsewhere = None, False
    if opened.spec.train:
        needed = table.derivation.sources([*(opened.columns or offered), *filter(None, [table.target])])
        chosen = RowFinder(document, table, needed).select(opened.spec.train, ("models", opened.name, "train"))
        training = replace(chosen.table, frame=chosen.table.frame.iloc[chosen.positions])
        trained_elsewhere = bool(chosen.path)
    with _explaining_withheld([name for name in spec.bookkeeping_columns() if name not in offered]):
        model = bind(
            opened,
            table,
            features=offered,
            seed=spec.seed,
            explained_class=spec.output.class_,
            training=training,
            declared_levels=[name for name, feature in spec.features.items() if feature.levels],
            declared_types=[name for name, feature in spec.features.items() if feature.type],
            declared_missing=spec.data.missing or (),
        )
    return replace(model, trained_on=None) if trained_elsewhere else model


@contextmanager
def _explaining_withheld(withheld: list[str]) -> Iterator[None]:
    """A function that asks for a column of groups or weights gets to know why it has none."""
    try:
        yield
    except InputError as error:
        for name in withheld:
            if f"KeyError: {name!r}" in error.message:
                raise InputError(
                    f"The model asks for '{name}', which has another role in the spec and so is no feature. "
                    "If it is a column of groups or weights that the model does read, list it in the model's features.",
                    error.key,
                ) from error
        raise
