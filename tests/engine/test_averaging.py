from dataclasses import replace

import numpy as np
import torch
from torch import nn

from shadowgraph.models.engine.averaging import WeightAverage
from tests.engine.support import engine_for, job, logits_of, relative_error
from tests.engine.test_checkpoints import BASE, InMemory

LONGER = replace(BASE, batch_size=4, epochs=6)


def test_the_mean_follows_the_drift_drops_the_noise_and_keeps_a_mask():
    model, rng = nn.BatchNorm1d(500), np.random.default_rng(0)
    model.register_buffer("mask", torch.tensor([0, -np.inf]))
    average = WeightAverage(model)
    for step in range(1, 2001):
        model.weight.data = model.running_mean = torch.tensor(step / 2000 + rng.normal(size=500), dtype=torch.float32)
        average.update(step)
    average.finish(2000)
    for each in (model.weight.detach(), model.running_mean):
        assert 0.8 < each.mean() < 0.95 and each.std() < 0.2
    assert model.mask.tolist() == [0, -np.inf]


def test_averaging_changes_the_outputs_and_survives_a_checkpoint(device):
    engine, kept = engine_for(LONGER, device, average_weights=True), InMemory()
    (undisturbed,) = engine.train([job(1)], kept)
    assert relative_error(undisturbed.outputs_NC, logits_of(engine_for(LONGER, device), job(1))[0]) > 0.02
    for position in (len(kept.saved) * 4 // 5, -2):
        (resumed,) = engine.train([job(1)], InMemory(kept.saved[position]))
        assert relative_error(resumed.outputs_NC, undisturbed.outputs_NC) <= (0 if device == "cpu" else 0.02)
