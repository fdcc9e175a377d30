"""How well the models predict the target: any metric, for any model, sample and segment of it.

`score` sets each model's predictions beside the target, and every view of performance starts from it. The `Evaluation`
holds only arrays, so a task can take it, and it measures what it is asked for.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.arrays import Bools, Floats, Ints
from reportgen.core.errors import InputError, Key
from reportgen.core.numbers import counted
from reportgen.data.table import label
from reportgen.engine.tasks import Deferred
from reportgen.methods.column import numbers
from reportgen.models.model import Model, observed, why_not_comparable
from reportgen.planner.rows import Selected
from reportgen.planner.study import Study
from reportgen.schema.fields import Selector
from reportgen.schema.records import Performance
from reportgen.stats import sampling
from reportgen.stats.influence import Actuals, Statistic, paired_difference
from reportgen.stats.metrics import Scored, applicable, measure

LEAST_ROWS = 10
_HEADLINE_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class ModelOnSample:
    scored: Scored  # every row of the sample that counts and has a target
    measured: Bools  # which of them it is measured on
    seen: Bools | None = None  # which of them it was trained on; None where that is unknown

    @property
    def trained_rows(self) -> int | None:
        """Among those that it is measured on."""
        return None if self.seen is None else int(self.seen[self.measured].sum())


@dataclass(frozen=True, eq=False)
class Sample:
    models: Mapping[str, ModelOnSample]
    positions: Ints  # of the scored rows in their table, by which to find their segments
    without_target: int = 0


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A `segment` is some positions among a sample's scored rows. Measuring one takes time by its own size."""

    samples: Mapping[str | None, Sample]  # None is all the data
    # By sample and model. Only the latest sample's are kept, since each statistic holds a number for every row.
    _kept: dict[tuple[str | None, str], dict[str, Statistic]] = field(default_factory=dict, compare=False)

    def rows(self, models: Sequence[str], sample: str | None, segment: Ints | None = None) -> list[Scored]:
        """For each of the models, the rows that all of them are measured on."""
        entries = [self.samples[sample].models[model] for model in models]
        among = slice(None) if segment is None else segment
        shared = np.logical_and.reduce([entry.measured[among] for entry in entries])
        if segment is None and shared.all():
            return [entry.scored for entry in entries]
        return [entry.scored.at(shared if segment is None else segment[shared]) for entry in entries]

    def metrics(
        self, model: str, sample: str | None, segment: Ints | None = None, names: Collection[str] | None = None
    ) -> dict[str, Statistic]:
        """By default all that apply. Too few rows have none."""
        if segment is not None or names is not None:
            return _measure(self.rows([model], sample, segment)[0], names)
        if any(kept != sample for kept, _ in self._kept):
            self._kept.clear()
        if (sample, model) not in self._kept:
            self._kept[sample, model] = _measure(self.rows([model], sample)[0])
        return self._kept[sample, model]

    def differences(self, model: str, against: str, sample: str | None) -> dict[str, Statistic]:
        """One model's metrics less another's, paired on the rows that both are measured on."""
        first, second = (self.samples[sample].models[name] for name in (model, against))
        if np.array_equal(first.measured, second.measured):
            own, other = (self.metrics(name, sample) for name in (model, against))
        else:
            own, other = map(_measure, self.rows([model, against], sample))
        form = first.scored.form
        if form != second.scored.form:  # a loss at one quantile cannot be set against that at another
            form = replace(form, quantile=None, expectile=None)
        shared = [name for name in applicable(form) if name in own and name in other]
        return {name: paired_difference(own[name], other[name]) for name in shared}


def _measure(rows: Scored, names: Collection[str] | None = None) -> dict[str, Statistic]:
    return measure(rows, names) if len(rows.truth) >= LEAST_ROWS else {}


def outcomes_of(rows: Scored) -> tuple[Actuals, Floats]:
    """What happened and what was predicted. Without an explained class, that is for each row's leading one."""
    columns = rows.predictions.argmax(axis=1) if rows.form.column is None else rows.form.column
    positions = np.arange(len(rows.truth))
    actual, predicted = rows.truth[positions, columns], rows.predictions[positions, columns]
    if rows.form.rates:
        return Actuals(actual / rows.exposures, rows.weights * rows.exposures, "rate"), predicted
    return Actuals(actual, rows.weights, "indicator" if rows.form.classes else "value"), predicted


def evaluate(study: Study, models: Sequence[str], samples: Sequence[str | None], key: Key) -> Evaluation:
    """A sample of None is all the data. Raises `InputError` where a model cannot be measured on one."""
    if study.table.target is None:
        raise InputError("performance is measured against what really happened. Name that column in data.target.", key)
    return Evaluation({sample: _sample(study, models, select_counted(study, sample, key), key) for sample in samples})


def _sample(study: Study, models: Sequence[str], selected: Selected, key: Key) -> Sample:
    name, target, where = study.table.target, target_of(study, selected), selected.description
    if target is None:
        raise InputError(f"{selected.path} has no column '{name}' to measure performance against.", key)
    known = target.notna().to_numpy()
    selected, target, entries = selected.at(known), target[known], {}
    if len(target) < LEAST_ROWS:
        needed = f"Measuring performance takes at least {LEAST_ROWS}."
        raise InputError(f"'{name}' is known for {counted(len(target), 'row')} of {where}. {needed}", key)
    for model in (study.models[each] for each in models):
        if obstacle := why_not_comparable(model, target):
            raise InputError(f"'{model.name}' cannot be scored against '{name}' in {where}: {obstacle}.", key)
        if target.nunique() == 1:
            needed = f"Measuring performance takes rows of more than one {'class' if model.classifier else 'value'}."
            raise InputError(f"'{name}' is '{label(target.iloc[0])}' in every row of {where}. {needed}", key)
        entries[model.name] = entry = score(study, model, selected)
        if entry.measured.sum() < LEAST_ROWS or target[entry.measured].nunique() == 1:
            raise InputError(f"too few rows of {where} have both a score in '{model.column}' and each outcome.", key)
    return Sample(entries, selected.positions, int((~known).sum()))


def score(study: Study, model: Model, rows: Selected, output: str | None = None) -> ModelOnSample:
    """For rows that count and have a target that the model predicts. `output` is by default the explained one."""
    table, predictions = rows.table, study.predictions_for(model.name, rows)
    truth, seen = observed(model, rows.column(table.target or "")), seen_in_training(study, model, rows)
    weights, exposures = (
        numbers(rows.column(name)) if name in table.kinds else np.ones(len(truth))
        for name in (table.total_weight or "", table.exposure or "")
    )
    measured = ~np.isnan(predictions[:, 0])
    # Training rows are left out. Where too few others remain, all are shown and marked, but nothing judges them.
    if seen is not None and (~seen).sum() >= LEAST_ROWS and np.ptp(truth[~seen], axis=0).any():
        measured &= ~seen
    rising = model.sign * predictions
    return ModelOnSample(Scored(study.form_of(model, output), rising, truth, weights, exposures), measured, seen)


def plan_headline(study: Study, model: Model) -> Deferred[Performance] | None:
    """A few metrics beside those of a constant, on rows that it was not trained on."""
    rows = study.with_scores([model.name], select_counted(study, None, ("data",)))
    known, seen = with_target(study, [model.name], rows), seen_in_training(study, model, rows)
    if known is None or not len(candidates := np.flatnonzero(known if seen is None else known & ~seen)):
        return None
    drawn = candidates[sampling.sample(len(candidates), _HEADLINE_ROWS, study.spec.seed, "performance")]
    described = "of the data; the model may have been trained on them" if seen is None else "held out from training"
    of_the = f"{len(drawn):,} of the " if len(drawn) < len(candidates) else ""

    def finish() -> Performance:
        scored, decision = score(study, model, rows.at(drawn)).scored, study.decision_of(model.name)
        if len(model.outputs) != 2:
            scored = replace(scored, form=replace(scored.form, cutoff=None))
        return Performance(
            rows=len(drawn),
            measured_on=f"{of_the}{counted(len(candidates), 'row')} {described}",
            held_out=None if seen is None else True,
            metrics=_headline_metrics(scored),
            constant=_headline_metrics(scored.constant),
            cutoff=decision.cutoff if decision and scored.form.cutoff is not None else None,
        )

    return finish


def _headline_metrics(scored: Scored) -> Any:
    """The few that the headline holds, by their keys in the record."""
    form, headings = scored.form, {"rmse": "RMSE", "mae": "MAE", "r2": "R²"}
    if form.classes:
        headings = {"accuracy": "Accuracy", "auc": "AUC", "brier": "Brier score"}
    elif form.quantile:
        headings = {"mae": "MAE", "pinball-loss": "Pinball loss", "coverage": "Coverage"}
    elif form.expectile:
        headings = {"expectile-loss": "Expectile loss"}
    elif form.rates:
        headings |= {"poisson-deviance": "Poisson deviance", "actual-over-expected": "Actual / expected"}
    found = measure(scored, headings.keys() - {"auc"})
    # The mean over all classes, so that ties which rounding breaks in one column do not hang on `output.class`.
    found |= measure(replace(scored, form=replace(form, column=None)), ["auc"])
    return {heading: found[name].value for name, heading in headings.items() if name in found}


def select_counted(study: Study, sample: str | None, key: Key) -> Selected:
    """The rows of a sample, or of all the data, without those of weight 0."""
    selected = study.rows.select_weighted(Selector(sample=sample), key)
    selected = replace(selected, description="the data" if sample is None else f"the sample “{sample}”")
    if selected.weights is not None and not selected.weights.any():
        raise InputError(f"no row of {selected.description} has a weight above 0.", key)
    return selected.counted()


def target_of(study: Study, selected: Selected) -> pd.Series | None:
    """None where the spec names no target, or the rows come from a file without it."""
    name = study.table.target
    return selected.column(name) if name is not None and name in selected.table.kinds else None


def with_target(study: Study, models: Collection[str], selected: Selected) -> Bools | None:
    """Which rows have a target, for a view that does without where none has one that all the models predict."""
    target = target_of(study, selected)
    if target is None or target.isna().all() or any(why_not_comparable(study.models[name], target) for name in models):
        return None
    return np.asarray(target.notna().to_numpy())


def seen_in_training(study: Study, model: Model, selected: Selected) -> Bools | None:
    """By row; None where that is unknown, as it is for a saved model."""
    if model.trained_on is not None:
        return rows_among(study, model, selected, study.rows.data.at(model.trained_on))
    train = study.spec.models[model.name].train
    trained = train and study.rows.select(train, ("models", model.name, "train"))
    # With rows of the data under `train`, an object in memory stands in for the fit.
    return rows_among(study, model, selected, trained) if trained and trained.path else None


def rows_among(study: Study, model: Model, selected: Selected, trained: Selected) -> Bools | None:
    """Which selected rows are also in `trained`; None where that is unknown."""
    if trained.path == selected.path:
        return np.isin(selected.positions, trained.positions)
    # Another file can hold the same rows. They are known by having the same id, inputs and target.
    columns = list(dict.fromkeys(filter(None, [study.table.id, *model.columns, study.table.target])))
    if study.table.id and all(name in rows.table.kinds for name in columns for rows in (trained, selected)):
        seen = np.isin(_row_hashes(selected.frame[columns]), _row_hashes(trained.frame[columns]))
        if seen.any():
            return seen
    return np.zeros(len(selected.positions), dtype=bool) if trained.path is None else None


def _row_hashes(frame: pd.DataFrame) -> Ints:
    types = {name: float if pd.api.types.is_numeric_dtype(column) else str for name, column in frame.items()}
    return np.asarray(pd.util.hash_pandas_object(frame.astype(types), index=False))
