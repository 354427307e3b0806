"""The time and memory of `score` at its usual size and far beyond, each beside a baseline from the same run.

    python -m tests.benchmarks.scoring DATA [ROW ...]

DATA holds outputs/, the prediction tables of five CIFAR-100 models. The other rows' outputs are made up.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tests.benchmarks import costs
from tests.support import World, read_summary

GROUPS = 3000


def score(name, folder, scratch, *flags, env=None):
    out = Path(scratch, name.replace(" ", "-"))
    cost = costs.of_shadowgraph(
        "score", folder / "target.parquet", "--shadows", folder / "shadows", "--out", out, *flags, env=env
    )
    summary = read_summary(out)
    found = summary["attacks"][summary["default_attack"]]
    tprs = ", ".join(f"{point['tpr']['value']:.1%} at {point['fpr']:.1%}" for point in found["tpr_at_fpr"])
    print(
        f"{name}: {cost.seconds:.1f} s, {cost.processor_seconds:.1f} on the processor, {cost.gigabytes:.2f} GB. "
        f"AUC {found['auc']['value']:.3f}, {tprs}",
        flush=True,
    )
    return cost


def compare(cost, baseline):
    seconds, processor, memory = (
        getattr(cost, each) / getattr(baseline, each) for each in ("seconds", "processor_seconds", "gigabytes")
    )
    print(f"  {seconds:.2f} times the baseline's time, {processor:.2f} its processor time, {memory:.2f} its memory")


def made_up(scratch, records, classes):
    folder = Path(scratch, f"{records}-of-{classes}")
    if not folder.exists():
        World(records, classes).write(folder)
    return folder


def beside_release(name, folder, scratch, commit):
    baseline = score(f"{name} at {commit}", folder, scratch, env=costs.release(commit, scratch))
    compare(score(name, folder, scratch), baseline)


def cifar(data, scratch):
    for _ in range(2):
        beside_release("CIFAR-100", data / "outputs", scratch, costs.FIRST_RELEASE)


def million(data, scratch):
    beside_release("a million rows", made_up(scratch, 10**6, 2), scratch, costs.SECOND_RELEASE)


def ten_million(data, scratch):
    baseline = score("a million rows", made_up(scratch, 10**6, 2), scratch)
    compare(score("ten million rows", made_up(scratch, 10**7, 2), scratch), baseline)


def classes(data, scratch):
    beside_release("1,000 classes", made_up(scratch, 50_000, 1000), scratch, costs.SECOND_RELEASE)


def groups(data, scratch):
    """At 60 rows a group, half of them have enough members for a row of their own in the report."""
    for records in (60 * GROUPS, 600 * GROUPS):
        folder = made_up(scratch, records, 2)
        table = pq.read_table(folder / "target.parquet")
        clinics = pa.array(np.random.default_rng(0).integers(GROUPS, size=records)).cast(pa.string())
        pq.write_table(table.append_column("clinic", pc.utf8_lpad(clinics, 6, "c")), folder / "target.parquet")
        baseline = score(f"{records:,} rows", folder, scratch)
        compare(score(f"in {GROUPS:,} groups", folder, scratch, "--group", "clinic"), baseline)


ROWS = {each.__name__: each for each in (cifar, million, ten_million, classes, groups)}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[2:] or ROWS:
            ROWS[name](Path(sys.argv[1]), scratch)
