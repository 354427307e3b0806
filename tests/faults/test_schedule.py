"""Submitted jobs, on a head that `ray start` runs with Ray's own autoscaler and its stand-in for a cloud."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest

from shadowgraph.audits.history import read_runs
from shadowgraph.practice.server import PracticeTarget, ServerSettings, serving
from shadowgraph.storage.locations import open_store
from tests.faults.scene import practice_model
from tests.support import ROOT, free_port, kill_with_children, port_is_open, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

BIN = Path(sys.executable).parent
CONFIG = """
name = "digits"
store = "{bucket}"
reference = {{dataset = "noisy-digits"}}
target = {{url = "{address}/api/me/prediction", rate = 400, records = 1500}}
shadows = {{recipe = "two-layer", epochs = 40, count = 4, wait_minutes = 3}}
score = {{truth = "{folder}/members.txt", what_if = false}}
gate = {{max_rise = 0}}
"""
LAUNCHER_CONFIG = {
    "cluster_name": "test",
    # Nodes on one machine share a folder, and a second would unpack the job over the first's.
    "max_workers": 1,
    "idle_timeout_minutes": 0.2,
    "provider": {"type": "fake_multinode", "use_node_id_as_ip": True, "disable_node_updaters": True}
    | {"disable_launch_config_check": True},
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 1}, "node_config": {}, "max_workers": 0},
        "gpu": {"resources": {"CPU": 1, "GPU": 1, "object_store_memory": 2**28}, "node_config": {}, "max_workers": 1},
    },
    "auth": {},
    "upscaling_speed": 1.0,
    **{
        key: [] for key in ("initialization_commands", "setup_commands", "head_setup_commands", "worker_setup_commands")
    },
    **{key: [] for key in ("head_start_ray_commands", "worker_start_ray_commands", "cluster_synced_files")},
    "file_mounts": {},
}


@pytest.fixture
def head(s3_server, tmp_path):
    """Yields the process, and the environment in which to submit to it."""
    if port_is_open(6379):
        pytest.skip("Ray's stand-in for a cloud needs port 6379")
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        config, port = Path(home, "ray_bootstrap_config.yaml"), free_port()
        config.write_text(json.dumps(LAUNCHER_CONFIG))
        environment = os.environ | {"HOME": home, "RAY_TMPDIR": home, "PATH": f"{BIN}:{os.environ['PATH']}"}
        ports = [f"--dashboard-port={port}", f"--dashboard-agent-listen-port={free_port()}"]
        command = ["ray", "start", "--head", "--block", "--num-cpus=1", f"--autoscaling-config={config}", *ports]
        with (tmp_path / "head.log").open("w") as log:
            process = psutil.Popen(command, env=environment | {"RAY_FAKE_CLUSTER": "1"}, stdout=log, stderr=log)
        try:
            wait_until(lambda: "runtime started" in (tmp_path / "head.log").read_text() and port_is_open(port))
            yield process, environment | {"RAY_ADDRESS": f"http://127.0.0.1:{port}"}
        finally:
            kill_with_children(process)


def test_weekly_runs_reuse_the_shadows_and_fail_only_when_the_leak_grows(head, bucket, tmp_path):
    process, environment = head
    target = PracticeTarget(practice_model(tmp_path, 0, 40, None), ServerSettings(rate=400))
    config = tmp_path / "weekly.toml"

    def deploy(model):
        target.model = model
        (tmp_path / "members.txt").write_text("\n".join(np.array(model.ids)[model.members]))

    def run(*command):
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    def nodes():
        ours = {each.pid for each in process.children(recursive=True)}
        found = (each.info for each in psutil.process_iter(["name", "status"]) if each.pid in ours)
        return sum(each["name"] == "raylet" and each["status"] != "zombie" for each in found)

    by_ray = "ray", "job", "submit", "--runtime-env", "infra/runtime_env.yaml", "--", "python", "jobs/audit.py", config
    by_script = "infra/submit.py", config, "--quiet"
    with serving(target.app()) as address:
        config.write_text(CONFIG.format(bucket=bucket, address=address, folder=tmp_path))
        deploy(target.model)
        assert nodes() == 1
        first = run(*by_ray)
        assert (first.returncode, "has no baseline" in first.stdout) == (1, True), first.stdout + first.stderr
        assert "Starting 1 trainers with 1 GPU each" in first.stdout
        wait_until(lambda: nodes() == 1)
        assert run(sys.executable, "-m", "shadowgraph", "baseline", bucket).returncode == 0

        deploy(practice_model(tmp_path, 1, 40, None))
        second = run(*by_ray)
        assert second.returncode == 0, second.stdout
        assert "No change beyond noise" in second.stdout

        quiet = run(*by_script)
        assert (quiet.returncode, quiet.stdout, quiet.stderr) == (0, "", "")

        deploy(practice_model(tmp_path, 2, 250, None))
        overfitted = run(*by_script)
        assert overfitted.returncode == 3, overfitted.stdout + overfitted.stderr
        assert "leak has grown since the baseline" in overfitted.stdout
        assert run(*by_script, "--set", "target.rte=1").returncode == 2

        before = len(target.arrivals)
        with subprocess.Popen([*by_script, "--set", "target.rate=5"], cwd=ROOT, env=environment) as slow:
            wait_until(lambda: len(target.arrivals) > before)
            overlapping = run(*by_script)
            slow.send_signal(signal.SIGTERM)
        assert (overlapping.returncode, slow.returncode) == (1, 130)
        assert "still running" in overlapping.stderr
        wait_until(lambda: "RUNNING" not in run("ray", "job", "list").stdout)

    runs = read_runs(open_store(bucket))
    assert [run.shadows_trained for run in runs] == [4, 0, 0, 0]
    changes = [run.change for run in runs[1:]]
    assert [change.outcome for change in changes] == ["within_noise", "within_noise", "rose"]
    assert {change.previous_run for change in changes} == {runs[0].run_id}
    assert all(change.answers_changed > 0.5 for change in changes)
    assert not target.counts["over the limit"]
