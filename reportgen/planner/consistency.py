"""Holds an instance to one prediction, wherever the report shows it."""

import math
from collections.abc import Iterator

from reportgen.errors import ModelError
from reportgen.results.bounds import rounding_error
from reportgen.results.numbers import told_apart
from reportgen.results.report import Results

# A function may compute in float32 without saying so, and then rounds otherwise in a call of another size.
_SHARE_OF_SPREAD = 1e-4
_SHARE_OF_SIZE = 1e-5


def check_one_prediction(results: Results) -> None:
    """Curves and explanations predict an instance in different company, and from frames that were built apart."""
    explained = {(item.model, item.instance, item.output): item for item in results.explanations}
    for model_name, instance, output, value in _shown_predictions(results):
        model = results.model_named[model_name]
        explanation = explained.get((model_name, instance, output))
        if explanation is None or model.repeat_gap:
            continue
        # Near 0 and 1 the log-odds magnify rounding, so both are compared as the model gave them.
        expected, shown = (_as_response(results, number) for number in (explanation.prediction, value))
        size = abs(expected) + model.spreads[output]
        allowed = max(
            rounding_error(model.precision, size), _SHARE_OF_SIZE * size, _SHARE_OF_SPREAD * model.spreads[output]
        )
        if abs(shown - expected) > allowed:
            alone, in_curve = told_apart(expected, shown)
            raise ModelError(
                f"Model '{model_name}' gives the instance {instance} two predictions: {alone} alone, and {in_curve} "
                "among the rows of a curve. A row's prediction must depend neither on the other rows in the call nor "
                "on the types that they give its columns.",
                ("models", model_name),
            )


def _shown_predictions(results: Results) -> Iterator[tuple[str, str, str, float]]:
    for profile in results.profiles:
        yield profile.model, profile.instance, profile.output, profile.predictions[profile.own]
    for comparison in results.comparisons:
        yield from comparison.instance_predictions()


def _as_response(results: Results, value: float) -> float:
    if results.output.scale == "log-odds":
        return 1 / (1 + math.exp(-value))
    return math.exp(value) if results.output.scale == "log" else value
