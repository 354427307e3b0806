"""A Ray that can't be used gets a message, not a traceback."""

import os
import subprocess
import sys
import tomllib

from tests import nodes
from tests.support import ROOT, free_port

SCRAPE = ["scrape", f"http://127.0.0.1:{free_port()}/", "--rate", "1", "--records", "1", "--out", "out.parquet"]


def refusal(folder, environment, ray_version=None):
    pretend = f"import ray; ray.__version__ = {ray_version!r}; " if ray_version else ""
    command = [sys.executable, "-c", f"{pretend}from shadowgraph.cli import main; main()", *SCRAPE]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr
    return done.stderr


def test_a_dashboards_address_is_not_a_clusters(tmp_path):
    message = refusal(tmp_path, os.environ | {"RAY_ADDRESS": f"http://me:s3cret@127.0.0.1:{free_port()}"})
    assert "infra/submit.py" in message
    assert "s3cret" not in message


def test_local_mode_names_the_ray_that_it_needs(tmp_path):
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (needed,) = [each for each in dependencies if each.startswith("ray[")]
    assert f"pip install '{needed}'" in refusal(tmp_path, os.environ, "2.40.0")


def test_a_cluster_with_another_ray_is_refused(tmp_path):
    with nodes.running(nodes.HEAD) as cluster:
        assert "2.40.0" in refusal(tmp_path, cluster.environment, "2.40.0")
