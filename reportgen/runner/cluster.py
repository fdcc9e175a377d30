"""Runs chunks of tasks on a Dask scheduler."""

import queue
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

from reportgen.errors import InputError, WorkLostError, require
from reportgen.planner.task import Task
from reportgen.runner.cache import code_digest

Chunk = list[Task[Any]]
Label = TypeVar("Label")
Execute = Callable[[Sequence[partial[Any]]], list[bytes]]

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60  # for a first worker, or for one to replace the last
_ANSWER_SECONDS = 120  # a scheduler that is taking in large models answers late
_POLL_SECONDS = 1.0


def on_cluster(
    address: str, split: Callable[[int], list[Chunk]], execute: Execute
) -> Iterator[tuple[Chunk, list[bytes]]]:
    """Each chunk with its outcomes, as it completes. `split` makes the chunks for a number of workers."""
    with connected(address) as client, explaining_failures(client, address):
        chunks = split(await_workers(client, address))
        yield from collect(client, address, _submit(client, chunks, execute))


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A Dask client."""
    distributed = require("distributed", "'dask[distributed]'", "--scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            yield client
    finally:
        with suppress(OSError, AssertionError):  # Dask asserts that it closed, even while it is reconnecting
            client.close(timeout=_CONNECT_SECONDS)


@contextmanager
def explaining_failures(client: Any, address: str) -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
    except KilledWorker as error:
        raise WorkLostError(
            f"One task killed every worker of the Dask cluster at {address} that tried it. They may have run out of "
            "memory, or a model's library may have crashed."
        ) from error
    except (ModuleNotFoundError, OSError, CancelledError) as error:
        _count_workers(client, address)  # the cause may be a lost scheduler
        raise WorkLostError(f"The Dask cluster at {address} could not finish a task ({error}).") from error


def _count_workers(client: Any, address: str) -> int:
    lost = WorkLostError(f"The connection to the Dask scheduler at {address} was lost.")
    if client.status != "running":
        raise lost
    try:
        return len(client.nthreads(callback_timeout=_ANSWER_SECONDS))
    except Exception as error:  # a client that is closing fails in many ways
        raise lost from error


def await_workers(client: Any, address: str) -> int:
    deadline = time.monotonic() + _WORKER_SECONDS
    while (workers := _count_workers(client, address)) == 0:
        if time.monotonic() > deadline:
            raise InputError(f"The Dask scheduler at {address} has no workers.")
        time.sleep(_POLL_SECONDS)
    return workers


def _submit(client: Any, chunks: list[Chunk], execute: Execute) -> dict[Any, Chunk]:
    packages = {name for chunk in chunks for task in chunk for model in task.models for name in model.packages}
    expected = expected_versions(packages)
    futures = {}
    for chunk in chunks:
        # As one opaque call, so that Dask does not look for keys and tasks inside the arguments.
        call = partial(_execute_if_alike, expected, execute, [task.call for task in chunk])
        futures[client.submit(call, pure=False)] = chunk
    return futures


def collect(client: Any, address: str, futures: dict[Any, Label]) -> Iterator[tuple[Label, Any]]:
    """Dask waits for an outcome for ever, so another thread does the waiting while this one watches the cluster."""
    from distributed import as_completed

    arrivals: queue.SimpleQueue[tuple[Label, Any] | BaseException] = queue.SimpleQueue()

    def fetch() -> None:
        try:
            for future in as_completed(futures, loop=client.loop):
                arrivals.put((futures[future], future.result()))
        except BaseException as error:
            arrivals.put(error)

    threading.Thread(target=fetch, daemon=True).start()
    remaining = len(futures)
    worker_last_seen = time.monotonic()
    while remaining:
        try:
            arrival = arrivals.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            if _count_workers(client, address):
                worker_last_seen = time.monotonic()
            elif time.monotonic() - worker_last_seen > _WORKER_SECONDS:
                raise WorkLostError(
                    f"The Dask cluster at {address} lost its last worker, and none came in {_WORKER_SECONDS} seconds."
                ) from None
            continue
        if isinstance(arrival, BaseException):
            raise arrival
        yield arrival
        remaining -= 1
        worker_last_seen = time.monotonic()


def _versions(packages: list[str]) -> dict[str, str]:
    return {name: version(name) for name in packages} | {"reportgen": code_digest()[:12]}


def expected_versions(packages: Iterable[str]) -> dict[str, str]:
    return _versions(sorted({"numpy", "pandas", "scipy", "scikit-learn", *packages}))


def _execute_if_alike(expected: dict[str, str], execute: Execute, calls: Sequence[partial[Any]]) -> list[bytes]:
    require_versions(expected)
    return execute(calls)


def require_versions(expected: dict[str, str]) -> None:
    """The report names this machine's versions, so a worker with others must not compute any of it."""
    installed = _versions([name for name in expected if name != "reportgen"])
    differences = [
        f"{name} {installed[name]}, not {wanted}" for name, wanted in expected.items() if installed[name] != wanted
    ]
    if differences:
        raise InputError(f"A Dask worker has {'; '.join(differences)}. Install the same versions everywhere.")
