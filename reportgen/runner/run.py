"""Runs the tasks that the cache does not hold: here, on several cores, or on Dask."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from reportgen.planner.task import Task
from reportgen.results.records import Record
from reportgen.runner.cache import Cache
from reportgen.runner.cluster import Chunk, on_cluster

# Tasks travel in chunks, so that a large model is sent to a worker a few times and not once for each task.
_CHUNKS_A_WORKER = 8


def run(
    tasks: Sequence[Task[Any]],
    cache: Cache | None,
    jobs: int,
    scheduler: str | None,
    finished: Callable[[Task[Any], bool], None],
) -> None:
    """`finished` hears of each task, and whether it came from the cache."""
    waiting = []
    for task in tasks:
        if cache and task.cacheable and (stored := cache.get(task.key)) is not None:
            task.accept(stored)
            finished(task, True)
        else:
            waiting.append(task)
    if scheduler:
        done = on_cluster(scheduler, partial(_chunks, waiting), execute)
    else:
        done = _here(waiting) if jobs == 1 or len(waiting) < 2 else _on_cores(waiting, jobs)
    for chunk, outcomes in done:
        for task, outcome in zip(chunk, outcomes, strict=True):
            task.accept(outcome)
            if cache and task.cacheable:
                cache.put(task.key, outcome)
            finished(task, False)


def execute(calls: Sequence[partial[Any]]) -> list[bytes]:
    # Sums that are split over threads differ in their last bits.
    with threadpool_limits(1):
        return [_outcome(call) for call in calls]


def _outcome(call: partial[Record]) -> bytes:
    return call().model_dump_json().encode()


def _here(tasks: Chunk) -> Iterator[tuple[Chunk, list[bytes]]]:
    with threadpool_limits(1):
        for task in tasks:
            yield [task], [_outcome(task.call)]


def _on_cores(tasks: Chunk, jobs: int) -> Iterator[tuple[Chunk, list[bytes]]]:
    from joblib import Parallel, delayed, effective_n_jobs, parallel_config

    chunks = _chunks(tasks, effective_n_jobs(jobs))
    with parallel_config("loky", inner_max_num_threads=1):
        # Memory-mapped arrays are read-only, which some models cannot predict from.
        pool = Parallel(jobs, return_as="generator", batch_size=1, max_nbytes=None)
        yield from zip(chunks, pool(delayed(execute)([task.call for task in chunk]) for chunk in chunks), strict=True)


def _chunks(tasks: Chunk, workers: int) -> list[Chunk]:
    size = max(1, len(tasks) // (workers * _CHUNKS_A_WORKER))
    return [tasks[start : start + size] for start in range(0, len(tasks), size)]
