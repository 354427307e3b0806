"""The records of one scrape: which are new, whether the model has changed, and whether to resume."""

import hashlib

import numpy as np

from shadowgraph.errors import AuditError
from shadowgraph.progress import log
from shadowgraph.records import Answer, Floats, decimals_of
from shadowgraph.remote.snapshots import Chunk, Snapshot
from shadowgraph.remote.tally import StopReason, StopRule, Tally

EVIDENCE_NEEDED, _EXACT = 300, 100
_RENAMED_TO_BE_SURE = 10


class TargetChangedError(AuditError):
    pass


def _changed(record: str) -> TargetChangedError:
    return TargetChangedError(
        f"The target gave two different answers for record '{record}'. If its model was replaced, "
        "run again for a fresh snapshot. If its outputs are noisy by design, raise answer_tolerance."
    )


def _content(answer: Answer) -> bytes | None:
    served = answer.image or (answer.text or "").encode()
    return hashlib.sha256(served).digest()[:12] if served else None


def same_answer(first: Floats, second: Floats, tolerance: float) -> bool:
    """Allows for the rounding that differs between a server's batches or replicas."""
    if first.shape != second.shape:
        return False
    if first.min() < 0 or first.max() > 1:  # Logits.
        return bool(np.abs(first.clip(-1e3) - second.clip(-1e3)).mean() <= 10 * tolerance)
    # Two accurate models agree on the top class. It is the small probabilities that tell them apart.
    both = (first > 0) & (second > 0)
    log_gaps = np.abs(np.log(first[both]) - np.log(second[both]))
    return bool(np.abs(first - second).max() <= tolerance and log_gaps.sum() <= 10 * tolerance * len(first))


def _evidence(first: Floats, second: Floats) -> int:
    """How much it says that an answer came back the same: 3, 20 or 300 such answers confirm a snapshot."""
    if np.isin(first, (0, 1)).all():  # Two accurate models give nearly all the same labels.
        return 1
    exact = decimals_of(first) is None and np.allclose(first, second, rtol=1e-5, atol=0)
    return _EXACT if exact else 15


class CollectedAnswers:
    """Collects into a new snapshot, and goes over to the unfinished one once enough of its answers recur.

    A feed can't be asked for a given record, so the check rides on ordinary draws, and none is wasted.
    """

    def __init__(
        self, fresh: Snapshot, unfinished: Snapshot | None, stop: StopRule, tolerance: float, trusted: bool = False
    ) -> None:
        """The unfinished snapshot is `trusted` if this very run collected it."""
        self.snapshot, self._stop, self._tolerance = fresh, stop, tolerance
        self.tally = Tally()
        self.requests = self.resumed_records = 0
        self.page: str | None = None
        self.resume_page: str | None = None
        self.held: dict[str, Floats] = {}
        self.unverified = 0
        """The records that have come since the first answers were last seen to hold."""
        self._evidence_of_recheck = 0
        self._first_served: dict[bytes, Floats] = {}
        self._renamed: set[bytes] | None = set()
        """Images or texts that came back with a new id and a new answer. None if the feed always does that."""
        self._new: list[Answer] = []
        self._draws: list[str] = []
        self._committed_requests = 0

        self._unfinished = unfinished
        self._earlier: dict[str, Floats] = {}
        self._earlier_served: dict[bytes, Floats] = {}
        self._earlier_draws: list[str] = []
        self._earlier_requests = 0
        self._earlier_page: str | None = None
        self._confirmed: dict[str, int] = {}
        for chunk in unfinished.chunks() if unfinished else ():
            self._earlier.update((answer.id, answer.prediction) for answer in chunk.answers)
            self._earlier_served |= {key: a.prediction for a in chunk.answers if (key := _content(a))}
            self._earlier_draws += chunk.draws
            self._earlier_requests += chunk.requests
            if chunk.held == len(self._earlier):  # Otherwise a chunk was lost, and its pages must be read again.
                self._earlier_page = chunk.page
        if trusted:
            self._resume()
            self.unverified = len(self.held)
        elif self._earlier:
            log.info(
                "An unfinished run holds %s records. Checking that they still apply.",
                f"{len(self._earlier):,}",
            )

    @property
    def stop_reason(self) -> StopReason | None:
        return self._stop.reached(self.tally, self.requests)

    @property
    def uncommitted(self) -> int:
        return len(self._new)

    @property
    def has_uncommitted_draws(self) -> bool:
        return bool(self._draws)

    @property
    def checking(self) -> bool:
        return bool(self._earlier)

    def add(self, answer: Answer) -> None:
        if answer.id in self.held:
            if not same_answer(self.held[answer.id], answer.prediction, self._tolerance):
                raise _changed(answer.id)
        elif self._stop.records and len(self.held) >= self._stop.records:
            return
        else:
            self.held[answer.id] = answer.prediction
            self._new.append(answer)
            self.unverified += 1
            self._check_content(answer)
        self._draws.append(answer.id)
        self.tally.add([answer.id])
        if answer.id in self._earlier:
            self._check(answer)

    def recheck(self, answers: list[Answer]) -> bool:
        """Compares answers that were asked for again. Returns whether enough have now come back the same."""
        self.unverified = 0
        for answer in answers:
            first = self.held.get(answer.id)
            if first is None and self._renamed is not None:
                first = self._first_served.get(_content(answer) or b"")
            if first is not None:
                if not same_answer(first, answer.prediction, self._tolerance):
                    raise _changed(answer.id)
                weight = _evidence(first, answer.prediction)
                self._evidence_of_recheck += EVIDENCE_NEEDED if weight == _EXACT else weight
        return self._evidence_of_recheck >= EVIDENCE_NEEDED

    def _check_content(self, answer: Answer) -> None:
        """A feed may give a new model's records new ids, so that no id ever has two answers."""
        if (content := _content(answer)) is None or self._renamed is None:
            return
        if content not in self._first_served:
            self._first_served[content] = answer.prediction
            return
        if same_answer(self._first_served[content], answer.prediction, self._tolerance):
            return
        if content in self._renamed:  # A third id. The picture is a placeholder, and says nothing of the record.
            self._renamed = None
            return
        self._renamed.add(content)
        if len(self._renamed) >= _RENAMED_TO_BE_SURE:
            raise _changed(answer.id)

    def _check(self, answer: Answer) -> None:
        if not same_answer(self._earlier[answer.id], answer.prediction, self._tolerance):
            log.info("The target's answers have changed since the unfinished run, so this one starts afresh.")
            self._earlier = {}
            return
        self._confirmed[answer.id] = _evidence(self._earlier[answer.id], answer.prediction)
        if sum(self._confirmed.values()) >= EVIDENCE_NEEDED:
            log.info("Its answers still come back the same. Resuming.")
            self._resume()

    def _resume(self) -> None:
        assert self._unfinished
        self.snapshot, self.resumed_records = self._unfinished, len(self._earlier)
        self._new = [new for new in self._new if new.id not in self._earlier]
        self.held.update(self._earlier)
        self._first_served |= self._earlier_served
        self.unverified = 0
        self.resume_page = self._earlier_page
        self.tally.add(id_ for id_ in self._earlier_draws if id_ in self._earlier)
        self.requests += self._earlier_requests
        self._committed_requests += self._earlier_requests
        self._earlier = {}

    def take_chunk(self) -> Chunk:
        chunk = Chunk(self._new, self._draws, self.requests - self._committed_requests, len(self.held), self.page)
        self._new, self._draws, self._committed_requests = [], [], self.requests
        return chunk
