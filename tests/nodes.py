"""A real Ray cluster of several nodes on this machine. It lives in a process of its own, as one process can be
in only one cluster."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from shadowgraph.cluster import session
from tests.support import ROOT, wait_until

HEAD, GPU_NODE = {"num_cpus": 1}, {"num_cpus": 0, "num_gpus": 1}


class Nodes:
    def __init__(self, process):
        self._process = process
        self.address = self._reply()
        self.environment = os.environ | {"RAY_ADDRESS": self.address}

    def _reply(self):
        return json.loads(
            next(line for line in self._process.stdout if line.startswith("reply ")).removeprefix("reply ")
        )

    def _ask(self, *request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._reply()

    def add(self, resources=GPU_NODE):
        self._ask("add", resources)

    def lose_gpu_node(self):
        """Without warning, as a spot instance may go."""
        self._ask("lose", None)

    def processes(self):
        """Of each node, in the order in which they were added. The head has all that are under no other's raylet."""
        every = psutil.Process(self._process.pid).children(recursive=True)
        own = psutil.Process(self._process.pid).children()
        raylets = sorted((each for each in own if each.name() == "raylet"), key=psutil.Process.create_time)
        others = [{each, *each.children(recursive=True)} for each in raylets[1:]]
        return [set(every).difference(*others), *others]

    def actors(self, kind="Actor"):
        found = []
        for process in psutil.Process(self._process.pid).children(recursive=True):
            with suppress(psutil.Error):
                title = " ".join(process.cmdline())
                found += [process] if title.startswith("ray::") and kind in title else []
        return found

    def kill(self, kind):
        wait_until(lambda: self.actors(kind))[0].kill()


@contextmanager
def running(*nodes):
    """The first node is the head."""
    command = [sys.executable, "-m", "tests.nodes", json.dumps(nodes)]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Nodes(process)


def _serve(head, *others):
    session.keep_ray_private()
    from ray.cluster_utils import Cluster

    def reply(value):
        print("reply", json.dumps(value), flush=True)

    small = {"object_store_memory": 200 * 2**20}
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder,
        session.stand_in_home(Path(folder)),
    ):
        os.environ["RAY_TMPDIR"] = folder
        cluster = Cluster()
        try:
            cluster.add_node(**small | {"include_dashboard": False} | head)
            workers = [cluster.add_node(**small | each) for each in others]
            reply(cluster.address)
            for action, resources in map(json.loads, sys.stdin):
                if action == "add":
                    workers.append(cluster.add_node(**resources, **small))
                else:
                    cluster.remove_node(workers.pop(), allow_graceful=False)
                reply(None)
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
