"""What the process's environment says about where it runs."""

import os
import time
from contextlib import suppress
from pathlib import Path

_UNPACKING_SECONDS = 10


def joins_a_cluster() -> bool:
    return os.environ.get("RAY_ADDRESS", "local") not in ("", "local")


def is_in_a_jobs_folder(path: str) -> bool:
    """Whether it is in the copy of the submitter's folder that Ray unpacks for a job."""
    return "/runtime_resources/" in path


def reenter_job_folder() -> None:
    """Nodes on one host share a job's folder, and each that joins replaces it, under the processes in it."""
    try:
        Path.cwd()
    except FileNotFoundError:
        with suppress(OSError):
            folder = Path(str(Path("/proc/self/cwd").readlink()).removesuffix(" (deleted)"))
            deadline = time.monotonic() + _UNPACKING_SECONDS
            while not folder.is_dir() and time.monotonic() < deadline:
                time.sleep(0.1)
            os.chdir(folder)


def usable_cores() -> int:
    """The cores that this process may use. A quota or an affinity mask can leave fewer than the host has."""
    from joblib import cpu_count  # Here, because a shadow's trainer may have only torch and numpy.

    return int(cpu_count())
