"""A model is held to the scores that the real system recorded."""

import joblib
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit, logit
from sklearn.linear_model import LinearRegression, LogisticRegression
from support import independent, says

import reportgen
from reportgen.methods.scale import rounding_margins

RANDOM = np.random.default_rng(3)
DATA = independent(40).assign(id=[f"L-{row}" for row in range(40)], region=["north", "south", "east", "west"] * 10)
DATA.loc[[3, 9, 17, 30], "c"] = np.nan


def risk(rows):
    return expit(0.4 * rows["a"] - 0.3 * rows["b"] - 0.1 * rows["c"].fillna(5))


TRUE = risk(DATA)


def build(recorded, model=risk, output="bad", **keys):
    spec = {
        "data": {"id": "id"},
        "models": {"m": {"scores": "recorded", **keys}},
        "output": {"class": output},
        "instances": [{"row": 0}],
        "comparisons": [],
    }
    return reportgen.build(spec, data=DATA.assign(recorded=recorded), models={"m": model})


def refusal(recorded, **keys):
    with pytest.raises(reportgen.InputError) as raised:
        build(recorded, **keys)
    return str(raised.value)


@pytest.mark.parametrize(
    "recorded",
    [
        TRUE,
        TRUE.round(2),
        TRUE.round(6),
        TRUE.astype("float32"),
        TRUE.map("{:.3g}".format).astype(float),
        TRUE.round(4).astype("float32"),
        1 - (1 - TRUE).round(4),
    ],
    ids=["exact", "2 decimals", "6 decimals", "float32", "3 digits", "rounded float32", "complement"],
)
def test_a_rounded_column_matches_and_is_no_feature(recorded):
    report = build(recorded)
    (match,) = report.reconciliations
    assert match.rows == 40
    assert match.largest_difference == pytest.approx((recorded - TRUE).abs().max(), abs=1e-12)
    assert [feature.name for feature in report.features] == ["a", "b", "c", "region"]


def test_the_first_page_states_a_match_and_the_method_says_when_there_was_none():
    page = build(TRUE.round(4).mask(DATA.index >= 30)).to_html()
    assert "matches in 30 rows" in page[: page.index("</header>")]
    assert says(page, "30 of 40", "within 0.00005")
    assert "No comparison was made" not in page
    page = build(TRUE, scores=None).to_html()
    assert "No comparison was made" in page[page.index('id="method"') :]
    assert "Checked against production" not in page


@pytest.mark.parametrize("places", [2, 4, 9])
def test_one_row_that_is_two_steps_off_is_named(places):
    recorded = TRUE.round(places)
    recorded[7] = round(recorded[7] + 2 * 10.0**-places, places)
    if places == 9:
        recorded[7] += 1e-6  # single precision is always allowed for
    message = refusal(recorded)
    assert "1 of 40 rows differs" in message
    assert "id L-7: recorded" in message


def test_the_worst_rows_come_first_and_a_tolerance_lets_them_pass():
    recorded = TRUE + np.linspace(0, 0.003, 40)
    message = refusal(recorded)
    assert message.index("L-39") < message.index("L-38")
    assert "score_tolerance" in message
    assert "of 40 rows differ" in refusal(recorded, score_tolerance=0.002)
    assert build(recorded, score_tolerance=0.0031).reconciliations[0].rows == 40


@pytest.mark.parametrize(
    ("recorded", "cause"),
    [
        (1 - TRUE, "for the class 'not bad'"),
        (logit(TRUE), "as log-odds"),
        ((100 * TRUE).round(1), "as percentages"),
        (600 - 20 * logit(TRUE), "about 600 + −20 × its log-odds"),
        (TRUE**3, "rank the rows as the model does"),
        (risk(DATA.fillna(0)), "4 of the 4 rows that differ have a missing 'c', against 0 of the 36"),
        (TRUE.mask(DATA.region == "east", TRUE / 2), "10 of the 10 rows that differ have 'region' at 'east'"),
        (risk(DATA.assign(a=DATA.a.clip(upper=7))), f"have 'a' at {DATA.a[DATA.a > 7].min()} or more"),
        (TRUE.clip(lower=0.3), "all that differ have the score 0.3"),
        (TRUE.round(2).mask(TRUE > 0.9, 1.0), "all that differ have the score 1,"),
        (TRUE.mask(DATA.index.isin([1, 2, 20, 27]), TRUE / 2), "The data show no cause"),
        (TRUE.mask(DATA.index > 2, TRUE.sample(frac=1, random_state=1).to_numpy()), "The data show no cause"),
    ],
    ids=[
        "class",
        "log-odds",
        "percent",
        "points",
        "recalibrated",
        "missing",
        "level",
        "capped",
        "floor",
        "ones",
        "none",
        "shuffled",
    ],
)
def test_the_likely_cause_is_named_only_where_the_data_show_one(recorded, cause):
    assert cause in refusal(recorded)


@pytest.mark.parametrize(
    ("recorded", "keys", "message"),
    [
        (TRUE.round(), {}, "rounded too coarsely"),
        (1 - TRUE, {"score_tolerance": 1}, "score_tolerance is too wide"),
        (np.nan, {}, "is empty"),
        ("high", {}, "as numbers"),
        (TRUE, {"scores": "recordd"}, "Did you mean 'recorded'"),
        (TRUE, {"scores": None, "score_tolerance": 1}, "goes with scores"),
    ],
)
def test_a_column_that_proves_nothing_is_refused(recorded, keys, message):
    assert message in refusal(recorded, **keys)


def test_large_predictions_are_not_taken_for_logarithms():
    def price(rows):
        return 100 + 3 * rows["a"]

    assert "The data show no cause" in refusal(price(DATA) + DATA.b, model=price, output=None)


def test_prices_rounded_to_hundreds_match():
    def price(rows):
        return 31_234.5 * rows["a"] + 100_000

    assert build(price(DATA).round(-2), price, None).reconciliations[0].tolerance == pytest.approx(50, abs=0.1)
    assert "40 of 40 rows differ" in refusal(price(DATA).round(-2) + 200, model=price, output=None)


@pytest.mark.parametrize("form", ["{:.0f}", "{:.3f}", "{:.8f}", "{:.2g}", "{:.6g}", "{:.4e}", "{:.15g}", "{!r}"])
def test_margins_cover_the_rounding_and_little_more(form):
    values = RANDOM.lognormal(3, 2, 300) * RANDOM.choice([-1, 1], 300)
    written = np.array([float(form.format(value)) for value in values.tolist()])
    shares = np.abs(written - values) / rounding_margins(written)
    assert shares.max() <= 1 + 1e-9
    assert shares.max() > 0.9 or form in ("{:.8f}", "{:.15g}", "{!r}")  # those are finer than single precision


def test_a_mismatch_exits_2_and_writes_nothing(loans, run):
    loans.data.assign(pd=0.4 - 0.004 * loans.data.income + 0.0004 * loans.data.amount).to_csv("loans.csv", index=False)
    ran = run("build", loans.spec(models={"policy": {"callable": "rules.py:risk", "scores": "pd"}}), "--out", "out")
    assert (ran.code, "150 of 150 rows differ" in ran.err) == (2, True)
    assert not (loans.folder / "out").exists()


@pytest.mark.parametrize("named", [True, False], ids=["frame", "array"])
def test_init_offers_the_column_that_matches_with_its_class(loans, run, named):
    data = loans.data.drop(columns="home")
    inputs = data[["income", "amount", "age"]]
    model = LogisticRegression().fit(inputs if named else inputs.to_numpy(), data.income < 40)
    model.classes_ = np.array(["bad", "good"])
    joblib.dump(model, "m.joblib")
    recorded = expit(-(inputs @ model.coef_[0] + model.intercept_))
    data.assign(prod_score=recorded.round(5)).to_csv("loans.csv", index=False)
    assert run("init", "loans.csv", "--model", "m.joblib", "--target", "status").code == 0
    spec = yaml.safe_load((loans.folder / "report.yaml").read_text())
    assert (spec["models"]["m"]["scores"], spec["output"]["class"]) == ("prod_score", "bad")


def test_init_offers_no_column_that_only_comes_close(loans, run):
    model = LinearRegression().fit(loans.data[["income"]], loans.data.amount)
    joblib.dump(model, "m.joblib")
    pd.DataFrame({"income": loans.data.income, "score": model.predict(loans.data[["income"]]) + 0.01}).to_csv(
        "loans.csv", index=False
    )
    assert run("init", "loans.csv", "--model", "m.joblib").code == 0
    assert "scores" not in yaml.safe_load((loans.folder / "report.yaml").read_text())["models"]["m"]
