import re
import sys
import threading

import pytest

from reportgen.cli import progress
from reportgen.engine import runner


@pytest.fixture
def slow_model(monkeypatch):
    """Models seem to take 10 ms a row."""
    monkeypatch.setattr(runner, "seconds_per_row", lambda *_: 0.01)


def test_long_work_is_estimated_before_it_starts(loans, run, slow_model, monkeypatch):
    def interrupt(call):
        raise KeyboardInterrupt

    monkeypatch.setattr(runner, "outcome_json", interrupt)
    monkeypatch.setattr(runner, "seconds_per_row", lambda *_: 10)
    ran = run("build", loans.spec(shapley={"method": "exact"}), "--format", "json")
    assert re.search(r"Estimated time: \d+ h \d+ min on one core\. The longest task takes .* model rows", ran.err)


def test_a_log_hears_from_within_a_long_task(loans, run, slow_model, monkeypatch):
    heard, outcome, remark = threading.Event(), runner.outcome_json, progress.remark

    def listen(text):
        remark(text)
        if re.fullmatch(r"\[0/\d+\] Computing: .* of about .*", text):
            heard.set()

    monkeypatch.setattr(progress, "_LONG_SECONDS", 0.05)
    monkeypatch.setattr(progress, "remark", listen)
    monkeypatch.setattr(runner, "outcome_json", lambda call: heard.wait(10) and outcome(call))
    assert run("build", loans.spec(), "--format", "json").code == 0
    assert heard.is_set()


def test_a_terminal_gets_the_estimate_above_its_bar(loans, run, slow_model, monkeypatch):
    monkeypatch.setattr(progress, "_LONG_SECONDS", 1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.delenv("CI", raising=False)
    ran = run("build", loans.spec(), "--format", "json")
    assert (ran.code, "Estimated time" in ran.err, "Opening the data and the models\n" in ran.err) == (0, True, False)


def test_short_work_gets_no_estimate(loans, run):
    ran = run("build", loans.spec(), "--format", "json")
    assert (ran.code, "Estimated" in ran.err) == (0, False)


def test_quiet_says_nothing_and_times_nothing(loans, run, monkeypatch):
    monkeypatch.setattr(progress, "_LONG_SECONDS", 0.01)
    monkeypatch.setattr(runner, "task_seconds", lambda *_, **__: pytest.fail("a model was timed"))
    # Without a target, nothing warns that the model predicts it badly.
    spec = loans.spec(data={"path": "loans.csv", "id": "application"}, output=None)
    ran = run("build", spec, "--format", "json", "--quiet")
    assert (ran.code, ran.out, ran.err) == (0, "", "")
