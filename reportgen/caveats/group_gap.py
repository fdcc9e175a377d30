"""A model treats a group clearly otherwise than the one that it is compared with."""

from collections.abc import Iterator, Sequence

from reportgen.analyses.disparity.result import CAVEAT, DisparityResult
from reportgen.analyses.gap.result import significance_level
from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.phrasing import Phrasing, isolated
from reportgen.results.report import Results


class GroupGap(Rule):
    code = CAVEAT
    title = "A gap between groups"
    since = "0.4.0"

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        level = significance_level(results)
        gaps = [(result, group) for result in _disparities(results) for group in result.standing_out(level)[:1]]
        # The first page tells only the first, which is the audited model's clearest.
        gaps.sort(key=lambda gap: (gap[0].model != results.models[0].name, -gap[1].least_gap))
        for result, group in gaps:
            message = result.gap_sentence(group, say)
            if result.sample:
                message += f" That is in the sample {isolated(result.sample)}."
            advice = "Ask whether the features that make the gap are acceptable grounds for it."
            yield self.caveat("warning", message, advice, model=result.model, numbers={"gap": group.gap})

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        compared = {result.model for result in _disparities(results) if result.compared()}
        return None if compared >= set(models) else "no groups were compared for a model"


def _disparities(results: Results) -> list[DisparityResult]:
    return [result for result in results.comparisons if isinstance(result, DisparityResult)]


RULE = GroupGap()
