"""Each fault gets a message on the command line that names its row or key, whichever file holds it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from reportgen.core.errors import ModelError
from reportgen.planner.rows import naming_rows
from reportgen.planner.study import open_study
from reportgen.schema.document import load

POLICIES = pd.DataFrame(
    {
        "policy": [f"P-{row}" for row in range(8)],
        "age": np.arange(20.0, 60, 5),
        "double": np.arange(40.0, 120, 10) + 0.5,
        "w": 2.0,
        "years": 1.5,
        "claims": [0, 1] * 4,
    }
)
SPEC = {
    "data": {"path": "main.csv", "id": "policy", "target": "claims", "weight": "w", "exposure": "years"},
    "derived": {"double": "2 * age + 0.5"},
    "models": {"m": {"callable": "rate.py:rate"}},
    "instances": [{"row": 0}],
    "comparisons": [],
}
USES = {
    "data": {},
    "reference": {"shapley": {"reference": {"path": "more.csv"}}},
    "sample": {"samples": {"later": {"path": "more.csv"}}},
    "train": {"models": {"m": {"fit": "sklearn.linear_model.Ridge", "train": {"path": "more.csv"}}}},
}


@pytest.fixture
def refusal(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rate.py").write_text("def rate(rows):\n    return rows.age / 100\n")

    def build(faulty=POLICIES, use="data", **keys):
        (faulty if use == "data" else POLICIES).to_csv("main.csv", index=False)
        faulty.to_csv("more.csv", index=False)
        Path("spec.yaml").write_text(yaml.safe_dump(SPEC | USES[use] | keys))
        done = run("build", "spec.yaml", "--out", "out")
        assert done.code == 2, done.err
        assert not Path("out").exists()
        return " ".join(done.err.split())

    return build


def with_cell(column, value):
    return POLICIES.assign(**{column: POLICIES[column].mask(POLICIES.policy == "P-3", value)})


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (with_cell("w", -1), "policy P-3 has a negative 'w'"),
        (with_cell("w", np.nan), "policy P-3 has no 'w'"),
        (POLICIES.assign(w=0), "'w' is 0 in every row"),
        (with_cell("years", -1), "policy P-3 has a negative 'years'"),
        (with_cell("years", 0), "policy P-3 has a 'years' of 0 but a 'claims' that is not"),
        (with_cell("double", 71.5), "policy P-3 has 71.5 where it gives 70.5"),
        (with_cell("double", np.nan), "policy P-3 has no value where it gives 70.5"),
    ],
)
def test_a_faulty_row_is_named(faulty, message, use, refusal):
    printed = refusal(faulty, use)
    assert message in printed
    assert ("in more.csv" in printed) == (use != "data")


@pytest.mark.parametrize("use", ["reference", "train"])
def test_a_further_file_needs_the_weights(use, refusal):
    assert "column 'w'" in refusal(POLICIES.drop(columns="w"), use)


@pytest.mark.parametrize("use", ["data", "reference"])
def test_a_weight_that_is_text_is_named(use, refusal):
    assert "'heavy'" in refusal(POLICIES.assign(w=["2"] * 7 + ["heavy"]), use)


def test_a_prediction_of_0_on_the_log_scale_is_named(refusal):
    printed = refusal(with_cell("age", 0).drop(columns="double"), output={"scale": "log"})
    assert "age = 0" in printed
    assert "P-3" in printed


def test_a_row_of_a_further_file_that_a_model_fails_on_is_named(tmp_path):
    with_cell("age", 0).drop(columns="double").to_csv(tmp_path / "more.csv", index=False)
    spec = {"data": {"id": "policy"}, "instances": [{"path": str(tmp_path / "more.csv")}]}
    study = open_study(load(spec, ["m"]), POLICIES.drop(columns="double"), {"m": lambda rows: 1 / rows.age})
    with pytest.raises(ModelError, match=r"\(policy P-3\) of .*more.csv"), naming_rows(study.table, study.rows.files):
        study.audited.predict(study.rows.select(study.spec.instances[0], ()).frame)


def test_a_circle_is_named(refusal):
    printed = refusal(derived={"a": "b + 1", "b": "a * age"})
    assert "derived.a" in printed
    assert "a → b → a" in printed
