"""What the CPU's and the GPU's single-pass Adam both work on."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class AdamState:
    """One parameter. The four large tensors share a memory layout."""

    master: Tensor
    working: Tensor
    mean: Tensor
    mean_square: Tensor
    steps: Tensor
