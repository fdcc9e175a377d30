"""The records of a counterfactual, and of the search for one."""

from reportgen.results.base import FeatureValue, Prediction, Record


class Counterfactual(Record):
    model: str
    instance: str
    changes: dict[str, FeatureValue]
    """By feature: its new value."""
    prediction: Prediction
    """With these changes, on the prediction scale."""
    unjudged: list[str] = []
    """The changed features of which the data have too few rows to tell whether the value is plausible."""
    supporting: list[str] = []
    """The changes that the model does not need, and that only keep the row plausible."""


class CounterfactualSearch(Record):
    model: str
    instance: str
    most_changes: int
    features: list[str]
    """Those that could change. Each was tried alone."""
    combined: list[str]
    """Those that were changed together, if no single change would do."""
    exhaustive: bool
    """Every combination of the values on the grids was tried, up to the number of changes found or allowed."""
    model_failed: bool = False
    """The model gave no prediction for some of the changed rows."""
