"""Many fetchers send requests; one collector holds the rate budget, the queue of requests and the answers."""

import asyncio
import math
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from shadowgraph.errors import AuditError, InputError, advice_on_classes
from shadowgraph.progress import duration, log
from shadowgraph.remote.collected import TargetChangedError
from shadowgraph.remote.jobs import Permit, Result, ScrapeFacts, ScrapeJob, Status
from shadowgraph.remote.rate import Outcome, RateBudget
from shadowgraph.remote.snapshots import Snapshot
from shadowgraph.remote.tally import StopReason

_CHUNK_RECORDS = 1000
_CHUNK_SECONDS = 5.0

_STOPPED_BECAUSE: dict[StopReason, str] = {
    "records": "the number of distinct records asked for was reached",
    "requests": "the request budget was spent",
    "coverage": "the estimated coverage asked for was reached",
    "exhausted": "there are no more records",
}


class Collector:
    """Unless the target draws at random, the last requests repeat the first, and so show a new model."""

    def __init__(self, job: ScrapeJob) -> None:
        self._settings = settings = job.fetching.settings
        self._budget = RateBudget(settings.rate, settings.retries, settings.longest_pause, settings.startup_seconds)
        fresh, unfinished = Snapshot.new(job.store, job.identity), Snapshot.unfinished(job.store, job.identity)
        self._most_requests = most = job.stop.requests
        self._recheck_due = not job.stop.random_draws and most != 1
        self._rechecked = 0
        stop = job.stop
        if most and self._recheck_due:
            stop = replace(stop, requests=most - max(1, min(job.rechecks, most // 10)))
        ours = bool(job.earlier and unfinished and unfinished.folder == job.earlier.snapshot_folder)
        self._collected = job.collects(fresh, unfinished, stop, settings.answer_tolerance, trusted=ours)
        self._queue = job.queue(self._collected)
        self._work: dict[int, Any] = {}
        self._classes, self._most_records = job.classes, job.stop.records
        self._output_kind, self._ragged = job.outputs, job.ragged
        self._outputs: int | None = None
        self._outcomes: Counter[Outcome] = Counter()
        self._stop_reason: StopReason | None = None
        self._error: AuditError | None = None
        self._one_at_a_time = asyncio.Lock()
        self._state_changed = asyncio.Event()
        self._started: float | None = None
        if job.earlier:
            self._take_over(job.earlier, job.earlier_ended)
        if job.earlier or job.follows_another or unfinished:
            self._budget.cool_down(time.monotonic())

    def _take_over(self, earlier: Status, ended: float) -> None:
        self._budget, self._outcomes, self._started = earlier.budget, earlier.outcomes, earlier.started
        unreported = self._budget.take_over(earlier.at, ended)
        self._collected.requests = max(self._collected.requests, earlier.requests + unreported)
        self._collected.resumed_records = earlier.resumed_records

    def halt(self) -> None:
        self._fail(AuditError("The scrape was stopped."))

    async def exchange(self, last: Result | None) -> Permit | None:
        """Takes a fetcher's last result. Returns a permit when it may send again, or None when it is done."""
        try:
            if last:
                self._settle(last)
            async with self._one_at_a_time:
                return await self._next_permit()
        except AuditError as error:
            self._fail(error)
            return None

    def _fail(self, error: AuditError) -> None:
        if self._error is None or isinstance(error, TargetChangedError):
            self._error = error
        self._state_changed.set()

    def _settle(self, result: Result) -> None:
        self._state_changed.set()
        result = self._checked(result)
        if result.refusal:
            self._fail(result.refusal)
        outcome = result.attempt.outcome
        self._outcomes[outcome] += 1
        self._budget.settle(result.permit, result.attempt, time.monotonic())
        if self._error:
            return
        if result.permit in self._work:
            for answer in result.reply.answers if result.reply else ():
                self._collected.add(answer)
            faulty = outcome is not Outcome.THROTTLED and not self._budget.awaiting_startup
            self._queue.settle(self._work.pop(result.permit), result.reply, faulty)
        elif result.reply:
            self._rechecked += 1
            enough = self._collected.recheck(result.reply.answers)
            self._recheck_due = not enough and self._queue.again(self._rechecked) is not None
            if self._recheck_due and self._collected.requests == self._most_requests:
                log.warning("The request budget allowed only a short check for a new model, which may miss one.")

    def _checked(self, result: Result) -> Result:
        """The first answer must suit the audit, or the budget would be wasted. Later ones must be like it."""
        for answer in result.reply.answers if result.reply else ():
            outputs, problem = len(answer.prediction), None
            if self._outputs is None and self._classes:
                if outputs != self._classes and (outputs, self._classes) != (1, 2):
                    problem = f"The target gives {outputs} outputs, but the reference has {self._classes} classes."
                    problem += (
                        ' If it returns a class, set outputs = "labels".'
                        if outputs == 1
                        else f" {advice_on_classes(outputs, self._classes)}"
                    )
                elif self._output_kind == "probabilities" and np.abs(answer.prediction - 0.5).max() > 0.501:
                    problem = 'The target\'s outputs are not from 0 to 1. If they are logits, set outputs = "logits".'
            if problem:
                return replace(result, refusal=InputError(problem))
            self._outputs = self._outputs or outputs
            if outputs != self._outputs and not self._ragged:
                detail = f"{outputs} outputs where earlier answers had {self._outputs}"
                return Result(result.permit, replace(result.attempt, outcome=Outcome.UNEXPECTED, detail=detail))
        return result

    def _stopped(self) -> bool:
        self._stop_reason = self._stop_reason or ("exhausted" if self._queue.finished else self._collected.stop_reason)
        can_recheck = self._recheck_due and self._collected.requests < (self._most_requests or math.inf)
        return bool(self._error or (self._stop_reason and not can_recheck))

    async def _next_permit(self) -> Permit | None:
        while not self._stopped():
            now = time.monotonic()
            ready = not self._budget.in_flight if self._stop_reason else self._queue.ready()
            wait = self._budget.earliest() - now if ready else math.inf
            if wait <= 0:
                self._started = self._started or now
                self._collected.requests += 1
                number = self._budget.grant(now)
                if self._stop_reason:
                    return Permit(number, self._queue.again(self._rechecked))
                self._work[number] = self._queue.take()
                return Permit(number, self._work[number])
            self._budget.check_wait(now)
            self._state_changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(min(wait, 60)):
                    await self._state_changed.wait()
        return None

    def status(self) -> Status:
        collected = self._collected
        return Status(
            at=time.monotonic(),
            progress=self._progress(),
            share_done=self._share_done(),
            proven=bool(collected.held and self._outputs and not (self._queue.probing or self._error)),
            records=collected.tally.distinct,
            snapshot_folder=collected.snapshot.folder,
            budget=self._budget.copy(),
            requests=collected.requests,
            outcomes=self._outcomes.copy(),
            resumed_records=collected.resumed_records,
            started=self._started,
        )

    def _share_done(self) -> float | None:
        records, requests = self._collected.tally.distinct, self._collected.requests
        limits = (records, self._queue.size), (records, self._most_records), (requests, self._most_requests)
        return max((min(done / limit, 1) for done, limit in limits if limit), default=None)

    def _progress(self) -> str:
        if self._budget.awaiting_startup:
            return "the target has not answered yet, and may be starting. Waiting for it"
        collected, pause = self._collected, self._budget.paused_until - time.monotonic()
        line = f"{collected.tally.distinct:,} records in {collected.requests:,} requests"
        if coverage := self._queue.coverage():
            line += f", about {coverage:.0%} of the feed"
        if pause > 1:
            return f"{line}; pausing for {duration(pause)}"
        return (
            f"{line}; slowed to {self._budget.rate:.3g} a second" if self._budget.rate < self._settings.rate else line
        )

    async def collect(self) -> tuple[Snapshot, ScrapeFacts]:
        """Commits chunks until the scrape ends. What came before a failure is kept."""
        committed = time.monotonic()
        while not self._stopped() or (self._budget.in_flight and not self._error):
            await asyncio.sleep(0.05)
            due = self._collected.uncommitted >= _CHUNK_RECORDS or time.monotonic() - committed > _CHUNK_SECONDS
            if due and not self._collected.checking:
                await self._commit()
                committed = time.monotonic()

        if isinstance(self._error, TargetChangedError):  # Its chunks may hold answers of both models.
            await asyncio.to_thread(self._collected.snapshot.close, "the target changed")
        elif not (self._error and self._collected.checking):
            await self._commit()
        if self._error:
            raise self._error
        if self._recheck_due and self._collected.unverified:
            raise AuditError("The request budget ran out before the last check for a new model. Run again to make it.")
        return self._collected.snapshot, self._facts()

    async def _commit(self) -> None:
        if self._collected.has_uncommitted_draws:
            try:
                await asyncio.to_thread(self._collected.snapshot.commit, self._collected.take_chunk())
            except AuditError as error:
                self._fail(error)

    def _facts(self) -> ScrapeFacts:
        collected, outcomes = self._collected, self._outcomes
        assert self._stop_reason
        return ScrapeFacts(
            self._stop_reason,
            _STOPPED_BECAUSE[self._stop_reason],
            min(collected.tally.distinct, self._most_records or collected.tally.distinct),
            collected.resumed_records,
            collected.requests,
            outcomes[Outcome.THROTTLED],
            outcomes.total() - outcomes[Outcome.ANSWERED] - outcomes[Outcome.THROTTLED],
            self._queue.coverage(),
            time.monotonic() - self._started if self._started else 0.0,
        )
