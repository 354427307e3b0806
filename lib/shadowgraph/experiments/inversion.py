"""Activation maximisation: gradient descent on the input, towards the image with the least loss for a class.

Left alone, it finds noise that the model is sure of, as nothing in training asked the model to doubt noise.
The regularised method searches only among images that are bounded, smooth, centred, of ordinary brightness, and
still convincing when shifted.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shadowgraph.experiments.fitted import Look
from shadowgraph.experiments.settings import Start
from shadowgraph.models.networks.frozen import as_batch

SURE_ENOUGH = 0.95
_RATE = 0.05
_SMOOTHNESS, _PLAIN_BORDER, _USUAL_BRIGHTNESS = 2.0, 30.0, 10.0
# A faint smudge satisfies the ordinary loss. Softened, the loss keeps asking for a clearer example.
_TEMPERATURE = 5.0
_SHIFTS = 6
_TRIES, _EASING = 4, 0.4


@dataclass(frozen=True)
class Descent:
    network: nn.Module
    shape_HWC: tuple[int, ...]
    look: Look
    start: Start
    steps: int
    rng: np.random.Generator

    @torch.no_grad()
    def confidence(self, pixels_NHWC: NDArray[np.uint8], labels: Tensor) -> NDArray[np.float32]:
        """In the images exactly as they are saved."""
        probabilities = self.network(as_batch(pixels_NHWC).to(labels.device)).softmax(dim=1)
        return probabilities.gather(1, labels[:, None])[:, 0].cpu().numpy()

    def plain(self, labels: Tensor) -> NDArray[np.uint8]:
        """Nothing holds the pixels back, but for the range that a picture can store."""
        batch = self._first(labels)
        optimizer = torch.optim.Adam([batch], _RATE)
        for _ in range(self.steps):
            self._step(optimizer, batch, nn.functional.cross_entropy(self.network(batch), labels, reduction="sum"))
        return _as_pixels(batch)

    def regularised(self, labels: Tensor) -> NDArray[np.uint8]:
        """Where the penalties leave the model unsure, they are eased and that class is drawn again."""
        pixels_NHWC = self._regularised(labels, 1.0)
        for tries in range(1, _TRIES):
            if (unsure := self.confidence(pixels_NHWC, labels) < SURE_ENOUGH).any():
                pixels_NHWC[unsure] = self._regularised(labels[unsure.tolist()], _EASING**tries)
        return pixels_NHWC

    def _regularised(self, labels: Tensor, strength: float) -> NDArray[np.uint8]:
        batch, repeated = self._first(labels), labels.repeat(_SHIFTS)
        optimizer = torch.optim.Adam([batch], _RATE)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.steps)
        for _ in range(self.steps):
            logits = self.network(torch.cat([self._shifted(batch) for _ in range(_SHIFTS)]))
            loss = nn.functional.cross_entropy(logits / _TEMPERATURE, repeated, reduction="sum") / _SHIFTS
            self._step(optimizer, batch, loss + strength * self._oddness(batch).sum())
            schedule.step()
        return _as_pixels(batch)

    def _oddness(self, batch: Tensor) -> Tensor:
        """For each image: how unlike a picture of this dataset it is, whatever the class."""
        image = 1, 2, 3
        down, across = (torch.linspace(-1, 1, side, device=batch.device) for side in self.shape_HWC[:2])
        outwards_HW = (down[:, None] ** 2 + across**2) ** 3
        border_C11 = batch.new_tensor(self.look.border)[:, None, None]
        roughness = sum(batch.diff(dim=axis).square().sum(image) for axis in (2, 3)) / batch[0].numel()
        return (
            _SMOOTHNESS * roughness
            + _PLAIN_BORDER * ((batch - border_C11).abs() * outwards_HW).mean(image)
            + _USUAL_BRIGHTNESS * (batch.mean(image) - self.look.brightness).abs()
        )

    def _first(self, labels: Tensor) -> Tensor:
        height, width, channels = self.shape_HWC
        shape = len(labels), channels, height, width
        values = self.rng.random(shape) if self.start == "noise" else np.zeros(shape)
        return torch.tensor(values, dtype=torch.float32, device=labels.device, requires_grad=True)

    def _shifted(self, batch: Tensor) -> Tensor:
        height, width, _ = self.shape_HWC
        reach = max(1, min(height, width) // 14)
        top, left = self.rng.integers(0, 2 * reach + 1, 2)
        return nn.functional.pad(batch, (reach,) * 4, "replicate")[..., top : top + height, left : left + width]

    def _step(self, optimizer: torch.optim.Optimizer, batch: Tensor, loss: Tensor) -> None:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        with torch.no_grad():
            batch.clamp_(0, 1)


def _as_pixels(batch: Tensor) -> NDArray[np.uint8]:
    return (batch.detach().permute(0, 2, 3, 1) * 255).round().byte().cpu().numpy()
