"""What may run, what is pinned, and what may be cached."""

import hashlib
import json
import shutil
import sys

import pytest
from sklearn.linear_model import LinearRegression

from reportgen.core.errors import InputError
from reportgen.models.files import sha256_of
from reportgen.models.load import refuse_code
from reportgen.schema import spec as schema

BAGGING = "sklearn.ensemble.BaggingRegressor"


def marking_pickle(marker):
    """Makes a folder if it is ever unpickled."""
    return f"cos\nmkdir\n(V{marker.as_posix()}\ntR.".encode()


@pytest.mark.parametrize(
    "keys",
    [
        {"path": "m.pkl"},
        {"path": "m.joblib"},
        {"path": "m.json", "format": "pickle"},
        {"path": "."},
        {"callable": "rules.py:score"},
        {"fit": "mine.Model"},
        {"fit": BAGGING, "params": {"estimator": "mine.Model"}},
        {"fit": BAGGING, "params": {"estimators": [["a", {"fit": "mine.Model"}]]}},
        {"fit": "sklearn.pipeline.Pipeline", "params": {"memory": "cache"}},
    ],
)
def test_no_code_refuses_whatever_could_run_code(keys, tmp_path):
    with pytest.raises(InputError, match="--no-code refuses"):
        refuse_code("m", schema.ModelSpec(**keys), tmp_path)


@pytest.mark.parametrize("ending", ["json", "ubj", "txt", "cbm", "onnx", "skops"])
def test_a_pickle_with_a_safe_ending_is_never_unpickled(ending, load, tmp_path):
    (tmp_path / f"m.{ending}").write_bytes(marking_pickle(tmp_path / "ran"))
    refuse_code("m", schema.ModelSpec(path=f"m.{ending}"), tmp_path)
    with pytest.raises(InputError, match=f"m.{ending}"):
        load(path=f"m.{ending}")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("keys", [{"path": "m.pkl"}, {"callable": "m.py:score"}, {"path": "."}])
def test_a_pin_is_checked_before_anything_runs(keys, load, tmp_path):
    marker = tmp_path / "ran"
    (tmp_path / "m.pkl").write_bytes(marking_pickle(marker))
    (tmp_path / "m.py").write_text(f"import os; os.mkdir({str(marker)!r})")
    (tmp_path / "MLmodel").write_text("flavors: {sklearn: {pickled_model: m.pkl}}")
    with pytest.raises(InputError, match="not the pinned") as caught:
        load(**keys, sha256="0" * 64)
    assert caught.value.key == ("models", "m", "sha256")
    assert not marker.exists()
    with pytest.raises(InputError):
        load(**keys)
    assert marker.exists()


def test_a_folders_digest_follows_its_content_alone(tmp_path):
    (tmp_path / "a/code").mkdir(parents=True)
    (tmp_path / "a/code/x.py").write_text("1")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    (tmp_path / "b/__pycache__").mkdir()
    (tmp_path / "b/__pycache__/x.pyc").write_text("2")
    listing = f"{hashlib.sha256(b'1').hexdigest()}  code/x.py\n"
    assert sha256_of(tmp_path / "a") == sha256_of(tmp_path / "b") == hashlib.sha256(listing.encode()).hexdigest()


def test_a_files_fingerprint_changes_with_whatever_changes_its_predictions(loans, load, dump, tmp_path):
    coded = loans.assign(region=loans.region.factorize()[0])[["age", "region"]].to_numpy()
    name = dump(LinearRegression().fit(coded, loans.loss))
    keys = {"path": name, "features": ["age", "region"], "levels": {"region": ["east", "north", "west"]}}
    changes = [{}, {"features": ["region", "age"]}, {"levels": {"region": ["west", "north", "east"]}}]
    found = [load(**keys | change).fingerprint for change in changes]
    pin = hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()
    assert load(**keys, label="New", sha256=pin).fingerprint == found[0]
    assert load(**keys, cache=False).fingerprint is None
    dump(LinearRegression().fit(coded, -loans.loss))
    assert len({None, *found, load(**keys).fingerprint}) == 5


def test_a_fits_fingerprint_follows_its_params_seed_and_data(loans, load):
    keys = {"fit": "sklearn.linear_model.Ridge", "target": "loss"}
    edits = [{"data": loans.assign(**{name: loans[name] + (loans.index == 7)})} for name in ("age", "loss")]
    changes = [{}, {}, {"seed": 1}, {"params": {"alpha": 2}}, {"holdout": 0.1}, *edits]
    found = [load(**keys, **change).fingerprint for change in changes]
    assert found[0] == found[1]
    assert len({None, *found}) == len(changes)


def test_code_is_cached_only_when_the_spec_asks(loans, load, tmp_path):
    (tmp_path / "rules.py").write_text("def score(rows): return rows.age")
    assert load(callable="rules.py:score").fingerprint is None
    first = load(callable="rules.py:score", cache=True).fingerprint
    (tmp_path / "rules.py").write_text("def score(rows): return -rows.age")
    assert len({None, first, load(callable="rules.py:score", cache=True).fingerprint}) == 3
    assert load(LinearRegression().fit(loans[["age"]], loans.loss)).fingerprint is None


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"c__main__\nMine\n)R.", "training script"), (b"cabsent\nMine\n)R.", "module 'absent'"), (b"", "loaded")],
)
def test_a_pickle_that_cannot_load_says_why(content, message, load, tmp_path):
    (tmp_path / "m.pkl").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load(path="m.pkl")


PRICING = "class Tariff:\n    def predict(self, rows):\n        return 2.0 * rows.age\n"


@pytest.mark.parametrize(
    ("installer", "origin", "cached"),
    [
        ("pip", None, True),
        ("pip", {"url": "file:///pricing", "dir_info": {}}, False),
        ("pip", {"url": "file:///pricing", "dir_info": {"editable": True}}, False),
        ("uv", {"url": "file:///pricing.git", "vcs_info": {"vcs": "git", "commit_id": "1"}}, False),
        ("pip", {"url": "file:///pricing-1.0-py3-none-any.whl", "archive_info": {}}, False),
        ("conda", {"url": "file:///build/work", "dir_info": {}}, True),
    ],
)
def test_only_a_released_package_is_trusted_by_its_version(installer, origin, cached, load, tmp_path, monkeypatch):
    record = tmp_path / "site/pricing-1.0.dist-info"
    record.mkdir(parents=True)
    (tmp_path / "site/pricing.py").write_text(PRICING)
    (record / "METADATA").write_text("Name: pricing\nVersion: 1.0\n")
    (record / "RECORD").write_text("pricing.py,,\n")
    (record / "INSTALLER").write_text(f"{installer}\n")
    if origin:
        (record / "direct_url.json").write_text(json.dumps(origin))
    (tmp_path / "m.pkl").write_bytes(b"cpricing\nTariff\n)R.")
    monkeypatch.syspath_prepend(tmp_path / "site")
    try:
        model = load(path="m.pkl", target="loss")
    finally:
        del sys.modules["pricing"]
    assert (model.packages, model.fingerprint is not None) == (("pricing",), cached)
