"""What the cluster could grow to. Ray has no call for this, but its launcher leaves its config on the head."""

import os
from pathlib import Path
from typing import Any

import ray
import yaml

from shadowgraph.cluster import session
from shadowgraph.cluster.placement import Node


def possible_nodes() -> list[Node] | None:
    """The cluster at its largest: empty if it has no autoscaler, and None if that can't be seen from here.

    KubeRay's autoscaler runs in another container, and a driver need not be on the head.
    """
    if session.is_private.is_set():
        return []
    try:
        config = yaml.safe_load((Path.home() / session.LAUNCHER_CONFIG).read_text())
    except FileNotFoundError:
        config = None
    except (OSError, yaml.YAMLError):
        return None
    if config:
        return nodes_of(config)
    return [] if _is_on_the_head() and "KUBERNETES_SERVICE_HOST" not in os.environ else None


def _is_on_the_head() -> bool:
    here = ray.get_runtime_context().get_node_id()
    return any(node["NodeID"] == here and "node:__internal_head__" in node["Resources"] for node in ray.nodes())


def nodes_of(config: dict[str, Any]) -> list[Node] | None:
    """`config` is a cluster launcher's."""
    types, most = config.get("available_node_types", {}), config.get("max_workers", 0)
    head = config.get("head_node_type")
    if head not in types or not all(each.get("resources") for each in types.values()):
        return None
    counts = {name: each.get("max_workers", 0 if name == head else most) for name, each in types.items()}
    workers = [types[name]["resources"] for name, count in counts.items() for _ in range(min(count, most))]
    return [types[head]["resources"], *sorted(workers, key=lambda node: -node.get("GPU", 0))[:most]]
