"""Which shadows a free trainer gets next."""

import math
import time
from collections import deque


class ShadowQueue:
    def __init__(self, shadows: list[int], trainers: int, deadline: float | None, assured: int = 0) -> None:
        """Shadows with a number below `assured` are trained whatever the deadline."""
        self.waiting = deque(shadows)
        self.seconds_each: float | None = None
        self._trainers, self._deadline, self._assured = trainers, deadline, assured
        self._fair_share = math.ceil(len(shadows) / trainers)

    def take(self, at_once: int, another_is_free_in: float = math.inf) -> list[int]:
        count = min(at_once, self._fair_share)
        if self._deadline is not None:
            if assured := sum(shadow < self._assured for shadow in self.waiting):
                count = min(count, assured)
            else:
                count = self._within_budget(count, self._deadline - time.monotonic(), another_is_free_in)
        return [self.waiting.popleft() for _ in range(min(count, len(self.waiting)))]

    def can_spare(self, at_once: int) -> bool:
        """Whether a busy trainer may be given its next shadows now, with no other going idle for it."""
        return self._deadline is None and len(self.waiting) > self._trainers * at_once

    def put_back(self, shadows: list[int]) -> None:
        self.waiting.extendleft(reversed(shadows))

    def _within_budget(self, count: int, seconds_left: float, another_is_free_in: float) -> int:
        if self.seconds_each is None:  # Nothing is known of the cost until a first pair has trained.
            return min(count, 2)
        fit = max(0, int(seconds_left / self.seconds_each))
        if fit >= 2:
            return min(count, fit // 2 * 2)
        if another_is_free_in + self.seconds_each > seconds_left:  # Nor could that one train the other half of a pair.
            # Half a pair is of no use, so one that has begun is finished.
            self.waiting = deque(shadow for shadow in self.waiting if shadow ^ 1 not in self.waiting)
        return 1
