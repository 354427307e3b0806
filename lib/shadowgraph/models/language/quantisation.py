"""Rounds a base's weights as bitsandbytes does when it loads one for QLoRA.

The network stays in fp32, so it runs on any device and needs no bitsandbytes, which the tests compare it with.
"""

from typing import Any, Literal

import numpy as np
import scipy.special
import torch
from torch import Tensor

from shadowgraph.models.hugging_face.library import transformers

Quantised = Literal["none", "nf4", "fp4", "int8"]

_BLOCK = 64  # So many weights in a row share a scale.
_LAST_QUANTILE = 0.9677083  # NF4's levels are evenly spaced quantiles of the normal distribution, up to this one.
_NORMAL = [scipy.special.ndtri(np.linspace(0.5, _LAST_QUANTILE, count)) for count in (8, 9)]
_FLOATS = np.array([0, 0.0625, 2, 3, 4, 6, 8, 12])
_LEVELS = {"nf4": np.union1d(-_NORMAL[0], _NORMAL[1]), "fp4": np.union1d(-_FLOATS, _FLOATS), "int8": np.r_[-127:128]}


@torch.no_grad()
def quantise(network: Any, kind: Quantised) -> None:
    """Every linear layer but the last, in place."""
    for layer in network.modules():
        is_transposed = isinstance(layer, transformers().pytorch_utils.Conv1D)
        if (is_transposed or type(layer) is torch.nn.Linear) and layer is not network.get_output_embeddings():
            weight = layer.weight.T if is_transposed else layer.weight
            weight.copy_(_rounded(weight, kind))


def _rounded(weight: Tensor, kind: Quantised) -> Tensor:
    levels = torch.tensor(_LEVELS[kind] / _LEVELS[kind].max(), dtype=weight.dtype)
    size = weight.shape[1] if kind == "int8" else _BLOCK
    blocks = torch.nn.functional.pad(weight.flatten(), (0, -weight.numel() % size)).view(-1, size)
    scales = blocks.abs().amax(dim=1, keepdim=True).clamp(min=torch.finfo(weight.dtype).tiny)
    nearest = levels[torch.bucketize(blocks / scales, (levels[1:] + levels[:-1]) / 2)]
    return (nearest * scales).flatten()[: weight.numel()].view(weight.shape)
