import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import numbers_in, page_text, says

import reportgen
from reportgen.analyses import challenger as drivers
from reportgen.review.diff import diff

pytestmark = pytest.mark.usefixtures("brief_importance")

DECISION = {"cutoff": 1, "above": "Declined", "below": "Approved"}


def old(rows):
    return 1.0 * rows["a"]


def new(rows):
    return rows["a"] + 2 * rows["b"] + 0.05


def table(rows=280):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(1, 1, (rows, 2)) - [0, 1], columns=["a", "b"])
    return data.assign(w=random.lognormal(0, 0.5, rows), loss=new(data) + random.normal(0, 0.5, rows))


def compare(first=old, second=new, data=None, columns=None, **spec):
    keys = {
        "data": {"target": "loss", "weight": "w", "features": ["a", "b"], **(columns or {})},
        "decision": DECISION,
        "comparisons": [{"compare": "challenger"}],
    }
    models = {"old": first, "new": second} if second else {"old": first}
    return reportgen.build(keys | spec, data=table() if data is None else data, models=models)


def section(report):
    return report.results.comparisons[0]


def mean(rows, column):
    return np.average(rows[column], weights=rows["w"])


@pytest.fixture(scope="module")
def report():
    return compare()


def test_swaps_and_their_outcomes_match_a_direct_count(report):
    data, result = table(), section(report)
    turned, freed = data[(old(data) < 1) & (new(data) >= 1)], data[(old(data) >= 1) & (new(data) < 1)]
    assert (result.model, result.swaps.to_adverse, result.swaps.from_adverse) == ("new", len(turned), len(freed))
    assert result.swaps.share.value == pytest.approx((turned["w"].sum() + freed["w"].sum()) / data["w"].sum())
    assert result.group("to_adverse").outcome.actual.value == pytest.approx(mean(turned, "loss"))
    assert result.swap_advantage.value == pytest.approx(mean(turned, "loss") - mean(freed, "loss"))
    assert says(result.summary, "Approved becomes Declined", len(turned), "Declined becomes Approved", len(freed))
    assert [group.outcome.borne_out for group in map(result.group, ("to_adverse", "from_adverse"))] == ["new", "new"]
    assert says(result.summary, "new", "Approved becomes Declined", "new", "Declined becomes Approved")
    assert says(result.summary, "either way", "b")
    assert f"{mean(turned, 'loss'):.2f}" in page_text(report)


def test_differences_of_contributions_match_the_closed_form(report):
    data, turned = table(), section(report).drivers[0]
    shift = mean(data[(old(data) < 1) & (new(data) >= 1)], "b") - mean(data, "b")
    assert {part.feature: part.value for part in turned.contributions} == pytest.approx({"a": 0, "b": 2 * shift})
    assert turned.baselines.value == pytest.approx(0.05 + 2 * mean(data, "b"))
    assert turned.exact


def test_sampled_contributions_hold_the_exact_ones_and_another_seed_is_no_difference(report, monkeypatch):
    monkeypatch.setattr(drivers, "_EXACT_SECONDS", -1)
    sampled = compare(seed=3)
    estimate, exact = (section(each).drivers[0].contributions[1] for each in (sampled, report))
    assert not section(sampled).drivers[0].exact
    assert estimate.value != exact.value
    assert estimate.covers(exact.value)
    assert [change for change in diff(report.results, sampled.results) if change.section == "Comparisons"] == []


def test_the_adverse_side_and_the_order_of_the_models_turn_the_answer_round(report):
    swaps = section(report).swaps
    below = section(compare(decision=DECISION | {"adverse": "below"}))
    assert (below.swaps.to_adverse, below.swaps.from_adverse) == (swaps.from_adverse, swaps.to_adverse)
    assert [group.outcome.borne_out for group in section(compare(new, old)).groups] == ["old", "old", None, None]


def test_a_small_group_gets_only_its_count():
    data = table()
    report = compare(second=lambda rows: rows["a"] + 0.1)
    result = section(report)
    assert 0 < result.swaps.to_adverse == data["a"].between(0.9, 1).sum() < 30
    assert (result.group("to_adverse").outcome, result.drivers) == (None, [])
    assert "too few rows can be judged" in result.summary
    assert "too few to judge" in page_text(report)


def test_without_a_decision_or_a_target_it_explains_the_largest_differences():
    data = table()
    report = compare(decision=None, columns={"target": None, "weight": None})
    result, differences = section(report), new(data) - old(data)
    assert (result.swaps, result.judged) == (None, None)
    assert result.sizes.high_absolute == pytest.approx(differences.abs().quantile(0.95))
    assert f"at most {differences.abs().median():.2f} for half of the rows" in result.summary
    assert [each.total for each in result.drivers] == pytest.approx(
        [differences.nlargest(30).mean(), differences.nsmallest(30).mean()]
    )
    assert "new furthest above" in page_text(report)


def test_the_same_model_twice_differs_nowhere():
    report = compare(second=old, decision=None)
    assert says(section(report).summary, "the same", 280)
    assert numbers_in(section(report).summary) == ["280"]
    assert ", by feature" not in page_text(report)
    decided = section(compare(second=old))
    assert (decided.swaps.to_adverse, decided.swaps.from_adverse) == (0, 0)
    assert says(decided.summary, "none", 280)
    assert numbers_in(decided.summary) == ["280"]


def test_a_classifier_is_judged_by_its_class_and_explained_on_the_log_odds_scale():
    data = table().assign(status=lambda rows: np.where(rows["loss"] > 1, "bad", "good"))
    report = compare(
        lambda rows: expit(old(rows) - 1),
        lambda rows: expit(new(rows) - 1),
        data,
        {"target": "status"},
        output={"class": "bad", "scale": "log-odds"},
        decision=DECISION | {"cutoff": 0.5},
    )
    turned = data[(old(data) < 1) & (new(data) >= 1)].assign(bad=lambda rows: rows["status"] == "bad")
    assert section(report).groups[0].outcome.actual.value == pytest.approx(mean(turned, "bad"))
    assert section(report).drivers[0].total == pytest.approx(2 * mean(turned, "b") + 0.05)


def test_rows_used_in_training_name_no_winner():
    def fitted(**keys):
        models = {
            "line": {"fit": "sklearn.linear_model.Ridge", "params": {"alpha": 1000}, **keys},
            "steeper": {"fit": "sklearn.linear_model.Ridge", **keys},
        }
        spec = {"data": {"target": "loss", "features": ["a", "b"]}, "models": models}
        return section(reportgen.build(spec | {"comparisons": [{"compare": "challenger"}]}, data=table()))

    trained = fitted()
    assert (trained.judged.held_out, trained.judged.trained_rows) == (False, 280)
    assert says(trained.summary, "training", "cannot")
    assert [group.outcome.borne_out for group in trained.groups] == [None, None]
    held_out = fitted(holdout=0.5)
    assert (held_out.rows, held_out.judged.rows, held_out.judged.held_out) == (280, 140, True)


def test_the_check_goes_by_the_weighted_share(report):
    share = section(report).swaps.share.value
    checked = compare(checks=[{"check": "swaps", "max": limit} for limit in (0.9, share, share - 0.001)]).results
    assert [check.status for check in checked.checks] == ["passed", "passed", "failed"]
    assert ["inside the interval" in check.message for check in checked.checks] == [False, True, True]
    assert f"{share:.1%}" in checked.checks[0].message
    assert len(checked.comparisons) == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"second": None}, "needs a second model"),
        ({"decision": None, "checks": [{"check": "swaps", "max": 0.1}]}, "has no decision"),
        ({"checks": [{"check": "swaps", "max": 0.1, "models": ["old"]}]}, "needs a second model"),
        ({"checks": [{"check": "swaps", "max": 2}]}, "max"),
        ({"comparisons": [{"compare": "challenger", "sample": "late"}]}, "no samples"),
    ],
)
def test_what_cannot_be_compared_gets_a_message(keys, message):
    with pytest.raises(reportgen.InputError, match=message):
        compare(**keys)


def test_diff_counts_changed_swaps_whatever_the_tolerance(report):
    moved = compare(second=lambda rows: new(rows) + 0.2)
    changes = diff(report.results, moved.results, 10)
    assert [change.text.partition(":")[0] for change in changes if change.section == "Whole table"] == ["new"]
    assert not any(change.section == "Comparisons" for change in changes)
    counts = section(report).swaps.to_adverse, section(moved).swaps.to_adverse
    assert any(f"swaps to adverse {counts[0]} → {counts[1]}" in change.text for change in changes)


@pytest.mark.parametrize("adverse", ["above", "below"])
@pytest.mark.parametrize(("slope", "side"), [(0.3, "better"), (-0.3, "worse")])
def test_an_exchange_is_for_the_better_where_the_new_model_orders_the_swapped_rows_rightly(adverse, slope, side):
    # Both groups' outcomes lie about the cutoff too widely for either to bear a model out.
    data = table(2_000).assign(w=1.0)
    rose, fell = (old(data) < 1) & (new(data) >= 1), (old(data) >= 1) & (new(data) < 1)
    for rows, sign in ((rose, 1), (fell, -1)):
        noise = np.resize([1.0, -1.0], rows.sum()) * np.sqrt(rows.sum()) * 0.18
        data.loc[rows, "loss"] = 1 + sign * slope + noise - noise.mean()
    summary = section(compare(data=data, decision=DECISION | {"adverse": adverse})).summary
    assert f"for the {side}" in summary
