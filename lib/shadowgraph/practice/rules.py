"""The practice target's rate limit and its judge."""

import math
from collections import deque
from collections.abc import Mapping
from http import HTTPStatus

from shadowgraph.remote.submission import SECONDS_BETWEEN

PASS_MARK = 0.85


class SlidingLimit:
    """The strictest reading of a rate: no period, wherever it starts, holds more than its share."""

    def __init__(self, rate: float) -> None:
        self.quota, self.seconds = (math.floor(rate), 1) if rate >= 1 else (1, math.ceil(1 / rate))
        self._admitted: deque[float] = deque()

    def admit(self, now: float) -> bool:
        while self._admitted and self._admitted[0] <= now - self.seconds:
            self._admitted.popleft()
        if len(self._admitted) >= self.quota:
            return False
        self._admitted.append(now)
        return True

    def headers(self, now: float, admitted: bool) -> dict[str, str]:
        reset = math.ceil(self._admitted[0] + self.seconds - now)
        return {
            "RateLimit-Policy": f'"default";q={self.quota};w={self.seconds}',
            "RateLimit": f'"default";r={self.quota - len(self._admitted)};t={reset}',
            **({} if admitted else {"Retry-After": str(reset)}),
        }


class Judge:
    def __init__(self, is_member: Mapping[str, bool], ids_wanted: int) -> None:
        self._is_member, self._ids_wanted = is_member, ids_wanted
        self._last_valid: dict[str, float] = {}

    def judge(self, user: str, file: bytes, now: float) -> tuple[HTTPStatus, dict[str, object]]:
        wait = self._last_valid.get(user, -math.inf) + SECONDS_BETWEEN - now
        if wait > 0:
            return HTTPStatus.TOO_MANY_REQUESTS, {"message": f"Wait {math.ceil(wait)} s before submitting again."}
        ids = [id_.strip() for id_ in file.decode(errors="replace").split(",")]
        if len(ids) != self._ids_wanted or len(set(ids)) != len(ids):
            return HTTPStatus.BAD_REQUEST, {"message": f"Send one line of {self._ids_wanted} different ids."}
        if not all(id_ in self._is_member for id_ in ids):
            return HTTPStatus.BAD_REQUEST, {"message": "Some of these ids are not this target's."}

        self._last_valid[user] = now
        right = sum(self._is_member[id_] for id_ in ids)
        passed = right >= PASS_MARK * len(ids)
        message = f"{right} of {len(ids)} ids are right: {'passed' if passed else 'failed'}."
        return HTTPStatus.OK, {"message": message, "right": right, "total": len(ids), "passed": passed}
