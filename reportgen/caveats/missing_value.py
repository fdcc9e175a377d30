"""An instance lacks some values."""

from collections.abc import Iterator

from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.numbers import listing, percent
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results


class MissingValue(Rule):
    code = "missing-value"
    title = "Missing values"
    about_instances = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for instance in results.instances:
            missing = [name for name, value in instance.values.items() if value is None]
            if not missing:
                continue
            explanation = results.main[results.models[0].name, instance.name]
            leaders = explanation.leading() + explanation.reasons
            leading = {name for player in leaders for name in results.members(player)}
            shares = {name: results.missing_share(name) for name in missing}
            listed = listing(
                f"{say.feature(name)} (as in {percent(share)} of the data)" for name, share in shares.items()
            )
            message = f"There is no value for {listed}."
            if instance.omitted:
                message += f" The spec’s values leave out {say.features(instance.omitted)}."
            yield self.caveat(
                "warning" if instance.omitted or leading & set(missing) else "note",
                message,
                "The contribution shows how the model treats a gap, not what the true value would do.",
                instance=instance.name,
                features=missing,
                numbers=shares,
            )


RULE = MissingValue()
