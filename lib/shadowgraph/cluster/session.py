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
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from shadowgraph.cluster.watchdog import watching
from shadowgraph.environment import joins_a_cluster, reenter_job_folder, usable_cores
from shadowgraph.errors import AuditError, InputError, in_brief
from shadowgraph.progress import log
from shadowgraph.storage import scratch

_SOCKET_PATH_ROOM = 35  # Unix sockets' paths hold 107 bytes, and Ray adds about 70 to its folder's.
_RAY_SERIES, _RAY_REQUIREMENT = "2.61.", "ray[default]>=2.61,<2.62"
_START_TRIES = 3  # Ray gives each step a fixed 30 s. A later try finds its files already in the page cache.
LAUNCHER_CONFIG = "ray_bootstrap_config.yaml"

is_private = threading.Event()
"""Set while the session is a one-node cluster that this process started."""


def keep_ray_private() -> None:
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_USAGE_STATS_REPORT_URL="", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    os.environ.setdefault("RAY_worker_niceness", "0")
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))


def stand_in_home(folder: Path) -> AbstractContextManager[None]:
    """For as long as Ray's own processes are being started. The folder must outlive them."""
    (folder / LAUNCHER_CONFIG).write_text("{}")
    return _with_variables({"HOME": str(folder)})


@contextmanager
def _with_variables(variables: dict[str, str]) -> Iterator[None]:
    """Only these are put back, as Ray sets some of its own meanwhile."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def connect() -> Iterator[None]:
    """Uses the caller's Ray session if there is one, and then leaves it running."""
    if not joins_a_cluster():
        keep_ray_private()
    os.environ.setdefault("RAY_DEDUP_LOGS", "0")  # Workers' progress lines differ only in their numbers.
    # The first failure is explained. Ray would print a traceback for each other task that failed beside it.
    os.environ.setdefault("RAY_IGNORE_UNHANDLED_ERRORS", "1")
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
    for tries_left in reversed(range(_START_TRIES)):
        try:
            stack.enter_context(_local_cluster())
            return
        except Exception as error:  # Ray's time-outs come as several kinds of error, and as a bare Exception.
            if not tries_left:
                raise AuditError(
                    f"Ray did not start in {_START_TRIES} tries. If this machine is busy or short of memory, run again "
                    f"when it has room.\n{in_brief(error)}"
                ) from None
            log.warning("Ray did not start, so trying again. %s", in_brief(error).partition("\n")[0])


@contextmanager
def _local_cluster() -> Iterator[None]:
    import ray

    parent = None if len(f"{tempfile.gettempdir()}/sg-12345678/r") <= _SOCKET_PATH_ROOM else scratch.SHORT_PARENT
    worker_environment = {"HOME": str(Path.home())}
    with scratch.temporary_folder(parent) as folder, watching(folder) as marks:
        try:
            with stand_in_home(Path(folder)), _with_variables(marks):
                ray.init(
                    address="local",
                    num_cpus=usable_cores(),  # Ray's own count overlooks an affinity mask, as Slurm and taskset set.
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                    runtime_env={"env_vars": worker_environment},
                    _temp_dir=f"{folder}/r",  # Ray opens its own folder to every user, so it goes inside a private one.
                )
            is_private.set()
            yield
        finally:
            is_private.clear()
            ray.shutdown()
