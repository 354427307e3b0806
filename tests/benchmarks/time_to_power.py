"""`train --quick --minutes` and `score` on all of CIFAR-100, in shares of the plain loop's time for 4 whole shadows.

    python -m tests.benchmarks.time_to_power DATA [PARTS ...]

DATA holds cifar100/ and outputs/. PARTS are 20 and 10 unless given, for a twentieth and a tenth. Each starts from an
empty store. The plain loop runs on a slice, before and after, and is scaled. It takes about 16 minutes on one core.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.training import RECORDS, in_fresh_processes, time_plain

SLICE, WHOLE_SHADOWS = 640, 4
GOALS = {20: 0.48, 10: 0.57}
SECONDS_TO_READ = 15  # `--minutes` starts once the dataset is in the store.


def plain_seconds():
    ((seconds, _),) = in_fresh_processes(1, time_plain, SLICE)
    return WHOLE_SHADOWS * seconds * RECORDS / SLICE


def timed(*arguments):
    """The seconds, and the log."""
    started, command = time.perf_counter(), [sys.executable, "-m", "shadowgraph", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - started, done.stderr


def figures(folder, attack=None):
    summary = json.loads((folder / "summary.json").read_text())
    found = summary["attacks"][attack or summary["default_attack"]]
    return f"AUC {found['auc']['value']:.3f}, TPR {found['tpr_at_fpr'][1]['attainable']['value']:.1%} at 1% FPR"


def in_minutes(data, minutes, folder):
    shadows, run = folder / "shadows", folder / "run"
    quick = "--recipe", "partition-cnn", "--quick", "--minutes", minutes
    training, log = timed("train", data / "cifar100", *quick, "--out", shadows)
    scoring, _ = timed("score", data / "outputs/target.parquet", "--shadows", shadows, "--out", run)
    print(*(line for line in log.splitlines() if "Quick shadows" in line or "Trained" in line), sep="\n")
    print(f"--minutes {minutes:.1f}: {training:.0f} s to train, {scoring:.0f} s to score. {figures(run)}", flush=True)
    return training + scoring


def main():
    data, parts = Path(sys.argv[1]), [*map(int, sys.argv[2:])] or GOALS
    plain, spent = [plain_seconds()], {}
    with tempfile.TemporaryDirectory() as scratch:
        outputs, whole = data / "outputs", Path(scratch, "whole")
        scoring, _ = timed("score", outputs / "target.parquet", "--shadows", outputs / "shadows", "--out", whole)
        print(f"4 whole shadows: {figures(whole)}. Offline RMIA: {figures(whole, 'rmia_offline')}", flush=True)
        for part in parts:
            minutes = max(plain[0] / part - scoring - SECONDS_TO_READ, 1) / 60
            spent[part] = in_minutes(data, minutes, Path(scratch, str(part)))
    plain.append(plain_seconds())
    print(f"Plain loop: {plain[0]:,.0f} s and {plain[1]:,.0f} s.")
    for part, seconds in spent.items():
        goal = f" The goal is {GOALS[part]:.0%}." if part in GOALS else ""
        print(f"Asked for 1/{part} of that, it took 1/{min(plain) / seconds:.1f} of the faster.{goal}")


if __name__ == "__main__":
    main()
