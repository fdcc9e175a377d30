import time

import pytest

from reportgen.engine.runner import started_runner


@pytest.fixture(scope="module")
def workers():
    with started_runner(2, None) as processes:
        yield processes


def test_outcomes_come_in_order_and_only_a_few_items_are_taken_ahead(workers):
    taken = []

    def items():
        for number in range(40):
            taken.append(number)
            yield number

    def square(number):
        time.sleep(0.3 if number == 0 else 0)
        return number**2

    outcomes = workers.map(square, items())
    assert next(outcomes) == 0
    assert len(taken) <= 2 * 3 + 1
    assert list(outcomes) == [number**2 for number in range(1, 40)]


def test_a_long_task_holds_up_no_other(workers, tmp_path):
    released = tmp_path / "released"

    def wait_if_first(number):
        deadline = time.monotonic() + 60
        while number == 0 and not released.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return -number

    completed = workers.map(wait_if_first, range(20), (), in_order=False)
    assert [next(completed) for _ in range(19)] == [-number for number in range(1, 20)]
    released.touch()
    assert list(completed) == [0]


def test_the_first_items_error_is_the_one_raised(workers):
    def fail(number):
        time.sleep(0.2 if number == 0 else 0)
        raise ValueError(f"item {number}")

    with pytest.raises(ValueError, match="item 0"):
        list(workers.map(fail, range(4)))
