"""A binary network may give one logit z, the log-odds of class 1. That is the two logits 0 and z."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Loss = Callable[[Tensor, Tensor], Tensor]


def logit_for_each_class(logits: Tensor) -> Tensor:
    if logits.shape[1:] not in ((), (1,)):
        return logits
    column = logits.reshape(-1, 1)
    return torch.cat([torch.zeros_like(column), column], dim=1)


class LogitForEachClass(nn.Module):
    def forward(self, logits: Tensor) -> Tensor:
        return logit_for_each_class(logits)


def loss_of_one_logit(loss: Loss, logits: Tensor, labels: Tensor) -> Tensor:
    """torch's own losses get the form that they need. Any other was written for this model's output."""
    function = getattr(loss, "func", loss)  # Inside a functools.partial.
    if function is nn.functional.cross_entropy or isinstance(function, nn.CrossEntropyLoss):
        return loss(logit_for_each_class(logits), labels)
    if function is nn.functional.binary_cross_entropy_with_logits or isinstance(function, nn.BCEWithLogitsLoss):
        return loss(logits, labels.to(logits.dtype).view_as(logits))
    return loss(logits, labels)
