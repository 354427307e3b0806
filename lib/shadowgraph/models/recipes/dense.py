"""The network for CPUNKS-10K: two hidden layers, with Glorot's first weights."""

import math
from functools import partial

import torch
from torch import nn

from shadowgraph.models.recipe import Recipe


def build(shape: tuple[int, ...], classes: int) -> nn.Module:
    first, second, last = layers = nn.Linear(math.prod(shape), 200), nn.Linear(200, 150), nn.Linear(150, classes)
    for layer in layers:
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(nn.Flatten(), first, nn.ReLU(), second, nn.ReLU(), last)


recipe = Recipe(build, partial(torch.optim.Adam, lr=0.0005), batch_size=32, epochs=10)
