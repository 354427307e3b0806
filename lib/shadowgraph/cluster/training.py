"""Long-lived trainers as actors, each taking the next shadows when it is free.

Ray is not asked to restart them. An actor whose node is gone would wait for a new one, and hold its shadows
meanwhile. Here they go back in the queue, for any trainer to resume from their checkpoints.
"""

import math
import threading
import time
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from shadowgraph.cluster.crashes import MOST_CRASHES, keep_dying
from shadowgraph.cluster.failures import explained
from shadowgraph.cluster.placement import Placement
from shadowgraph.cluster.preflight import place_trainers
from shadowgraph.cluster.shadow_queue import ShadowQueue
from shadowgraph.cluster.trainers import start_trainer
from shadowgraph.errors import AuditError, CancelledError
from shadowgraph.progress import duration, log
from shadowgraph.shadows.spec import ShadowSpec, shadow_name
from shadowgraph.shadows.training import TrainingOrder
from shadowgraph.storage.store import Store

_POLL_SECONDS = 0.5
_WAITING_NOTICE_SECONDS = 120


@ray.remote
class _TrainerActor:
    def start(self, store: Store, spec: ShadowSpec, placement: Placement) -> tuple[str, int]:
        """Not the constructor, where Ray would report a recipe's error as the actor's death."""
        self._worker = start_trainer(store, spec, placement)
        return ray.get_runtime_context().get_node_id(), self._worker.at_once()

    def train(self, shadows: list[int]) -> tuple[float, int]:
        return self._worker.train(shadows), self._worker.at_once()


@dataclass(eq=False)
class _Worker:
    actor: Any
    calls: dict[Any, list[int]] = field(default_factory=dict)
    """The shadows of each unanswered call, oldest first. The call that starts it has none."""
    node: str | None = None
    at_once: int = 0
    last_given: float = 0.0


class _WorkerPool:
    def __init__(self, order: TrainingOrder) -> None:
        self._order = order
        self._placement = place_trainers(order.store, order.spec, len(order.shadows))
        self.queue = ShadowQueue(order.shadows, self._placement.workers, order.deadline, order.spec.settings.assured)
        self.workers: list[_Worker] = []
        self._crashes: Counter[int | None] = Counter()
        self._busy_seconds = self._held_seconds = 0.0
        self._counted = self._last_working = self._last_notice = time.monotonic()

    def start(self) -> None:
        log.info("Starting %d trainers with %s each.", self._placement.workers, self._placement.share)
        for _ in range(self._placement.workers):
            self._add_worker()

    def _add_worker(self) -> None:
        placement = self._placement
        # Two calls at once, so that one commits its shadows while the next has the device.
        actor = _TrainerActor.options(num_cpus=placement.cpus, num_gpus=placement.gpus, max_concurrency=2).remote()  # type: ignore[attr-defined]
        # It gets no shadow until it has started, so that none waits on a node that may never come.
        started = actor.start.remote(self._order.store, self._order.spec, placement)
        self.workers.append(_Worker(actor, {started: []}))

    def advance(self) -> list[int]:
        """Waits a moment for an answer. Returns the shadows that it says are committed."""
        owners = {call: worker for worker in self.workers for call in worker.calls}
        done, _ = ray.wait(list(owners), timeout=_POLL_SECONDS)
        self._keep_time()
        committed = self._handle_answer(owners[done[0]], done[0]) if done else []
        for worker in sorted(self.workers, key=lambda worker: len(worker.calls)):
            self._assign_shadows(worker)
        for worker in list(self.workers):
            if not (self.queue.waiting or any(worker.calls.values())):
                self.stop(worker)  # Frees its node to scale down.
        return committed

    def _handle_answer(self, worker: _Worker, call: Any) -> list[int]:
        try:
            result, worker.at_once = ray.get(call)
        except RayTaskError:
            raise
        except RayError as loss:
            self._replace(worker, loss)
            return []
        shadows = worker.calls.pop(call)
        if shadows:
            self._busy_seconds += result
            self.queue.seconds_each = (time.monotonic() - worker.last_given) / len(shadows)
        else:
            worker.node, self._crashes[None] = result, 0
        return shadows

    def _assign_shadows(self, worker: _Worker) -> None:
        while worker.node and len(worker.calls) < 1 + self.queue.can_spare(worker.at_once):
            if not (shadows := self.queue.take(worker.at_once, self._another_is_free_in(worker))):
                return
            worker.calls[worker.actor.train.remote(shadows)] = shadows
            worker.last_given = time.monotonic()

    def _another_is_free_in(self, worker: _Worker) -> float:
        each, now = self.queue.seconds_each or 0.0, time.monotonic()
        others = [other for other in self.workers if other is not worker and other.node]
        ends = (other.last_given + each * sum(map(len, other.calls.values())) for other in others)
        return max(min(ends, default=math.inf) - now, 0)

    def _replace(self, worker: _Worker, loss: RayError) -> None:
        self.stop(worker)
        held = [shadow for shadows in worker.calls.values() for shadow in shadows]
        names = ", ".join(map(shadow_name, held)) or "no shadow"
        # Spot nodes go all the time, so the loss of one counts against no shadow.
        lost_node = any(node["NodeID"] == worker.node and not node["Alive"] for node in ray.nodes())
        suspect = held[0] if held else None
        self._crashes[suspect] += not lost_node
        if self._crashes[suspect] > MOST_CRASHES * (1 if held else self._placement.workers):
            raise keep_dying(names if held else "", loss)
        log.warning("A %s was lost, with %s. Starting another trainer.", "node" if lost_node else "trainer", names)
        self.queue.put_back(held)
        self._add_worker()

    def stop(self, worker: _Worker) -> None:
        self.workers.remove(worker)
        ray.kill(worker.actor)

    def _keep_time(self) -> None:
        now, working = time.monotonic(), sum(worker.node is not None for worker in self.workers)
        self._held_seconds += working * (now - self._counted)
        self._counted = now
        if working:
            self._last_working = self._last_notice = now
        elif now - self._last_working > 60 * self._order.spec.settings.wait_minutes:
            raise AuditError(
                f"No trainer with {self._placement.share} could start for {duration(now - self._last_working)}. "
                "See `ray status`. Run again to resume, or raise wait_minutes."
            )
        elif now - self._last_notice > _WAITING_NOTICE_SECONDS:
            self._last_notice = now
            log.info("Waiting for a trainer with %s to start.", self._placement.share)

    @property
    def busy_share(self) -> float:
        return self._busy_seconds / max(self._held_seconds, self._busy_seconds, 1e-9)


def run_training(order: TrainingOrder, cancelled: threading.Event) -> Generator[int, None, None]:
    pool = _WorkerPool(order)
    try:
        with explained("training"):
            pool.start()
            while pool.workers:
                if cancelled.is_set():
                    raise CancelledError
                yield from pool.advance()
        log.info("Once started, the trainers were training %.0f%% of the time.", 100 * pool.busy_share)
    finally:
        for worker in list(pool.workers):
            pool.stop(worker)
