"""Estimators are fitted in child processes, with no Ray. Each test has its own run, as Ray may be up in this one."""

import importlib
import os
import signal
import subprocess
import sys

import psutil
import pytest

from shadowgraph.cluster.processes import Processes
from tests.support import kill_with_children, photos, wait_until, write_dataset

RECIPE = """
import os, pathlib, sys, time
from sklearn.linear_model import LogisticRegression

class Troubled(LogisticRegression):
    def fit(self, inputs, labels):
        with open("fits", "a") as noted:
            print(os.getpid(), os.nice(0), "ray" in sys.modules, file=noted)
        fits = len(pathlib.Path("fits").read_text().splitlines())
        {trouble}
        return super().fit(inputs, labels)

recipe = Troubled()
"""


def train(folder, trouble):
    write_dataset(folder / "data.parquet", photos(20, side=8), [0, 1] * 10)
    (folder / "recipe.py").write_text(RECIPE.format(trouble=trouble))
    command = "-m shadowgraph train data.parquet --recipe recipe.py:recipe --shadows 4 --workers 1 --out out"
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, *command.split()], cwd=folder, start_new_session=True, **piped)


def fits(folder):
    return [tuple(line.split()) for line in (folder / "fits").read_text().splitlines()]


def test_a_shadow_whose_process_dies_is_trained_again_and_the_others_share_a_process(tmp_path):
    run = train(tmp_path, "if fits == 2: os._exit(9)")
    said = run.communicate()[0]
    assert (run.returncode, "A trainer was lost, with shadow-001" in said, "Ray" in said) == (0, True, False), said
    assert len(list((tmp_path / "out").glob("shadow-*.parquet"))) == 4
    first, crashed, *others = fits(tmp_path)
    assert (first == crashed, len(others), len({first, *others})) == (True, 3, 2)
    assert first[1:] == (str(os.nice(0)), "False")


@pytest.mark.parametrize(
    ("trouble", "code", "tries", "message"),
    [
        ("raise ValueError('no good')", 2, 1, "Error: Training shadow-000 failed"),
        pytest.param("os._exit(9)", 1, 4, "keep dying while training shadow-000", marks=pytest.mark.slow),
    ],
)
def test_a_failure_ends_the_run_with_one_message(tmp_path, trouble, code, tries, message):
    run = train(tmp_path, trouble)
    said = run.communicate()[0]
    assert (run.returncode, message in said, "Traceback" in said, "Warning" in said) == (code, True, False, False), said
    assert len(fits(tmp_path)) == tries


@pytest.mark.slow
def test_a_fit_with_processes_of_its_own_leaves_nothing_to_warn_of(tmp_path):
    run = train(tmp_path, "import joblib; joblib.Parallel(2)([joblib.delayed(int)()] * 2)")
    said = run.communicate()[0]
    assert (run.returncode, "leaked" in said) == (0, False), said


@pytest.mark.slow
def test_ctrl_c_ends_a_fit_at_once_and_quietly(tmp_path):
    run = train(tmp_path, "time.sleep(300)")
    try:
        wait_until(lambda: run.poll() is not None or ((tmp_path / "fits").exists() and fits(tmp_path)))
        os.killpg(run.pid, signal.SIGINT)
        said = run.communicate(timeout=30)[0]
    finally:
        if run.poll() is None:
            kill_with_children(run)
    assert (run.returncode, "Traceback" in said, "Warning" in said) == (130, False, False), said
    assert not psutil.pid_exists(int(fits(tmp_path)[0][0]))


def test_a_process_that_started_early_imports_what_the_run_can(tmp_path, monkeypatch):
    for folder in ("working", "added"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / f"in_{folder}.py").write_text(f"def answer():\n    return {folder!r}\n")
    with Processes() as processes:
        processes.start_ahead(1, 1)
        monkeypatch.chdir(tmp_path / "working")
        monkeypatch.syspath_prepend(tmp_path / "added")
        jobs = [("in_working",), ("in_added",)]
        found = processes.starmap(lambda name: importlib.import_module(name).answer(), jobs, ["a", "b"], 1)
        assert list(found) == ["working", "added"]
