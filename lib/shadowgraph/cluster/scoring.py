"""Scoring's jobs as Ray tasks. Their pieces wait in the nodes' object stores, and don't pass through the driver."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import ray

from shadowgraph.cluster.tasks import finished_tasks, starmap
from shadowgraph.scoring.crew import Crew, Shelved


class RayCrew(Crew):
    def __init__(self, only_here: bool) -> None:
        """`only_here` says that other nodes may be unable to read the shadows."""
        self._only_here = only_here
        self.reading = partial(starmap, work="scoring", cpus=1, only_here=only_here)
        self.anywhere = self.within = partial(starmap, work="scoring", cpus=1)

    def shelve(
        self, function: Callable[..., Iterable[Any]], jobs: Sequence[tuple[Any, ...]], parts: int, memory: int
    ) -> Iterator[list[Shelved]]:
        """They are the tasks' results, so Ray makes them again if their node is lost."""
        listed = partial(_listed, function)
        for results in finished_tasks(listed, jobs, "scoring", 1, self._only_here, parts=parts, memory=memory):
            yield [partial(ray.get, each) for each in results]

    def put(self, value: Any) -> Shelved:
        return partial(ray.get, ray.put(value))


def _listed(function: Callable[..., Iterable[Any]], *arguments: Any) -> list[Any]:
    return list(function(*arguments))
