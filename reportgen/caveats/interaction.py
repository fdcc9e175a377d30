"""A feature's profile has another shape from one row to the next."""

from collections.abc import Iterator, Sequence

from reportgen.caveats.rule import Rule
from reportgen.results.findings import Caveat
from reportgen.results.numbers import percent
from reportgen.results.phrasing import Phrasing
from reportgen.results.report import Results

UNSHARED = 0.4
NOTABLE_SHAPE = 0.25  # of the size of the model's largest profiles


class Interaction(Rule):
    code = "interaction"
    title = "Profiles differ between rows"
    matters_as_its_features = True

    def find(self, results: Results, say: Phrasing) -> Iterator[Caveat]:
        for model in results.models:
            largest = max((shape.size for shape in model.shapes), default=0)
            varied = [
                shape for shape in model.shapes if shape.unshared >= UNSHARED and shape.size >= NOTABLE_SHAPE * largest
            ]
            if not varied:
                continue
            varied.sort(key=lambda shape: -shape.size * shape.unshared)
            names = list(dict.fromkeys(shape.feature for shape in varied))
            scale = say.judged_on(model.shape_scale)
            message = (
                f"The profile of {say.feature(names[0])} differs from row to row: the mean curve misses "
                f"{percent(varied[0].unshared)} of its movement{scale}."
            )
            if len(names) > 1:
                message += f" So {'do those' if len(names) > 2 else 'does that'} of {say.features(names[1:], 4)}."
            yield self.caveat(
                "warning" if model is results.models[0] else "note",
                message,
                "Do not carry one instance’s profile over to another.",
                model=model.name,
                features=names,
                numbers={name: max(shape.unshared for shape in varied if shape.feature == name) for name in names},
            )

    def obstacle(self, results: Results, models: Sequence[str]) -> str | None:
        measured = all(results.model_named[name].shapes for name in models)
        return None if measured else "no feature that varies is profiled"


RULE = Interaction()
