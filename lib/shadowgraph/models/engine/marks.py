"""Short marks of a network's tensors. Two models that should have been made apart share one only if both copied it."""

import hashlib

import torch
from torch import nn

_VALUES_READ = 1024
_MOST_IN_A_PATTERN = 3  # Zeros, ones, masks and identities are the same in every model, and hold no data.


def marks_of(model: nn.Module) -> set[str]:
    """A buffer that is one vector is left out. It is a mean or a scale, which remembers next to nothing of a record."""
    vectors = {name for name, each in model.named_buffers() if sum(size > 1 for size in each.shape) < 2}
    marks = set()
    for name, tensor in model.state_dict().items():
        if name in vectors or not torch.is_tensor(tensor) or nn.parameter.is_lazy(tensor):
            continue
        if tensor.is_floating_point():
            values = tensor.to_dense().flatten()
            some = values[:: len(values) // _VALUES_READ + 1].float().cpu()
            if len(some.unique()) > _MOST_IN_A_PATTERN:
                marks.add(hashlib.sha256(some.numpy().tobytes()).hexdigest()[:12])
    return marks
