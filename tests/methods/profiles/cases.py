"""Tables and whole builds for the tests of profiles."""

from pathlib import Path

import numpy as np
import pandas as pd

import reportgen
from reportgen.data.columns import kind_of
from reportgen.methods.plausibility import model as plausibility

SAMPLES = Path(__file__).parents[3] / "samples"
NOT_FEATURES = {"bike": ["date", "count"], "penguins": ["sex"], "credit": ["application", "status"]}


def sample_features(name):
    return pd.read_csv(SAMPLES / f"{name}.csv").drop(columns=NOT_FEATURES[name])


def kinds_of(frame):
    return {name: kind_of(frame[name]) for name in frame}


def normal(rows, names, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, len(names))), columns=list(names))


def built(frame, model, **spec):
    """The content of results.json, for the first row unless the spec says otherwise."""
    spec = {"data": {}, "instances": [{"row": 0}], "comparisons": [], **spec}
    return reportgen.build(spec, data=frame, models={"m": model}).to_dict()


def by_feature(records):
    return {record["feature"]: record for record in records}


def judged(sample, queries, features=None):
    """Through JSON, as in a build."""
    fitting, asking = (plausibility.PlausibilityModel(sample, kinds_of(sample)) for _ in range(2))
    stored = {name: plausibility.fit_rule(fitting, name, 0).model_dump_json() for name in features or sample}
    rows = asking.encode(queries)
    return {
        name: asking.verdict(name, plausibility.Rule.model_validate_json(rule), rows) for name, rule in stored.items()
    }


def flagged(sample, queries, features=None):
    """For each cell of the queries, whether it is called implausible."""
    return pd.DataFrame(
        {
            name: [verdict.of(row, queries[name].iloc[[row]]) == [False] for row in range(len(queries))]
            for name, verdict in judged(sample, queries, features).items()
        }
    )


def every_type(rows=120):
    random = np.random.default_rng(0)
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(0, 365, rows), unit="D")
    moments = days + pd.to_timedelta(random.integers(0, 86_400, rows), unit="s")
    return pd.DataFrame(
        {
            "float": random.normal(size=rows),
            "single": random.normal(size=rows).astype("float32"),
            "year": random.integers(2001, 2012, rows),
            "small": random.integers(0, 120, rows).astype("int8"),
            "nullable": pd.Series(random.integers(0, 900, rows), dtype="Int64").mask(random.random(rows) < 0.3),
            "gappy": pd.Series(random.normal(size=rows)).mask(random.random(rows) < 0.3),
            "flag": random.random(rows) < 0.5,
            "maybe": pd.Series(random.random(rows) < 0.5, dtype="boolean").mask(random.random(rows) < 0.2),
            "grade": pd.Categorical(random.choice(["low", "high"], rows), ["low", "unused", "high"], ordered=True),
            "text": random.choice(["rent", "own", "other"], rows),
            "object": pd.Series(random.choice(["a", "b"], rows), dtype=object),
            "day": days,
            "moment": moments,
            "zoned day": days.tz_localize("America/New_York"),
            "zoned moment": moments.tz_localize("UTC").tz_convert("Europe/Berlin"),
        }
    )
