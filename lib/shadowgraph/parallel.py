"""Independent jobs, side by side. The caller says where they run: on Ray's workers, or on this process's threads."""

import itertools
from collections.abc import Callable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from threadpoolctl import threadpool_limits

from shadowgraph.environment import usable_cores

Result = TypeVar("Result")
Column = TypeVar("Column", bound=Sized)

_MOST_THREADS = 8  # More would only queue for Python's lock, each holding a job's arrays.
_CELLS_WORTH_THREADS = 500_000  # Fewer take a few milliseconds, as starting the threads does.
_BATCHES_OF_COLUMNS = 32  # A job for each of many narrow columns would cost more than its work.


class Starmap(Protocol):
    def __call__(self, function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], /) -> Iterator[Result]:
        """Yields `function(*job)` for each job, in order."""


def in_turn(function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]]) -> Iterator[Result]:
    return itertools.starmap(function, jobs)


def on_threads(function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]]) -> Iterator[Result]:
    # BLAS's own threads gain little on small products, and spin when the machine is busy.
    with threadpool_limits(1):
        yield from side_by_side(function, jobs)


def side_by_side(function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]]) -> Iterator[Result]:
    """For work that needs no BLAS, or whose caller has limited it."""
    threads = ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS))
    try:
        yield from threads.map(lambda job: function(*job), jobs)
    finally:
        threads.shutdown(cancel_futures=True)


def each_column(function: Callable[[Column], Result], columns: Sequence[Column]) -> list[Result]:
    """For Arrow's kernels, which work on one column at a time, and without Python's lock."""
    if sum(map(len, columns)) < _CELLS_WORTH_THREADS:
        return list(map(function, columns))
    size = -(-len(columns) // _BATCHES_OF_COLUMNS)
    batches = [(columns[start : start + size],) for start in range(0, len(columns), size)]
    # Not `on_threads`: finding BLAS to limit it takes as long as a kernel does.
    return list(itertools.chain.from_iterable(side_by_side(lambda batch: list(map(function, batch)), batches)))
