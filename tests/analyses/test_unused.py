import numpy as np
import pytest
from analyses.applicants import applicants, audit, risk
from sklearn.linear_model import LinearRegression
from support import says

pytestmark = pytest.mark.usefixtures("brief_importance")

UNUSED = {"check": "unused", "features": ["team"]}
BY_TEAM = {"compare": "disparity", "by": "team"}


def verdict(model, data=None, column="team", **spec):
    data = applicants(300, group_gap=2)[["debt", "income", "shoe", "team"]] if data is None else data
    check = audit(
        data, model, keys={"features": None}, samples=None, checks=[UNUSED | {"features": column}], **spec
    ).checks[0]
    return check.status, check.message


def test_a_function_that_ignores_it_passes_and_its_proxies_are_named():
    status, message = verdict(risk, features={"team": {"label": "Team colour"}})
    assert status == "passed"
    assert says(message, "no prediction", 300)
    assert says(message, "Team colour", "by debt")
    assert not says(message, "income")
    assert not says(message, "shoe")


def test_no_proxy_is_named_where_there_is_none():
    assert says(verdict(risk, applicants(300)[["debt", "income", "team"]])[1], "No clear proxy", "team")


def test_a_function_that_reads_it_for_a_few_rows_fails():
    status, message = verdict(lambda rows: risk(rows) + 0.01 * ((rows["team"] == "blue") & (rows["income"] > 2)))
    assert status == "failed"
    assert says(message, "team", "change")


def test_a_function_that_reads_it_for_one_row_of_many_fails():
    data = applicants(60_000)[["debt", "income", "team"]]
    assert (
        verdict(lambda rows: risk(rows) + (rows["team"] == "blue") * (rows["debt"] == data.debt[7]), data)[0]
        == "failed"
    )


def test_a_function_that_reads_one_of_many_levels_for_one_row_fails():
    data = applicants(300)[["debt", "income"]].assign(team=[f"t{row % 50}" for row in range(300)])
    assert (
        verdict(lambda rows: risk(rows) + (rows["team"] == "t3") * (rows["debt"] == data.debt[7]), data)[0] == "failed"
    )


def test_a_function_that_reads_it_only_for_a_made_up_instance_fails():
    instances = [{"values": {"debt": 99, "income": 0, "shoe": 0, "team": "blue"}}]
    assert (
        verdict(lambda rows: risk(rows) + (rows["team"] == "blue") * (rows["debt"] > 50), instances=instances)[0]
        == "failed"
    )


def test_values_that_were_not_all_tried_are_counted():
    status, message = verdict(risk, applicants(300)[["debt", "income"]].assign(team=range(300)))
    assert (status, "given 100 of the 300 values" in message) == ("passed", True)


def test_a_function_is_tried_with_a_column_that_the_report_keeps_from_it():
    def looks_for_it(rows):
        return risk(rows) + (0.1 * (rows["team"] == "blue") if "team" in rows else 0)

    def by_position(rows):
        return rows.to_numpy(dtype=float) @ [0.1, 0.2, 0.3]

    statuses = [verdict(model, comparisons=[BY_TEAM])[0] for model in (looks_for_it, by_position, risk)]
    assert statuses == ["failed", "passed", "passed"]


@pytest.mark.parametrize(
    ("columns", "column", "expected"),
    [
        (["debt", "income"], "shoe", ("passed", "It is not among the inputs.")),
        (["debt", "shoe"], "shoe", ("failed", "shoe is an input of the model.")),
        (["debt", "foot"], "shoe", ("failed", "shoe reaches the model through foot.")),
        (["debt", "foot"], "size", ("failed", "size reaches the model through foot.")),
        (["debt", "shoe"], "foot", ("passed", "It is not among the inputs.")),
    ],
)
def test_a_fitted_model_goes_by_its_inputs(columns, column, expected):
    data = applicants(100)
    model = LinearRegression().fit(data.assign(foot=2 * data["shoe"] + 1)[columns], risk(data))
    status, message = verdict(model, data, column, derived={"size": "2 * shoe", "foot": "size + 1"})
    assert (status, message[: len(expected[1])]) == expected


def test_a_function_that_reads_it_through_a_derived_column_fails():
    assert verdict(lambda rows: risk(rows) + rows["foot"], column="shoe", derived={"foot": "2 * shoe"})[0] == "failed"


def test_what_cannot_be_tried_is_not_run():
    random = np.random.default_rng(0)
    assert verdict(lambda rows: risk(rows) + random.random(len(rows)))[0] == "not run"
    assert verdict(risk, applicants(100).assign(team="blue"))[0] == "not run"
