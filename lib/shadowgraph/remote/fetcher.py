"""A fetcher sends a request only in exchange for a permit, and so keeps no policy of its own."""

import asyncio
import math
from collections.abc import Awaitable, Callable

from shadowgraph.errors import AuditError
from shadowgraph.remote.client import open_session, request_headers
from shadowgraph.remote.jobs import FetchJob, Permit, Result
from shadowgraph.remote.rate import Attempt, Outcome

_MOST_CONNECTIONS = 16


async def fetch(job: FetchJob, exchange: Callable[[Result | None], Awaitable[Permit | None]]) -> None:
    settings = job.settings

    async def connection() -> None:
        last = None
        while permit := await exchange(last):
            try:
                last = Result(permit.number, *await job.caller.call(session, permit.work))
            except AuditError as refusal:
                last = Result(permit.number, Attempt(Outcome.FAILED), refusal=refusal)

    connections = min(_MOST_CONNECTIONS, math.ceil(settings.rate / settings.actors))
    async with open_session(request_headers(None), settings.timeout) as session:
        await asyncio.gather(*(connection() for _ in range(connections)))
