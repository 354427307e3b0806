"""What to ask the target for next: a random draw, the next page, or the next batch of candidates."""

from collections import Counter, deque
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from shadowgraph.data.examples import Examples
from shadowgraph.errors import AuditError, InputError
from shadowgraph.records import Floats
from shadowgraph.remote.calls import Reply
from shadowgraph.remote.collected import CollectedAnswers

_FIRST_PROBE = 100


class RequestQueue(Protocol):
    @property
    def size(self) -> int | None:
        """How many records it will ask about, if it knows."""

    @property
    def finished(self) -> bool: ...

    @property
    def probing(self) -> bool:
        """Whether the answers so far are too few to show that the settings are right."""

    def ready(self) -> bool:
        """False while the next request depends on one in flight."""

    def take(self) -> Any: ...

    def again(self, number: int) -> Any | None:
        """The work of an early request, from 0, if it can be asked for again."""

    def settle(self, work: Any, reply: Reply | None, faulty: bool) -> None:
        """Called after the answers have been kept. With no reply, the work is to be done again."""

    def coverage(self) -> float | None: ...


class RandomDraws:
    finished = False  # Only the stop rule can tell.
    probing = False
    size = None

    def __init__(self, collected: CollectedAnswers) -> None:
        self._collected = collected

    def ready(self) -> bool:
        return True

    def take(self) -> None:
        return None

    def again(self, number: int) -> None:
        return None

    def settle(self, work: None, reply: Reply | None, faulty: bool) -> None:
        pass

    def coverage(self) -> float | None:
        return self._collected.tally.coverage


class Pages:
    """One page at a time. A resumed scrape reads from the start until its old answers are confirmed."""

    probing = False
    size = None

    def __init__(self, collected: CollectedAnswers, start: str) -> None:
        self._collected, self._start, self._next = collected, start, start
        self._in_flight = self.finished = False
        self._read: set[str] = set()
        self._last_ids: list[str] = []

    def ready(self) -> bool:
        return not self._in_flight

    def take(self) -> str:
        self._in_flight = True
        return self._next

    def again(self, number: int) -> str | None:
        return None if number else self._start

    def settle(self, page: str, reply: Reply | None, faulty: bool) -> None:
        self._in_flight = False
        if reply is None:
            return
        collected, ids = self._collected, [answer.id for answer in reply.answers]
        # Some feeds answer a page past the end with the last one again.
        repeated = bool(ids) and ids == self._last_ids
        if repeated and len(self._read) == 1:
            raise InputError("The feed's second page is the same as its first. Check the paging parameter's name.")
        self._read.add(page)
        self._last_ids, collected.page = ids, page
        jump, collected.resume_page = collected.resume_page, None
        if jump and jump not in self._read:
            self._next = collected.page = jump
        elif reply.next_page is None or reply.next_page in self._read or repeated:
            self.finished = True
        else:
            self._next = reply.next_page

    def coverage(self) -> float | None:
        return 1.0 if self.finished else None


class Batches:
    """Goes slowly until `probe` accepts the first answers.

    `probe` raises if the settings are wrong, and returns False if it needs more records to tell.
    """

    def __init__(
        self,
        collected: CollectedAnswers,
        candidates: Examples,
        size: int,
        retries: int,
        probe: Callable[[Examples, Floats], bool] | None,
    ) -> None:
        self._collected, self._candidates, self._size, self._retries = collected, candidates, size, retries
        self._probe = probe
        self._probe_at = min(_FIRST_PROBE, len(candidates))
        self.size = len(candidates)
        self._unasked = deque(range(len(candidates)))
        self._again: deque[Examples] = deque()
        self._faults: Counter[str] = Counter()
        self._in_flight = 0

    def _drop_held(self) -> None:
        while self._unasked and self._candidates.ids[self._unasked[0]] in self._collected.held:
            self._unasked.popleft()

    @property
    def finished(self) -> bool:
        self._drop_held()
        return not (self._unasked or self._again or self._in_flight)

    @property
    def probing(self) -> bool:
        return self._probe is not None

    def ready(self) -> bool:
        self._drop_held()
        if not (self._unasked or self._again):
            return False
        return not (self._in_flight and (self.probing or self._collected.checking))

    def take(self) -> Examples:
        self._in_flight += 1
        if self._again:
            return self._again.popleft()
        rows: list[int] = []
        while self._unasked and len(rows) < self._size:
            rows.append(self._unasked.popleft())
            self._drop_held()
        return self._candidates.take(np.array(rows))

    def again(self, number: int) -> Examples | None:
        rows = np.arange(number * self._size, min((number + 1) * self._size, len(self._candidates)))
        return self._candidates.take(rows) if len(rows) else None

    def settle(self, batch: Examples, reply: Reply | None, faulty: bool) -> None:
        self._in_flight -= 1
        if reply is None:
            self._faults[batch.ids[0]] += faulty
            if self._faults[batch.ids[0]] > self._retries:
                raise AuditError(f"The target keeps failing on the batch that starts with record '{batch.ids[0]}'.")
            self._again.append(batch)
        elif self._probe and len(self._collected.held) >= self._probe_at:
            held = self._collected.held
            seen = self._candidates.take(np.flatnonzero([id_ in held for id_ in self._candidates.ids]))
            if self._probe(seen, np.stack([held[id_] for id_ in seen.ids])):
                self._probe = None
            self._probe_at = min(2 * len(held), len(self._candidates))

    def coverage(self) -> float | None:
        return None
