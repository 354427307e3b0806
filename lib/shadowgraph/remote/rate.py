"""The one rate budget for a target. Every request, retry or not, takes a permit from it.

Spacing requests evenly is not enough: a delay on the way can bunch them up at the server. But a request
has certainly arrived once it is answered. So, of N slots, each stays taken until a whole period after its
request's answer, and the server can never count more than N in a period.

The class does no waiting and reads no clock, so tests can drive it with simulated time.
"""

import copy
import math
from collections import deque
from dataclasses import dataclass
from enum import Enum
from typing import Self

from shadowgraph.errors import AuditError, InputError
from shadowgraph.progress import duration
from shadowgraph.remote.limits import Limits, Quota

_CLOCK_MARGIN = 1.01
_CATCH_UP_SECONDS = 0.05
_PACED_POLICY_SECONDS = 60
_RETRIES_IF_NEVER_ANSWERED = 3
_LONGEST_BACKOFF = 15


class Outcome(Enum):
    ANSWERED = "answered"
    THROTTLED = "throttled"
    FAILED = "failed"
    """A 5xx, a broken body or a time-out."""
    UNREACHABLE = "unreachable"
    UNEXPECTED = "unexpected"
    """A whole answer, in another form than the settings describe."""


@dataclass(frozen=True)
class Attempt:
    outcome: Outcome
    detail: str = ""
    limits: Limits | None = None
    """None if no response came."""
    seconds: float = math.inf
    may_be_starting: bool = False
    """Whether a server that is still starting would fail this way."""


class RateBudget:
    def __init__(self, rate: float, retries: int, longest_pause: float, startup_seconds: float = 0) -> None:
        self._ceiling = self.rate = rate
        self._retries = retries
        self._longest_pause = longest_pause
        self._startup_seconds = startup_seconds
        self._first_granted = math.inf
        self.awaiting_startup = False
        self._own_quota = Quota(math.ceil(rate), math.ceil(rate) / rate)
        self._policies: tuple[Quota, ...] = ()

        self.granted = 0
        self.in_flight: set[int] = set()
        self._finished: deque[float] = deque()
        self._quickest = math.inf
        self._next_paced = self.paused_until = -math.inf

        self._allowances: list[tuple[int, float]] = []
        """From the newest response: the last permit that the server has room for, and until when."""
        self._newest_response = 0
        self._ever_answered = self._ever_spent = False
        self._cautious = True
        self._failed_rounds = 0
        self._last_before_backoff = 0

    def copy(self) -> Self:
        other = copy.copy(self)
        other.in_flight, other._finished = set(self.in_flight), deque(self._finished)
        return other

    def cool_down(self, now: float) -> None:
        """Lets requests that another process sent drop out of the target's count."""
        self.paused_until = max(self.paused_until, now + self._own_quota.seconds * _CLOCK_MARGIN)
        self._cautious = True

    def take_over(self, copied: float, ended: float) -> int:
        """For a copy whose original was lost. Charges, and returns, the most that it can have granted since."""
        seconds = ended - max(copied, self.paused_until)
        unreported = math.ceil((seconds + _CATCH_UP_SECONDS) * self._ceiling) if seconds > 0 else 0
        self._finished += [ended] * (len(self.in_flight) + unreported)
        self.in_flight.clear()
        self.granted += unreported
        return unreported

    def earliest(self) -> float:
        """When the next request may start. Infinite if that depends on one in flight."""
        # Until the target has answered, and while it is failing, send one request at a time.
        if self.in_flight and (self._cautious or self._failed_rounds > 1):
            return math.inf
        times = [self.paused_until, self._next_paced]
        times += [self._slot_free(quota) for quota in (self._own_quota, *self._policies)]
        times += [until for last_permit, until in self._allowances if self.granted >= last_permit]
        return max(times)

    def check_wait(self, now: float) -> None:
        wait = self.earliest() - now
        if max(self._longest_pause, 2 / self._ceiling) < wait < math.inf:
            raise AuditError(
                f"The target's limit allows no request for {duration(wait)}. Run again after that to resume, "
                "or raise longest_pause to wait."
            )

    def _slot_free(self, quota: Quota) -> float:
        # A few slots stay spare, so that a server that counts as we do never reports its quota spent,
        # which would cost a pause until its next reset.
        spare = max(quota.requests // 50, self._ever_spent and quota.requests > 2)
        free = quota.requests - spare - len(self.in_flight)
        if free <= 0:
            return math.inf
        if len(self._finished) < free:
            return -math.inf
        return self._finished[-free] - self._round_trip() + quota.seconds * _CLOCK_MARGIN

    def _round_trip(self) -> float:
        """Time that every request spends getting there and back, which a slot need not wait out again."""
        return 0.9 * self._quickest if self._quickest < math.inf else 0.0

    def grant(self, now: float) -> int:
        self._first_granted = min(self._first_granted, now)
        self.granted += 1
        self.in_flight.add(self.granted)
        # Making up for a late timer keeps the rate up; making up for a pause would be a burst.
        on_time = now - self._next_paced < _CATCH_UP_SECONDS
        self._next_paced = (self._next_paced if on_time else now) + 1 / self.rate
        return self.granted

    def settle(self, permit: int, attempt: Attempt, now: float) -> None:
        """Raises AuditError when the retries are used up."""
        self.in_flight.remove(permit)
        self._quickest = min(self._quickest, attempt.seconds)
        self._finished.append(now if attempt.limits else now + self._round_trip())
        if attempt.limits:
            self._apply_limits(permit, attempt.limits, now)
        while len(self._finished) > max(quota.requests for quota in (self._own_quota, *self._policies)):
            self._finished.popleft()

        # Requests that were already on their way say nothing new about a fault that we have reacted to.
        is_new_evidence = permit > self._last_before_backoff
        self.awaiting_startup = attempt.may_be_starting and bool(self._startup_seconds) and not self._ever_answered
        if self.awaiting_startup:
            self._wait_for_startup(attempt, now)
        elif attempt.outcome is Outcome.ANSWERED:
            self._ever_answered, self._cautious = True, False
            if is_new_evidence:
                self._failed_rounds = 0
                self.rate = min(self._ceiling, self.rate + min(0.05, 0.02 * self.rate))
        elif is_new_evidence:
            self._back_off(attempt, now)

    def _apply_limits(self, permit: int, limits: Limits, now: float) -> None:
        if limits.retry_after is not None:
            self.paused_until = max(self.paused_until, now + limits.retry_after)
        elif limits.spent:
            self._ever_spent = True
            resets = (quota.seconds for quota in limits.remaining if quota.requests == 0)
            self.paused_until = max(self.paused_until, now + max(resets))
        if limits.remaining and permit > self._newest_response:
            self._newest_response = permit
            # Earlier requests that are still in flight may not have been counted yet.
            uncounted = sum(other < permit for other in self.in_flight)
            self._allowances = [
                (permit + quota.requests - uncounted, now + quota.seconds)
                for quota in limits.remaining
                if limits.retry_after is None  # Retry-After overrides the other headers.
            ]
        if limits.policies:
            self._policies = limits.policies
            for policy in limits.policies:
                if policy.seconds <= _PACED_POLICY_SECONDS:  # A daily quota need not be spread over a day.
                    self._ceiling = min(self._ceiling, policy.requests / policy.seconds)
            self.rate = min(self.rate, self._ceiling)

    def _wait_for_startup(self, attempt: Attempt, now: float) -> None:
        """A server that scales from zero can take minutes. Asking it ever less often uses none of the retries."""
        waited = now - self._first_granted
        if waited > self._startup_seconds:
            raise AuditError(
                f"The target gave no answer in {duration(waited)}: {attempt.detail}. If it needs longer to start, "
                "raise startup_timeout. If each answer is slow, raise timeout."
            )
        self.paused_until = max(self.paused_until, now + min(0.05 + waited, _LONGEST_BACKOFF))

    def _back_off(self, attempt: Attempt, now: float) -> None:
        self._last_before_backoff = self.granted
        self._failed_rounds += 1
        # From a target that has never answered, these point to the settings rather than to a passing fault.
        suspect = attempt.outcome in (Outcome.UNREACHABLE, Outcome.UNEXPECTED) and not self._ever_answered
        retries = min(self._retries, _RETRIES_IF_NEVER_ANSWERED) if suspect else self._retries
        if self._failed_rounds > retries:
            if suspect and attempt.outcome is Outcome.UNEXPECTED:
                raise InputError(f"The target's answers don't fit the settings: {attempt.detail}")
            raise AuditError(f"Gave up on the target after {retries} retries in a row: {attempt.detail}")

        doubling = 2.0 ** min(self._failed_rounds - 1, 10)
        if attempt.outcome is not Outcome.THROTTLED:
            pause = min(0.05 * doubling, _LONGEST_BACKOFF)
        elif attempt.limits and (attempt.limits.retry_after or attempt.limits.spent):
            pause, self.rate = 0.0, self.rate * 0.8  # The server has said how long to pause.
        else:
            pause, self.rate = min(0.5 * doubling, 60), self.rate * 0.5
        self.paused_until = max(self.paused_until, now + pause)
