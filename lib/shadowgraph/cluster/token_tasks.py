"""Runs a language model on Ray: a share of the records for each GPU, or for each few cores."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import ray
import torch

from shadowgraph.cluster.placement import Placement, place
from shadowgraph.cluster.tasks import starmap
from shadowgraph.data.outputs.tokens import Tokens
from shadowgraph.extraction.cues import Cue
from shadowgraph.extraction.reciters import Recital
from shadowgraph.models.engine.hardware import claim_device
from shadowgraph.models.language.encoding import Encoder
from shadowgraph.models.language.reading import read_with
from shadowgraph.models.language.reciting import recite_with
from shadowgraph.models.language.weights import Weights
from shadowgraph.records import Rows

Result = TypeVar("Result")

_MEMORY_FOR_EACH_SAVED_BYTE = 3  # Weights in half precision are read in full precision.
_FEWEST_RECORDS = 32


def read_on_workers(weights: Weights, encoder: Encoder, records: Sequence[str]) -> Tokens:
    parts, order = _in_shares(read_with, "reading tokens", weights, encoder, records, [len(each) for each in records])
    return Tokens.join(parts).take(order)


def recite_on_workers(weights: Weights, encoder: Encoder, cues: Sequence[Cue]) -> list[Recital]:
    sizes = [len(each.record) for each in cues]
    parts, order = _in_shares(recite_with, "testing secrets", weights, encoder, cues, sizes)
    joined = [recital for part in parts for recital in part]
    return [joined[place] for place in order]


def _in_shares(
    work: Callable[..., Result],
    title: str,
    weights: Weights,
    encoder: Encoder,
    records: Sequence[Any],
    sizes: list[int],
) -> tuple[list[Result], Rows]:
    """Each share's result, and each record's place among them all."""
    only_here = any(not (each.commit or "://" in each.name) for each in weights.folders)
    here = ray.get_runtime_context().get_node_id()
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and (node["NodeID"] == here or not only_here)]
    if not any(node.get("CPU") or node.get("GPU") for node in nodes):  # A head may offer no core.
        return [work(weights, encoder, records)], np.arange(len(records))
    copies = sum(node.get("memory", 0) // (_MEMORY_FOR_EACH_SAVED_BYTE * weights.size) for node in nodes)
    placement = place(nodes, max(min(int(copies), len(records) // _FEWEST_RECORDS), 1))
    # Dealt in turn from the shortest to the longest, so that the shares take equally long.
    order = np.argsort(sizes, kind="stable")
    shares = [order[first :: placement.workers] for first in range(placement.workers)]
    jobs = [(work, weights, encoder, [records[row] for row in share], placement) for share in shares]
    parts = starmap(_do_share, jobs, title, placement.cpus, only_here=only_here, gpus=placement.gpus, at_once=len(jobs))
    return list(parts), np.argsort(np.concatenate(shares))


def _do_share(
    work: Callable[..., Result], weights: Weights, encoder: Encoder, records: list[Any], placement: Placement
) -> Result:
    claim_device(placement.gpus)
    torch.set_num_threads(placement.threads)
    return work(weights, encoder, records)
