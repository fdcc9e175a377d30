import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from reportgen.core.errors import InputError

NUMBERS = ["income", "age"]
ALL = [*NUMBERS, "region"]


def encoded(estimator, column="region"):
    encoder = OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(make_column_transformer((encoder, [column]), (StandardScaler(), NUMBERS)), estimator)


def test_a_search_over_a_calibrated_pipeline_is_explained_whole(loans, load, dump, tmp_path):
    grid = {"calibratedclassifiercv__estimator__C": [0.1, 1]}
    search = GridSearchCV(encoded(CalibratedClassifierCV(LinearSVC(), cv=2)), grid, cv=2, scoring="roc_auc")
    search.fit(loans[ALL], loans.status)
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(search))
    skops.io.dump(search, tmp_path / "m.skops")
    for name in (dump(search), "m.pkl", "m.skops"):
        model = load(path=name)
        assert (model.columns, model.outputs) == (tuple(ALL), ("bad", "good"))
        assert model.known_levels == {"region": {"east", "north", "west"}}
        assert "scikit-learn" in model.packages
        assert_allclose(model.predict(loans), search.predict_proba(loans[ALL]))


def test_skops_loads_forests_and_refuses_unknown_types(loans, load, tmp_path):
    forest = RandomForestClassifier(3).fit(loans[NUMBERS], loans.status)
    skops.io.dump(forest, tmp_path / "m.skops")
    assert_allclose(load(path="m.skops").predict(loans), forest.predict_proba(loans[NUMBERS]))
    skops.io.dump(make_pipeline(FunctionTransformer(pickle.loads), forest), tmp_path / "m.skops")
    with pytest.raises(InputError, match=r"not known to be safe: _pickle\.loads"):
        load(path="m.skops")


@pytest.mark.parametrize("order", [NUMBERS, NUMBERS[::-1]])
def test_columns_go_by_name(order, loans, load):
    fitted = LinearRegression().fit(loans[order], loans.loss)
    shouted = loans.rename(columns={"income": "INCOME"})
    model = load(fitted, data=shouted, target="loss")
    assert_allclose(model.predict(shouted)[:, 0], fitted.predict(loans[order]))
    assert load(fitted, target="loss", features=NUMBERS).columns == tuple(order)


def test_a_model_fitted_on_arrays_takes_the_listed_columns(loans, load):
    array = loans[["age", "income"]].to_numpy()
    fitted = LinearRegression().fit(array, loans.loss)
    assert_allclose(load(fitted, features=["age", "income"]).predict(loans)[:, 0], fitted.predict(array))
    with pytest.raises(InputError, match=r"takes 2 columns.*models\.m\.features"):
        load(fitted)


def test_text_for_a_numeric_input_needs_its_codes(loans, load):
    coded = loans[ALL].assign(region=loans.region.map({"west": 0, "east": 1, "north": 2}))
    fitted = LinearRegression().fit(coded, loans.loss)
    with pytest.raises(InputError, match=r"features\.region\.levels"):
        load(fitted)
    model = load(fitted, levels={"region": ["west", "east", "north"]})
    assert_allclose(model.predict(loans)[:, 0], fitted.predict(coded))


YES = np.arange(240) % 3 == 0
DAYS = pd.Series(pd.to_datetime(np.where(YES, "2026-01-05", "2026-02-01")))


@pytest.mark.parametrize(
    ("trained", "held"),
    [
        (YES, np.where(YES, "yes", "no")),
        (np.where(YES, "TRUE", "FALSE"), YES),
        (np.where(YES, "1", "2"), np.where(YES, 1, 2)),
        (DAYS.dt.strftime("%Y-%m-%d"), DAYS),
    ],
)
def test_levels_are_given_as_spelled_in_training(trained, held, loans, load):
    training = loans[NUMBERS].assign(flag=trained)
    fitted = encoded(LinearRegression(), "flag").fit(training, loans.loss + 500 * YES)
    data = loans.assign(flag=held)
    assert_allclose(load(fitted, data=data).predict(data)[:, 0], fitted.predict(training))


def test_an_encoder_trained_on_none_is_given_none(loans, load):
    training = loans[ALL].assign(region=pd.Series(np.where(YES, None, loans.region), dtype=object))
    fitted = encoded(LinearRegression()).fit(training, loans.loss + 500 * YES)
    data = loans.assign(region=loans.region.mask(YES))
    assert_allclose(load(fitted, data=data).predict(data)[:, 0], fitted.predict(training))


def test_dates_that_match_no_trained_level_are_refused(loans, load):
    training = loans[NUMBERS].assign(day=DAYS.dt.strftime("%d/%m/%Y"))
    fitted = encoded(LinearRegression(), "day").fit(training, loans.loss)
    with pytest.raises(InputError, match=r"features\.day\.type"):
        load(fitted, data=loans.assign(day=DAYS))


def test_histogram_boosting_takes_its_native_categories(loans, load):
    training = loans[ALL].astype({"region": "category"})
    fitted = HistGradientBoostingClassifier(max_iter=5).fit(training, loans.status)
    west = loans[loans.region == "west"]
    model = load(fitted, data=west)
    assert_allclose(model.predict(west), fitted.predict_proba(training.loc[west.index]))
    assert model.known_levels["region"] == {"east", "north", "west"}


@pytest.mark.parametrize("names", [["low", "mid", "high"], [1, 2, 3]])
def test_classes_go_by_label(names, loans, load):
    data = loans.assign(grade=loans.grade.map(dict(zip(["low", "mid", "high"], names, strict=True))))
    fitted = DecisionTreeClassifier().fit(data[NUMBERS], data.grade)
    model = load(fitted, data=data, target="grade")
    assert [model.outputs[i] for i in model.predict(data).argmax(axis=1)] == list(map(str, data.grade))


def test_codes_take_the_targets_labels_unless_the_data_contradicts_them(loans, load):
    assert load(LogisticRegression().fit(loans[NUMBERS], 1 * (loans.status == "good"))).outputs == ("bad", "good")
    inverted = LogisticRegression().fit(loans[NUMBERS], loans.status == "bad")
    with pytest.raises(InputError, match=r"\[good, bad\].*models\.m\.classes"):
        load(inverted)
    assert load(inverted, classes=["good", "bad"]).outputs == ("good", "bad")
    assert load(inverted, data=loans.assign(status=np.where(YES, "Yes", "No"))).outputs == ("No", "Yes")


def test_classes_may_not_reorder_recorded_labels(loans, load):
    with pytest.raises(InputError, match="order bad, good"):
        load(LogisticRegression().fit(loans[NUMBERS], loans.status), classes=["good", "bad"])


def test_a_decision_function_is_named_a_score(loans, load):
    fitted = LinearSVC().fit(loans[NUMBERS], loans.status)
    model = load(fitted)
    score = fitted.decision_function(loans[NUMBERS])
    assert model.classifier and not model.probabilities
    assert_allclose(model.predict(loans), np.column_stack([-score, score]))


def test_the_target_is_refused_as_a_feature_unless_the_pipeline_drops_it(loans, load):
    with pytest.raises(InputError, match="target column 'loss'"):
        load(LinearRegression().fit(loans[["age", "loss"]], loans.loss), target="loss")
    fitted = encoded(LinearRegression()).fit(loans, loans.loss)
    model = load(fitted, target="loss")
    assert "loss" not in model.columns
    assert_allclose(model.predict(loans)[:, 0], fitted.predict(loans))


def test_one_thread_is_set_without_changing_the_users_object(loans, load):
    fitted = encoded(RandomForestClassifier(3, n_jobs=2)).fit(loans[ALL], loans.status)
    assert (load(fitted).estimator[-1].n_jobs, fitted[-1].n_jobs) == (1, 2)


def test_both_versions_of_scikit_learn_are_named(loans, load, dump, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.0.2")
        name = dump(LinearRegression().fit(loans[NUMBERS], loans.loss))
    assert load(path=name).version_mismatches == {"scikit-learn": ("1.0.2", sklearn.__version__)}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x, y: LinearRegression(), "not been fitted"),
        (lambda x, y: {"model": 1}, "dict with no predict method"),
        (lambda x, y: LinearRegression().fit(x, x), "predicts 2 values"),
        (lambda x, y: VotingClassifier([("a", LinearSVC())]).fit(x, y), "only labels"),
        (lambda x, y: LinearSVC().fit(x.rename(columns={"income": "incme"}), y), "Did you mean 'income'"),
    ],
)
def test_unusable_objects_are_refused(make, message, loans, load, dump):
    with pytest.raises(InputError, match=message) as caught:
        load(path=dump(make(loans[NUMBERS], loans.status)))
    assert caught.value.key[:2] == ("models", "m")
