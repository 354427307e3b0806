"""What every command costs, at a usual size and at ten times that, beside a baseline from the same run.

    python -m tests.benchmarks.commands DATA [ROW ...] [--scales 1 10]

DATA holds adult/, banking77/ and cifar100/. A ROW is the start of a name, such as `check` or `check-forest`. Each line
gives the seconds on the clock, the processor seconds of all the processes and their peak memory, and then each as a
multiple of the baseline's. `--scales 100` with `check-logistic` audits a million rows.
"""

import argparse
import itertools
import os
import shlex
import shutil
import sys
import tempfile
import traceback
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path

from shadowgraph.environment import usable_cores
from shadowgraph.storage import artifacts
from shadowgraph.storage.locations import open_store
from tests.benchmarks import costs
from tests.benchmarks.command_cases import CASES, Case, Fits, Read

_PRELUDE = "import joblib, shadowgraph; from pandas import read_csv\n"
_PLAIN_READ = """
import json, pathlib, sys, pandas
readers = {".csv": pandas.read_csv, ".parquet": pandas.read_parquet, ".json": lambda path: json.loads(path.read_text())}
held = [readers[path.suffix](path) for pattern in sys.argv[1:] for path in pathlib.Path().glob(pattern)]
assert held
"""


@contextmanager
def _in_a_copy(case: Case):
    """So that no run finds another's work. Yields what fills the blanks in its command."""
    with tempfile.TemporaryDirectory(dir="..") as folder, case.server() as address:
        shutil.copytree(".", folder, copy_function=os.link, dirs_exist_ok=True)
        with chdir(folder):
            yield {"address": address}


def _command(case: Case, env=None):
    """Its cost, and the seconds that each model which it trained says that it took."""
    with _in_a_copy(case) as blanks:
        cost = costs.of_shadowgraph(
            *shlex.split(case.command.format(**blanks)), env=env, exits=case.exits, until=case.until
        )
        stores = [open_store(each) for each in ("shadowgraph-store", "out/.store") if Path(each).exists()]
        models = [(store, each) for store in stores for each in artifacts.committed_below(store, "shadows")]
        return cost, [artifacts.read_manifest(*each).facts["seconds"] for each in models]


def _baseline(case: Case, models: int, scratch):
    match case.baseline:
        case Read(patterns):
            return "a plain read", costs.of_python("-c", _PLAIN_READ, *patterns)
        case Fits(seconds):
            read, total = costs.of_python("-c", _PLAIN_READ, "train.csv"), models * seconds
            return f"{models} plain fits", replace(read, seconds=total / usable_cores(), processor_seconds=total)
    return costs.SECOND_RELEASE, _command(case, costs.release(costs.SECOND_RELEASE, scratch))[0]


def measure(name, case: Case, scratch):
    cost, fits = _command(case)
    ways = {"command": cost}
    if case.python:
        with _in_a_copy(case):
            ways["Python"] = costs.of_python("-c", _PRELUDE + case.python)
    title, base = _baseline(case, len(fits), scratch)
    print(f"{name}, {case.size}. Baseline, {title}: {base}")
    for way, each in ways.items():
        ratios = (getattr(each, part) / getattr(base, part) for part in ("seconds", "processor_seconds", "gigabytes"))
        print(f"  {way}: {each}; {', '.join(f'{ratio:.2f}' for ratio in ratios)} times the baseline")
    if case.goal:
        print(f"  goal: {case.goal(cost, sum(fits) / usable_cores())}")
    print(end="", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=lambda given: Path(given).resolve())
    parser.add_argument("rows", nargs="*", default=[""], help=", ".join(CASES))
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10])
    given = parser.parse_args()
    names = [name for name in CASES if name.startswith(tuple(given.rows))]
    if not names:
        parser.error(f"The rows are {', '.join(CASES)}.")
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, scale in itertools.product(names, given.scales):
            with tempfile.TemporaryDirectory(dir=scratch) as folder, chdir(folder):
                try:
                    if case := CASES[name](given.data, scale):
                        measure(name, case, scratch)
                except Exception:  # The other rows are still worth their figures.
                    traceback.print_exc()
                    failed.append(f"{name} at {scale} times its size")
    sys.exit(f"These failed: {', '.join(failed)}." if failed else None)


if __name__ == "__main__":
    main()
