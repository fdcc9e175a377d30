import re
import subprocess
import sys
from collections import Counter

import pytest

from reportgen.runner import run as running

FITTED = {"m": {"fit": "sklearn.linear_model.LogisticRegression"}}


@pytest.fixture
def computed(run, monkeypatch):
    """Builds, and gives the names of the functions whose tasks really ran."""
    calls, real = [], running._outcome
    monkeypatch.setattr(running, "_outcome", lambda call: calls.append(call.func.__name__) or real(call))

    def call(spec, *flags, out="out"):
        calls.clear()
        ran = run("build", spec, "--out", out, "--format", "json", *flags)
        assert ran.code == 0, ran.err
        return list(calls)

    return call


def test_presentation_recomputes_nothing(loans, computed):
    assert "explain" in computed(loans.spec(models=FITTED))
    assert computed(loans.spec(models=FITTED, title="Another", report={"top": 2})) == []
    assert (loans.results()["title"], loans.results()["layout"]["top"]) == ("Another", 2)
    assert computed(loans.spec(models=FITTED, features={"age": {"label": "Age"}})) == []
    assert loans.results()["features"][2]["label"] == "Age"


def test_one_more_instance_costs_one_more_instance(loans, computed):
    keys = {
        "models": FITTED,
        "shapley": {"background": 20},
        "checks": [{"check": "monotone", "feature": "income", "direction": "decreasing"}],
        "comparisons": [
            {"compare": "population"},
            {"compare": "subsets", "by": "home"},
            {"compare": "instances"},
            {"compare": "interaction", "features": ["income", "home"]},
            {"compare": "surrogate"},
        ],
    }
    first, last = {"id": "A-0"}, {"id": "A-1"}
    assert {"fit_rule", "usual_distances", "ice_curves"} <= set(computed(loans.spec(instances=[first, last], **keys)))
    # Its fraction and its gap change the types of any table that holds all the instances.
    added = {"id": "A-2", "set": {"income": 33.5, "age": None}}
    again = computed(loans.spec(instances=[first, added, last], **keys))
    # Explained against the reference and the first instance; profiled alone and as an interaction.
    assert Counter(again) == {"explain": 2, "responses": 2, "search": 1, "own_distances": 1, "find_violations": 1, "fit": 1}
    computed("spec.yaml", "--no-cache", out="cold")
    assert loans.files() == loans.files("cold")


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"models": {"m": FITTED["m"] | {"params": {"C": 0.001}}}},
        {"models": {"m": FITTED["m"] | {"train": {"where": "age > 30"}}}},
        {"output": {"class": "good"}},
        {"output": {"class": "bad", "scale": "log-odds"}},
        {"groups": {"g": ["income", "age"]}},
        {"shapley": {"background": 20, "method": "permutation"}},
        {"shapley": {"background": 20, "reference": {"where": "age > 30"}}},
        {"decision": {"cutoff": 0.45}},
        {"profiles": {"grid": "quantile"}},
        {"constraints": ["income < age"]},
        "data",
    ],
    ids=str,
)
def test_a_warm_cache_gives_what_a_cold_one_does(loans, computed, change):
    keys = {"models": FITTED, "shapley": {"background": 20}}
    computed(loans.spec(**keys))
    before = loans.results()
    if change == "data":
        loans.data.assign(status=loans.data.status.shift(1, fill_value="bad")).to_csv("loans.csv", index=False)
    else:
        loans.spec(**keys | change)
    computed("spec.yaml")
    computed("spec.yaml", "--no-cache", out="cold")
    assert loans.files() == loans.files("cold")
    assert loans.results() | {"provenance": None} != before | {"provenance": None}


def test_a_callable_is_cached_only_when_the_spec_asks(loans, computed):
    computed(loans.spec())
    assert "explain" in computed("spec.yaml")
    computed(loans.spec(models={"m": {"callable": "rules.py:risk", "cache": True}}))
    assert computed("spec.yaml") == []
    loans.rules(base=0.3)
    assert "explain" in computed("spec.yaml")


@pytest.mark.parametrize(
    "damage", [lambda stored: stored[:-9], lambda stored: stored.replace(b"0.", b"1."), lambda _: b""]
)
def test_damaged_entries_are_recomputed(loans, computed, damage):
    computed(loans.spec(models=FITTED))
    good = loans.files()
    for entry in (loans.folder / "cache").glob("*/*"):
        entry.write_bytes(damage(entry.read_bytes()))
    assert "explain" in computed("spec.yaml")
    assert loans.files() == good


def test_an_interrupted_build_resumes(loans, run, monkeypatch):
    spec, real, done = loans.spec(models=FITTED), running._outcome, []

    def two_then_stop(call):
        if len(done) == 2:
            raise KeyboardInterrupt
        done.append(call)
        return real(call)

    with monkeypatch.context() as patch:
        patch.setattr(running, "_outcome", two_then_stop)
        assert run("build", spec, "--format", "json").code == 130
    assert re.search(r"computed, 2 from the cache", run("build", spec, "--format", "json").err)


def test_two_builds_share_a_cache(loans):
    command = [
        sys.executable,
        "-m",
        "reportgen",
        "build",
        loans.spec(models=FITTED),
        "--format",
        "json",
        "--quiet",
        "--out",
    ]
    builds = [subprocess.Popen([*command, out]) for out in ("one", "two")]
    assert [build.wait() for build in builds] == [0, 0]
    assert loans.files("one") == loans.files("two")
