import html
import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import build, parts

import reportgen
from reportgen.planner.study import open_study
from reportgen.schema.document import load

LTV = {"ltv": "amount / price"}


@pytest.fixture
def homes():
    random = np.random.default_rng(0)
    columns = {"amount": (50, 200), "price": (200, 400), "income": (10, 90)}
    return pd.DataFrame({name: random.integers(*ends, 60) for name, ends in columns.items()})


def with_ltv(rows):
    return rows.assign(ltv=rows.amount / rows.price)


def risk(rows):
    return rows.ltv**2 - rows.income / 200


def study(frame, model=risk, **keys):
    spec = {"instances": [{"row": 0}], "derived": LTV, **keys}
    given = {} if model is None else {"m": model}
    return open_study(load(spec, list(given)), frame, given)


def as_given(data, name, **keys):
    """What a function gets in a derived column for the data's own rows."""
    seen = []
    opened = study(data, lambda rows: seen.append(rows[name]) or rows.income * 1.0, **keys)
    opened.predictions_for("m", opened.rows.data)
    return seen[-1]


@pytest.mark.parametrize("recorded", [False, True])
def test_the_report_is_that_of_a_function_that_derives_the_column_itself(recorded, homes):
    columns = with_ltv(homes)[["ltv", "income"]]
    booster = lightgbm.LGBMRegressor(n_estimators=20, min_child_samples=3, verbose=-1).fit(columns, risk(columns))
    keys = {"decision": {"cutoff": 0.05}, "instances": [{"row": 0, "set": {"amount": 190}}], "profiles": {"points": 5}}
    derived = build(with_ltv(homes) if recorded else homes, booster, derived=LTV, **keys)
    own = build(homes, lambda rows: booster.predict(with_ltv(rows)[["ltv", "income"]]), **keys)
    assert list(parts(derived.explanations[0])) == ["amount", "price", "income"]
    assert parts(derived.explanations[0]) == pytest.approx(parts(own.explanations[0]))
    pd.testing.assert_frame_equal(derived.profiles, own.profiles)
    assert derived.flips == own.flips != []
    assert (derived.explanations[0].route, derived.explanations[0].exact) == ("tree walk", True)
    assert derived.derived[0].values == {"row 0": 190 / homes.price[0]}


def test_a_linear_model_with_a_ratio_is_called_and_the_report_says_why(homes):
    columns = with_ltv(homes)[["ltv", "income"]]
    report = build(homes, LinearRegression().fit(columns, risk(columns)), derived=LTV)
    assert report.explanations[0].route == "model calls"
    assert "'amount' and 'price'" in report.models[0].notes[-1]


def test_a_column_with_one_source_keeps_the_shortcut(homes):
    columns = pd.DataFrame({"logged": np.log(homes.income), "amount": homes.amount, "income": homes.income})
    model = LinearRegression().fit(columns, 2 * columns.logged + 3 * homes.amount - homes.income)
    (explanation,) = build(homes, model, derived={"logged": "log(income)", **LTV}).explanations
    centred = columns.iloc[0] - columns.mean()
    expected = {"amount": 3 * centred.amount, "income": 2 * centred.logged - centred.income}
    assert parts(explanation) == pytest.approx(expected)
    assert "linear" in explanation.route


def test_the_log_of_the_exposure_is_0(homes):
    columns = pd.DataFrame({"log_years": np.log(homes.price), "income": homes.income / 100})
    data = homes.assign(income=columns.income)
    model = PoissonRegressor().fit(columns, homes.amount)
    opened = study(data, model, derived={"log_years": "log(price)"}, data={"exposure": "price"})
    assert opened.features == ["income"]
    assert_allclose(opened.predictions_for("m", opened.rows.data)[:, 0], model.predict(columns.assign(log_years=0)))


def test_the_exposure_may_be_derived(homes):
    models = {"m": {"fit": "sklearn.dummy.DummyRegressor"}}
    keys = {"data": {"target": "amount", "exposure": "years"}, "derived": {"years": "price / 365"}, "models": models}
    opened = study(homes, None, **keys)
    assert opened.features == ["income"]
    assert_allclose(opened.predictions_for("m", opened.rows.data), 365 * homes.amount.sum() / homes.price.sum())


def test_a_column_that_mixes_the_exposure_with_a_feature_is_warned_of(homes):
    opened = study(homes, data={"exposure": "price"}, models={"m": {"features": ["ltv", "income"]}})
    assert opened.features == ["amount", "income"]
    assert "'ltv' is computed for an exposure of 1" in opened.audited.assumptions[0].message


def test_formulas_may_use_each_other_in_any_order(homes):
    derived = {"percent": "100 * ltv", **LTV}
    assert_allclose(as_given(homes, "percent", derived=derived), 100 * homes.amount / homes.price)


@pytest.mark.parametrize(
    "record",
    [
        lambda ltv: ltv.round(2),
        lambda ltv: np.floor(ltv * 100 + 0.5) / 100,
        lambda ltv: ltv.map(lambda value: float(f"{value:.2g}")),
        lambda ltv: ltv.astype("float32").astype(float),
        lambda ltv: ltv.round(2).mask(ltv == 0.125, 0.13).mask(ltv == 0.375, 0.37),
    ],
)
def test_an_unchanged_row_gets_the_rounded_value_of_the_data(record, homes):
    homes.loc[:3, ["amount", "price"]] = [[25, 200], [75, 200], [125, 200], [7, 300]]
    data = homes.assign(ltv=record(homes.amount / homes.price))
    assert as_given(data, "ltv").tolist() == data.ltv.tolist()


def test_a_tie_that_the_data_round_both_ways_is_noted(homes):
    homes.loc[:1, ["amount", "price"]] = [[25, 200], [50, 400]]
    data = with_ltv(homes).round(2)
    data.loc[:1, "ltv"] = [0.12, 0.13]
    assert "in 1 row its last digit" in study(data).table.notes[-1]


def test_declared_levels_make_an_ordered_list_of_categories(homes):
    keys = {"derived": {"band": "if(income < 40, 'low', 'high')"}, "features": {"band": {"levels": ["low", "high"]}}}
    assert as_given(homes, "band", **keys).cat.codes.tolist() == (homes.income >= 40).astype(int).tolist()


def test_a_changed_row_is_rounded_like_the_data(homes):
    opened = study(with_ltv(homes).round(2), lambda rows: rows.ltv)
    assert opened.audited.predict(pd.DataFrame({"amount": [1], "price": [3], "income": [0]}))[0, 0] == 0.33


@pytest.mark.parametrize("spellings", [("no", "yes"), (0, 1), (False, True)])
def test_a_condition_is_spelled_as_in_the_data(spellings, homes):
    data = homes.assign(big=[spellings[big] for big in (homes.amount > 99).tolist()])
    given = as_given(data, "big", derived={"big": "amount > 99"})
    assert list(map(repr, given.tolist())) == list(map(repr, data.big.tolist()))


def test_a_derived_category_reaches_an_encoder(homes):
    columns = homes.assign(band=np.where(homes.income < 40, "low", "high"))[["band", "amount"]]
    encode = make_column_transformer((OneHotEncoder(), ["band"]), remainder="passthrough")
    model = make_pipeline(encode, LinearRegression()).fit(columns, 5 * (columns.band == "low") + homes.amount)
    report = build(homes, model, derived={"band": "if(income < 40, 'low', 'high')"})
    is_low = homes.income < 40
    assert parts(report.explanations[0])["income"] == pytest.approx(5 * (is_low[0] - is_low.mean()))


def test_fit_gets_derived_columns_but_none_made_from_the_target(homes):
    data = homes.assign(loss=7 * homes.amount / homes.price)
    models = {"m": {"fit": "sklearn.linear_model.LinearRegression"}}
    model = study(data, None, data={"target": "loss"}, derived={**LTV, "share": "loss / amount"}, models=models).audited
    assert list(model.inputs) == ["amount", "price", "income", "ltv"]
    assert_allclose(model.predict(homes.assign(price=1000))[:, 0], 7 * homes.amount / 1000, atol=1e-9)


def test_a_changed_formula_changes_the_fingerprint(homes, tmp_path):
    columns = with_ltv(homes)[["ltv"]]
    lightgbm.LGBMRegressor(n_estimators=2, verbose=-1).fit(columns, columns.ltv).booster_.save_model(tmp_path / "m.txt")
    first, again, other = (
        study(
            homes, None, models={"m": {"path": str(tmp_path / "m.txt")}}, derived={"ltv": formula}
        ).audited.fingerprint
        for formula in ("amount / price", "amount / price", "amount / price / 2")
    )
    assert first == again != other


def test_selectors_constraints_and_further_files_see_derived_columns(homes, tmp_path):
    homes.head(2).assign(amount=[10, 390], price=400).to_csv(tmp_path / "new.csv", index=False)
    instances = [
        {"path": str(tmp_path / "new.csv"), "where": "ltv > 0.9"},
        {"values": {"amount": 3, "price": 2, "income": 0}, "name": "over"},
    ]
    report = build(homes, risk, derived=LTV, instances=instances, constraints=["ltv <= 1"])
    assert report.derived[0].values == {"row 1": 0.975, "over": 1.5}
    assert [instance.broken_constraints for instance in report.instances] == [[], ["ltv <= 1"]]
    assert report.constraints[0].features == ["amount", "price"]
    profile = report.results.profiles_of["m", "over"]["price"]
    assert_allclose(profile.predictions, (3 / np.array(profile.grid)) ** 2)


def test_the_page_shows_values_and_formulas(homes):
    report = build(
        homes.assign(ltv=(100 * homes.amount / homes.price).round(1)),
        risk,
        derived={"ltv": "100 * amount / price"},
        features={"ltv": {"label": "Loan <to> value", "unit": "%"}},
        instances=[{"row": 0, "set": {"amount": 100, "price": 300}}],
    )
    text = html.unescape(re.sub("<[^>]*>", "", report.to_html()))
    assert "Loan <to> value is 33.3%, from amount and price." in text
    assert "Loan <to> value is 100 * amount / price, rounded to 1 decimal as in the data." in text


SOURCES = "'ltv' is derived from 'amount' and 'price'"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"derived": {"a": "b + 1", "b": "c + amount", "c": "a"}}, "a → b → c → a"),
        ({"derived": {"amount": "min(amount, 99)"}}, "amount → amount"),
        ({"derived": {"ltv": "amount / prize"}}, "Did you mean 'price'"),
        ({"derived": {"ltv": "1 + 1"}}, "reads no column"),
        ({"derived": {"income": "amount / 2"}}, r"contradicts the formula .*: row 0 has \d+ where it gives"),
        ({"instances": [{"row": 0, "set": {"ltv": 1}}]}, SOURCES),
        ({"instances": [{"values": {"ltv": 1}}]}, SOURCES),
        ({"groups": {"loan": ["ltv", "amount"]}}, SOURCES),
        ({"profiles": {"features": ["ltv"]}}, SOURCES),
        ({"checks": [{"check": "monotone", "feature": "ltv", "direction": "increasing"}]}, SOURCES),
        ({"features": {"ltv": {"fixed": True}}}, "changes only with its sources"),
        ({"target": "price", "models": {"m": {"features": ["ltv", "income"]}}}, "neither the target nor the id"),
    ],
)
def test_a_misused_derived_column_is_explained(keys, message, homes):
    with pytest.raises(reportgen.InputError, match=message):
        build(homes, risk, **{"derived": LTV, **keys})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("limit", "source"), [(200, "income"), (50, "d{}")], ids=["number", "depth"])
def test_derived_columns_have_limits(homes, limit, source):
    def formulas(count):
        return {"d0": "income + 1"} | {f"d{step + 1}": source.format(step) + " + 1" for step in range(count - 1)}

    last = study(homes, lambda rows: rows.income * 1.0, derived=formulas(limit)).table.frame[f"d{limit - 1}"]
    assert (last - homes.income).unique().tolist() == [1 if source == "income" else limit]
    with pytest.raises(reportgen.InputError, match=f"limit of {limit} derived"):
        study(homes, derived=formulas(limit + 1))
