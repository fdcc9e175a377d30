"""What the analyses of the whole table add to a build on a million rows."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score

from benchmarks.builds import build, written
from benchmarks.table import Row, agreement

ROWS = 1_000_000
FEATURES = 50
AUDITS = [
    {"compare": "performance", "samples": ["early", "late"]},
    {"compare": "disparity", "by": "group", "models": ["champion"]},
    {"compare": "drift", "from": "early", "to": "late", "models": ["champion"]},
    {"compare": "challenger"},
]


def whole_table() -> Iterator[Row]:
    random = np.random.default_rng(0)
    values = random.normal(size=(ROWS, 5)) @ random.normal(size=(5, FEATURES)) + random.normal(size=(ROWS, FEATURES))
    features = pd.DataFrame(values.round(4)).add_prefix("x")
    target = (features.x0 * features.x1 / 4 + features.x2 / 2 + random.logistic(size=ROWS) > 1).astype(int)
    scores = {}
    for name, leaves in (("champion", 31), ("challenger", 8)):
        model = LGBMClassifier(num_leaves=leaves, verbose=-1, random_state=0).fit(features[:5_000], target[:5_000])
        model.booster_.save_model(f"{name}.txt")
        scores[name] = model.booster_.predict(features)
    groups = pd.qcut(features.x2 + random.normal(size=ROWS), 3, labels=["p", "q", "r"]).astype(str)
    late = (features.x0 + 5 * random.normal(size=ROWS) > 0).astype(int)
    features.assign(y=target, group=groups, late=late).to_parquet("data.parquet")

    spec = {
        "data": {"path": "data.parquet", "target": "y"},
        "samples": {"early": {"where": "late == 0"}, "late": {"where": "late == 1"}},
        "models": {name: {"path": f"{name}.txt"} for name in scores},
        "output": {"class": 1},
        "decision": {"cutoff": 0.5},
    }
    bare = build(written(**spec, comparisons=[]), "--no-cache", "--format", "html")
    whole = build(written(**spec, comparisons=AUDITS), "--no-cache", "--format", "html")

    performance, _, _, challenger = json.loads(Path("out/results.json").read_text())["comparisons"]
    measured = {(entry["model"], entry["sample"], entry["metric"]): entry["value"] for entry in performance["metrics"]}
    expected = roc_auc_score(target[late == 1], scores["champion"][late == 1])
    agreement(np.array([measured["champion", "late", "auc"]]), np.array([expected]), 1e-9)
    assert challenger["swaps"]["to_adverse"] == np.sum((scores["challenger"] >= 0.5) & (scores["champion"] < 0.5))

    seconds, gigabytes = whole.seconds - bare.seconds, whole.gigabytes - bare.gigabytes
    yield Row(
        "performance, three groups, drift and a challenger: a million rows by 50 columns, two classifiers",
        f"the same build without them: {bare}",
        "60 s and 1 GB more",
        f"{seconds:.3g} s and {gigabytes:.2f} GB more",
        seconds <= 60 and gigabytes <= 1,
    )


def segments() -> Iterator[Row]:
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=ROWS), "region": random.integers(0, 50, ROWS)})
    data["region"] = "r" + data["region"].astype(str)
    data["opened"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 1096, ROWS), "D")
    data["risk"] = 1 / (1 + np.exp(2 - data["x"]))
    data["y"] = (random.random(ROWS) < data["risk"]).astype(int)
    data.to_parquet("data.parquet")
    spec = {
        "data": {"path": "data.parquet", "target": "y", "features": ["x"]},
        "models": {"champion": {"scores": "risk"}},
        "output": {"class": 1},
        "decision": {"cutoff": 0.2},
    }
    bare = build(written(**spec, comparisons=[]), "--no-cache", "--format", "html")
    for work, keys, name, rows in (
        ("fifty segments", {"by": "region"}, "r7", data[data["region"] == "r7"]),
        ("36 months", {"by": "opened", "period": "month"}, "2024-01", data[data["opened"] < "2024-02-01"]),
    ):
        built = build(
            written(**spec, comparisons=[{"compare": "performance", **keys}]), "--no-cache", "--format", "html"
        )
        (performance,) = json.loads(Path("out/results.json").read_text())["comparisons"]
        measured = {(entry["segment"], entry["metric"]): entry["value"] for entry in performance["metrics"]}
        agreement(np.array([measured[name, "auc"]]), np.array([roc_auc_score(rows["y"], rows["risk"])]), 1e-9)
        seconds = built.seconds - bare.seconds
        yield Row(
            f"performance by {work}: a million rows",
            f"the same build without it: {bare}",
            "20 s more",
            f"{seconds:.3g} s more",
            seconds <= 20,
        )
