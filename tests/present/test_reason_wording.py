import pytest
import support

import reportgen

DECISION = {"cutoff": 0, "above": "declined", "below": "approved"}


def page_of(values, **spec):
    """With a second instance, so that the table of all cases is there too."""
    instances = [{"values": values}, {"values": dict.fromkeys(values, 0) | {"b": 9}}]
    return support.build(instances=instances, decision=DECISION, **spec).to_html().split("<footer")[0]


def test_an_adverse_outcome_has_its_reasons_in_the_specs_words():
    page = page_of({"a": 9, "b": 5, "c": 5}, features={"a": {"reason": "R07 <Too> high"}})
    assert "<li>R07 &lt;Too&gt; high – a (9)" in page
    assert "<bdi>R07 &lt;Too&gt; high</bdi>" in page


def test_a_favourable_outcome_keeps_the_labels():
    page = page_of({"a": 1, "b": 9, "c": 9}, features={"c": {"reason": "R09 Too high"}})
    assert "<li>c (9)" in page
    assert "<bdi>R09 Too high</bdi>" not in page


def test_a_group_may_be_worded_but_not_its_members():
    groups = {"both": ["a", "c"]}
    page = page_of({"a": 9, "b": 5, "c": 5}, groups=groups, features={"both": {"reason": "R01 Too large"}})
    assert "<li>R01 Too large – both (" in page
    with pytest.raises(reportgen.InputError, match="name its group 'both'"):
        support.build(groups=groups, features={"a": {"reason": "R01"}})
