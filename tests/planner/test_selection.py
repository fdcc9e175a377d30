import numpy as np
import pandas as pd
import pytest
from support import build, caveats, independent, linear, parts

from reportgen import InputError

DATA = independent(60).assign(y=lambda rows: linear(rows) + np.where(rows.index == 17, 50, 0))
ORDER = np.argsort(linear(DATA).to_numpy()).tolist()


def picked(entry, model=linear):
    return [one.row for one in build(DATA, model, target="y", instances=[entry]).instances]


@pytest.mark.parametrize(
    ("entry", "rows"),
    [
        ({"row": 7}, [7]),
        ({"where": "a > 9", "count": 2}, DATA.index[DATA.a > 9][:2].tolist()),
        ({"pick": "highest", "count": 2}, ORDER[::-1][:2]),
        ({"pick": "lowest"}, ORDER[:1]),
        ({"pick": "spread", "count": 3}, [ORDER[0], ORDER[30], ORDER[-1]]),
        ({"pick": "largest-error"}, [17]),
        ({"where": "10 <= m < 12", "count": 60}, DATA.index[linear(DATA).between(10, 12, "left")].tolist()),
    ],
)
def test_picks(entry, rows):
    assert picked(entry) == rows


def test_disagreement_picks_the_widest_gap():
    models = {"m": linear, "other": lambda rows: linear(rows) + rows["c"]}
    assert picked({"pick": "disagreement"}, models) == [DATA.c.idxmax()]


def test_random_picks_follow_the_seed():
    def rows(seed):
        return [one.row for one in build(instances=[{"pick": "random", "count": 4}], seed=seed).instances]

    assert rows(1) == rows(1) != rows(2)


def test_set_values_and_names():
    report = build(
        instances=[
            {"row": 0},
            {"row": 0, "set": {"a": 4}, "name": "changed"},
            {"values": {"a": 1, "b": 2, "c": 4}, "name": "new"},
            {"pick": "first", "count": 2, "name": "start"},
            {"where": "a >= 0"},
        ]
    )
    first = independent().iloc[0]
    assert [one.name for one in report.instances] == ["row 0", "changed", "new", "start: row 0", "start: row 1"]
    assert report.explanations[1].prediction == pytest.approx(12 - 2 * first.b + 0.5 * first.c)
    assert report.explanations[2].prediction == pytest.approx(3 - 4 + 2)


def test_values_that_leave_a_feature_out_say_so():
    report = build(model=lambda rows: linear(rows.fillna(0)), instances=[{"values": {"a": 1, "b": 2}}])
    (caveat,) = caveats(report, "missing-value")
    assert caveat.severity == "warning"
    assert "leave out c" in caveat.message


def test_ids_are_text(loans, run):
    (loans.folder / "ids.csv").write_text("id,income,amount\n007,10,100\n7,20,200\nNA,30,300\n")
    (loans.folder / "spec.yaml").write_text(
        "data: {path: ids.csv, id: id}\nmodels: {m: {callable: 'rules.py:risk'}}\ninstances: "
        "[{id: NA}, {id: 7}, {id: 007}]\n"
    )
    assert run("build", "spec.yaml", "--out", "out", "--format", "json").code == 0
    assert [(one["name"], one["row"]) for one in loans.results()["instances"]] == [("NA", 2), ("7", 1), ("007", 0)]


def test_instances_and_a_reference_from_other_files(loans, run):
    (loans.folder / "week.csv").write_text(
        "application;home;age;amount;income\nN-1;rent;40;300;50\nN-2;owner;41;500;60\n"
    )
    (loans.folder / "peers.csv").write_text("income,amount,age,home\n10,100,30,rent\n30,300,30,rent\n")
    spec = loans.spec(instances=[{"path": "week.csv"}], shapley={"reference": {"path": "peers.csv"}})
    assert run("build", spec, "--out", "out", "--format", "json").code == 0
    results = loans.results()
    assert [one["name"] for one in results["instances"]] == ["N-1", "N-2"]
    assert results["references"]["default"]["background"] == [0, 1]
    values = [part["value"] for part in results["explanations"][0]["contributions"]]
    assert values == pytest.approx([-0.004 * (50 - 20), 0.0005 * (300 - 200), 0, 0])
    assert {"week.csv", "peers.csv"} <= {one["path"] for one in results["provenance"]["inputs"]}


def test_the_stored_background_lets_another_tool_recompute_a_value():
    data = independent(400)
    report = build(data, shapley={"background": 25, "reference": {"where": "b > 3"}})
    used = data.iloc[report.references["default"].background]
    assert len(used) == 25
    assert (used.b > 3).all()
    assert not report.explanations[0].exact
    assert parts(report.explanations[0])["a"] == pytest.approx(3 * (data.a[0] - used.a.mean()))


def test_names_that_the_data_lack_all_come_at_once(loans, run):
    spec = loans.spec(
        groups={"Size": ["amont"]},
        constraints=["incme > 0"],
        instances=[{"id": "A-9999"}, {"row": 1, "set": {"home": "rnt"}}, {"row": 150}],
        shapley={"reference": {"where": "income > 1000"}},
        comparisons=[{"compare": "models", "models": ["polcy"]}],
        checks=[{"check": "caveats", "forbid": ["corelated"]}],
    )
    ran = run("plan", spec)
    assert ran.code == 2
    for expected in (
        "'amount'?",
        "'income'?",
        "no row has the id",
        "'rent'?",
        "0 to 149",
        "no rows match",
        "'policy'?",
        "'correlated'?",
    ):
        assert expected in ran.err
    assert all(line.startswith("error: spec.yaml:") for line in ran.err.splitlines())


def three_classes(rows):
    scores = np.exp(rows[["a", "b", "c"]].to_numpy() / 3)
    return pd.DataFrame(scores / scores.sum(axis=1, keepdims=True), columns=["low", "mid", "high"])


def test_each_instance_explains_its_predicted_class_unless_one_is_named():
    instances = [{"values": {"a": 9, "b": 1, "c": 1}}, {"values": {"a": 1, "b": 1, "c": 9}}]
    assert [one.output for one in build(model=three_classes, instances=instances).explanations] == ["low", "high"]
    named = build(model=three_classes, instances=instances, output={"class": "mid"}).explanations[0]
    assert named.prediction == pytest.approx(np.exp(1 / 3) / (np.exp(3) + 2 * np.exp(1 / 3)))


@pytest.mark.parametrize(
    ("model", "spec", "message"),
    [
        (three_classes, {"decision": {"cutoff": 0.5}}, "needs output.class"),
        (three_classes, {"instances": [{"where": "m > 0.5"}]}, "needs output.class"),
        (three_classes, {"output": {"class": "hihg"}}, "Did you mean 'high'"),
        (three_classes, {"output": {"class": "low"}, "decision": {"cutoff": 50}}, "between 0 and 1"),
        (linear, {"output": {"scale": "log-odds"}}, "log-odds need probabilities"),
        ({"m": linear, "other": three_classes}, {}, "one scale"),
        ({"a": linear}, {"instances": [{"where": "a > 1"}]}, "both a model and a column"),
        (linear, {"instances": [{"row": 0, "name": "x"}, {"row": 1, "name": "x"}]}, "two instances are named"),
        (
            linear,
            {"groups": {"g": ["a", "b"]}, "checks": [{"check": "contribution", "feature": "a", "max": 1}]},
            "its group 'g'",
        ),
        (linear, {"shapley": {"background": "all", "budget": 100}}, "too small"),
    ],
)
def test_what_could_be_misread_is_refused(model, spec, message):
    with pytest.raises(InputError, match=message):
        build(model=model, **spec)


def test_plan_lists_each_piece_of_work_once(loans, run):
    instances = [{"id": "A-0"}, {"row": 0, "name": "the same row"}, {"id": "A-1"}]
    ran = run("plan", loans.spec(instances=instances, comparisons=[{"compare": "features"}]))
    kinds = [line.split()[0] for line in ran.out.splitlines() if line]
    assert (ran.code, kinds.count("shapley"), kinds.count("profiles")) == (0, 2, 2)
    assert "model rows" in ran.out
    assert not (loans.folder / "build").exists()
