import numpy as np
import pandas as pd
import pytest
import support

import reportgen
from reportgen.methods import conditional
from reportgen.present.outline import remedy
from reportgen.review.diff import diff
from reportgen.review.effects import describe_shifts, shifts
from reportgen.review.wording import Phrasing
from reportgen.schema.explanations import Contribution

pytestmark = pytest.mark.usefixtures("brief_importance")

ENTRY = {"compare": "conditional", "budget": 120}


@pytest.fixture(autouse=True, scope="module")
def _a_smaller_score():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(conditional, "COALITIONS", 16)
        patch.setattr(conditional, "TREES", 4)
        yield


def twins(rows=120):
    """b is a copy of a, which is 1 in a quarter of the rows. So either alone tells the other."""
    a = (np.arange(rows) % 4 == 0).astype(float)
    return pd.DataFrame({"a": a, "b": a})


def only_a(rows):
    return 8 * rows["a"] + 1


def built(data=None, model=only_a, entry=None, **spec):
    return support.build(twins() if data is None else data, model, comparisons=[ENTRY | (entry or {})], **spec)


def values(report):
    return support.parts(report.comparisons[0])


def changes(old, new):
    return [change.text for change in diff(old.results, new.results) if change.section == "Comparisons"]


@pytest.fixture(scope="module")
def report():
    return built()


def test_a_copy_that_the_model_ignores_takes_half_the_credit(report):
    section = report.comparisons[0]
    assert values(report) == pytest.approx({"a": 3, "b": 3})
    assert (section.baseline, section.prediction) == pytest.approx((3, 9))
    assert support.says(section.summary, "from a", "+6.00", "+3.00", "to b", 0, "+3.00")
    assert support.says(section.summary, "error", "0.00 times")


def test_the_warnings_quote_it_and_the_page_says_what_the_margins_leave_out(report):
    section, say = report.comparisons[0], Phrasing(report.results)
    (correlated,) = support.caveats(report, "correlated")
    sentence = remedy(section, correlated, say)
    assert support.says(sentence, "from a", "+6.00", "+3.00", "to b", 0, "+3.00")
    assert remedy(section, correlated.revised(code="unrealistic-coalitions", features=[]), say) == sentence
    assert remedy(section, correlated.revised(code="interaction"), say) is None
    page = report.to_html()
    assert sentence in page
    assert "but not the bias" in page


def test_weights_move_the_baseline():
    data = twins().assign(w=lambda rows: 1 + 2 * rows["a"])
    report = reportgen.build(
        {"data": {"weight": "w"}, "instances": [{"row": 0}], "comparisons": [ENTRY]}, data=data, models={"m": only_a}
    )
    assert values(report) == pytest.approx({"a": 2, "b": 2})


def test_it_is_on_the_explained_scale():
    report = built(output={"scale": "log"})
    assert values(report) == pytest.approx(dict.fromkeys("ab", 0.75 * np.log(9) / 2))


def test_a_group_is_one_player_and_a_constant_gets_nothing():
    report = built(twins().assign(c=lambda rows: -rows["a"], d=1.0), groups={"copies": ["b", "c"]})
    assert values(report) == pytest.approx({"a": 3, "copies": 3, "d": 0})
    assert report.comparisons[0].constant == ["d"]


def test_a_derived_column_follows_its_sources():
    data = support.independent(60)
    derived = built(data, lambda rows: rows["ab"] + rows["c"], derived={"ab": "a * b"})
    inside = built(data, lambda rows: rows["a"] * rows["b"] + rows["c"])
    assert values(derived) == pytest.approx(values(inside))


def test_levels_dates_and_missing_values_all_tell_of_their_twin():
    is_one = twins()["a"] == 1
    data = pd.DataFrame(
        {
            "a": twins()["a"],
            "level": np.where(is_one, None, "known"),
            "amount": np.where(is_one, np.nan, 2.5),
            "day": pd.to_datetime(np.where(is_one, "2020-01-01", "2021-06-01")),
        }
    )
    assert values(built(data, entry={"budget": 140})) == pytest.approx(dict.fromkeys(data, 1.5))


def test_past_the_budget_orderings_are_sampled_and_still_add_up():
    report = built(twins().assign(**dict.fromkeys("cdef", lambda rows: rows["a"])), entry={"budget": 200})
    assert (report.comparisons[0].method, report.comparisons[0].repeats) == ("permutation", 20)
    assert sum(values(report).values()) == pytest.approx(6)


@pytest.mark.parametrize(
    ("data", "note"),
    [
        (twins(49), "fewer than 50 rows"),
        (twins()[["a"]], "fewer than two features"),
        (twins().assign(b=1.0), "fewer than two features"),
        (twins().assign(**dict.fromkeys("cdefgh", lambda rows: rows["a"])), "budget is too small"),
    ],
)
def test_a_note_stands_in_for_numbers(data, note):
    report = built(data)
    section = report.comparisons[0]
    assert note in section.summary
    assert (section.contributions, section.score) == ([], None)


def test_a_list_of_features_is_refused():
    with pytest.raises(reportgen.InputError, match="takes no list"):
        built(entry={"features": ["a"]})


def test_unrelated_features_gain_nothing_and_another_seed_is_no_difference():
    first, again, other = (built(support.independent(), support.linear, seed=seed) for seed in (0, 0, 1))
    assert first.comparisons[0].summary.startswith("Conditional values gain nothing here")
    assert first.comparisons[0] == again.comparisons[0]
    assert values(first) != values(other)
    assert changes(first, other) == []


def test_diff_names_a_value_that_moved(report):
    text = " ".join(changes(report, built(model=lambda rows: 8.4 * rows["a"])))
    assert "b +3.00 → +3.15" in text


def test_credit_does_not_pass_between_features_that_push_opposite_ways(report):
    def contributions(error, **by_name):
        return [Contribution(feature=name, value=x, low=x, high=x, error=error) for name, x in by_name.items()]

    def clear(error):
        paired = shifts(contributions(0, a=5, b=-4, c=1), contributions(error, a=2, b=-1.2, c=1.2), 0)
        return [shift for shift in paired if shift.is_clear]

    sentence = describe_shifts(clear(0), Phrasing(report.results))
    assert support.says(sentence, "a", "+5.00", "+2.00", "b", "−4.00", "−1.20")
    assert not support.says(sentence, "credit")
    assert not support.says(sentence, "c")
    assert clear(1.1) == []


def test_verify_recomputes_it(loans, run):
    spec = loans.spec(comparisons=[ENTRY])
    assert run("build", spec, "--out", "out", "--format", "json").code == 0
    assert run("verify", spec, "out/results.json").code == 0
    stored = loans.results()
    path = loans.folder / "out" / "results.json"
    value = repr(stored["comparisons"][0]["contributions"][0]["value"])
    path.write_text(path.read_text(encoding="utf-8").replace(value, "0.5"), encoding="utf-8")
    assert run("verify", spec, "out/results.json").code == 1
