"""Posts a submission, when the user asks, and never sooner after the last one than the judge allows."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import aiohttp
from pydantic import PositiveInt

from shadowgraph.errors import AuditError
from shadowgraph.progress import duration, log
from shadowgraph.remote import submission
from shadowgraph.remote.client import (
    HttpUrl,
    open_session,
    proxy_for,
    read_body,
    redact,
    request_headers,
    without_secrets,
)
from shadowgraph.settings import Settings, option
from shadowgraph.storage.artifacts import Key
from shadowgraph.storage.store import MissingError, Store


class SubmissionSettings(Settings):
    ids: PositiveInt = option(1000, "How many of the highest-scoring ids to write to submission.csv.")
    post_to: HttpUrl | None = option(None, "The judge's address. Without it, nothing is posted.")


@dataclass(frozen=True)
class _Answer:
    status: int
    body: dict[str, object]


def submit(store: Store, file: bytes, url: str, headers: dict[str, str] | None = None) -> dict[str, object]:
    """Returns the judge's answer."""
    data, headers = submission.for_judge(file), headers or request_headers(None)
    last_post = f"{Key('submissions', {'url': url}).folder}/last-post"
    try:
        wait = min(float(store.get(last_post)) - time.time(), 0) + submission.SECONDS_BETWEEN
    except MissingError:
        wait = 0
    if wait > 0:
        log.info("The judge takes one submission every five minutes. Waiting %s.", duration(wait))
        time.sleep(wait)

    # Noted before as well as after, because a post whose answer never comes may still count.
    store.put(last_post, str(time.time()).encode())
    with ThreadPoolExecutor(1) as thread:  # A notebook's own thread already runs an event loop.
        verdict = thread.submit(asyncio.run, _post(url, headers, data)).result()
    if 400 <= verdict.status < 500 and verdict.status != 429:  # Only a valid submission starts the clock.
        store.delete(last_post)
    else:
        store.put(last_post, str(time.time()).encode())

    message = str(verdict.body.get("message", verdict.body))
    if not 200 <= verdict.status < 300:
        raise AuditError(f"{without_secrets(url)} refused the submission with HTTP {verdict.status}: {message!r}")
    log.info("The judge says: %r", message)
    return verdict.body


async def _post(url: str, headers: dict[str, str], data: bytes) -> _Answer:
    """Never retried: a submission whose answer was lost may still have counted."""
    form = aiohttp.FormData()
    form.add_field("csv", data, filename="submission.csv", content_type="text/csv")
    try:
        async with (
            open_session({}, timeout=60) as session,
            session.post(url, data=form, headers=headers, proxy=proxy_for(url), allow_redirects=False) as response,
        ):
            body = await read_body(response)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise AuditError(f"Can't post to {without_secrets(url)}: {type(error).__name__}.") from None
    text = redact(body.decode(errors="replace"), url, headers)
    try:
        parsed = json.loads(text, parse_constant=str)
    except ValueError:
        parsed = None
    message: dict[str, object] = {"message": text[:300]}
    return _Answer(response.status, parsed if isinstance(parsed, dict) else message)
