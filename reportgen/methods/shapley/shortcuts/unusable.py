"""Why a shortcut that suits a model's kind cannot serve this model."""


class Unusable(Exception):
    """The reason, as a clause for the report."""
