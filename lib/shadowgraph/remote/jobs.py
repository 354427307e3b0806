"""What the driver, the collector and the fetchers tell each other."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from shadowgraph.errors import AuditError
from shadowgraph.records import Answer
from shadowgraph.remote.calls import Caller, Reply
from shadowgraph.remote.client import ClientSettings
from shadowgraph.remote.collected import CollectedAnswers
from shadowgraph.remote.fields import Outputs
from shadowgraph.remote.rate import Attempt, Outcome, RateBudget
from shadowgraph.remote.request_queues import RequestQueue
from shadowgraph.remote.snapshots import Snapshot
from shadowgraph.remote.tally import StopReason, StopRule
from shadowgraph.storage.store import Store


@dataclass(frozen=True)
class FetchJob:
    settings: ClientSettings
    caller: Caller


@dataclass(frozen=True)
class Status:
    """A collector's state: enough for another to take over. Times are on its node's monotonic clock."""

    at: float
    progress: str
    share_done: float | None
    """None if nothing says where the scrape will end."""
    proven: bool
    """Whether the first answers have shown the settings to be right."""
    records: int
    snapshot_folder: str
    budget: RateBudget
    requests: int
    outcomes: Counter[Outcome]
    resumed_records: int
    started: float | None


@dataclass(frozen=True)
class ScrapeJob:
    fetching: FetchJob
    store: Store
    identity: object
    stop: StopRule
    queue: Callable[[CollectedAnswers], RequestQueue]
    outputs: Outputs
    classes: int | None
    rechecks: int = 1
    """The requests that it may take to see that the first answers still hold."""
    ragged: bool = False
    """Whether its answers may differ in length."""
    collects: type[CollectedAnswers] = CollectedAnswers
    """It decides whether two answers are of one model."""

    earlier: Status | None = None
    """The last that was heard from this run's previous collector."""
    earlier_ended: float = 0.0
    follows_another: bool = False
    """Whether another run was sending requests until just now."""


@dataclass(frozen=True)
class ScrapeFacts:
    stop_reason: StopReason
    stopped_because: str
    records: int
    resumed_records: int
    requests: int
    throttled: int
    failed: int
    estimated_coverage: float | None
    seconds: float


RunScrape = Callable[[ScrapeJob], tuple[Snapshot, ScrapeFacts]]


@dataclass(frozen=True)
class Scraped:
    """The snapshot stays open, and so can be resumed, until the caller closes it."""

    snapshot: Snapshot
    answers: list[Answer]
    facts: ScrapeFacts


@dataclass(frozen=True)
class Permit:
    number: int
    work: Any


@dataclass(frozen=True)
class Result:
    permit: int
    attempt: Attempt
    reply: Reply | None = None
    refusal: AuditError | None = None
