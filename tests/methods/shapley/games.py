"""Small games, and their Shapley values straight from the definition."""

from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd

from reportgen.methods.shapley.effort import Settings
from reportgen.methods.shapley.explainer import Explainer, TableReference
from reportgen.methods.shapley.shortcuts import ModelWithShortcut
from reportgen.models.model import Model

ENGINES = ["exact", "permutation", "monte-carlo"]


def table(cells):
    cells = np.atleast_2d(np.asarray(cells, dtype=float))
    return pd.DataFrame(cells, columns=[f"x{place}" for place in range(cells.shape[1])])


def model_of(function, columns, outputs=("prediction",)):
    """`function` takes a matrix."""
    return Model("m", "a function", tuple(columns), outputs, len(outputs) > 1, pd.DataFrame.to_numpy, function)


def explained(
    function,
    instance,
    background,
    method,
    *,
    budget=4_000,
    seed=0,
    scale="prediction",
    reference_rows=None,
    groups=None,
    outputs=("prediction",),
    weights=None,
):
    rows = table(background)
    players = {f"x{group[0]}": tuple(rows.columns[group]) for group in groups or singles(rows.shape[1])}
    subject = ModelWithShortcut(model_of(function, rows.columns, outputs))
    settings = Settings(method, budget, scale, seed)
    return explain(subject, table(instance), rows, reference_rows or len(rows), players, settings, weights=weights)


def explain(subject, instance, background, reference_rows, players, settings, weights=None):
    """Against a background that stands for `reference_rows` rows."""
    reference = TableReference(background, weights, background, None, reference_rows, may_use_whole=False)
    explainer = Explainer(subject, reference, players, settings).for_instances(may_summarise=False)
    return explainer.explain_instances([instance]).instances[0]


def attribution(*arguments, **options):
    return explained(*arguments, **options).outputs["prediction"]


def field(found, name="value"):
    return np.array([getattr(part, name) for part in found.contributions])


def singles(count):
    return [[place] for place in range(count)]


def brute_force_rows(function, instance, background, groups=None):
    """Background rows × players."""
    groups = groups or singles(len(instance))
    count = len(groups)

    def worth(coalition):
        rows = np.array(background, dtype=float)
        for player in coalition:
            rows[:, groups[player]] = np.asarray(instance)[groups[player]]
        return function(rows)

    values = np.zeros((len(background), count))
    for player in range(count):
        for size in range(count):
            for coalition in combinations([other for other in range(count) if other != player], size):
                weight = factorial(size) * factorial(count - size - 1) / factorial(count)
                values[:, player] += weight * (worth((*coalition, player)) - worth(coalition))
    return values


def brute_force(function, instance, background, groups=None):
    return brute_force_rows(function, instance, background, groups).mean(axis=0)


def tangled(seed, width=6):
    """A random function with interactions of two, three and all features."""
    random = np.random.default_rng(seed)
    slopes, inner = random.normal(size=(2, width))
    triples = [(random.normal(), random.choice(width, 3, replace=False)) for _ in range(4)]
    return lambda x: (
        x[:, :width] @ slopes
        + np.sin(x[:, :width] @ inner)
        + x[:, 0] * x[:, 1]
        + sum(weight * x[:, triple].prod(axis=1) for weight, triple in triples)
    )


def draw(seed, rows=12, width=6):
    """An instance and a background that shares some of its values."""
    random = np.random.default_rng([seed, 1])
    instance, background = random.uniform(-1.5, 1.5, width), random.uniform(-1.5, 1.5, (rows, width))
    return instance, np.where(random.random(background.shape) < 0.2, instance, background)


def assert_agrees(found, expected):
    """To rounding where there is no sampling error, and else within five standard errors that are themselves small."""
    size, errors = np.abs(expected).max(), field(found, "error")
    assert (np.abs(field(found) - expected) <= 5 * errors + 1e-11 * size).all()
    assert errors.max() < 0.05 * size, errors / size
