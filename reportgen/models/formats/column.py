"""A column of recorded scores that stands as the model."""

from dataclasses import replace

from reportgen.core.errors import InputError
from reportgen.models.inputs import Inputs
from reportgen.models.model import ROUNDING, Binding, Model, Opened, ranking_advice
from reportgen.models.outputs import assemble
from reportgen.schema.spec import ModelSpec

_KEYS_OF_A_REAL_MODEL = ("sha256", "format", "features", "rounds", "offset", "missing", "codes", "score_tolerance")


def open_column(spec: ModelSpec) -> Opened:
    for key in _KEYS_OF_A_REAL_MODEL:
        if getattr(spec, key) is not None:
            raise InputError(f"{key} is for a model that can be called. Give path or callable too, or remove {key}.")
    return Opened(_adapt, column=spec.scores)


def _adapt(binding: Binding) -> Model:
    (column,), table = binding.columns, binding.table
    scores = table.frame[column].dropna()
    if scores.empty:
        raise binding.fault("scores", f"'{column}' is empty.")
    if table.kinds[column] not in ("numeric", "whole"):
        message = f"'{column}' must hold numbers. If a text in it means no score, list that in data.missing."
        raise binding.fault("scores", message)
    binding = replace(binding, table=replace(table, frame=table.frame.loc[scores.index]))
    prepare = Inputs((column,), (None,), "frame")
    model = assemble(binding, "Recorded scores", prepare, _as_recorded, "unknown")
    has_two_classes = table.target and not table.exposure and table.frame[table.target].nunique() == 2
    should_be_probabilities = (model.classifier or has_two_classes) and not model.ranking
    if should_be_probabilities and not scores.between(-ROUNDING, 1 + ROUNDING).all():
        problem = f"'{column}' runs from {scores.min():.6g} to {scores.max():.6g}, so it holds no probabilities."
        raise binding.fault("scores", f"{problem} {ranking_advice(binding.name)}")
    # A task is named by the rows that it takes, and those hold the scores.
    fingerprint = repr(["column", model.outputs, model.ranking, getattr(model.call, "place", None)])
    return replace(model, column=column, fingerprint=fingerprint)


def _as_recorded(scores: object) -> object:
    return scores
