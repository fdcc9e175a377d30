"""A model does clearly worse on a later sample than on the first."""

from collections.abc import Iterator, Sequence

from reportgen.analyses.performance.comparison.result import results_in
from reportgen.analyses.performance.precision import Precision
from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.phrasing import Phrasing, isolated
from reportgen.results.report import Results
from reportgen.stats.metrics import METRICS


class PerformanceDrop(Rule):
    code = "performance-drop"
    title = "Worse on a later sample"
    since = "0.4.0"

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        told = set()
        for result in results_in(results):
            for change in result.sample_changes:
                if not change.dropped or (change.model, change.against, change.sample) in told:
                    continue
                told.add((change.model, change.against, change.sample))
                before = result.metrics_of(change.model, change.against)[change.metric]
                after = result.metrics_of(change.model, change.sample)[change.metric]
                precision = Precision.of([before, after])
                first, later = isolated(change.against), isolated(change.sample or "")
                message = (
                    f"The {METRICS[change.metric].label} of {say.model(change.model)} falls from "
                    f"{precision.text(before.value)} on {first} to {precision.text(after.value)} on {later}, "
                    f"a change of {precision.with_interval(change, signed=True)}."
                )
                advice = f"It may fit {first} too closely, or the rows may have changed. Judge it by {later}."
                numbers = {"before": before.value, "after": after.value}
                yield self.caveat("warning", message, advice, model=change.model, numbers=numbers)

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        followed = {change.model for result in results_in(results) for change in result.sample_changes}
        return None if followed >= set(models) else "a model’s performance was not compared on two samples of new rows"


RULE = PerformanceDrop()
