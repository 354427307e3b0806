"""How a model is trained. The engine may run a recipe faster, but never changes what it says."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from shadowgraph.errors import InputError

STANDARD = "standard"
_TRANSFORMERS = ("preprocess", "scale_labels")


@dataclass(frozen=True)
class Recipe:
    build: Callable[[tuple[int, ...], int], nn.Module]
    """Takes one record's shape and the number of outputs: a logit for each class or label, or 1 for a regression.

    An image is (channels, height, width), with pixels from 0 to 1. Numeric features come as they are. A text is
    its code points, padded with 0.
    """

    optimizer: Callable[[Iterable[nn.Parameter]], Optimizer] = torch.optim.Adam
    batch_size: int = 32
    epochs: int = 10
    loss: Callable[[Tensor, Tensor], Tensor] = nn.functional.cross_entropy
    """Left as it is, it is the mean squared error for a regression, and binary cross-entropy for several labels."""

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

    preprocess: Any = None
    """A scikit-learn transformer from the records to the model's inputs. Each shadow fits a clone to its members.

    If it is already fitted, the target's weights use it as it is. "standard" is that of the built-in recipes.
    """

    scale_labels: Any = None
    """The same for a regression's labels, which it gets as one column. Its inverse is applied to the outputs."""

    def __post_init__(self) -> None:
        for name in ("batch_size", "epochs"):
            value = getattr(self, name)
            if not isinstance(value, int) or value < 1:
                raise InputError(f"A recipe's {name} must be a whole number of at least 1, not {value!r}.")
        if self.schedule_every not in ("epoch", "step"):
            raise InputError(f"schedule_every must be 'epoch' or 'step', not {self.schedule_every!r}.")
        for name in _TRANSFORMERS:
            value = getattr(self, name)
            if value not in (None, STANDARD) and not (hasattr(value, "get_params") and hasattr(value, "transform")):
                raise InputError(
                    f"A recipe's {name} must be '{STANDARD}' or a scikit-learn transformer. A function can go in a "
                    "FunctionTransformer."
                )

    def __getstate__(self) -> dict[str, Any]:
        """A recipe from Python is keyed by its pickle, which a field that it doesn't use must leave alone."""
        return {name: value for name, value in vars(self).items() if value is not None or name not in _TRANSFORMERS}
