"""What a command costs, with every process that it starts, and the code of earlier commits to set it beside."""

import compileall
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from tests.support import ROOT

FIRST_RELEASE, SECOND_RELEASE = "77d88fa", "1adedc3"

_TICK_SECONDS = 0.05  # A process that ends may lose this much of its count.
_TICKS_A_SURVEY = 5  # Finding new processes and adding up their pages takes up to a few hundredths of a second.


@dataclass(frozen=True)
class Cost:
    seconds: float
    processor_seconds: float
    gigabytes: float
    """At the peak. Pages that the processes share count once."""
    log: str = ""

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.processor_seconds:.1f} CPU s, {self.gigabytes:.2f} GB"


def of_shadowgraph(*arguments, **more):
    return of_python("-m", "shadowgraph", *arguments, **more)


def of_python(*arguments, env=None, cwd=None, exits=(0,), until=None):
    """The processes are watched, because the kernel's own totals leave out Ray's, which no parent waits for.

    A server is stopped once it has said `until`.
    """
    _compile(ROOT / "lib")
    command, used, peak = [sys.executable, *map(str, arguments)], {}, 0
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        root = psutil.Popen(command, cwd=cwd, env=env, stdout=log, stderr=log)
        tree, ticks = {root}, 0
        while not (ended := os.wait4(root.pid, os.WNOHANG))[0]:
            if is_a_survey := ticks % _TICKS_A_SURVEY == 0:
                tree.update(root.children(recursive=True))
            held = 0
            for process in list(tree):
                try:
                    used[process] = sum(process.cpu_times()[:2])
                    held += process.memory_full_info().pss if is_a_survey and len(tree) > 1 else 0
                except psutil.Error:
                    tree.discard(process)
            if until and until.encode() in os.pread(log.fileno(), 10**6, 0):
                root.terminate()
                until = None
            peak, ticks = max(peak, held, _most_held_by(root.pid)), ticks + 1
            time.sleep(_TICK_SECONDS)
        seconds, (_, status, usage) = time.perf_counter() - started, ended
        log.seek(0)
        said = log.read()
    assert os.waitstatus_to_exitcode(status) in exits, f"{arguments}\n{said[-3000:]}"
    processor = max(sum(used.values()), usage.ru_utime + usage.ru_stime)
    return Cost(seconds, processor, peak / 1e9, said)


@cache
def _compile(folder):
    """As pip does when it installs a package."""
    compileall.compile_dir(folder, quiet=1)


def _most_held_by(pid):
    """In bytes, so far. The kernel's final figure would count the benchmark's own memory, from before the exec."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def release(commit, scratch):
    """Returns the environment that runs that commit's code. It needs the repository's history."""
    folder = Path(scratch, f"code-of-{commit}")
    if not folder.exists():
        folder.mkdir(parents=True)
        archive = subprocess.run(["git", "archive", commit, "lib"], cwd=ROOT, check=True, capture_output=True).stdout
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        _compile(folder / "lib")
    return os.environ | {"PYTHONPATH": str(folder.resolve() / "lib")}
