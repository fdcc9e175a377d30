import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from methods.shapley.cases import COMPLETE, GAPS, SCORE, bound, found, singles
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import build
from xgboost import XGBClassifier, XGBRegressor

import reportgen
from reportgen.methods.shapley.effort import Settings
from reportgen.methods.shapley.explainer import Explainer, TableReference
from reportgen.methods.shapley.shortcuts import MarginShortcut, ModelWithShortcut, find_shortcut
from reportgen.models import structure
from reportgen.models.formats import sklearn as sklearn_format


@pytest.fixture(scope="module")
def boosted():
    return HistGradientBoostingRegressor(max_iter=5).fit(COMPLETE, SCORE)


def assert_refused(model, rows, reason):
    shortcut, note = find_shortcut(model, rows, seed=0)
    assert reason in note
    assert not isinstance(shortcut, MarginShortcut)


def thresholds_a_hair_low(nodes):
    nodes["threshold"] = np.nextafter(nodes["threshold"], -np.inf)


def missing_the_other_way(nodes):
    nodes["missing_left"] ^= True


def columns_swapped(nodes):
    nodes["column"] = nodes["column"].max() - nodes["column"]


@pytest.mark.parametrize("damage", [thresholds_a_hair_low, missing_the_other_way, columns_swapped])
def test_misread_trees_are_refused(boosted, damage, monkeypatch):
    def misread(*arguments, read=structure.read_ensemble):
        trees = read(*arguments)
        damage(trees.nodes)
        return trees

    monkeypatch.setattr(structure, "read_ensemble", misread)
    assert_refused(*bound(boosted, COMPLETE), "differed from the model")


@pytest.mark.parametrize("size", [1e-9, 1, 1e10])
def test_a_model_that_is_not_quite_its_estimator_is_refused_at_any_size(size):
    model, rows = bound(Ridge().fit(COMPLETE, SCORE * size), COMPLETE)
    assert find_shortcut(model, rows, seed=0)[1] is None
    assert_refused(replace(model, call=lambda inputs: model.call(inputs) * (1 + 1e-8)), rows, "differed")


def test_columns_traced_wrongly_are_refused(monkeypatch):
    monkeypatch.setattr(sklearn_format, "_ONE_TO_ONE", ())
    monkeypatch.setitem(sklearn_format._RULES, "StandardScaler", lambda step, sources: sources[::-1])
    model, rows = bound(make_pipeline(StandardScaler(), Ridge()).fit(COMPLETE, SCORE), COMPLETE)
    assert_refused(model, rows, "transforms each column once")


def test_a_missing_library_gives_the_install_command(boosted, monkeypatch):
    monkeypatch.setitem(sys.modules, "treelite", None)
    assert_refused(*bound(boosted, COMPLETE), "pip install treelite numba")


def test_a_function_has_no_shortcut_and_no_note():
    assert found(lambda rows: rows.debt * 2, COMPLETE)[2:] == (None, None)


def test_rows_that_the_model_refuses_are_left_out_of_the_check():
    _, _, shortcut, note = found(Ridge().fit(GAPS.fillna(0), SCORE), GAPS)
    assert (shortcut.margins.route, note) == ("linear formula", None)


WITHOUT_TREE_PACKAGES = """
import sys
sys.modules.update(numba=None, treelite=None)
from methods.shapley.cases import COMPLETE, SCORE, found
from sklearn.linear_model import Ridge
_, _, shortcut, note = found(Ridge().fit(COMPLETE, SCORE), COMPLETE)
print(shortcut.margins.route, note)
"""


@pytest.mark.slow
def test_a_linear_model_needs_neither_numba_nor_treelite():
    # A new process, since this one has imported both.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    ran = subprocess.run([sys.executable, "-c", WITHOUT_TREE_PACKAGES], env=environment, capture_output=True, text=True)
    assert ran.stdout.strip() == "linear formula None", ran.stderr


def test_a_shortcut_states_the_packages_that_it_needs(boosted):
    for estimator, packages in [(boosted, ("treelite", "numba")), (Ridge().fit(COMPLETE, SCORE), ())]:
        model, rows, shortcut, _ = found(estimator, COMPLETE)
        subject, settings = ModelWithShortcut(model, shortcut), Settings("exact", 0, "prediction", 0)
        explainer = Explainer(subject, TableReference.of(rows), singles(rows), settings)
        assert explainer.for_instance(rows[:1]).route.packages == packages


@pytest.mark.slow
def test_the_rounding_of_a_long_float32_sum_is_no_fault():
    target = 135 + SCORE
    estimator = XGBRegressor(n_estimators=8_000, max_depth=2, learning_rate=0.02, n_jobs=1).fit(COMPLETE, target)
    spec = {"instances": [{"row": 0}], "comparisons": [], "profiles": {"features": []}, "shapley": {"budget": 400}}
    table = reportgen.explain(spec, data=COMPLETE, models={"m": estimator})
    totals = table.filter(like="contribution_").sum(axis=1) + table.baseline
    errors = np.abs(totals - estimator.predict(COMPLETE))
    assert 32 * np.finfo(np.float32).eps * target.max() < errors.max() < 2e-3
    spec["instances"] = [{"row": int(errors.argmax())}]
    for shapley, route in [({"budget": 400}, "tree patterns"), ({}, "tree walk")]:
        report = reportgen.build(spec | {"shapley": shapley}, data=COMPLETE, models={"m": estimator})
        assert (report.explanations[0].route, report.explanations[0].exact) == (route, True)


DATA = pd.DataFrame({"a": [1.0, 0.0] * 50, "b": np.arange(100.0)})


@pytest.mark.parametrize(("margin", "stated"), [(8, False), (16, True), (18.5, True)])
def test_contributions_keep_the_true_margin_and_the_page_states_any_gap(margin, stated):
    # One stump, whose leaves are ±2 times the learning rate.
    model = XGBClassifier(n_estimators=1, learning_rate=margin / 2, reg_lambda=0, base_score=0.5).fit(DATA, DATA["a"])
    assert model.predict(DATA[:1], output_margin=True) == pytest.approx([margin])
    shapley = {"reference": {"where": "a == 0"}}
    report = build(DATA, model, output={"scale": "log-odds"}, shapley=shapley)
    assert [part.value for part in report.explanations[0].contributions] == pytest.approx([2 * margin, 0])
    assert (f"contributions {2 * margin:.1f} + the model’s rounding" in report.to_html()) == stated
