"""What a response's headers say about the server's rate limit. A header that makes no sense is ignored."""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime

_EPOCH_SECONDS = 1e9  # No delay is 30 years long, so a larger reset is a point in time.
_EPOCH_MILLISECONDS = 1e12
_RESET_IF_UNSAID = 1.0


@dataclass(frozen=True)
class Quota:
    requests: int
    seconds: float


@dataclass(frozen=True)
class Limits:
    retry_after: float | None = None
    remaining: tuple[Quota, ...] = ()
    """At most this many more requests within this many seconds from now."""
    policies: tuple[Quota, ...] = ()
    """At most this many requests in any period of this length."""

    @property
    def spent(self) -> bool:
        return any(quota.requests == 0 for quota in self.remaining)


def read_limits(headers: Mapping[str, str]) -> Limits:
    """`headers` has lower-case names, with repeated headers joined by commas."""
    # Dates are read against the server's clock, which need not agree with ours.
    now = _date(headers.get("date")) or time.time()
    retry_after = _number(headers.get("retry-after"))
    if retry_after is None and (moment := _date(headers.get("retry-after"))):
        retry_after = max(0.0, moment - now)

    combined = headers.get("ratelimit", "")
    pairs = [(_field(item, "r"), _field(item, "t")) for item in combined.split(",")]
    pairs.append((_field(combined, "remaining"), _field(combined, "reset")))
    for prefix in ("ratelimit", "x-ratelimit", "x-rate-limit"):
        pairs.append((_number(headers.get(f"{prefix}-remaining")), _number(headers.get(f"{prefix}-reset"))))
    remaining = tuple(Quota(int(left), _delay(reset, now)) for left, reset in pairs if left is not None)

    policies = []
    for item in headers.get("ratelimit-policy", "").split(","):
        quota, seconds = _field(item, "q") or _number(item.partition(";")[0]), _field(item, "w")
        if quota and quota >= 1 and seconds:
            policies.append(Quota(int(quota), seconds))
    return Limits(retry_after, remaining, tuple(policies))


def _delay(reset: float | None, now: float) -> float:
    if reset is None:
        return _RESET_IF_UNSAID
    if reset > _EPOCH_MILLISECONDS:
        reset /= 1000
    return max(0.0, reset - now) if reset > _EPOCH_SECONDS else reset


def _field(text: str, name: str) -> float | None:
    found = re.search(rf"(?:^|[;,\s]){name}\s*=\s*([\d.]+)", text)
    return _number(found[1]) if found else None


def _number(text: str | None) -> float | None:
    try:
        value = float(text or "")
    except ValueError:
        return None
    return value if math.isfinite(value) and value >= 0 else None


def _date(text: str | None) -> float | None:
    try:
        moment = parsedate_to_datetime(text or "")
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
