"""One audit of a live target on a cluster, with the means to disturb it and to see what it did."""

import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np

from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.models.training import TrainingSettings, specify_training
from shadowgraph.practice.model import train_practice_model
from shadowgraph.practice.server import PracticeTarget, ServerSettings, reserve_port, serving
from shadowgraph.remote.snapshots import Snapshot
from shadowgraph.shadows.splits import shadow_seed
from shadowgraph.shadows.worker import TABLE
from shadowgraph.storage import artifacts
from shadowgraph.storage.locations import open_store
from tests.support import ROOT, free_port, most_in_any_period, read_columns, read_summary, wait_until

RECORDS, SHADOWS, RATE = 200, 4, 200
# A resumed shadow is the same to the bit, so all that may differ is the order of sums.
TOLERANCE = 1e-6

CONFIG = f"""
[reference]
dataset = "noisy-digits"
sample = {RECORDS}

[target]
url = "http://127.0.0.1:{{port}}/api/me/prediction"
rate = {RATE}
coverage = 1

[shadows]
recipe = "recipe.py:slow"
count = {SHADOWS}
checkpoint_minutes = 0.015

[score]
truth = "split.txt"
what_if = false
"""

# It sleeps, so that a shadow lasts long enough to be interrupted, and notes each model that it starts.
RECIPE = """
import os, pathlib, signal, time, torch
from shadowgraph import Recipe
from shadowgraph.models.recipes import two_layer

HERE = pathlib.Path({folder!r})

def build(shape, classes):
    model, seed = two_layer.build(shape, classes), torch.initial_seed()
    if seed > 2:  # A trial's is 0, and 1 and 2 show which weights don't come from the seed.
        import ray
        with (HERE / "started").open("a") as file:
            print(seed, time.time(), ray.get_runtime_context().get_node_id(), file=file)
    if (HERE / f"diverge-{{seed}}").exists():
        torch.nn.init.constant_(model[-1].weight, float("nan"))
    if (HERE / f"crash-{{seed}}").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    return model

def dawdle(batch):
    time.sleep(0.5 if (HERE / "hold").exists() else 0.015)
    return batch

slow = Recipe(build, epochs=60, augment=dawdle)
"""


def practice_model(folder, seed=0, epochs=60, records=RECORDS):
    store = open_store(str(folder))
    reference = ingest(store, ReferenceSettings(dataset="noisy-digits", sample=records))
    settings = TrainingSettings(recipe="two-layer", epochs=epochs, seed=seed)
    return train_practice_model(store, specify_training(reference, settings))


@dataclass
class Outcome:
    summary: dict
    scores: dict
    log: str

    def assert_same_as(self, other):
        assert self.scores["id"].tolist() == other.scores["id"].tolist()
        for column in (column for column in other.scores if column.startswith("score")):
            np.testing.assert_allclose(self.scores[column], other.scores[column], atol=TOLERANCE, rtol=TOLERANCE)


class Scene(ExitStack):
    def __init__(self, cluster, model, bucket, folder):
        super().__init__()
        self.cluster, self.bucket, self.folder, self.store = cluster, bucket, folder, open_store(bucket)
        # It announces no limit, so only the client's own budget can keep to it.
        self.target = PracticeTarget(model, ServerSettings(rate=RATE, announce_limit=False))
        self._port, self._serving, self._logs = free_port(), self.enter_context(ExitStack()), {}
        self.bring_target_up()
        (folder / "audit.toml").write_text(CONFIG.format(port=self._port))
        (folder / "recipe.py").write_text(RECIPE.format(folder=str(folder)))
        (folder / "split.txt").write_text("\n".join(np.array(model.ids)[model.members]))

    def bring_target_up(self):
        self._serving.enter_context(serving(self.target.app(), reserve_port(self._port)))

    def take_target_down(self):
        self._serving.close()

    def start(self, *settings, store=None):
        overrides = [part for setting in settings for part in ("--set", setting)]
        number = len(self._logs)
        command = [sys.executable, ROOT / "jobs/audit.py", "audit.toml", "--store", store or self.bucket, *overrides]
        with (self.folder / f"log-{number}").open("w") as log:
            # A test run that was started in the background would pass on its deafness to Ctrl-C.
            hear_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
            options = {"cwd": self.folder, "env": self.cluster.environment, "preexec_fn": hear_ctrl_c}
            driver = subprocess.Popen([*command, "--out", f"out-{number}"], stdout=log, stderr=log, **options)
        self.callback(driver.wait)
        self.callback(driver.kill)
        self._logs[driver] = number
        return driver

    def log(self, driver):
        return (self.folder / f"log-{self._logs[driver]}").read_text()

    def wait(self, driver, condition):
        wait_until(lambda: driver.poll() is not None or condition())
        assert driver.poll() is None, self.log(driver)

    def wait_for_requests(self, driver, more):
        wanted = len(self.target.arrivals) + more
        self.wait(driver, lambda: len(self.target.arrivals) >= wanted)

    def committed(self, kind):
        return artifacts.committed_below(self.store, kind)

    def wait_for_two_in_training(self, driver):
        self.wait(driver, lambda: len({folder.split("/")[1] for folder in self.committed("checkpoints")}) == 2)

    def fail(self, driver, code, message):
        assert driver.wait() == code, self.log(driver)
        assert message in self.log(driver)
        assert "Traceback" not in self.log(driver).partition("Error: ")[2]
        assert not any(key.endswith("summary.json") for key in self.store.keys("runs"))

    def finish(self, driver):
        """Checks what must hold after any fault."""
        assert driver.wait() == 0, self.log(driver)
        out = self.folder / f"out-{self._logs[driver]}"
        summary = read_summary(out)
        assert (summary["records"], summary["shadows"]) == (RECORDS, SHADOWS)
        assert most_in_any_period(self.target.arrivals) <= RATE
        assert not self.target.counts["over the limit"]

        chunks = Snapshot(self.store, summary["reproduce"]["target_answers"]).chunks()
        assert sum(len(chunk.answers) for chunk in chunks) == RECORDS, "a committed record was stored again"
        committed_at = {entry.key: entry.modified for entry in self.store.entries("shadows")}
        for folder in self.committed("shadows"):
            seed = shadow_seed(0, artifacts.read_manifest(self.store, folder).payload["shadow"])
            last_start = max(float(when) for each, when, _ in self.starts() if int(each) == seed)
            assert last_start < committed_at[f"{folder}/manifest.json"] + 1, "a committed shadow was trained again"
        return Outcome(summary, read_columns(out / "scores.parquet"), self.log(driver))

    def starts(self):
        """The seed, time and node of each model that a trainer started."""
        path = self.folder / "started"
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def damage(self, folder, name=TABLE):
        artifact = artifacts.read_manifest(self.store, folder)
        self.store.put(f"{folder}/{artifact.attempt}/{name}", artifact.read(name)[:-9])
