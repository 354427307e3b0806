"""One request to the target, and what came of it."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Protocol

import aiohttp
from yarl import URL

from shadowgraph.errors import InputError
from shadowgraph.records import Answer
from shadowgraph.targets.client import read_body, redact, without_secrets
from shadowgraph.targets.limits import Limits, read_limits
from shadowgraph.targets.rate import Attempt, Outcome


@dataclass(frozen=True)
class Reply:
    answers: list[Answer]
    next_page: str | None = None


class UnexpectedResponseError(ValueError):
    """Whole JSON that lacks what the settings say it holds. That may be a fault, or the wrong settings."""


class MessageFormat(Protocol):
    """A format. `work` says what to ask for: a page, a batch of records, or None for a random draw."""

    @property
    def secrets(self) -> Mapping[str, str]:
        """Those in the request's body."""

    def request(self, url: URL, work: Any) -> tuple[URL, object | None]:
        """The address, and the JSON to post, or None for a GET."""

    def parse(self, body: Any, work: Any) -> Reply:
        """Raises UnexpectedResponseError."""

    def ends_with_not_found(self, work: Any) -> bool: ...


async def call(
    session: aiohttp.ClientSession, url: str, messages: MessageFormat, work: Any
) -> tuple[Attempt, Reply | None]:
    """Sends exactly one request. Raises InputError for a refusal that no retry would change."""
    address, payload = messages.request(URL(url), work)
    data = None if payload is None else aiohttp.JsonPayload(payload)
    secrets = {**session.headers, **messages.secrets}
    started, limits, seconds = time.monotonic(), None, float("inf")
    try:
        # A redirect would be a request that the budget didn't grant, to a host that the user didn't name.
        async with session.request("POST" if data else "GET", address, data=data, allow_redirects=False) as response:
            seconds, headers = time.monotonic() - started, response.headers
            limits = read_limits({name.lower(): ", ".join(headers.getall(name)) for name in headers})
            if response.status == HTTPStatus.OK:
                reply = messages.parse(json.loads(await read_body(response)), work)
            elif response.status == HTTPStatus.NOT_FOUND and messages.ends_with_not_found(work):
                reply = Reply([])
            else:
                outcome = await _outcome_of(response, limits, url, secrets)
                return Attempt(outcome, f"HTTP {response.status}", limits, seconds), None
    except aiohttp.ClientConnectorError as error:
        return Attempt(Outcome.UNREACHABLE, str(error)), None
    except TimeoutError:
        return Attempt(Outcome.FAILED, "timed out", limits, seconds), None
    except aiohttp.ClientError as error:  # Its text may hold the whole URL.
        return Attempt(Outcome.FAILED, type(error).__name__, limits, seconds), None
    except UnexpectedResponseError as error:
        return Attempt(Outcome.UNEXPECTED, redact(str(error), url, secrets), limits, seconds), None
    except (ValueError, RecursionError):
        return Attempt(Outcome.FAILED, "the body is not whole JSON", limits, seconds), None
    return Attempt(Outcome.ANSWERED, "", limits, seconds), reply


async def _outcome_of(
    response: aiohttp.ClientResponse, limits: Limits, url: str, secrets: Mapping[str, str]
) -> Outcome:
    status = response.status
    names_a_limit = limits.retry_after is not None or limits.spent
    if status == HTTPStatus.TOO_MANY_REQUESTS or (status == HTTPStatus.FORBIDDEN and names_a_limit):
        return Outcome.THROTTLED
    if status >= 500 or status < 300 or status == HTTPStatus.REQUEST_TIMEOUT:
        return Outcome.FAILED
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        advice = "Check the credentials, and that you may query it."
    elif status < 400:
        elsewhere = without_secrets(response.headers.get("Location", ""))
        advice = f"Redirects are not followed. If you mean to audit {elsewhere!r}, name that address."
    elif status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        advice = "Lower batch_size."
    else:  # A model server's own words are the best clue to a wrong layout or name.
        said = redact((await read_body(response)).decode(errors="replace"), url, secrets)
        advice = f"Check the address and the request's settings. It said: {said[:200] + said[200:][-200:]!r}"
    raise InputError(f"{without_secrets(url)} answered HTTP {status}. {advice}")
