"""What the cluster could grow to. Ray has no call for this, so it is read from its monitor's own config."""

from pathlib import Path
from typing import Any

import psutil
import ray
import yaml

from shadowgraph.cluster.placement import Node


def possible_nodes() -> list[Node] | None:
    """The cluster at its largest: empty if it has no autoscaler, and None if that can't be seen from here.

    KubeRay's autoscaler runs in another container, and a driver need not be on the head.
    """
    address = ray.get_runtime_context().gcs_address
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        is_monitor = any("autoscaler" in word and word.endswith("/monitor.py") for word in words)
        if is_monitor and f"--gcs-address={address}" in words:
            paths = [word.partition("=")[2] for word in words if word.startswith("--autoscaling-config=")]
            try:
                return nodes_of(yaml.safe_load(Path(paths[0]).expanduser().read_text())) if paths else []
            except OSError:
                return None
    return None


def nodes_of(config: dict[str, Any]) -> list[Node] | None:
    """`config` is a cluster launcher's."""
    types, most = config.get("available_node_types", {}), config.get("max_workers", 0)
    head = config.get("head_node_type")
    if head not in types or not all(each.get("resources") for each in types.values()):
        return None
    counts = {name: each.get("max_workers", 0 if name == head else most) for name, each in types.items()}
    workers = [types[name]["resources"] for name, count in counts.items() for _ in range(min(count, most))]
    return [types[head]["resources"], *sorted(workers, key=lambda node: -node.get("GPU", 0))[:most]]
