import json
import os
import re
import subprocess
import sys
import time

import distributed
import pytest

from reportgen.engine import runner as running
from reportgen.engine.cache import Cache

pytestmark = pytest.mark.slow

# The first worker to call the model kills itself, in the middle of a task.
DYING = """
import os, signal
from pathlib import Path

def risk(rows):
    if "TEST_WORKER" in os.environ:
        try:
            os.close(os.open(Path(__file__).with_name("killed"), os.O_CREAT | os.O_EXCL))
            os.kill(os.getpid(), signal.SIGKILL)
        except FileExistsError:
            pass
    return (rows["amount"] / rows["income"] / rows["age"] / 5).clip(0, 1)
"""


@pytest.fixture
def scheduler(monkeypatch):
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, processes=True) as local:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address, "--host", "127.0.0.1"]
        with monkeypatch.context() as patch:
            patch.setenv("TEST_WORKER", "1")
            workers = [
                subprocess.Popen([*command, "--no-nanny", "--no-dashboard", "--nthreads", "1"]) for _ in range(2)
            ]
        try:
            local.wait_for_workers(2, timeout=90)
            yield local.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_cluster_that_loses_a_worker_gives_the_same_results(loans, run, scheduler):
    address, workers = scheduler
    (loans.folder / "rules.py").write_text(DYING)
    spec = loans.spec(instances=[{"pick": "first", "count": 4}], shapley={"method": "permutation", "budget": 5_000})
    assert run("build", spec, "--out", "here", "--format", "json", "--no-cache").code == 0
    ran = run("build", spec, "--out", "there", "--format", "json", "--no-cache", "--scheduler", address)
    assert ran.code == 0, ran.err
    assert sorted(worker.poll() is None for worker in workers) == [False, True]
    assert loans.files("there") == loans.files("here")


def test_a_bad_address_is_the_users_fault(loans, run, monkeypatch):
    monkeypatch.setattr(running, "_CONNECT_SECONDS", 1)
    ran = run("build", loans.spec(), "--format", "json", "--scheduler", "nonsense://127.0.0.1:1")
    assert (ran.code, "Cannot reach a Dask scheduler" in ran.err) == (2, True)


# In another process than the build's, it sends a signal once the cache holds an entry. It then hangs.
SABOTEUR = """
import os, signal, time
from pathlib import Path

def risk(rows):
    if os.getpid() != {build} and (rows["age"] == 99).any():
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and not list(Path(__file__).parent.glob("cache/*/[0-9a-f]*")):
            time.sleep(0.05)
        os.kill({victim}, signal.{signal})
        time.sleep(60)
    return rows["age"] / 100
"""


def sabotaged_spec(loans, victim, signal="SIGKILL"):
    (loans.folder / "rules.py").write_text(SABOTEUR.format(build=os.getpid(), victim=victim, signal=signal))
    return loans.spec(
        models={"m": {"callable": "rules.py:risk", "cache": True}},
        instances=[{"id": "A-0"}, {"id": "A-1", "set": {"age": 99}}],
        decision=None,
    )


def assert_resumes(run, failed, cause):
    assert (failed.code, cause in failed.err, "bug in reportgen" in failed.err) == (2, True, False), failed.err
    kept = re.search(r"The cache keeps (\d+)", failed.err)[1]
    assert f"computed, {kept} from the cache" in run("build", "spec.yaml", "--format", "json").err


def test_a_killed_process_is_named_and_the_cache_keeps_the_rest(loans, run):
    failed = run("build", sabotaged_spec(loans, "os.getpid()"), "--format", "json", "--jobs", "2")
    assert_resumes(run, failed, "A worker process was lost")


@pytest.fixture
def small_cluster(tmp_path):
    """A scheduler and one worker, each in its own process. Gives the address and the scheduler's process id."""
    contact = tmp_path / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", contact]
    commands = [
        ["distributed.cli.dask_scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0"],
        [
            "distributed.cli.dask_worker",
            "--no-nanny",
            "--nthreads",
            "32",
        ],  # enough that no task waits for one that hangs
    ]
    processes = [subprocess.Popen([sys.executable, "-m", *command, *shared]) for command in commands]
    try:
        deadline = time.monotonic() + 90
        while not (contact.exists() and contact.read_text().endswith("}")):
            assert time.monotonic() < deadline, "the scheduler did not start"
            time.sleep(0.05)
        address = json.loads(contact.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=90)
        yield address, processes[0].pid
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.parametrize(
    ("victim", "signal", "cause"),
    [
        ("worker", "SIGKILL", "lost its last worker"),
        ("scheduler", "SIGKILL", "connection to the Dask scheduler"),
        ("scheduler", "SIGSTOP", "connection to the Dask scheduler"),
    ],
)
def test_a_cluster_that_cannot_go_on_says_what_was_lost(loans, run, small_cluster, monkeypatch, victim, signal, cause):
    address, scheduler_pid = small_cluster
    put = Cache.put

    def put_and_lose_patience(*arguments):
        # Not before, since a cluster that is starting is slow to answer.
        for limit in ("_WORKER_SECONDS", "_CONNECT_SECONDS", "_ANSWER_SECONDS"):
            monkeypatch.setattr(running, limit, 3)
        put(*arguments)

    monkeypatch.setattr(Cache, "put", put_and_lose_patience)
    spec = sabotaged_spec(loans, scheduler_pid if victim == "scheduler" else "os.getpid()", signal)
    assert_resumes(run, run("build", spec, "--format", "json", "--scheduler", address), cause)
