"""Scores 256 made-up shadows of 60,000 records from S3: on one node, on three, and on three with one killed midway.

It needs MinIO or moto, and the repository's history for the first release's figure.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from shadowgraph.audits.score_tables import score_tables
from shadowgraph.data.outputs import predictions
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.shadows.shadow_set import ShadowSet, TableSource
from shadowgraph.storage import parquet
from shadowgraph.storage.locations import open_file

SHADOWS, FEW, SOME, RECORDS, CLASSES = 256, 4, 20, 60_000, 10
NODE = {"num_cpus": 1, "object_store_memory": 2**30}


def drive(count, out):
    """The driver. It is `score`, but each read of a shadow is noted with its node."""

    def noted(source):
        ray = sys.modules.get("ray")
        node = ray.get_runtime_context().get_node_id() if ray and ray.is_initialized() else "alone"
        with Path(f"{out}.reads").open("a") as file:
            print(source.title, node, file=file)
        return source.read()

    first, *others = ShadowSet.in_folder("s3://bench/shadows").tables[:count]
    # The driver reads the first itself, to see the classes.
    shadows = ShadowSet([first, *(replace(source, read=partial(noted, source)) for source in others)])
    run = score_tables(TableSource.in_file(open_file("s3://bench/target.parquet")), shadows, None, ScoreSettings())
    Path(f"{out}.parquet").write_bytes(run.files["scores.parquet"])
    Path(f"{out}.json").write_text(json.dumps(time.process_time()))


def start(count, out, environment=None):
    command = [sys.executable, "-m", "tests.benchmarks.cluster_scoring", str(count), str(out)]
    return subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)


def reads(out):
    path = Path(f"{out}.reads")
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def main():
    import boto3

    from tests import nodes
    from tests.benchmarks import costs
    from tests.conftest import S3Server
    from tests.support import World, read_columns, wait_until

    with tempfile.TemporaryDirectory() as folder:
        server = S3Server(f"{folder}/s3")
        server.start()
        try:
            boto3.client("s3").create_bucket(Bucket="bench")
            world = World(RECORDS, CLASSES, leak=1)
            members = world.half()
            open_file("s3://bench/target.parquet").write(
                parquet.to_bytes(predictions.to_table(world.model(members), members))
            )
            for number, shadow in enumerate(world.shadows(SHADOWS)):
                data = parquet.to_bytes(predictions.to_table(*shadow))
                for place in ("shadows", *(f"first-{count}" for count in (FEW, SOME) if number < count)):
                    open_file(f"s3://bench/{place}/shadow-{number:03}.parquet").write(data)

            assert start(SHADOWS, f"{folder}/alone").wait() == 0
            with nodes.running(NODE, NODE, NODE) as cluster:
                for name, count in (("few", FEW), ("three", SHADOWS)):
                    assert start(count, f"{folder}/{name}", cluster.environment).wait() == 0
                driver = start(SHADOWS, f"{folder}/killed", cluster.environment)
                wait_until(lambda: len(reads(f"{folder}/killed")) > SHADOWS // 2, 1800)
                cluster.lose_gpu_node()
                assert driver.wait() == 0
            env = costs.release(costs.FIRST_RELEASE, folder)
            few, some = (
                costs.of_shadowgraph(
                    "score",
                    "s3://bench/target.parquet",
                    "--shadows",
                    f"s3://bench/first-{count}",
                    "--out",
                    f"{folder}/old",
                    env=env,
                ).processor_seconds
                for count in (FEW, SOME)
            )
        finally:
            server.stop()

        alone = read_columns(f"{folder}/alone.parquet")
        for name in ("three", "killed"):
            scores, noted = read_columns(f"{folder}/{name}.parquet"), reads(f"{folder}/{name}")
            gap = max(np.abs(scores[column] - alone[column]).max() for column in alone if column.startswith("score"))
            times = Counter(Counter(title for title, _ in noted).values())
            by_node = sorted(Counter(node for _, node in noted).values())
            print(
                f"{name}: scores differ from one node's by {gap:g}. Reads by node: {by_node}. Times read: {dict(times)}"
            )
        base, whole = (json.loads(Path(f"{folder}/{name}.json").read_text()) for name in ("few", "three"))
        before, now = (some - few) / (SOME - FEW), (whole - base) / (SHADOWS - FEW)
        print(f"The driver's processor time for each shadow: {1000 * now:.1f} ms, against {1000 * before:.0f} ms.")
        print(f"That is {before / now:.0f} times less. In all: {whole:.1f} s, and {base:.1f} s with {FEW} shadows.")


if __name__ == "__main__":
    drive(int(sys.argv[1]), sys.argv[2]) if sys.argv[1:] else main()
