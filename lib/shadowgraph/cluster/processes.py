"""Jobs in child processes of this machine, which are ready long before a Ray cluster would be.

The processes are joblib's, each in a pool of its own, so that one which dies takes no other's work with it.
This module imports nothing slow, so that they can start while the run itself is still importing.
"""

import atexit
import gc
import importlib
import math
import os
import pickle
import signal
import sys
import threading
import uuid
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
from joblib.externals.loky import ProcessPoolExecutor, process_executor

from shadowgraph.cluster.crashes import MOST_CRASHES, keep_dying
from shadowgraph.cluster.watchdog import watching
from shadowgraph.errors import AuditError
from shadowgraph.progress import log

Result = TypeVar("Result")

_IDLE_SECONDS = 300  # Where no watchdog can find them, this ends the processes of a run that was killed.
_LEAVING_SECONDS = 2  # For one to end by itself. A thread that a recipe left running could keep it for ever.
_PRELOADED = ("shadowgraph.cluster.trainers", "sklearn.ensemble")


def _prepare() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches them all, and the run ends them itself.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf  # Or the pool would take a trainer's records for a leak.
    atexit.register(os._exit, 0)  # After the libraries' own tidying. Taking the modules apart would only take time.
    gc.disable()  # It would search the libraries' objects again and again as they are made.
    for name in _PRELOADED:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()


def _on_path(folders: Sequence[str], job: bytes) -> Any:
    """A process may have started before the run found where the model's own modules are."""
    sys.path += [each for each in folders if each not in sys.path]
    function, arguments = pickle.loads(job)
    return function(*arguments)


class Processes(ExitStack):
    """They last from one map to the next, and end with this context, or with the run if that is killed."""

    def __init__(self) -> None:
        super().__init__()
        # A job raises the number of threads for itself.
        variables = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1"), "PYTHONUNBUFFERED": "1"}
        self._variables = variables | self.enter_context(watching(uuid.uuid4().hex))
        self._idle: list[ProcessPoolExecutor] = []
        self._busy: dict[Future[Any], tuple[ProcessPoolExecutor, int | None]] = {}
        """With the number of its job, or None while it starts."""
        self.callback(self._end)

    def start_ahead(self, most: int, at_once: int) -> None:
        """Starts more, up to `most` in all, and up to `at_once` that are still starting."""
        while len(self._idle) + len(self._busy) < most and sum(not each.done() for each in self._busy) < at_once:
            pool = ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, initializer=_prepare, env=self._variables)
            self._busy[pool.submit(int)] = pool, None  # It gets no job until this is answered.

    def starmap(
        self, function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], names: Sequence[str], at_once: int
    ) -> Generator[Result, None, None]:
        """Yields `function(*job)` for each job, in order. A job whose process dies is run again."""
        waiting, results, crashes = deque(range(len(jobs))), dict[int, Result](), Counter[int | None]()

        def assign() -> None:
            while waiting and self._idle and len(self._running()) < at_once:
                pool = self._idle.pop()
                with suppress(BrokenExecutor):  # It died while it was idle.
                    job = cloudpickle.dumps((function, jobs[waiting[0]]))
                    call = pool.submit(_on_path, [str(Path.cwd()), *sys.path], job)
                    self._busy[call] = pool, waiting.popleft()
            self.start_ahead(at_once if waiting else 0, at_once)

        def collect(call: Future[Any]) -> None:
            pool, number = self._busy.pop(call)
            if not isinstance(error := call.exception(), BrokenExecutor):
                self._idle.append(pool)
                if isinstance(error, AuditError):
                    raise error from None
                if number is not None:
                    results[number] = call.result()
                return
            crashes[number] += 1
            if crashes[number] > MOST_CRASHES * (at_once if number is None else 1):
                raise keep_dying("" if number is None else names[number], error)
            held = "no shadow" if number is None else names[number]
            log.warning("A trainer was lost, with %s. Starting another trainer.", held)
            waiting.extendleft([] if number is None else [number])

        try:
            assign()
            for number in range(len(jobs)):
                while number not in results:
                    for call in wait(self._busy, return_when=FIRST_COMPLETED).done:
                        collect(call)
                    assign()
                yield results.pop(number)
        finally:
            for call in self._running():
                self._busy.pop(call)[0].shutdown(kill_workers=True)

    def _end(self) -> None:
        """An idle one is asked to go, so that it tidies up after any processes that a fit started."""
        leaving = [threading.Thread(target=pool.shutdown, daemon=True) for pool in self._idle]
        for each in leaving:
            each.start()
        for pool, _ in self._busy.values():
            pool.shutdown(kill_workers=True)
        for each in leaving:
            each.join(_LEAVING_SECONDS)

    def _running(self) -> list[Future[Any]]:
        return [call for call, (_, number) in self._busy.items() if number is not None]
