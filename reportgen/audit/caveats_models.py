"""Caveats about the models."""

from collections.abc import Iterator

from reportgen.results.numbers import listing, number, percent
from reportgen.results.phrasing import Phrasing
from reportgen.results.records import Caveat, Explanation, Results

UNSHARED = 0.4
NOTABLE_SHAPE = 0.25  # of the size of the model's largest profiles
PREDICTION_GAP = 0.5  # standard deviations of the audited model's predictions
NOTABLE_CONTRIBUTION = 0.25  # of the largest one


def interaction(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for model in results.models:
        largest = max((shape.size for shape in model.shapes), default=0)
        varied = [one for one in model.shapes if one.unshared >= UNSHARED and one.size >= NOTABLE_SHAPE * largest]
        if varied:
            varied.sort(key=lambda shape: -shape.size * shape.unshared)
            names = list(dict.fromkeys(shape.feature for shape in varied))
            also = f" So {'do those' if names[2:] else 'does that'} of {say.features(names[1:], 4)}."
            yield Caveat(
                code="interaction",
                severity="warning" if model is results.models[0] else "note",
                model=model.name,
                features=names,
                message=f"The profile of {say.feature(names[0])} differs from row to row: the mean curve misses "
                f"{percent(varied[0].unshared)} of its movement.{also if names[1:] else ''}",
                advice="Do not carry one instance’s profile over to another.",
                numbers={name: max(one.unshared for one in varied if one.feature == name) for name in names},
            )


def models_disagree(results: Results, say: Phrasing) -> Iterator[Caveat]:
    audited = results.models[0]
    for instance in results.instances if results.models[1:] else ():
        first, *others = (results.main[model.name, instance.name] for model in results.models)
        dissenting = [one for one in others if one.decision != first.decision]
        farthest = max(dissenting or others, key=lambda one: abs(one.response - first.response))
        gap = abs(farthest.response - first.response)
        wide = gap > max(
            PREDICTION_GAP * audited.spreads[instance.output], results.rounding(first), results.rounding(farthest)
        )
        opposed = [(name, one) for one in others for name in _opposed(first, one)]
        if dissenting or wide:
            verdicts = [
                f"{say.model(one.model)} gives {say.prediction(one.response)}"
                + (f" ({one.decision})" if one.decision else "")
                for one in (first, farthest)
            ]
            message = f"{verdicts[0]} and {verdicts[1]}, a gap of {number(gap)}."
        elif opposed:
            name, other = opposed[0]
            values = [
                f"{number(one.part(name).value, signed=True)} in {say.model(one.model)}" for one in (first, other)
            ]
            message = f"The predictions are close, but {say.feature(name)} contributes {listing(values)}."
        else:
            continue
        yield Caveat(
            code="models-disagree",
            severity="serious" if dissenting else "warning" if wide else "note",
            instance=instance.name,
            features=list(dict.fromkeys(name for name, _ in opposed)),
            message=message,
            advice="The outcome rests on the choice of model. Review this case."
            if dissenting
            else "Take the explanation as one model’s view, not as a fact about the case.",
            numbers={"gap": gap},
        )


def _opposed(first: Explanation, second: Explanation) -> list[str]:
    """Features that clearly push the two models' predictions opposite ways."""
    notable = NOTABLE_CONTRIBUTION * max(abs(part.value) for part in [*first.contributions, *second.contributions])
    pairs = zip(first.contributions, second.contributions, strict=True)
    return [
        one.feature
        for one, other in pairs
        if max(one.low, other.low) > notable > 0 and min(one.high, other.high) < -notable
    ]


def nondeterministic_model(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for model in results.models:
        if model.repeat_gap:
            yield Caveat(
                code="nondeterministic-model",
                severity="serious",
                model=model.name,
                message=f"Called twice on the same rows, it gave predictions up to {number(model.repeat_gap)} apart.",
                advice="No number about it is exact or can be reproduced. Fix its random seed and build again.",
                numbers={"gap": model.repeat_gap},
            )


def assumption(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for one in results.data.assumptions:
        yield Caveat(code="assumption", severity="warning", message=one.message, advice=one.advice)
    for model in results.models:
        for one in model.assumptions:
            yield Caveat(
                code="assumption", severity="warning", model=model.name, message=one.message, advice=one.advice
            )


def version_mismatch(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for model in results.models:
        for package, (saved, installed) in model.version_mismatches.items():
            yield Caveat(
                code="version-mismatch",
                severity="warning",
                model=model.name,
                message=f"It was saved with {package} {saved} and is run here with {installed}.",
                advice=f"Its predictions may differ from those in use. Build with {package} {saved}.",
            )


def unseen_level(results: Results, say: Phrasing) -> Iterator[Caveat]:
    for model in results.models:
        if unseen := model.unseen_levels:
            listed = "; ".join(f"{say.feature(name)}: {listing(levels)}" for name, levels in unseen.items())
            yield Caveat(
                code="unseen-level",
                severity="warning",
                model=model.name,
                features=list(unseen),
                message=f"These levels occur here but were not in its training data. {listed}.",
                advice="Check their spelling. The model has learned nothing about them.",
                numbers={name: len(levels) for name, levels in unseen.items()},
            )
