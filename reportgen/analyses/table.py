"""The table of analyses. Nothing else lists them."""

import importlib
from functools import cache

from reportgen.analyses.base import ComparisonAnalysis, StandingAnalysis

# Modules of this package that define ANALYSIS. Default comparisons are chosen in this order.
MODULES = (
    "models.analysis",
    "classes",
    "features",
    "instances",
    "subsets.analysis",
    "interaction.analysis",
    "population.analysis",
    "ale.analysis",
    "pairs.analysis",
    "references",
    "surrogate.analysis",
    "conditional.analysis",
    "performance.comparison.analysis",
    "challenger.analysis",
    "disparity.analysis",
    "drift.analysis",
    "reconciliation.analysis",
    "overview.analysis",
    "performance.analysis",
    "flips.analysis",
    "counterfactual.analysis",
    "monotonicity.analysis",
    "unused.analysis",
    "every_row.analysis",
    "associations.analysis",
    "derived.analysis",
)


@cache
def _analyses() -> list[object]:
    return [importlib.import_module(f"{__package__}.{module}").ANALYSIS for module in MODULES]


def comparisons() -> list[ComparisonAnalysis]:
    return [analysis for analysis in _analyses() if isinstance(analysis, ComparisonAnalysis)]


def standing() -> list[StandingAnalysis]:
    return [analysis for analysis in _analyses() if isinstance(analysis, StandingAnalysis)]
