"""VGG16's convolutions, trained on ImageNet, under a new classifier. The first blocks stay frozen."""

from functools import cache, partial

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from shadowgraph.errors import InputError
from shadowgraph.models.recipe import Recipe
from shadowgraph.storage.hub import download

_REPO, _REVISION = "timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # Filters, and convolutions.
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BACKDROP = 0.5
_HEAD_RATE, _TUNING_RATE = 1e-3, 2e-5


class _AsImageNet(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.mean, self.std = (nn.Buffer(torch.tensor(values).view(3, 1, 1)) for values in (_MEAN, _STD))

    def forward(self, pixels: Tensor) -> Tensor:
        if pixels.shape[1] == 4:  # On grey, as black would hide whatever is drawn in black.
            pixels = pixels[:, :3] * pixels[:, 3:] + _BACKDROP * (1 - pixels[:, 3:])
        resized = nn.functional.interpolate(pixels, (self.size, self.size), mode="bilinear", antialias=True)
        return (resized - self.mean) / self.std


@cache
def _downloaded() -> str:
    return download(_REPO, "model.safetensors", "Give the file's path as the option `weights`.", revision=_REVISION)


def _blocks(wanted: range, weights: str) -> list[nn.Module]:
    layers: list[nn.Module] = []
    path, channels, position = weights or _downloaded(), 3, 0
    try:
        with safe_open(path, "pt") as file:
            for block, (filters, convolutions) in enumerate(_BLOCKS):
                for _ in range(convolutions):
                    if block in wanted:
                        layer = nn.Conv2d(channels, filters, 3, padding=1)
                        layer.load_state_dict(
                            {n: file.get_tensor(f"features.{position}.{n}") for n in ("weight", "bias")}
                        )
                        layers += [layer, nn.ReLU()]
                    channels, position = filters, position + 2
                layers += [nn.MaxPool2d(2)] if block in wanted else []
                position += 1
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"{path} does not hold VGG16's weights as safetensors: {error}") from None
    return layers


def _optimizer(parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
    """The head's rate would undo what the convolutions know. They come first, each followed by its bias."""
    tuned = 2 * sum(weight.dim() == 4 for weight in parameters)
    groups = [{"params": parameters[tuned:], "lr": _HEAD_RATE}, {"params": parameters[:tuned], "lr": _TUNING_RATE}]
    return torch.optim.Adam([group for group in groups if group["params"]])


def _build(frozen_blocks: int, size: int, weights: str, shape: tuple[int, ...], classes: int) -> nn.Module:
    features = _BLOCKS[-1][0] * (size >> len(_BLOCKS)) ** 2
    return nn.Sequential(
        *_blocks(range(frozen_blocks, len(_BLOCKS)), weights),
        nn.Flatten(),
        nn.BatchNorm1d(features),
        nn.Dropout(0.25),
        nn.Linear(features, 512),
        nn.ReLU(),
        nn.Dropout(0.25),
        nn.Linear(512, classes),
    )


def recipe(frozen_blocks: int = 5, size: int = 64, weights: str = "") -> Recipe:
    """`size` is the side that images are resized to. `weights` is a local file, in place of the hub's."""
    if not 0 <= frozen_blocks <= len(_BLOCKS) or size < 32:
        raise ValueError(f"frozen_blocks must be from 0 to {len(_BLOCKS)}, and size at least 32")
    return Recipe(
        partial(_build, frozen_blocks, size, weights),
        lambda parameters: _optimizer(list(parameters)),
        batch_size=64,
        epochs=10,
        schedule=torch.optim.lr_scheduler.CosineAnnealingLR,
        frozen=lambda shape: nn.Sequential(_AsImageNet(size), *_blocks(range(frozen_blocks), weights)),
    )
