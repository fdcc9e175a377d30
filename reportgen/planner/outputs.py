"""Settles which output of the models is explained, so that all are on one named scale."""

from collections.abc import Mapping
from typing import Literal

from reportgen.data.cells import LevelFinder
from reportgen.errors import Problems, suggest
from reportgen.models.model import Model
from reportgen.spec import schema

OutputKind = Literal["value", "probability", "score"]

_RETURNS = {"value": "a plain number", "probability": "class probabilities", "score": "decision scores"}


def kind_of(model: Model) -> OutputKind:
    return "probability" if model.probabilities else "score" if model.classifier else "value"


def explained_output(spec: schema.Spec, models: Mapping[str, Model]) -> str | None:
    """None where there are more than two classes and the spec names none."""
    problems = Problems()
    first, *others = models.values()
    kind, wanted = kind_of(first), spec.output.class_
    output = _second_class(first.outputs) if len(first.outputs) <= 2 else None
    if wanted is not None and kind == "value":
        problems.add(f"'{first.name}' returns a plain number and has no classes.", ("output", "class"))
    elif wanted is not None:
        output = wanted if wanted in first.outputs else next(iter(_meant(wanted, first.outputs)), None)
        if output is None:
            problems.add(
                f"'{first.name}' has no class '{wanted}'.{suggest(wanted, first.outputs)}", ("output", "class")
            )
    elif spec.decision and kind != "value":
        problems.add(
            "a decision needs output.class, so that it cannot be inverted "
            f"unnoticed: one of {', '.join(first.outputs)}.",
            ("decision",),
        )
    if spec.data.exposure is not None and kind != "value":
        problems.add(
            f"with an exposure, predictions are rates, but '{first.name}' returns {_RETURNS[kind]}. "
            "To weight its rows, name the column in data.weight instead.",
            ("data", "exposure"),
        )
    if spec.output.scale == "log-odds" and kind != "probability":
        problems.add(f"log-odds need probabilities, and '{first.name}' returns {_RETURNS[kind]}.", ("output", "scale"))
    if spec.decision and kind == "probability" and not 0 < spec.decision.cutoff < 1:
        problems.add(
            "the cutoff is a probability, whatever the scale, and lies between 0 and 1.", ("decision", "cutoff")
        )
    elif spec.decision and spec.output.scale == "log" and spec.decision.cutoff <= 0:
        problems.add("the cutoff is a prediction, not its logarithm, and must be above 0.", ("decision", "cutoff"))
    for model in others:
        if kind_of(model) != kind:
            problems.add(
                f"it returns {_RETURNS[kind_of(model)]} and '{first.name}' {_RETURNS[kind]}. A report has one scale, "
                "so give them separate specs.",
                ("models", model.name),
            )
        elif lacking := [name for name in ([output] if output else first.outputs) if name not in model.outputs]:
            problems.add(
                f"it has no class '{lacking[0]}', only {', '.join(model.outputs)}. Give its labels in classes.",
                ("models", model.name),
            )
    problems.raise_any()
    return output


def _meant(wanted: str, outputs: tuple[str, ...]) -> list[str]:
    classes = LevelFinder(outputs).matching(wanted)
    return [str(classes[0])] if len(classes) == 1 else []


def _second_class(outputs: tuple[str, ...]) -> str:
    try:
        return max(outputs, key=float)
    except ValueError:
        return max(outputs)
