"""A float32 probability near 1 has lost its log-odds, though the trees still know them."""

import numpy as np
import pandas as pd
import pytest
from support import build
from xgboost import XGBClassifier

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
