"""An instance lies far from every row of the data."""

from collections.abc import Iterator, Sequence

from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results


class UnusualInstance(Rule):
    code = "unusual-instance"
    title = "Unlike the rows in the data"
    about_instances = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for instance in results.instances:
            if instance.realism is None or not instance.realism.unusual:
                continue
            profiles = results.profiles_of[results.models[0].name, instance.name]
            odd = [name for name, profile in profiles.items() if profile.plausible[profile.own] is False]
            message = "It lies farther from its nearest rows than 99% of the data do from theirs."
            if odd:
                message += f" Given the rest, its {say.features(odd)} {'is' if len(odd) == 1 else 'are'} implausible."
            yield self.caveat(
                "warning",
                message,
                "Check its values. The model has seen little like it, so trust this prediction less.",
                instance=instance.name,
                features=odd,
                numbers={"distance_rank": instance.realism.distance_rank},
            )

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        measured = all(instance.realism for instance in results.instances)
        return None if measured else "the data have too few rows"


RULE = UnusualInstance()
