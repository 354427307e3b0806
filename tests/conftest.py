import os
import shutil
import subprocess
import sys
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

import boto3
import pytest
import torch
from hypothesis import settings

from shadowgraph.cli import main
from shadowgraph.cluster import session, workers
from shadowgraph.progress import log
from shadowgraph.storage.locations import open_store
from tests.support import free_port, port_is_open, wait_until

S3_PORT = free_port()

# Before Ray or boto3 starts, so that neither looks beyond this machine, and so that workers inherit it.
for name in [name for name in os.environ if name.startswith("AWS_") or name == "RAY_ADDRESS"]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="testtesttest",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{S3_PORT}",
)
session.keep_ray_private()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_log():
    """A command sets the log up for its process. Left so, it would hide lines from the next test's `caplog`."""
    yield
    log.handlers, log.propagate = [], True


@pytest.fixture(scope="session")
def local_ray():
    with session.connect():
        yield


@pytest.fixture
def no_ray(monkeypatch):
    """As in a user's own run, though another test may have left Ray up."""
    monkeypatch.setattr(workers, "_does_without_ray", lambda: True)
    monkeypatch.setattr(session, "connect", lambda: pytest.fail("It asked for Ray."))


class S3Server:
    """MinIO where it is on PATH, else moto's server."""

    def __init__(self, folder):
        self.is_minio = bool(shutil.which("minio"))
        self._command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(S3_PORT)]
        if self.is_minio:
            self._command = ["minio", "server", folder, "--address", f"127.0.0.1:{S3_PORT}"]

    def start(self):
        quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
        login = {"MINIO_ROOT_USER": "test", "MINIO_ROOT_PASSWORD": "testtesttest"}
        self._process = subprocess.Popen(
            self._command, env=os.environ | quiet | login, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        wait_until(lambda: port_is_open(S3_PORT) and boto3.client("s3").list_buckets())

    def stop(self):
        self._process.kill()
        self._process.wait()

    @contextmanager
    def down(self):
        if not self.is_minio:
            pytest.skip("moto forgets its buckets when it stops")
        self.stop()
        try:
            yield
        finally:
            self.start()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    server = S3Server(tmp_path_factory.mktemp("minio"))
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture
def bucket(s3_server):
    name = f"test-{uuid.uuid4().hex[:12]}"
    boto3.client("s3").create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture
def store(tmp_path):
    return open_store(str(tmp_path / "store"))


@dataclass
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty working directory. Any traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Finished(exit_.value.code, *capsys.readouterr())

    yield run
    torch.set_flush_denormal(False)  # Commands that train turn it on for their process, and hypothesis refuses that.
