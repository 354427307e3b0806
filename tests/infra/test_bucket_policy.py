"""The policy's rights, enforced by MinIO for one user in each role."""

import json
import os
import shutil
import subprocess
import sys

import boto3
import pytest
from botocore.exceptions import ClientError

from shadowgraph.models.hugging_face.folders import find_folder
from shadowgraph.storage import artifacts
from shadowgraph.storage.locations import open_store
from tests import nodes
from tests.support import ROOT, photos, write_dataset
from tests.tiny_transformers import save_bert

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("mc"), reason="needs MinIO's client")]

CONFIG = """
store = "{bucket}/store"
reference = {{dataset = "{bucket}/data/photos"}}
target = {{predictions = "{bucket}/data/predictions.csv"}}
shadows = {{recipe = "two-layer", count = 2, epochs = 100, checkpoint_minutes = 0.001}}
"""


def login(role, bucket, folder):
    """MinIO attaches a policy to a user, where AWS names the role in the bucket's policy."""
    policy = json.loads((ROOT / "infra/bucket_policy.json").read_text().replace("my-audits", bucket))
    policy["Statement"] = [each for each in policy["Statement"] if f"shadowgraph-{role}" in str(each.pop("Principal"))]
    (folder / "policy.json").write_text(json.dumps(policy))
    host = os.environ["AWS_ENDPOINT_URL"].replace("//", "//test:testtesttest@")
    steps = (
        f"user add s3 {role} secretsecret",
        f"policy create s3 {role} policy.json",
        f"policy attach s3 {role} --user {role}",
    )
    for step in steps:
        command = ["mc", "--config-dir", ".", "admin", *step.split()]
        subprocess.run(command, cwd=folder, env=os.environ | {"MC_HOST_s3": host}, check=True, capture_output=True)
    return {"AWS_ACCESS_KEY_ID": role, "AWS_SECRET_ACCESS_KEY": "secretsecret"}


def test_the_roles_can_audit_and_repair_but_not_read_or_delete_more(bucket, tmp_path, monkeypatch):
    name, admin = bucket.removeprefix("s3://"), open_store(bucket)
    head, worker = login("head", name, tmp_path), login("worker", name, tmp_path)
    dataset = write_dataset(tmp_path / "d.parquet", photos(40, side=8), [0, 1] * 20, list(map(str, range(40))))
    admin.put("data/photos/d.parquet", open_store(str(tmp_path)).get(os.path.relpath(dataset, tmp_path)))
    rows = (f"{row},{row % 2},{0.2 + 0.6 * (row % 2) + row / 1000}" for row in range(40))
    admin.put("data/predictions.csv", "\n".join(["id,label,prediction", *rows]).encode())
    (tmp_path / "audit.toml").write_text(CONFIG.format(bucket=bucket))

    with monkeypatch.context() as patch:
        for variable, value in worker.items():
            patch.setenv(variable, value)
        with nodes.running(nodes.HEAD, nodes.GPU_NODE) as cluster:
            for _ in range(2):
                command = [sys.executable, "-m", "shadowgraph", "audit", "audit.toml"]
                done = subprocess.run(
                    command, cwd=tmp_path, env=cluster.environment | head, capture_output=True, text=True
                )
                assert done.returncode == 0, done.stderr
                admin.put(f"{artifacts.committed_below(admin, 'store/shadows')[0]}/manifest.json", b"damaged")
    assert "1 reused, 1 to train" in done.stderr

    result = next(key for key in admin.keys("store/runs") if key.endswith("scores.parquet"))
    refused = [(head, "delete_object", result), (head, "put_object", "data/x"), (worker, "get_object", result)]
    for keys, action, key in [*refused, (worker, "put_object", result), (worker, "get_object", "data/predictions.csv")]:
        client = boto3.client("s3", **{variable.lower(): value for variable, value in keys.items()})
        with pytest.raises(ClientError, match="AccessDenied"):
            getattr(client, action)(Bucket=name, Key=key)


@pytest.mark.parametrize("role", ["head", "worker"])
def test_each_role_can_fetch_a_base_model_but_not_replace_it(bucket, tmp_path, role):
    save_bert(tmp_path / "base")
    for file in (tmp_path / "base").iterdir():
        open_store(bucket).put(f"models/base/{file.name}", file.read_bytes())
    keys = login(role, bucket.removeprefix("s3://"), tmp_path)
    fetch = f"from {find_folder.__module__} import find_folder; print(find_folder('{bucket}/models/base').digest)"
    fetched = subprocess.check_output([sys.executable, "-c", fetch], env=os.environ | keys, text=True)
    assert fetched.strip() == find_folder(str(tmp_path / "base")).digest
    client = boto3.client("s3", **{variable.lower(): value for variable, value in keys.items()})
    with pytest.raises(ClientError, match="AccessDenied"):
        client.put_object(Bucket=bucket.removeprefix("s3://"), Key="models/base/config.json")
