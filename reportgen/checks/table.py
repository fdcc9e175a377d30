"""The table of checks."""

from collections.abc import Sequence

from reportgen.analyses.challenger.check import CheckSwaps
from reportgen.analyses.disparity.check import CheckDisparity
from reportgen.analyses.drift.check import CheckDrift
from reportgen.analyses.monotonicity.check import CheckMonotone
from reportgen.analyses.performance.comparison.check import CheckPerformance
from reportgen.analyses.unused.check import CheckUnused
from reportgen.checks.agreement import CheckAgreement
from reportgen.checks.baseline import CheckBaseline
from reportgen.checks.caveats import CheckCaveats
from reportgen.checks.contribution import CheckContribution
from reportgen.checks.not_a_reason import CheckNotAReason
from reportgen.checks.scope import Scope, StoredReports
from reportgen.results.findings import CheckRecord
from reportgen.results.numbers import listing
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results
from reportgen.spec.entries import CheckSpec

CHECKS: tuple[type[CheckSpec], ...] = (
    CheckMonotone,
    CheckContribution,
    CheckNotAReason,
    CheckUnused,
    CheckDisparity,
    CheckDrift,
    CheckAgreement,
    CheckPerformance,
    CheckSwaps,
    CheckCaveats,
    CheckBaseline,
)


def run_checks(results: Results, checks: Sequence[CheckSpec], stored: StoredReports) -> list[CheckRecord]:
    say, records = Phrasing(results), []
    for check in checks:
        verdict = check.run(Scope(results, say, check.models or list(results.model_named), stored))
        name = check.title(say)
        if check.models:
            name += f" ({listing(say.model(model) for model in check.models)})"
        records.append(CheckRecord(check=check.check, name=name, status=verdict.status, message=verdict.message))
    return records
