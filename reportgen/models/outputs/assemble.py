"""Makes a Model of a format's predict function: settles what its outputs mean, and holds it to the guards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from reportgen.arrays import Floats
from reportgen.errors import InputError
from reportgen.models.formats.rounds import refuse_rounds
from reportgen.models.guard import as_matrix
from reportgen.models.inputs.converters import Inputs
from reportgen.models.model import FLOAT64, Link, Model
from reportgen.models.opened import Binding
from reportgen.models.outputs import naming, scale
from reportgen.models.outputs.classes import Labels, target_classes
from reportgen.models.outputs.own_labels import OwnLabels, are_swapped, check_agreement, predict_labels
from reportgen.models.outputs.row_by_row import check_row_by_row, telling_rows
from reportgen.models.outputs.trial import Trial, run_trial

# What a format knows of its outputs. Where it leaves a choice, the answers, the spec and the target decide.
Returns = Literal["values", "probabilities", "scores", "probabilities or scores", "probabilities or values", "unknown"]


@dataclass(frozen=True)
class _Outputs:
    """A model's `call`: the library's answer as rows × outputs."""

    predict: Callable[[Any], Any]
    width: int
    headings: Sequence[Any] | None
    place: int | None = None  # of the one column that a two-class model returns
    total: float = 1.0  # what the two classes add up to
    swapped: bool = False  # each of two columns holds the other class's score

    def __call__(self, inputs: Any) -> Floats:
        rows = len(inputs)
        raw = self.predict(inputs)
        if self.width > 1 and self.headings is not None and isinstance(raw, pd.DataFrame):
            raw = raw[self.headings]
        return self.arrange(as_matrix(raw, rows, self.width))

    def arrange(self, values: Floats) -> Floats:
        if self.swapped:
            return np.fliplr(values)
        if self.place is None:
            return values
        other = self.total - values
        return np.hstack([other, values] if self.place == 1 else [values, other])


def assemble(
    binding: Binding,
    description: str,
    prepare: Inputs,
    predict: Callable[[Any], Any],
    returns: Returns,
    own_classes: Sequence[Any] | None = None,
    *,
    own_labels: OwnLabels | None = None,
    precision: float = FLOAT64,
    link: Link | None = None,
    has_rounds: bool = False,
    off_target: str | None = None,
) -> Model:
    """Every format ends here. One that `has_rounds` has already acted on the spec's `rounds`."""
    if not has_rounds:
        refuse_rounds(binding)
    target = () if returns == "values" else target_classes(binding)
    trial = run_trial(binding, prepare, predict, stratified=bool(target))
    scale.check_magnitude(trial)
    labels = predict_labels(binding, own_labels, prepare, trial, own_classes) if own_labels else None
    returns = _narrowed(binding, returns, trial, target, own_classes)
    classes, place = _classes(binding, returns, trial, target, own_classes)

    call = _Outputs(predict, trial.width, trial.headings)
    if classes and trial.width == 1:
        call = replace(call, place=place, total=0.0 if returns == "scores" else 1.0)
    if own_labels and labels is not None and classes:
        if own_labels.may_be_swapped and are_swapped(trial.values, labels):
            call = replace(call, swapped=True)
            binding.notes.append("Its two scores are stored in the reverse order of its classes, as its labels show.")
        check_agreement(binding, own_labels, call.arrange(trial.values), labels, classes)
    if returns == "scores":
        binding.notes.append("It gives no probabilities, so its decision score is explained instead.")

    model = Model(
        name=binding.name,
        description=description,
        columns=binding.columns,
        outputs=classes or ("prediction",),
        classifier=bool(classes),
        prepare=prepare,
        call=call,
        precision=precision,
        scores=returns == "scores",
        link=link if len(classes) <= 2 else None,
    )
    rows = trial.rows[list(binding.columns)]
    check_row_by_row(model, rows.iloc[telling_rows(rows, trial.values)], rows)
    if off_target is None and not classes:
        off_target = scale.margin_reason(binding, trial)
    return scale.off_target(binding, model, off_target)


def _narrowed(
    binding: Binding, returns: Returns, trial: Trial, target: Labels, own_classes: Sequence[Any] | None
) -> Returns:
    if returns == "probabilities or scores":
        return "probabilities" if trial.like_distribution else "scores"
    names_no_class = own_classes is None and not binding.spec.classes
    if returns == "probabilities or values":
        other_target = binding.table.target is not None and len(target) not in (1, 2)
        return "values" if names_no_class and other_target else "probabilities"
    if returns == "probabilities" and trial.width == 1 and names_no_class and scale.target_is_share(binding):
        return "values"
    return returns


def _classes(
    binding: Binding, returns: Returns, trial: Trial, target: Labels, own_classes: Sequence[Any] | None
) -> tuple[Labels, int]:
    """The classes, or none for a regression; and which of two classes a single column stands for."""
    if returns == "values":
        _check_regression(binding, trial)
        return (), 1
    if returns != "unknown":
        return naming.class_labels(binding, trial, own_classes, target, known_classifier=True), 1
    if trial.width == 1:
        return naming.classes_of_one_column(binding, trial, target) or ((), 1)
    if not trial.like_distribution:
        raise InputError(
            f"It returns {trial.width} values for each row that are not class probabilities adding up to 1, "
            "so which to explain is ambiguous. Return one value a row, or one probability a class."
        )
    return naming.class_labels(binding, trial, trial.headings, target, known_classifier=False), 1


def _check_regression(binding: Binding, trial: Trial) -> None:
    if trial.width > 1:
        raise InputError(
            f"It predicts {trial.width} values for each row. Wrap it in a callable that returns one of them."
        )
    if binding.spec.classes:
        raise InputError("It is a regression model. Remove classes.", ("models", binding.name, "classes"))
