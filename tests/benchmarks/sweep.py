"""What a sweep recommends on Adult, and how many fits it takes.

    python -m tests.benchmarks.sweep DATA [fits file] [forest LightGBM]

DATA holds adult/. `fits` sets a sweep of a model's answers beside one that audits every candidate. `file` sweeps the
model's file, and has a separate `check`, with an empty store, judge what was written.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import skops.io

import shadowgraph
from tests.benchmarks.check_models import fitted, split


def fits(model, train, test, folder):
    for way, audit_all in (("Dropping early", False), ("Auditing all", True)):
        started = time.perf_counter()
        found = shadowgraph.sweep(model, train, test, "income", release="answers", audit_all=audit_all)
        print(f"{way}: {found['models_trained']} fits in {time.perf_counter() - started:.0f} s: {found['recommended']}")
        for each in found["candidates"]:
            print(
                f"  {each['settings']}: {each['test_score']:.4f}, {each['tpr']}, {each['dropped'] or each['outcome']}"
            )


def file(model, train, test, folder):
    skops.io.dump(model, folder / "model.skops")
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)

    def run(command, model):
        options = "--train", "train.csv", "--test", "test.csv", "--label", "income", "--max-tpr", "0.1"
        places, started = ("--out", command, "--store", f"store-of-{command}"), time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "shadowgraph", command, model, *options, *places], cwd=folder)
        print(f"{command} exited with {done.returncode} after {time.perf_counter() - started:.0f} s.", flush=True)

    run("sweep", "model.skops")
    found = json.loads((folder / "sweep/sweep.json").read_text())
    print(f"{found['models_trained']} fits: {found['recommended']}", flush=True)
    if found["model"]:
        run("check", f"sweep/{found['model']}")


def main():
    data, *named = sys.argv[1:]
    train, test = split(data, "adult", 0)
    for learner in [each for each in ("forest", "LightGBM") if each in named] or ["forest"]:
        for part in [each for each in (fits, file) if each.__name__ in named] or (fits, file):
            with tempfile.TemporaryDirectory() as folder:
                part(fitted("adult", learner, train, 0), train, test, Path(folder))


if __name__ == "__main__":
    main()
