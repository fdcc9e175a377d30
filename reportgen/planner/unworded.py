"""Hides from the analyses what only words or judges their numbers, so that editing it leaves the cache whole.

They are never shown what is hidden, so it cannot change a number. A word is replaced by a mark, which they may copy
into records and sentences, and which gives way to the word once the results are there.
"""

import hashlib
import json
import re
from collections.abc import Callable
from typing import TypeVar

from reportgen.schema.checks import CheckBaseline, CheckCaveats, CheckDrift, CheckPerformance, CheckSwaps
from reportgen.schema.fields import CheckSpec, SpecSection
from reportgen.schema.spec import AuditSpec, ReportSpec, Spec

Part = TypeVar("Part", bound=SpecSection)

# The limits of the other checks decide what is counted or kept, row by row.
_ONLY_JUDGED: dict[type[CheckSpec], tuple[str, ...]] = {
    CheckBaseline: ("tolerance",),
    CheckCaveats: ("forbid", "severity"),
    CheckDrift: ("max",),
    CheckPerformance: ("min", "max"),
    CheckSwaps: ("max",),
}
_MARK = re.compile(r"<word [0-9a-f]{64}>")


def unworded(spec: Spec) -> tuple[Spec, Callable[[str], str]]:
    """The spec with its marks, and a function that puts the words back into the results' JSON."""
    words: dict[str, str] = {}  # by mark, as JSON writes them

    def marked(part: Part, place: object, *keys: str) -> Part:
        marks = {}
        for key in keys:
            if word := getattr(part, key):
                marks[key] = f"<word {hashlib.sha256(repr([place, key]).encode()).hexdigest()}>"
                words[marks[key]] = json.dumps(word, ensure_ascii=False)[1:-1]
        return part.model_copy(update=marks)

    hidden = {
        "title": "",
        "audit": AuditSpec(),
        "report": ReportSpec(predictions=spec.report.predictions),
        "features": {
            name: marked(feature, ("features", name), "label", "unit", "reason", "missing_label")
            for name, feature in spec.features.items()
        },
        "models": {name: marked(model, ("models", name), "label") for name, model in spec.models.items()},
        "output": marked(spec.output, "output", "label"),
        "comparisons": spec.comparisons
        and [marked(entry, place, "title", "text") for place, entry in enumerate(spec.comparisons)],
        "checks": [check.model_copy(update=dict.fromkeys(_ONLY_JUDGED.get(type(check), ()))) for check in spec.checks],
    }
    return spec.model_copy(update=hidden), lambda text: _MARK.sub(lambda match: words.get(match[0], match[0]), text)
