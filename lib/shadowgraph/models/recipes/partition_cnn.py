"""The network of the HackMIT 2019 Partition puzzle, with the defaults of Keras, which trained it."""

from functools import partial

import torch
from torch import nn

from shadowgraph.models.recipe import Recipe


def build(shape: tuple[int, ...], classes: int) -> nn.Module:
    channels, height, width = shape
    model = nn.Sequential(
        nn.Conv2d(channels, 64, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.Conv2d(64, 64, 3),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(64 * ((height - 2) // 2) * ((width - 2) // 2), 512),
        nn.ReLU(inplace=True),
        nn.Linear(512, 256),
        nn.ReLU(inplace=True),
        nn.Linear(256, classes),
    )
    for layer in model:
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
    return model


recipe = Recipe(build, partial(torch.optim.Adam, lr=0.001, eps=1e-7), batch_size=32, epochs=15)
