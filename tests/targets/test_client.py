"""Proxies and AWS credentials: who gets asked, and who sees what."""

import asyncio
import os
import socketserver
import threading

import numpy as np
import pytest
from aiohttp import web

from shadowgraph.data.examples import Examples
from shadowgraph.errors import InputError
from shadowgraph.inputs import Texts
from shadowgraph.practice.server import serving
from shadowgraph.remote.calls import _without_texts
from shadowgraph.remote.client import open_session, proxy_for, request_headers
from shadowgraph.remote.feed import FeedFormat
from shadowgraph.storage import aws_signing
from shadowgraph.targets.feed_target import FeedSettings


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def feed(url, **settings):
    return FeedSettings(url=url, rate=1, records=1, **settings)


def ask(settings):
    async def once():
        async with open_session(request_headers(None), 30) as session:
            messages = FeedFormat(settings.url, settings.fields, None, settings.outputs, None)
            return await settings.fetch_job(messages).caller.call(session, None)

    return asyncio.run(once())


def test_a_request_goes_through_the_proxy_without_the_passwords_of_netrc(monkeypatch, tmp_path):
    seen = []

    async def proxy(request):
        seen.append((str(request.url), request.headers.get("Authorization")))
        return web.json_response({"objectid": "a", "text": "word", "prediction": [0.5, 0.5]})

    (tmp_path / "netrc").write_text("default login me password s3cret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    app = web.Application()
    app.router.add_get("/feed", proxy)
    with serving(app) as address:
        monkeypatch.setenv("HTTP_PROXY", address)
        _, reply = ask(feed("http://model.test/feed"))
    assert ([answer.id for answer in reply.answers], seen) == (["a"], [("http://model.test/feed", None)])


def test_a_tunnels_proxy_gets_its_own_password_and_none_of_the_targets(monkeypatch):
    seen = []

    class Proxy(socketserver.StreamRequestHandler):
        def handle(self):
            seen.extend(line.decode().strip() for line in iter(self.rfile.readline, b"\r\n"))
            self.wfile.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")

    monkeypatch.setenv("KEY", "s3cret")
    with socketserver.TCPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setenv("HTTPS_PROXY", f"me:pass@127.0.0.1:{server.server_address[1]}")
        with pytest.raises(InputError, match=r"The proxy answered HTTP 407\. Check HTTPS_PROXY"):
            ask(feed("https://model.test/feed", token_env="KEY", headers_env={"X-Api-Key": "KEY"}))
    assert seen[0].startswith("CONNECT model.test:443")
    assert "Proxy-Authorization: Basic bWU6cGFzcw==" in seen
    assert "s3cret" not in "".join(seen)


@pytest.mark.parametrize(
    ("host", "direct"),
    [
        *[(host, True) for host in ("a.inner.test", "port.test:8443", "10.1.2.3", "localhost", "127.0.0.1:5", "[::1]")],
        *[(host, False) for host in ("winner.test", "port.test", "192.0.2.1")],
    ],
)
def test_listed_hosts_and_loopback_are_reached_directly(monkeypatch, host, direct):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", "inner.test, port.test:8443,10.0.0.0/8")
    assert proxy_for(f"https://{host}/m") == (None if direct else "http://proxy.test:3128")


def test_only_sagemakers_own_addresses_are_signed_unasked():
    host = "runtime.sagemaker.eu-west-1.amazonaws.com"
    assert feed(f"https://{host}/endpoints/m/invocations").signer().region == "eu-west-1"
    assert feed(f"https://{host}.model.test/").signer() is None
    assert feed(f"https://{host}/", token_env="KEY").signer() is None


@pytest.mark.parametrize(
    "profile", ["", "role_arn = arn:aws:iam::123456789012:role/r\ncredential_source = EcsContainer"]
)
def test_no_metadata_service_is_asked_outside_a_cluster(monkeypatch, tmp_path, profile):
    asked = []

    async def metadata(request):
        asked.append(request.path)
        return web.Response(status=404)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", metadata)
    (tmp_path / "config").write_text(f"[default]\n{profile}\n")
    with serving(app) as address:
        for name in ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_CONTAINER_CREDENTIALS_FULL_URI"):
            monkeypatch.setenv(name, address)
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED"):
            monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
        aws_signing._find_credentials.cache_clear()
        with pytest.raises(InputError, match=r"AWS_ACCESS_KEY_ID|keys of its own"):
            feed(f"{address}/feed", aws_region="eu-west-1").check_credentials()
    assert asked == []


def test_a_servers_error_does_not_quote_a_text_that_it_was_sent():
    work = Examples(["a"], Texts.of(["Dear Ms Example, your code is 4417."]), np.zeros(1), [])
    assert _without_texts("too long: 'Dear Ms Example, your code is 4417.'", work) == "too long: '[…]'"
    assert _without_texts("the filter found 48291377", work) == "the filter found ••••••••"
