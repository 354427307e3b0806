"""The attack's strength against its shadows' time, for each kind of shadow that `--quick --minutes` can choose.

    python -m tests.benchmarks.quick_curve DATA KEPT [--train-only] [KIND:COUNT ...]

DATA holds cifar100/ and outputs/. A KIND is a number from 0, the cheapest. The shadows stay in KEPT, as they take
about two hours of one core. They attack the target in outputs/, and then each of its four shadows.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import shadowgraph
from shadowgraph.cli.steps import ingested
from shadowgraph.cluster.workers import Workers
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.metrics.roc import Roc
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.shadows.spec import specify_shadows
from shadowgraph.shadows.timing import pace_here
from shadowgraph.shadows.training import train_shadows
from shadowgraph.shadows.worker import TABLE
from shadowgraph.storage import parquet
from shadowgraph.storage.locations import open_store

MEMBERS = 30_000
POINTS = "0:4", "1:4", "1:8", "1:12", "2:4", "2:8", "3:4", "3:8", "4:4"


def kind_of_shadow(data, store, kind, count):
    reading = ReferenceSettings(dataset=str(data / "cifar100"))
    settings = ShadowSettings(recipe="partition-cnn", count=count)
    whole = specify_shadows(store, ingested(store, reading), settings, reading)
    shortcut = whole.training.shortcuts(MEMBERS)[kind]
    return shortcut, whole.trained_otherwise(store, shortcut.settings)


def tpr(target, shadows):
    """Over rates from 0.7% to 1.3%, which is steadier than at 1% alone."""
    found = shadowgraph.score(target, shadows, what_if=False).table
    members = found.join(pq.read_table(target, columns=["id", "member"]), "id")
    roc = Roc.of(members["score"].to_numpy(), members["member"].to_numpy())
    return roc.tpr_splitting_ties(np.linspace(0.007, 0.013, 7)).mean()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("kept", type=Path)
    parser.add_argument("points", nargs="*", default=POINTS)
    parser.add_argument("--train-only", action="store_true")
    given = parser.parse_intermixed_args()
    store, outputs = open_store(str(given.kept)), given.data / "outputs"
    targets = [outputs / "target.parquet", *sorted((outputs / "shadows").glob("*.parquet"))]
    whole = pace_here(kind_of_shadow(given.data, store, -1, 2)[1], 1, 1).seconds_each
    for point in given.points:
        kind, count = map(int, point.split(":"))
        shortcut, spec = kind_of_shadow(given.data, store, kind, count)
        with Workers() as workers:
            done = train_shadows(store, spec, workers.train)
        if given.train_only:
            continue
        shadows = [parquet.from_bytes(each.read(TABLE), each.folder) for each in done.artifacts]
        cost, found = count * pace_here(spec, 1, 1).seconds_each / whole, [tpr(each, shadows) for each in targets]
        print(
            f"{count} of ({shortcut}): the time of {cost:.1f} whole shadows. "
            f"The target {found[0]:.1%}, and the mean of the others {np.mean(found[1:]):.1%}.",
            flush=True,
        )


if __name__ == "__main__":
    main()
