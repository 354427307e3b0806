"""Whole audits, with real Ray, a real HTTP server and a real S3 server."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import psutil
import pytest

from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.models.training import TrainingSettings, specify_training
from shadowgraph.practice.model import train_practice_model
from shadowgraph.practice.server import PracticeTarget, ServerSettings, serving
from shadowgraph.storage import artifacts, parquet
from shadowgraph.storage.locations import open_store
from tests.support import ROOT, read_columns, read_summary, wait_until

CONFIG = """
[reference]
dataset = "noisy-digits"

[target]
url = "{address}/api/me/prediction?key=s3cret"
rate = 400
records = 800

[shadows]
recipe = "two-layer"
epochs = 60
count = 2

[score]
what_if = false

[submission]
ids = 50
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    store = open_store(str(tmp_path_factory.mktemp("practice")))
    reference = ingest(store, ReferenceSettings(dataset="noisy-digits"))
    return train_practice_model(store, specify_training(reference, TrainingSettings(recipe="two-layer", epochs=60)))


@contextmanager
def target_and_config(model, folder):
    target = PracticeTarget(model, ServerSettings(rate=400, submission_ids=50), draw_seed=0)
    with serving(target.app()) as address:
        (folder / "audit.toml").write_text(CONFIG.format(address=address))
        yield target, address


def test_the_demo_runs_every_stage_and_finds_the_leak(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    command = [sys.executable, "-m", "shadowgraph", "demo", "--out", "out"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"HOME": str(home)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    summary = read_summary(tmp_path / "out")
    assert (summary["basis"], summary["shadows"], summary["match"]["matched"]) == ("true_membership", 4, 1000)
    assert summary["attacks"][summary["default_attack"]]["auc"]["low"] > 0.7
    assert summary["control"]["passed"]
    assert json.loads((tmp_path / "out/judge.json").read_text())["passed"]
    assert "deliberately flipped" in done.stderr
    assert "deliberately flipped" in (tmp_path / "out/report.html").read_text()
    assert not list(home.glob(".ray*"))


def test_an_interrupted_audit_resumes_and_a_repeat_trains_nothing(cli, local_ray, model, bucket, tmp_path):
    store = open_store(bucket)
    with target_and_config(model, tmp_path) as (target, address):
        command = [sys.executable, ROOT / "jobs/audit.py", "audit.toml", "--store", bucket]
        with (tmp_path / "log").open("w") as log:
            # A test run that was started in the background would pass on its deafness to Ctrl-C.
            hear_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
            first = subprocess.Popen(command, stderr=log, preexec_fn=hear_ctrl_c)
            wait_until(lambda: "Matching:" in (tmp_path / "log").read_text() or first.poll() is not None)
            children = psutil.Process(first.pid).children(recursive=True)
            first.send_signal(signal.SIGINT)
            assert first.wait() == 130
        wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in children), 30)
        assert store.keys("runs") == []

        before = len(target.arrivals)
        resumed = subprocess.run([*command, "--out", "resumed"], capture_output=True, text=True)
        assert resumed.returncode == 0, resumed.stderr
        assert len(target.arrivals) - before < 200
        summary = read_summary("resumed")
        assert (summary["scrape"]["resumed_records"], summary["shadows_trained"]) == (800, 2)
        assert summary["basis"] == "held_out_shadows"
        assert not (tmp_path / "resumed/judge.json").exists()

        (tmp_path / "split.parquet").write_bytes(parquet.to_bytes(model.split_table()))
        settings = [
            "score.truth=split.parquet",
            "gate.max_auc=0.55",
            f"submission.post_to={address}/api/me/submission",
        ]
        overrides = [part for setting in settings for part in ("--set", setting)]
        repeat = cli("audit", "audit.toml", "--store", bucket, "--out", "repeat", *overrides)

    assert repeat.code == 3
    summary = read_summary("repeat")
    assert (summary["shadows_trained"], summary["scrape"]["resumed_records"]) == (0, 0)
    assert (summary["basis"], summary["gate"]["outcome"]) == ("true_membership", "crossed")
    assert len(artifacts.committed_below(store, "shadows")) == 2
    assert store.get(f"runs/{summary['run_id']}/report.html") == (tmp_path / "repeat/report.html").read_bytes()

    scores = read_columns("repeat/scores.parquet")
    submitted = (tmp_path / "repeat/submission.csv").read_text().split(",")
    assert submitted == scores["id"][np.argsort(-scores["score"], kind="stable")[:50]].tolist()
    assert json.loads((tmp_path / "repeat/judge.json").read_text())["right"] > 33
    assert not any(b"s3cret" in store.get(key) for key in store.keys())


def test_permuted_classes_stop_the_audit_and_its_training(cli, local_ray, model, tmp_path):
    with target_and_config(replace(model, probabilities_NC=np.roll(model.probabilities_NC, 1, axis=1)), tmp_path):
        done = cli("audit", "audit.toml", "--set", "target.records=300", "--set", "shadows.epochs=100000")
    assert done.code == 2
    assert "another order" in done.err
    assert {path.name for path in (tmp_path / "shadowgraph-store").glob("[!.]*")} == {"datasets", "snapshots"}


def test_another_number_of_classes_costs_one_request(cli, local_ray, model, tmp_path):
    with target_and_config(replace(model, probabilities_NC=model.probabilities_NC[:, :7]), tmp_path) as (
        target,
        _,
    ):
        done = cli("audit", "audit.toml")
    assert (done.code, len(target.arrivals)) == (2, 1)
    assert "7 outputs, but the reference has 10 classes" in done.err


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("shadows.epoch=3", "unknown key 'epoch'. Did you mean 'epochs'?"),
        ("shadow.count=2", "Did you mean 'shadows'?"),
        ("shadows.count=3", "come in complementary pairs"),
        ("shadows.recipe=two_layer", "Did you mean 'two-layer'?"),
        ("shadows.stop_after_epochs=99", "there are only 60"),
        ("shadows.gpus_per_worker=2", "from 0 to 1"),
        ("target.rate=0", "target.rate: Input should be greater than 0"),
        ("target.rate=inf", "target.rate"),
        ("target.url=example", "http://"),
        ("target.token_env=NOT_SET_ANYWHERE", "environment variable"),
        ("target.records=10", "only 10 records"),
        ("reference.dataset=absent", "does not exist"),
        ("score.fpr=5", "score.fpr"),
        ("score.truth=absent.parquet", "does not exist"),
        ("store=audit.toml", "Can't use"),
        ("store=gs://bucket", "neither a path nor"),
    ],
)
def test_bad_input_is_refused_before_any_request(cli, model, tmp_path, setting, message):
    with target_and_config(model, tmp_path) as (target, _):
        done = cli("audit", "audit.toml", "--set", setting)
    assert (done.code, len(target.arrivals)) == (2, 0)
    assert message in done.err
