"""Plans the fit of a surrogate, and sets its terms beside the Shapley values."""

from functools import partial

import numpy as np

from reportgen.analyses.charted import as_column
from reportgen.analyses.surrogate.analysis import SurrogateResult
from reportgen.methods import surrogate
from reportgen.planner.context import Context
from reportgen.planner.instances import Instance
from reportgen.planner.task import Cost, Deferred
from reportgen.results.charts import LabelledAttribution
from reportgen.results.explanations import Contribution


def plan_surrogate(context: Context, model: str, instance: Instance, size: int) -> Deferred[SurrogateResult]:
    study, background = context.study, context.explanations.default
    call = partial(
        surrogate.fit,
        study.models[model],
        instance.frame,
        background.frame,
        study.kinds,
        size,
        instance.output,
        study.spec.output.scale,
        study.spec.seed,
        None if background.weights is None else background.weights.shares,
    )
    cost = Cost("weighted least squares", surrogate.NEIGHBOURS)
    task = context.tasks.add("surrogate", f"{model}, {instance.name}", cost, call, models=[study.models[model]])
    explained = context.explanations.plan(model, instance)

    def finish() -> SurrogateResult:
        local, shapley = task.result(), explained()
        effects = []
        for player, members in study.players.items():
            terms = [term.effect for term in local.terms if term.feature in members]
            if terms:
                effect = np.sum(terms)
                effects.append(Contribution(feature=player, value=effect, low=effect, high=effect))
        leading = {part.feature for part in shapley.ranked()[: len(effects)]}
        shared = [part for part in effects if part.feature in leading]
        return SurrogateResult(
            models=[model],
            instance=instance.name,
            output=instance.output,
            splits=[
                as_column("Shapley value", shapley),
                LabelledAttribution(
                    label="Surrogate", baseline=None, prediction=local.prediction, contributions=effects
                ),
            ],
            numbers={
                "fidelity": local.fidelity,
                "agreement": len(shared) / len(effects) if effects else None,
                "slopes": {term.feature: term.slope for term in local.terms},
            },
        )

    return finish
