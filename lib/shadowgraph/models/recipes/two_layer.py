"""A fully connected network with one hidden layer. It is small enough for the demo."""

import math

from torch import nn

from shadowgraph.models.recipe import Recipe


def build(shape: tuple[int, ...], classes: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), 512), nn.ReLU(), nn.Linear(512, classes))


recipe = Recipe(build, batch_size=32, epochs=10)
