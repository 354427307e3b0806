"""Audits of model servers: real ones where they are installed, and otherwise their documented behaviour."""

import hashlib
import hmac
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import requests
from aiohttp import web
from sklearn.linear_model import LogisticRegression, Ridge

import shadowgraph
from shadowgraph.errors import InputError
from shadowgraph.practice.server import serving
from tests.checks.support import people, pipeline
from tests.support import free_port, kill_with_children, port_is_open, wait_until

pytestmark = pytest.mark.usefixtures("local_ray")

RNG = np.random.default_rng(0)
FEATURES = pd.DataFrame({"Age": RNG.integers(18, 80, 120), "Net Income": RNG.integers(0, 200, 120) / 4})
LABELS = (FEATURES["Age"] + FEATURES["Net Income"] + RNG.normal(0, 8, 120) > 75).to_numpy(int)
MODEL = LogisticRegression().fit(FEATURES, LABELS)


def probabilities(rows):
    return MODEL.predict_proba(pd.DataFrame(np.reshape(rows, (-1, 2)), columns=FEATURES.columns))


@pytest.fixture
def check(tmp_path):
    """Audits the target, and checks that every record got the model's probabilities."""

    def run(url, table=None, atol=1e-6, **target):
        table = FEATURES if table is None else table
        table.assign(id=[f"{row:03d}" for row in range(120)], label=LABELS).to_parquet(tmp_path / "records.parquet")
        target = {"url": url, "rate": 50, "actors": 1, "outputs": "probabilities", "batch_size": 60} | target
        reference = {"dataset": str(tmp_path / "records.parquet")}
        result = shadowgraph.audit({"store": str(tmp_path / "store"), "reference": reference, "target": target})
        result.save(tmp_path / "out")
        answers = pq.read_table(tmp_path / "out/answers.parquet").sort_by("id")
        np.testing.assert_allclose(answers["prediction"].to_pylist(), probabilities(FEATURES), atol=atol)

    return run


@pytest.fixture
def serve():
    def start(handler, path="/predict"):
        app = web.Application()
        app.router.add_post(path, handler)
        return stack.enter_context(serving(app)) + path

    with ExitStack() as stack:
        yield start


@contextmanager
def running(command, port, **environment):
    server = subprocess.Popen([str(word) for word in command], env=os.environ | environment)
    try:
        wait_until(lambda: port_is_open(port))
        yield f"http://127.0.0.1:{port}"
    finally:
        kill_with_children(server)


@pytest.mark.filterwarnings("ignore:Hint. Inferred schema")
def test_real_mlflow_with_named_columns(check, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow.sklearn

    mlflow.sklearn.save_model(
        MODEL,
        tmp_path / "model",
        signature=mlflow.models.infer_signature(FEATURES),
        pyfunc_predict_fn="predict_proba",
        serialization_format="cloudpickle",
        pip_requirements=[],
    )
    port, path = free_port(), f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = ["mlflow", "models", "serve", "-m", tmp_path / "model", "--env-manager", "local", "-h", "127.0.0.1"]
    with running([*command, "-p", port], port, PATH=path) as address:
        url = f"{address}/invocations"
        check(url, FEATURES.iloc[:, ::-1], protocol="mlflow", columns=["Age", "Net Income"])
        with pytest.raises(InputError, match="set columns"):
            check(url, protocol="mlflow")


@pytest.mark.skipif(not shutil.which("mlserver"), reason="needs mlserver, with mlserver-sklearn, on PATH")
def test_real_mlserver_is_asked_for_probabilities(check, tmp_path):
    folder, port = tmp_path / "models", free_port()
    folder.mkdir()
    joblib.dump(MODEL, folder / "model.joblib")
    server = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port(), "metrics_endpoint": None}
    (folder / "settings.json").write_text(json.dumps(server | {"parallel_workers": 0, "metrics_dir": str(folder)}))
    model = {"name": "m", "implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": "model.joblib"}}
    (folder / "model-settings.json").write_text(json.dumps(model))
    with running(["env", "-C", folder, "mlserver", "start", "."], port) as address:
        wait_until(lambda: requests.get(f"{address}/v2/models/m/ready").ok)
        check(f"{address}/v2/models/m/infer", protocol="kserve")
        check(f"{address}/v2/models/m/infer", FEATURES.iloc[:, ::-1], protocol="kserve", columns=list(FEATURES))


def test_a_servers_default_of_labels_is_not_taken_for_a_binary_models_probabilities(check, serve):
    asked = []

    async def infer(request):
        body = await request.json()
        asked.append(body.get("outputs"))
        outputs = probabilities(body["inputs"][0]["data"])
        if asked[-1] == [{"name": "predict_proba"}]:
            return web.json_response({"outputs": [{"name": "predict_proba", "data": outputs.ravel().tolist()}]})
        return web.json_response({"outputs": [{"name": "predict", "data": outputs.argmax(axis=1).tolist()}]})

    check(serve(infer), protocol="kserve", requests=4)
    assert len(asked) == 4


def test_half_precision_travels_as_binary_tensors(check, serve):
    async def infer(request):
        if "Inference-Header-Content-Length" not in request.headers:
            return web.json_response({"error": "receiving FP16 data via JSON is not supported."}, status=400)
        body, split = await request.read(), int(request.headers["Inference-Header-Content-Length"])
        sent = json.loads(body[:split])
        assert sent["inputs"][0]["parameters"] == {"binary_data_size": len(body) - split}
        assert sent["parameters"] == {"binary_data_output": True}
        assert sent["outputs"] == [{"name": "p", "parameters": {"binary_data": True}}]
        outputs = probabilities(np.frombuffer(body[split:], "<f2")).astype("<f2")
        tensor = {"name": "p", "datatype": "FP16", "parameters": {"binary_data_size": outputs.nbytes}}
        header = json.dumps({"outputs": [tensor]}).encode()
        return web.Response(
            body=header + outputs.tobytes(), headers={"Inference-Header-Content-Length": str(len(header))}
        )

    check(serve(infer), atol=1e-3, protocol="kserve", datatype="FP16", output_name="p")


def test_tf_servings_classify(check, serve):
    async def classify(request):
        outputs = probabilities([example["x"] for example in (await request.json())["examples"]])
        return web.json_response({"results": [[["1", yes], ["0", no]] for no, yes in outputs]})

    check(serve(classify, "/v1/models/m:classify"), protocol="tfserving", input_name="x")


def test_hugging_face_is_asked_for_every_class(check, serve):
    async def classify(request):
        body = await request.json()
        outputs = probabilities([json.loads(text) for text in body["inputs"]])
        top_k = body.get("parameters", {}).get("top_k", 1)
        ranked = [[{"label": f"LABEL_{c}", "score": row[c]} for c in np.argsort(-row)[:top_k]] for row in outputs]
        return web.json_response(ranked)

    texts = pd.DataFrame({"text": [json.dumps(row) for row in FEATURES.to_numpy().tolist()]})
    check(serve(classify), texts, protocol="huggingface")


def signature_v4(request, body, secret):
    """Worked out from AWS's specification, apart from botocore."""
    fields = dict(part.strip(",").split("=") for part in request.headers["Authorization"].split()[1:])
    scope, names = fields["Credential"].partition("/")[2], fields["SignedHeaders"]
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = "\n".join(["POST", request.path, "", headers, names, hashlib.sha256(body).hexdigest()])
    digest, key = hashlib.sha256(canonical.encode()).hexdigest(), f"AWS4{secret}".encode()
    for part in [*scope.split("/"), "\n".join(["AWS4-HMAC-SHA256", request.headers["X-Amz-Date"], scope, digest])]:
        key = hmac.digest(key, part.encode(), "sha256")
    return fields["Signature"], key.hex(), scope


def test_sagemaker_gets_signed_requests_and_its_throttling_is_waited_out(check, serve):
    refusals = [web.Response(status=400, headers={"x-amzn-ErrorType": "ThrottlingException:http://internal/"})]

    async def invoke(request):
        given, expected, scope = signature_v4(request, await request.read(), os.environ["AWS_SECRET_ACCESS_KEY"])
        if given != expected or not scope.endswith("/eu-west-1/sagemaker/aws4_request"):
            return web.Response(status=403)
        if refusals:
            return refusals.pop()
        return web.json_response({"predictions": probabilities((await request.json())["instances"]).tolist()})

    check(serve(invoke, "/endpoints/m/invocations"), protocol="tfserving", aws_region="eu-west-1")


def test_a_server_that_is_starting_is_waited_for_beyond_the_retries(check, serve):
    refusals = [503, 504, 502]

    async def predict(request):
        if refusals:
            return web.Response(status=refusals.pop())
        return web.json_response({"predictions": probabilities((await request.json())["instances"]).tolist()})

    check(serve(predict), protocol="tfserving", retries=1, startup_timeout=60)


def test_a_served_regressor_of_a_mixed_table_gets_named_columns_and_stock_shadows(serve, tmp_path):
    train, test = people(400)
    model, features = pipeline(Ridge()).fit(train, train.pay), ["Age", "hours", "job", "owner"]

    async def answer(request):
        split = json.loads(await request.text(), parse_constant=pytest.fail)["dataframe_split"]
        return web.json_response(
            {"predictions": model.predict(pd.DataFrame(**split).astype({"hours": float})).tolist()}
        )

    for name, part in (("train", train), ("test", test)):
        part[[*features, "pay"]].to_csv(tmp_path / f"{name}.csv", index=False)
    files = {"dataset": str(tmp_path / "train.csv"), "non_members": str(tmp_path / "test.csv")}
    target = {"url": serve(answer), "protocol": "mlflow", "outputs": "quantities", "rate": 50, "actors": 1}
    reference = {**files, "label": "pay", "task": "regression"}
    config = {"store": str(tmp_path / "store"), "reference": reference, "target": target, "shadows": {"count": 4}}
    summary = shadowgraph.audit(config).summary
    assert summary["quality"]["non_members"] == pytest.approx(model.score(test, test.pay))
    assert summary["shadow_recipe"].startswith("a linear model")
