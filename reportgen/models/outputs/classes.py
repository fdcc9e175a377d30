"""Class labels as the target, the spec and the model each give them, in the target's spelling."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.data.table import label
from reportgen.errors import InputError, suggest
from reportgen.models.inputs.spelling import by_meaning, meaning
from reportgen.models.opened import Binding

Labels = tuple[str, ...]
_MOST_CLASSES = 1000


def target_classes(binding: Binding) -> Labels:
    """The target's classes: as declared, else sorted. Empty without a target, or for an amount."""
    table = binding.table
    if table.target is None or table.exposure is not None:
        return ()
    if table.target in binding.declared_levels:
        return tuple(map(label, table.levels[table.target]))
    values = table.frame[table.target].dropna().unique()
    if len(values) > _MOST_CLASSES or any(isinstance(v, float | np.floating) and v % 1 for v in values):
        return ()
    return tuple(map(label, sorted(values, key=lambda value: (isinstance(value, str), value))))


def respelled(labels: Sequence[Any], target: Labels) -> Labels:
    """Each label as the target spells it, where the target has it in one spelling."""
    own = tuple(map(label, labels))
    spellings = by_meaning(target) if by_meaning(own) else {}
    return tuple(text if text in target else spellings.get(meaning(text), text) for text in own)


def declared_classes(binding: Binding, count: int, own: Sequence[Any] | None, target: Labels) -> Labels:
    key = ("models", binding.name, "classes")
    labels = respelled(binding.spec.classes or (), target)
    if len(set(labels)) != len(labels) or len(labels) != count:
        raise InputError(f"It has {count} classes, so classes needs {count} different labels.", key)
    recorded = respelled(() if own is None else own, labels)
    if set(recorded) == set(labels) and recorded != labels:
        order = ", ".join(recorded)
        raise InputError(f"It records its classes in the order {order}. Remove classes, or use that order.", key)
    unknown = [text for text in target if text not in labels]
    if unknown:
        binding.notes.append(f"The target holds '{unknown[0]}', which is not one of its classes.")
    binding.notes.append(f"Its class labels ({', '.join(labels)}) come from the spec.")
    return labels


def recorded_classes(binding: Binding, own: Sequence[Any], target: Labels) -> Labels | None:
    """The model's own labels; None if they are only codes that stand for the target's classes."""
    texts, labels = tuple(map(label, own)), respelled(own, target)
    if len(set(labels)) != len(labels):
        raise InputError(f"Its classes repeat ({', '.join(labels)}). Name them under classes.")
    unknown = [text for text in target if text not in labels]
    if unknown and len(target) == len(own) and list(map(meaning, own)) == list(codes(len(own))):
        return None
    if unknown:
        binding.notes.append(f"The target holds '{unknown[0]}', which is not one of its classes.")
        if not set(labels) & set(target):
            return texts
    if labels != texts:
        binding.notes.append(f"Its classes {', '.join(texts)} are the target's {', '.join(labels)}.")
    return labels


def codes(count: int) -> Labels:
    return tuple(map(str, range(count)))


def are_codes(target: Labels, count: int) -> bool:
    """Whether the target counts from 0 (or no, or false), so that each class says which output it is."""
    return "0" in by_meaning(target) and set(by_meaning(target)) <= set(codes(count))


def explained_class(binding: Binding, target: Labels) -> tuple[Labels, int]:
    """Two labels for a model that returns only the probability of `output.class`, and that one's place."""
    (name,) = respelled([binding.explained_class], target)
    if len(target) > 1 and name not in target:
        raise InputError(f"The target has no class '{name}'.{suggest(name, target)}", ("output", "class"))
    if len(target) == 2:
        return target, target.index(name)
    return (f"not {name}", name), 1


def rival_order(labels: Labels, truth: pd.Series, predictions: Floats) -> tuple[Labels, float] | None:
    """The other order of the labels that fits the target best, and by how many standard errors it fits better.

    `predictions` is rows × outputs. An order's fit is the sum, over the classes, of the mean prediction that a
    class's rows get for it. None if the rows lack a class.
    """
    from scipy.optimize import linear_sum_assignment

    usable = np.isfinite(predictions).all(axis=1)
    observed = np.array([label(value) for value in truth])
    members = [usable & (observed == text) for text in labels]
    if not all(rows.any() for rows in members):
        return None
    means = np.array([predictions[rows].mean(axis=0) for rows in members]).T  # outputs × labels
    same = np.arange(len(labels))
    best = linear_sum_assignment(means.T, maximize=True)[1]  # each label's output
    if (best == same).all():
        gains = means + means.T - np.add.outer(np.diag(means), np.diag(means))
        gains[same, same] = -np.inf
        first, second = np.unravel_index(gains.argmax(), gains.shape)
        best[[first, second]] = second, first
    changes = [predictions[rows, best[own]] - predictions[rows, own] for own, rows in enumerate(members)]
    error = np.sqrt(sum(change.var() / len(change) for change in changes)) + 1e-6 * np.abs(means).max()
    gain = sum(change.mean() for change in changes)
    return tuple(labels[position] for position in np.argsort(best)), float(gain / error) if error else 0.0
