"""Holds a classifier's scores against the labels that it predicts itself, which show what each column means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Ints
from reportgen.errors import InputError
from reportgen.models.guard import FAILURES, ROUNDING
from reportgen.models.inputs.spelling import meaning
from reportgen.models.model import private_copy
from reportgen.models.opened import Binding
from reportgen.models.outputs.trial import Trial
from reportgen.models.quiet import quiet
from reportgen.results.base import Assumption
from reportgen.stats.metrics import auc

_AGREEING_SHARE = 0.95
_LEAST_AUC = 0.6  # a tuned threshold gives 1, and a column that belongs to another class about 0.5 or less


@dataclass(frozen=True)
class OwnLabels:
    """How a format gives labels, and what is known of their relation to its scores."""

    predict: Callable[[Any], Any]  # from the library's own input
    may_be_swapped: bool = False  # a known convention puts each of two classes' scores in the other's column
    platt_scaled: bool = False  # its probabilities were fitted apart from its labels, and can oppose them


def predict_labels(
    binding: Binding,
    own: OwnLabels,
    prepare: Callable[[pd.DataFrame], Any],
    trial: Trial,
    classes: Sequence[Any] | None,
) -> Ints | None:
    """For each row of the trial, the position of its label among the classes. None if there is no telling."""
    try:
        with quiet():
            labels = np.asarray(own.predict(prepare(private_copy(trial.rows[list(binding.columns)]))))
    except FAILURES:
        return None  # the report needs no labels
    if labels.size != len(trial.rows):
        if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and not trial.like_distribution:
            raise several_labels()
        return None
    predicted = [meaning(value) for value in labels.ravel().tolist()]
    if classes is None:
        if "0" not in predicted:
            return None  # they need not be codes
        classes = range(max(trial.width, 2))
    positions = {meaning(value): position for position, value in enumerate(classes)}
    if len(positions) != max(trial.width, 2) or not set(predicted) <= set(positions):
        return None
    return np.array([positions[text] for text in predicted], dtype=np.int64)


def several_labels() -> InputError:
    return InputError(
        "It predicts several labels for each row, which are not the classes of one outcome. Write a callable "
        "that returns the probability of one of them."
    )


def are_swapped(scores: Floats, labels: Ints) -> bool:
    """Whether, of two classes, the label is the one with the lower score."""
    return scores.shape[1] == 2 and _share_on_top(-scores, labels) > _share_on_top(scores, labels)


def check_agreement(binding: Binding, own: OwnLabels, scores: Floats, labels: Ints, classes: Sequence[str]) -> None:
    """`scores` is rows × classes. A label need not have the top score, but must go with high scores of its class."""
    finite = np.isfinite(scores).all(axis=1)
    scores, labels = scores[finite], labels[finite]
    if not len(labels) or _share_on_top(scores, labels) >= _AGREEING_SHARE:
        return
    for position, name in enumerate(classes):
        labelled = labels == position
        if labelled.all() or not labelled.any() or auc(labelled, scores[:, position]).value >= _LEAST_AUC:
            continue
        problem = f"The rows that it labels '{name}' do not have higher scores for '{name}' than other rows"
        if not own.platt_scaled:
            raise InputError(
                f"{problem}, so its columns cannot be read as the scores of its classes. Write a callable that "
                "returns the number to explain."
            )
        binding.assumptions.append(
            Assumption(
                message=f"{problem}. Its probabilities are explained, and they do not account for its labels.",
                advice=f"If its probabilities are what is used, name recorded ones under models.{binding.name}.scores.",
            )
        )
        return


def _share_on_top(scores: Floats, labels: Ints) -> float:
    """The share of rows whose label has the highest score, or ties for it."""
    of_label = scores[np.arange(len(labels)), labels]
    highest = scores.max(axis=1)
    return float(np.mean(of_label >= highest - ROUNDING * np.abs(highest)))
