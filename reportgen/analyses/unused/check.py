"""No model may read the listed columns."""

from typing import TYPE_CHECKING, Literal

from reportgen.analyses.gap.wording import fixed, interval
from reportgen.analyses.unused.result import ColumnUse
from reportgen.checks.scope import Scope, Verdict
from reportgen.results.numbers import counted, listing
from reportgen.results.phrasing import Phrasing, isolated
from reportgen.spec.entries import CheckSpec
from reportgen.spec.fields import Names

if TYPE_CHECKING:
    from reportgen.planner.names import NameChecker


class CheckUnused(CheckSpec):
    # Its columns are no bookkeeping columns: the check would then hide them from the model, and could not fail.
    check: Literal["unused"]
    features: Names
    """Columns of the data that no model may read."""

    def columns(self) -> list[str]:
        return list(self.features)

    def check_names(self, names: "NameChecker") -> None:
        super().check_names(names)
        names.columns(self.features, "features")

    def title(self, say: Phrasing) -> str:
        labels = {use.column: isolated(use.label) for use in say.results.column_uses}
        columns = listing(labels[column] for column in self.features)
        return f"{columns} must not be read{'' if self.models else ' by any model'}"

    def run(self, scope: Scope) -> Verdict:
        uses = [use for use in scope.results.column_uses if use.model in scope.models and use.column in self.features]
        read = [use for use in uses if use.use in ("input", "derived", "changes")]
        untried = [use for use in uses if use.use in ("random", "constant")]
        proxies = "".join(_proxy_sentence(uses, column, scope) for column in dict.fromkeys(self.features))
        if read or untried:
            message = " ".join(_sentence(use, scope) for use in [*read, *untried])
            return Verdict("failed" if read else "not run", message + proxies)
        trials = [use for use in uses if use.rows_tried]
        if trials:
            message = f"Other values changed no prediction for {counted(min(use.rows_tried for use in trials), 'row')}."
            for label, (given, values) in {use.label: use.values_tried for use in trials}.items():
                if given < values:
                    message += (
                        f" Each was given {given} of the {values:,} values of {isolated(label)}, so a rule for a few"
                        " rows at a few values could be missed."
                    )
            return Verdict("passed", message + proxies)
        subject = "It is not" if len(self.features) == 1 else "None is"
        return Verdict("passed", f"{subject} among the inputs.{proxies}")


def _sentence(use: ColumnUse, scope: Scope) -> str:
    model = scope.say.model(use.model) if len(scope.results.models) > 1 else "the model"
    label = isolated(use.label)
    sentences = {
        "input": f"{label} is an input of {model}.",
        "derived": f"{label} reaches {model} through {scope.say.features(use.through)}.",
        "changes": f"Other values of {label} change what {model} returns.",
        "random": f"{label} could not be tried, since {model} does not repeat itself.",
        "constant": f"{label} could not be tried on {model}, since it has only one value.",
    }
    return sentences[use.use]


def _proxy_sentence(uses: list[ColumnUse], column: str, scope: Scope) -> str:
    """After a space. Of several models, it is about the one whose features reveal the most."""
    own = [use for use in uses if use.column == column]
    label = isolated(own[0].label)
    hints = [use.proxies for use in own if use.proxies]
    if not hints:
        return f" The data allow no search for proxies of {label}."
    best = max(hints, key=lambda hint: hint.auc.low)
    if best.auc.low <= 0.5:
        return f" No clear proxy for {label} was found."
    led_by = f", led by {listing(map(scope.say.feature, best.features[:3]))}" if best.features else ""
    return (
        f" Other features can stand in for {label}{led_by}: at telling “{isolated(best.group)}” from "
        f"“{isolated(best.against)}” they score {best.auc.value:.2f} (95% interval {interval(best.auc, fixed(2))}), "
        "where 0.5 is chance and 1 is certainty."
    )
