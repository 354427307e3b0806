import uuid

import boto3
import pytest

from tests import nodes
from tests.faults.scene import Scene, practice_model


@pytest.fixture(scope="module")
def cluster(s3_server):
    with nodes.running(nodes.HEAD, nodes.GPU_NODE, nodes.GPU_NODE) as running:
        yield running


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return practice_model(tmp_path_factory.mktemp("practice"))


@pytest.fixture(scope="module")
def undisturbed(cluster, model, tmp_path_factory):
    """The scores that every other run must come back to."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    boto3.client("s3").create_bucket(Bucket=name)
    with Scene(cluster, model, f"s3://{name}", tmp_path_factory.mktemp("undisturbed")) as scene:
        return scene.finish(scene.start())


@pytest.fixture
def scene(cluster, model, bucket, tmp_path, undisturbed):
    with Scene(cluster, model, bucket, tmp_path) as made:
        yield made
