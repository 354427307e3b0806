"""The first release's code, as a baseline to time against. It needs the repository's history."""

import os
import subprocess
import sys
import time

from tests.support import ROOT

COMMIT = "77d88fa"


def unpack(folder):
    """Returns the environment that runs it."""
    archive = subprocess.run(["git", "archive", COMMIT, "lib"], cwd=ROOT, check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", f"{folder}/lib"], check=True)
    return os.environ | {"PYTHONPATH": f"{folder}/lib"}


def timed(*arguments, env=None, cwd=None):
    """A command's seconds on the clock and on the processor, and its peak memory in GB."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "shadowgraph", *map(str, arguments)]
    process = subprocess.Popen(command, cwd=cwd, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
