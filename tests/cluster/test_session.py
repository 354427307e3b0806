"""Local mode leans on Ray's internals to stay on this machine. These fail if a new Ray moves them."""

import inspect
import ipaddress
import os
from pathlib import Path

import psutil
import pytest

from shadowgraph.environment import usable_cores

pytestmark = pytest.mark.usefixtures("local_ray")


def ray_processes():
    return psutil.Process().children(recursive=True)


def test_every_socket_is_on_loopback():
    addresses = set()
    for process in ray_processes():
        try:
            connections = process.net_connections("inet")
        except psutil.NoSuchProcess:
            continue
        addresses |= {end.ip for each in connections for end in (each.laddr, each.raddr) if end}
    assert addresses
    for address in addresses:
        assert ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback


def test_the_process_that_would_probe_for_a_cloud_finds_a_launcher_config_instead():
    from ray.dashboard.modules.usage_stats import usage_stats_head

    assert "~/ray_bootstrap_config.yaml" in inspect.getsource(usage_stats_head)
    (dashboard,) = [each for each in psutil.Process().children() if "dashboard.py" in " ".join(each.cmdline())]
    environment = dashboard.environ()
    assert (Path(environment["HOME"]) / "ray_bootstrap_config.yaml").read_text() == "{}"
    assert environment["RAY_USAGE_STATS_ENABLED"] == "0"
    assert environment["HOME"] != os.environ["HOME"]


def test_workers_see_the_users_real_home():
    import ray

    assert ray.get(ray.remote(lambda: os.environ["HOME"]).remote()) == os.environ["HOME"]


def test_no_other_user_can_enter_rays_folders():
    import ray

    (dashboard,) = [each for each in psutil.Process().children() if "dashboard.py" in " ".join(each.cmdline())]
    home = Path(dashboard.environ()["HOME"])
    assert home.stat().st_mode & 0o077 == 0
    assert Path(ray._private.worker._global_node.get_session_dir_path()).is_relative_to(home)


def test_workers_run_at_the_priority_of_the_run_itself():
    import ray

    assert ray.get(ray.remote(lambda: os.nice(0)).remote()) == os.nice(0)


def test_ray_offers_only_the_cores_that_the_run_may_use():
    import ray

    assert ray.cluster_resources()["CPU"] == usable_cores()
