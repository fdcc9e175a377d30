"""An instance's leading features change with the reference."""

from collections.abc import Iterator, Sequence

from reportgen.caveats.rule import Rule
from reportgen.results.explanations import DEFAULT_REFERENCE
from reportgen.results.findings import Caveat
from reportgen.results.phrasing import Phrasing
from reportgen.results.reasons import LEADING, dropped_against
from reportgen.results.report import Results


class ReferenceSensitive(Rule):
    code = "reference-sensitive"
    title = "The answer depends on the reference"
    about_instances = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for (model, instance), by_reference in results.by_reference.items():
            first = by_reference[DEFAULT_REFERENCE]
            among = "principal reasons" if first.decision else f"{LEADING} largest contributions on the same side"
            sentences, features = [], []
            for name, other in by_reference.items():
                dropped = [] if other is first else dropped_against(first, other)
                if dropped:
                    verb = "is" if len(dropped) == 1 else "are"
                    sentences.append(f"Against “{name}”, {say.features(dropped)} {verb} no longer among the {among}.")
                    features += dropped
            if sentences:
                features = list(dict.fromkeys(features))
                yield self.caveat(
                    "warning",
                    " ".join(sentences),
                    "Quote them only together with the reference, and choose the one that fits the question.",
                    model=model,
                    instance=instance,
                    features=features,
                    numbers={"changed": len(features)},
                )

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        compared = {model for (model, _), by_reference in results.by_reference.items() if len(by_reference) > 1}
        return None if compared >= set(models) else "no second reference was tried for a model"


RULE = ReferenceSensitive()
