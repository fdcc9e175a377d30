"""`verify` notices an edit to any one leaf of a results file."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from json_support import json_paths
from support import says

from reportgen import InputError, pipeline
from reportgen.schema import store
from reportgen.schema.document import load
from reportgen.verify import verify

pytestmark = pytest.mark.slow

SPEC = {
    "data": {"path": "houses.csv", "id": "house", "target": "price"},
    "constraints": ["area < 150"],
    "models": {"trees": {"path": "trees.json"}, "stumps": {"path": "stumps.json"}},
    "decision": {"cutoff": 300_000},
    "instances": [{"row": 0}, {"row": 1}],
    "profiles": {"points": 3, "features": ["area", "origin"]},
    "comparisons": [
        {"compare": "features", "features": ["origin"], "instances": ["H-0"]},
        {"compare": "models", "features": ["origin"], "instances": ["H-0"]},
        {"compare": "instances", "features": ["origin"]},
        {"compare": "subsets", "by": "rooms", "bins": 2, "features": ["origin"]},
        {"compare": "interaction", "features": ["origin", "rooms"], "instances": ["H-0"]},
        {"compare": "population", "features": ["origin"], "sample": 10},
        {"compare": "references", "references": {"small": {"where": "area < 100"}}, "instances": ["H-0"]},
        {"compare": "surrogate", "size": 2, "instances": ["H-0"]},
    ],
    "checks": [
        {"check": "monotone", "feature": "area", "direction": "decreasing", "models": ["trees"]},
        {"check": "agreement", "max": 1},
    ],
}
# A price has no classes, so the ninth comparison gets a small report of its own.
CLASSES_SPEC = {
    "data": {"path": "houses.csv", "id": "house", "target": "band"},
    "models": {"bands": {"path": "bands.json"}},
    "instances": [{"row": 0}],
    "profiles": {"features": ["origin"]},
    "comparisons": [{"compare": "classes"}],
}
# Fields in the prediction's units, where a 32-bit model's rounding is worth a few units of money.
# Any other float gets a much smaller edit, so a new field in these units belongs here.
PRICES = {
    *("prediction", "predictions", "response", "baseline", "baseline_error", "residual", "members"),
    *("contributions", "sensitivity", "implausible_swing", "low", "high", "repeat_gap", "spreads", "size"),
    *("RMSE", "MAE", "gap", "gaps", "prediction_gap", "largest_gap", "means", "ranges"),
    *("mean_response", "mean_response_error", "half_width"),
}
SENTENCES = {"message", "advice", "summary", "title", "name", "description", "notes", "route", "effort"}
SENTENCES |= {"measure", "measured_on", "origin", "spec_advice", "headline", "stake"}
SENTENCES |= {"value_label", "obstacle", "facts", "ranged"}
SENTENCES_OF_A_CHECK = {"limit", "value", "table"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    xgboost = pytest.importorskip("xgboost")
    folder = tmp_path_factory.mktemp("houses")
    random, rows = np.random.default_rng(0), 30
    rooms = random.integers(2, 5, rows)
    features = pd.DataFrame(
        {"area": 35.0 * rooms + random.integers(0, 4, rows) * 10.5, "rooms": rooms, "origin": [0.25, 0.75] * 15}
    )
    price = (2_000 * features.area + 60_000 * features.origin + random.normal(0, 40_000, rows)).round()
    band = pd.qcut(price, 3, labels=False)
    xgboost.XGBRegressor(n_estimators=4, max_depth=2).fit(features, price).save_model(folder / "trees.json")
    xgboost.XGBRegressor(n_estimators=2, max_depth=1).fit(features, price).save_model(folder / "stumps.json")
    xgboost.XGBClassifier(n_estimators=3, max_depth=2).fit(features, band).save_model(folder / "bands.json")
    houses = features.assign(house=[f"H-{row}" for row in range(rows)], price=price, band=band)
    houses.to_csv(folder / "houses.csv", index=False)
    (folder / "prices.yaml").write_text(yaml.safe_dump(SPEC, sort_keys=False))
    (folder / "classes.yaml").write_text(yaml.safe_dump(CLASSES_SPEC, sort_keys=False))
    return folder


@pytest.fixture(scope="module")
def computed(folder):
    documents = {name: load(folder / f"{name}.yaml") for name in ("prices", "classes")}
    return {
        name: (document, pipeline.compute(document, pipeline.Options(cache=False))[0])
        for name, document in documents.items()
    }


def edited(value, path, money):
    """The least change that is clearly beyond rounding."""
    if path == ("audit", "date"):
        return "2020-01-01"
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + 1
    if isinstance(value, float):
        if money and PRICES.intersection(path) and path[0] != "caveats":
            return value + 20
        return value + 0.002 * max(abs(value), 0.1)
    if isinstance(value, str):
        return value + "x"
    if isinstance(value, list):
        return ["x"]
    return {"x": "x"} if isinstance(value, dict) else 1


def outcome(document, path):
    try:
        verdict = verify(document, path, pipeline.Options())
    except InputError:
        return "refused"
    if not verdict.follows:
        return "fails"
    return "passes" if verdict.complete else "fails if strict"


@pytest.mark.parametrize("other_software", [False, True])
@pytest.mark.parametrize("name", ["prices", "classes"])
def test_no_leaf_can_be_edited_unnoticed(name, other_software, computed, tmp_path, monkeypatch):
    document, results = computed[name]
    monkeypatch.setattr(pipeline, "compute", lambda *_: (results, {}))
    stored, file = json.loads(store.dumps(results)), tmp_path / "results.json"
    if other_software:
        stored["provenance"]["packages"]["numpy"] = "1.0"
    file.write_text(json.dumps(stored))
    assert outcome(document, file) == "passes"

    outcomes = {}
    for path, parent in json_paths(stored):
        value = parent[path[-1]]
        if value and isinstance(value, dict | list):
            continue
        if name == "classes" and path[0] not in ("audit", "provenance", "models", "comparisons"):
            continue  # the other report has the same records
        parent[path[-1]] = edited(value, path, money=name == "prices")
        file.write_text(json.dumps(stored))
        outcomes[path] = outcome(document, file)
        parent[path[-1]] = value

    # Nothing can show what software or what day a report was really built on.
    claims = {("audit", "date"), ("provenance", "platform")}
    claims |= {("provenance", "packages", package) for package in results.provenance.packages}
    assert {path for path in outcomes if outcomes[path] == "passes"} == claims
    for path in outcomes:
        if outcomes[path] == "fails if strict":
            field = next(key for key in reversed(path) if isinstance(key, str))
            is_sentence = field in SENTENCES or (path[0] == "checks" and field in SENTENCES_OF_A_CHECK)
            assert other_software and is_sentence and not {"values", "standing"} & set(path), path
    assert list(outcomes.values()).count("fails") > len(outcomes) / 2


def test_the_reports_hold_every_kind_of_record(computed):
    prices, classes = computed["prices"][1], computed["classes"][1]
    assert len({comparison.compare for comparison in prices.comparisons + classes.comparisons}) == 9
    assert all([prices.flips, prices.associations, prices.caveats, prices.monotonicity[0].worst])
    assert prices.explanations[0].prediction > 100_000


def test_a_flattering_r_squared_fails_even_once_its_page_is_drawn_again(folder, computed, run, tmp_path):
    stored = json.loads(store.dumps(computed["prices"][1]))
    metrics = stored["models"][0]["performance"]["metrics"]
    assert metrics["R²"] < 0.8
    metrics["R²"] = 0.97
    (tmp_path / "results.json").write_text(json.dumps(stored))
    assert run("render", tmp_path / "results.json", "--out", tmp_path / "forged", "--format", "html").code == 0
    ran = run("verify", folder / "prices.yaml", tmp_path / "forged/report.html")
    assert (ran.code, "models[trees].performance.metrics.R²: 0.97 in the report" in ran.out) == (1, True)


def test_a_feature_named_like_a_sentence_is_still_a_value_under_other_software(folder, computed, run, tmp_path):
    stored = json.loads(store.dumps(computed["prices"][1]))
    stored["provenance"]["packages"]["xgboost"] = "1.0"
    stored["instances"][0]["values"]["origin"] = 0.75
    (tmp_path / "results.json").write_text(json.dumps(stored))
    ran = run("verify", folder / "prices.yaml", tmp_path / "results.json")
    assert ran.code == 1
    assert says(ran.out, "instances[H-0].values.origin", 0.75, "report", 0.25, "recomputed")


def test_an_input_cannot_hide_behind_a_second_entry(computed, tmp_path, monkeypatch):
    document, results = computed["classes"]
    monkeypatch.setattr(pipeline, "compute", lambda *_: (results, {}))
    stored = json.loads(store.dumps(results))
    inputs = stored["provenance"]["inputs"]
    inputs.insert(0, inputs[-1] | {"sha256": "0" * 64})
    (tmp_path / "results.json").write_text(json.dumps(stored))
    assert outcome(document, tmp_path / "results.json") == "fails"
