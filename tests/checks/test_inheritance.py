"""Shadows that start with a part that is fitted already, which may have seen the records that they leave out."""

import copy

import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from torch import nn

import shadowgraph
from shadowgraph.audits.history import read_runs
from shadowgraph.models.fitted_parts import fitted_part
from shadowgraph.models.jobs import Job
from shadowgraph.models.training import specify_training
from shadowgraph.report.history_table import as_table, row_of
from shadowgraph.storage.locations import open_store
from tests.checks.networks import train
from tests.checks.test_torch_modules import asked, trained
from tests.verdict.test_gate import run

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(2400, 300))
LABELS = (ROWS[:, 0] + 2 * RNG.normal(size=2400) > 0).astype(int)
TRAIN, TEST, OTHERS = ((ROWS[at : at + 800], LABELS[at : at + 800]) for at in (0, 800, 1600))
LATER = TEST[0] + 0.3, TEST[1]


def on_a_frozen_base(records):
    return make_pipeline(FrozenEstimator(LinearDiscriminantAnalysis().fit(*records)), LogisticRegression())


@pytest.fixture
def gate(local_ray, tmp_path):
    def gate(recipe, test=None):
        usual = {"shadows": 10, "what_if": False, "max_tpr": 0.2, "max_auc": 0.8, "release": "answers"}
        model = copy.deepcopy(recipe).fit(*TRAIN)
        return shadowgraph.check(model, TRAIN, test, recipe=recipe, store=tmp_path, **usual).summary["gate"]

    return gate


def test_nothing_passes_on_stand_ins_that_inherit(gate, tmp_path, caplog):
    with caplog.at_level("INFO", "shadowgraph"):
        found = gate(on_a_frozen_base(TRAIN))
    assert found["outcome"] == "undecided"
    assert "starts with a LinearDiscriminantAnalysis that is fitted already" in found["reason"]
    replicas = [each for each in caplog.messages if "Trained replica" in each]
    assert replicas
    assert all(each.endswith("of members.") for each in replicas)
    (stored,) = read_runs(open_store(str(tmp_path)))
    table = as_table("model", [row_of(stored, [], None)])
    assert "compared by TPR" in table
    assert "share flagged" not in table


@pytest.mark.slow
def test_test_records_show_whether_the_frozen_part_saw_the_members(gate):
    found = gate(on_a_frozen_base(TRAIN), TEST)
    assert found["outcome"] == "undecided"
    assert "has seen the training records" in found["reason"]
    found = gate(on_a_frozen_base(OTHERS), TEST)
    assert found["outcome"] == "passed"
    assert "only if that part never saw the records" in found["reason"]


@pytest.mark.slow
def test_shifted_test_records_expose_a_fitted_part_that_cannot_be_seen(gate):
    direction = LinearDiscriminantAnalysis().fit(*TRAIN).coef_.T
    hidden = FunctionTransformer(lambda rows: np.asarray(rows) @ direction)
    found = gate(make_pipeline(hidden, LogisticRegression()), LATER)
    assert found["outcome"] == "undecided"
    assert "seem to know the records that they left out" in found["reason"]


def test_fitted_parts_that_survive_cloning_are_found():
    base = LinearDiscriminantAnalysis().fit(*TRAIN)
    for step in (
        FrozenEstimator(base),
        FunctionTransformer(base.transform),
        FunctionTransformer(lambda x: base.predict(x)),
    ):
        assert "LinearDiscriminantAnalysis" in fitted_part(make_pipeline(step, LogisticRegression()))
    for step in base, FrozenEstimator(StandardScaler().fit(ROWS)), FunctionTransformer(np.tanh):
        assert fitted_part(make_pipeline(step, LogisticRegression())) is None


def test_a_modules_frozen_weights_are_inherited(store):
    def inherited(model):
        _, config, reference, live = asked(store, model, train)
        return specify_training(reference, config.shadows, live).inherited

    model = trained()
    assert inherited(model) is None
    model[0].requires_grad_(False)
    assert inherited(model)


@pytest.mark.parametrize("reuses", [True, False])
def test_a_function_that_builds_its_own_model_shows_what_it_kept_once_it_has_run(store, reuses):
    base = nn.Linear(3, 8)

    def function(inputs, labels):
        first = copy.deepcopy(base).requires_grad_(False) if reuses else nn.Linear(3, 8)
        train(model := nn.Sequential(first, nn.Linear(8, 2)), inputs, labels, epochs=2)
        return model

    _, config, reference, live = asked(store, function(torch.ones(2, 3), torch.arange(2)), function)
    trainer = specify_training(reference, config.shadows, live).trainer(reference.load().examples)
    first, second = trainer.train([Job(str(side), np.arange(200) % 2 == side, side) for side in (0, 1)])
    assert bool({*first.marks} & {*second.marks}) == reuses


def test_history_gives_no_share_for_flags_that_are_withheld():
    table = as_table("model", [row_of(run(over_threshold=1326, flags_withheld="they are off"), [], None)])
    assert "withheld" in table
    assert "44.2%" not in table
