"""The whole `check` command on a forest of Adult: its time beside its own fits, and its memory on all 48,842 rows.

python -m tests.benchmarks.check_cost DATA
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import joblib
import psutil

from shadowgraph.environment import usable_cores
from shadowgraph.storage import artifacts
from shadowgraph.storage.locations import open_store
from tests.benchmarks.check_models import adult, fitted, split
from tests.support import read_summary


def run(model, train, test, label, more="", watch_memory=False):
    """Returns the summary, the seconds of the command and of its fits, and the peak GB of all its processes."""
    with tempfile.TemporaryDirectory() as folder:
        joblib.dump(model, f"{folder}/model.joblib")
        train.to_csv(f"{folder}/train.csv", index=False)
        test.to_csv(f"{folder}/test.csv", index=False)
        options = (
            f"model.joblib --trust-pickle --train train.csv --test test.csv --label {label} --out out {more}".split()
        )
        started, peak = time.perf_counter(), 0
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        command = psutil.Popen([sys.executable, "-m", "shadowgraph", "check", *options], cwd=folder, **quiet)
        while watch_memory and command.poll() is None:
            with suppress(psutil.Error):  # Shared pages count once.
                peak = max(peak, sum(each.memory_full_info().pss for each in [command, *command.children(True)]))
            time.sleep(0.3)
        assert command.wait() == 0
        seconds, store = time.perf_counter() - started, open_store(f"{folder}/shadowgraph-store")
        summary = read_summary(f"{folder}/out")
        shadows = [artifacts.read_manifest(store, each) for each in artifacts.committed_below(store, "shadows")]
        fits = sum(each.facts["seconds"] for each in shadows if each.payload["shadow"] < summary["shadows"])
        return summary, seconds, fits, peak / 1e9


def main():
    train, test = split(sys.argv[1], "adult", 0)
    summary, seconds, fits, _ = run(fitted("adult", "forest", train, 0), train, test, "income")
    spread = fits / usable_cores()
    print(
        f"{summary['shadows']} shadows: {seconds:.1f} s in all, and {spread:.1f} s for the fits spread over the cores"
    )
    print(f"1.3 times the fits, plus 20 s, is {1.3 * spread + 20:.1f} s", flush=True)
    train, test = (adult(sys.argv[1], name) for name in ("train", "test"))
    summary, seconds, _, peak = run(fitted("adult", "forest", train, 0), train, test, "income", watch_memory=True)
    print(f"{summary['records']:,} rows, {summary['shadows']} shadows: {seconds:.0f} s, and {peak:.2f} GB at the peak")


if __name__ == "__main__":
    main()
