"""A model's headline metrics, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from methods.profiles.cases import normal
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from support import build

pytestmark = pytest.mark.usefixtures("brief_importance")


def performance(frame, model):
    return build(frame, model, target="y").to_dict()["models"][0]["performance"]["metrics"]


def test_regression_metrics():
    frame = normal(90, "aby").assign(y=lambda rows: rows["y"] + rows["a"])
    model = LinearRegression().fit(frame[["a", "b"]][:30], frame["y"][:30])
    pair = frame["y"][5:], model.predict(frame[["a", "b"]][5:])
    frame.loc[:4, "y"] = np.nan
    assert performance(frame, model) == pytest.approx(
        {
            "RMSE": metrics.root_mean_squared_error(*pair),
            "MAE": metrics.mean_absolute_error(*pair),
            "R²": metrics.r2_score(*pair),
        }
    )


@pytest.mark.parametrize("classes", [["good", "bad"], ["low", "mid", "high"], [1, 2, 3]])
def test_classification_metrics(classes):
    frame = normal(150, "aby").round()
    frame["y"] = np.array(classes)[pd.qcut((frame["y"] + frame["a"]).rank(method="first"), len(classes), labels=False)]
    model = LogisticRegression().fit(frame[["a", "b"]], frame["y"])
    shares = model.predict_proba(frame[["a", "b"]])
    scores = shares[:, 1] if len(classes) == 2 else shares
    assert performance(frame, model) == pytest.approx(
        {
            "Accuracy": model.score(frame[["a", "b"]], frame["y"]),
            "AUC": metrics.roc_auc_score(frame["y"], scores, multi_class="ovr"),
            "Brier score": metrics.brier_score_loss(frame["y"], shares),
        }
    )
