"""Scores are held against the labels that the model itself predicts."""

import catboost
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from onnx_support import to_onnx
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import LocalOutlierFactor
from sklearn.svm import SVC, NuSVC, OneClassSVM

from reportgen.core.errors import InputError

NUMBERS = ["income", "age"]
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # scikit-learn is retiring SVC's own probabilities


@pytest.fixture
def array(loans):
    return loans[NUMBERS].to_numpy(np.float32)


@pytest.fixture
def load_onnx(load, array, tmp_path):
    def run(fitted, **keys):
        proto = to_onnx(fitted, array[:1], target_opset={"": 18, "ai.onnx.ml": 3})
        (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
        return load(path="m.onnx", features=NUMBERS, **keys)

    return run


@pytest.mark.parametrize(
    "estimator", [SVC(), SVC(C=1e-4), NuSVC(), SVC(kernel="linear", C=0.01), SGDClassifier(random_state=0)], ids=repr
)
def test_two_scores_from_onnx_have_the_sign_of_the_pickle(estimator, loans, array, load_onnx):
    fitted = estimator.fit(array, loans.status)
    score = fitted.decision_function(array)
    model = load_onnx(fitted)
    assert model.outputs == ("bad", "good")
    assert_allclose(model.predict(loans), np.column_stack([-score, score]), atol=1e-3 * np.abs(score).max())


def test_three_classes_from_onnx_are_scored_one_against_the_rest(loans, array, load_onnx):
    fitted = SVC().fit(array, loans.grade)
    assert_allclose(load_onnx(fitted, target="grade").predict(loans), fitted.decision_function(array), atol=1e-3)
    with pytest.raises(InputError, match="pairs of classes"):
        load_onnx(SVC(decision_function_shape="ovo").fit(array, loans.grade), target="grade")


@pytest.mark.parametrize(
    "estimator",
    [
        KMeans(2),
        GaussianMixture(2),
        IsolationForest(n_estimators=1, max_samples=8),
        OneClassSVM(),
        LocalOutlierFactor(novelty=True),
    ],
    ids=repr,
)
def test_clusters_and_outliers_from_onnx_are_refused(estimator, array, load_onnx):
    with pytest.raises(InputError, match="cluster or outlier"):
        load_onnx(estimator.fit(array))


def test_several_labels_are_not_taken_for_classes(loans, array, load, load_onnx):
    labels = np.column_stack([loans.status == "bad", loans.age > 40]).astype(int)
    one_vs_rest = OneVsRestClassifier(LogisticRegression()).fit(array, labels)
    boosted = xgboost.XGBClassifier(n_estimators=2, n_jobs=1).fit(array, labels)
    cat = catboost.CatBoostClassifier(2, loss_function="MultiLogloss", verbose=0, allow_writing_files=False)
    for fitted in (one_vs_rest, RidgeClassifier().fit(array, labels), boosted.get_booster(), cat.fit(array, labels)):
        with pytest.raises(InputError, match="several labels"):
            load(fitted, features=NUMBERS, target=None)
    with pytest.raises(InputError, match="several labels"):
        load_onnx(one_vs_rest, target=None)


class Rotated(LogisticRegression):
    def predict_proba(self, rows):
        return np.roll(super().predict_proba(rows), 1, axis=1)


@pytest.mark.parametrize("target", ["status", "grade"])
def test_probabilities_in_another_order_than_the_classes_are_refused(target, loans, load):
    with pytest.raises(InputError, match="do not have higher scores"):
        load(Rotated(max_iter=500).fit(loans[NUMBERS], loans[target]), target=target)


@pytest.mark.parametrize("threshold", [0.0001, 0.1, 0.95])
def test_a_tuned_threshold_is_no_disagreement(threshold, loans, load):
    fitted = FixedThresholdClassifier(LogisticRegression(), threshold=threshold).fit(loans[NUMBERS], loans.status)
    model = load(fitted)
    assert_allclose(model.predict(loans), fitted.predict_proba(loans[NUMBERS]))
    assert model.assumptions == ()


@pytest.mark.parametrize("target", ["status", "grade"])
def test_platt_probabilities_may_differ_from_the_labels(target, loans, array, load, load_onnx):
    fitted = SVC(probability=True, class_weight="balanced", random_state=0).fit(array, loans[target])
    for model in (load(fitted, features=NUMBERS, target=target), load_onnx(fitted, target=target)):
        assert_allclose(model.predict(loans), fitted.predict_proba(array), atol=1e-3)
        assert model.assumptions == ()


def test_platt_probabilities_that_oppose_the_labels_are_a_warning(loans, array, load):
    fitted = SVC(probability=True, random_state=0).fit(array, loans.status)
    fitted._probA = -fitted._probA  # as cross-validation gives on a few noisy rows
    (assumption,) = load(fitted, features=NUMBERS).assumptions
    assert "do not account for its labels" in assumption.message
