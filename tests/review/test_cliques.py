from reportgen.review.limits import cliques


def neighbours(first, second):
    return abs(ord(first) - ord(second)) == 1


def test_a_chain_is_not_one_set():
    assert cliques([("a", "b"), ("b", "c")], neighbours) == [["a", "b"], ["b", "c"]]


def test_pairs_with_nothing_in_common_join_unless_they_must_be_linked():
    pairs = [("a", "b"), ("c", "d"), ("b", "e")]
    assert cliques(pairs, lambda *_: True) == [list("abcde")]
    assert cliques(pairs, lambda *_: True, linked=True) == [list("abe"), list("cd")]
