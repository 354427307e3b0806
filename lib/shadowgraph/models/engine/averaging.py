"""A running mean of a model's recent weights. It has much less of the noise of the last few steps."""

import torch
from torch import Tensor, nn

_STEPS_BETWEEN = 8  # Each update reads every weight, and nearer steps hardly differ.
_MEMORY = 0.15  # As a share of the steps so far. Twice this lagged too far behind a brief training.


class WeightAverage:
    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self.means: dict[str, Tensor] = {name: each.detach().clone() for name, each in self._current().items()}

    def _current(self) -> dict[str, Tensor]:
        """With the buffers, as batch norm's statistics must be of the same steps as the weights."""
        named = [*self._model.named_parameters(), *self._model.named_buffers()]
        return {name: each for name, each in named if each.is_floating_point()}

    def update(self, steps_done: int) -> None:
        if steps_done and steps_done % _STEPS_BETWEEN == 0:
            self._add(steps_done)

    @torch.no_grad()
    def finish(self, steps_done: int) -> None:
        """Gives the model the means."""
        self._add(steps_done)
        for name, each in self._current().items():
            # A mask may hold infinities on purpose, and their mean is not a number.
            each.copy_(torch.where(each.isinf(), each, self.means[name]))

    @torch.no_grad()
    def _add(self, steps_done: int) -> None:
        share = min(_STEPS_BETWEEN / (_MEMORY * steps_done), 1)
        for name, each in self._current().items():
            self.means[name].lerp_(each, share)
