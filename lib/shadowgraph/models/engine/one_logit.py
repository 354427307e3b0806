"""A binary network may give one logit z, the log-odds of class 1. That is the two logits 0 and z."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from shadowgraph.models.engine.probabilities import ends_in_sigmoid

Loss = Callable[[Tensor, Tensor], Tensor]


def logit_for_each_class(outputs: Tensor, are_probabilities: bool) -> Tensor:
    if outputs.shape[1:] in ((), (1,)):
        column = outputs.reshape(-1, 1)
        outputs = torch.cat([1 - column if are_probabilities else torch.zeros_like(column), column], dim=1)
    return outputs.clamp_min(torch.finfo(outputs.dtype).tiny).log() if are_probabilities else outputs


class LogitForEachClass(nn.Module):
    def __init__(self, of_probabilities: bool) -> None:
        super().__init__()
        self.of_probabilities = of_probabilities

    def forward(self, outputs: Tensor) -> Tensor:
        return logit_for_each_class(outputs, self.of_probabilities)


def loss_of_one_logit(loss: Loss, logits: Tensor, labels: Tensor) -> Tensor:
    """torch's own losses get the form that they need. Any other was written for this model's output."""
    function = getattr(loss, "func", loss)  # Inside a functools.partial.
    if function is nn.functional.cross_entropy or isinstance(function, nn.CrossEntropyLoss):
        return loss(logit_for_each_class(logits, ends_in_sigmoid(logits)), labels)
    binary = (nn.functional.binary_cross_entropy, nn.functional.binary_cross_entropy_with_logits)
    if function in binary or isinstance(function, nn.BCELoss | nn.BCEWithLogitsLoss):
        return loss(logits, labels.to(logits.dtype).view_as(logits))
    return loss(logits, labels)
