"""Collects a snapshot of a remote target: what its feed serves, or its answers for our candidates."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from shadowgraph.data.examples import Examples
from shadowgraph.data.predictions import as_classes, check_outputs
from shadowgraph.data.reference import Reference
from shadowgraph.errors import AuditError, InputError
from shadowgraph.metrics.sanity import AtChanceError, check_accuracy
from shadowgraph.progress import duration, log
from shadowgraph.records import Answer, Floats, OutputKind, Predictions
from shadowgraph.storage.store import Store
from shadowgraph.targets.agendas import Agenda, Batches, Pages, RandomDraws
from shadowgraph.targets.endpoint import without_secrets
from shadowgraph.targets.feed import FeedWire
from shadowgraph.targets.fields import Outputs
from shadowgraph.targets.jobs import FetchJob, ScrapeFacts, ScrapeJob
from shadowgraph.targets.ledger import EVIDENCE_NEEDED, Ledger
from shadowgraph.targets.queries import QueryWire
from shadowgraph.targets.settings import EndpointSettings, FeedSettings
from shadowgraph.targets.snapshots import Snapshot
from shadowgraph.targets.tally import StopRule

RunScrape = Callable[[ScrapeJob], tuple[Snapshot, ScrapeFacts]]

_MOST_PROBED = 800
_USEFUL_LEAD_OVER_CHANCE = 0.15
_SAMPLE_SEED = 0xCA4D1DA7E


@dataclass(frozen=True)
class Scraped:
    """The snapshot stays open, and so can be resumed, until the caller closes it."""

    snapshot: Snapshot
    answers: list[Answer]
    facts: ScrapeFacts


def scrape(store: Store, settings: FeedSettings, run: RunScrape, class_names: list[str] | None = None) -> Scraped:
    paging = settings.paging
    wire = FeedWire(settings.url, settings.fields, paging, settings.outputs, class_names)
    agenda: Callable[[Ledger], Agenda] = partial(Pages, start=paging.start) if paging else RandomDraws
    stop = StopRule(settings.records, settings.requests, settings.coverage, random_draws=paging is None)
    classes = len(class_names) if class_names else None
    job = ScrapeJob(FetchJob(settings, wire, settings.headers()), store, settings.identity(), stop, agenda, classes)
    return _collect(job, run)


def query(
    store: Store, settings: EndpointSettings, reference: Reference, examples: Examples, run: RunScrape
) -> Scraped:
    wire = QueryWire(
        settings, examples.class_names, reference.shape(settings.image_size), reference.has_images, settings.secrets()
    )
    # In a random order, so that the first answers, or all that a budget allows, are a fair sample.
    candidates = examples.take(np.random.default_rng(_SAMPLE_SEED).permutation(len(examples))[: settings.records])
    probe = partial(_probe, settings.outputs)
    agenda = partial(
        Batches, candidates=candidates, size=settings.records_per_request, retries=settings.retries, probe=probe
    )
    identity = snapshot_identity(settings, reference)
    stop = StopRule(requests=settings.requests, random_draws=False)
    fetching = FetchJob(settings, wire, settings.headers())
    return _collect(
        ScrapeJob(fetching, store, identity, stop, agenda, len(examples.class_names), rechecks(settings)), run
    )


def rechecks(settings: EndpointSettings) -> int:
    """Two models give mostly the same labels, so it takes many of those to tell them apart."""
    return math.ceil(EVIDENCE_NEEDED / settings.records_per_request) if settings.outputs == "labels" else 1


def snapshot_identity(settings: FeedSettings | EndpointSettings, reference: Reference) -> dict[str, object]:
    if isinstance(settings, FeedSettings):
        return settings.identity()
    records = min(settings.records or reference.records, reference.records)
    return {**settings.identity(), "dataset": reference.content_digest, "records": records}


def as_predictions(ids: list[str], labels: np.ndarray, outputs_NC: Floats, outputs: Outputs) -> Predictions:
    kind: OutputKind = "logits" if outputs == "logits" else "probabilities"
    predictions = Predictions(ids, labels, as_classes(outputs_NC, kind), kind)
    check_outputs(predictions, "The target's answers")
    return predictions


def _probe(outputs: Outputs, asked: Examples, outputs_NC: Floats) -> bool:
    try:
        check_accuracy(as_predictions(asked.ids, asked.labels, outputs_NC, outputs))
    except AtChanceError as error:
        found = error.accuracy
        if found.accuracy.high > found.chance + _USEFUL_LEAD_OVER_CHANCE and len(asked) < _MOST_PROBED:
            return False  # It may be a weak model, and these few records unlucky.
        raise InputError(f"{error} Check layout, scale, mean, std and channel_order too.") from None
    return True


def _collect(job: ScrapeJob, run: RunScrape) -> Scraped:
    settings = job.fetching.settings
    log.info("Scraping %s at up to %g requests a second.", without_secrets(settings.url), settings.rate)
    snapshot, facts = run(job)
    answers = snapshot.answers()[: settings.records]
    if not answers:
        raise AuditError(f"No record was collected: {facts.stopped_because}.")
    if len(answers) < facts.records:
        raise AuditError("Part of the snapshot was damaged in the store. Run again to collect it anew.")
    counts = f"{len(answers):,} records in {facts.requests:,} requests"
    log.info("Scraped %s and %s. Stopped because %s.", counts, duration(facts.seconds), facts.stopped_because)
    return Scraped(snapshot, answers, facts)
