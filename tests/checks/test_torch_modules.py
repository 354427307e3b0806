"""A whole torch module, in memory or from MLflow."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from shadowgraph import InputError
from shadowgraph.audits.check import check_config, live_recipe
from shadowgraph.audits.options import CHECK
from shadowgraph.audits.preparation import InMemory, read_reference
from shadowgraph.models.jobs import Job
from shadowgraph.models.trained.loading import from_location
from shadowgraph.models.trained.model import Loading
from shadowgraph.models.trained.torch_modules import recipe_of
from shadowgraph.models.trained.writing import write_like
from shadowgraph.models.training import specify_training
from shadowgraph.options import Chosen
from tests.checks.mlflow_support import flavour, in_mlflow
from tests.checks.networks import train

ROWS = torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
LABELS = (ROWS[:, 0] > ROWS[:, 1]).long()
SIDES = InMemory((ROWS[:150], LABELS[:150]), (ROWS[150:], LABELS[150:]))
ENDINGS = {"logits": (2, nn.Identity()), "softmax": (2, nn.Softmax(1)), "sigmoid": (1, nn.Sigmoid())}


def trained(inputs=ROWS[:150], labels=LABELS[:150], ending="logits"):
    width, last = ENDINGS[ending]
    model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, width), last)
    train(model, inputs, labels)
    return model


def builds_its_own(inputs, labels):
    return trained(inputs, labels)


def asked(store, model, function=None):
    """The target's share for class 1 of each row, its config, and its records."""
    chosen = Chosen(CHECK, {"recipe": "function"} if function else {})
    live = function and live_recipe(model, function, chosen)
    config = check_config(model, "train", "test", chosen.but(trust_pickle=True), live)
    target = config.target.open(config.shadows, store, None)
    reference = read_reference(store, config.reference, config.target.trained_model(), SIDES)
    given = target.observe(reference).subject.predictions
    outputs = torch.tensor(given.outputs_NC)
    order = np.argsort([int(id_.split("/")[1]) + 150 * ("test" in id_) for id_ in given.ids])
    return (outputs.softmax(1) if given.kind == "logits" else outputs)[order, 1], config, reference, live


def share_of(model, ending="logits"):
    outputs = copy.deepcopy(model).eval()(ROWS).detach()
    return (outputs.softmax(1) if ending == "logits" else outputs)[:, -1]


@pytest.mark.parametrize(
    ("ending", "function"),
    [*((each, function) for each in ENDINGS for function in (train, None)), ("logits", builds_its_own)],
)
def test_it_answers_as_it_does_for_its_owner_and_its_function_trains_shadows(store, ending, function):
    torch.manual_seed(0)
    model = trained(ending=ending)
    before = copy.deepcopy(model.state_dict())
    shares, config, reference, live = asked(store, model, function)
    np.testing.assert_allclose(shares, share_of(model, ending), atol=1e-5)
    if function:
        examples, members = reference.load().examples, reference.membership().member
        (shadow,) = specify_training(reference, config.shadows, live).trainer(examples).train([Job("0", members, 1)])
        assert (shadow.outputs_NC.argmax(axis=1) == examples.labels).mean() > 0.9
    torch.testing.assert_close(model.state_dict(), before)
    assert model.training


def test_a_shadow_starts_with_nothing_that_the_target_learned_and_keeps_frozen_weights():
    first, second = trained(), trained(labels=1 - LABELS[:150])
    recipes = [recipe_of(each, train, None) for each in (first, second)]
    assert recipes[0].fingerprint() == recipes[1].fingerprint() != recipe_of(first, train, 5).fingerprint()
    first[0].requires_grad_(False)
    fresh = recipe_of(first, train, None).recipe.build((3,), 2).state_dict()
    assert [name for name, each in first.state_dict().items() if each.equal(fresh[name])] == ["0.weight", "0.bias"]


def test_a_weight_that_nothing_resets_is_refused():
    (model := trained()).register_parameter("own", nn.Parameter(torch.ones(2)))
    with pytest.raises(InputError, match="starts own anew"):
        recipe_of(model, train, None)


@pytest.mark.parametrize(
    ("function", "epochs", "fault"),
    [
        (lambda model: None, None, "must be train"),
        (lambda model, inputs, labels, epochs: None, None, "Give the number"),
        (lambda model, inputs, labels: None, 3, "no parameter `epochs`"),
    ],
)
def test_a_function_whose_training_would_be_a_guess_is_refused(function, epochs, fault):
    with pytest.raises(InputError, match=fault):
        recipe_of(trained(), function, epochs)


@pytest.mark.parametrize("form", ["pickle", pytest.param("pt2", marks=pytest.mark.slow)])
def test_mlflows_module_needs_trust_and_is_written_again_with_new_weights(store, tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    model, new = trained().eval(), trained(labels=1 - LABELS[:150])
    old = in_mlflow("pytorch", model, serialization_format=form, input_example=ROWS[:4].numpy())
    with pytest.raises(InputError, match="--trust-pickle"):
        from_location(old, Loading())
    shares, config, *_ = asked(store, old)
    np.testing.assert_allclose(shares, share_of(model), atol=1e-5)
    written = write_like(old, config.target.trained_model(), new.state_dict())
    for path, data in written.files.items():
        assert ROWS[0].numpy().tobytes() not in data
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(data)
    torch.testing.assert_close(flavour("pytorch").load_model(written.name)(ROWS).softmax(1)[:, 1], share_of(new))
