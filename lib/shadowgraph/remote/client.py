"""The one address that the user named, and how to be a recognisable client of it."""

import ipaddress
import os
import re
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Self
from urllib.parse import parse_qsl, urlsplit

import aiohttp
from pydantic import AfterValidator, NonNegativeFloat, model_validator

from shadowgraph.environment import joins_a_cluster
from shadowgraph.errors import InputError
from shadowgraph.remote.settings import USUAL_RETRIES, PaceSettings
from shadowgraph.settings import option
from shadowgraph.version import __version__

if TYPE_CHECKING:
    from shadowgraph.storage.aws_signing import AwsSigner

USER_AGENT = f"shadowgraph/{__version__} (membership-inference privacy audit)"
MAX_RESPONSE_BYTES = 64 * 2**20

_PUBLIC_HEADERS = {"User-Agent": USER_AGENT, "Accept": "application/json", "Cache-Control": "no-cache"}
_SHORTEST_SECRET = 4
_STARTUP_SECONDS = 600
_AWS_NAME = r"^[a-z0-9-]+$"
_SAGEMAKER_HOST = re.compile(r"(?:.+\.)?runtime(?:-fips)?\.sagemaker\.([a-z0-9-]+)\.(?:vpce\.)?amazonaws\.com(?:\.cn)?")


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an address that starts with http:// or https://")
    return url


HttpUrl = Annotated[str, AfterValidator(_http_url)]


class ClientSettings(PaceSettings):
    """How to reach a remote target. None of these but the address affects what the target answers."""

    url: HttpUrl = option(..., "The one address that is asked.")
    headers_env: dict[str, str] = option({}, 'Other secret headers\' variables, as in `{ X-Api-Key = "VARIABLE" }`.')
    aws_region: str | None = option(
        None, "Sign requests with AWS Signature Version 4. Default: a SageMaker address's region.", pattern=_AWS_NAME
    )
    aws_service: str | None = option(
        None, "The service to sign for, such as `execute-api`. Default: sagemaker.", pattern=_AWS_NAME
    )
    startup_timeout: NonNegativeFloat | None = option(
        None, "Seconds to wait for a starting server's first answer. Default: 600, or 0 if `retries` is lowered."
    )

    @model_validator(mode="after")
    def _has_one_authorization(self) -> Self:
        if self.aws_region and self._sets_authorization:
            raise ValueError("aws_region signs each request, so no token or password can be sent with it")
        if self.aws_service and not self.aws_region:
            raise ValueError("aws_service needs aws_region")
        return self

    @property
    def _sets_authorization(self) -> bool:
        return bool(
            self.token_env or urlsplit(self.url).username or "authorization" in map(str.lower, self.headers_env)
        )

    @property
    def startup_seconds(self) -> float:
        """How long to wait for a first answer. Lowering `retries` asks for a quick failure, and gets one."""
        if self.startup_timeout is not None:
            return self.startup_timeout
        return _STARTUP_SECONDS if self.retries >= USUAL_RETRIES else 0

    def signer(self) -> "AwsSigner | None":
        sagemaker = _SAGEMAKER_HOST.fullmatch(urlsplit(self.url).hostname or "")
        region = self.aws_region or (sagemaker[1] if sagemaker and not self._sets_authorization else None)
        if not region:
            return None
        from shadowgraph.storage.aws_signing import AwsSigner  # botocore is slow to import.

        return AwsSigner(region, self.aws_service or "sagemaker", instance_role=joins_a_cluster())

    def headers(self) -> dict[str, str]:
        return request_headers(self.token_env, self.headers_env)


def without_secrets(url: str) -> str:
    """For logs, manifests and reports: no user name, password or query."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def read_token(variable: str) -> str:
    token = os.environ.get(variable, "").strip()
    if not token or not token.isprintable():
        # Without the name, in case the token itself was given in its place.
        raise InputError("token_env, headers_env and $env: must name an environment variable that is set.")
    return token


def redact(text: str, url: str, headers: Mapping[str, str]) -> str:
    """For text from the server, which may echo what it was sent."""
    parts = urlsplit(url)
    secrets = [value.removeprefix("Bearer ") for name, value in headers.items() if name not in _PUBLIC_HEADERS]
    secrets += [value for _, value in parse_qsl(parts.query)] + [parts.password or ""]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[hidden]") if len(secret) >= _SHORTEST_SECRET else text
    return text


def request_headers(token_env: str | None, headers_env: Mapping[str, str] | None = None) -> dict[str, str]:
    """Credentials come only from the environment. `headers_env` maps a header to its variable."""
    headers = {name: read_token(variable) for name, variable in (headers_env or {}).items()}
    if any(name.lower() == "user-agent" for name in headers):
        raise InputError("The User-Agent can't be changed: the target's owner should be able to see what this is.")
    headers |= _PUBLIC_HEADERS
    if token_env:
        headers["Authorization"] = f"Bearer {read_token(token_env)}"
    return headers


def proxy_for(url: str) -> str | None:
    """By HTTPS_PROXY, HTTP_PROXY and NO_PROXY. aiohttp's `trust_env` would also send passwords from .netrc."""
    parts, proxies = urlsplit(url), urllib.request.getproxies_environment()
    proxy, host = proxies.get(parts.scheme), parts.hostname or ""
    if (
        not proxy
        or host == "localhost"
        or _in_networks(host, ["127.0.0.0/8", "::1", *proxies.get("no", "").split(",")])
    ):
        return None
    if urllib.request.proxy_bypass_environment(parts.netloc.rpartition("@")[2], proxies):  # type: ignore[attr-defined]
        return None
    try:
        return _http_url(proxy if "://" in proxy else f"http://{proxy}")
    except ValueError:  # Without the value, which may hold a password.
        raise InputError(f"{parts.scheme.upper()}_PROXY must be an http:// or https:// address.") from None


def _in_networks(host: str, networks: list[str]) -> bool:
    for network in networks:
        with suppress(ValueError):  # Either may be a name.
            if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False):
                return True
    return False


def open_session(headers: dict[str, str], timeout: float) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(total=timeout))
    # aiohttp would resend a GET whose connection drops, which the rate budget would not see.
    session._retry_connection = False
    return session


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for piece in response.content.iter_any():
        body += piece
        if max(len(body), response.content_length or 0) > MAX_RESPONSE_BYTES:
            raise InputError(f"The target sent a response over the limit of {MAX_RESPONSE_BYTES >> 20} MiB.")
    return bytes(body)
