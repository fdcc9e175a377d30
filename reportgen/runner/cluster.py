"""Runs chunks of tasks on a Dask scheduler."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

from reportgen.errors import InputError, require
from reportgen.planner.task import Task
from reportgen.runner.cache import code_digest

Chunk = list[Task[Any]]
Execute = Callable[[Sequence[partial[Any]]], list[bytes]]

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


def on_cluster(
    address: str, split: Callable[[int], list[Chunk]], execute: Execute
) -> Iterator[tuple[Chunk, list[bytes]]]:
    distributed = require("distributed", "'dask[distributed]'", "--scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError as error:
            raise InputError(f"The Dask scheduler at {address} has no workers.") from error
        chunks = split(max(1, len(client.nthreads())))
        packages = {name for chunk in chunks for task in chunk for model in task.models for name in model.packages}
        expected = _versions(sorted({"numpy", "pandas", "scipy", "scikit-learn", *packages}))
        # As one opaque call, so that Dask does not look for keys and tasks inside the arguments.
        futures = {
            client.submit(partial(_checked, expected, execute, [task.call for task in chunk]), pure=False): chunk
            for chunk in chunks
        }
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield futures[future], future.result()
            except (distributed.KilledWorker, ModuleNotFoundError, OSError) as error:
                raise InputError(f"The Dask cluster at {address} could not finish a task: {error}") from error


def _versions(packages: list[str]) -> dict[str, str]:
    return {name: version(name) for name in packages} | {"reportgen": code_digest()[:12]}


def _checked(expected: dict[str, str], execute: Execute, calls: Sequence[partial[Any]]) -> list[bytes]:
    """The report names this machine's versions, so a worker with others must not compute any of it."""
    found = _versions([name for name in expected if name != "reportgen"])
    if different := [
        f"{name} {found[name]}, not {wanted}" for name, wanted in expected.items() if found[name] != wanted
    ]:
        raise InputError(f"A Dask worker has {'; '.join(different)}. Install the same versions everywhere.")
    return execute(calls)
