"""The fields that have a default, and that every release has written all the same.

An older report may lack a field that was added since. If it lacks one of these, it was edited. The list never grows.
"""

# By the fields that lead from the results to a record.
_ALWAYS_WRITTEN = {
    "": "format title audit layout provenance flips associations evidence monotonicity caveats checks",
    "audit": "date purpose details signoff",
    "layout": "top paper logo",
    "provenance": "inputs packages platform seed command spec",
    "data": "notes",
    "models": "performance",
    "references": "path instance",
    "explanations": "decision reasons reference_dependent",
    "explanations.contributions": "error ordering_error",
    "comparisons": "compare title text summary instance by curves splits surface swarms numbers",
    "comparisons.curves": "low high rows members members_plausible",
    "comparisons.splits.contributions": "error ordering_error",
    "caveats": "model instance features numbers",
}


def always_written(fields: tuple[str, ...]) -> bool:
    """`fields` lead from the results to the field in question, such as ("models", "performance")."""
    *parents, name = fields
    return name in _ALWAYS_WRITTEN.get(".".join(parents), "").split()
