"""Where a model can be read in two ways, it gives its library's own prediction or the build stops."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

import reportgen

X = ["shop", "size"]
Y = {"target": "y"}
LGB = {"n_estimators": 20, "n_jobs": 1, "verbose": -1, "min_data_per_group": 2, "min_child_samples": 2}
CAT = {"iterations": 8, "thread_count": 1, "verbose": 0, "allow_writing_files": False}


def shops(codes, rows=300):
    random = np.random.default_rng(0)
    place = random.integers(0, len(codes), rows)
    frame = pd.DataFrame({"shop": np.array(codes)[place], "size": random.uniform(1, 2, rows).round(2)})
    return frame.assign(y=10 * (place % 2) + frame["size"])


def behind(encoder):
    front = make_column_transformer((encoder, ["shop"]), remainder="passthrough")
    return lambda data: make_pipeline(front, LinearRegression()).fit(data[X], data.y)


TAKING_CODES = {
    "lightgbm": lambda data: lightgbm.LGBMRegressor(**LGB).fit(data[X], data.y, categorical_feature=["shop"]),
    "lightgbm pipeline": lambda data: make_pipeline(TAKING_CODES["lightgbm"](data)),
    "catboost": lambda data: catboost.CatBoostRegressor(**CAT, cat_features=["shop"]).fit(data[X], data.y),
    "one-hot": behind(OneHotEncoder()),
    "ordinal": behind(OrdinalEncoder()),
    "target": behind(TargetEncoder()),
    "statsmodels": lambda data: smf.ols("y ~ C(shop) + size", data).fit(),
}


@pytest.mark.parametrize("name", TAKING_CODES)
def test_numbers_that_a_model_takes_as_levels_are_a_category(name, study):
    data = shops(range(7, 211, 7))
    fitted = TAKING_CODES[name](data)
    opened = study(data, fitted, data=Y)
    assert opened.kinds == {"shop": "categorical", "size": "numeric"}
    np.testing.assert_allclose(opened.predictions("m")[:, 0], fitted.predict(data[X]))
    assert study(data, fitted, data=Y, features={"shop": {"type": "numeric"}}).kinds["shop"] == "whole"


def test_only_the_codes_are_tried():
    data = shops(range(7, 211, 7))
    spec = {"data": Y, "instances": [{"where": "shop < 10"}], "decision": {"cutoff": 5, "adverse": "below"}}
    spec["comparisons"] = [{"compare": "ale"}, {"compare": "surrogate"}]
    results = reportgen.build(spec, data=data, models={"m": TAKING_CODES["lightgbm"](data)}).results
    (profile,) = (profile for profile in results.profiles if profile.feature == "shop")
    assert profile.grid == list(range(7, 211, 7))
    proposed = [flip.value for flip in results.flips if flip.feature == "shop"]
    proposed += [found.changes["shop"] for found in results.counterfactuals]
    assert proposed
    assert all(code % 14 == 0 for code in proposed)
