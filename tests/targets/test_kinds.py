"""What every kind of target must do. Each kind here stands for the same model and the same records."""

import base64
from functools import partial

import joblib
import numpy as np
import pytest
import safetensors.torch
import torch
from aiohttp import web
from pydantic import TypeAdapter

from shadowgraph.cluster.workers import Workers
from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.errors import InputError
from shadowgraph.models.recipes import two_layer
from shadowgraph.practice.server import serving
from shadowgraph.records import Predictions, rows_of
from shadowgraph.remote.snapshots import target_folder
from shadowgraph.targets.kinds import KINDS, TargetSettings, open_target
from tests.support import encode, photos, write_dataset, write_predictions

PHOTOS, IDS = photos(40, side=6), [f"r{row}" for row in range(40)]
PIXELS = np.stack([np.asarray(photo) for photo in PHOTOS]).transpose(0, 3, 1, 2) / 255
LABELS = np.arange(40) % 2
NOWHERE = "http://127.0.0.1:8/m"
read_settings = TypeAdapter(TargetSettings).validate_python


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    network = two_layer.build((3, 6, 6), 2)
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(torch.tensor(PIXELS).float()), torch.tensor(LABELS)).backward()
        optimizer.step()
    return network.eval()


def logits(model, pixels):
    return model(torch.tensor(pixels).float()).detach().numpy()


def logits_of_rows(model, rows):
    return logits(model, rows.reshape(-1, 6, 6, 3).transpose(0, 3, 1, 2).copy())


@pytest.fixture
def reference(store, tmp_path):
    return ingest(store, ReferenceSettings(dataset=str(write_dataset(tmp_path / "d.parquet", PHOTOS, LABELS, IDS))))


@pytest.fixture
def server(model):
    asked, app = [], web.Application()

    async def predict(request):
        asked.append(request)
        return web.json_response({"predictions": logits(model, (await request.json())["instances"]).tolist()})

    async def feed(request):
        asked.append(request)
        images = [base64.b64encode(encode(photo)).decode() for photo in PHOTOS]
        served = zip(images, logits(model, PIXELS).tolist(), strict=True)
        records = [{"objectid": f"f{row}", "image": image, "prediction": y} for row, (image, y) in enumerate(served)]
        return web.json_response(records[::-1])

    app.add_routes([web.post("/", predict), web.get("/", feed)])
    with serving(app) as address:
        yield address, asked


@pytest.fixture(params=KINDS)
def settings(request, model, server, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    safetensors.torch.save_file(model.state_dict(), tmp_path / "m.safetensors")
    joblib.dump(partial(logits_of_rows, model), tmp_path / "m.joblib")
    table = Predictions(IDS, LABELS, logits(model, PIXELS), "logits").take(np.arange(40)[::-1])
    remote = {"url": f"{server[0]}/?key=s3cret", "rate": 50, "actors": 1, "outputs": "logits", "token_env": "TOKEN"}
    sections = {
        "predictions": {"predictions": str(write_predictions(tmp_path / "p.parquet", table))},
        "weights": {"weights": str(tmp_path / "m.safetensors"), "recipe": "two-layer"},
        "model": {"model": str(tmp_path / "m.joblib"), "trust_pickle": True},
        "protocol": remote | {"protocol": "tfserving", "layout": "NCHW", "scale": "0..1"},
        "url": remote | {"records": 40},
    }
    return read_settings(sections[request.param])


@pytest.mark.usefixtures("local_ray")
def test_it_gives_the_models_outputs_for_the_references_records(settings, model, store, reference):
    with Workers() as workers:
        target = open_target(settings, None, store, workers)
        observed = target.observe(reference)
    subject, rows = observed.subject, rows_of(observed.subject.ids_in_shadows, IDS)
    assert sorted(rows) == list(range(40))
    assert (subject.class_names, subject.predictions.kind) == (reference.class_names, "logits")
    np.testing.assert_array_equal(subject.predictions.labels, LABELS[rows])
    np.testing.assert_allclose(subject.predictions.outputs_NC, logits(model, PIXELS)[rows], atol=1e-3)
    np.testing.assert_allclose(subject.inputs.as_array((6, 6, 3)).transpose(0, 3, 1, 2) / 255, PIXELS[rows])
    assert (observed.scraped is not None) == target.is_remote
    assert "s3cret" not in observed.name + observed.source


def test_opening_and_forecasting_ask_the_target_nothing(settings, server, store, reference):
    target, forecast = open_target(settings, None, store, Workers()), settings.forecast(store, reference, None)
    assert (server[1], forecast.lines[0][:7], forecast.seconds > 0) == ([], "Target:", target.is_remote)
    assert target.input_files == settings.input_files
    assert bool(target.input_files) != target.is_remote


def test_its_secrets_go_only_to_its_own_host(settings, server, store):
    target, address = open_target(settings, None, store, Workers()), server[0]
    assert ("s3cret" in str(target.headers_for(f"{address}/judge"))) == target.is_remote
    assert "s3cret" not in str([target.headers_for(NOWHERE), target.headers_for(address.replace("http", "https"))])
    assert "s3cret" not in str(settings.without_secrets())
    assert type(read_settings(settings.without_secrets())) is type(settings)


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"weights": "m.pt"}, "set target.recipe"),
        ({"url": NOWHERE, "rate": 1, "records": 1, "token_env": "NOT_SET"}, "environment variable"),
        (
            {"url": NOWHERE, "rate": 1, "protocol": "mlflow", "outputs": "logits", "request": ["$inputs", "$env:NO"]},
            "environment variable",
        ),
    ],
)
def test_what_can_be_refused_at_once_is(section, message, store):
    with pytest.raises(InputError, match=message):
        open_target(read_settings(section), None, store, Workers())


@pytest.mark.parametrize(
    ("section", "folder"),
    [
        ({"protocol": "kserve", "outputs": "logits"}, "snapshots/f46ad978eff967631b000c03"),
        ({"records": 5}, "snapshots/ad41e90f01e67e99db0501cc"),
    ],
)
def test_settings_keep_the_identity_that_stored_snapshots_have(section, folder):
    assert target_folder(read_settings({"url": NOWHERE, "rate": 1} | section).identity()) == folder


def test_a_table_with_no_labels_takes_the_references(store, reference, tmp_path):
    (tmp_path / "p.csv").write_text("id,prediction_0,prediction_1\nr1,0.9,0.1\nr0,0.25,0.75\n")
    target = open_target(read_settings({"predictions": str(tmp_path / "p.csv")}), None, store, Workers())
    subject = target.observe(reference).subject
    assert (subject.predictions.ids, subject.predictions.labels.tolist(), subject.labelled) == (
        ["r1", "r0"],
        [1, 0],
        True,
    )
