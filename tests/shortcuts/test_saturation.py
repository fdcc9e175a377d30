"""A float32 probability near 1 has lost its log-odds, though the trees still know them."""

import numpy as np
import pandas as pd
import pytest
from support import build
from xgboost import XGBClassifier

DATA = pd.DataFrame({"a": [1.0, 0.0] * 50, "b": np.arange(100.0)})


@pytest.mark.parametrize(("margin", "route"), [(8, "tree walk"), (16, "model calls"), (18.5, "model calls")])
def test_log_odds_add_up_to_the_prediction_that_is_shown(margin, route):
    # One stump, whose leaves are ±2 times the learning rate.
    model = XGBClassifier(n_estimators=1, learning_rate=margin / 2, reg_lambda=0, base_score=0.5).fit(DATA, DATA["a"])
    assert model.predict(DATA[:1], output_margin=True) == pytest.approx([margin])
    (found,) = build(DATA, model, output={"scale": "log-odds"}).explanations
    assert found.route.startswith(route)
    assert found.baseline + sum(part.value for part in found.contributions) == pytest.approx(found.prediction, abs=5e-3)
