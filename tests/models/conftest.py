import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

from reportgen.data.load import load_table
from reportgen.models.load import bind, open_model
from reportgen.planner.study import open_study
from reportgen.schema import spec as schema
from reportgen.schema.document import load as load_spec

OUTCOMES = ["status", "grade", "loss"]


@pytest.fixture
def loans():
    rng = np.random.default_rng(0)
    rows = 240
    frame = pd.DataFrame(
        {
            "income": rng.normal(100, 30, rows).round(2),
            "age": rng.integers(20, 70, rows),
            "region": rng.choice(["east", "north", "west"], rows),
        }
    )
    risk = (100 - frame.income) / 30 + (frame.age - 45) / 30 + 1.5 * (frame.region == "west")
    risk += rng.normal(0, 0.3, rows)
    return frame.assign(
        status=np.where(risk > 0.5, "bad", "good"),
        grade=np.select([risk < 0, risk < 1], ["low", "mid"], "high"),
        loss=1000 * np.exp(risk / 3),
    )


@pytest.fixture
def load(tmp_path: Path, loans):
    """Open and bind one model as a build does. Keywords that are not named here are keys of its spec."""

    def run(given=None, *, data=None, target="status", explain=None, levels=None, seed=0, **keys):
        frame = loans if data is None else data
        declared = {name: schema.FeatureSpec(levels=found) for name, found in (levels or {}).items()}
        table = load_table(frame, schema.DataSpec(target=target), declared)
        opened = open_model("m", schema.ModelSpec(**keys), tmp_path, given)
        features = [name for name in frame if name not in OUTCOMES]
        report = schema.Spec(seed=seed, features=declared, models={"m": opened.spec})
        return bind(opened, table, report, features, table, explain)

    return run


@pytest.fixture
def dump(tmp_path: Path):
    def run(fitted, name="model.joblib"):
        joblib.dump(fitted, tmp_path / name)
        return name

    return run


@pytest.fixture
def study(tmp_path: Path):
    """Save a frame, and open it and the models as a build does. `model` is an entry of `models`, or an object."""

    def run(frame, model=None, *, file="d.csv", data=None, given=None, **keys):
        getattr(frame, "to_csv" if file.endswith(".csv") else "to_parquet")(tmp_path / file, index=False)
        if model is not None and not isinstance(model, dict):
            given = {"m": model}
        models = {name: {} for name in given} if given else {"m": model}
        spec = {"data": {"path": file, **(data or {})}, "models": models, "instances": [{"row": 0}], **keys}
        (tmp_path / "s.yaml").write_text(json.dumps(spec))
        return open_study(load_spec(tmp_path / "s.yaml", list(given or ())), None, given or {})

    return run
