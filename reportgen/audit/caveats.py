"""The table of caveats. Each is a function of the results."""

from collections.abc import Callable, Iterable
from typing import get_args

from reportgen.audit import caveats_data, caveats_estimates, caveats_models
from reportgen.results.phrasing import Phrasing
from reportgen.results.records import CAVEAT_TITLES, Caveat, Results, Severity

FINDERS: tuple[Callable[[Results, Phrasing], Iterable[Caveat]], ...] = (
    caveats_data.correlated,
    caveats_data.implausible_range,
    caveats_data.unrealistic_coalitions,
    caveats_data.unusual_instance,
    caveats_data.out_of_range,
    caveats_data.missing_value,
    caveats_data.constraint_violated,
    caveats_data.no_variation,
    caveats_models.interaction,
    caveats_models.models_disagree,
    caveats_models.nondeterministic_model,
    caveats_models.assumption,
    caveats_models.version_mismatch,
    caveats_models.unseen_level,
    caveats_estimates.reference_sensitive,
    caveats_estimates.small_reference,
    caveats_estimates.unstable_ranking,
    caveats_estimates.imprecise,
    caveats_estimates.clipped,
)


def find_caveats(results: Results) -> list[Caveat]:
    """Most serious first."""
    say, codes = Phrasing(results), list(CAVEAT_TITLES)
    found = [caveat for finder in FINDERS for caveat in finder(results, say)]
    return sorted(found, key=lambda caveat: (get_args(Severity).index(caveat.severity), codes.index(caveat.code)))
