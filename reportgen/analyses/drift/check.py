"""The PSI of the prediction, and of any listed features, must stay under a limit."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from reportgen.analyses.drift.analysis import CompareDrift
from reportgen.analyses.drift.result import DriftResult, Stability
from reportgen.analyses.gap.wording import beside_limit
from reportgen.checks.scope import Scope, Verdict
from reportgen.results.numbers import listing, number
from reportgen.results.phrasing import Phrasing, isolated
from reportgen.spec.entries import CheckSpec, ComparisonSpec
from reportgen.spec.fields import Names, Text

if TYPE_CHECKING:
    from reportgen.planner.names import NameChecker


class CheckDrift(CheckSpec):
    check: Literal["drift"]
    from_: Text = Field(alias="from")
    """The earlier sample, by its name under `samples`."""
    to: Text
    """The later sample."""
    max: Annotated[float, Field(gt=0)]
    """The largest population stability index (PSI) to allow."""
    features: Names | None = None
    """Features that are held to the limit, besides the prediction."""

    def _comparison(self) -> CompareDrift:
        keys = self.model_dump(exclude={"check", "max"}, by_alias=True)
        return CompareDrift.model_validate({"compare": "drift", **keys})

    def comparisons(self) -> list[ComparisonSpec]:
        return [self._comparison()]

    def columns(self) -> list[str]:
        return list(self.features or ())

    def check_names(self, names: "NameChecker") -> None:
        self._comparison().check_names(names)

    def title(self, say: Phrasing) -> str:
        subjects = listing(["the prediction", *map(say.feature, self.features or ())])
        return (
            f"From {isolated(self.from_)} to {isolated(self.to)}, the shift score (PSI) of {subjects} "
            f"must be at most {number(self.max, 6, trim=True)}"
        )

    def run(self, scope: Scope) -> Verdict:
        results = {
            result.model: result
            for result in scope.results.comparisons
            if isinstance(result, DriftResult) and (result.from_, result.to) == (self.from_, self.to)
        }
        scores: list[tuple[str, Stability]] = [
            (f"the prediction{scope.in_model(model)}", results[model].prediction_psi) for model in scope.models
        ]
        features = [psi for psi in results[scope.models[0]].psi if psi.feature in (self.features or ())]
        scores += [(scope.say.feature(psi.feature), psi) for psi in features]
        scores.sort(key=lambda score: -score[1].value)
        above = [name for name, psi in scores if psi.value > self.max]

        name, largest = scores[0]
        figure = beside_limit(largest, self.max, 3)
        message = f"The largest is {figure}, for {name}." if len(scores) > 1 else f"It is {figure}."
        if len(above) > 1:
            message += f" Also above the limit: {listing(above[1:], 3)}."
        unsure = [name for name, psi in scores if psi.covers(self.max)]
        if unsure:
            message += f" The limit lies inside the interval for {listing(unsure, 3)}."
        if largest.critical > self.max:
            message += f" With so few rows, chance alone gives up to {largest.critical:.3f}."
        unmeasured = [psi.feature for psi in features if not psi.measurable]
        if unmeasured:
            message += f" Not judged, since most rows are at rare levels: {scope.say.features(unmeasured)}."
        if above:
            return Verdict("failed", message)
        return Verdict("not run" if unmeasured else "passed", message)
