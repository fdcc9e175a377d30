"""The table of caveats."""

import importlib
from typing import get_args

from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat, Severity
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results

# Modules of this package that define RULE, in the order in which a reader should meet them.
MODULES = (
    "nondeterministic_model",
    "worse_than_constant",
    "performance_drop",
    "miscalibrated",
    "group_gap",
    "drift",
    "assumption",
    "models_disagree",
    "version_mismatch",
    "unseen_level",
    "out_of_range",
    "unusual_instance",
    "constraint_violated",
    "reference_sensitive",
    "imprecise",
    "unstable_ranking",
    "small_reference",
    "clipped",
    "missing_value",
    "implausible_range",
    "correlated",
    "unrealistic_coalitions",
    "interaction",
    "no_variation",
)

_LISTED: list[Rule] = [importlib.import_module(f"{__package__}.{module}").RULE for module in MODULES]
RULES = {rule.code: rule for rule in _LISTED}
TITLES = {rule.code: rule.title for rule in _LISTED}


def find_caveats(results: Results) -> list[Caveat]:
    """Most serious first."""
    say = Phrasing(results)
    caveats = [caveat for rule in RULES.values() for caveat in rule.find(results, say)]
    return sorted(caveats, key=lambda caveat: get_args(Severity).index(caveat.severity))
