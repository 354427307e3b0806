"""Regressions and several labels, against a plain loop of torch's."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from shadowgraph.errors import InputError
from shadowgraph.models.engine.engine import Engine
from shadowgraph.models.engine.heads import HEADS
from shadowgraph.models.recipe import Recipe
from tests.engine.support import dense, job, pictures

INPUTS = np.random.default_rng(0).normal(size=(203, 5)).astype(np.float32)
QUANTITIES, LABELS = INPUTS[:, 0] * INPUTS[:, 1] + 1.0, (INPUTS[:, :3] > 0).astype(np.int64)
ONE_NUMBER, EACH_LABEL = HEADS["mse_loss"], HEADS["binary_cross_entropy_with_logits"]
BASE = Recipe(dense, partial(torch.optim.SGD, lr=0.1), batch_size=16, epochs=2)


def ending_in(last):
    return lambda shape, outputs: nn.Sequential(dense(shape, outputs), last)


def engine_for(recipe, head, device="cpu"):
    labels, outputs = (QUANTITIES, 1) if head is ONE_NUMBER else (LABELS, 3)
    return Engine(recipe, INPUTS, labels, outputs, head=head, device=torch.device(device))


def plain_outputs(recipe, labels, loss, own):
    inputs, labels = torch.tensor(INPUTS), torch.tensor(labels).float().reshape(len(INPUTS), -1)
    torch.manual_seed(own.seed)
    model = recipe.build((5,), labels.shape[1])
    optimizer, shuffler = recipe.optimizer(model.parameters()), np.random.default_rng(own.seed)
    for _ in range(recipe.epochs):
        for rows in torch.tensor(shuffler.permutation(np.flatnonzero(own.members))).split(recipe.batch_size):
            optimizer.zero_grad()
            loss(model(inputs[rows]).view_as(labels[rows]), labels[rows]).backward()
            optimizer.step()
    return model(inputs).detach().view_as(labels)


@pytest.mark.parametrize(
    ("changes", "loss"),
    [
        ({}, functional.mse_loss),
        ({"build": ending_in(nn.Flatten(0))}, functional.mse_loss),
        ({"build": ending_in(nn.Sigmoid())}, functional.mse_loss),
        ({"loss": lambda outputs, labels: (outputs - labels).abs().mean()}, functional.l1_loss),
    ],
    ids=["a column", "flat", "bounded", "own loss"],
)
def test_a_regression_learns_what_a_plain_loop_does(device, changes, loss):
    recipe = replace(BASE, **changes)
    (trained,) = engine_for(recipe, ONE_NUMBER, device).train([job(1)])
    assert trained.kind == "quantities"
    np.testing.assert_allclose(trained.outputs_NC, plain_outputs(recipe, QUANTITIES, loss, job(1)), atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "loss", "to_logits"),
    [
        ({}, functional.binary_cross_entropy_with_logits, torch.clone),
        ({"build": ending_in(nn.Sigmoid())}, functional.binary_cross_entropy, torch.logit),
        (
            {"loss": nn.MultiLabelSoftMarginLoss(reduction="sum")},
            nn.MultiLabelSoftMarginLoss(reduction="sum"),
            torch.clone,
        ),
    ],
    ids=["logits", "probabilities", "own loss"],
)
def test_several_labels_learn_what_a_plain_loop_does(device, changes, loss, to_logits):
    recipe = replace(BASE, **changes)
    engine = engine_for(recipe, EACH_LABEL, device)
    (trained,) = engine.train([job(1)])
    expected = to_logits(plain_outputs(recipe, LABELS, loss, job(1)))
    for logits in (trained.outputs_NC, engine.predict(trained.weights)):
        np.testing.assert_allclose(logits, expected, atol=1e-4)


@pytest.mark.parametrize(("head", "shape"), [(ONE_NUMBER, ()), (EACH_LABEL, (3,))])
def test_a_users_own_loop_gets_the_labels_as_floats(head, shape):
    seen = []
    list(engine_for(replace(BASE, train=lambda *given: seen.append(given[2])), head).train([job(1)]))
    assert [(each.dtype, each.shape) for each in seen] == [(torch.float32, (job(1).members.sum(), *shape))]


@pytest.mark.filterwarnings("ignore")
def test_a_loop_that_would_learn_only_the_mean_is_stopped():
    recipe = replace(BASE, train=lambda model, inputs, labels, epochs: functional.mse_loss(model(inputs), labels))
    with pytest.raises(UserWarning, match="target size"):
        list(engine_for(recipe, ONE_NUMBER).train([job(1)]))


@pytest.mark.parametrize(("head", "wanted"), [(ONE_NUMBER, "one number"), (EACH_LABEL, "each of the 3 labels")])
def test_a_model_of_another_width_is_refused(head, wanted):
    with pytest.raises(InputError, match=wanted):
        engine_for(replace(BASE, build=lambda shape, outputs: dense(shape, 2)), head)


def test_weights_of_one_logit_do_not_pass_for_two_labels():
    with pytest.raises(InputError, match="don't fit"):
        Engine(BASE, INPUTS, LABELS[:, :2], 2, head=EACH_LABEL).predict(dense((5,), 1).state_dict())


def test_a_label_of_three_classes_is_refused():
    with pytest.raises(InputError, match="two classes"):
        Engine(BASE, INPUTS, LABELS * [1, 1, 2], 3, head=EACH_LABEL)


def test_a_regression_on_images_keeps_every_digit():
    assert Engine(BASE, pictures()[0], QUANTITIES, 1, head=ONE_NUMBER).work.dtype == torch.float32
