"""What each node of a cluster spends on a submitted `score` job as the records grow.

    python -m tests.benchmarks.cluster_records [RECORDS ...]

The head and the scorer offer no core, and two other nodes have one each. The job asks for the scorer, as
docs/operations.md has it. It needs MinIO or moto. The baseline is the same records on one machine.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import boto3
import psutil
import pyarrow.parquet as pq

from shadowgraph.storage.locations import open_file
from tests import nodes
from tests.benchmarks import costs
from tests.conftest import S3Server
from tests.support import ROOT, World, free_port

RECORDS = 300_000, 1_000_000, 3_000_000
NAMES = "head", "scorer", "worker-1", "worker-2"
ADDRESSES = "127.0.0.2", "127.0.0.1", "127.0.0.3", "127.0.0.4"
# Where several nodes share a host, a driver joins the head unless it is told its own node.
ON_THE_SCORER = "import ray, runpy; ray.init(_node_ip_address='127.0.0.1'); runpy.run_module('shadowgraph')"


def arguments(records, out):
    return "score", f"s3://bench/{records}/target.parquet", "--shadows", f"s3://bench/{records}/shadows", "--out", out


def of_each_node(cluster, command):
    """The processor seconds that it spent meanwhile, and its most memory in gigabytes."""
    spent, peaks = [{} for _ in NAMES], [0] * len(NAMES)
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log) as job:
        before = {each: sum(each.cpu_times()[:2]) for node in cluster.processes() for each in node}
        while job.poll() is None:
            for place, node in enumerate(cluster.processes()):
                held = 0
                for each in node:
                    with suppress(psutil.Error):
                        spent[place][each] = sum(each.cpu_times()[:2]) - before.get(each, 0)
                        held += each.memory_full_info().pss
                peaks[place] = max(peaks[place], held)
            time.sleep(0.5)
        log.seek(0)
        assert job.returncode == 0, log.read()
    return [(sum(each.values()), peak / 1e9) for each, peak in zip(spent, peaks, strict=True)]


def on_a_cluster(records):
    """A new one each time, so that no node still holds an earlier job's memory."""
    port = free_port()
    head = {"num_cpus": 0, "include_dashboard": True, "dashboard_host": "127.0.0.1", "dashboard_port": port}
    kinds = head, {"num_cpus": 0, "resources": {"scorer": 1}}, {"num_cpus": 1}, {"num_cpus": 1}
    own = (
        each | {"node_ip_address": address, "object_store_memory": 2**29, "dashboard_agent_listen_port": free_port()}
        for each, address in zip(kinds, ADDRESSES, strict=True)
    )
    submit = Path(sys.executable).with_name("ray"), "job", "submit", "--address", f"http://127.0.0.1:{port}"
    job = sys.executable, "-c", ON_THE_SCORER, *arguments(records, f"s3://bench/runs/{records}")
    with nodes.running(*own) as cluster:
        return of_each_node(cluster, [*submit, "--entrypoint-resources", '{"scorer": 1}', "--", *job])


def main(folder):
    boto3.client("s3").create_bucket(Bucket="bench")
    for records in [*map(int, sys.argv[1:])] or RECORDS:
        World(records, classes=2).write(folder / f"{records}")
        for path in folder.glob(f"{records}/**/*.parquet"):
            open_file(f"s3://bench/{path.relative_to(folder)}").write(path.read_bytes())
        alone, found = costs.of_shadowgraph(*arguments(records, folder / "alone")), on_a_cluster(records)
        (folder / "theirs.parquet").write_bytes(open_file(f"s3://bench/runs/{records}/scores.parquet").read())
        ours, theirs = (pq.read_table(folder / name) for name in ("alone/scores.parquet", "theirs.parquet"))
        print(f"{records:,} records. One machine: {alone}. Equal scores: {ours == theirs}.")
        total = sum(seconds for seconds, _ in found)
        for name, (seconds, gigabytes) in zip(NAMES, found, strict=True):
            print(f"  {name}: {seconds:.1f} CPU s, or {seconds / total:.0%}, and {gigabytes:.2f} GB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        server = S3Server(f"{scratch}/s3")
        server.start()
        try:
            main(Path(scratch))
        finally:
            server.stop()
