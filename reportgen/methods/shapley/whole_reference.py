"""A report's instances against a whole reference, which is summarised once for them all."""

import numpy as np
import pandas as pd

from reportgen.methods.scale import MAX_LOG_ODDS
from reportgen.methods.shapley.effort import Settings
from reportgen.methods.shapley.estimate import Estimate
from reportgen.methods.shapley.explain import Explained, MeanResponse, ModelWithShortcut, attribution, explain
from reportgen.methods.shapley.game import Players
from reportgen.methods.shapley.reference import TableReference
from reportgen.methods.shapley.sums import Summary, Sums
from reportgen.results.base import Record


class ExplainedInstances(Record):
    instances: list[Explained]
    used_whole_reference: bool


def explain_instances(
    subject: ModelWithShortcut,
    instances: list[pd.DataFrame],
    reference: TableReference,
    players: Players,
    settings: Settings,
) -> ExplainedInstances:
    """For a route that is `by_sums`. If any values fail to add up, all are found one by one against the background."""
    sums = Sums.of(subject, reference.background, players, settings)
    assert sums is not None
    summary = sums.combine(step() for step in sums.steps(reference.whole, reference.whole_weights))
    attempts = [_explain_by_sums(sums, summary, instance, reference.size, players) for instance in instances]
    explained = [attempt for attempt in attempts if attempt is not None]
    if len(explained) == len(instances):
        return ExplainedInstances(instances=explained, used_whole_reference=True)
    background, weights = reference.background, reference.background_weights
    explained = [
        explain(subject, instance, background, reference.size, players, settings, weights=weights)
        for instance in instances
    ]
    return ExplainedInstances(instances=explained, used_whole_reference=not reference.is_sampled)


def _explain_by_sums(
    sums: Sums, summary: Summary, instance: pd.DataFrame, reference_rows: int, players: Players
) -> Explained | None:
    model = sums.model
    responses = model.predict(instance)
    predictions, values = sums.on_scale(instance, responses), sums.values_by_output(instance, summary)
    if not sums.all_add_up(values, predictions, summary):
        return None
    estimate = Estimate.exact(values[0])
    return Explained(
        method="exact",
        route=sums.games.route,
        effort="every coalition",
        exact=True,
        model_rows=1 + reference_rows,
        clipped=sums.scale == "log-odds" and bool((np.abs(predictions) == MAX_LOG_ODDS).any()),
        outputs={
            name: attribution(
                estimate,
                output,
                list(players),
                response=responses[0, output],
                prediction=predictions[0, output],
                baseline=summary.baseline[output],
                baseline_error=0.0,
                precision=model.precision,
                scale=sums.scale,
            )
            for output, name in enumerate(model.outputs)
        },
        mean_responses={
            name: MeanResponse(value=value, error=0.0)
            for name, value in zip(model.outputs, summary.mean_response, strict=True)
        },
    )
