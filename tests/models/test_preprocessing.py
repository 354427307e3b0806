"""Torch recipes on a table with text, numbers and empty cells."""

import pickle
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder
from torch import nn

import shadowgraph
from shadowgraph import InputError, Recipe
from shadowgraph.audits.preparation import InMemory, read_reference
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.models.jobs import Job
from shadowgraph.models.training import TrainingSettings, specify_training
from shadowgraph.provenance.source import LiveRecipe

_rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"size": _rng.normal(900, 200, 300).round(), "town": _rng.choice(["Ayr", "Bath", "Cork"], 300)})
ROWS["age"] = np.where(np.arange(300) % 9, _rng.integers(0, 80, 300), np.nan)
ROWS.loc[0, "town"] = "Deal"  # Only the first record has it.
PRICES = (200 * ROWS["size"] + 60_000 * (ROWS.town == "Bath") + _rng.normal(0, 5000, 300)).to_numpy()
TRAINED_ON, HALF = slice(200), np.arange(300) % 2 == 1

COLUMNS = make_column_transformer(
    (OneHotEncoder(), ["town"]), (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "size"])
)


def build(shape, outputs):
    return nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, outputs))


MINE = Recipe(build, partial(torch.optim.Adam, lr=0.02), preprocess=COLUMNS, scale_labels=StandardScaler())


def specify(store, recipe, labels=PRICES, rows=ROWS, reading=None, **settings):
    table = rows.assign(label=labels, id=[f"{row:03}" for row in range(300)])
    task = "regression" if labels.dtype.kind == "f" else "classification"
    reading = ReferenceSettings(dataset="given", label="label", id="id", task=task, **reading or {})
    reference = read_reference(store, reading, None, InMemory(table[:200], table[200:]))
    name, live = (recipe, None) if isinstance(recipe, str) else ("mine", LiveRecipe(recipe))
    return specify_training(reference, TrainingSettings(recipe=name, **settings), live), reference.load().examples


def shadow_of(spec, examples):
    (trained,) = spec.trainer(examples).train([Job("shadow", HALF, 1)])
    return trained


def forward(weights, columns, scaler):
    model = build(None, 1)
    model.load_state_dict(weights)
    outputs = model(torch.tensor(columns.transform(ROWS), dtype=torch.float32))
    return scaler.inverse_transform(outputs.detach().double().numpy())


def fitted_to(rows, columns=COLUMNS):
    return clone(columns).fit(ROWS[rows]), StandardScaler().fit(PRICES[rows, None])


def test_the_target_gets_what_its_preprocessing_gives_when_fitted_to_the_training_file(store):
    weights, (spec, examples) = build(None, 1).state_dict(), specify(store, MINE)
    answers = spec.predictor(weights).predict(examples)
    assert answers.kind == "quantities"
    np.testing.assert_allclose(answers.outputs_NC, forward(weights, *fitted_to(TRAINED_ON)), rtol=1e-6)


def test_transformers_that_come_fitted_are_the_targets_alone(store):
    weights, (columns, scaler) = build(None, 1).state_dict(), fitted_to(slice(20))
    spec, examples = specify(store, replace(MINE, preprocess=columns, scale_labels=scaler))
    answers = spec.predictor(weights).predict(examples)
    np.testing.assert_allclose(answers.outputs_NC, forward(weights, columns, scaler), rtol=1e-6)
    np.testing.assert_array_equal(shadow_of(spec, examples).outputs_NC, shadow_of(*specify(store, MINE)).outputs_NC)


def test_a_pipeline_is_not_taken_for_fitted_by_its_last_step(store):
    weights, steps = build(None, 1).state_dict(), make_pipeline(COLUMNS, FunctionTransformer(np.tanh))
    spec, examples = specify(store, replace(MINE, preprocess=steps))
    expected = forward(weights, *fitted_to(TRAINED_ON, steps))
    np.testing.assert_allclose(spec.predictor(weights).predict(examples).outputs_NC, expected, rtol=1e-6)


def test_a_sample_of_the_training_file_cannot_stand_for_it(store):
    spec, _ = specify(store, replace(MINE, build=lambda shape, n: nn.Linear(*shape, n)), reading={"sample": 200})
    with pytest.raises(InputError, match="all the records that it trained on"):
        spec.predictor({})


def test_a_shadow_fits_its_own_to_its_members_though_they_lack_a_rare_value(store):
    trained = shadow_of(*specify(store, MINE))
    towns = clone(COLUMNS).set_params(onehotencoder__categories=[["Ayr", "Bath", "Cork", "Deal"]])
    np.testing.assert_allclose(trained.outputs_NC, forward(trained.weights, *fitted_to(HALF, towns)), rtol=1e-6)
    np.testing.assert_array_equal(trained.job.members, HALF)
    assert r2_score(PRICES[~HALF], trained.outputs_NC[~HALF]) > 0.9


def test_a_users_loop_gets_what_fit_transform_gives(store):
    seen, columns = [], make_column_transformer((TargetEncoder(target_type="continuous"), ["town"]))
    recipe = Recipe(lambda shape, n: nn.Linear(1, n), train=lambda *given: seen.extend(given), preprocess=columns)
    shadow_of(*specify(store, recipe))
    np.random.seed(1)
    np.testing.assert_allclose(seen[1], clone(columns).fit_transform(ROWS[HALF], PRICES[HALF]), rtol=1e-6)
    np.testing.assert_allclose(seen[2], PRICES[HALF], rtol=1e-6)


@pytest.mark.parametrize("name", ["dense", "two-layer"])
def test_built_in_recipes_need_no_code(store, name):
    for rows in (ROWS, pd.DataFrame({"size": ROWS["size"], "bath": (ROWS.town == "Bath") * 1.0})):
        assert r2_score(PRICES[~HALF], shadow_of(*specify(store, name, rows=rows)).outputs_NC[~HALF]) > 0.8
    is_dear = (PRICES > 200_000) * 1
    assert (shadow_of(*specify(store, name, is_dear)).outputs_NC.argmax(axis=1) == is_dear)[~HALF].mean() > 0.85


def test_a_regression_trains_with_differential_privacy(store):
    pytest.importorskip("opacus")
    trained = shadow_of(*specify(store, MINE, changes={"dp_epsilon": 20}))
    assert r2_score(PRICES[~HALF], trained.outputs_NC[~HALF]) > 0.5


@pytest.mark.parametrize(
    ("changes", "labels", "message"),
    [
        ({"preprocess": None}, PRICES, "not plain numbers"),
        ({"preprocess": make_column_transformer((StandardScaler(), ["age"]))}, PRICES, "Add an imputer"),
        ({"preprocess": make_column_transformer((StandardScaler(), ["rooms"]))}, PRICES, "preprocessing fails"),
        ({"preprocess": np.log}, PRICES, "FunctionTransformer"),
        ({}, HALF * 1, "must be regression"),
    ],
)
def test_preprocessing_that_cannot_work_is_refused_before_any_training(store, changes, labels, message):
    with pytest.raises(InputError, match=message):
        specify(store, replace(MINE, **changes), labels)


def test_a_recipe_without_transformers_is_pickled_and_so_keyed_without_them():
    pickled = pickle.dumps(Recipe(build))
    assert b"preprocess" not in pickled.replace(__name__.encode(), b"") and b"scale_labels" not in pickled
    assert pickle.loads(pickled) == Recipe(build)


@pytest.mark.slow
def test_check_audits_the_weights_of_a_regression_on_a_table(local_ray, store, tmp_path):
    weights, table = shadow_of(*specify(store, MINE)).weights, ROWS.assign(price=PRICES)
    torch.save(weights, path := Path(tmp_path, "model.pt"))
    recipe = replace(MINE, build=lambda shape, n: nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, n)))
    result = shadowgraph.check(
        path, table[:200], table[200:], label="price", task="regression", recipe=recipe, shadows=4
    )
    expected = r2_score(PRICES[:200], forward(weights, *fitted_to(TRAINED_ON))[:200])
    assert result.summary["resemblance"]["target_member_accuracy"] == pytest.approx(expected, abs=0.01)


def test_weights_for_several_labels_give_each_its_own_probability(store):
    table = ROWS.assign(dear=PRICES > 200_000, big=np.where(ROWS["size"] > 900, "yes", "no"))
    table["id"] = [f"{row:03}" for row in range(300)]
    reading = ReferenceSettings(dataset="given", label=["dear", "big"], id="id")
    reference = read_reference(store, reading, None, InMemory(table[:200], table[200:]))
    live = LiveRecipe(replace(MINE, scale_labels=None))
    spec, examples = specify_training(reference, TrainingSettings(recipe="mine"), live), reference.load().examples
    trained = shadow_of(spec, examples)
    assert ((trained.outputs_NC > 0) == np.c_[table.dear, table.big == "yes"])[~HALF].mean() > 0.9

    (model := build(None, 2)).load_state_dict(trained.weights)
    expected = model(torch.tensor(fitted_to(TRAINED_ON)[0].transform(ROWS), dtype=torch.float32)).detach()
    np.testing.assert_allclose(spec.predictor(trained.weights).predict(examples).outputs_NC, expected, atol=1e-5)


def test_a_fitted_encoder_gets_cells_as_it_learned_to_spell_them(store):
    """Reading a CSV drops the spaces around a cell, and this encoder would then ignore every town."""
    spaced, weights = ROWS.assign(town=" " + ROWS.town), build(None, 1).state_dict()
    columns = clone(COLUMNS).set_params(onehotencoder__handle_unknown="ignore").fit(spaced[TRAINED_ON])
    spec, examples = specify(store, replace(MINE, preprocess=columns))
    expected = forward(weights, *fitted_to(TRAINED_ON))
    np.testing.assert_allclose(spec.predictor(weights).predict(examples).outputs_NC, expected, rtol=1e-6)
