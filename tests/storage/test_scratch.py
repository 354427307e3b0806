import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from shadowgraph.storage.scratch import temporary_folder

RUN = """
import pathlib, sys
from shadowgraph.storage.scratch import temporary_folder
with temporary_folder() as folder:
    pathlib.Path(folder, "datasets").mkdir()
    pathlib.Path(folder, "datasets/records").touch()
    print(folder, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def own_parent(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@contextmanager
def another_run():
    with subprocess.Popen([sys.executable, "-c", RUN], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        yield run, Path(run.stdout.readline().strip())


def test_any_command_removes_a_killed_runs_folder_and_no_other(cli, tmp_path):
    (tmp_path / "sg-mine").mkdir()
    with temporary_folder() as own, another_run() as (_, alive), another_run() as (killed, abandoned):
        killed.kill()
        killed.wait()
        assert (abandoned / "datasets/records").exists()
        cli("--version")
        assert set(tmp_path.iterdir()) == {Path(own), alive, tmp_path / "sg-mine"}
        assert (alive / "datasets/records").exists()
    assert list(tmp_path.iterdir()) == [tmp_path / "sg-mine"]


def test_a_run_from_python_removes_it_too():
    with another_run() as (killed, abandoned):
        killed.kill()
    with temporary_folder() as own:
        assert (abandoned.exists(), Path(own).stat().st_mode & 0o077) == (False, 0)


KILLED_AT_ITS_FIRST_SHADOW = """
import os, numpy, shadowgraph
from sklearn.linear_model import LogisticRegression
from shadowgraph.cluster.workers import Workers
Workers.train = lambda *_: os.kill(os.getpid(), 9)
shadowgraph.train_shadows(LogisticRegression(), numpy.eye(20), [0, 1] * 10)
"""


def test_a_killed_runs_copy_of_the_records_is_removed(cli, tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_AT_ITS_FIRST_SHADOW]).returncode == -9
    assert list(tmp_path.glob("*/datasets/*/manifest.json"))
    cli("--version")
    assert not list(tmp_path.iterdir())
