"""Recognises a network that ends in softmax or sigmoid, and so gives probabilities in place of logits."""

from typing import Any

import torch
from torch import Tensor, nn

# Autograd's names for the steps that may follow a sigmoid and leave it a probability.
_KEEPS_VALUES = ("View", "UnsafeView", "Reshape", "Squeeze", "Unsqueeze", "Select", "Slice", "ToCopy", "Clone", "Clamp")
# Well above float32's rounding, and too small for a whole batch of logits to meet by chance.
_SUM_TOLERANCE = 1e-4


@torch.enable_grad()
def gives_probabilities(model: nn.Module, inputs: Tensor) -> bool:
    """When it predicts, since some add the softmax only then. Leaves the model in evaluation mode."""
    outputs = model.eval()(inputs)
    shares = outputs.detach().reshape(len(outputs), -1)
    is_softmax = shares.shape[1] > 1 and shares.min() >= 0 and (shares.sum(dim=1) - 1).abs().max() < _SUM_TOLERANCE
    return bool(is_softmax) or ends_in_sigmoid(outputs)


def ends_in_sigmoid(outputs: Tensor) -> bool:
    """The values can't tell, as an untrained model's logits may lie between 0 and 1 too."""
    step: Any = outputs.grad_fn
    while step is not None and step.name().startswith(_KEEPS_VALUES):
        step = step.next_functions[0][0]
    return step is not None and step.name().startswith("Sigmoid")
