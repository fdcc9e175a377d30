"""Whole commands as a user runs them: wall time, start-up included, and peak memory."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, product
from math import comb
from pathlib import Path
from statistics import median
from typing import Any

import joblib
import numpy as np
import pandas as pd
import pyarrow.csv
import yaml
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.table import Row, agreement

ROOT = Path(__file__).parents[1]
# A process inherits its parent's peak memory, so a small one in between does the measuring.
MEASURE = """
import os, resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
if status != int(os.environ.get("EXPECTED_STATUS", 0)):
    sys.exit(f"The command ended with status {status}.")
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024))
"""


@dataclass(frozen=True, order=True)
class Spent:
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.gigabytes:.2f} GB"


def measured(*command: object, repeats: int = 1, **variables: str) -> Spent:
    """The median of the repeats."""
    environment = os.environ | {"REPORTGEN_CACHE": "cache"} | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    call = [sys.executable, "-c", MEASURE, sys.executable, *map(str, command)]
    runs = [subprocess.check_output(call, env=environment, text=True) for _ in range(repeats)]
    return sorted(Spent(*map(float, run.split())) for run in runs)[repeats // 2]


def build(spec: object, *flags: str, **options: Any) -> Spent:
    return measured("-m", "reportgen", "build", spec, "--out", "out", "--quiet", *flags, **options)


def written(**spec: Any) -> str:
    Path("spec.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    return "spec.yaml"


def explanations() -> list[dict[str, Any]]:
    return json.loads(Path("out/results.json").read_text())["explanations"]


def everyday() -> Iterator[Row]:
    helped = measured("-m", "reportgen", "--help", repeats=5)
    yield Row("`reportgen --help`", "", "0.3 s", f"{helped.seconds:.2f} s", helped.seconds <= 0.3)
    bike = ROOT / "specs/bike.yaml"
    first = build(bike, "--no-cache", NUMBA_CACHE_DIR="compiled")
    spent = build(bike, "--no-cache", NUMBA_CACHE_DIR="compiled", repeats=3)
    text = f"{spent}; the first run after installing, which compiles the tree walk, {first}"
    yield Row("the bike report, HTML and PDF", "", "15 s, 1 GB", text, spent.seconds <= 15 and spent.gigabytes < 1)


def edit_loop() -> Iterator[Row]:
    """The figures of 0.4.0, and the targets that follow from them, are for the machine of docs/performance.md."""
    spec = yaml.safe_load((ROOT / "specs/validation.yaml").read_text().replace("../samples", str(ROOT / "samples")))

    def built(*flags: str) -> float:
        return build(written(**spec), *flags, EXPECTED_STATUS="1").seconds  # two of its checks fail

    built("--format", "html")  # fills the cache, and compiles the tree walk
    cold = median(built("--format", "html", "--no-cache") for _ in range(3))
    yield Row("the validation sample to HTML", "8.4 s in 0.4.0", "5.6 s", f"{cold:.3g} s", cold <= 5.6)
    edits = {
        "a label": (spec["features"]["income"], "label", "Monthly income"),
        "the conclusion": (spec["audit"], "conclusion", "Fit for use."),
        "a check's limit": (spec["checks"][0], "min", 0.7),
    }
    for name, (entry, key, value) in edits.items():
        entry[key] = value
        seconds = built("--format", "html")
        yield Row(f"the same after an edit to {name}", "", "2 s", f"{seconds:.2g} s", seconds <= 2)
    more = median(built("--format", "pdf") - built("--format", "html") for _ in range(3))
    yield Row("its PDF", "3.1 s more in 0.4.0", "1.6 s more", f"{more:.2g} s more", more <= 1.6)


def against_dalex() -> Iterator[Row]:
    data = pd.read_csv(ROOT / "samples/credit.csv").dropna()
    data.to_csv("credit.csv", index=False)
    features = data.drop(columns=["application", "status"])
    texts = list(features.select_dtypes(exclude="number"))
    estimators = {"boosted": LGBMClassifier(n_estimators=300, n_jobs=1, verbose=-1), "logistic": LogisticRegression()}
    for name, estimator in estimators.items():
        encode = make_column_transformer((OneHotEncoder(sparse_output=False), texts), remainder=StandardScaler())
        joblib.dump(make_pipeline(encode, estimator).fit(features, data.status), f"{name}.joblib")
    spec = written(
        data={"path": "credit.csv", "id": "application", "target": "status"},
        models={name: {"path": f"{name}.joblib"} for name in estimators},
        instances=[{"pick": "first", "count": 5}],
        comparisons=[],
    )
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    # Before and after, since the machine's load changes over minutes.
    runs = [build(spec, "--format", "html", "--no-cache", **one_thread) for _ in range(3)]
    theirs = measured(ROOT / "benchmarks/with_dalex.py", **one_thread)
    ours = sorted(runs + [build(spec, "--format", "html", "--no-cache", **one_thread) for _ in range(2)])[2]
    assert all(explanation["exact"] for explanation in explanations())
    exact = np.array([[part["value"] for part in explanation["contributions"]] for explanation in explanations()])
    distance = np.linalg.norm(np.array(json.loads(Path("dalex.json").read_text())) - exact) / np.linalg.norm(exact)
    assert distance < 0.25, distance
    ratio = theirs.seconds / ours.seconds
    text = (
        f"{ratio:.1f} times ({ours.seconds:.3g} s against {theirs.seconds:.3g} "
        f"s); dalex is {distance:.0%} from our exact values"
    )
    yield Row(
        "whole build to HTML: 5 applicants, 2 pipelines",
        "dalex, with its defaults",
        "30 times faster",
        text,
        ratio >= 30,
    )

    build(spec, "--format", "html")
    again = build(spec, "--format", "html", repeats=3)
    build(ROOT / "specs/credit.yaml", "--format", "html")
    showcase = build(ROOT / "specs/credit.yaml", "--format", "html", repeats=3)
    text = f"{again.seconds:.2g} s; the credit sample, with its comparisons, {showcase.seconds:.2g} s"
    yield Row("unchanged rebuild to HTML: the same", "", "3 s", text, max(again, showcase).seconds <= 3)


def synthetic(rows: int, features: int, instances: int, **keys: Any) -> str:
    """Correlated numbers, and 100 boosted trees in a native file."""
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, 5)) @ random.normal(size=(5, features)) + random.normal(size=(rows, features))
    data = pd.DataFrame(values.round(4)).add_prefix("x")
    target = (data.x0 * data.x1 + np.sin(data).sum(axis=1)).round(4)
    model = LGBMRegressor(n_estimators=100, n_jobs=1, verbose=-1, random_state=0).fit(data[:5_000], target[:5_000])
    model.booster_.save_model("model.txt")
    pyarrow.csv.write_csv(pyarrow.Table.from_pandas(data.assign(y=target)), "data.csv")
    picks = [{"pick": "first", "count": instances}]
    return written(
        data={"path": "data.csv", "target": "y"}, models={"m": {"path": "model.txt"}}, instances=picks, **keys
    )


def checked(spec: str, *flags: str) -> Spent:
    spent = build(spec, "--no-cache", *flags)
    assert all(abs(explanation["residual"]) < 1e-9 for explanation in explanations())
    return spent


def sizes() -> Iterator[Row]:
    checked(synthetic(20_000, 12, 5), "--format", "json")  # compiles the passes over trees
    spent = checked(synthetic(1_000_000, 50, 5))
    work = "a million rows by 50 columns, 5 instances, HTML and PDF"
    yield Row(work, "", "40 s, 2 GB", str(spent), spent.seconds <= 40 and spent.gigabytes <= 2)

    usual = checked(synthetic(10_000, 12, 20))
    for noun, size in (("instances", (10_000, 12, 200)), ("rows", (100_000, 12, 20)), ("features", (10_000, 120, 20))):
        spent = checked(synthetic(*size))
        time, memory = spent.seconds / usual.seconds, spent.gigabytes / usual.gigabytes
        yield Row(
            f"ten times the {noun}, HTML and PDF",
            f"20 instances, 10,000 rows, 12 features: {usual}",
            "at most 10 times the time and memory; 2 GB",
            f"{time:.1f} times the time, {memory:.1f} times the memory ({spent})",
            max(time, memory) <= 10 and spent.gigabytes < 2,
        )

    spec = synthetic(100_000, 50, 1, comparisons=[], shapley={"background": 2, "shortcuts": False, "budget": 1_000})
    whole = checked(spec, "--format", "json")
    bare = checked(written(**yaml.safe_load(Path(spec).read_text()), profiles={"features": []}), "--format", "json")
    seconds = whole.seconds - bare.seconds
    text = f"{seconds:.2g} s more than the same build with no profiles ({bare.seconds:.2g} s)"
    yield Row("plausibility: 100,000 rows, 50 features", "", "10 s", text, seconds <= 10)


def effects() -> Iterator[Row]:
    comparisons = [{"compare": "pairs"}, {"compare": "ale"}]
    checked(synthetic(1_000, 12, 5, comparisons=comparisons), "--format", "json")  # compiles the passes over trees
    few, many = (
        checked(synthetic(10_000, count, 5, comparisons=comparisons), "--format", "html") for count in (12, 120)
    )
    ratio = many.seconds / few.seconds
    work, text = "ten times the features, with pairs and local effects", f"{ratio:.1f} times ({many})"
    yield Row(work, f"12 features: {few}", "at most 10 times the time", text, ratio <= 10)


def derived_ratio() -> Iterator[Row]:
    data = pd.read_csv(ROOT / "samples/credit.csv").dropna()
    numbers = data.select_dtypes("number")
    numbers.to_csv("data.csv", index=False)
    seconds = []
    for derived in ({}, {"share": "amount / price"}):
        inputs = numbers.assign(**{name: numbers.eval(formula) for name, formula in derived.items()})
        booster = LGBMClassifier(n_estimators=300, n_jobs=1, verbose=-1).fit(inputs, data.status).booster_
        booster.save_model("model.txt")
        keys = {"derived": derived, "instances": [{"pick": "first", "count": 5}], "comparisons": []}
        spec = written(data={"path": "data.csv"}, models={"m": {"path": "model.txt"}}, **keys)
        checked(spec, "--format", "json")  # compiles the passes over trees
        seconds.append(build(spec, "--no-cache", "--format", "json", repeats=3).seconds)
    ratio = seconds[1] / seconds[0]
    is_exact = all(explanation["exact"] and explanation["route"] == "tree walk" for explanation in explanations())

    # Every coalition against every row would take minutes, so the values are checked against a smaller reference.
    reference = numbers[numbers.age == 30]
    spec = written(**yaml.safe_load(Path(spec).read_text()), shapley={"reference": {"where": "age == 30"}})
    checked(spec, "--format", "json")
    actual = np.array([part["value"] for part in explanations()[0]["contributions"]])
    expected = by_every_coalition(
        lambda rows: booster.predict(rows.assign(share=rows.amount / rows.price)), numbers.iloc[0], reference
    )
    kind = "exact" if is_exact else "estimated"
    text = f"{ratio:.1f} times ({seconds[1]:.3g} s), {kind}; {agreement(actual, expected, 1e-10)}"
    yield Row(
        "a tree model with one derived ratio", "the same without", "exact, 3 times", text, is_exact and ratio <= 3
    )


def by_every_coalition(predict: Callable[[pd.DataFrame], Any], instance: pd.Series, reference: pd.DataFrame) -> Any:
    """Shapley values straight from their definition."""
    names = list(reference)
    coalitions = [frozenset(members) for size in range(len(names) + 1) for members in combinations(names, size)]
    worth = {members: predict(reference.assign(**instance[list(members)])).mean() for members in coalitions}
    values = dict.fromkeys(names, 0.0)
    for members, name in product(coalitions, names):
        if name not in members:
            values[name] += (worth[members | {name}] - worth[members]) / len(names) / comb(len(names) - 1, len(members))
    return np.array(list(values.values()))


def classes() -> Iterator[Row]:
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 6))).add_prefix("x")
    data.to_csv("data.csv", index=False)
    spec = written(data={"path": "data.csv"}, models={"m": {"path": "model.joblib"}}, instances=[{"row": 0}])
    spent = {}
    for count in (10, 100):
        joblib.dump(LogisticRegression().fit(data, data.index % count), "model.joblib")
        spent[count] = checked(spec, "--format", "html")
    ratio = spent[100].seconds / spent[10].seconds
    yield Row(
        "ten times the classes, HTML",
        f"a logistic regression with 10 classes: {spent[10]}",
        "at most 10 times the time",
        f"{ratio:.1f} times ({spent[100]})",
        ratio <= 10,
    )
