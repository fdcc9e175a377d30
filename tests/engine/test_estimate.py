from types import SimpleNamespace

import pytest
import support

from reportgen.engine import runner as estimate
from reportgen.engine.tasks import Cost


class TimedModel:
    """Its calls move a clock of its own."""

    name = "m"

    def __init__(self, per_call, per_row):
        self.per_call, self.per_row = per_call, per_row
        self.clock, self.calls = 0.0, 0

    def takes(self, rows):
        self.clock += self.per_call + self.per_row * len(rows)
        self.calls += 1


def estimated(monkeypatch, model, rows, negligible=0.0):
    monkeypatch.setattr(estimate, "time", SimpleNamespace(perf_counter=lambda: model.clock))
    task = SimpleNamespace(models=[model], cost=Cost("exact", rows, seconds=2.0))
    return estimate.task_seconds([task], support.independent(), negligible=negligible)[0]


@pytest.mark.parametrize(("per_call", "per_row"), [(0.001, 1e-6), (0.2, 1e-4), (0.001, 0.05), (0, 2.0)])
def test_the_estimate_leaves_out_the_cost_of_a_call_and_is_itself_brief(monkeypatch, per_call, per_row):
    model = TimedModel(per_call, per_row)
    assert estimated(monkeypatch, model, 10**8) == pytest.approx(2 + per_row * 10**8)
    assert model.clock <= 2


def test_a_little_work_is_timed_with_one_call(monkeypatch):
    model = TimedModel(0.001, 1e-6)
    assert estimated(monkeypatch, model, 10_000, negligible=30) < 32
    assert model.calls == 1
