"""The predictions, or a feature that bears on them, clearly shifted from one sample to another."""

from collections.abc import Iterator, Sequence

from reportgen.analyses.drift.result import CAVEAT, DriftResult
from reportgen.analyses.gap.result import significance_level
from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.phrasing import Phrasing, isolated
from reportgen.results.report import Results


class Drift(Rule):
    code = CAVEAT
    title = "A shift between samples"
    since = "0.4.0"

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        level = significance_level(results)
        for result in _drifts(results):
            moved = result.moved_features(say, "large")
            if result.prediction_has_moved(level):
                message = result.shift_sentence(say)
            elif moved:
                message = (
                    f"From {isolated(result.from_)} to {isolated(result.to)}, {say.features(moved, 3)} moved enough "
                    "to affect the predictions, though as a whole they show no large and clear shift."
                )
            else:
                continue
            advice = f"Check the data, and that the model still performs in {isolated(result.to)}."
            yield self.caveat("warning", message, advice, model=result.model, numbers={"gap": result.gap})

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        compared = {result.model for result in _drifts(results)}
        return None if compared >= set(models) else "no samples were compared for a model"


def _drifts(results: Results) -> list[DriftResult]:
    return [result for result in results.comparisons if isinstance(result, DriftResult)]


RULE = Drift()
