"""Independent jobs, side by side. The caller says where they run: on Ray's workers, or on this process's threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from threadpoolctl import threadpool_limits

from shadowgraph.environment import usable_cores

Result = TypeVar("Result")

_MOST_THREADS = 8  # More would only queue for Python's lock, each holding a job's arrays.


class Starmap(Protocol):
    def __call__(self, function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], /) -> Iterator[Result]:
        """Yields `function(*job)` for each job, in order."""


def on_threads(function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]]) -> Iterator[Result]:
    threads = ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS))
    # BLAS's own threads gain little on small products, and spin when the machine is busy.
    with threadpool_limits(1):
        try:
            yield from threads.map(lambda job: function(*job), jobs)
        finally:
            threads.shutdown(cancel_futures=True)
