"""The models give an instance different outcomes, distant predictions or opposite contributions."""

from collections.abc import Iterator, Sequence

from reportgen.caveats.rule import Rule
from reportgen.results.explanations import Explanation
from reportgen.results.findings import Caveat, Severity
from reportgen.results.numbers import listing, number
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results

PREDICTION_GAP = 0.5  # standard deviations of the audited model's predictions
NOTABLE_CONTRIBUTION = 0.25  # of the largest one


class ModelsDisagree(Rule):
    code = "models-disagree"
    title = "The models disagree"
    about_instances = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        if len(results.models) < 2:
            return
        for instance in results.instances:
            first, *others = (results.main[model.name, instance.name] for model in results.models)
            dissenting = [other for other in others if other.decision != first.decision]
            farthest = max(dissenting or others, key=lambda other: abs(other.response - first.response))
            difference = abs(farthest.response - first.response)
            notable = PREDICTION_GAP * results.models[0].spreads[instance.output]
            distant = difference > max(notable, results.rounding(first), results.rounding(farthest))
            opposed = [(name, other) for other in others for name in _opposed(first, other)]

            severity: Severity
            advice = "Take the explanation as one model’s view, not as a fact about the case."
            message = f"{_verdict(first, say)} and {_verdict(farthest, say)}, a gap of {number(difference)}."
            if dissenting:
                severity, advice = "serious", "The outcome rests on the choice of model. Review this case."
            elif distant:
                severity = "warning"
            elif opposed:
                severity, message = "note", _opposition(first, *opposed[0], say)
            else:
                continue
            features = list(dict.fromkeys(name for name, _ in opposed))
            yield self.caveat(
                severity, message, advice, instance=instance.name, features=features, numbers={"gap": difference}
            )

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        return "there is only one model" if len(results.models) < 2 else None


def _verdict(explanation: Explanation, say: Phrasing) -> str:
    text = f"{say.model(explanation.model)} gives {say.prediction(explanation.response)}"
    return f"{text} ({explanation.decision})" if explanation.decision else text


def _opposition(first: Explanation, feature: str, second: Explanation, say: Phrasing) -> str:
    values = [
        f"{say.contribution(explanation.part(feature).value)} in {say.model(explanation.model)}"
        for explanation in (first, second)
    ]
    return f"The predictions are close, but {say.feature(feature)} contributes {listing(values)}."


def _opposed(first: Explanation, second: Explanation) -> list[str]:
    """Features that clearly push the two models' predictions opposite ways."""
    notable = NOTABLE_CONTRIBUTION * max(abs(part.value) for part in [*first.contributions, *second.contributions])
    if not notable:
        return []
    return [
        own.feature
        for own, other in zip(first.contributions, second.contributions, strict=True)
        if max(own.low, other.low) > notable and min(own.high, other.high) < -notable
    ]


RULE = ModelsDisagree()
