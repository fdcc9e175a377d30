"""Applies one large function to a stream of items: here, on several cores, or on Dask.

The function goes to each worker once. Outcomes come in the items' order, and only a few are under way at a time.
"""

import importlib
import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle
from typing import Any, TypeVar

from joblib import effective_n_jobs, wrap_non_picklable_objects
from joblib.externals import loky
from threadpoolctl import threadpool_limits

from reportgen.errors import WorkLostError
from reportgen.runner import cluster
from reportgen.runner.run import LOST_PROCESS

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_ITEMS_AHEAD = 3  # for each worker, so that it need not wait while an outcome is written
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


class Workers:
    """This one works in the calling process."""

    count = 1

    def map(
        self, function: Callable[[Item], Outcome], items: Iterable[Item], packages: Iterable[str] = ()
    ) -> Generator[Outcome, None, None]:
        """`packages` are those that the function needs, in this machine's versions."""
        with threadpool_limits(1):
            yield from map(function, items)


@contextmanager
def started(jobs: int, scheduler: str | None, module: str) -> Iterator[Workers]:
    """Local processes import `module` at once, while the caller is still reading its data."""
    if scheduler:
        with cluster.connected(scheduler) as client:
            yield _Cluster(client, scheduler)
    elif effective_n_jobs(jobs) == 1:
        yield Workers()
    else:
        with ExitStack() as stack:
            executors = []
            # An executor for each process, since a pool cannot be told to give something to every one of its own.
            for _ in range(effective_n_jobs(jobs)):
                executor = loky.ProcessPoolExecutor(
                    1, initializer=_start_process, initargs=[os.getpid()], env=dict.fromkeys(_THREAD_VARIABLES, "1")
                )
                stack.callback(executor.shutdown, kill_workers=True)
                executor.submit(_import, module)
                executors.append(executor)
            yield _Processes(executors)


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


def _in_order(
    submitters: list[Callable[[bytes], Any]], items: Iterable[Any], outcome_of: Callable[[Any], Outcome]
) -> Iterator[Outcome]:
    """Deals the items out in turn. A submitter returns a future."""
    under_way: deque[Any] = deque()
    for submit, item in zip(cycle(submitters), items):
        under_way.append(submit(_pickled(item)))
        if len(under_way) >= _ITEMS_AHEAD * len(submitters):
            yield outcome_of(under_way.popleft())
    while under_way:
        yield outcome_of(under_way.popleft())


class _Processes(Workers):
    def __init__(self, executors: list[Any]) -> None:
        self.executors = executors
        self.count = len(executors)

    def map(
        self, function: Callable[[Item], Outcome], items: Iterable[Item], packages: Iterable[str] = ()
    ) -> Generator[Outcome, None, None]:
        parcel = _Parcel(_pickled(function))
        try:
            for delivery in [executor.submit(_keep, parcel) for executor in self.executors]:
                delivery.result()
            submitters: list[Any] = [partial(executor.submit, _apply_kept) for executor in self.executors]
            yield from _in_order(submitters, items, lambda future: future.result())
        except BrokenExecutor as error:
            raise WorkLostError(LOST_PROCESS) from error


_kept: list[_Parcel] = []  # in a worker process


def _keep(parcel: _Parcel) -> None:
    _kept[:] = [parcel]


def _apply_kept(pickled_item: bytes) -> Any:
    return _kept[0].apply(pickled_item)


def _import(module: str) -> None:
    importlib.import_module(module)


def _start_process(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and ends its workers
    threading.Thread(target=_exit_after, args=[parent], daemon=True).start()


def _exit_after(parent: int) -> None:
    """A parent that is killed outright cannot end its workers."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


class _Cluster(Workers):
    def __init__(self, client: Any, address: str) -> None:
        self.client, self.address = client, address
        with cluster.explaining_failures(client, address):
            cluster.await_workers(client, address)
            self.threads: dict[str, int] = client.nthreads()
        self.count = sum(self.threads.values())

    def map(
        self, function: Callable[[Item], Outcome], items: Iterable[Item], packages: Iterable[str] = ()
    ) -> Generator[Outcome, None, None]:
        unpack = partial(_parcel_if_alike, cluster.expected_versions(packages), _pickled(function))
        submitters: list[Any] = []
        with cluster.explaining_failures(self.client, self.address):
            for worker, threads in self.threads.items():
                # A task, unlike scattered data, is run again elsewhere if its worker is lost.
                place = {"workers": [worker], "allow_other_workers": True, "pure": False}
                parcel = self.client.submit(unpack, **place)
                submitters += [partial(self.client.submit, _Parcel.apply, parcel, **place)] * threads
            yield from _in_order(submitters, items, self._outcome_of)

    def _outcome_of(self, future: Any) -> Any:
        ((_, outcome),) = cluster.collect(self.client, self.address, {future: None})
        return outcome


def _parcel_if_alike(expected: dict[str, str], content: bytes) -> _Parcel:
    cluster.require_versions(expected)
    return _Parcel(content)
