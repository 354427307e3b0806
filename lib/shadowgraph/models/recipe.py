"""How a model is trained. The engine may run a recipe faster, but never changes what it says."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from shadowgraph.errors import InputError


@dataclass(frozen=True)
class Recipe:
    build: Callable[[tuple[int, ...], int], nn.Module]
    """Takes one record's shape and the class count. The model gives logits.

    An image is (channels, height, width), with pixels from 0 to 1. Numeric features come as they are. A text is
    its code points, padded with 0.
    """

    optimizer: Callable[[Iterable[nn.Parameter]], Optimizer] = torch.optim.Adam
    batch_size: int = 32
    epochs: int = 10
    loss: Callable[[Tensor, Tensor], Tensor] = nn.functional.cross_entropy

    schedule: Callable[[Optimizer, int], LRScheduler] | None = None
    """Takes the optimiser and the number of times that the scheduler will be stepped.

    ReduceLROnPlateau is given the mean training loss since its last step.
    """

    schedule_every: Literal["epoch", "step"] = "epoch"

    augment: Callable[[Tensor], Tensor] | None = None
    """Changes a training batch, on the device. Predictions are made on unchanged inputs."""

    train: Callable[[nn.Module, Tensor, Tensor, int], object] | None = None
    """A whole training loop, in place of the engine's: takes the model, inputs, labels and epochs."""

    capture: bool = True
    """Turn off for a model whose Python code starts to act differently later in training."""

    frozen: Callable[[tuple[int, ...]], nn.Module] | None = None
    """First layers that never train, built from an image's shape. `build` gets their outputs, which are cached."""

    characters: int | None = None
    """Texts are cut or padded to this length. By default, the longest one's."""

    def __post_init__(self) -> None:
        for name in ("batch_size", "epochs"):
            value = getattr(self, name)
            if not isinstance(value, int) or value < 1:
                raise InputError(f"A recipe's {name} must be a whole number of at least 1, not {value!r}.")
        if self.schedule_every not in ("epoch", "step"):
            raise InputError(f"schedule_every must be 'epoch' or 'step', not {self.schedule_every!r}.")
