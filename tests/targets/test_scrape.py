"""Real Ray actors against real HTTP servers."""

import base64
import time
from contextlib import contextmanager

import numpy as np
import pyarrow.parquet as pq
import pytest
from aiohttp import web

from shadowgraph.practice.server import PracticeTarget, ServerSettings, serving
from tests.support import free_port, made_up_model, most_in_any_period

pytestmark = pytest.mark.usefixtures("local_ray")


@contextmanager
def practice(records=5000, **settings):
    target = PracticeTarget(made_up_model(records), ServerSettings(**settings), draw_seed=0)
    with serving(target.app()) as address:
        yield target, f"{address}/api/me/prediction"


@contextmanager
def scripted(reply):
    """`reply` gets each request's number from 0, and returns a response, or None for a good answer."""
    requests = []

    async def handle(request):
        number = len(requests)
        requests.append((time.monotonic(), request))
        good = {
            "objectid": f"{number % 500:03d}",
            "image": base64.b64encode(b"x").decode(),
            "prediction": [0.5, 0.5],
        }
        response = reply(number)
        return web.json_response(good) if response is None else response

    app = web.Application()
    app.router.add_get("/{path:.*}", handle)
    with serving(app) as address:
        yield requests, f"{address}/feed"


def test_four_actors_share_one_limit(cli, tmp_path):
    with practice(rate=200) as (target, url):
        done = cli("scrape", url, "--rate", 200, "--records", 600, "--actors", 4, "--out", "out.parquet")
    assert done.code == 0
    assert "distinct records asked for" in done.out
    assert most_in_any_period(target.arrivals) <= 200
    assert not target.counts["over the limit"]

    rows = pq.read_table("out.parquet").to_pylist()
    assert len({row["id"] for row in rows}) == len(rows) == 600
    for row in rows:
        assert row["image"] == target.model.inputs[0]
        np.testing.assert_array_equal(row["prediction"], target.model.probabilities_NC[int(row["id"], 16)])
    assert [path.name for path in tmp_path.iterdir()] == ["out.parquet"]


def test_faults_are_retried_and_every_retry_is_charged(cli, bucket):
    faults = {"error": 0.04, "broken": 0.04, "drop": 0.04, "hang": 0.02}
    with practice(rate=100, faults=faults) as (target, url):
        done = cli("scrape", url, "--rate", 100, "--requests", 250, "--timeout", 1, "--out", f"{bucket}/out.parquet")
    assert done.code == 0
    assert "request budget" in done.out
    assert all(target.counts[fault] for fault in faults)
    assert len(target.arrivals) == 250
    assert most_in_any_period(target.arrivals) <= 100


@pytest.mark.parametrize(
    ("status", "headers"),
    [(429, {"Retry-After": "2"}), (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "2"})],
)
def test_every_actor_pauses_when_one_is_told_to(cli, status, headers):
    with scripted(lambda n: web.Response(status=status, headers=headers) if n == 5 else None) as (
        requests,
        url,
    ):
        assert cli("scrape", url, "--rate", 10, "--records", 14, "--out", "out.parquet").code == 0
    assert np.diff([when for when, _ in requests[5:]]).max() >= 1.5
    assert {request.headers["User-Agent"].partition("/")[0] for _, request in requests} == {"shadowgraph"}


def test_a_401_stops_it_at_once_and_no_secret_is_shown(cli, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    with scripted(lambda n: web.Response(status=401)) as (requests, url):
        done = cli("scrape", f"{url}?key=s3cret", "--rate", 99, "--records", 9, "--token-env", "TOKEN", "--out", "o")
    assert (done.code, len(requests)) == (2, 1)
    assert requests[0][1].headers["Authorization"] == "Bearer s3cret"
    assert "401" in done.err
    assert "s3cret" not in done.err


def test_a_redirect_is_not_followed(cli):
    with (
        scripted(lambda n: None) as (elsewhere, other_url),
        scripted(lambda n: web.Response(status=302, headers={"Location": other_url})) as (_, url),
    ):
        done = cli("scrape", url, "--rate", 10, "--records", 5, "--out", "out.parquet")
    assert (done.code, elsewhere) == (2, [])
    assert "Redirects are not followed" in done.err


def test_a_target_that_goes_down_fails_the_run_and_the_next_one_resumes(cli, tmp_path):
    down = [True]
    with scripted(lambda n: web.Response(status=503) if n >= 520 and down else None) as (requests, url):
        arguments = "scrape", url, "--rate", 400, "--requests", 700, "--retries", 2, "--out", "out.parquet"
        failed = cli(*arguments)
        assert (failed.code, (tmp_path / "out.parquet").exists()) == (1, False)
        assert "after 2 retries in a row: HTTP 503" in failed.err
        down.clear()
        assert cli(*arguments).code == 0
    assert len(pq.read_table("out.parquet")) == 500
    assert len(requests) < 760


def test_a_target_that_is_not_there_is_given_up_on(cli):
    done = cli("scrape", f"http://127.0.0.1:{free_port()}/", "--rate", 10, "--records", 5, "--out", "out.parquet")
    assert done.code == 1
    assert "Cannot connect" in done.err
