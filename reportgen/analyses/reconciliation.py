"""Holds a model to its recorded scores, and names the likely cause of a mismatch."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from reportgen.core.arrays import Bools, Floats
from reportgen.core.errors import InputError, Problems
from reportgen.core.numbers import counted, listing, number, told_apart
from reportgen.data.table import label
from reportgen.methods.column import numbers
from reportgen.methods.scale import rounding_margins
from reportgen.models.model import Model
from reportgen.planner.context import Addition, Context
from reportgen.planner.study import Study
from reportgen.schema.base import is_ordered, rounding_error
from reportgen.schema.records import Reconciliation
from reportgen.schema.results import Results

_NEARLY_ALL = 0.9
_MOST_LEVELS = 5
_LEAST_ROWS = 3
_CHANCE = 0.01  # that any column would seem to explain rows which are wrong at random
_SMALL_DIFFERENCE = 0.02  # of the predictions' range

_WORST_ROWS = 5
_TRIAL_ROWS = 100

_LEAST_RELATIVE_ERROR = 1e-9  # another machine sums in another order, and terms may cancel
_LEAST_STEPS = 3  # of the column's rounding, that the predictions must span


class RecordedScores:
    """A column's scores for a model, and how far from each a prediction may lie. `tolerance` is from the spec."""

    def __init__(
        self, study: Study, model: Model, column: str, tolerance: float = 0.0, most: int | None = None
    ) -> None:
        values = numbers(study.table.frame[column])
        self.study, self.model, self.column, self.tolerance = study, model, column, tolerance
        self.rows = study.rows.data.at(np.flatnonzero(~np.isnan(values))[:most])
        self.values = values[self.rows.positions]
        self.margins = rounding_margins(self.values) if len(self.values) else self.values
        size = float(np.abs(self.values).max(initial=0))
        self.model_error = max(rounding_error(model.precision, size), _LEAST_RELATIVE_ERROR * size)
        self.allowed = np.maximum(self.margins, tolerance) + self.model_error

    def match(self, predictions: Floats) -> Bools:
        """For each row; False where the prediction is not finite."""
        return np.abs(predictions - self.values) <= self.allowed

    def too_coarse_for(self, predictions: Floats, span: float) -> bool:
        """Whether a match rests on an allowance that hides the model, as the rounding of 0s and 1s does.

        `span` is the range of the model's predictions.
        """
        is_exact = np.abs(predictions - self.values).max() <= self.model_error
        hides = span < _LEAST_STEPS * 2 * self.margins.min() or span < 2 * self.tolerance
        return bool(hides and not is_exact and self.match(predictions).all())


def plan_reconciliations(context: Context) -> Addition:
    """A model that gives its recorded scores has settled what was assumed in reading it."""
    records = reconcile_models(context.study)
    settled = {record.model for record in records if settles_assumptions(context.study, record)}

    def add(results: Results) -> Results:
        models = [model.revised(assumptions=[]) if model.name in settled else model for model in results.models]
        return results.revised(reconciliations=records, models=models)

    return add


def reconcile_models(study: Study) -> list[Reconciliation]:
    records, problems = [], Problems()
    for name, entry in study.spec.models.items():
        if entry.scores is not None and study.models[name].can_be_called:
            with problems.at("models", name, "scores"):
                records.append(reconcile(study, study.models[name], entry.scores, entry.score_tolerance))
    problems.raise_any()
    return records


def settles_assumptions(study: Study, record: Reconciliation) -> bool:
    """Some assumptions concern missing values, of which a match says nothing unless those rows have scores too."""
    frame = study.table.frame
    unscored = frame.loc[frame[record.column].isna(), list(study.models[record.model].columns)]
    return not unscored.isna().any(axis=None)


def reconcile(study: Study, model: Model, column: str, tolerance: float | None) -> Reconciliation:
    """Raises `InputError` unless the model gives every score in the column, to within its rounding."""
    output = study.required_output("comparing scores")
    if study.table.kinds[column] not in ("numeric", "whole"):
        raise InputError(f"'{column}' must hold the model's recorded predictions, as numbers.")
    scores = RecordedScores(study, model, column, tolerance or 0.0)
    if not len(scores.values):
        raise InputError(f"'{column}' is empty, so there is nothing to compare the model with.")
    predictions = tried = study.responses(model.name, scores.rows, output)
    # A few scored rows may show little of the range of its predictions.
    if len(predictions) < _TRIAL_ROWS and (more := model.try_predict(study.table.frame[:_TRIAL_ROWS])) is not None:
        tried = np.append(predictions, more[:, model.outputs.index(output)])
    span = float(np.ptp(tried))
    if scores.too_coarse_for(predictions, span):
        is_too_wide = scores.tolerance > scores.margins.max()
        cause = "score_tolerance is too wide" if is_too_wide else f"'{column}' is rounded too coarsely"
        sizes = f"its predictions span {span:.3g}, and each score stands for ± {scores.allowed.max():.2g}"
        advice = "Compare it with the predictions themselves, not with labels, and more finely."
        raise InputError(f"{cause} to tell this model from another: {sizes}. {advice}")
    if not scores.match(predictions).all():
        raise InputError(_mismatch_message(scores, predictions))
    rows, largest, allowed = len(predictions), np.abs(predictions - scores.values).max(), scores.allowed.max()
    return Reconciliation(model=model.name, column=column, rows=rows, largest_difference=largest, tolerance=allowed)


def matching_column(study: Study, name: str, output: str | None) -> tuple[str, str] | None:
    """A column that the model reproduces, and the output that it holds: `output`, if one is given."""
    model, table = study.models[name], study.table
    for column, kind in table.kinds.items():
        if kind not in ("numeric", "whole") or column == table.target:
            continue
        scores = RecordedScores(study, model, column, most=_TRIAL_ROWS)
        if len(scores.values) < 2 or (outputs := model.try_predict(scores.rows.frame)) is None:
            continue
        for candidate, predictions in zip(model.outputs, outputs.T, strict=True):
            fits = scores.match(predictions).all() and not scores.too_coarse_for(predictions, np.ptp(predictions))
            if fits and output in (None, candidate):
                return column, candidate
    return None


def _mismatch_message(scores: RecordedScores, predictions: Floats) -> str:
    model, cause = scores.model, _cause(scores, predictions)
    doubts = [f"{assumption.message} {assumption.advice}" for assumption in model.assumptions]
    if cause is None:
        cause = "The data show no cause."
        doubts = doubts or ["Check that this is the version in use, and that it gets the same inputs."]
    wrong = np.flatnonzero(~scores.match(predictions))
    differences = pd.Series(np.abs(predictions - scores.values)[wrong], index=wrong)
    lines = [
        f"Model '{model.name}' does not give the scores recorded in '{scores.column}': {len(wrong):,} of "
        f"{counted(len(predictions), 'row')} differ{'s' if len(wrong) == 1 else ''}.",
        "  " + " ".join([cause, *doubts]),
        "  The worst:",
    ]
    for row in differences.nlargest(_WORST_ROWS).index:
        where = scores.rows.table.row_name(scores.rows.positions[row])
        recorded, predicted = told_apart(scores.values[row], predictions[row], 4)
        lines.append(f"    {where}: recorded {recorded}, predicted {predicted}")
    return "\n".join(lines)


def _cause(scores: RecordedScores, predictions: Floats) -> str | None:
    wrong = ~scores.match(predictions)
    with np.errstate(all="ignore"):
        for candidate, cause in _other_quantities(scores, predictions):
            # It must mend nearly all that is wrong, and spoil nearly nothing.
            if (~scores.match(candidate)).sum() <= (1 - _NEARLY_ALL) * wrong.sum():
                return f"Likely cause: {cause}"
    recorded = np.unique(scores.values[wrong])
    if len(recorded) == 1 and len(np.unique(predictions[wrong])) >= _LEAST_ROWS:
        value = number(recorded[0], 6, trim=True)
        cause = f"all that differ have the score {value}, so the real system has a floor, a cap or a default."
        return f"Likely cause: {cause}"
    if not wrong.all() and (shared := _shared_trait(scores, wrong)):
        return f"Likely cause: {shared}"
    largest = float(np.abs(predictions - scores.values).max())
    if largest <= _SMALL_DIFFERENCE * np.ptp(predictions):
        key = f"models.{scores.model.name}.score_tolerance"
        advice = f"If the real system only rounds its inputs or cuts digits off, allow for that with {key}."
        return f"No difference is larger than {number(largest, 2)}. It may be a slightly different model. {advice}"
    if wrong.mean() > 0.5 and pd.Series(predictions).corr(pd.Series(scores.values), method="spearman") > 0.9999:
        return "Likely cause: the scores rank the rows as the model does, so they are on another scale or recalibrated."
    return None


def _other_quantities(scores: RecordedScores, predictions: Floats) -> Iterator[tuple[Floats, str]]:
    """What else the column could hold, each with the sentence that says so."""
    study, model = scores.study, scores.model
    outputs = study.predictions_for(model.name, scores.rows)
    for output, candidate in zip(model.outputs, outputs.T, strict=True):
        if output != study.output:
            yield candidate, f"the scores are for the class '{output}', not '{study.output}'. Set output.class."
    if len(model.outputs) > 2:
        yield outputs.max(axis=1), f"the scores are for each row's leading class, and should be for '{study.output}'."
    for other in study.models.values():
        if other is not model and other.can_be_called and study.output in other.outputs:
            yield study.responses(other.name, scores.rows), f"the scores are those of the model '{other.name}'."

    scales = {"as percentages": 100 * predictions, "as logarithms": np.log(predictions)}
    if model.probabilities:
        scales |= {"as log-odds": logit(predictions), "as odds": predictions / (1 - predictions)}
    else:
        scales |= {"after exp()": np.exp(predictions), "after the logistic function": expit(predictions)}
    if study.table.exposure:
        scales["times the exposure"] = predictions * numbers(scores.rows.column(study.table.exposure))
    convert = "Record them on the scale of its predictions."
    for name, candidate in scales.items():
        yield candidate, f"the scores are on another scale: they are its predictions {name}. {convert}"

    bases = {"prediction": predictions} | ({"log-odds": logit(predictions)} if model.probabilities else {})
    for name, base in bases.items():
        finite = np.isfinite(base)
        if len(np.unique(base[finite])) > 2:
            slope, intercept = np.polyfit(base[finite], scores.values[finite], 1)
            formula = f"{number(intercept, 6, trim=True)} + {number(slope, 6, trim=True)} × its {name}"
            yield intercept + slope * base, f"the scores are on another scale: they are about {formula}. {convert}"


class _Trait(NamedTuple):
    rows: Bools
    text: str  # follows "have"
    choices: float  # how many traits like it could have been picked


def _shared_trait(scores: RecordedScores, wrong: Bools) -> str | None:
    """The level, missing value or range that the wrong rows share least by chance."""
    table, model = scores.rows.table, scores.model
    frame = scores.rows.frame.drop(columns=list({scores.column, table.id, table.target} - {None}))
    traits = [trait for name in frame for trait in _traits(frame[name], is_ordered(table.kinds[name]), wrong)]
    traits.append(_Trait(frame[list(model.columns)].isna().any(axis=1).to_numpy(), "a missing value", choices=2))

    def log_chance(trait: _Trait) -> float:
        """That as many of the wrong rows would have it if they were wrong at random: Fisher's exact test."""
        held = (trait.rows & wrong).sum()
        if held < _NEARLY_ALL * wrong.sum() or trait.rows[~wrong].mean() > 0.5:
            return np.inf
        from scipy.stats import hypergeom  # slow to import

        return float(hypergeom.logsf(held - 1, len(wrong), trait.rows.sum(), wrong.sum()) + np.log(trait.choices))

    best = min(traits, key=log_chance)
    if log_chance(best) > np.log(_CHANCE / frame.shape[1]):
        return None
    differing = f"{(best.rows & wrong).sum():,} of the {wrong.sum():,} rows that differ"
    matching = f"{(best.rows & ~wrong).sum():,} of the {(~wrong).sum():,} that match"
    advice = "Check how such rows reach the model, here and in the real system."
    return f"{differing} have {best.text}, against {matching}. {advice}"


def _traits(values: pd.Series, ordered: bool, wrong: Bools) -> Iterator[_Trait]:
    name, missing = values.name, values.isna().to_numpy()
    yield _Trait(missing, f"a missing '{name}'", choices=1)
    of_wrong = values[wrong & ~missing]
    if of_wrong.empty:
        return
    counts = of_wrong.value_counts()
    commonest = counts[counts > 0].index[:_MOST_LEVELS]
    distinct = values.nunique()
    for count in range(1, len(commonest) + 1):
        levels = commonest[:count]
        named = listing((f"'{label(level)}'" for level in levels), last="or")
        yield _Trait(values.isin(levels).to_numpy(dtype=bool), f"'{name}' at {named}", float(distinct) ** count)
    if ordered:
        points, ends = numbers(values), numbers(of_wrong)
        yield _Trait(points >= ends.min(), f"'{name}' at {label(of_wrong.min())} or more", distinct)
        yield _Trait(points <= ends.max(), f"'{name}' at {label(of_wrong.max())} or less", distinct)
