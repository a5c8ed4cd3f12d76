"""Where tasks run: on threads, in processes of their own, or on a Dask cluster.

Each pool yields `(number, outcome)` as tasks finish, and stops its work when it is closed. A task
that kills its worker becomes a row of `failures`.
"""

import os
import threading
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from itertools import islice
from multiprocessing import Pipe
from multiprocessing.pool import ThreadPool
from typing import Any

from switchmaze_bench.running.tasks import Task
from switchmaze_bench.running.worker import Outcome, failure, work

Outcomes = Generator[tuple[int, Outcome]]

#: Tasks that a cluster holds at once: enough for any workers that are still on their way.
_DASK_WINDOW = 1000
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_KILLED = "the run killed its worker, as a crash, an exit or a lack of memory would"


def on_threads(tasks: dict[int, Task], jobs: int) -> Outcomes:
    """The compiled loop releases the interpreter's lock, so threads can share one compilation."""
    stop = threading.Event()

    def numbered(number: int) -> tuple[int, Outcome]:
        return number, work(tasks[number], stop)

    if jobs == 1:
        yield from map(numbered, tasks)
        return
    with ThreadPool(jobs) as pool:
        try:
            yield from pool.imap_unordered(numbered, tasks)
        finally:
            stop.set()


def in_processes(tasks: dict[int, Task], jobs: int) -> Outcomes:
    """Each process has an executor of its own, so that a death points at one task."""
    from loky import ProcessPoolExecutor

    waiting = iter(tasks)
    running: dict[Future[Outcome], tuple[int, Any]] = {}
    lifeline, held_end = Pipe(duplex=False)
    limits = {name: os.environ.get(name, "1") for name in _ONE_THREAD}
    executors = []

    def start_next(executor: Any = None) -> None:
        for number in islice(waiting, 1):
            if executor is None:
                executor = ProcessPoolExecutor(
                    1, initializer=_die_with_parent, initargs=(lifeline,), env=limits
                )
                executors.append(executor)
            running[executor.submit(work, tasks[number])] = number, executor

    try:
        for _ in range(jobs):
            start_next()
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                number, executor = running.pop(future)
                if isinstance(error := future.exception(), BrokenExecutor):
                    start_next()
                    yield number, failure(tasks[number], _KILLED, str(error))
                else:
                    start_next(executor)
                    yield number, future.result()
    finally:
        held_end.close()
        for executor in executors:
            executor.shutdown(kill_workers=True)


def on_dask(tasks: dict[int, Task], client: Any) -> Outcomes:
    from distributed import KilledWorker, as_completed

    waiting, running, numbers = iter(tasks), as_completed(), {}

    def start(count: int) -> None:
        for number in islice(waiting, count):
            future = client.submit(_Sealed(tasks[number]), pure=False)
            numbers[future.key] = number
            running.add(future)

    start(_DASK_WINDOW)
    suspects = []
    for future in running:
        number = numbers.pop(future.key)
        start(1)
        if isinstance(future.exception(), KilledWorker):
            suspects.append(number)
        else:
            yield number, future.result()
    # Dask also blames the tasks that shared the worker, so each suspect gets a turn alone.
    for number in suspects:
        try:
            yield number, client.submit(_Sealed(tasks[number]), pure=False).result()
        except KilledWorker as error:
            yield number, failure(tasks[number], _KILLED, str(error))


class _Sealed:
    """A task as one callable. As an argument, Dask would take it apart in search of futures."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def __call__(self) -> Outcome:
        return work(self.task)


def _die_with_parent(lifeline: Any) -> None:
    """The pipe closes when the command ends, even if it is killed."""

    def watch() -> None:
        try:
            lifeline.recv()
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
