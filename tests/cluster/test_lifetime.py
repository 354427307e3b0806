"""A private cluster's start and end, each in a run of its own."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support import kill_with_children, photos, wait_until, write_dataset

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere Ray's own reaper ends its processes")

RECIPE = """
import pathlib, subprocess, time
from sklearn.linear_model import LogisticRegression

class Endless(LogisticRegression):
    def fit(self, inputs, labels):
        subprocess.Popen(["sleep", "300"])
        pathlib.Path("fitting").touch()
        time.sleep(300)

recipe = Endless()
"""
# Ray really starts its first process, and gives up on it at once.
SLOW_START = """
import os, sys, psutil, ray
from shadowgraph import cli
from shadowgraph.cluster import session

start, tries = ray.init, []

def impatient(**options):
    tries.append(options)
    os.environ["RAY_gcs_server_port_wait_time_s"] = "0" if len(tries) <= int(sys.argv[1]) else "30"
    return start(**options)

@cli.app.command()
def work():
    with session.connect():
        print("answer", ray.get(ray.remote(lambda: 42).remote()))

ray.init = impatient
try:
    cli.main(["work"])
finally:
    # One that has been killed may take a moment to be gone.
    print("left", len(psutil.wait_procs(psutil.Process().children(recursive=True), timeout=2)[1]))
"""


@pytest.fixture
def temporary(monkeypatch):
    """Short enough for Ray's sockets."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield Path(folder)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(
    ("send", "how"),
    [(os.kill, signal.SIGKILL), pytest.param(os.killpg, signal.SIGHUP, marks=pytest.mark.slow)],
    ids=["killed", "terminal closed"],
)
@pytest.mark.parametrize("budget", [[], ["--minutes", "9"]], ids=["in children", "on Ray"])
def test_no_child_and_no_folder_outlives_a_run(tmp_path, temporary, send, how, budget):
    write_dataset(tmp_path / "data.parquet", photos(20, side=8), [0, 1] * 10)
    (tmp_path / "recipe.py").write_text(RECIPE)
    program = sys.executable, "-m", "shadowgraph"
    train = "train", "data.parquet", "--recipe", "recipe.py:recipe", "--shadows", "2", "--workers", "1", "--out", "out"
    run = subprocess.Popen([*program, *train, *budget], cwd=tmp_path, start_new_session=True)
    try:
        wait_until(lambda: run.poll() is not None or (tmp_path / "fitting").exists())
        children = psutil.Process(run.pid).children(recursive=True)
        assert "sleep" in [each.name() for each in children]
        send(run.pid, how)
        assert run.wait(60) == -how
    finally:
        if run.poll() is None:
            kill_with_children(run)
    wait_until(lambda: not any(map(is_alive, children)), seconds=10)
    assert any(temporary.glob("sg-*/r")) == bool(budget)
    subprocess.run([*program, "--version"], check=True)
    assert not any(temporary.glob("sg-*"))


@pytest.mark.parametrize(
    ("failures", "code", "said"),
    [pytest.param(2, 0, "answer 42", marks=pytest.mark.slow), (3, 1, "Error: Ray did not start in 3 tries")],
)
def test_a_start_that_times_out_is_tried_again(temporary, failures, code, said):
    done = subprocess.run([sys.executable, "-c", SLOW_START, str(failures)], capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert (done.returncode, said in output, "Traceback" in output) == (code, True, False), output
    assert (output.count("trying again"), "left 0" in output, any(temporary.glob("sg-*"))) == (2, True, False), output
