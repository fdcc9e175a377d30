"""The peers' estimators of Shapley values, each given about the same number of model rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import shap
import shapiq

from reportgen.core.arrays import Floats

Predict = Callable[[Floats], Floats]
# A predict function, the instance, the background, a number of coalitions and a seed become values.
Sampler = Callable[[Predict, Floats, Floats, int, int], Any]


def masker(background: Any) -> Any:
    """Left to itself, shap keeps only 100 background rows."""
    return shap.maskers.Independent(background, max_samples=len(background))


def _permutation(predict: Predict, instance: Floats, background: Floats, coalitions: int, seed: int) -> Any:
    explainer = shap.PermutationExplainer(predict, masker(background), seed=seed)
    # It skips the rows that a step leaves as they were, so it gets more steps for the same model rows.
    steps = round(coalitions / (background != instance).mean())
    return explainer(instance[None], max_evals=steps, silent=True).values[0]


def _kernel(predict: Predict, instance: Floats, background: Floats, coalitions: int, seed: int) -> Any:
    np.random.seed(seed)
    # By default it would keep only ten features, which costs far more error.
    explainer = shap.KernelExplainer(predict, background)
    return explainer.shap_values(instance, nsamples=coalitions, l1_reg=False, silent=True)


def _sampling(predict: Predict, instance: Floats, background: Floats, coalitions: int, seed: int) -> Any:
    np.random.seed(seed)
    explainer = shap.SamplingExplainer(predict, background)
    return explainer.shap_values(instance, nsamples=coalitions * len(background) // 2, silent=True)


def _shapiq(name: str, predict: Predict, instance: Floats, background: Floats, coalitions: int, seed: int) -> Any:
    def worth(members: Any) -> Any:
        mixed = np.where(np.atleast_2d(members)[:, None].astype(bool), instance, background)
        return predict(mixed.reshape(-1, len(instance))).reshape(len(mixed), -1).mean(axis=1)

    options: dict[str, dict[str, Any]] = {
        "KernelSHAP": {"pairing_trick": True},
        "RegressionMSR": {"index": "SV"},
        # All pairs of players would be more terms than there are coalitions.
        "PolySHAP": {"pairing_trick": True, "max_terms": coalitions // 4},
    }
    approximator = getattr(shapiq.approximator, name)(n=len(instance), random_state=seed, **options.get(name, {}))
    values = approximator.approximate(coalitions, worth)
    return np.array([values[(player,)] for player in range(len(instance))])


SHAP: dict[str, Sampler] = {"Permutation": _permutation, "Kernel": _kernel, "Sampling": _sampling}
SHAPIQ: dict[str, Sampler] = {name: partial(_shapiq, name) for name in ("OddSHAP", "LeverageSHAP", "KernelSHAP")}
SHAPIQ_SURROGATES: dict[str, Sampler] = {name: partial(_shapiq, name) for name in ("RegressionMSR", "PolySHAP")}
