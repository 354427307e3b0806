"""Audits of each kind of target but the puzzle's, through real Ray and real HTTP servers."""

import base64
import json
import time

import numpy as np
import pyarrow.parquet as pq
import pytest
import safetensors.torch
import scipy.special
import torch
from aiohttp import web

import shadowgraph
from shadowgraph.errors import AuditError, InputError
from shadowgraph.models.recipes import two_layer
from shadowgraph.practice.server import serving
from shadowgraph.records import Predictions
from shadowgraph.remote import client
from tests.support import encode, most_in_any_period, photos, write_dataset, write_predictions

pytestmark = pytest.mark.usefixtures("local_ray")

PHOTOS = photos(1000, side=6)
IDS = [f"{row:04d}" for row in range(1000)]
PIXELS = np.stack([np.asarray(photo) for photo in PHOTOS]).transpose(0, 3, 1, 2) / 255
WEIGHTS = np.random.default_rng(0).normal(size=(108, 10))
WEIGHTS -= WEIGHTS.mean(axis=0)


def logits_of(pixels_NCHW):
    return (pixels_NCHW.reshape(len(pixels_NCHW), -1) - PIXELS.mean(axis=0).ravel()) @ WEIGHTS


LOGITS = logits_of(PIXELS)
LABELS = LOGITS.argmax(axis=1)


@pytest.fixture
def audit(tmp_path):
    dataset = write_dataset(tmp_path / "data.parquet", PHOTOS, LABELS, IDS)

    def run(**target):
        result = shadowgraph.audit(
            {"store": str(tmp_path / "store"), "reference": {"dataset": dataset}, "target": target}
        )
        result.save(tmp_path / "out")
        table = pq.read_table(tmp_path / "out/answers.parquet").sort_by("id")
        return result.summary, table["id"].to_pylist(), np.array(table.columns[-1].to_pylist())

    return run


class KServe:
    """`meddle` gets each request's number from 0, and may return a response or change the outputs."""

    def __init__(self):
        self.arrivals, self.keys, self.meddle = [], set(), lambda number, outputs: None

    async def infer(self, request):
        self.arrivals.append(time.monotonic())
        number = len(self.arrivals) - 1
        self.keys.add(request.headers.get("X-Api-Key"))
        (tensor,) = (await request.json())["inputs"]
        outputs = logits_of(np.reshape(tensor["data"], tensor["shape"]))
        if (response := self.meddle(number, outputs)) is not None:
            return response
        return web.json_response({"outputs": [{"name": "y", "data": outputs.ravel().tolist()}]})


@pytest.fixture
def server():
    model, app = KServe(), web.Application()
    app.router.add_post("/v2/models/m/infer", model.infer)
    with serving(app) as address:
        model.settings = {"url": f"{address}/v2/models/m/infer", "protocol": "kserve", "rate": 40, "batch_size": 20}
        model.settings |= {"layout": "NCHW", "scale": "0..1", "outputs": "logits", "actors": 1}
        yield model


def test_an_endpoint_is_queried_in_batches_within_its_rate_and_resumed(audit, server, monkeypatch, tmp_path):
    monkeypatch.setenv("KEY", "s3cret")
    settings = server.settings | {"headers_env": {"X-Api-Key": "KEY"}}
    server.meddle = lambda n, _: web.Response(status=400, text="bad s3cret") if n >= 40 else None
    with pytest.raises(InputError, match=r"HTTP 400.*bad \[hidden\]"):
        audit(**settings)

    before = len(server.arrivals)
    server.meddle = lambda n, _: web.Response(status=503) if n == before + 5 else None
    summary, ids, outputs = audit(**settings)
    assert ids == IDS
    np.testing.assert_allclose(outputs, LOGITS, atol=1e-5)
    assert summary["scrape"]["resumed_records"] >= 700
    assert len(server.arrivals) - before <= 20
    assert most_in_any_period(server.arrivals) <= 40
    assert server.keys == {"s3cret"}
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("wrong", "message"),
    [({"layout": "NHWC"}, "layout, scale"), ({"outputs": "probabilities"}, 'set outputs = "logits"')],
)
def test_wrong_settings_stop_it_before_the_budget_is_spent(audit, server, wrong, message):
    with pytest.raises(InputError, match=message):
        audit(**server.settings | wrong)
    assert len(server.arrivals) <= 10


def test_probabilities_that_are_called_logits_are_refused(audit, server):
    server.meddle = lambda _, outputs: np.copyto(outputs, scipy.special.softmax(outputs, axis=1))
    with pytest.raises(InputError, match="are probabilities"):
        audit(**server.settings)


def test_a_model_that_is_replaced_in_mid_scrape_is_scraped_afresh_unless_requests_are_limited(audit, server):
    server.meddle = lambda number, outputs: np.copyto(outputs, outputs * (3 if number > 7 else 1))
    with pytest.raises(AuditError, match="two different answers"):
        audit(**server.settings, requests=10)
    assert len(server.arrivals) == 10
    server.arrivals.clear()
    _, ids, outputs = audit(**server.settings, records=200)
    np.testing.assert_allclose(outputs, 3 * LOGITS[np.array(ids, int)], atol=1e-4)


def test_labels_get_a_longer_last_check(audit, server):
    def as_labels(number, outputs):
        labels = outputs.argmax(axis=1)
        labels[0] += number == 47  # The third batch, when it is asked for again.
        return web.json_response({"outputs": [{"name": "y", "data": (labels % 10).tolist()}]})

    server.meddle = as_labels
    with pytest.raises(AuditError, match="two different answers"):
        audit(**server.settings | {"outputs": "labels"}, requests=50)


def test_a_failed_last_check_fails_the_run_and_a_rerun_makes_it(audit, server):
    server.meddle = lambda number, _: web.Response(status=503) if number == 9 else None
    with pytest.raises(AuditError, match="before the last check"):
        audit(**server.settings, requests=10)
    assert (len(audit(**server.settings, requests=10)[1]), len(server.arrivals)) == (180, 11)


def test_a_response_over_the_limit_is_refused(audit, server):
    server.meddle = lambda *_: web.Response(body=b" " * (client.MAX_RESPONSE_BYTES + 1))
    with pytest.raises(InputError, match="over the limit of 64 MiB"):
        audit(**server.settings)


@pytest.mark.parametrize("style", ["page", "offset", "cursor", "link"])
def test_a_paged_feed_with_its_own_field_names_is_read_once_and_resumed(audit, style):
    asked, broken = [], [True]

    async def feed(request):
        given = request.query.get("at")
        start = (int(given) - 1) * 10 if style == "page" else int(given or 0)
        asked.append(start)
        if start == 80 and broken:
            return web.Response(status=401)
        items = [
            {
                "key": f"k{row:03d}",
                "png": base64.b64encode(encode(PHOTOS[row])).decode(),
                "y": {"z": LOGITS[row].tolist()},
            }
            for row in range(start, min(start + 10, 95))
        ]
        more = None if start + 10 >= 95 else f"?at={start + 10}" if style == "link" else start + 10
        return web.Response(text=json.dumps({"data": items, "more": more}))

    app = web.Application()
    app.router.add_get("/feed", feed)
    with serving(app) as address:
        fields = {"items": "data", "id": "key", "image": "png", "prediction": "y.z"}
        paging = {"style": style, "parameter": "at", "next": "more"}
        settings = {
            "url": f"{address}/feed",
            "rate": 100,
            "actors": 1,
            "outputs": "logits",
            "fields": fields,
            "paging": paging,
        }
        with pytest.raises(InputError, match="401"):
            audit(**settings)
        broken.clear()
        asked.clear()
        _, ids, outputs = audit(**settings)
    assert (ids, asked[:4]) == ([f"k{row:03d}" for row in range(95)], [0, 70, 80, 90])
    assert asked[-1] == 0  # To notice a new model.
    np.testing.assert_array_equal(outputs, LOGITS[:95])


def test_a_predictions_file_must_agree_with_the_reference(audit, tmp_path):
    path = write_predictions(tmp_path / "p.parquet", Predictions(IDS, LABELS, LOGITS, "logits"), LABELS % 2 == 0)
    summary, ids, _ = audit(predictions=str(path))
    assert (ids, summary["basis"], summary["control"]["passed"]) == (IDS, "true_membership", False)
    assert summary["verdict"]["level"] == "inconclusive"
    write_predictions(path, Predictions(IDS[::-1], LABELS, LOGITS, "logits"))
    with pytest.raises(InputError, match="another in the reference"):
        audit(predictions=str(path))


def test_weights_load_from_either_format_but_a_pickled_model_does_not(audit, tmp_path):
    model, inputs = two_layer.build((3, 6, 6), 10), torch.tensor(PIXELS, dtype=torch.float32)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(60):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), torch.tensor(LABELS)).backward()
        optimizer.step()
    safetensors.torch.save_file(model.state_dict(), tmp_path / "m.safetensors")
    torch.save({"epoch": 3, "state_dict": {f"module.{k}": v for k, v in model.state_dict().items()}}, tmp_path / "m.pt")
    for name in ("m.safetensors", "m.pt"):
        outputs = audit(weights=str(tmp_path / name), recipe="two-layer")[2]
        np.testing.assert_allclose(outputs, model(inputs).detach(), atol=1e-4)
    with pytest.raises(InputError, match="don't fit the recipe's model"):
        audit(weights=str(tmp_path / "m.pt"), recipe="small-cnn")
    torch.save(model, tmp_path / "m.pt")
    with pytest.raises(InputError, match="could run code"):
        audit(weights=str(tmp_path / "m.pt"), recipe="two-layer")


def test_an_endpoint_is_asked_about_as_many_views_as_its_budget_allows(audit, server):
    settings = server.settings | {"records": 100, "views": 8, "requests": 15, "batch_size": 25}
    summary, ids, last_view = audit(**settings)
    assert (summary["views"], summary["records"], len(server.arrivals) <= 15) == (3, 100, True)
    shifted = np.pad(PIXELS, [(0, 0), (0, 0), (0, 1), (0, 1)], "reflect")[list(map(int, ids)), :, 1:, 1:]
    assert last_view == pytest.approx(logits_of(shifted), abs=1e-3)


def test_an_endpoints_copies_of_members_are_set_aside(server, tmp_path):
    """The budget leaves out some of the originals."""
    rows = np.r_[np.arange(300), np.arange(60)]
    dataset = write_dataset(tmp_path / "data.parquet", [PHOTOS[row] for row in rows], LABELS[rows], IDS[:360])
    (tmp_path / "members.txt").write_text("\n".join(IDS[:150]))
    config = {"store": str(tmp_path / "store"), "reference": {"dataset": dataset}}
    score = {"truth": str(tmp_path / "members.txt"), "what_if": False}
    result = shadowgraph.audit(config | {"target": server.settings | {"records": 200}, "score": score})
    strangers = set(result.table["id"].to_pylist()) & set(IDS[150:300])
    assert result.summary["attacks"]["loss"]["non_members"] == len(strangers)
