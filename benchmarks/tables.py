"""`reportgen explain` on large tables, as a user runs it: wall time, start-up included, and peak memory."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import Booster, LGBMClassifier

from benchmarks.builds import Spent, measured, written
from benchmarks.table import Row, agreement
from benchmarks.workloads import BOOSTING

ROWS = 1_000_000
FEATURES = 30


def million_rows() -> Iterator[Row]:
    random = np.random.default_rng(0)
    values = random.normal(size=(ROWS, 5)) @ random.normal(size=(5, FEATURES)) + random.normal(size=(ROWS, FEATURES))
    data = pd.DataFrame(values.round(4)).add_prefix("x")
    training = data[:20_000]
    score = training.x0 * training.x1 / 4 + np.sin(training).sum(axis=1) / 2 + random.logistic(size=len(training))
    booster = LGBMClassifier(**BOOSTING).fit(training, score > score.median()).booster_
    booster.save_model("model.txt")

    explained(data[:1_000], booster, jobs=1)  # compiles the passes over the trees
    tenth = explained(data[: ROWS // 10], booster, jobs=1)
    one_job, two_jobs = explained(data, booster, jobs=1), explained(data, booster, jobs=2)
    assert Path("1.parquet").read_bytes() == Path("2.parquet").read_bytes()

    work = f"`explain`: {ROWS:,} rows by {FEATURES} features against all, 300 LightGBM trees, log-odds, to Parquet"
    growth, gain = one_job.seconds / tenth.seconds, one_job.seconds / two_jobs.seconds
    yield Row(
        work,
        f"a tenth of the rows: {tenth}",
        "at most 10 times the time; 4 GB",
        f"{growth:.1f} times ({one_job})",
        growth <= 10 and one_job.gigabytes < 4,
    )
    measure = f"{gain:.2f} times ({two_jobs} in the largest process); the same bytes"
    yield Row("the same with `--jobs 2`", "one job", "1.6 times faster", measure, gain >= 1.6)


def explained(data: pd.DataFrame, booster: Booster, jobs: int) -> Spent:
    """Each row's contributions must add up to LightGBM's own margin, less its mean over all rows."""
    data.to_parquet("data.parquet")
    spec = written(data={"path": "data.parquet"}, models={"m": {"path": "model.txt"}}, output={"scale": "log-odds"})
    out = f"{jobs}.parquet"
    spent = measured(
        "-m", "reportgen", "explain", spec, "--out", out, "--jobs", jobs, "--quiet",
        OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1",
    )  # fmt: skip
    table, margins = pd.read_parquet(out), booster.predict(data, raw_score=True)
    agreement(table.filter(like="contribution_").sum(axis=1).to_numpy(), margins - margins.mean(), 1e-9)
    return spent
