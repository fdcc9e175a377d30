"""A feature's profile has another shape from one row to the next."""

from collections.abc import Iterator, Sequence

from reportgen.analyses.pairs.result import PairsResult
from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.models import Shape
from reportgen.results.numbers import percent
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results

UNSHARED = 0.4
NOTABLE_SHAPE = 0.25  # of the size of the model's largest profiles
_SPEC_ADVICE = "Profiles differ between rows. {compare: pairs} under comparisons shows which features interact."


def varied_shapes(shapes: Sequence[Shape]) -> list[Shape]:
    """Those that raise the caveat, the worst first."""
    largest = max((shape.size for shape in shapes), default=0)
    varied = [shape for shape in shapes if shape.unshared >= UNSHARED and shape.size >= NOTABLE_SHAPE * largest]
    return sorted(varied, key=lambda shape: -shape.size * shape.unshared)


def _pairs_of(model: str, results: Results) -> list[PairsResult]:
    return [section for section in results.comparisons if isinstance(section, PairsResult) and section.model == model]


def _partner(shape: Shape, model: str, results: Results) -> str | None:
    """A comparison of all pairs has seen more rows than the shapes have, so its answer goes first."""
    player = results.player_of(shape.feature)
    if player in results.groups:  # its pairs may be another member's
        return shape.partner
    for section in _pairs_of(model, results):
        pairs = section.pairs_with(player)
        if pairs and pairs[0].low > 0 and not section.features:
            return next(name for name in pairs[0].features if name != player)
    return shape.partner


class Interaction(Rule):
    code = "interaction"
    title = "Profiles differ between rows"
    matters_as_its_features = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for model in results.models:
            varied = varied_shapes(model.shapes)
            if not varied:
                continue
            names = list(dict.fromkeys(shape.feature for shape in varied))
            scale = say.judged_on(model.shape_scale)
            message = (
                f"The profile of {say.feature(names[0])} differs from row to row: the mean curve misses "
                f"{percent(varied[0].unshared)} of its movement{scale}."
            )
            if len(names) > 1:
                message += f" So {'do those' if len(names) > 2 else 'does that'} of {say.features(names[1:], 4)}."
            # Noise would pass for a partner.
            partner = None if model.repeat_gap else _partner(varied[0], model.name, results)
            if partner:
                message += f" The effect of {say.feature(names[0])} depends on {say.feature(partner)}."
            yield self.caveat(
                "warning" if model is results.models[0] else "note",
                message,
                "Do not carry one instance’s profile over to another.",
                spec_advice="" if _pairs_of(model.name, results) else _SPEC_ADVICE,
                model=model.name,
                features=names,
                numbers={name: max(shape.unshared for shape in varied if shape.feature == name) for name in names},
            )

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        measured = all(results.model_named[name].shapes for name in models)
        return None if measured else "no feature that varies is profiled"


RULE = Interaction()
