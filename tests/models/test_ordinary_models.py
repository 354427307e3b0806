"""Models and weights as people really have them."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.special
import torch
from torch import nn

import shadowgraph
from shadowgraph.data.references.ingest import ingest
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.models.engine.probabilities import gives_probabilities
from shadowgraph.models.jobs import Job
from shadowgraph.models.training import TrainingSettings, specify_training
from tests.support import read_columns, read_summary

RNG = np.random.default_rng(0)
INPUTS = RNG.normal(size=(200, 4)).astype(np.float32)
BINARY = (INPUTS[:, 0] > 0).astype(int)
NETWORK = """
from functools import partial
import torch
from torch import nn
from shadowgraph import Recipe

def build(shape, classes):
    return nn.Sequential(nn.Linear(4, 8), nn.Sequential(nn.ReLU(), nn.Linear(8, {outputs})), {last})

mine = Recipe(build, partial(torch.optim.Adam, lr={rate}), {more})
"""


def write(labels, recipe):
    frame = pd.DataFrame(INPUTS).add_prefix("x").assign(id=[f"r{row:03d}" for row in range(200)], label=labels)
    frame.to_csv("data.csv", index=False)
    Path("r.py").write_text(recipe)


def network(outputs="classes", last="", rate=0.03, more=""):
    return NETWORK.format(outputs=outputs, last=last, rate=rate, more=more)


def fitted_accuracy(cli):
    done = cli("fit", "data.csv", "--recipe", "r.py:mine", "--out", "out")
    assert done.code == 0, done.err
    return read_summary("out")["test_accuracy"]


@pytest.mark.parametrize("estimator", ["SVC()", "LinearSVC()", "SVC(decision_function_shape='ovo')"])
@pytest.mark.parametrize("labels", [BINARY, INPUTS.argmax(axis=1)], ids=["binary", "four classes"])
def test_an_estimator_without_probabilities_trains(cli, estimator, labels):
    write(labels, f"from sklearn.svm import SVC, LinearSVC\nmine = {estimator}")
    assert fitted_accuracy(cli) > 0.8


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"last": "nn.Flatten(0)"},
        {"more": "loss=nn.BCEWithLogitsLoss()"},
        {"more": "loss=nn.CrossEntropyLoss(label_smoothing=0.1)"},
        {"more": "loss=lambda z, y: nn.functional.binary_cross_entropy_with_logits(z.squeeze(1), y.float())"},
    ],
)
def test_a_binary_network_with_one_logit_trains(cli, settings):
    write(BINARY, network(outputs=1, **settings))
    assert fitted_accuracy(cli) > 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {"last": "nn.Softmax(dim=1)"},
        {"last": "nn.Sigmoid()"},
        {"outputs": 1, "last": "nn.Sigmoid()"},
        {"outputs": 1, "last": "nn.Sigmoid(), nn.Flatten(0)", "more": "loss=nn.BCELoss()"},
    ],
)
def test_a_network_that_gives_probabilities_is_read_as_it_answers(cli, store, settings):
    write(BINARY, network(**settings))
    reference = ingest(store, ReferenceSettings(dataset="data.csv"))
    spec, records = specify_training(reference, TrainingSettings(recipe="r.py:mine")), reference.load().examples
    (shadow,) = spec.trainer(records).train([Job("shadow", np.arange(200) < 100, 0)])
    model = spec.source.load().build((4,), 2)
    model.load_state_dict(shadow.weights)
    own = model(torch.tensor(records.inputs.values, dtype=torch.float32)).detach().numpy().reshape(200, -1)
    own = np.c_[1 - own, own] if own.shape[1] == 1 else own / own.sum(axis=1, keepdims=True)

    assert (own.argmax(axis=1) == records.labels).mean() > 0.9
    for logits in (shadow.outputs_NC, np.array(audit_weights(shadow.weights))):
        np.testing.assert_allclose(scipy.special.softmax(logits, axis=1), own, atol=1e-5)
    assert spec.payload["outputs"] == "probabilities"  # So that shadows which were read as logits are not reused.


def test_logits_between_0_and_1_are_not_taken_for_probabilities():
    layer = nn.Linear(4, 1)
    nn.init.zeros_(layer.weight)
    nn.init.constant_(layer.bias, 0.4)
    assert not gives_probabilities(layer, torch.tensor(INPUTS))
    assert not gives_probabilities(nn.Sequential(nn.Linear(4, 4), nn.Sigmoid(), layer), torch.tensor(INPUTS))


def renamed(weights, old, new):
    return {name.replace(old, new, 1): tensor for name, tensor in weights.items()}


SAVED = {
    "Opacus": partial(renamed, old="", new="_module."),
    "DataParallel around torch.compile": partial(renamed, old="", new="module._orig_mod."),
    "torch.compile around DataParallel": partial(renamed, old="", new="_orig_mod.module."),
    "a compiled part": partial(renamed, old="1.1.", new="1._orig_mod.1."),
    "Lightning": lambda weights: {"state_dict": renamed(weights, "", "net."), "epoch": 3},
    "a checkpoint": lambda weights: {
        "net": weights,
        "optimizer": torch.optim.SGD([torch.zeros(1)]).state_dict(),
        "best": np.float64(0.9),
        "args": argparse.Namespace(lr=0.1),
    },
}


def audit_weights(saved):
    torch.save(saved, "model.pt")
    config = {"store": "store", "reference": {"dataset": "data.csv"}, "score": {"what_if": False}}
    shadowgraph.audit(config | {"target": {"weights": "model.pt", "recipe": "r.py:mine"}})
    (answers,) = Path("store/runs").glob("*/answers.parquet")
    return read_columns(answers)["logits"]


def accurate_model(outputs):
    model = nn.Sequential(nn.Linear(4, 8), nn.Sequential(nn.ReLU(), nn.Linear(8, outputs)))
    with torch.no_grad():
        model[0].weight[0], model[0].bias[0] = torch.tensor([50.0, 0, 0, 0]), 0
        model[1][1].weight[:, 0], model[1][1].weight[-1, 0], model[1][1].bias[-1] = 0, 2, -4
    return model, model(torch.tensor(INPUTS)).detach().numpy()


@pytest.mark.parametrize("how", SAVED)
def test_weights_saved_through_a_wrapper_or_in_a_checkpoint_load(cli, how):
    write(BINARY, network())
    model, expected = accurate_model(2)
    np.testing.assert_allclose(audit_weights(SAVED[how](model.state_dict())), expected, atol=1e-3)


def test_a_checkpoint_with_two_models_is_not_guessed_at(cli):
    write(BINARY, network())
    with pytest.raises(shadowgraph.InputError, match=r"student.*teacher"):
        audit_weights({name: accurate_model(2)[0].state_dict() for name in ("student", "teacher")})


@pytest.mark.parametrize("outputs", [1, "classes"])
def test_weights_with_one_logit_are_audited(cli, outputs):
    write(BINARY, network(outputs))
    model, expected = accurate_model(1)
    logits = audit_weights(model.state_dict())
    np.testing.assert_allclose(logits[:, 1] - logits[:, 0], expected[:, 0], atol=1e-3)


def test_train_says_that_shadows_learned_nothing_each_time(cli, local_ray):
    write(INPUTS.argmax(axis=1), network(rate=0))
    for expected in ("0 reused", "2 reused"):
        done = cli("train", "data.csv", "--recipe", "r.py:mine", "--shadows", 2, "--workers", 1, "--out", "out")
        assert expected in done.err
        assert "2 of the 2 shadows learned nothing" in done.err
