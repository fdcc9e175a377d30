"""Runs the tasks that the cache does not hold: here, on several cores, or on Dask."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from functools import partial
from typing import Any

from pydantic import BaseModel
from threadpoolctl import threadpool_limits

from reportgen.errors import WorkLostError
from reportgen.planner.task import Task
from reportgen.runner.cache import Cache
from reportgen.runner.cluster import Chunk, on_cluster

# Tasks travel in chunks, so that a large model is sent to a worker a few times and not once for each task.
_CHUNKS_PER_WORKER = 8
LOST_PROCESS = (
    "A worker process was lost. The system may have killed it for lack of memory, or a model's library may have "
    "crashed. Try again with fewer --jobs."
)


def restore(tasks: Sequence[Task[Any]], cache: Cache | None) -> list[Task[Any]]:
    """Give each task the outcome that the cache holds for it, and return the tasks that must still run."""
    pending = []
    for task in tasks:
        stored = cache.get(task.key) if cache and task.cacheable else None
        if stored is None:
            pending.append(task)
        else:
            task.accept(stored)
    return pending


def run(
    tasks: list[Task[Any]],
    cache: Cache | None,
    jobs: int,
    scheduler: str | None,
    on_finish: Callable[[Task[Any]], None],
) -> None:
    """Each outcome is cached as it arrives, so that a build that stops loses only the work in hand."""
    done_count = cached_count = 0
    try:
        for chunk, outcomes in _completed_chunks(tasks, jobs, scheduler):
            for task, outcome in zip(chunk, outcomes, strict=True):
                task.accept(outcome)
                done_count += 1
                if cache and task.cacheable:
                    cache.put(task.key, outcome)
                    cached_count += 1
                on_finish(task)
    except WorkLostError as error:
        error.message += f" No report was written: {len(tasks) - done_count:,} of {len(tasks):,} tasks are not done."
        if cached_count:
            error.message += f" The cache keeps {cached_count:,} that are, and the next build goes on from there."
        raise


def _completed_chunks(tasks: Chunk, jobs: int, scheduler: str | None) -> Iterator[tuple[Chunk, list[bytes]]]:
    if scheduler:
        return on_cluster(scheduler, partial(_chunks, tasks), execute)
    if jobs == 1 or len(tasks) < 2:
        return _in_this_process(tasks)
    return _on_cores(tasks, jobs)


def execute(calls: Sequence[partial[Any]]) -> list[bytes]:
    # Sums that are split over threads differ in their last bits.
    with threadpool_limits(1):
        return [_outcome(call) for call in calls]


def _outcome(call: partial[BaseModel]) -> bytes:
    return call().model_dump_json().encode()


def _in_this_process(tasks: Chunk) -> Iterator[tuple[Chunk, list[bytes]]]:
    with threadpool_limits(1):
        for task in tasks:
            yield [task], [_outcome(task.call)]


def _on_cores(tasks: Chunk, jobs: int) -> Iterator[tuple[Chunk, list[bytes]]]:
    from joblib import Parallel, delayed, effective_n_jobs, parallel_config

    chunks = _chunks(tasks, effective_n_jobs(jobs))
    calls = (delayed(_execute_numbered)(number, [task.call for task in chunk]) for number, chunk in enumerate(chunks))
    with parallel_config("loky", inner_max_num_threads=1):
        # Memory-mapped arrays are read-only, which some models cannot predict from.
        pool = Parallel(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        try:
            for number, outcomes in pool(calls):
                yield chunks[number], outcomes
        except BrokenExecutor as error:
            raise WorkLostError(LOST_PROCESS) from error


def _execute_numbered(number: int, calls: Sequence[partial[Any]]) -> tuple[int, list[bytes]]:
    return number, execute(calls)


def _chunks(tasks: Chunk, workers: int) -> list[Chunk]:
    size = max(1, len(tasks) // (workers * _CHUNKS_PER_WORKER))
    return [tasks[start : start + size] for start in range(0, len(tasks), size)]
