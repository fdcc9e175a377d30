"""Why the structure of a familiar kind of model cannot be used for this one."""


class Unusable(Exception):
    """The reason, as a clause for the report."""
