import numpy as np
import pytest
import support

import reportgen
from reportgen.analyses import effects as compute
from reportgen.review.diff import diff

SLOPES = np.array([3, -2, 0.5])


def built(data, model=support.linear, entry=None, weight=None, **spec):
    entry = {"compare": "population", "features": ["a"], **(entry or {})}
    spec = {"data": {"weight": weight}, "comparisons": [entry], "profiles": {"features": []}, **spec}
    return reportgen.build(spec, data=data, models={"m": model})


def importance(report):
    return report.comparisons[0].splits[0].contributions


def test_every_row_against_the_whole_reference_is_exact_and_the_swarm_stays_small():
    data = support.independent(110)
    report = built(data)
    assert [part.value for part in importance(report)] == pytest.approx(((data - data.mean()) * SLOPES).abs().mean())
    assert [part.half_width for part in importance(report)] == [0, 0, 0]
    assert report.comparisons[0].summary.startswith("Over all 110 rows, a has")
    assert len(report.comparisons[0].swarms[0].contributions) == 110 // 5
    assert (report.comparisons[0].every_row, report.comparisons[0].contributions) == (True, "exact")
    assert support.says(support.page_text(report), "single rows", "further")
    assert support.says(support.page_text(report), "exactly", "whole reference", 110)


def test_whole_number_weights_give_the_importance_of_repeated_rows():
    data, weights = support.independent(24), np.arange(24) % 3
    repeated = data.loc[data.index.repeat(weights)]
    report = built(data.assign(w=weights), weight="w")
    expected = ((repeated - repeated.mean()) * SLOPES).abs().mean()
    assert [part.value for part in importance(report)] == pytest.approx(expected)
    assert support.says(report.comparisons[0].summary, "all 16", "any weight")


def test_the_swarm_is_drawn_by_weight(monkeypatch):
    monkeypatch.setattr(compute, "_SWARM_ROWS", 10)
    data = support.independent(40)
    weights = np.where(data["a"] > 5, 1, 1e-6)
    swarm = next(s for s in built(data.assign(w=weights), weight="w").comparisons[0].swarms if s.feature == "a")
    assert (swarm.rows, len(swarm.contributions)) == (10, 2)
    assert min(swarm.contributions) > 3 * (5 - np.average(data["a"], weights=weights))


def test_a_sampled_background_leaves_an_interval_even_over_every_row():
    data = support.independent(40)
    report = built(data, shapley={"background": 10})
    for part, truth in zip(importance(report), ((data - data.mean()) * SLOPES).abs().mean(), strict=True):
        assert part.low < truth < part.high
    assert report.comparisons[0].contributions == "estimated"
    assert support.says(support.page_text(report), "estimates", "10 of the 40")


def test_a_costly_model_gets_a_sample_with_a_draw_for_each_row_and_says_so():
    report = built(support.independent(3_000), entry={"sample": 10})
    assert report.comparisons[0].numbers == {"sample": 10, "background": 50}
    assert report.comparisons[0].contributions == "own draws"
    assert support.says(support.page_text(report), "own draw", 50)


def test_diff_reports_importance_that_moved_unless_it_was_inflated_by_own_draws():
    def moves(old, new):
        return [change.text for change in diff(old, new) if change.section == "Comparisons"]

    data = support.independent(20)
    old = built(data).results
    new = built(data, lambda rows: support.linear(rows) + rows["c"]).results
    size = 0.5 * (data.c - data.c.mean()).abs().mean()
    assert f"c +{size:.2f} → +{3 * size:.2f}" in " ".join(moves(old, new))
    assert moves(old, old) == []
    assert moves(old.revised(comparisons=[old.comparisons[0].revised(contributions="own draws")]), new) == []


def test_another_sample_is_no_difference():
    old, new = (built(support.independent(60), entry={"sample": 20}, seed=seed).results for seed in (0, 1))
    assert old.comparisons[0].splits != new.comparisons[0].splits
    assert [change for change in diff(old, new) if change.counts] == []
