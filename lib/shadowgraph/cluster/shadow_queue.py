"""Which shadows a free trainer gets next."""

import math
import time
from collections import deque


class ShadowQueue:
    def __init__(self, shadows: list[int], trainers: int, deadline: float | None) -> None:
        self.waiting = deque(shadows)
        self.seconds_each: float | None = None
        self._trainers, self._deadline = trainers, deadline
        self._fair_share = math.ceil(len(shadows) / trainers)

    def take(self, at_once: int) -> list[int]:
        count = min(at_once, self._fair_share)
        if self._deadline is not None:
            count = self._within_budget(count, self._deadline - time.monotonic())
        return [self.waiting.popleft() for _ in range(min(count, len(self.waiting)))]

    def can_spare(self, at_once: int) -> bool:
        """Whether a busy trainer may be given its next shadows now, with no other going idle for it."""
        return self._deadline is None and len(self.waiting) > self._trainers * at_once

    def put_back(self, shadows: list[int]) -> None:
        self.waiting.extendleft(reversed(shadows))

    def _within_budget(self, count: int, seconds_left: float) -> int:
        if self.seconds_each is None:  # Nothing is known of the cost until a first pair has trained.
            return min(count, 2)
        fit = max(0, int(seconds_left / self.seconds_each))
        # The other half of a pair may go to another trainer, which is free within one shadow's time.
        if fit < 2:
            # Half a pair is of no use, so one that has begun is finished.
            self.waiting = deque(shadow for shadow in self.waiting if shadow ^ 1 not in self.waiting)
            return 1
        return min(count, fit // 2 * 2)
