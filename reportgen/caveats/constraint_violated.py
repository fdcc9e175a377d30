"""The data or an instance break one of the spec's constraints."""

from collections.abc import Iterator

from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.numbers import counted
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results


class ConstraintViolated(Rule):
    code = "constraint-violated"
    title = "A constraint is broken"
    factual = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for constraint in results.constraints:
            features = [name for name in constraint.features if name in results.feature_named]
            rows = counted(constraint.violations, "row")
            if constraint.violations:
                yield self.caveat(
                    "warning",
                    f"The data break “{constraint.expression}” in {rows} of {results.data.rows:,}, "
                    f"first in row {constraint.first_row}.",
                    "Either those rows or the constraint are wrong. Find out which.",
                    features=features,
                    numbers={"rows": constraint.violations, "first_row": constraint.first_row or 0},
                )
            verb = "does" if constraint.violations == 1 else "do"
            for instance in results.instances:
                if constraint.expression in instance.broken_constraints:
                    yield self.caveat(
                        "warning",
                        f"It breaks “{constraint.expression}”, as {rows} of the data {verb}.",
                        "Check its values before relying on the prediction.",
                        instance=instance.name,
                        features=features,
                        numbers={"rows": constraint.violations},
                    )


RULE = ConstraintViolated()
