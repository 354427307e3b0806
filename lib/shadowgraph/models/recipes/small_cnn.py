"""Three convolution blocks with batch norm, for images of any size."""

import torch
from torch import nn

from shadowgraph.models.recipe import Recipe


def build(shape: tuple[int, ...], classes: int) -> nn.Module:
    channels, height, width = shape
    layers: list[nn.Module] = []
    for filters in (32, 64, 128):
        layers += [
            nn.Conv2d(channels, filters, 3, padding=1, bias=False),
            nn.BatchNorm2d(filters),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2, ceil_mode=True),
        ]
        channels, height, width = filters, -(-height // 2), -(-width // 2)
    if max(height, width) > 4:
        height, width = min(height, 4), min(width, 4)
        layers.append(nn.AdaptiveAvgPool2d((height, width)))
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.25), nn.Linear(channels * height * width, classes))


recipe = Recipe(build, batch_size=64, epochs=20, schedule=torch.optim.lr_scheduler.CosineAnnealingLR)
