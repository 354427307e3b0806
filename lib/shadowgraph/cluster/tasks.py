"""Independent jobs as Ray tasks. Ray runs a task again if its worker or its node is lost."""

from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from typing import Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from threadpoolctl import threadpool_limits

from shadowgraph.cluster.failures import explained

Result = TypeVar("Result")

_POLL_SECONDS = 5


def _on_one_thread(function: Callable[..., Result], *arguments: Any) -> Result:
    with threadpool_limits(1):
        return function(*arguments)


_call = ray.remote(max_retries=5)(_on_one_thread)
# A process keeps the first GPU that it is given, so each of these gets a new one.
_call_on_a_gpu = ray.remote(max_retries=5, max_calls=1)(_on_one_thread)


def starmap(
    function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], work: str, cpus: int, **placement: Any
) -> Iterator[Result]:
    """Yields `function(*job)` for each job, in order."""
    with closing(finished_tasks(function, jobs, work, cpus, **placement)) as tasks, explained(work):
        for (task,) in tasks:
            yield ray.get(task)


def finished_tasks(
    function: Callable[..., Any],
    jobs: Sequence[tuple[Any, ...]],
    work: str,
    cpus: int,
    only_here: bool = False,
    gpus: float = 0,
    at_once: int | None = None,
    parts: int = 1,
    memory: int = 0,
) -> Generator[list[Any], None, None]:
    """Yields references to the `parts` of each job's result. `only_here` keeps the tasks on the driver's node.

    `at_once` may be more than the cluster has room for, which makes its autoscaler add nodes. `memory` is what a job
    needs, in bytes.
    """
    uses = Counter(id(argument) for job in jobs for argument in job)
    shared = {id(argument): argument for job in jobs for argument in job if uses[id(argument)] > 1}
    stored = {identity: ray.put(argument) for identity, argument in shared.items()}
    here = ray.get_runtime_context().get_node_id()
    on_this_node = NodeAffinitySchedulingStrategy(here, soft=False)
    place = on_this_node if only_here else "SPREAD"
    usual: dict[str, Any] = {"num_cpus": cpus, "memory": memory or None, "scheduling_strategy": place}
    last_resort = {"num_cpus": 0, "scheduling_strategy": on_this_node}
    needs = usual

    def cores() -> int:
        nodes = [
            node["Resources"] for node in ray.nodes() if node["Alive"] and (node["NodeID"] == here or not only_here)
        ]
        return int(sum(node.get("CPU", 0) for node in nodes if node.get("memory", 0) >= memory))

    def submit(number: int) -> Any:
        arguments = (stored.get(id(argument), argument) for argument in jobs[number])
        task = _call_on_a_gpu if gpus else _call
        options = task.options(num_gpus=gpus, num_returns=parts, **needs)
        started: Any = options.remote(function, *arguments)
        results[number] = started if parts > 1 else [started]
        return results[number][0]

    waiting, running, finished, results = deque(range(len(jobs))), dict[Any, int](), set[int](), dict[int, Any]()
    try:
        with explained(work):
            for number in range(len(jobs)):
                while number not in finished:
                    count, before = at_once or cores(), needs
                    # If no node that offers a core has room, or the last is gone, the driver's does the work anyway.
                    needs = last_resort if cpus and not count else usual
                    if needs is last_resort and before is usual:
                        waiting.extendleft(sorted(running.values(), reverse=True))
                        _cancel(running)
                    # Enough to keep every core busy, without putting every job's data in the object store at once.
                    while waiting and len(running) < (at_once or count + 1):
                        running[submit(waiting[0])] = waiting[0]
                        waiting.popleft()
                    for task in ray.wait(list(running), timeout=_POLL_SECONDS, fetch_local=False)[0]:
                        finished.add(running.pop(task))
                if parts > 1:
                    ray.get(results[number][0])  # It raises the task's error.
                yield results.pop(number)
    finally:
        _cancel(running)


def _cancel(running: dict[Any, int]) -> None:
    while running and ray.is_initialized():
        ray.cancel(running.popitem()[0])
