"""Probabilities at 0 or 1 were held off the ends, to give them finite log-odds."""

from collections.abc import Iterator

from reportgen.caveats.rule import Rule
from reportgen.results.bounds import log_odds_bound
from reportgen.results.findings import Caveat
from reportgen.results.numbers import listing, number
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results


class Clipped(Rule):
    code = "clipped"
    title = "Clipped log-odds"
    about_instances = True
    factual = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        if results.output.scale != "log-odds":
            return
        bound = log_odds_bound(results.output.clip)
        for model in results.models:
            affected = []
            for explanation in results.explanations:
                if explanation.model == model.name and explanation.clipped:
                    affected.append(explanation.instance)
            for profile in results.profiles:
                if profile.model == model.name and max(map(abs, profile.predictions)) > bound - 1e-9:
                    affected.append(profile.instance)
            instances = [say.instance(name) for name in dict.fromkeys(affected)]
            if instances:
                yield self.caveat(
                    "warning",
                    "It gives probabilities at or next to 0 or 1, so its log-odds "
                    f"were clipped at ±\u00a0{number(bound)} for {listing(instances, 3)}.",
                    "The sizes shown depend on that bound.",
                    spec_advice=f"The log-odds of {model.name} were clipped. Use scale: prediction for this model.",
                    model=model.name,
                    numbers={"bound": bound, "instances": len(instances)},
                )


RULE = Clipped()
