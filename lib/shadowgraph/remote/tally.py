"""When to stop drawing from a feed that picks records at random, with replacement."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

StopReason = Literal["records", "requests", "coverage", "exhausted"]

_REPEATS_TO_TRUST_COVERAGE = 100
_UNSEEN_WHEN_EXHAUSTED = 0.001


class Tally:
    def __init__(self) -> None:
        self._times_drawn: Counter[str] = Counter()
        self._drawn_once = 0
        self.draws = 0

    def add(self, ids: Iterable[str]) -> None:
        for id_ in ids:
            self.draws += 1
            self._times_drawn[id_] += 1
            self._drawn_once += {1: 1, 2: -1}.get(self._times_drawn[id_], 0)

    @property
    def distinct(self) -> int:
        return len(self._times_drawn)

    @property
    def coverage(self) -> float | None:
        """Good and Turing's estimate of the share of the feed seen. None until repeats make it reliable."""
        if self.draws - self.distinct < _REPEATS_TO_TRUST_COVERAGE:
            return None
        return 1 - self._drawn_once / self.draws

    @property
    def exhausted(self) -> bool:
        """Whether a record that is as likely as the others would almost surely have come by now."""
        if self.coverage is None or self._drawn_once:
            return False
        return self.distinct * math.exp(-self.draws / self.distinct) < _UNSEEN_WHEN_EXHAUSTED


def expected_draws(size: int, share: float) -> int:
    """To see this share of a feed's records. For all of them, until it counts as exhausted."""
    unseen = 1 - share if share < 1 else _UNSEEN_WHEN_EXHAUSTED / size
    return math.ceil(-size * math.log(unseen))


@dataclass(frozen=True)
class StopRule:
    records: int | None = None
    requests: int | None = None
    coverage: float | None = None
    random_draws: bool = True

    def reached(self, tally: Tally, requests: int) -> StopReason | None:
        if self.records and tally.distinct >= self.records:
            return "records"
        # The estimate reaches 1 while a record or two may still be unseen, so 1 means exhausted.
        if self.coverage and self.coverage < 1 and (tally.coverage or 0) >= self.coverage:
            return "coverage"
        if self.random_draws and tally.exhausted:
            return "exhausted"
        if self.requests and requests >= self.requests:
            return "requests"
        return None
