"""Reads a language model's tokens on Ray: a share of the records for each GPU, or for each few cores."""

from collections.abc import Sequence

import numpy as np
import ray
import torch

from shadowgraph.cluster.placement import Placement, place
from shadowgraph.cluster.tasks import starmap
from shadowgraph.data.outputs.tokens import Tokens
from shadowgraph.models.engine.hardware import claim_device
from shadowgraph.models.language.encoding import Encoder
from shadowgraph.models.language.reading import read_with
from shadowgraph.models.language.weights import Weights

_MEMORY_FOR_EACH_SAVED_BYTE = 3  # Weights in half precision are read in full precision.
_FEWEST_RECORDS = 32


def read_on_workers(weights: Weights, encoder: Encoder, records: Sequence[str]) -> Tokens:
    only_here = any(not (each.commit or "://" in each.name) for each in weights.folders)
    here = ray.get_runtime_context().get_node_id()
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and (node["NodeID"] == here or not only_here)]
    if not any(node.get("CPU") or node.get("GPU") for node in nodes):  # A head may offer no core.
        return read_with(weights, encoder, records)
    copies = sum(node.get("memory", 0) // (_MEMORY_FOR_EACH_SAVED_BYTE * weights.size) for node in nodes)
    placement = place(nodes, max(min(int(copies), len(records) // _FEWEST_RECORDS), 1))
    # Dealt in turn from the shortest to the longest, so that the shares take equally long.
    order = np.argsort([len(each) for each in records], kind="stable")
    shares = [order[first :: placement.workers] for first in range(placement.workers)]
    jobs = [(weights, encoder, [records[row] for row in share], placement) for share in shares]
    parts = starmap(_read_share, jobs, "reading tokens", placement.cpus, only_here, placement.gpus, len(jobs))
    return Tokens.join(list(parts)).take(np.argsort(np.concatenate(shares)))


def _read_share(weights: Weights, encoder: Encoder, records: list[str], placement: Placement) -> Tokens:
    claim_device(placement.gpus)
    torch.set_num_threads(placement.threads)
    return read_with(weights, encoder, records)
