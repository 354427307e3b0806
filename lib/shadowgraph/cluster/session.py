"""Joins the cluster that RAY_ADDRESS names, as a submitted job does, or starts a private one-node cluster.

By default Ray listens on the network, and probes cloud metadata addresses unless it finds a cluster
launcher's config in the home folder. Local mode prevents both. Some of that must happen before Ray is first
imported, so nothing imports Ray until `connect` has run.
"""

import logging
import os
import secrets
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from shadowgraph.environment import joins_a_cluster, reenter_job_folder
from shadowgraph.errors import AuditError, InputError
from shadowgraph.progress import log

_SOCKET_PATH_ROOM = 35  # Unix sockets' paths hold 107 bytes, and Ray adds about 70 to its folder's.
_RAY_SERIES, _RAY_REQUIREMENT = "2.61.", "ray[default]>=2.61,<2.62"
LAUNCHER_CONFIG = "ray_bootstrap_config.yaml"

is_private = threading.Event()
"""Set while the session is a one-node cluster that this process started."""


def keep_ray_private() -> None:
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_USAGE_STATS_REPORT_URL="", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    os.environ.setdefault("RAY_worker_niceness", "0")
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))


@contextmanager
def stand_in_home(folder: Path) -> Iterator[None]:
    """For as long as Ray's own processes are being started. The folder must outlive them."""
    (folder / LAUNCHER_CONFIG).write_text("{}")
    real_home = str(Path.home())
    os.environ["HOME"] = str(folder)
    try:
        yield
    finally:
        os.environ["HOME"] = real_home


@contextmanager
def connect() -> Iterator[None]:
    """Uses the caller's Ray session if there is one, and then leaves it running."""
    if not joins_a_cluster():
        keep_ray_private()
    os.environ.setdefault("RAY_DEDUP_LOGS", "0")  # Workers' progress lines differ only in their numbers.
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            if joins_a_cluster():
                _join()
            else:
                _start_local(stack)
            # Before and after, because a node that was started for the last tasks may join in between.
            stack.callback(reenter_job_folder)
            stack.callback(ray.shutdown)
            stack.callback(reenter_job_folder)
        yield


def _join() -> None:
    import ray

    if os.environ["RAY_ADDRESS"].lower().startswith(("http://", "https://")):
        raise InputError(
            "RAY_ADDRESS names a Ray dashboard, which only takes submitted jobs. Submit this one with infra/submit.py "
            "or `ray job submit`, or unset RAY_ADDRESS to run it here. On a node of the cluster, set RAY_ADDRESS=auto."
        )
    try:
        ray.init(logging_level=logging.WARNING)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.AuthenticationError) as error:
        if "Version mismatch" in str(error):
            raise InputError(
                f"{str(error).strip()}\nInstall the cluster's versions here, or submit the job with infra/submit.py."
            ) from None
        kind = InputError if isinstance(error, ValueError) else AuditError
        raise kind(f"Can't join the Ray cluster at RAY_ADDRESS: {error}") from None


def _start_local(stack: ExitStack) -> None:
    import ray

    if not ray.__version__.startswith(_RAY_SERIES):
        raise InputError(
            f"Ray {ray.__version__} is installed, and only Ray {_RAY_SERIES}x is known to stay on this machine. "
            f"Run: pip install '{_RAY_REQUIREMENT}'"
        )
    log.info("Starting Ray on this machine.")
    parent = None if len(f"{tempfile.gettempdir()}/sg-12345678/r") <= _SOCKET_PATH_ROOM else "/tmp"
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory("", "sg-", parent, ignore_cleanup_errors=True)))
    worker_environment = {"HOME": str(Path.home())}
    with stand_in_home(folder):
        ray.init(
            address="local",
            include_dashboard=False,
            logging_level=logging.ERROR,
            runtime_env={"env_vars": worker_environment},
            _temp_dir=str(folder / "r"),  # Ray opens its own folder to every user, so it goes inside a private one.
        )
    is_private.set()
    stack.callback(is_private.clear)
