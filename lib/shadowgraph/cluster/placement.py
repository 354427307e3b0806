"""How many trainers to start, and what each one reserves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shadowgraph.errors import InputError

Node = Mapping[str, float]
"""A node's Ray resources."""


@dataclass(frozen=True)
class Placement:
    workers: int
    cpus: int
    gpus: float
    threads: int
    several_nodes: bool = False

    @property
    def share(self) -> str:
        return f"{self.gpus:g} GPU" if self.gpus else f"{self.cpus} CPU"


def place(
    nodes: Sequence[Node],
    shadows: int,
    workers: int | None = None,
    gpus_per_worker: float | None = None,
    possible: Sequence[Node] | None = (),
) -> Placement:
    """`possible` is the cluster at the largest that its autoscaler allows. If None, `workers` is taken on trust."""
    has_gpus = any(node.get("GPU") for node in (*nodes, *(possible or ())))
    gpus = float(has_gpus) if gpus_per_worker is None else gpus_per_worker

    def room_on(some: Sequence[Node]) -> int:
        return sum(int(node.get("GPU" if gpus else "CPU", 0)) for node in some) * (int(1 / gpus) if gpus else 1)

    nodes = max(nodes, possible or (), key=room_on)
    room, trusted = room_on(nodes), workers if possible is None else None
    if not (room or trusted):
        raise InputError(_refusal(gpus, possible))
    count = min(trusted or min(workers or room, room), shadows)
    several = len(nodes) > 1 or count > room
    if gpus:  # Reserving a CPU as well could leave a GPU idle on a node that is short of them.
        return Placement(count, 0, gpus, 2, several)

    # At small batch sizes, separate one-thread processes beat threads. Threads only use up spare cores.
    cores = [int(node.get("CPU", 0)) for node in nodes]
    fitting = (t for t in range(max(cores), 1, -1) if sum(each // t for each in cores) >= count)
    threads = next(fitting, 1)
    return Placement(count, threads, 0, threads, several)


def _refusal(gpus: float, possible: Sequence[Node] | None) -> str:
    lack = f"Training needs a {'GPU' if gpus else 'CPU'}, and the cluster has none"
    if possible is None:
        return f"{lack}. If an autoscaler adds them, set workers and gpus_per_worker."
    advice = " Set gpus_per_worker to 0, or leave it out." if gpus else ""
    if possible:
        return f"{lack}, nor can its autoscaler add one.{advice}"
    return f"{lack}.{advice} If an autoscaler adds them, keep its config in ~/ray_bootstrap_config.yaml on the head."
