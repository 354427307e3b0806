"""What the head of a cluster spends on `score` as the records grow. The head offers no core, and two other nodes do.

    python -m tests.benchmarks.cluster_records

It needs MinIO or moto. The baseline is the same records on one machine.
"""

import tempfile
from pathlib import Path

import boto3
import pyarrow.parquet as pq

from shadowgraph.storage.locations import open_file
from tests import nodes
from tests.benchmarks import costs
from tests.conftest import S3Server
from tests.support import World

RECORDS = 300_000, 1_000_000, 3_000_000
HEAD, NODE = {"num_cpus": 0, "object_store_memory": 2**30}, {"num_cpus": 1, "object_store_memory": 2**30}


def score(records, out, env=None):
    tables = f"s3://bench/{records}"
    return costs.of_shadowgraph(
        "score", f"{tables}/target.parquet", "--shadows", f"{tables}/shadows", "--out", out, env=env
    )


def main(folder):
    boto3.client("s3").create_bucket(Bucket="bench")
    for records in RECORDS:
        World(records, classes=2).write(folder / f"{records}")
    for path in folder.glob("[0-9]*/**/*.parquet"):
        open_file(f"s3://bench/{path.relative_to(folder)}").write(path.read_bytes())
    with nodes.running(HEAD, NODE, NODE) as cluster:
        for records in RECORDS:
            alone = score(records, folder / "alone")
            head = score(records, folder / "cluster", cluster.environment)
            ours, theirs = (pq.read_table(folder / name / "scores.parquet") for name in ("alone", "cluster"))
            print(
                f"{records:,} records. One machine: {alone}. The head's driver: {head}, which is "
                f"{head.processor_seconds / alone.processor_seconds:.0%} of that processor time and "
                f"{head.gigabytes / alone.gigabytes:.0%} of that memory. Equal scores: {ours == theirs}.",
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        server = S3Server(f"{scratch}/s3")
        server.start()
        try:
            main(Path(scratch))
        finally:
            server.stop()
