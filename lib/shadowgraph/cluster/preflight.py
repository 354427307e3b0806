"""Whether the cluster can train these shadows, found out before anything is spent."""

import uuid

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from shadowgraph.cluster.autoscaler import possible_nodes
from shadowgraph.cluster.failures import explained
from shadowgraph.cluster.placement import Placement, place
from shadowgraph.errors import InputError
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.storage.local import LocalStore
from shadowgraph.storage.store import WRITE_CHECK, Store


def place_trainers(store: Store, spec: ShadowSpec, shadows: int) -> Placement:
    nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    gpus = spec.settings.gpus_per_worker if spec.training.can_use_gpu else 0
    placement = place(list(nodes.values()), shadows, spec.settings.workers, gpus, possible_nodes())
    if isinstance(store, LocalStore) and (placement.several_nodes or len(nodes) > 1):
        # The nodes of today may all see the folder, and the next that the cluster adds may not.
        if not spec.settings.shared_store:
            raise InputError(
                f"{store.uri()} is a local folder, and the shadows would train on several nodes. Use an s3:// store. "
                "If every node mounts the folder, set shadows.shared_store, or give --shared-store to `train`."
            )
        _check_every_node_sees(store, list(nodes))
    return placement


@ray.remote(num_cpus=0)
def _can_see(store: Store, key: str) -> bool:
    try:
        return store.get(key) == b""
    except InputError:  # It is missing there, or closed to the user that the node runs as.
        return False


def _check_every_node_sees(store: LocalStore, nodes: list[str]) -> None:
    marker = f"{WRITE_CHECK}{uuid.uuid4().hex}"
    store.put(marker, b"")
    try:
        places = (NodeAffinitySchedulingStrategy(node, soft=True) for node in nodes)
        with explained("checking the store"):
            seen = ray.get([_can_see.options(scheduling_strategy=place).remote(store, marker) for place in places])
    finally:
        store.delete(marker)
    if not all(seen):
        raise InputError(
            f"Not every node can see {store.uri()}. On several nodes, use an s3:// store. If they mount the folder but "
            "run as other users, give it to a group that they share, with mode 2770."
        )
