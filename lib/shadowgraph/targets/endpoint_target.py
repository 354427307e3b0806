"""An endpoint: a target that is sent the reference's records, in batches, and answers with their predictions."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shadowgraph.data.examples import Examples
from shadowgraph.data.outputs.views import MOST_VIEWS
from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.inputs import KINDS
from shadowgraph.metrics.sanity import AtChanceError, check_accuracy
from shadowgraph.progress import log
from shadowgraph.records import Floats, rows_of
from shadowgraph.remote.client import without_secrets
from shadowgraph.remote.collected import EVIDENCE_NEEDED
from shadowgraph.remote.fields import Outputs, as_predictions
from shadowgraph.remote.jobs import FetchJob, Scraped, ScrapeJob
from shadowgraph.remote.protocols.protocol import OtherOutputNeededError
from shadowgraph.remote.queries import EndpointFormat, QuerySettings
from shadowgraph.remote.request_queues import Batches
from shadowgraph.remote.tally import StopRule
from shadowgraph.settings import option
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.storage.store import Store
from shadowgraph.targets.asked_views import put_together, with_further_views
from shadowgraph.targets.remote_target import RemoteSettings, RemoteTarget, collect
from shadowgraph.targets.target import Runner, Target, TargetAnswers, check_served, subject_of

_OPTIONAL = ("columns", "binary_tensors", "views")
"""Left out of a snapshot's identity unless they are set, because stored snapshots may predate them."""

_MOST_PROBED = 800
_USEFUL_LEAD_OVER_CHANCE = 0.15
_BUDGET_TO_PLAN_ON = 0.9  # Retries take some.
_SAMPLE_SEED = 0xCA4D1DA7E


class EndpointSettings(RemoteSettings, QuerySettings):
    views: int = option(1, "The most flips and shifts to send of each image, within `requests`.", ge=1, le=MOST_VIEWS)

    def open(self, shadows: ShadowSettings | None, store: Store, runner: Runner) -> Target:
        return EndpointTarget(self, store, runner)

    def check_credentials(self) -> None:
        super().check_credentials()
        self.secrets()

    def identity(self) -> dict[str, object]:
        found = super().identity() | {"views": None}
        return {key: value for key, value in found.items() if value is not None or key not in _OPTIONAL}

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
        found = self.identity() | {"dataset": reference.content_digest, "records": self._records_to_send(reference)}
        return found | ({"views": views} if (views := self.views_in_budget(reference)) > 1 else {})

    def views_in_budget(self, reference: Reference) -> int:
        """Every record once comes before any record twice."""
        if self.views > 1 and not (reference.has_images and reference.class_names):
            raise InputError("Views are flips and shifts, for a classifier of images. Leave target.views out.")
        if self.requests is None:
            return self.views
        room = _BUDGET_TO_PLAN_ON * (self.requests - self.rechecks) * self.records_per_request
        return int(np.clip(room // self._records_to_send(reference), 1, self.views))

    def views_to_ask(self, shadows: ShadowSettings | None, reference: Reference) -> dict[str, Any]:
        if shadows and (shadows.views or self.views) != self.views:
            raise InputError("Views multiply an endpoint's requests, so set their number in target.views alone.")
        return {"views": self.views_in_budget(reference), "views_from": "flips"}

    def expected_requests(self, reference: Reference, last_scrape: Mapping[str, Any] | None) -> tuple[int, str]:
        records, views, size = (
            self._records_to_send(reference),
            self.views_in_budget(reference),
            self.records_per_request,
        )
        batches, each = math.ceil(records * views / size), f"{views} views of " if views > 1 else ""
        return batches + min(self.rechecks, batches), f"{each}{records:,} records in batches of {size}, then a check"


class EndpointTarget(RemoteTarget[EndpointSettings]):
    def observe(self, reference: Reference) -> TargetAnswers:
        records = reference.load().examples
        scraped = self._query(reference, records)
        ids = [answer.id for answer in scraped.answers]
        outputs_NC = np.stack([answer.prediction for answer in scraped.answers])
        answers = as_predictions(ids, np.zeros(len(ids)), outputs_NC, self.settings.outputs)
        answers = put_together(answers, records.ids, self.settings.views_in_budget(reference))
        rows = rows_of(answers.ids, records.ids)
        subject = subject_of(replace(answers, labels=records.labels[rows]), reference, records, rows)
        return TargetAnswers(without_secrets(self.settings.url), scraped.snapshot.folder, subject, scraped)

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
        views, shape = settings.views_in_budget(reference), reference.shape(settings.image_size)
        if views < settings.views:
            log.info("The request budget allows %d of the %d views of each record.", views, settings.views)
        candidates = with_further_views(candidates, views, shape)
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
    check_served(settings.outputs, reference)
    if not KINDS[reference.kind].can_be_sent:
        raise InputError("A sparse matrix can't be sent to an endpoint.")
    if KINDS[reference.kind].has_named_columns and not settings.columns:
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
