"""Plans the mean of many rows' profiles (partial dependence), with the means of small sets of similar ones."""

from collections.abc import Callable
from functools import partial

import numpy as np

from reportgen.analyses.charted import SHOWN_FEATURES
from reportgen.arrays import Ints
from reportgen.data.table import json_value
from reportgen.methods.profiles import ice
from reportgen.planner.context import Context
from reportgen.planner.task import Cost
from reportgen.results.numbers import listing
from reportgen.results.profiles import Curve

_MEAN_ROWS = 500  # over all groups
_LEAST_GROUP_ROWS = 100
# A mean curve is greyed where fewer than this share of its rows could plausibly hold the value.
_PLAUSIBLE_FOR = 0.1


def plan_mean_curves(
    context: Context, model: str, output: str, groups: dict[str, Ints], features: list[str], *, keep_all: bool
) -> Callable[[], list[Curve]]:
    """A curve for each feature and group of rows. Unless `keep_all`, only the features that move it most."""
    grids = {feature: grid for feature in features if len(grid := context.grids.through(feature, ()))}
    features = list(grids)
    if not features:
        return list
    study = context.study
    keep = len(features) if keep_all else min(SHOWN_FEATURES, len(features))
    size = max(_MEAN_ROWS // len(groups), _LEAST_GROUP_ROWS)
    drawn = {name: context.draw_sample(size, "ice", rows) for name, rows in groups.items()}
    queries = {name: context.plausibility.ask(sample.frame, features) for name, sample in drawn.items()}

    points = sum(len(grid) for grid in grids.values())
    model_rows = sum(len(sample.frame) for sample in drawn.values()) * points * keep // len(features)
    if keep < len(features):
        model_rows += ice.DRAWN_ROWS * points  # to choose the features
    samples = [sample.with_columns(study.features) for sample in drawn.values()]
    task = context.tasks.add(
        "ice",
        f"{model}, {listing(groups, 3)}",
        Cost("grid", model_rows),
        partial(ice.ice_curves, study.models[model], samples, grids, keep, output, study.spec.output.scale),
        models=[study.models[model]],
    )

    def mean_curve(feature: str, name: str, curves: ice.IceCurves) -> Curve:
        allowed = np.array(
            [[flag is not False for flag in row] for row in queries[name].flags(feature, grids[feature])]
        )
        verdict = True if queries[name].judged(feature) else None
        return Curve(
            label=name,
            model=model,
            instance=None,
            output=output,
            feature=feature,
            grid=[json_value(value) for value in grids[feature]],
            predictions=curves.mean,
            plausible=[verdict if share >= _PLAUSIBLE_FOR else False for share in allowed.mean(axis=0)],
            own=None,
            low=np.subtract(curves.mean, curves.half_width).tolist() if curves.half_width else None,
            high=np.add(curves.mean, curves.half_width).tolist() if curves.half_width else None,
            rows=len(groups[name]),
            members=curves.members,
            members_plausible=[
                [verdict if share >= 0.5 else False for share in allowed[rows].mean(axis=0)]
                for rows in curves.member_rows
            ],
            member_rows=min(map(len, curves.member_rows), default=1),
        )

    return lambda: [
        mean_curve(feature, name, curves)
        for feature, by_group in task.result().by_feature.items()
        for name, curves in zip(groups, by_group, strict=True)
    ]
