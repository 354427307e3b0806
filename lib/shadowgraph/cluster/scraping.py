"""The collector and its fetchers as async actors. If one is lost, a new set takes over."""

import itertools
import threading
import time
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import ActorAlreadyExistsError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from shadowgraph.cluster.failures import explained
from shadowgraph.errors import CancelledError
from shadowgraph.progress import Progress, log, log_to_stderr
from shadowgraph.remote.client import without_secrets
from shadowgraph.remote.collected import TargetChangedError
from shadowgraph.remote.collector import Collector
from shadowgraph.remote.fetcher import fetch
from shadowgraph.remote.jobs import FetchJob, ScrapeFacts, ScrapeJob, Status
from shadowgraph.remote.snapshots import Snapshot
from shadowgraph.storage.artifacts import digest

_POLL_SECONDS = 0.5
_MOST_LOSSES_IN_A_ROW = 3


# These mostly wait, so they reserve no CPU.
@ray.remote(num_cpus=0)
class _CollectorActor(Collector):
    def __init__(self) -> None:
        log_to_stderr()

    def open(self, job: ScrapeJob) -> Status:
        """Apart from the constructor, where Ray would report a store's error as the actor's death."""
        Collector.__init__(self, job)
        return self.status()


@ray.remote(num_cpus=0)
class _FetcherActor:
    async def ready(self) -> None:
        pass

    async def fetch(self, job: FetchJob, collector: Any) -> None:
        await fetch(job, collector.exchange.remote)


def run_scrape(job: ScrapeJob, proven: threading.Event, cancelled: threading.Event) -> tuple[Snapshot, ScrapeFacts]:
    """Sets `proven` once the target's answers suit the settings."""
    losses, may_start_afresh = 0, job.stop.requests is None  # A second snapshot would overspend a request budget.
    with explained("scraping"):
        while True:
            actors = _ActorGroup(job, proven, cancelled)
            try:
                return actors.run()
            except RayTaskError as error:
                if not (isinstance(error.cause, TargetChangedError) and may_start_afresh):
                    raise
                may_start_afresh = False
                log.warning("The target's model changed in mid-scrape. Starting a fresh snapshot.")
            except RayError:
                losses = 1 if actors.collected_more else losses + 1
                if losses > _MOST_LOSSES_IN_A_ROW:
                    raise
                log.warning("A scraping actor was lost. New ones take over, after a pause.")
            finally:
                actors.end()
            job = replace(job, earlier=actors.status, earlier_ended=time.monotonic()) if actors.status else job


class _ActorGroup:
    """One collector and its fetchers."""

    def __init__(self, job: ScrapeJob, proven: threading.Event, cancelled: threading.Event) -> None:
        self._job, self._proven, self._cancelled = job, proven, cancelled
        self._actors: list[Any] = []
        self._records_at_first = 0
        self.status: Status | None = None

    @property
    def collected_more(self) -> bool:
        return self.status is not None and self.status.records > self._records_at_first

    def run(self) -> tuple[Snapshot, ScrapeFacts]:
        collector, waited = self._wait_for_collector()
        fetchers = self._start_fetchers()
        self.status = ray.get(
            collector.open.remote(replace(self._job, follows_another=waited or self._job.follows_another))
        )
        self._records_at_first = self.status.records
        ray.get([fetcher.ready.remote() for fetcher in fetchers])
        collected = collector.collect.remote()
        pending = [collected, *(fetcher.fetch.remote(self._job.fetching, collector) for fetcher in fetchers)]
        progress = Progress("Scraping", share_at_first=self.status.share_done or 0)
        while collected in pending:
            done, pending = ray.wait(pending, timeout=_POLL_SECONDS)
            self.status = status = ray.get(collector.status.remote())
            try:
                ray.get(done)
                if self._cancelled.is_set():
                    raise CancelledError
            except (RayError, CancelledError):
                collector.halt.remote()  # It commits what it holds.
                ray.wait([collected])
                self.status = ray.get(collector.status.remote())
                raise
            if status.proven:
                self._proven.set()
            progress.show(status.share_done, status.progress)
        result: tuple[Snapshot, ScrapeFacts] = ray.get(collected)
        return result

    def _wait_for_collector(self) -> tuple[Any, bool]:
        """A cluster has one collector for each address, as two would double its request rate."""
        name = f"collector-{digest(without_secrets(self._job.fetching.settings.url).encode())[:16]}"
        # Beside the driver: on its clock, and on the one node whose loss ends the run anyway.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        options = {"name": name, "namespace": "shadowgraph", "scheduling_strategy": here, "max_concurrency": 2000}
        actor = _CollectorActor.options(**options)  # type: ignore[attr-defined]
        tries = 0
        while not self._cancelled.is_set():
            try:
                self._actors.append(actor.remote())
                return self._actors[-1], tries > 0
            except ActorAlreadyExistsError:
                tries += 1
            if tries % 600 == 4:  # Not at once: the name may be that of this run's last collector, being removed.
                log.info("Another run is scraping this target. Waiting for it to finish.")
            time.sleep(_POLL_SECONDS)
        raise CancelledError

    def _start_fetchers(self) -> list[Any]:
        """Away from the GPUs, which would stay up, and be paid for, until the scrape ends."""
        nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and not node["Resources"].get("GPU")]
        places = itertools.cycle(nodes or [ray.get_runtime_context().get_node_id()])
        fetchers = [
            _FetcherActor.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True)).remote()  # type: ignore[attr-defined]
            for node in itertools.islice(places, self._job.fetching.settings.actors)
        ]
        self._actors += fetchers
        return fetchers

    def end(self) -> None:
        for actor in reversed(self._actors):
            ray.kill(actor)
