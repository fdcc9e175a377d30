"""The one runner: it applies a function to a stream of items here, in other processes or on Dask, and times tasks.

A build gives it batches of tasks, and takes their outcomes as they come. `explain` gives it chunks of rows, and takes
their lines in order. Each model is held to one thread, since sums that are split over threads differ in their last
bits.
"""

import importlib
import os
import pickle
import queue
import signal
import threading
import time
import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import cache, partial
from importlib.metadata import version
from itertools import chain, islice
from typing import Any, TypeVar

import pandas as pd
from joblib import effective_n_jobs, wrap_non_picklable_objects
from joblib.externals import loky
from threadpoolctl import threadpool_limits

from reportgen.core.errors import InputError, WorkLostError, require
from reportgen.engine.cache import Cache, code_digest
from reportgen.engine.tasks import Outcome, Task, outcome_json
from reportgen.models.model import Model

Item = TypeVar("Item")
Packages = Iterable[str]
Submit = Callable[[Any, bytes], Any]  # sends a pickled item to a worker, and gives a future

_BATCHES_PER_WORKER = 8  # so that a large model is sent to a worker a few times, and not once for each task
_ITEMS_AHEAD = 3  # for each worker, so that it need not wait while an outcome is written
_THREAD_POOLS = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")
_ONE_THREAD = {f"{pool}_NUM_THREADS": "1" for pool in _THREAD_POOLS} | {"VECLIB_MAXIMUM_THREADS": "1"}
_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60  # for a first worker, or for one to replace the last
_ANSWER_SECONDS = 120  # a scheduler that is taking in large models answers late
_POLL_SECONDS = 1.0

_BATCH_SIZES = (1, 8, 64, 512, 4096)
_MEASURABLE_SECONDS = 0.05
_SLOW_CALL_SECONDS = 0.5

_kept: list["_Parcel"] = []  # in a worker process


# The tasks of a build


def run(
    tasks: list[Task[Any]], cache: Cache | None, jobs: int, scheduler: str | None, on_finish: Callable[..., None]
) -> None:
    """Each outcome is cached as it arrives, so that a build that stops loses only the work in hand."""
    done: list[Task[Any]] = []
    packages = {name for task in tasks for name in task.packages}
    try:
        with started_runner(min(effective_n_jobs(jobs), len(tasks)) or 1, scheduler) as workers:
            size = max(1, len(tasks) // (workers.count * _BATCHES_PER_WORKER)) if isinstance(workers, _Remote) else 1
            calls = [(position, task.call) for position, task in enumerate(tasks)]
            batches = (calls[start : start + size] for start in range(0, len(calls), size))
            with closing(workers.map(_outcomes, batches, packages, in_order=False)) as completed:
                for position, outcome in chain.from_iterable(completed):
                    task = tasks[position]
                    task.accept(outcome)
                    done.append(task)
                    if cache and task.cacheable:
                        cache.put(task.key, outcome)
                    on_finish(task)
    except WorkLostError as error:
        error.message += f" No report was written: {len(tasks) - len(done):,} of {len(tasks):,} tasks are not done."
        if cache and (cached := sum(task.cacheable for task in done)):
            error.message += f" The cache keeps {cached:,} that are, and the next build goes on from there."
        raise


def _outcomes(calls: Sequence[tuple[int, partial[Any]]]) -> list[tuple[int, bytes]]:
    return [(position, outcome_json(call)) for position, call in calls]


# Workers


class Workers:
    """This one works in the calling process."""

    count = 1

    def map(
        self, work: Callable[[Item], Outcome], items: Iterable[Item], packages: Packages = (), in_order: bool = True
    ) -> Generator[Outcome, None, None]:
        """Only a few items are under way or held back at a time. `packages` must have this machine's versions."""
        with threadpool_limits(1):
            yield from map(work, items)


@contextmanager
def started_runner(jobs: int, scheduler: str | None, module: str = __name__) -> Iterator[Workers]:
    """Local processes import `module` at once, while the caller may still be reading its data."""
    with ExitStack() as stack:
        if scheduler:
            yield _Cluster(scheduler, stack)
        elif effective_n_jobs(jobs) > 1:
            yield _Processes(effective_n_jobs(jobs), module, stack)
        else:
            yield Workers()


class _Remote(Workers, ABC):
    """The function goes to each worker once, and the next item to whichever has room for it."""

    @abstractmethod
    def _threads(self) -> dict[Any, int]:
        """The workers that are there now, with how many items each can work on at once."""

    @abstractmethod
    def _sending(self, function: bytes, packages: Iterable[str]) -> AbstractContextManager[Submit]:
        """Also turns the loss of workers into a WorkLostError."""

    def map(
        self, work: Callable[[Item], Outcome], items: Iterable[Item], packages: Packages = (), in_order: bool = True
    ) -> Generator[Outcome, None, None]:
        waiting = enumerate(items)
        upcoming = next(waiting, None)
        busy: dict[int, Any] = {}  # by an item's position, its worker
        arrived: dict[int, Any] = {}
        arrivals: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()
        with self._sending(_pickled(work), packages) as submit:
            while upcoming or busy:
                threads = self._threads()
                room = _ITEMS_AHEAD * sum(threads.values()) - len(busy) - len(arrived)
                # Tasks differ too much in length for one to queue behind another.
                for worker in islice(_free(threads, busy.values(), _ITEMS_AHEAD if in_order else 1), max(room, 0)):
                    if upcoming:
                        number, item = upcoming
                        busy[number] = worker
                        future = submit(worker, _pickled(item))
                        threading.Thread(target=_await, args=[number, future, arrivals], daemon=True).start()
                        upcoming = next(waiting, None)
                with suppress(queue.Empty):
                    number, outcome = arrivals.get(timeout=_POLL_SECONDS)
                    arrived[number] = outcome
                    del busy[number]
                while arrived and not (in_order and busy and min(busy) < min(arrived)):
                    outcome = arrived.pop(min(arrived))
                    if isinstance(outcome, BaseException):
                        raise outcome
                    yield outcome


def _free(threads: dict[Any, int], busy: Iterable[Any], depth: int) -> list[Any]:
    """A worker for each free place, the idle ones first, where each thread holds `depth` items."""
    load = Counter(busy)
    places = []
    for worker, count in threads.items():
        places += [(held / count, worker) for held in range(load[worker], depth * count)]
    return [worker for _, worker in sorted(places)]


def _await(number: int, future: Any, arrivals: queue.SimpleQueue[tuple[int, Any]]) -> None:
    """In a thread of its own, since Dask would wait for ever on a cluster that is gone."""
    try:
        arrivals.put((number, future.result()))
    except BaseException as error:
        arrivals.put((number, error))


def _pickled(value: object) -> bytes:
    """By joblib's cloudpickle, which also takes lambdas and local classes."""
    return pickle.dumps(wrap_non_picklable_objects(value, keep_wrapper=False))


class _Parcel:
    """A pickled function. Each thread that calls it opens a copy of its own, once."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self._opened: dict[int, Callable[[Any], Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self.content,)

    def apply(self, pickled_item: bytes) -> Any:
        thread = threading.get_ident()
        if thread not in self._opened:
            self._opened[thread] = pickle.loads(self.content)
        item = pickle.loads(pickled_item)
        with threadpool_limits(1):
            return self._opened[thread](item)


# Processes on this machine


class _Processes(_Remote):
    def __init__(self, count: int, module: str, stack: ExitStack) -> None:
        self.count = count
        # An executor for each process, since a pool cannot be told to give something to every one of its own.
        start = partial(_start_process, os.getpid(), module)
        self.executors = [loky.ProcessPoolExecutor(1, initializer=start, env=_ONE_THREAD) for _ in range(count)]
        for executor in self.executors:
            stack.callback(executor.shutdown, kill_workers=True)
            executor.submit(int)  # its process starts with the first call

    def _threads(self) -> dict[Any, int]:
        return dict.fromkeys(range(self.count), 1)

    @contextmanager
    def _sending(self, function: bytes, packages: Iterable[str]) -> Iterator[Submit]:
        try:
            for executor in self.executors:
                executor.submit(_keep, function)
            yield lambda worker, item: self.executors[worker].submit(_apply_kept, item)
        except BrokenExecutor as error:
            raise WorkLostError(
                "A worker process was lost. The system may have killed it for lack of memory, or a model's library "
                "may have crashed. Try again with fewer --jobs."
            ) from error


def _keep(function: bytes) -> None:
    _kept[:] = [_Parcel(function)]


def _apply_kept(pickled_item: bytes) -> Any:
    return _kept[0].apply(pickled_item)


def _start_process(parent: int, module: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and ends its workers
    threading.Thread(target=_exit_after, args=[parent], daemon=True).start()
    importlib.import_module(module)


def _exit_after(parent: int) -> None:
    """A parent that is killed outright cannot end its workers."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


# Dask


class _Cluster(_Remote):
    def __init__(self, address: str, stack: ExitStack) -> None:
        self.address = address
        self.dask = require("distributed", "'dask[distributed]'", "--scheduler")
        try:
            self.client = self.dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
        stack.callback(self._close)
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Sending large graph")
        self.count = sum(self._threads(InputError(f"The Dask scheduler at {address} has no workers.")).values())

    def _close(self) -> None:
        with suppress(OSError, AssertionError):  # Dask asserts that it closed, even while it is reconnecting
            self.client.close(timeout=_CONNECT_SECONDS)

    def _threads(self, none_came: InputError | None = None) -> dict[Any, int]:
        began = time.monotonic()
        while not (threads := self._ask_scheduler()):
            if time.monotonic() - began > _WORKER_SECONDS:
                lost = f"lost its last worker, and none came in {_WORKER_SECONDS} seconds"
                raise none_came or WorkLostError(f"The Dask cluster at {self.address} {lost}.")
            time.sleep(_POLL_SECONDS)
        return threads

    def _ask_scheduler(self) -> dict[str, int]:
        lost = WorkLostError(f"The connection to the Dask scheduler at {self.address} was lost.")
        if self.client.status != "running":
            raise lost
        try:
            return dict(self.client.nthreads(callback_timeout=_ANSWER_SECONDS))
        except Exception as error:  # a client that is closing fails in many ways
            raise lost from error

    @contextmanager
    def _sending(self, function: bytes, packages: Iterable[str]) -> Iterator[Submit]:
        names = sorted({"reportgen", "numpy", "pandas", "scipy", "scikit-learn", *packages})
        apply = partial(_apply_if_alike, {name: _version(name) for name in names})

        def on(worker: str, *call: Any) -> Any:
            # A task, unlike scattered data, is run again elsewhere if its worker is lost.
            return self.client.submit(*call, workers=[worker], allow_other_workers=True, pure=False)

        parcel_on = cache(lambda worker: on(worker, partial(_Parcel, function)))
        try:
            yield lambda worker, item: on(worker, apply, parcel_on(worker), item)
        except self.dask.KilledWorker as error:
            raise WorkLostError(
                f"One task killed every worker of the Dask cluster at {self.address} that tried it. They may have run "
                "out of memory, or a model's library may have crashed."
            ) from error
        except (ModuleNotFoundError, OSError, CancelledError) as error:
            self._ask_scheduler()  # the cause may be a lost scheduler
            raise WorkLostError(f"The Dask cluster at {self.address} could not finish a task ({error}).") from error


@cache
def _version(package: str) -> str:
    return code_digest()[:12] if package == "reportgen" else version(package)


def _apply_if_alike(versions: dict[str, str], parcel: _Parcel, pickled_item: bytes) -> Any:
    """The report names the caller's versions, so a worker with others must not compute any of it."""
    differences = [f"{name} {_version(name)}, not {own}" for name, own in versions.items() if _version(name) != own]
    if differences:
        raise InputError(f"A Dask worker has {'; '.join(differences)}. Install the same versions everywhere.")
    return parcel.apply(pickled_item)


def task_seconds(tasks: Sequence[Task[Any]], data: pd.DataFrame, *, negligible: float = 0.0) -> list[float]:
    """Each task's time on one core. A model whose work is known to be under `negligible` seconds is timed no more."""
    seconds = [task.cost.seconds for task in tasks]
    for name, model in {model.name: model for task in tasks for model in task.models}.items():
        rows = [task.cost.model_rows * sum(own.name == name for own in task.models) for task in tasks]
        with threadpool_limits(1):
            per_row = seconds_per_row(model, data, sum(rows), negligible)
        seconds = [so_far + count * per_row for so_far, count in zip(seconds, rows, strict=True)]
    return seconds


def seconds_per_row(model: Model, data: pd.DataFrame, planned_rows: int, negligible: float) -> float:
    """The slope of time against rows between two calls, which leaves out the fixed cost of a call.

    The batches grow only until that slope can be measured, so a slow model sees few rows.
    """
    previous_size, previous_seconds = 0, 0.0
    for size in _BATCH_SIZES:
        rows = data.sample(size, replace=True, random_state=0)
        start = time.perf_counter()
        model.takes(rows)  # a failure is for the task that meets it to report
        seconds = time.perf_counter() - start
        growth = max(seconds - previous_seconds, 0.0)
        slope = growth / (size - previous_size)
        is_measured = previous_size > 0 and growth > _MEASURABLE_SECONDS
        is_negligible = seconds / size * planned_rows <= negligible
        if is_measured or is_negligible or seconds > _SLOW_CALL_SECONDS:
            break
        previous_size, previous_seconds = size, seconds
    return slope
