"""Applicants in two groups and two periods, with a linear risk."""

import numpy as np
import pandas as pd

import reportgen

DECISION = {"cutoff": 0.5, "above": "Declined", "below": "Approved"}
SAMPLES = {"old": {"where": "period == 'old'"}, "new": {"where": "period == 'new'"}}
SLOPES = {"debt": 0.1, "income": -0.05, "shoe": 0.0}


def applicants(rows=600, *, group_gap=0.0, shift=0.0, seed=0):
    random = np.random.default_rng(seed)
    team = np.where(np.arange(rows) % 3 == 0, "blue", "green")
    period = np.where(np.arange(rows) < rows // 2, "old", "new")
    data = pd.DataFrame(random.normal(size=(rows, 3)).clip(-2.5, 2.5), columns=list(SLOPES))
    data["debt"] += group_gap * (team == "blue") + shift * (period == "new")
    data["bad"] = (random.random(rows) < risk(data)).astype(int)
    return data.assign(team=team, period=period, weight=random.integers(1, 5, rows))


def risk(rows):
    return 0.4 + 0.1 * rows["debt"] - 0.05 * rows["income"]


def audit(table, model=risk, *, keys=None, **spec):
    """`keys` are further ones of `data`."""
    defaults = {"data": {"features": list(SLOPES), **(keys or {})}, "decision": DECISION, "samples": SAMPLES}
    if defaults["data"].get("target") == "bad":
        defaults["output"] = {"class": 1}
    spec = {key: value for key, value in (defaults | spec).items() if value is not None}
    spec = {"comparisons": [], "shapley": {"budget": 4_000}, **spec}
    return reportgen.build(spec, data=table, models=model if isinstance(model, dict) else {"m": model})
