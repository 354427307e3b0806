"""What the targets behind an address have in common."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import urlsplit

from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import AuditError
from shadowgraph.progress import duration, log
from shadowgraph.remote.calls import Caller, MessageFormat
from shadowgraph.remote.client import ClientSettings, request_headers, without_secrets
from shadowgraph.remote.jobs import FetchJob, RunScrape, Scraped, ScrapeJob
from shadowgraph.remote.snapshots import Snapshot
from shadowgraph.storage.store import Store
from shadowgraph.targets.target import Forecast, KindSettings, Runner


class RemoteSettings(ClientSettings, KindSettings):
    @abstractmethod
    def snapshot_identity(self, reference: Reference) -> dict[str, object]:
        """Equal for two runs of which one may resume the other's snapshot."""

    @abstractmethod
    def expected_requests(self, reference: Reference, last_scrape: Mapping[str, Any] | None) -> tuple[int, str] | None:
        """Their number, and how it was worked out."""

    def check_credentials(self) -> None:
        self.headers()
        if signer := self.signer():
            signer.credentials()

    def fetch_job(self, messages: MessageFormat, may_quote: bool = True) -> FetchJob:
        return FetchJob(self, Caller(self.url, messages, self.headers(), self.signer(), may_quote))

    def identity(self) -> dict[str, object]:
        """The settings that affect what the target answers."""
        return self.model_dump(exclude={*ClientSettings.model_fields, "coverage", "batch_size"} - {"url"})

    @property
    def most_records(self) -> int | None:
        return self.records

    def without_secrets(self) -> dict[str, Any]:
        return super().without_secrets() | {"url": without_secrets(self.url)}

    def forecast(self, store: Store, reference: Reference, last_scrape: Mapping[str, Any] | None) -> Forecast:
        expected = self.expected_requests(reference, last_scrape)
        if self.requests and (expected is None or self.requests < expected[0]):
            expected = self.requests, "the request budget"
        lines = ["Target: take a fresh snapshot, as nothing can show that a remote model is unchanged."]
        if Snapshot.unfinished(store, self.snapshot_identity(reference)):
            lines += ["  An unfinished snapshot is resumed if its answers still hold, which would save requests."]
        if expected is None:
            return Forecast(
                [*lines, "  One request for each page. Their number is not known before a first run."], None
            )
        requests, basis = expected
        seconds = requests / self.rate
        lines += [f"  Estimate: {requests:,} requests, {duration(seconds)} at {self.rate:g} a second ({basis})."]
        return Forecast(lines, seconds)


Kind = TypeVar("Kind", bound=RemoteSettings)


@dataclass(frozen=True)
class RemoteTarget(Generic[Kind]):
    settings: Kind
    store: Store
    runner: Runner
    is_remote = True

    def __post_init__(self) -> None:
        self.settings.check_credentials()

    @property
    def input_files(self) -> list[str]:
        return []

    def headers_for(self, url: str) -> dict[str, str]:
        same_host = urlsplit(url)[:2] == urlsplit(self.settings.url)[:2]
        return self.settings.headers() if same_host else request_headers(None)


def collect(job: ScrapeJob, run: RunScrape, noun: str = "records") -> Scraped:
    settings = job.fetching.settings
    log.info("Scraping %s at up to %g requests a second.", without_secrets(settings.url), settings.rate)
    snapshot, facts = run(job)
    answers = snapshot.answers()[: job.stop.records]
    if not answers:
        raise AuditError(f"No record was collected: {facts.stopped_because}.")
    if len(answers) < facts.records:
        raise AuditError("Part of the snapshot was damaged in the store. Run again to collect it anew.")
    counts = f"{len(answers):,} {noun} in {facts.requests:,} requests"
    log.info("Scraped %s and %s. Stopped because %s.", counts, duration(facts.seconds), facts.stopped_because)
    return Scraped(snapshot, answers, facts)
