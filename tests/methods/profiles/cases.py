"""Tables for the tests of profiles and of what builds on them."""

from pathlib import Path

import numpy as np
import pandas as pd

from reportgen.data.columns import kind_of

SAMPLES = Path(__file__).parents[3] / "samples"
NOT_FEATURES = {"bike": ["date", "count"], "penguins": ["sex"], "credit": ["application", "status"]}


def sample_features(name):
    return pd.read_csv(SAMPLES / f"{name}.csv").drop(columns=NOT_FEATURES[name])


def kinds_of(frame):
    return {name: kind_of(frame[name]) for name in frame}


def normal(rows, names, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, len(names))), columns=list(names))


def by_feature(records):
    return {record["feature"]: record for record in records}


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
            "partial": pd.Series(random.normal(size=rows)).mask(random.random(rows) < 0.3),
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
