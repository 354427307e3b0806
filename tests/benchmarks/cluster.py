"""256 small shadows on three nodes that each declare a GPU, with an S3 store. Needs MinIO or moto."""

import subprocess
import sys
import tempfile
import time

import boto3
import numpy as np
import psutil

from shadowgraph.storage import artifacts
from shadowgraph.storage.locations import open_store
from tests import nodes
from tests.conftest import S3Server

SHADOWS, NODES = 256, 3


def train(cluster, folder):
    """Returns the log, and the driver's memory and processor time, once a second."""
    options = f"noisy-digits --recipe two-layer --epochs 15 --shadows {SHADOWS} --store s3://bench --out out".split()
    samples = []
    with tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, "-m", "shadowgraph", "train", *options]
        driver = psutil.Popen(command, cwd=folder, env=cluster.environment, stdout=log, stderr=subprocess.STDOUT)
        while driver.poll() is None:
            samples.append((time.time(), driver.memory_info().rss / 1e6, sum(driver.cpu_times()[:2])))
            time.sleep(1)
        log.seek(0)
        text = log.read()
    if driver.returncode:
        sys.exit(text)
    return text, np.array(samples)


def main():
    with tempfile.TemporaryDirectory() as folder:
        server = S3Server(f"{folder}/s3")
        server.start()
        try:
            boto3.client("s3").create_bucket(Bucket="bench")
            with nodes.running(nodes.HEAD, *[nodes.GPU_NODE] * NODES) as cluster:
                log, samples = train(cluster, folder)
            store = open_store("s3://bench")
            manifests = [entry for entry in store.entries("shadows") if entry.key.endswith(artifacts.MANIFEST)]
            ended = np.array([entry.modified for entry in manifests])
            seconds = np.array(
                [artifacts.read_manifest(store, e.key.rpartition("/")[0]).facts["seconds"] for e in manifests]
            )
        finally:
            server.stop()

    # From the first shadow's start to the last one's commit, on every node: stricter than the log's own figure.
    first, last = (ended - seconds).min(), ended.max()
    print(f"{len(seconds)} shadows of {np.median(seconds):.2f} s on {NODES} nodes took {last - first:.0f} s")
    print(f"Busy: {seconds.sum() / (NODES * (last - first)):.1%}. The log says: {log.splitlines()[-2][9:]}")
    marks = np.quantile(ended, [0.1, 0.5, 1])
    memory, processor = (np.interp(marks, samples[:, 0], samples[:, column]) for column in (1, 2))
    print("The driver's memory after 10%, 50% and all of them: " + ", ".join(f"{each:.0f} MB" for each in memory))
    print(
        f"The driver's processor time for each shadow: {1000 * (processor[-1] - processor[0]) / (0.9 * SHADOWS):.0f} ms"
    )


if __name__ == "__main__":
    main()
