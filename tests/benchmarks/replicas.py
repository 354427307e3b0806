"""What replicas add to a default `check`: the whole command, beside the same with its replicas already stored.

python -m tests.benchmarks.replicas DATA
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import joblib

from shadowgraph.storage import artifacts
from shadowgraph.storage.locations import open_store
from tests.benchmarks.check_models import LABELS, fitted, split


def seconds(folder, label):
    options = f"model.joblib --trust-pickle --train train.csv --test test.csv --label {label} --store store --out out"
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "shadowgraph", "check", *options.split()], cwd=folder, check=True, capture_output=True
    )
    return time.perf_counter() - started


def keep_only_replicas(folder):
    store = open_store(f"{folder}/store")
    for each in artifacts.committed_below(store, "shadows"):
        if "replica" not in artifacts.read_manifest(store, each).payload:
            shutil.rmtree(Path(folder, "store", each))
    for stage in ("datasets", "runs"):
        shutil.rmtree(Path(folder, "store", stage))


def main():
    for dataset, learner in (("adult", "forest"), ("adult", "LightGBM")):
        train, test = split(sys.argv[1], dataset, 0)
        with tempfile.TemporaryDirectory() as folder:
            joblib.dump(fitted(dataset, learner, train, 0), f"{folder}/model.joblib")
            train.to_csv(f"{folder}/train.csv", index=False)
            test.to_csv(f"{folder}/test.csv", index=False)
            whole = seconds(folder, LABELS[dataset])
            keep_only_replicas(folder)
            without = seconds(folder, LABELS[dataset])
        print(f"{dataset}, {learner}: {whole:.1f} s, and {without:.1f} s without replicas: {whole / without:.2f} times")


if __name__ == "__main__":
    main()
