"""Features that are separate players move together in the data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from reportgen.analyses.associations.result import MIN_ROWS, Association
from reportgen.caveats.cliques import cliques
from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results

CORRELATED = 0.7
_SETS_ALONE = 3  # that get a caveat each
_SETS_LISTED = 8


class Correlated(Rule):
    code = "correlated"
    title = "Features that move together"
    matters_as_its_features = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        sets = _correlated_sets(results)
        alone = _SETS_ALONE if len(sets) > _SETS_ALONE + 1 else len(sets)
        suggested: set[str] = set()
        for names, strongest in sets[:alone]:
            between = f" between {say.features(strongest.features)}" if len(names) > 2 else ""
            yield self.caveat(
                "warning",
                f"{say.features(names)} move together in the data "
                f"({strongest.strength:.2f}{between}, on a scale from 0 to 1).",
                "Read their contributions as one.",
                spec_advice=f"{say.features(names)} move together. You can {_grouping(names, suggested, say)}.",
                features=names,
                numbers={"strength": strongest.strength},
            )
            suggested.update(names)
        rest = sets[alone:]
        if rest:
            listed = "; ".join(say.features(names, 3) for names, _ in rest[:_SETS_LISTED])
            among = ", among them" if len(rest) > _SETS_LISTED else ""
            yield self.caveat(
                "note",
                f"{len(rest)} further sets, with smaller contributions here, move together{among}: {listed}.",
                "Read each set’s contributions as one.",
                features=[name for names, _ in rest for name in names],
                numbers={"strength": max(pair.strength for _, pair in rest)},
            )

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        return "the data have too few rows" if results.data.rows < MIN_ROWS else None


def _grouping(names: list[str], suggested: set[str], say: Phrasing) -> str:
    """How to make them one player. A feature can stand in one group only."""
    for group, members in say.results.groups.items():
        if set(members) & set(names):
            return f"join them in the group {group}"
    for name in names:
        if name in suggested:
            return f"add them to the group suggested for {say.feature(name)}"
    return f"make them a group: [{', '.join(names)}]"


def _correlated_sets(results: Results) -> list[tuple[list[str], Association]]:
    """Each with its strongest pair; those that contribute most come first."""
    player_of = {feature.name: feature.name for feature in results.features}
    player_of |= {member: group for group, members in results.groups.items() for member in members}
    related = {frozenset(pair.features): pair for pair in results.associations}
    strong = [
        pair.features
        for pair in results.associations  # strongest first
        if pair.strength >= CORRELATED and player_of[pair.features[0]] != player_of[pair.features[1]]
    ]
    sets = []
    for names in cliques(strong, lambda first, second: frozenset((first, second)) in related, linked=True):
        in_order = [feature.name for feature in results.features if feature.name in names]
        sets.append((in_order, related[frozenset(names[:2])]))

    sizes: dict[str, float] = defaultdict(float)
    for explanation in results.main.values():
        for part in explanation.contributions:
            sizes[part.feature] += abs(part.value)
    return sorted(sets, key=lambda item: -sum(sizes[player_of[name]] for name in item[0]))


RULE = Correlated()
