import random
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim import SGD, RMSprop, lr_scheduler

from shadowgraph.models.recipe import Recipe
from tests.engine.support import engine_for, job, logits_of, relative_error


def network(shape, classes):
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(), nn.Dropout(0.3), nn.Linear(144, classes)
    return nn.Sequential(*layers)


BASE = Recipe(network, batch_size=16, epochs=4)
RECIPES = {
    "adam": BASE,
    "every source of randomness": replace(
        BASE, augment=lambda x: x * random.uniform(0.5, 1) * np.random.uniform(0.5, 1) + 0.1 * torch.randn_like(x)
    ),
    "sgd in one cycle": replace(
        BASE,
        optimizer=partial(SGD, lr=0.01, momentum=0.9),
        schedule=lambda optimizer, steps: lr_scheduler.OneCycleLR(optimizer, 0.05, steps),
        schedule_every="step",
    ),
    "rmsprop on a plateau": replace(
        BASE,
        optimizer=partial(RMSprop, lr=0.002),
        schedule=lambda optimizer, _: lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0, threshold=0.3),
    ),
}


class InMemory:
    every_seconds = 0

    def __init__(self, start=None):
        self.start, self.saved = start, []

    def load(self, job):
        return self.start

    def save(self, job, state):
        self.saved.append(state)


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_resumed_model_equals_one_that_was_never_stopped(name, precision, device):
    engine, first = engine_for(RECIPES[name], device, precision), InMemory()
    (undisturbed,) = logits_of(engine, job(1))
    list(engine.train([job(1)], first))
    for position in (0, len(first.saved) // 4, len(first.saved) * 3 // 5):
        second = InMemory(first.saved[position])
        (resumed,) = engine.train([job(1)], second)
        assert len(second.saved) == len(first.saved) - position - 1
        assert relative_error(resumed.outputs_NC, undisturbed) <= (0 if device == "cpu" else 0.02)


def test_a_checkpoint_moves_between_precisions():
    first = InMemory()
    (whole,) = engine_for(BASE, precision="bf16").train([job(1)], first)
    (resumed,) = engine_for(BASE, precision="fp32").train([job(1)], InMemory(first.saved[12]))
    assert relative_error(resumed.outputs_NC, whole.outputs_NC) < 0.05


def test_a_recipe_with_state_in_python_gets_no_checkpoint():
    kept = InMemory()
    list(engine_for(replace(BASE, capture=False)).train([job(1)], kept))
    assert kept.saved == []


def test_an_infinite_weight_that_is_meant_changes_nothing():
    def masked(shape, classes):
        model = network(shape, classes)
        model.mask = nn.Parameter(torch.tensor(-np.inf), requires_grad=False)
        return model

    engine = engine_for(replace(BASE, build=masked))
    np.testing.assert_array_equal(next(engine.train([job(1)], InMemory())).outputs_NC, logits_of(engine, job(1))[0])
