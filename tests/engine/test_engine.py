import random
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim import SGD, Adam, AdamW, RMSprop, lr_scheduler

from shadowgraph.errors import AuditError, InputError
from shadowgraph.models.engine.engine import Engine, train_in_memory
from shadowgraph.models.engine.streams import models_that_fit
from shadowgraph.models.jobs import Job
from shadowgraph.models.recipe import Recipe
from tests.engine.support import (
    CLASSES,
    dense,
    engine_for,
    job,
    logits_of,
    pictures,
    relative_error,
    textbook_logits,
    with_dropout_and_batch_norm,
)

BASE = Recipe(dense, batch_size=7, epochs=3)
RECIPES = {
    "adam": BASE,
    "adam with decay": replace(BASE, optimizer=partial(Adam, weight_decay=0.1, betas=(0.8, 0.9))),
    "adamw": replace(BASE, optimizer=partial(AdamW, lr=0.003, weight_decay=2.0)),
    "rmsprop": replace(BASE, optimizer=partial(RMSprop, lr=0.001)),
    "cosine by epoch": replace(BASE, schedule=lr_scheduler.CosineAnnealingLR),
    "sgd, cosine by step": replace(
        BASE,
        optimizer=partial(SGD, lr=0.02, momentum=0.9),
        schedule=lr_scheduler.CosineAnnealingLR,
        schedule_every="step",
    ),
    "one cycle, which also moves momentum": replace(
        BASE,
        schedule=lambda optimizer, steps: lr_scheduler.OneCycleLR(optimizer, 0.003, steps),
        schedule_every="step",
    ),
    "own loss": replace(BASE, loss=nn.CrossEntropyLoss(label_smoothing=0.3)),
}


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("bf16", 0.03)])
def test_the_engine_learns_what_a_textbook_loop_learns(name, precision, tolerance, device):
    (logits,) = logits_of(engine_for(RECIPES[name], device, precision), job(1))
    assert relative_error(logits, textbook_logits(RECIPES[name], job(1), device)) < tolerance


def test_stopping_early_keeps_the_whole_recipes_schedule(device):
    recipe = replace(RECIPES["cosine by epoch"], epochs=6)
    (logits,) = logits_of(engine_for(recipe, device, stop_after_epochs=2), job(1))
    assert relative_error(logits, textbook_logits(recipe, job(1), device, epochs=2)) < 1e-3
    assert relative_error(logits, textbook_logits(replace(recipe, epochs=2), job(1), device)) > 0.05


@pytest.mark.parametrize(
    "augment",
    [lambda x: x + 0.1 * torch.randn_like(x), lambda x: x * random.random(), lambda x: x * np.random.rand()],
    ids=["torch", "python", "numpy"],
)
def test_a_model_does_not_depend_on_its_companions(augment, device):
    recipe = Recipe(with_dropout_and_batch_norm, batch_size=16, epochs=3, augment=augment)
    engine = engine_for(recipe, device, "bf16")
    (alone,) = logits_of(engine, job(2))
    first, in_company, _ = logits_of(engine, job(1), job(2), job(3))
    np.testing.assert_array_equal(in_company, alone)
    assert relative_error(first, alone) > 0.1


def test_a_records_output_does_not_depend_on_its_batch_mates():
    (trained,) = engine_for(Recipe(with_dropout_and_batch_norm, epochs=2)).train([job(1)])
    model = with_dropout_and_batch_norm((3, 8, 8), CLASSES).eval()
    model.load_state_dict(trained.weights)
    alone = model(torch.tensor(pictures()[0][5:6]).permute(0, 3, 1, 2) / 255)
    np.testing.assert_allclose(trained.outputs_NC[5], alone[0].detach(), atol=1e-5)


def test_a_last_batch_of_one_does_not_break_batch_norm():
    members = np.arange(203) < 33
    (logits,) = logits_of(engine_for(Recipe(with_dropout_and_batch_norm, epochs=1)), Job("odd", members, 0))
    assert logits.shape == (203, CLASSES)


def test_only_members_are_trained_on():
    pixels, labels = pictures()
    pixels[~job(1).members] = 0
    blanked = Engine(BASE, pixels, labels, CLASSES, device=torch.device("cpu"), precision="fp32")
    members = job(1).members
    np.testing.assert_array_equal(
        logits_of(blanked, job(1))[0][members], logits_of(engine_for(BASE), job(1))[0][members]
    )


class FlattensWithView(nn.Module):
    def __init__(self, shape, classes):
        super().__init__()
        self.conv, self.out = nn.Conv2d(3, 4, 3), nn.Linear(4 * 6 * 6, classes)

    def forward(self, x):
        return self.out(self.conv(x).view(len(x), -1))


def test_a_model_that_refuses_channels_last_still_trains():
    recipe = replace(BASE, build=FlattensWithView)
    assert relative_error(logits_of(engine_for(recipe), job(1))[0], textbook_logits(recipe, job(1))) < 1e-3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda shape, classes: dense(shape, classes + 1), "one logit for each of the 4 classes"),
        (lambda shape, classes: dense((1, 28, 28), classes), "fails on inputs of shape \\(3, 8, 8\\)"),
    ],
)
def test_a_model_that_does_not_fit_the_data_is_refused_at_once(build, message):
    with pytest.raises(InputError, match=message):
        engine_for(Recipe(build))


def test_a_diverged_model_is_an_error():
    recipe = replace(BASE, loss=lambda logits, labels: logits.sum() * float("nan"))
    with pytest.raises(AuditError, match="model 1 diverged"):
        logits_of(engine_for(recipe), job(1))


def test_the_group_halves_until_it_fits_in_memory():
    def room_for_three(jobs):
        if len(jobs) > 3:
            raise torch.OutOfMemoryError
        return list(jobs)

    def no_room(jobs):
        raise torch.OutOfMemoryError

    assert train_in_memory(room_for_three, range(8)) == [0, 1]
    with pytest.raises(AuditError, match="does not fit"):
        train_in_memory(no_room, range(8))


def test_free_memory_decides_how_many_train_at_once():
    assert [models_that_fit(free, bytes_per_model=100) for free in (50, 400, 10**6)] == [1, 3, 8]


def test_a_whole_training_function_gets_only_its_members_and_runs_as_written(device):
    seen = []

    def train(model, inputs, labels, epochs):
        seen.append((tuple(inputs.shape), inputs.dtype, len(labels), epochs))
        nn.init.zeros_(model[-1].weight[1:])
        nn.init.constant_(model[-1].bias, 1.001)

    (logits,) = logits_of(engine_for(replace(BASE, train=train), device, "auto"), job(1))
    members = job(1).members.sum()
    assert seen == [((members, 3, 8, 8), torch.float32, members, 3)]
    np.testing.assert_array_equal(logits[:, 1:], np.float32(1.001))


class Constrained(nn.Module):
    def __init__(self, shape, classes, how):
        super().__init__()
        self.layer, self.late, self.how, self.calls = nn.Linear(192, classes), nn.Linear(192, classes), how, 0
        if how == "hook":
            self.layer.weight.register_hook(torch.zeros_like)

    def forward(self, x):
        self.calls += 1
        if self.how == "clamp":
            self.layer.weight.data.clamp_(-0.02, 0.02)
        y = self.layer(x.flatten(1))
        return y + self.late(x.flatten(1)) if self.how == "late layer" and self.calls > 5 else y


@pytest.mark.parametrize("how", ["hook", "clamp", "late layer"])
def test_hooks_constraints_and_late_layers_act_as_in_a_textbook_loop(how):
    recipe = replace(BASE, build=partial(Constrained, how=how), optimizer=partial(SGD, lr=0.01, momentum=0.9))
    (logits,) = logits_of(engine_for(recipe, precision="bf16"), job(1))
    assert relative_error(logits, textbook_logits(recipe, job(1))) < 0.03


def test_a_plateau_of_the_training_loss_cuts_the_rate(device):
    # No epoch can lower the loss by 99%, so the rate is cut after each but the first.
    plateau = partial(lr_scheduler.ReduceLROnPlateau, factor=0.1, patience=0, threshold=0.99)
    recipe = replace(BASE, epochs=4, schedule=lambda optimizer, _: plateau(optimizer))
    (logits,) = logits_of(engine_for(recipe, device), job(1))
    by_hand = replace(recipe, schedule=lambda optimizer, _: lr_scheduler.MultiStepLR(optimizer, [2, 3]))
    assert relative_error(logits, textbook_logits(by_hand, job(1), device)) < 1e-3


@pytest.mark.parametrize("poison", [float("nan"), 0.0], ids=["not finite", "dead"])
def test_a_model_that_diverges_starts_again_on_the_same_records(poison):
    def build(shape, classes):
        model = nn.Sequential(nn.Flatten(), nn.Linear(192, 8), nn.ReLU(), nn.Linear(8, classes))
        if torch.initial_seed() == 1:
            nn.init.constant_(model[1].weight, poison)
            nn.init.constant_(model[1].bias, -1)
        return model

    second, first = engine_for(replace(BASE, build=build)).train([job(1), job(2)])
    assert (first.job.name, first.job.retries, second.job.retries) == ("model 1", 1, 0)
    assert (first.job.members == job(1).members).all()
    assert first.outputs_NC.std(axis=0).min() > 0
