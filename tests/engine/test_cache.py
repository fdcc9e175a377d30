import os
import re
import subprocess
import sys
from collections import Counter

import pytest

from reportgen.engine import runner as running
from reportgen.engine.cache import Cache

FITTED = {"m": {"fit": "sklearn.linear_model.LogisticRegression"}}


@pytest.fixture
def computed(run, monkeypatch):
    """Builds, and gives the names of the functions whose tasks really ran."""
    calls, real = [], running.outcome_json
    monkeypatch.setattr(running, "outcome_json", lambda call: calls.append(call.func.__name__) or real(call))

    def call(spec, *flags, out="out"):
        calls.clear()
        ran = run("build", spec, "--out", out, "--format", "json", *flags)
        assert ran.code == 0, ran.err
        return list(calls)

    return call


def test_presentation_recomputes_nothing(loans, computed):
    assert "explain_instances" in computed(loans.spec(models=FITTED))
    assert computed(loans.spec(models=FITTED, title="Another", report={"top": 2})) == []
    assert (loans.results()["title"], loans.results()["layout"]["top"]) == ("Another", 2)
    assert computed(loans.spec(models=FITTED, features={"age": {"label": "Age"}})) == []
    assert loans.results()["features"][2]["label"] == "Age"


def worded_keys(word, limit):
    return {
        "audit": {"conclusion": word},
        "data": {"path": "loans.csv", "id": "application", "target": "status"},
        "samples": {"old": {"where": "age > 45"}, "young": {"where": "age <= 45"}},
        "derived": {"double": "2 * amount"},
        "shapley": {"background": 10},
        "features": {
            name: {"label": f"{word} {name}", "unit": word, "missing_label": word, "reason": word}
            for name in ("income", "amount", "age", "status")
        }
        | {"double": {"label": word}},
        "models": {"m": FITTED["m"] | {"label": word}, "other": FITTED["m"] | {"params": {"C": 1e-6}}},
        "output": {"class": "bad", "label": word},
        "comparisons": [{"compare": "disparity", "by": "age", "cuts": [45], "title": word, "text": word}],
        "checks": [
            {"check": "performance", "metric": "auc", "min": limit, "max": 1},
            {"check": "drift", "from": "old", "to": "young", "max": limit},
            {"check": "swaps", "max": limit},
            {"check": "unused", "features": ["income"]},
            {"check": "caveats", "severity": "serious" if limit > 0.5 else "warning"},
        ],
    }


@pytest.mark.slow
def test_new_words_and_limits_open_no_model_and_give_the_files_of_a_cold_build(loans, run):
    assert run("build", loans.spec(**worded_keys("First", 0.01)), "--out", "out", "--format", "json").code == 1
    assert loans.results()["checks"][2]["status"] == "failed"

    word = 'é "so" \\1 <b>'
    script = "import sys, reportgen.cli\ntry: reportgen.cli.main()\nfinally: print('imported', *sys.modules)"
    arguments = ["build", loans.spec(**worded_keys(word, 0.99)), "--out", "out", "--format", "html"]
    rebuilt = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=False)
    assert not {"pandas", "sklearn"} & set(rebuilt.stdout.partition("imported")[2].split())
    results = loans.results()
    assert results["checks"][2]["status"] == "passed"
    assert (results["features"][0]["label"], results["comparisons"][0]["by_label"]) == (f"{word} income", f"{word} age")
    assert any(caveat["headline"].startswith(f"The model reads {word} income,") for caveat in results["caveats"])
    assert not re.search("First|<word", str(results))
    run("build", "spec.yaml", "--out", "cold", "--format", "html", "--no-cache")
    assert loans.files() == loans.files("cold")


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
    assert Counter(again) == {
        "explain_instances": 2,
        "predict_grids": 2,
        "search": 1,
        "find_counterfactuals": 1,
        "own_distances": 1,
        "sweep": 1,
        "fit": 1,
    }
    computed("spec.yaml", "--no-cache", out="cold")
    assert loans.files() == loans.files("cold")


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"models": {"renamed": FITTED["m"]}},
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
@pytest.mark.slow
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


def test_a_finding_is_of_the_model_under_its_present_name(loans, run):
    loans.rules(base=0.9)
    for name in ("first", "second"):
        models = {name: {"callable": "rules.py:risk", "cache": True}}
        spec = loans.spec(models=models, checks=[{"check": "caveats", "forbid": ["miscalibrated"]}])
        assert run("build", spec, "--out", "out", "--format", "json").code == 1
        assert {caveat["model"] for caveat in loans.results()["caveats"]} <= {name, None}


def test_a_callable_is_cached_only_when_the_spec_asks(loans, computed):
    computed(loans.spec())
    assert "explain_instances" in computed("spec.yaml")
    computed(loans.spec(models={"m": {"callable": "rules.py:risk", "cache": True}}))
    assert computed("spec.yaml") == []
    loans.rules(base=0.3)
    assert "explain_instances" in computed("spec.yaml")


@pytest.mark.parametrize(
    "damage", [lambda stored: stored[:-9], lambda stored: stored.replace(b"0.", b"1."), lambda _: b""]
)
def test_damaged_entries_are_recomputed(loans, computed, damage):
    computed(loans.spec(models=FITTED))
    good = loans.files()
    for entry in (loans.folder / "cache").glob("*/*"):
        entry.write_bytes(damage(entry.read_bytes()))
    assert "explain_instances" in computed("spec.yaml")
    assert loans.files() == good


def test_an_interrupted_build_resumes(loans, run, monkeypatch):
    spec, real, done = loans.spec(models=FITTED), running.outcome_json, []

    def two_then_stop(call):
        if len(done) == 2:
            raise KeyboardInterrupt
        done.append(call)
        return real(call)

    with monkeypatch.context() as patch:
        patch.setattr(running, "outcome_json", two_then_stop)
        assert run("build", spec, "--format", "json").code == 130
    assert re.search(r"computed, 2 from the cache", run("build", spec, "--format", "json").err)


@pytest.mark.slow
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


def test_the_least_recently_used_entries_go_first(loans, monkeypatch):
    monkeypatch.setenv("REPORTGEN_CACHE_SIZE", "3.2 kB")
    cache = Cache()
    for second, key in enumerate("abcde"):
        cache.put(key, b"x" * 1000)
        os.utime(cache._path(key), (second, second))
    cache.get("a")
    cache.put("larger than the bound", b"x" * 4000)
    cache.trim()
    assert [key for key in "abcde" if cache.get(key)] == ["a", "d", "e"]


def test_a_build_trims_the_cache_unless_it_added_nothing(loans, computed, monkeypatch):
    monkeypatch.setenv("REPORTGEN_CACHE_SIZE", "1MB")
    Cache().put("old", b"x" * 999_900)
    computed(loans.spec(models=FITTED, decision=None))
    assert Cache().get("old") is None
    assert 0 < sum(path.stat().st_size for path in (loans.folder / "cache").glob("*/*")) <= 10**6
    monkeypatch.setattr(Cache, "entries", lambda _: pytest.fail("an unchanged rebuild listed the cache"))
    assert computed("spec.yaml") == []


@pytest.mark.parametrize(
    ("size", "shown"), [("", "2.0 GB"), ("500mb", "500.0 MB"), (" 1.5G ", "1.5 GB"), ("1 GiB", "1.1 GB"), ("0", "0 B")]
)
def test_the_cache_command_shows_what_is_stored(loans, run, monkeypatch, size, shown):
    Cache().put("key", b"x" * 1968)  # and a seal of 32 bytes
    monkeypatch.setenv("REPORTGEN_CACHE_SIZE", size)
    assert run("cache").out == f"Folder:  {loans.folder / 'cache'}\nEntries: 1\nSize:    2.0 kB\nBound:   {shown}\n"


@pytest.mark.parametrize("size", ["1,5GB", "-1", "large"])
def test_a_bound_that_is_no_size_is_refused(loans, run, monkeypatch, size):
    monkeypatch.setenv("REPORTGEN_CACHE_SIZE", size)
    ran = run("build", loans.spec(), "--format", "json")
    assert (ran.code, "REPORTGEN_CACHE_SIZE must be a size" in ran.err) == (2, True)


@pytest.mark.parametrize("how", ["clear", "trim"])
def test_only_our_own_entries_are_removed(loans, run, monkeypatch, how):
    monkeypatch.setenv("REPORTGEN_CACHE", str(loans.folder))
    (loans.folder / "ab").mkdir()
    (loans.folder / "ab/notes.txt").write_text("mine")
    (loans.folder / "ab" / ("c" * 62)).write_text("an object of another store")
    others = set(loans.folder.rglob("*.*")) | set(loans.folder.glob("ab/*"))
    Cache().put("key", b"{}")
    assert "Entries: 1\n" in run("cache").out
    if how == "clear":
        assert "Removed 34 B" in run("cache", "--clear").out
    else:
        monkeypatch.setenv("REPORTGEN_CACHE_SIZE", "0")
        Cache().trim()
    assert {path for path in loans.folder.rglob("*") if path.is_file()} == others


@pytest.mark.parametrize("is_there", [False, True])
def test_the_cache_is_the_users_alone(loans, computed, is_there):
    folder = loans.folder / "cache"
    if is_there:
        folder.mkdir(0o755)
    computed(loans.spec(models=FITTED))
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in [folder, *folder.rglob("*")]} == {
        (True, 0o700),
        (False, 0o600),
    }


def test_another_users_entries_are_not_believed(loans, computed, monkeypatch):
    computed(loans.spec(models=FITTED))
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert "explain_instances" in computed("spec.yaml")
