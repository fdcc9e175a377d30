"""The record of one model's predictions for the whole table."""

from reportgen.results.base import Prediction, Record, Unitless

PREDICTIONS_FILE = "predictions.parquet"


class Overview(Record):
    """On the prediction scale, and weighted where the data are."""

    model: str
    output: str | None
    """Null for several classes of which the spec names none; then there are only `class_shares`."""
    rows: int
    """Those that the model could predict for."""
    mean: Prediction | None
    adverse_rate: Unitless | None
    adverse_rows: int | None
    quantiles: list[Prediction]
    """At 0%, 5%, 10% and so on up to 100%."""
    edges: list[Prediction]
    shares: list[Unitless]
    """With `edges`, a histogram. Its outer bins also hold the few predictions beyond them."""
    class_shares: dict[str, Unitless]
    """For a classifier: how often each class leads."""
    data_sha256: str
    """Of the ids and the features' values, whatever file they came in."""
    decisions_sha256: str | None
    """Of which rows get the adverse outcome; null without a decision, and for a random model."""
