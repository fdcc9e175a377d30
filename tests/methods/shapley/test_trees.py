import cloudpickle
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMClassifier, LGBMRegressor
from methods.shapley.cases import (
    COMPLETE,
    DATA,
    GAPS,
    POSITIVE,
    SCORE,
    THREE,
    TWO,
    assert_exact,
    assert_exact_everywhere,
    found,
    random_contrast,
    singles,
    solution,
)
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from xgboost import XGBClassifier, XGBRegressor

from reportgen.methods.scale import MAX_LOG_ODDS
from reportgen.methods.shapley.game import RowContrast
from reportgen.methods.shapley.shortcuts import Shortcut

FEW = {"n_estimators": 6, "random_state": 0}
HIST = {"max_iter": 6, "min_samples_leaf": 5, "random_state": 0}
XGB = {**FEW, "n_jobs": 1, "enable_categorical": True}
LGB = {**FEW, "n_jobs": 1, "verbose": -1, "min_child_samples": 5, "min_data_per_group": 5, "cat_smooth": 1}
CODES = GAPS.assign(home=DATA.home.cat.codes * 3 + 3)

MODELS = {
    "tree": (tree.DecisionTreeRegressor(random_state=0), GAPS, SCORE),
    "tree, pure leaves": (tree.DecisionTreeClassifier(random_state=0), GAPS, TWO),
    "extra tree, three classes": (tree.ExtraTreeClassifier(random_state=0), COMPLETE, THREE),
    "forest": (ensemble.RandomForestRegressor(**FEW), GAPS, SCORE),
    "forest, huge target": (ensemble.RandomForestRegressor(**FEW), GAPS, SCORE * 1e10),
    "forest, two classes": (ensemble.RandomForestClassifier(**FEW, class_weight={0: 1, 1: 3}), GAPS, TWO),
    "extra trees, three classes": (ensemble.ExtraTreesClassifier(**FEW), GAPS, THREE),
    "boosting": (ensemble.GradientBoostingRegressor(**FEW, loss="huber"), COMPLETE, SCORE),
    "boosting, three classes": (ensemble.GradientBoostingClassifier(**FEW), COMPLETE, THREE),
    "boosting, exponential loss": (ensemble.GradientBoostingClassifier(**FEW, loss="exponential"), COMPLETE, TWO),
    "boosting, stopped early": (
        ensemble.GradientBoostingClassifier(n_iter_no_change=1, learning_rate=0.5, random_state=0),
        COMPLETE,
        TWO,
    ),
    "histogram": (ensemble.HistGradientBoostingRegressor(**HIST), GAPS, SCORE),
    "histogram, gamma": (ensemble.HistGradientBoostingRegressor(**HIST, loss="gamma"), GAPS, POSITIVE),
    "histogram, text categories": (ensemble.HistGradientBoostingClassifier(**HIST), DATA, THREE),
    "histogram, coded categories": (
        ensemble.HistGradientBoostingClassifier(**HIST, categorical_features=["home"]),
        CODES,
        TWO,
    ),
    "xgboost, categories": (XGBClassifier(**XGB, max_cat_to_onehot=1), DATA, TWO),
    "xgboost, three classes": (XGBClassifier(**XGB), DATA, THREE),
    "xgboost, vector leaves": (XGBClassifier(**XGB, multi_strategy="multi_output_tree"), GAPS, THREE),
    "xgboost, poisson": (XGBRegressor(**XGB, objective="count:poisson"), GAPS, POSITIVE),
    "xgboost, dart": (XGBRegressor(**XGB, booster="dart", rate_drop=0.5), GAPS, SCORE),
    "xgboost, forest": (xgboost.XGBRFRegressor(**XGB), GAPS, SCORE),
    "xgboost, 0 for missing": (XGBRegressor(**XGB, missing=0), GAPS, SCORE),
    "lightgbm, categories": (LGBMClassifier(**LGB), DATA, TWO),
    "lightgbm, three classes": (LGBMClassifier(**LGB), DATA, THREE),
    "lightgbm, one against the rest": (LGBMClassifier(**LGB, objective="multiclassova"), GAPS, THREE),
    "lightgbm, steeper sigmoid": (LGBMClassifier(**LGB, sigmoid=2.5), GAPS, TWO),
    "lightgbm, tweedie": (LGBMRegressor(**LGB, objective="tweedie"), DATA, POSITIVE),
    "lightgbm, square root": (LGBMRegressor(**LGB, reg_sqrt=True), GAPS, SCORE),
    "lightgbm, tiny target": (LGBMRegressor(**LGB), GAPS, SCORE * 1e-9),
    "lightgbm, forest": (LGBMClassifier(**LGB, boosting_type="rf", subsample=0.5, subsample_freq=1), GAPS, TWO),
}


def fitted(name):
    estimator, frame, target = MODELS[name]
    return clone(estimator).fit(frame, target), frame


@pytest.mark.parametrize("name", MODELS)
def test_the_walk_equals_the_plain_exact_engine(name):
    assert_exact_everywhere(*fitted(name), "tree walk")


def test_early_stopped_wrappers_and_boosters_use_the_best_round():
    train, held = (DATA[:200], TWO[:200]), [(DATA[200:], TWO[200:])]
    xgb = XGBClassifier(**XGB | {"n_estimators": 50}, early_stopping_rounds=3, learning_rate=0.8)
    xgb.fit(*train, eval_set=held, verbose=False)
    assert xgb.best_iteration + 1 < xgb.get_booster().num_boosted_rounds()
    lgb = lightgbm.train(
        {"objective": "binary", "verbose": -1, "num_threads": 1, "learning_rate": 0.8},
        lightgbm.Dataset(*train),
        valid_sets=[lightgbm.Dataset(*held[0])],
        callbacks=[lightgbm.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    assert lgb.best_iteration < lgb.current_iteration()
    for estimator in (xgb, xgb.get_booster(), lgb):
        assert_exact_everywhere(estimator, DATA, "tree walk")


@pytest.mark.parametrize("name", ["histogram, text categories", "xgboost, categories", "lightgbm, categories"])
def test_levels_may_be_reordered_absent_or_unseen(name):
    homes = DATA.home.cat.rename_categories({"kin": "boat"}).cat.reorder_categories(["rent", "own", "other", "boat"])
    estimator, _ = fitted(name)
    if name.startswith("xgboost"):  # which refuses a level that it has not seen
        homes = homes.cat.remove_categories("boat")
    assert_exact_everywhere(estimator, DATA.assign(home=homes), "tree walk")


@pytest.mark.parametrize("library", ["forest", "histogram", "xgboost", "lightgbm"])
def test_an_instance_on_a_split_or_a_float32_step_from_it(library):
    frame = pd.DataFrame({"a": np.repeat([0.1, 0.7], 30), "b": np.tile([0.0, 1.0], 30)})
    estimator = {
        "forest": ensemble.RandomForestRegressor(**FEW),
        "histogram": ensemble.HistGradientBoostingRegressor(**HIST),
        "xgboost": XGBRegressor(**XGB),
        "lightgbm": LGBMRegressor(**LGB),
    }[library].fit(frame, frame.a * (1 + frame.b))
    model, rows, shortcut, _ = found(estimator, frame)
    split = 0.7 if library == "xgboost" else (0.1 + 0.7) / 2
    steps = [float(np.nextafter(np.float32(split), np.float32(end))) for end in (0, split, 1)]
    instances = pd.DataFrame({"a": [split, np.nextafter(split, 1), *steps], "b": 1.0})
    assert len(np.unique(model.predict(instances))) == 2
    for place in range(len(instances)):
        assert_exact(model, shortcut, RowContrast.of(instances.iloc[[place]], rows[28:32], singles(rows)))


@pytest.mark.parametrize(
    ("estimator", "frame", "reason"),
    [
        (LGBMRegressor(**LGB, zero_as_missing=True), GAPS, "zero as missing"),
        (LGBMRegressor(**LGB, linear_tree=True), GAPS, "leaves are linear models"),
        (XGBRegressor(**XGB, booster="gblinear"), COMPLETE, "linear booster"),
        (ensemble.GradientBoostingRegressor(**FEW, init=LinearRegression()), COMPLETE, "failed on this model"),
    ],
)
def test_a_model_that_treelite_misreads_falls_back_and_says_why(estimator, frame, reason):
    _, _, shortcut, note = found(estimator.fit(frame, SCORE), frame)
    assert type(shortcut) is Shortcut
    assert reason in note


def test_trees_without_a_split_give_zeros():
    model, rows, shortcut, _ = found(LGBMClassifier(**LGB | {"min_child_samples": 1000}).fit(GAPS, TWO), GAPS)
    for scale in ("prediction", "log-odds"):
        assert not assert_exact(model, shortcut, random_contrast(rows, 0), scale).values.any()


def test_the_product_of_three_of_six_features_gives_thirds_and_exact_zeros():
    corners = pd.DataFrame(np.indices([2] * 6).reshape(6, -1).T * 1.0, columns=list("abcdef"))
    estimator = tree.ExtraTreeRegressor(max_features=1, random_state=1).fit(
        corners, corners.a * corners.b * corners.c * 0.3
    )
    assert set(estimator.tree_.feature) & {3, 4, 5}, "it must split on a feature that does not matter"
    _, rows, shortcut, _ = found(estimator, corners)
    values = solution(shortcut, RowContrast.of(rows[-1:], rows[:1], singles(rows)), "prediction").values.ravel()
    np.testing.assert_allclose(values, [0.1, 0.1, 0.1, 0, 0, 0], rtol=1e-14, atol=0)


def test_log_odds_are_clipped_where_only_a_mixed_row_reaches_the_bound():
    corners = pd.DataFrame({"a": [0.0, 0, 1, 1] * 20, "b": [0.0, 1, 0, 1] * 20})
    estimator = ensemble.GradientBoostingClassifier(n_estimators=1, learning_rate=15, init="zero")
    estimator.fit(corners, np.where(corners.a > corners.b, 1, np.arange(80) // 4 % 2))
    assert (np.abs(estimator.decision_function(corners[:4])) > MAX_LOG_ODDS).tolist() == [False, False, True, False]
    model, rows, shortcut, _ = found(estimator, corners)
    assert assert_exact(model, shortcut, RowContrast.of(rows[3:4], rows[:2], singles(rows)), "log-odds").clipped
    assert not assert_exact(model, shortcut, RowContrast.of(rows[1:2], rows[:1], singles(rows)), "log-odds").clipped


def test_a_tree_thousands_of_levels_deep():
    frame = pd.DataFrame({"a": np.arange(2500.0), "b": np.arange(2500.0)[::-1]})
    estimator = tree.DecisionTreeClassifier(random_state=0).fit(frame, np.arange(2500) % 2)
    assert estimator.get_depth() > 2000
    model, rows, shortcut, _ = found(estimator, frame)
    assert_exact(model, shortcut, RowContrast.of(rows[1200:1201], rows, singles(rows)))


def test_many_players_are_exact_on_the_margin_and_on_probabilities_only_if_few_can_matter():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 40))).add_prefix("x")
    target = frame.sum(axis=1) > 0
    model, rows, shortcut, _ = found(LGBMClassifier(**LGB | {"n_estimators": 30}).fit(frame, target), frame)
    contrast = RowContrast.of(rows[:1], rows[1:9], singles(rows))
    assert shortcut.offer(contrast, "prediction") is None
    margins = model.estimator.predict(frame[:9], raw_score=True)
    totals = solution(shortcut, contrast, "log-odds").values[:, :, 1].sum(axis=1)
    np.testing.assert_allclose(totals, margins[0] - margins[1:], atol=1e-12)

    model, rows, shortcut, _ = found(LGBMClassifier(**LGB, num_leaves=3).fit(frame, target), frame)
    read = frame.columns[model.estimator.feature_importance() > 0]
    grouped = RowContrast.of(rows[:1], rows[1:9], singles(read) | {"rest": tuple(frame.columns.difference(read))})
    values = solution(shortcut, contrast, "prediction").values[:, frame.columns.get_indexer(read)]
    np.testing.assert_allclose(values, assert_exact(model, shortcut, grouped).values[:, :-1], atol=1e-14)


@pytest.mark.parametrize("scale", ["prediction", "log-odds"])
def test_a_row_gets_the_same_values_in_any_background_and_after_pickling(scale):
    _, rows, shortcut, _ = found(*fitted("lightgbm, categories"))
    many = rows.iloc[np.arange(4500) % len(rows)]
    together = solution(shortcut, RowContrast.of(rows[:1], many, singles(rows)), scale).values
    copy = cloudpickle.loads(cloudpickle.dumps(shortcut))
    np.testing.assert_array_equal(solution(copy, RowContrast.of(rows[:1], many, singles(rows)), scale).values, together)
    alone = solution(shortcut, RowContrast.of(rows[:1], many[-3:], singles(rows)), scale).values
    np.testing.assert_allclose(alone, together[-3:], rtol=0, atol=1e-15)


def test_a_player_that_the_model_does_not_take_gets_zero():
    model, _, shortcut, _ = found(*fitted("forest, two classes"))
    rows = DATA[DATA.columns[::-1]]
    assert not assert_exact(model, shortcut, random_contrast(rows, 0), "log-odds").values[:, :2].any()
