"""One request to the target, and what came of it."""

import io
import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, Protocol, Self

import aiohttp
from yarl import URL

from shadowgraph.errors import InputError
from shadowgraph.extraction.masking import Mask
from shadowgraph.records import Answer
from shadowgraph.remote.client import proxy_for, read_body, redact, without_secrets
from shadowgraph.remote.limits import Limits, read_limits
from shadowgraph.remote.rate import Attempt, Outcome

if TYPE_CHECKING:
    from shadowgraph.storage.aws_signing import AwsSigner

_ADVICE_ON_PROXIES = "Check HTTPS_PROXY and HTTP_PROXY, or list the target's host in NO_PROXY."
_SHORTEST_QUOTE = 10
_TERMS_OF_A_REFUSAL = re.compile(
    r"\b(?:n|max_(?:completion_)?tokens|temperature|top_[pk]|echo|logprobs|continue_final_message|add_special_tokens|"
    r"add_generation_prompt|chat_template_kwargs|tools|messages|prompt|model|template|roles?|context length|too long|"
    r"not found|does not exist|unsupported|not supported|unknown|invalid|required|blocked|filter|policy|quota)\b"
)
_STATUSES_WHILE_STARTING = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)


@dataclass(frozen=True)
class Request:
    url: URL
    body: bytes | None = None
    """None for a GET."""
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of_json(cls, url: URL, body: object) -> Self:
        return cls(url, json.dumps(body).encode(), {"Content-Type": "application/json"})


@dataclass(frozen=True)
class Reply:
    answers: list[Answer]
    next_page: str | None = None


class UnexpectedResponseError(ValueError):
    """Whole JSON that lacks what the settings say it holds. That may be a fault, or the wrong settings."""


class MessageFormat(Protocol):
    """How to write a request and read its response. `work` is a page, a batch of records, or None for a random draw."""

    @property
    def secrets(self) -> Mapping[str, str]:
        """Those in the request's body."""

    @property
    def refusals(self) -> Mapping[bytes, str]:
        """Some servers refuse with HTTP 500, which is otherwise retried. What such a body holds, and what it means."""

    def request(self, url: URL, work: Any) -> Request: ...

    def decode(self, data: bytes, headers: Mapping[str, str]) -> Any:
        """Raises ValueError for a body that was cut short."""

    def parse(self, body: Any, work: Any) -> Reply:
        """Raises UnexpectedResponseError."""

    def ends_with_not_found(self, work: Any) -> bool: ...

    def advice(self) -> str:
        """For a request that the server refuses."""


@dataclass(frozen=True)
class Caller:
    url: str
    messages: MessageFormat
    headers: dict[str, str] = field(repr=False)
    signer: "AwsSigner | None" = None
    may_quote: bool = True
    """False for a language model's server. Its words may hold any record's secret, even one that was never sent."""

    async def call(self, session: aiohttp.ClientSession, work: Any) -> tuple[Attempt, Reply | None]:
        """Sends exactly one request. Raises InputError for a refusal that no retry would change."""
        messages, request = self.messages, self.messages.request(URL(self.url), work)
        signature = self.signer.sign(str(request.url), request.headers, request.body) if self.signer else {}
        secrets = {**self.headers, **signature, **messages.secrets}
        started, limits, seconds = time.monotonic(), None, float("inf")
        try:
            async with session.request(
                "GET" if request.body is None else "POST",
                request.url,
                data=request.body and io.BytesIO(request.body),
                # Here, because aiohttp also shows a session's own headers to a proxy.
                headers=request.headers | self.headers | signature,
                proxy=proxy_for(self.url),
                # A redirect would be a request that the budget didn't grant, to a host that the user didn't name.
                allow_redirects=False,
            ) as response:
                seconds, headers = time.monotonic() - started, response.headers
                limits = read_limits({name.lower(): ", ".join(headers.getall(name)) for name in headers})
                if response.status == HTTPStatus.OK:
                    reply = messages.parse(messages.decode(await read_body(response), headers), work)
                elif response.status == HTTPStatus.NOT_FOUND and messages.ends_with_not_found(work):
                    reply = Reply([])
                elif failure := _passing_failure(response, limits, seconds):
                    await self._check_for_refusal(response)
                    return failure, None
                else:
                    advice = await self._advice(response, secrets, work)
                    raise InputError(f"{without_secrets(self.url)} answered HTTP {response.status}. {advice}")
        except aiohttp.ClientHttpProxyError as error:
            if error.status < HTTPStatus.INTERNAL_SERVER_ERROR:
                raise InputError(f"The proxy answered HTTP {error.status}. {_ADVICE_ON_PROXIES}") from None
            return Attempt(Outcome.UNREACHABLE, f"the proxy answered HTTP {error.status}"), None
        except aiohttp.ClientProxyConnectionError:
            return Attempt(Outcome.UNREACHABLE, f"can't connect to the proxy. {_ADVICE_ON_PROXIES}"), None
        except aiohttp.ClientConnectorError as error:
            return Attempt(Outcome.UNREACHABLE, str(error)), None
        except TimeoutError:
            return Attempt(Outcome.FAILED, "timed out", limits, seconds, may_be_starting=True), None
        except aiohttp.ClientError as error:  # Its text may hold the whole URL.
            return Attempt(Outcome.FAILED, type(error).__name__, limits, seconds), None
        except UnexpectedResponseError as error:
            return Attempt(Outcome.UNEXPECTED, redact(str(error), self.url, secrets), limits, seconds), None
        except (ValueError, RecursionError):
            return Attempt(Outcome.FAILED, "the body is not whole JSON", limits, seconds), None
        return Attempt(Outcome.ANSWERED, "", limits, seconds), reply

    async def _check_for_refusal(self, response: aiohttp.ClientResponse) -> None:
        if self.messages.refusals and response.status == HTTPStatus.INTERNAL_SERVER_ERROR:
            body = await read_body(response)
            for words, meaning in self.messages.refusals.items():
                if words in body:
                    raise InputError(meaning)

    async def _advice(self, response: aiohttp.ClientResponse, secrets: Mapping[str, str], work: Any) -> str:
        if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return "Check the credentials, and that you may query it."
        if response.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            return _ADVICE_ON_PROXIES
        if response.status < HTTPStatus.BAD_REQUEST:
            if not self.may_quote:
                return "Redirects are not followed. Name the address that answers."
            elsewhere = without_secrets(response.headers.get("Location", ""))
            return f"Redirects are not followed. If you mean to audit {elsewhere!r}, name that address."
        if response.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return "Lower batch_size."
        # A model server's own words are the best clue to a wrong layout or name.
        said = redact((await read_body(response)).decode(errors="replace"), self.url, secrets)
        hint = "" if response.status == HTTPStatus.NOT_FOUND else self.messages.advice()
        advice = f"Check the address and the request's settings. {hint}".strip()
        if not self.may_quote:
            terms = ", ".join(dict.fromkeys(_TERMS_OF_A_REFUSAL.findall(said.lower())))
            return f"{advice} Its words may hold a secret, so only these are shown: {terms or 'none'}."
        # It is cut to length last, or a part of a secret could be left that nothing finds.
        said = _without_texts(said[:1000] + said[1000:][-1000:], work)
        return f"{advice} It said: {said[:200] + said[200:][-200:]!r}"


def _without_texts(said: str, work: Any) -> str:
    """A server may quote a record, and errors end up in logs."""
    if not (hasattr(work, "inputs") and work.inputs.holds_text):
        return said
    sent = "\n".join(work.inputs.as_array(()))
    starts = [at for at in range(len(said) - _SHORTEST_QUOTE + 1) if said[at : at + _SHORTEST_QUOTE] in sent]
    hidden = {at + offset for at in starts for offset in range(_SHORTEST_QUOTE)}
    said = Mask()(said)
    return "".join("" if {at - 1, at} <= hidden else "[…]" if at in hidden else each for at, each in enumerate(said))


def _passing_failure(response: aiohttp.ClientResponse, limits: Limits, seconds: float) -> Attempt | None:
    """None if sending the same request again would not help."""
    status, detail = response.status, f"HTTP {response.status}"
    aws_error = response.headers.get("x-amzn-ErrorType", "")
    if status in _STATUSES_WHILE_STARTING or aws_error.startswith("ModelNotReady"):
        return Attempt(Outcome.FAILED, detail, limits, seconds, may_be_starting=True)
    forbidden_by_a_limit = status == HTTPStatus.FORBIDDEN and (limits.retry_after is not None or limits.spent)
    if status == HTTPStatus.TOO_MANY_REQUESTS or forbidden_by_a_limit or aws_error.startswith("Throttling"):
        return Attempt(Outcome.THROTTLED, detail, limits, seconds)
    if status >= 500 or status < 300 or status == HTTPStatus.REQUEST_TIMEOUT:
        return Attempt(Outcome.FAILED, detail, limits, seconds)
    return None
