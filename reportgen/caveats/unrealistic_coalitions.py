"""Many of the mixed rows behind the Shapley values lie far from the data."""

from collections.abc import Iterator, Sequence

from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.numbers import counted, percent
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results

FAR_MIXED_ROWS = 0.1
MANY_FAR_MIXED_ROWS = 0.25


class UnrealisticCoalitions(Rule):
    code = "unrealistic-coalitions"
    title = "Unrealistic mixed rows"
    about_instances = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        shares = {instance.name: instance.realism.far_mixed_rows for instance in results.instances if instance.realism}
        affected = [name for name, share in shares.items() if share >= FAR_MIXED_ROWS]
        if not affected:
            return
        worst = max(affected, key=lambda name: shares[name])
        message = (
            f"Of the mixed rows behind the contributions for {say.instance(worst)}, {percent(shares[worst])} lie far "
            "from the data, against 1% of real rows."
        )
        if len(affected) > 1:
            others = counted(len(affected) - 1, "other instance")
            message += f" The share is {percent(FAR_MIXED_ROWS)} or more for {others}."
        yield self.caveat(
            "warning" if shares[worst] >= MANY_FAR_MIXED_ROWS else "note",
            message,
            "The contributions partly reflect how the model extrapolates.",
            spec_advice="Many mixed rows lie far from the data. Related features under groups make fewer such rows.",
            instance=worst if len(affected) == 1 else None,
            numbers={"share": shares[worst], "instances": len(affected)},
        )

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        measured = all(instance.realism for instance in results.instances)
        return None if measured else "the data have too few rows"


RULE = UnrealisticCoalitions()
