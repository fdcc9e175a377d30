"""The verdict's line, and the sentences beside it, claim no more than was looked for."""

import pytest
from support import build, caveats, independent, linear

from reportgen.review.caveats import TITLES
from reportgen.review.judge import stale_answers, verdict_line


@pytest.fixture(scope="module")
def results():
    """Without a target or a later sample, and with a case on whose outcome the two models differ."""
    models = {"m": linear, "n": lambda rows: linear(rows) + 10}
    return build(model=models, decision={"cutoff": linear(independent())[0] + 5}).results


def test_a_clear_verdict_counts_the_searches_not_run_and_the_cases_warned_of(results):
    unmade = [search.code for search in results.searches if search.obstacle]
    assert {"worse-than-constant", "drift"} <= set(unmade)
    word, grounds = verdict_line(results).split(":")
    assert (results.verdict, word) == ("clear", "Clear in part")
    assert f"{len(unmade)} of {len(results.searches)} searches" in grounds
    assert "1 case has a serious warning" in grounds


def test_only_a_report_with_neither_is_plainly_clear(results):
    searched = results.revised(known_caveats=[search.code for search in results.searches if not search.obstacle])
    assert verdict_line(searched).startswith("Clear in part:")
    assert verdict_line(results.revised(caveats=[])).startswith("Clear in part:")
    assert verdict_line(searched.revised(caveats=[])).startswith("Clear:")


def test_a_stale_answer_is_named_by_its_title_and_its_keys():
    answer = {"code": "drift", "feature": "a", "text": "Known."}
    [sentence] = stale_answers(build(audit={"responses": [answer]}).results)
    assert (TITLES["drift"] in sentence, "feature “a”" in sentence, "{" in sentence) == (True, True, False)


def test_a_plausible_range_is_said_to_hold_with_all_else_unchanged():
    data = independent(300)
    [caveat] = caveats(build(data.assign(b=data["a"] + data["b"] / 20)), "implausible-range")
    assert caveat.message.startswith("With all else unchanged")
