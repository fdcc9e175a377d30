"""Decides which class each of a classifier's outputs stands for, and notes how."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reportgen.errors import InputError
from reportgen.models.opened import Binding
from reportgen.models.outputs import classes
from reportgen.models.outputs.classes import Labels
from reportgen.models.outputs.trial import Trial

# In standard errors: how far another order of the classes must lead to be suspected, or trail to be ruled out.
_CLEARLY_BETTER = 3.0
_CLEARLY_WORSE = 2.0


def classes_of_one_column(binding: Binding, trial: Trial, target: Labels) -> tuple[Labels, int] | None:
    """The classes of a model that returns one unexplained number, and which one it is the probability of."""
    if binding.spec.classes:
        labels, place, why = classes.declared_classes(binding, 2, None, target), 1, "the second of classes"
    elif binding.explained_class is not None:
        (labels, place), why = classes.explained_class(binding, target), "the class to explain"
    elif len(target) == 2 and trial.like_probabilities:
        labels, place, why = target, 1, "the second of the target's two classes"
    else:
        binding.notes.append("It returns one number for each row, which is explained as it stands.")
        return None
    binding.notes.append(f"Its one number for each row is read as the probability of '{labels[place]}', {why}.")
    rival = _rival_order(binding, trial, (labels[1 - place], labels[place]))
    if rival and rival[1] > _CLEARLY_BETTER and not binding.spec.classes and binding.explained_class is None:
        raise InputError(
            f"Its one number for each row is clearly lower where the target is '{labels[place]}', so it may be the "
            f"probability of '{labels[1 - place]}'. List both under models.{binding.name}.classes, with the one whose "
            "probability it is last."
        )
    if rival and rival[1] > 0:
        binding.notes.append(
            f"That number is on average lower where the target is '{labels[place]}'. Check that it is not "
            f"the probability of '{labels[1 - place]}'."
        )
    return labels, place


def class_labels(
    binding: Binding, trial: Trial, own: Sequence[Any] | None, target: Labels, *, known_classifier: bool
) -> Labels:
    """The label of each output: from the spec, else the model's own, else the target's."""
    count = max(trial.width, 2)
    if own is not None and len(own) != count:
        raise InputError(f"It has {len(own)} classes but returns {trial.width} values for each row.")
    if binding.spec.classes:
        return classes.declared_classes(binding, count, own, target)
    recorded = None if own is None else classes.recorded_classes(binding, own, target)
    if recorded:
        return recorded
    if binding.table.target not in binding.declared_levels and classes.are_codes(target, count):
        labels = classes.respelled(classes.codes(count), target)
        _check_order(binding, trial, labels, _CLEARLY_BETTER)
        binding.notes.append(f"Its class labels ({', '.join(labels)}) come from the target, read as codes.")
        return labels
    ask = f"List the labels in its order under models.{binding.name}.classes"
    if len(target) != count:
        if not known_classifier or binding.table.target is not None:
            reason = "there is no target"
            if binding.table.target is not None:
                reason = f"the target has {len(target) or 'no'} classes"
            raise InputError(f"It returns {count} classes without labels, and {reason}, which is ambiguous. {ask}.")
        binding.notes.append("It records no class labels, so its classes are numbered from 0.")
        return classes.codes(count)
    # Sorted order is only a habit: y = (status == "bad") is as common, and would invert every number.
    _check_order(binding, trial, target, -_CLEARLY_WORSE if known_classifier else _CLEARLY_BETTER)
    order = "declared" if binding.table.target in binding.declared_levels else "sorted"
    binding.notes.append(f"Its class labels ({', '.join(target)}) come from the target, in {order} order.")
    return target


def _check_order(binding: Binding, trial: Trial, labels: Labels, limit: float) -> None:
    """Stop if another order of the labels fits the target better by more than `limit` standard errors."""
    rival = _rival_order(binding, trial, labels)
    if rival and rival[1] > limit:
        fit = "better" if rival[1] > 0 else "about as well"
        raise InputError(
            f"It does not record what its classes stand for, and its predictions fit the target {fit} in the order "
            f"[{', '.join(rival[0])}] {'than' if rival[1] > 0 else 'as'} [{', '.join(labels)}]. "
            f"List the labels in its order under models.{binding.name}.classes."
        )


def _rival_order(binding: Binding, trial: Trial, labels: Labels) -> tuple[Labels, float] | None:
    if binding.table.target is None:
        return None
    values = np.hstack([-trial.values, trial.values]) if trial.width == 1 else trial.values
    return classes.rival_order(labels, trial.rows[binding.table.target], values)
