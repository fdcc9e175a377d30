"""Whether a model's predictions are of a size that can be explained, and on the scale of the target."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reportgen.errors import InputError
from reportgen.models.guard import LARGEST
from reportgen.models.model import Model
from reportgen.models.opened import Binding
from reportgen.models.outputs.trial import Trial

# A regression on 0 and 1 overshoots a little; log-odds lie well outside on many rows.
_OVERSHOOT = 0.25
_SHARE_OUTSIDE = 0.1


def check_magnitude(trial: Trial) -> None:
    """Variances and errors square the predictions, and the squares must neither overflow nor vanish."""
    size = float(np.abs(trial.finite).max(initial=0))
    if size > LARGEST or 0 < size < 1 / LARGEST:
        raise InputError(
            f"Its largest prediction is about {size:.0e} in size, and only sizes from {1 / LARGEST:.0e} to "
            f"{LARGEST:.0e} can be explained. Write a callable that returns it in other units, or its logarithm."
        )


def off_target(binding: Binding, model: Model, reason: str | None) -> Model:
    """The model, marked as not to be scored against the target if there is a `reason`. The first one stands."""
    target = binding.table.target
    if reason is None or target is None or model.off_target:
        return model
    binding.notes.append(f"Its performance against '{target}' is not measured, because {reason}.")
    return replace(model, off_target=reason)


def margin_reason(binding: Binding, trial: Trial) -> str | None:
    """Why a regression cannot be scored, if the target is 0 or 1 and the predictions are plainly no shares."""
    target = _numeric_target(binding)
    if binding.table.exposure is not None:
        return None  # 0 and 1 are counts here, and a rate may be of any size
    if target is None or set(target.unique()) != {0, 1} or not len(trial.finite):
        return None
    outside = (trial.finite < -_OVERSHOOT) | (trial.finite > 1 + _OVERSHOOT)
    if outside.mean() <= _SHARE_OUTSIDE:
        return None
    low, high = trial.finite.min(), trial.finite.max()
    return f"it gives scores from {low:.3g} to {high:.3g}, and the target is 0 or 1"


def target_is_share(binding: Binding) -> bool:
    """Whether the target is a fraction, which a logistic model predicts as a number and not as a class."""
    target = _numeric_target(binding)
    return target is not None and bool(target.between(0, 1).all() and not target.isin((0, 1)).all())


def _numeric_target(binding: Binding) -> pd.Series | None:
    if binding.table.target is None:
        return None
    target = binding.table.frame[binding.table.target]
    return target.dropna().astype(float) if pd.api.types.is_numeric_dtype(target) else None
