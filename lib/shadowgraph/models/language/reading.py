"""Reads each token's log-probability from a network. In shapes, K counts scored tokens and V the vocabulary.

Windows of like length share a batch. The network's last layer runs only at the scored places, and on a slice of the
vocabulary at a time, so no token's whole distribution is held.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shadowgraph.data.outputs.tokens import Tokens
from shadowgraph.models.engine.hardware import best_device
from shadowgraph.models.language.encoding import Encoder, Window
from shadowgraph.models.language.weights import Weights
from shadowgraph.progress import Progress

_RECORDS_HELD = 2048
_TOKENS_IN_A_BATCH = {"cpu": 768, "cuda": 16_384}
_LOGITS_HELD = {"cpu": 2**19, "cuda": 2**26}
_PLACES_AT_ONCE = 128  # Where the vocabulary can't be sliced.
_LEAST_SHARE_UNPADDED = 0.85


def read_with(weights: Weights, encoder: Encoder, records: Sequence[str]) -> Tokens:
    """On this process's device."""
    try:
        return read_tokens(weights.on_this_node().load().to(best_device()), encoder, records, f"Reading {weights.name}")
    finally:
        torch.cuda.empty_cache()  # The shadows' trainers need the GPU's memory.


@torch.inference_mode()
def read_tokens(network: Any, encoder: Encoder, records: Sequence[str], title: str = "Reading tokens") -> Tokens:
    network.eval()
    score = partial(_by_slices if _ends_in_a_plain_layer(network) else _by_places, network)
    progress, found = Progress(title, len(records)), []
    for start in range(0, len(records), _RECORDS_HELD):
        of_each = [list(encoder.windows(record)) for record in records[start : start + _RECORDS_HELD]]
        windows, read = [window for each in of_each for window in each], dict[int, Any]()
        for batch in batches_of(windows, _TOKENS_IN_A_BATCH[network.device.type]):
            ids, places, targets_K = collate([windows[number] for number in batch], network.device)
            values_2K = score(_last_hidden(network, ids)[places], targets_K).cpu().numpy()
            read.update(zip(batch, np.split(values_2K, places.sum(1).cumsum(0)[:-1].tolist(), axis=1), strict=True))
            progress.update(start + len(of_each) * len(read) // len(windows))
        in_order = (read[number] for number in range(len(windows)))
        found += [np.hstack([np.zeros((2, 0), np.float32), *(next(in_order) for _ in each)]) for each in of_each]
    return Tokens.of([each[0] for each in found], [each[1] for each in found])


def collate(windows: Sequence[Window], device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The inputs, the places that predict a scored token, and those tokens.

    Padding comes last, where no token of a causal model can see it, so it needs no mask.
    """
    ids = np.zeros((len(windows), max(len(each.ids) for each in windows)), dtype=np.int64)
    scored = np.zeros(ids.shape, dtype=bool)
    for row, window in enumerate(windows):
        ids[row, : len(window.ids)], scored[row, : len(window.ids)] = window.ids, window.scored
    inputs, places, targets = (torch.tensor(each, device=device) for each in (ids[:, :-1], scored[:, 1:], ids[scored]))
    return inputs, places, targets


def logits(network: Any, ids: Tensor, choose: Callable[[Tensor], Tensor]) -> Tensor:
    """The network's own, with `choose` picking the hidden states that its last layer gets."""
    with _before_last_layer(network, choose):
        return network(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False).logits[0]


@contextmanager
def _before_last_layer(network: Any, choose: Callable[[Tensor], Tensor]) -> Iterator[None]:
    with network.get_output_embeddings().register_forward_pre_hook(lambda _, given: (choose(given[0])[None],)):
        yield


def batches_of(windows: Sequence[Window], most_tokens: int) -> Iterator[list[int]]:
    batch: list[int] = []
    for number in sorted(range(len(windows)), key=lambda number: -len(windows[number].ids)):
        longest = len(windows[batch[0]].ids) if batch else 0
        if longest * (len(batch) + 1) > most_tokens or len(windows[number].ids) < _LEAST_SHARE_UNPADDED * longest:
            yield batch
            batch = []
        batch.append(number)
    yield from filter(None, [batch])


def _last_hidden(network: Any, ids: Tensor) -> Tensor:
    seen = []

    def keep(hidden: Tensor) -> Tensor:
        seen.append(hidden)
        return hidden[0, :0]

    logits(network, ids, keep)
    return seen[0]


def _ends_in_a_plain_layer(network: Any) -> bool:
    """Some networks scale or cap their logits afterwards."""
    layer, token = network.get_output_embeddings(), torch.zeros((1, 1), dtype=torch.long, device=network.device)
    if type(layer) is not torch.nn.Linear:
        return False
    large_1H = layer.weight.new_full((1, layer.in_features), 10)
    return torch.equal(logits(network, token, lambda _: large_1H), layer(large_1H[None])[0])


def _by_slices(network: Any, hidden_KH: Tensor, targets_K: Tensor) -> Tensor:
    layer, width = network.get_output_embeddings(), max(_LOGITS_HELD[hidden_KH.device.type] // len(hidden_KH), 256)
    # Updated in place, as small tensors that outlive the slices would keep the heap from reusing their memory.
    own_K, top_K, total_K = found_3K = hidden_KH.new_full((3, len(hidden_KH)), -torch.inf)
    for start in range(0, layer.out_features, width):
        bias = None if layer.bias is None else layer.bias[start : start + width]
        logits_KV = torch.nn.functional.linear(hidden_KH, layer.weight[start : start + width], bias)
        here_K = logits_KV.gather(1, (targets_K - start).clamp(0, logits_KV.shape[1] - 1)[:, None])[:, 0]
        torch.where(targets_K >= start, here_K, own_K, out=own_K)
        torch.maximum(top_K, logits_KV.amax(dim=1), out=top_K)
        torch.logaddexp(total_K, logits_KV.sub_(top_K[:, None]).exp_().sum(dim=1).log_() + top_K, out=total_K)
    return found_3K[:2] - total_K


def _by_places(network: Any, hidden_KH: Tensor, targets_K: Tensor) -> Tensor:
    """The network runs on one token, and its last layer is handed the hidden states in that token's place."""

    def score(hidden: Tensor, targets: Tensor) -> Tensor:
        log_p_KV = logits(network, targets[:1, None], lambda _: hidden).float().log_softmax(dim=1)
        return torch.stack([log_p_KV.gather(1, targets[:, None])[:, 0], log_p_KV.amax(dim=1)])

    return torch.cat(list(map(score, hidden_KH.split(_PLACES_AT_ONCE), targets_K.split(_PLACES_AT_ONCE))), dim=1)
