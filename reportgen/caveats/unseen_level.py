"""The data hold levels that a model was not trained on."""

from collections.abc import Iterator, Sequence

from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.numbers import counted, listing
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results


class UnseenLevel(Rule):
    code = "unseen-level"
    title = "Levels that the model never saw"
    factual = True
    for_the_author = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for model in results.models:
            unseen = model.unseen_levels
            if unseen:
                counts = {name: model.unseen_counts.get(name, len(levels)) for name, levels in unseen.items()}
                listed = "; ".join(
                    f"{say.feature(name)}: {_some_of(levels, counts[name])}" for name, levels in unseen.items()
                )
                yield self.caveat(
                    "warning",
                    f"These levels occur here but were not in its training data. {listed}.",
                    "Check their spelling. The model has learned nothing about them.",
                    model=model.name,
                    features=list(unseen),
                    numbers=counts,
                )

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        untold = [feature for name in models for feature in results.model_named[name].levels_untold]
        return f"a model does not tell which levels of {untold[0]} it was trained on" if untold else None


def _some_of(levels: list[str], count: int) -> str:
    if not levels:
        return counted(count, "rare level")
    return listing(levels) if count == len(levels) else f"{', '.join(levels[:5])} and {count - len(levels[:5]):,} more"


RULE = UnseenLevel()
