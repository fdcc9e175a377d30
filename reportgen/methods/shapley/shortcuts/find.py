"""Finds the fastest route that gives a model's own predictions."""

import numpy as np
import pandas as pd

from reportgen.methods.shapley.shortcut import Shortcut
from reportgen.methods.shapley.shortcuts.check import ShortcutCheck
from reportgen.methods.shapley.shortcuts.linear import LinearMargins
from reportgen.methods.shapley.shortcuts.margin_shortcut import MarginShortcut
from reportgen.methods.shapley.shortcuts.margins import Margins
from reportgen.methods.shapley.shortcuts.transform_once import TransformOnce
from reportgen.models.guard import FAILURES
from reportgen.models.model import Model
from reportgen.models.quiet import quiet
from reportgen.models.structure.margins import LinearTerms, TreeEnsemble
from reportgen.models.structure.read import read_margins, read_stages
from reportgen.models.structure.unusable import Unusable


def find_shortcut(model: Model, rows: pd.DataFrame, seed: int) -> tuple[Shortcut | None, str | None]:
    """A shortcut that has matched `model.predict`, and a sentence on any that could not be used."""
    if model.estimator is None:
        return None, None
    for name, sources in (model.inputs or {}).items():
        if len(sources) > 1:
            reason = f"it reads '{name}', which is computed from {' and '.join(map(repr, sources))} together"
            return None, _note("A shortcut", Unusable(reason))
    try:
        with quiet():
            check = ShortcutCheck(model, rows, np.random.default_rng(seed))
            stages = read_stages(model, check.rows)
    except FAILURES:
        return None, None  # if the model is at fault, the first call that the report needs will say so

    transform_once = TransformOnce(stages)
    try:
        with quiet():
            check.transform_once(transform_once)
    except FAILURES as error:
        return None, _note("The shortcut that transforms each column once", error)

    try:
        with quiet():
            margin_model = read_margins(stages)
            if margin_model is None:
                return transform_once, None
            shortcut = MarginShortcut(stages, _margins_of(margin_model.terms), margin_model.link)
            check.margin_shortcut(shortcut)
    except FAILURES as error:
        return transform_once, _note("The exact shortcut for this kind of model", error)
    return shortcut, None


def _margins_of(terms: LinearTerms | TreeEnsemble) -> Margins:
    if isinstance(terms, LinearTerms):
        return LinearMargins(terms)
    from reportgen.methods.shapley.shortcuts.trees import TreeMargins  # which needs the optional compiler

    return TreeMargins(terms)


def _note(shortcut: str, error: BaseException) -> str:
    reason = str(error) if isinstance(error, Unusable) else f"it failed on this model ({type(error).__name__})"
    return f"{shortcut} was not used: {reason}. The values come from calls to the model."
