"""What the data suggest of why a model and its recorded scores differ."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import hypergeom

from reportgen.analyses.reconciliation.scores import RecordedScores
from reportgen.arrays import Bools, Floats
from reportgen.data.table import label
from reportgen.methods.column import numbers
from reportgen.models.model import Model
from reportgen.planner.study import Study
from reportgen.results.base import is_ordered
from reportgen.results.numbers import listing, number

_NEARLY_ALL = 0.9
_MOST_LEVELS = 5
_LEAST_ROWS = 3
_CHANCE = 0.01  # that any column would seem to explain rows which are wrong at random
_SMALL_DIFFERENCE = 0.02  # of the predictions' range


def likely_cause(study: Study, model: Model, scores: RecordedScores, outputs: Floats) -> str:
    """`outputs` are the model's predictions for the rows with a score: rows × outputs."""
    doubts = [f"{assumption.message} {assumption.advice}" for assumption in model.assumptions]
    cause = _cause(study, model, scores, outputs)
    if cause is None:
        advice = doubts or ["Check that this is the version in use, and that it gets the same inputs."]
        return " ".join(["The data show no cause.", *advice])
    return " ".join([cause, *doubts])


def _cause(study: Study, model: Model, scores: RecordedScores, outputs: Floats) -> str | None:
    predictions = outputs[:, model.outputs.index(study.output or "")]
    wrong = ~scores.match(predictions)
    with np.errstate(all="ignore"):
        for candidate, cause in _other_quantities(study, model, scores, outputs, predictions):
            # It must mend nearly all that is wrong, and spoil nearly nothing.
            if (~scores.match(candidate)).sum() <= (1 - _NEARLY_ALL) * wrong.sum():
                return f"Likely cause: {cause}"
    recorded = np.unique(scores.values[wrong])
    if len(recorded) == 1 and len(np.unique(predictions[wrong])) >= _LEAST_ROWS:
        value = number(recorded[0], 6, trim=True)
        return (
            f"Likely cause: all that differ have the score {value}, so the real system has a floor, a cap or a default."
        )
    shared = _shared_trait(study, model, scores, wrong)
    if shared:
        return f"Likely cause: {shared}"
    largest = float(np.abs(predictions - scores.values).max())
    if largest <= _SMALL_DIFFERENCE * np.ptp(predictions):
        return (
            f"No difference is larger than {number(largest, 2)}. It may be a slightly different model. "
            "If the real system only rounds its inputs or cuts digits off, "
            f"allow for that with models.{model.name}.score_tolerance."
        )
    if wrong.mean() > 0.5 and pd.Series(predictions).corr(pd.Series(scores.values), method="spearman") > 0.9999:
        return "Likely cause: the scores rank the rows as the model does, so they are on another scale or recalibrated."
    return None


def _other_quantities(
    study: Study, model: Model, scores: RecordedScores, outputs: Floats, predictions: Floats
) -> Iterator[tuple[Floats, str]]:
    """What else the column could hold, each with the sentence that says so."""
    for position, output in enumerate(model.outputs):
        if output != study.output:
            yield (
                outputs[:, position],
                f"the scores are for the class '{output}', not '{study.output}'. Set output.class.",
            )
    if len(model.outputs) > 2:
        yield outputs.max(axis=1), f"the scores are for each row's leading class, and should be for '{study.output}'."
    for other in study.models.values():
        if other is not model and study.output in other.outputs:
            theirs = study.predictions_at(other.name, scores.positions)[:, other.outputs.index(study.output)]
            yield theirs, f"the scores are those of the model '{other.name}'."

    scales = {"as percentages": 100 * predictions, "as logarithms": np.log(predictions)}
    if model.probabilities:
        scales |= {"as log-odds": logit(predictions), "as odds": predictions / (1 - predictions)}
    else:
        scales |= {"after exp()": np.exp(predictions), "after the logistic function": expit(predictions)}
    if study.table.exposure:
        exposures = numbers(study.table.frame[study.table.exposure])[scores.positions]
        scales["times the exposure"] = predictions * exposures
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


@dataclass(frozen=True)
class _Trait:
    rows: Bools
    text: str  # follows "have"
    choices: float  # how many traits like it could have been picked


def _shared_trait(study: Study, model: Model, scores: RecordedScores, wrong: Bools) -> str | None:
    """The level, missing value or range that the wrong rows share least by chance."""
    if wrong.all():
        return None
    table = study.table
    frame = table.frame.iloc[scores.positions].drop(columns=list({scores.column, table.id, table.target} - {None}))
    traits = [trait for name in frame for trait in _traits(frame[name], is_ordered(table.kinds[name]), wrong)]
    traits.append(_Trait(frame[list(model.columns)].isna().any(axis=1).to_numpy(), "a missing value", choices=2))

    def log_chance(trait: _Trait) -> float:
        """That as many of the wrong rows would have it if they were wrong at random: Fisher's exact test."""
        held = (trait.rows & wrong).sum()
        if held < _NEARLY_ALL * wrong.sum() or trait.rows[~wrong].mean() > 0.5:
            return np.inf
        return float(hypergeom.logsf(held - 1, len(wrong), trait.rows.sum(), wrong.sum()) + np.log(trait.choices))

    best = min(traits, key=log_chance)
    if log_chance(best) > np.log(_CHANCE / frame.shape[1]):
        return None
    return (
        f"{(best.rows & wrong).sum():,} of the {wrong.sum():,} rows that differ have {best.text}, against "
        f"{(best.rows & ~wrong).sum():,} of the {(~wrong).sum():,} that match. Check how such rows reach the model, "
        "here and in the real system."
    )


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
