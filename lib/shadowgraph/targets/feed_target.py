"""A feed: a target that chooses the records itself, and serves each image or text with its prediction."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.inputs import KINDS, Images, Inputs, Texts
from shadowgraph.records import Answer
from shadowgraph.remote.client import without_secrets
from shadowgraph.remote.collected import CollectedAnswers
from shadowgraph.remote.feed import FeedFields, FeedFormat, Paging
from shadowgraph.remote.fields import as_predictions
from shadowgraph.remote.jobs import RunScrape, Scraped, ScrapeJob
from shadowgraph.remote.request_queues import Pages, RandomDraws, RequestQueue
from shadowgraph.remote.settings import ScrapeSettings
from shadowgraph.remote.tally import StopRule, expected_draws
from shadowgraph.settings import option
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.storage import parquet
from shadowgraph.storage.store import Store
from shadowgraph.targets.matches import match
from shadowgraph.targets.remote_target import RemoteSettings, RemoteTarget, collect
from shadowgraph.targets.target import Runner, Target, TargetAnswers, check_served, subject_of


class FeedSettings(RemoteSettings, ScrapeSettings):
    outputs: Literal["probabilities", "logits", "labels"] = option("probabilities", "What the feed returns.")
    fields: FeedFields = FeedFields()
    paging: Paging | None = None

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if not (self.records or self.requests or self.coverage or self.paging):
            raise ValueError("say when to stop, with at least one of records, requests and coverage")
        if self.coverage and self.paging:
            raise ValueError("coverage is estimated from random draws, so it can't stop a paged feed")
        return self

    def open(self, shadows: ShadowSettings | None, store: Store, runner: Runner) -> Target:
        return FeedTarget(self, store, runner)

    def snapshot_identity(self, reference: Reference) -> dict[str, object]:
        return self.identity()

    def expected_requests(self, reference: Reference, last_scrape: Mapping[str, Any] | None) -> tuple[int, str] | None:
        last = last_scrape
        if self.paging:
            if not last:
                return None
            share = (self.records or last["records"]) / last["records"]
            return math.ceil(last["requests"] * share), "as in the last run"
        size, basis = reference.records, "if the feed draws one record at a time from the whole reference"
        if last and last["estimated_coverage"]:
            size = round(last["records"] / last["estimated_coverage"])
            basis = f"drawing one at a time from about {size:,} records, as the last run found"
        return expected_draws(size, min((self.records or size) / size, self.coverage or 1)), basis


class FeedTarget(RemoteTarget[FeedSettings]):
    def observe(self, reference: Reference) -> TargetAnswers:
        if not KINDS[reference.kind].can_be_matched:
            raise InputError(
                f"A feed serves images or texts, and the reference holds {reference.kind}. "
                "To send it records, set protocol."
            )
        check_served(self.settings.outputs, reference)
        scraped = scrape(self.store, self.settings, self.runner.scrape, reference.class_names)
        hashed, answers = reference.load(), scraped.answers
        matches = match([answer.id for answer in answers], _served(answers), hashed, self.runner.map_batches)
        answers = [answer for answer, found in zip(answers, matches.matches, strict=True) if found.row is not None]
        if not answers:
            raise InputError(
                f"None of the target's {len(matches.ids):,} {reference.kind} is in the reference. "
                "Is it the right dataset?"
            )
        rows = np.array([found.row for found in matches.matches if found.row is not None])
        ids, outputs_NC = [answer.id for answer in answers], np.stack([answer.prediction for answer in answers])
        predictions = as_predictions(ids, hashed.examples.labels[rows], outputs_NC, self.settings.outputs)
        subject = replace(subject_of(predictions, reference, hashed.examples, rows), inputs=_served(answers))
        name, table = without_secrets(self.settings.url), parquet.to_bytes(matches.table(hashed))
        return TargetAnswers(name, scraped.snapshot.folder, subject, scraped, matches.counts(), table)


def scrape(store: Store, settings: FeedSettings, run: RunScrape, class_names: list[str] | None = None) -> Scraped:
    paging = settings.paging
    messages = FeedFormat(settings.url, settings.fields, paging, settings.outputs, class_names)
    queue: Callable[[CollectedAnswers], RequestQueue] = partial(Pages, start=paging.start) if paging else RandomDraws
    stop = StopRule(settings.records, settings.requests, settings.coverage, random_draws=paging is None)
    classes = len(class_names) if class_names else None
    fetching = settings.fetch_job(messages)
    return collect(ScrapeJob(fetching, store, settings.identity(), stop, queue, settings.outputs, classes), run)


def _served(answers: list[Answer]) -> Inputs:
    if answers[0].text is None:
        return Images([answer.image for answer in answers])
    return Texts.of([answer.text or "" for answer in answers])
