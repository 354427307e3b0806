import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from shadowgraph.models.engine.capture import DeviceRates, obstacle_to_capture
from shadowgraph.models.engine.learner import Learner
from shadowgraph.models.recipe import Recipe
from tests.engine.support import engine_for, job, with_dropout_and_batch_norm

STATIC = Recipe(with_dropout_and_batch_norm, torch.optim.SGD, augment=lambda x: x + torch.randn_like(x))


def obstacle(recipe, device):
    return obstacle_to_capture(Learner(engine_for(recipe, device).work, job(1)))


def test_a_step_whose_randomness_is_on_the_device_can_be_captured(device):
    assert obstacle(STATIC, device) is None


@pytest.mark.parametrize("source", ["counter", "own generator"])
def test_a_step_that_python_changes_each_time_cannot(source, device):
    counter, rng = itertools.count(1), np.random.default_rng(0)
    augment = {
        "counter": lambda x: x / next(counter),
        "own generator": lambda x: x.flip(3) if rng.random() < 0.05 else x,
    }[source]
    assert "differ from step to step" in obstacle(replace(STATIC, augment=augment), device)


def test_a_graph_follows_the_schedule_through_a_rate_on_the_device(device):
    recipe = replace(STATIC, schedule=torch.optim.lr_scheduler.CosineAnnealingLR)
    learner = Learner(engine_for(recipe, device).work, job(1))
    rates, (group,) = DeviceRates(learner), learner.optimizer.param_groups
    with rates.in_use():
        captured = group["lr"]
    assert isinstance(group["lr"], float)
    group["lr"] = 0.25
    rates.refresh()
    assert (captured.item(), captured.device.type) == (0.25, device)


def test_a_recipe_can_refuse_capture(device):
    assert "turns capture off" in obstacle(replace(STATIC, capture=False), device)
