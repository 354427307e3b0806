"""An endpoint: a target that is sent the reference's records, in batches, and answers with their predictions."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shadowgraph.data.examples import Examples
from shadowgraph.data.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.metrics.sanity import AtChanceError, check_accuracy
from shadowgraph.progress import log
from shadowgraph.records import Floats, rows_of
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.storage.store import Store
from shadowgraph.targets.client import without_secrets
from shadowgraph.targets.collected import EVIDENCE_NEEDED
from shadowgraph.targets.fields import Outputs, as_predictions
from shadowgraph.targets.jobs import FetchJob, Scraped, ScrapeJob
from shadowgraph.targets.protocols.protocol import OtherOutputNeededError
from shadowgraph.targets.queries import EndpointFormat, QuerySettings
from shadowgraph.targets.remote import RemoteSettings, RemoteTarget, collect
from shadowgraph.targets.request_queues import Batches
from shadowgraph.targets.tally import StopRule
from shadowgraph.targets.target import Observed, Runner, Target, subject_of

_OPTIONAL = ("columns", "binary_tensors")
"""Left out of a snapshot's identity unless they are set, because stored snapshots may predate them."""

_MOST_PROBED = 800
_USEFUL_LEAD_OVER_CHANCE = 0.15
_SAMPLE_SEED = 0xCA4D1DA7E


class EndpointSettings(RemoteSettings, QuerySettings):
    def open(self, shadows: ShadowSettings | None, store: Store, runner: Runner) -> Target:
        return EndpointTarget(self, store, runner)

    def check_credentials(self) -> None:
        super().check_credentials()
        self.secrets()

    def identity(self) -> dict[str, object]:
        return {key: value for key, value in super().identity().items() if value is not None or key not in _OPTIONAL}

    def without_secrets(self) -> dict[str, Any]:
        # In case a key was typed into the template.
        return super().without_secrets() | ({} if self.request is None else {"request": "[hidden]"})

    @property
    def rechecks(self) -> int:
        """Two models give mostly the same labels, so it takes many of those to tell them apart."""
        return math.ceil(EVIDENCE_NEEDED / self.records_per_request) if self.outputs == "labels" else 1

    def _records_to_send(self, reference: Reference) -> int:
        return min(self.records or reference.records, reference.records)

    def snapshot_identity(self, reference: Reference) -> dict[str, object]:
        return self.identity() | {"dataset": reference.content_digest, "records": self._records_to_send(reference)}

    def expected_requests(self, reference: Reference, last_scrape: Mapping[str, Any] | None) -> tuple[int, str]:
        records, size = self._records_to_send(reference), self.records_per_request
        batches = math.ceil(records / size)
        return batches + min(self.rechecks, batches), f"{records:,} records in batches of {size}, then a check"


class EndpointTarget(RemoteTarget[EndpointSettings]):
    def observe(self, reference: Reference) -> Observed:
        records = reference.load().examples
        scraped = self._query(reference, records)
        ids = [answer.id for answer in scraped.answers]
        rows, outputs_NC = rows_of(ids, records.ids), np.stack([answer.prediction for answer in scraped.answers])
        predictions = as_predictions(ids, records.labels[rows], outputs_NC, self.settings.outputs)
        subject = subject_of(predictions, reference, records, rows)
        return Observed(without_secrets(self.settings.url), scraped.snapshot.folder, subject, scraped)

    def _query(self, reference: Reference, records: Examples) -> Scraped:
        settings = self.settings
        job = self._job(reference, records)
        try:
            return collect(job, self.runner.scrape)
        except OtherOutputNeededError as error:
            if settings.request or settings.requests == 1:
                raise
            output = error.args[1]
        log.info("The server's default output holds labels. Asking for '%s' instead.", output)
        fetching = _fetch_job(settings.model_copy(update={"output_name": output}), reference)
        stop = replace(job.stop, requests=settings.requests and settings.requests - 1)
        return collect(replace(job, fetching=fetching, stop=stop, follows_another=True), self.runner.scrape)

    def _job(self, reference: Reference, records: Examples) -> ScrapeJob:
        settings = self.settings
        # In a random order, so that the first answers, or all that a budget allows, are a fair sample.
        candidates = records.take(np.random.default_rng(_SAMPLE_SEED).permutation(len(records))[: settings.records])
        probe = partial(_probe, settings.outputs)
        queue = partial(
            Batches, candidates=candidates, size=settings.records_per_request, retries=settings.retries, probe=probe
        )
        return ScrapeJob(
            _fetch_job(settings, reference),
            self.store,
            settings.snapshot_identity(reference),
            StopRule(requests=settings.requests, random_draws=False),
            queue,
            settings.outputs,
            len(records.class_names),
            settings.rechecks,
        )


def _fetch_job(settings: EndpointSettings, reference: Reference) -> FetchJob:
    shape, names = (
        reference.shape(settings.image_size),
        reference.column_names or reference.artifact.facts.get("feature_names"),
    )
    if (settings.outputs == "quantities") != (reference.task == "regression"):
        raise InputError('target.outputs = "quantities" and reference.task = "regression" go together.')
    if reference.kind == "sparse":
        raise InputError("A sparse matrix can't be sent to an endpoint.")
    if reference.kind == "table" and not settings.columns:  # Its columns differ in type, so they can only go by name.
        settings = settings.model_copy(update={"columns": True})
    return settings.fetch_job(
        EndpointFormat(settings, reference.class_names, shape, reference.has_images, settings.secrets(), names)
    )


def _probe(outputs: Outputs, asked: Examples, outputs_NC: Floats) -> bool:
    if outputs == "quantities":  # Their task checks them once all are in.
        return True
    try:
        check_accuracy(as_predictions(asked.ids, asked.labels, outputs_NC, outputs))
    except AtChanceError as error:
        found = error.accuracy
        if found.accuracy.high > found.chance + _USEFUL_LEAD_OVER_CHANCE and len(asked) < _MOST_PROBED:
            return False  # It may be a weak model, and these few records unlucky.
        raise InputError(f"{error} Check layout, scale, mean, std and channel_order too.") from None
    return True
