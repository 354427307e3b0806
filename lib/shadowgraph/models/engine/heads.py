"""What a network's outputs mean, and how they meet its labels in a loss. A task names its head by its usual loss."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from shadowgraph.errors import InputError
from shadowgraph.models.engine.probabilities import ends_in_sigmoid

if TYPE_CHECKING:  # It imports Arrow, which the engine does without.
    from shadowgraph.records import Floats, OutputKind

Loss = Callable[[Tensor, Tensor], Tensor]

_TINY = torch.finfo(torch.float32).tiny  # In place of a probability of 0, as a logit must be finite.


class Head:
    """A logit for each class. Of two classes, one logit z will do, which stands for the two logits 0 and z."""

    wanted = "one logit for each of the {} classes"
    kind: OutputKind = "logits"
    label_type = torch.int64
    is_on_a_scale = False
    """Whether the outputs are in the labels' unit, so that they can be rescaled, and their last digits matter."""
    takes_views = True

    def outputs(self, classes: int) -> int:
        """How many a model is built with."""
        return classes

    def widths(self, outputs: int) -> tuple[int, ...]:
        """How many it may turn out to have."""
        return (2, 1) if outputs == 2 else (outputs,)

    def made_up_labels(self, records: int, outputs: int) -> Floats:
        return np.arange(records) % 2.0

    def check(self, labels: Tensor, outputs: int) -> None:
        """Raises InputError for labels that it can't learn."""

    def read(self, outputs: Tensor, are_probabilities: bool) -> Tensor:
        """A row for each record, of its `kind`."""
        if outputs.shape[1:] in ((), (1,)):
            column = outputs.reshape(-1, 1)
            outputs = torch.cat([1 - column if are_probabilities else torch.zeros_like(column), column], dim=1)
        return outputs.clamp_min(_TINY).log() if are_probabilities else outputs

    def loss(self, given: Loss, outputs: Tensor, labels: Tensor) -> Tensor:
        """torch's own losses get one logit in the form that they need. Any other was written for this model."""
        if outputs.shape[1:] in ((), (1,)):
            function = getattr(given, "func", given)  # Inside a functools.partial.
            if function is functional.cross_entropy or isinstance(function, nn.CrossEntropyLoss):
                return given(self.read(outputs, ends_in_sigmoid(outputs)), labels)
            binary = (functional.binary_cross_entropy, functional.binary_cross_entropy_with_logits)
            if function in binary or isinstance(function, nn.BCELoss | nn.BCEWithLogitsLoss):
                return given(outputs, labels.to(outputs.dtype).view_as(outputs))
        return given(outputs, labels)


class _OneNumber(Head):
    wanted = "one number for each record"
    kind = "quantities"
    label_type = torch.float32
    is_on_a_scale, takes_views = True, False

    def outputs(self, classes: int) -> int:
        return 1

    def read(self, outputs: Tensor, are_probabilities: bool) -> Tensor:
        return outputs.reshape(-1, 1)

    def loss(self, given: Loss, outputs: Tensor, labels: Tensor) -> Tensor:
        """Both are flat, as a column against a row would broadcast, and teach the model only the mean."""
        return (functional.mse_loss if given is functional.cross_entropy else given)(outputs.flatten(), labels)


class _LogitForEachLabel(Head):
    wanted = "one logit for each of the {} labels"
    label_type = torch.float32
    takes_views = False

    def outputs(self, classes: int) -> int:
        return classes // 2

    def widths(self, outputs: int) -> tuple[int, ...]:
        return (outputs,)

    def made_up_labels(self, records: int, outputs: int) -> Floats:
        return np.eye(records, outputs)

    def check(self, labels: Tensor, outputs: int) -> None:
        if labels.shape[1] != outputs or labels.max() > 1:
            raise InputError("A torch recipe gives one logit for each label, so each label must have two classes.")

    def read(self, outputs: Tensor, are_probabilities: bool) -> Tensor:
        return outputs.clamp_min(_TINY).log() - (1 - outputs).clamp_min(_TINY).log() if are_probabilities else outputs

    def loss(self, given: Loss, outputs: Tensor, labels: Tensor) -> Tensor:
        if given is not functional.cross_entropy:
            return given(outputs, labels)
        if ends_in_sigmoid(outputs):
            return functional.binary_cross_entropy(outputs, labels)
        return functional.binary_cross_entropy_with_logits(outputs, labels)


CLASSES = Head()
HEADS = {"cross_entropy": CLASSES, "mse_loss": _OneNumber(), "binary_cross_entropy_with_logits": _LogitForEachLabel()}
