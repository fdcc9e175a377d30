"""Which players weigh most in the audited model: over the data where the report knows, else for its instances."""

from dataclasses import dataclass
from statistics import fmean

from reportgen.results.report import Results

_SLIGHT = 0.1  # of the largest


@dataclass(frozen=True)
class Size:
    """A player's mean absolute contribution."""

    player: str
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Importance:
    sizes: list[Size]  # the largest first
    over_the_data: bool

    def notable(self) -> list[Size]:
        return [size for size in self.sizes if size.value > _SLIGHT * self.sizes[0].value]


def importance_of(results: Results) -> Importance:
    audited = results.models[0].name
    for comparison in results.comparisons:
        parts = comparison.importance_over_the_data()
        if parts and (comparison.models, comparison.output) == ([audited], results.output.explained):
            return _ranked([Size(part.feature, part.value, part.low, part.high) for part in parts], over_the_data=True)

    by_instance = [results.main[audited, instance.name].contributions for instance in results.instances]
    sizes = []
    for of_player in zip(*by_instance, strict=True):
        value, margin = fmean(abs(part.value) for part in of_player), fmean(part.half_width for part in of_player)
        sizes.append(Size(of_player[0].feature, value, value - margin, value + margin))
    return _ranked(sizes, over_the_data=False)


def _ranked(sizes: list[Size], *, over_the_data: bool) -> Importance:
    return Importance(sorted(sizes, key=lambda size: -size.value), over_the_data)
