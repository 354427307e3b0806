"""Batches of images as Ray tasks."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import ray

from shadowgraph.cluster.failures import explained

Result = TypeVar("Result")


# Trainers may hold every CPU for hours, and matching is brief. The window below keeps it within bounds.
@ray.remote(num_cpus=0)
def _call(function: Callable[..., Result], *arguments: Any) -> Result:
    return function(*arguments)


def map_batches(function: Callable[..., Result], batches: Sequence[list[bytes]], *shared: Any) -> Iterator[Result]:
    stored = [ray.put(value) for value in shared]
    # Enough to keep every core busy, without copying all the images into the object store at once.
    window = 1 + max(1, int(ray.cluster_resources().get("CPU", 1)))
    running: deque[ray.ObjectRef[Any]] = deque()
    with explained("matching"):
        for batch in batches:
            running.append(_call.remote(function, *stored, batch))
            if len(running) >= window:
                yield ray.get(running.popleft())
        while running:
            yield ray.get(running.popleft())
