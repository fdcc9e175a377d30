"""Where two models' predictions and decisions part, and what happened to those rows."""

import math
from dataclasses import dataclass

import numpy as np

from reportgen.analyses.challenger.records import Departures, Group, GroupName, Outcome, Sizes, Swaps
from reportgen.analyses.performance.comparison.records import LEAST_GROUP
from reportgen.arrays import Bools, Floats
from reportgen.methods.calibration import Outcomes
from reportgen.results.estimates import Estimate, PredictionEstimate
from reportgen.results.models import Decision
from reportgen.stats import means
from reportgen.stats.influence import Statistic, estimate_fields, unpaired_interval, weighted_mean, weighted_share

_EXTREME_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Pair:
    """Two models on the same rows. Every array has the shape (rows,)."""

    names: tuple[str, str]  # the first model and the challenger
    first: Floats  # on the prediction scale
    challenger: Floats
    differences: Floats  # on the explained scale, and exactly 0 where only rounding parts the two
    weights: Floats
    decision: Decision | None

    def groups(self) -> dict[GroupName, Bools]:
        if self.decision is None:
            return {"higher": self._largest(self.differences), "lower": self._largest(-self.differences)}
        first, challenger = self.first >= self.decision.cutoff, self.challenger >= self.decision.cutoff
        if self.decision.adverse == "below":
            first, challenger = ~first, ~challenger
        return {
            "to_adverse": challenger & ~first,
            "from_adverse": first & ~challenger,
            "both_adverse": first & challenger,
            "neither_adverse": ~first & ~challenger,
        }

    @staticmethod
    def _largest(differences: Floats) -> Bools:
        """Those above 0 among the largest twentieth, or among the largest 30 of a small table."""
        count = min(max(math.ceil(_EXTREME_SHARE * len(differences)), LEAST_GROUP), len(differences))
        threshold = np.sort(differences)[-count]
        # Differences that are equal but for rounding go together.
        return np.asarray((differences >= threshold * (1 - 1e-9)) & (differences > 0))


@dataclass(frozen=True, eq=False)
class Evidence:
    outcomes: Outcomes  # of the judged rows alone
    judged: Bools  # which of the pair's rows those are
    names_winner: bool  # False on training rows, and for scores, which actual values cannot be set against


def measure_departures(pair: Pair, evidence: Evidence | None) -> Departures:
    members, groups, actuals = pair.groups(), [], {}
    for name, rows in members.items():
        outcome = None
        if evidence is not None and (rows & evidence.judged).sum() >= LEAST_GROUP:
            actuals[name] = evidence.outcomes.mean(np.flatnonzero(rows[evidence.judged]))
            outcome = _outcome(pair, name, rows & evidence.judged, actuals[name], evidence.names_winner)
        share = pair.weights[rows].sum() / pair.weights.sum()
        groups.append(Group(name=name, rows=int(rows.sum()), share=share, outcome=outcome))

    swaps = advantage = None
    if pair.decision is not None:
        to_adverse, from_adverse = members["to_adverse"], members["from_adverse"]
        swapped = weighted_share((to_adverse | from_adverse).astype(float), pair.weights)
        swaps = Swaps(
            to_adverse=int(to_adverse.sum()),
            from_adverse=int(from_adverse.sum()),
            share=Estimate(**estimate_fields(swapped)),
        )
    if "to_adverse" in actuals and "from_adverse" in actuals:
        low, high = unpaired_interval(actuals["to_adverse"], actuals["from_adverse"])
        value = actuals["to_adverse"].value - actuals["from_adverse"].value
        advantage = PredictionEstimate(value=value, low=low, high=high)
    return Departures(rows=len(pair.weights), swaps=swaps, sizes=_sizes(pair), groups=groups, swap_advantage=advantage)


def _sizes(pair: Pair) -> Sizes:
    median, high = means.quantiles(np.abs(pair.differences), [0.5, 0.95], pair.weights)
    mean = PredictionEstimate(**estimate_fields(weighted_mean(pair.differences, pair.weights)))
    return Sizes(mean=mean, median_absolute=median, high_absolute=high)


def _outcome(pair: Pair, name: GroupName, rows: Bools, statistic: Statistic, names_winner: bool) -> Outcome:
    actual = PredictionEstimate(**estimate_fields(statistic))
    first = float(np.average(pair.first[rows], weights=pair.weights[rows]))
    challenger = float(np.average(pair.challenger[rows], weights=pair.weights[rows]))
    divide = (first + challenger) / 2 if pair.decision is None else pair.decision.cutoff
    borne_out = None
    if names_winner and name not in ("both_adverse", "neither_adverse") and not actual.covers(divide):
        sides_with_challenger = (actual.value > divide) == (challenger > first)
        borne_out = pair.names[1] if sides_with_challenger else pair.names[0]
    return Outcome(rows=int(rows.sum()), actual=actual, first=first, challenger=challenger, borne_out=borne_out)
