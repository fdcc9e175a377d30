"""A model fits the target worse than the same prediction for every row would."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reportgen.analyses.performance.result import Performance
from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.numbers import counted, number, told_apart
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results

_ROUNDING = 1e-6


class WorseThanConstant(Rule):
    code = "worse-than-constant"
    title = "Worse than a constant"
    for_the_author = True
    since = "0.4.0"

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for model in results.models:
            if model.performance is None:
                continue
            name, own, constant = _deciding_metric(model.performance)
            excess = constant - own if name == "AUC" else own - constant
            if not constant or excess <= _ROUNDING * constant:
                continue
            own_text, constant_text = told_apart(own, constant)
            label = name.lower() if name.endswith("loss") else name
            message = (
                f"It predicts {say.feature(results.data.target_label or '')} worse than one value for every row would: "
                f"its {label} is {own_text}, against {constant_text}, on {counted(model.performance.rows, 'row')}."
            )
            auc = model.performance.metrics.get("AUC", 0)
            if auc > 0.5:
                message += f" It ranks the rows better than chance (AUC {number(auc)}), so its probabilities are off."
                advice = "Do not read its outputs as probabilities until it is calibrated on such rows."
            else:
                advice = (
                    "Check that it is the right model, with the right inputs, classes and scale, before reading on."
                )
                if name in ("Poisson deviance", "RMSE"):
                    advice += f" If it predicts a quantile, not a mean, set models.{model.name}.quantile."
            yield self.caveat(
                "serious", message, advice, model=model.name, numbers={"model": own, "constant": constant}
            )

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        measured = all(results.model_named[name].performance for name in models)
        return None if measured else "a model could not be scored, for want of a target or of a holdout"


def _deciding_metric(performance: Performance) -> tuple[str, float, float]:
    """The name of the first of these that both have, with the model's and the constant's value."""
    own: Mapping[str, Any] = performance.metrics
    constant: Mapping[str, Any] = performance.constant
    for name in ("Pinball loss", "Expectile loss", "Poisson deviance", "RMSE", "Brier score", "AUC"):
        if name in own and name in constant:
            return name, own[name], constant[name]
    return "", 0.0, 0.0


RULE = WorseThanConstant()
