"""A row's prediction must not depend on the other rows of the call."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.stats import zscore
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from reportgen.core.errors import ModelError
from reportgen.models.model import check_row_by_row

NUMBERS = ["income", "age"]
REFUSAL = "changes with the other rows"


def test_a_formula_that_centres_by_the_call_is_refused(loans, load, dump):
    with pytest.raises(ModelError, match=REFUSAL) as caught:
        load(path=dump(smf.ols("loss ~ I(income - income.mean()) + age", loans).fit()), target="loss")
    assert caught.value.key == ("models", "m")
    remembering = smf.ols("loss ~ center(income) + age", loans).fit()
    assert load(remembering, target="loss").predict(loans[:1])[0, 0] == pytest.approx(remembering.fittedvalues[0])


def test_a_pipeline_of_released_code_is_tested_too(loans, load, dump):
    fitted = make_pipeline(FunctionTransformer(zscore), LinearRegression()).fit(loans[NUMBERS], loans.loss)
    with pytest.raises(ModelError, match=REFUSAL):
        load(path=dump(fitted), target="loss")


@pytest.mark.parametrize(
    "function",
    [
        lambda rows: 1e9 + rows.income.fillna(0) - rows.income.mean(),
        lambda rows: rows.income.fillna(rows.income.median()),
        lambda rows: rows.age.clip(upper=rows.age.quantile(0.95)),
        lambda rows: rows.age / len(rows),
        lambda rows: rows.age + np.arange(len(rows)),
    ],
    ids=["small beside its level", "one missing value", "only the extremes", "the count", "the position"],
)
def test_a_dependence_is_found_however_little_of_it_shows(function, loans, load):
    with pytest.raises(ModelError, match=REFUSAL):
        load(function, data=loans.assign(income=loans.income.mask(loans.index == 7)), target="loss")


def test_rounding_in_float32_is_no_dependence(load):
    def rounds_by_batch(rows):
        values = (1000 + rows.income / 1000).to_numpy(np.float32)
        return np.nextafter(values, np.float32(2000)) if len(rows) > 2 else values

    assert not load(rounds_by_batch, target="loss").classifier


def test_a_tie_that_the_size_of_the_call_breaks_is_no_dependence(loans, load):
    model = load(lambda rows: rows.age + (rows.age == loans.age[0]) * (len(rows) > 2), target="loss")
    assert model.predict(loans)[0, 0] - model.predict(loans[:1])[0, 0] == 1


def test_a_random_model_is_not_refused(loans, load):
    random = np.random.default_rng(0)
    model = load(lambda rows: rows.age + random.normal(size=len(rows)), target="loss")
    assert (model.predict(loans) != model.predict(loans)).all()


def test_an_instance_can_show_what_the_data_do_not(loans, load):
    model = load(lambda rows: rows.income.fillna(rows.income.mean()).fillna(0), target="loss")
    check_row_by_row(model, loans[:2], loans)
    instance = pd.DataFrame({"income": [np.nan], "age": [30], "region": ["east"]})
    with pytest.raises(ModelError, match=f"gets 0 in one call and {loans.income.mean():.10g} in another"):
        check_row_by_row(model, instance, loans)
