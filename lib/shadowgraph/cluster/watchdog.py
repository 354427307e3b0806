"""Ends every process of a private Ray cluster, or of a pool, when the run that started it ends, even by SIGKILL.

Left to Ray, its agents wait minutes for a head that is gone, and a start-up that fails leaves what it had started.
The processes are known by a variable that they all inherit. Without /proc, as on macOS, Ray's own reaper does this job.

This file is also the watchdog's program, so it imports only from the standard library.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MARK = "SHADOWGRAPH_RAY_FOLDER"
_MOST_ROUNDS = 50  # A process may start another as it is killed, and one that waits on a disk can't be killed yet.


@contextmanager
def watching(folder: str) -> Iterator[dict[str, str]]:
    """Yields the variables to start the processes with."""
    # In a session of its own, so that a signal to the run's process group or terminal spares it.
    command = [sys.executable, "-I", "-S", __file__, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True) as dog:
        try:
            yield {MARK: folder, "SPT_NOENV": "1"}  # Or a process that sets its title would overwrite the mark.
        finally:
            dog.communicate(b".")  # A fork of this process may still hold the pipe open.


def _marked(folder: str) -> Iterator[int]:
    mark = os.fsencode(f"{MARK}={folder}")
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has ended, or is another user's.
            if mark in (process / "environ").read_bytes().split(b"\0"):
                yield int(process.name)


def _end_all(folder: str) -> None:
    for _ in range(_MOST_ROUNDS):
        if not (found := list(_marked(folder))):
            return
        for process in found:
            with suppress(OSError):
                os.kill(process, signal.SIGKILL)
        time.sleep(0.02)


if __name__ == "__main__":
    os.read(0, 1)
    _end_all(sys.argv[1])
