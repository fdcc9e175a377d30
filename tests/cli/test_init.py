"""What `init` proposes, and that each proposal works once its comment mark is removed."""

import json
import re
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

from reportgen.starter import scalar

ROWS = 240
FEATURES = ["income", "amount"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(ROWS, 2)).round(3), columns=FEATURES)
    risk = table.amount - table.income + random.normal(size=ROWS)
    return table.assign(status=np.where(risk > 1, "bad", "good"), loss=risk.round(2))


def save(model, table, target, name="m.joblib"):
    joblib.dump(model.fit(table[FEATURES], table[target]), name)
    return model


def classifier(table):
    save(LogisticRegression(), table, "status")
    further = {"part": ["train"] * 160 + ["test"] * 80, "sex": ["f", "m"] * 120, "SampleWeight": [1, 2, 3] * 80}
    return table.assign(**further), ["--model", "m.joblib", "--target", "status"]


def rates(table):
    years = np.linspace(0.5, 2, ROWS).round(2)
    claims = np.random.default_rng(1).poisson(years * np.exp(table.amount))
    table = table[FEATURES].assign(exposure=years, claims=claims, start=pd.date_range("2025-01-01", periods=ROWS))
    save(PoissonRegressor(), table.assign(rate=claims / years), "rate")
    return table, ["--model", "m.joblib"]


def three_classes(table):
    grade = pd.qcut(table.loss, 3, labels=["a", "b", "c"])
    table = table[FEATURES].assign(grade=grade, year=[2024, 2025] * 120, gender=["f", "f", "m"] * 80)
    return table, ["--target", "grade"]


def three_classes_saved(table):
    """Quicker to plan many times than the stand-in, which is trained each time."""
    table, arguments = three_classes(table)
    save(LogisticRegression(), table, "grade")
    return table, ["--model", "m.joblib", *arguments]


def two_models(table):
    save(LogisticRegression(), table, "status")
    save(LogisticRegression(C=0.01), table, "status", "new.joblib")
    return table, ["--model", "m.joblib", "--model", "new.joblib"]


def odd_names(table):
    save(LogisticRegression(), table.replace({"bad": "bad: #1"}), "status")
    further = {
        "set #1, {a}": ["dev's"] * 160 + ['"test"'] * 80,
        "sex\nchecks: [x]": ["f", "m"] * 120,
        "weight\u2028title: x\x85": [1, 2, 3] * 80,
    }
    return table.replace({"bad": "bad: #1"}).assign(**further), ["--model", "m.joblib", "--target", "status"]


def init(run, table, arguments):
    table.to_csv("data.csv", index=False)
    done = run("init", "data.csv", *arguments)
    assert done.code == 0, done.err
    return Path("report.yaml").read_text(encoding="utf-8")


def uncommented(text):
    return re.sub(r"(?m)^# ", "", text)


def kinds(entries, tag):
    return [entry[tag] for entry in entries]


EXPLANATIONS = ["population", "ale", "pairs"]
AUDITS = ["performance", "drift", "disparity"]
PROPOSED = {
    classifier: ([*AUDITS, "challenger", *EXPLANATIONS], AUDITS),
    rates: (["performance", "drift", "challenger", *EXPLANATIONS], ["performance", "drift"]),
    three_classes: ([*AUDITS, "challenger", *EXPLANATIONS], AUDITS),
    two_models: (["performance", "challenger", *EXPLANATIONS], ["performance", "swaps"]),
    odd_names: ([*AUDITS, "challenger", *EXPLANATIONS], AUDITS),
}


@pytest.mark.parametrize("case", PROPOSED, ids=lambda case: case.__name__)
@pytest.mark.slow
def test_all_proposals_build_together(table, run, case):
    text = init(run, *case(table))
    switched_on = set() if case in (three_classes, two_models) else {"samples", "comparisons"}
    assert set(yaml.safe_load(text)) == {"version", "title", "data", "models", "instances", *switched_on}
    assert len(text.splitlines()) <= 45
    spec = yaml.safe_load(uncommented(text))
    assert (kinds(spec["comparisons"], "compare"), kinds(spec["checks"], "check")) == PROPOSED[case]

    Path("all.yaml").write_text(uncommented(text), encoding="utf-8")
    done = run("build", "all.yaml", "--format", "json", "--out", "out")
    assert done.code in (0, 1), done.err
    results = json.loads(Path("out/results.json").read_text(encoding="utf-8"))
    assert set(kinds(results["comparisons"], "compare")) == set(PROPOSED[case][0])
    assert [check["status"] in ("passed", "failed") for check in results["checks"]] == [True] * len(spec["checks"])


@pytest.mark.parametrize("case", [classifier, rates, three_classes_saved], ids=lambda case: case.__name__)
@pytest.mark.slow
def test_each_proposal_needs_only_its_heading_and_what_it_names(table, run, case):
    lines = init(run, *case(table)).splitlines()
    headings, heading = {}, None
    for number, line in enumerate(lines):
        if re.match(r"(# )?\w+:", line):
            heading = number
        if line.startswith("# "):
            headings[number] = heading

    def key(number):
        return lines[number].lstrip("# ").partition(":")[0]

    assert len(headings) > 10
    for number in headings:
        stated = re.search(r"# needs ([\w, ]+)", lines[number])
        needs = stated[1].split(", ") if stated else []
        chosen = {number, headings[number]}
        chosen |= {other for other in headings if key(other) in needs or key(headings[other]) in needs}
        text = "\n".join(uncommented(line) if place in chosen else line for place, line in enumerate(lines))
        Path("one.yaml").write_text(text, encoding="utf-8")
        done = run("plan", "one.yaml")
        assert done.code == 0, (lines[number], done.err)


def test_roles_are_proposed_and_not_assumed(table, run):
    text = init(run, *classifier(table))
    assert yaml.safe_load(text)["data"] == {"path": "data.csv", "target": "status"}
    spec = yaml.safe_load(uncommented(text))
    assert spec["data"]["weight"] == "SampleWeight"
    assert spec["output"] == {"class": "bad"}
    assert spec["samples"] == {"development": {"where": "part == 'train'"}, "validation": {"where": "part == 'test'"}}
    assert spec["models"]["benchmark"]["train"] == {"sample": "development"}
    assert {"compare": "challenger", "sample": "validation"} in spec["comparisons"]
    assert {"compare": "disparity", "by": "sex", "sample": "validation"} in spec["comparisons"]


def test_a_rate_gets_its_target_exposure_and_periods(table, run):
    text = init(run, *rates(table))
    assert yaml.safe_load(text)["data"] == {"path": "data.csv"}
    spec = yaml.safe_load(uncommented(text))
    assert spec["data"] == {"path": "data.csv", "target": "claims", "exposure": "exposure"}
    assert spec["samples"] == {"earlier": {"where": "start < 2025-06-18"}, "later": {"where": "start >= 2025-06-18"}}


def test_a_target_that_was_not_given_is_marked_as_a_guess(table, run):
    assert "  target: status  # a guess" in init(run, *two_models(table))


def test_a_column_that_the_model_reads_is_not_proposed_as_a_weight(table, run):
    table = table.assign(weight=np.arange(ROWS) + 1.0)
    joblib.dump(LinearRegression().fit(table[["income", "weight"]], table.loss), "m.joblib")
    text = init(run, table, ["--model", "m.joblib", "--target", "loss"])
    assert "weight" not in yaml.safe_load(uncommented(text))["data"]


def test_what_the_data_do_not_allow_is_left_out(table, run):
    table, arguments = classifier(table)
    text = init(run, table.assign(part=["train"] * 220 + ["test"] * 20), arguments)
    spec = yaml.safe_load(uncommented(text))
    assert kinds(spec["checks"], "check") == ["performance"]


@pytest.mark.parametrize("named", [True, False], ids=["frame", "array"])
@pytest.mark.parametrize("digits", [1, 6])  # with six, every row has another text, as an id does
def test_scores_written_as_percentages_are_found(table, run, named, digits):
    inputs = table[FEATURES] if named else table[FEATURES].to_numpy()
    model = LogisticRegression().fit(inputs, table.status)
    joblib.dump(model, "m.joblib")
    recorded = [f"{score:.{digits}%}" for score in model.predict_proba(inputs)[:, 0]]
    text = init(run, table.drop(columns="loss").assign(risk=recorded), ["--model", "m.joblib", "--target", "status"])
    spec = yaml.safe_load(text)
    assert spec["data"] == {"path": "data.csv", "target": "status", "percent": "fraction"}
    assert (spec["models"]["m"]["scores"], spec["output"]["class"]) == ("risk", "bad")
    assert run("build", "report.yaml", "--format", "json", "--out", "out").code == 0
    assert json.loads(Path("out/results.json").read_text(encoding="utf-8"))["reconciliations"][0]["rows"] == ROWS


@pytest.mark.parametrize(("shift", "percent"), [(0, "number"), (0.5, None)])
def test_percentages_are_read_only_in_a_way_that_matches(table, run, shift, percent):
    model = save(LinearRegression(), table, "loss")
    recorded = [f"{score + shift:.2f}%" for score in model.predict(table[FEATURES])]
    spec = yaml.safe_load(init(run, table.assign(margin=recorded), ["--model", "m.joblib"]))
    assert (spec["data"].get("percent"), spec["models"]["m"].get("scores")) == (percent, percent and "margin")


@pytest.mark.parametrize(
    "text", ["a\nb", "a\u2028b", "a\x85b", "a\x7fb", "null", "a #b", "{a}", " a", "größe ", "", "x, " * 60]
)
def test_any_text_stays_on_one_line_and_reads_back(text):
    assert len(scalar(text).splitlines()) == 1
    assert yaml.safe_load(f"[{scalar(text)}]") == [text]


def built(run, spec="report.yaml"):
    done = run("build", spec, "--format", "json", "--out", "out")
    assert done.code in (0, 1), done.err
    return json.loads(Path("out/results.json").read_text(encoding="utf-8"))


def test_a_column_that_splits_the_rows_switches_the_samples_on(table, run):
    spec = yaml.safe_load(init(run, *classifier(table)))
    assert list(spec["samples"]) == ["development", "validation"]
    assert kinds(built(run)["comparisons"], "compare") == ["performance", "drift", "population"]


def test_a_later_file_and_protected_columns_are_switched_on(table, run):
    save(LogisticRegression(), table, "status")
    table = table.assign(Sex=["f", "m"] * 120)
    table.tail(120).to_csv("later.csv", index=False)
    table.head(120).to_csv("data.csv", index=False)
    arguments = ["--later", "later.csv", "--protected", "sex", "--protected", "income", "--out", "specs/first.yaml"]
    assert run("init", "data.csv", "--model", "m.joblib", "--target", "status", *arguments).code == 0
    spec = yaml.safe_load(Path("specs/first.yaml").read_text(encoding="utf-8"))
    assert spec["samples"] == {"development": {}, "validation": {"path": "../later.csv"}}
    results = built(run, "specs/first.yaml")
    assert [one["by"] for one in results["comparisons"] if one["compare"] == "disparity"] == ["Sex", "income"]
    assert [(check["check"], check["status"]) for check in results["checks"]] == [("unused", "failed")]


@pytest.mark.parametrize("arguments", [["--later", "absent.csv"], ["--protected", "sexx"]])
def test_what_was_asked_for_is_never_dropped_in_silence(table, run, arguments):
    table, model = classifier(table)
    table.to_csv("data.csv", index=False)
    done = run("init", "data.csv", *model, *arguments)
    assert (done.code, arguments[1] in done.err, Path("report.yaml").exists()) == (2, True, False)


def test_a_stand_in_learns_from_neither_the_split_nor_a_protected_column_nor_the_later_rows(table, run):
    table, _ = classifier(table)
    init(run, table.drop(columns=["loss", "SampleWeight"]), ["--target", "status", "--protected", "sex"])
    results = built(run)
    assert [feature["name"] for feature in results["features"]] == FEATURES
    assert results["models"][0]["performance"]["rows"] == 80


def test_a_function_keeps_a_protected_column_and_is_caught_reading_it(table, run):
    Path("rules.py").write_text("def loss(rows):\n    return rows['amount'] + (rows['sex'] == 'f')\n")
    table = table.drop(columns="status").assign(sex=["f", "m"] * 120)
    init(run, table, ["--model", "rules.py:loss", "--target", "loss", "--protected", "sex"])
    assert [check["status"] for check in built(run)["checks"]] == ["failed"]
