"""What every kind of model must do. A new kind needs only a line in RECIPES, or in `recipes`."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from shadowgraph import InputError, Recipe
from shadowgraph.data import ingest
from shadowgraph.data.examples import Examples
from shadowgraph.inputs import Numbers, Texts
from shadowgraph.metrics.sanity import has_learned
from shadowgraph.models.hugging_face.hyperparameters import Hyperparameters
from shadowgraph.models.jobs import Job
from shadowgraph.models.kinds import kinds
from shadowgraph.models.language.tuning import LanguageTuningKind
from shadowgraph.models.source import LiveRecipe
from shadowgraph.models.trained.loading import from_location
from shadowgraph.models.trained.model import Loading
from shadowgraph.models.training import TrainingSettings, specify_training
from shadowgraph.records import Predictions
from shadowgraph.storage.artifacts import Key
from tests.tiny_transformers import fine_tune, save_bert


def own_loop(model, inputs, labels, epochs):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(3 * epochs):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()


class WantsLabelsFromZero(RandomForestClassifier):
    """As XGBoost does."""

    def fit(self, inputs, labels):
        if labels.max() >= len(set(labels)):
            raise ValueError("Invalid classes inferred from unique values of `y`.")
        return super().fit(inputs, labels)


LINEAR = Recipe(lambda shape, classes: torch.nn.Linear(*shape, classes), partial(torch.optim.Adam, lr=0.1))
RECIPES = {
    "engine": LINEAR,
    "own loop": replace(LINEAR, train=own_loop),
    "predict_proba": RandomForestClassifier(10, class_weight={2: 2}),
    "decision_function": make_pipeline(StandardScaler(), SGDClassifier()),
    "labels from zero": WantsLabelsFromZero(10),
}

# Class 1 has one record, the first, which is never a member.
LABELS = np.r_[1, np.tile([0, 2, 3], 40)]
FEATURES = (4 * np.eye(4)[LABELS] + np.random.default_rng(0).normal(size=(121, 4))).astype(np.float32)
EXAMPLES = Examples([f"{row:03d}" for row in range(121)], Numbers(FEATURES), LABELS, list("abcd"))
MEMBERS = np.arange(121) % 2 == 1


def in_words(examples):
    """Each record's largest feature, as its letter said six or seven times."""
    texts = [" ".join("abcd"[row.argmax()] * (6 + int(row.sum() > 4))) for row in examples.inputs.values]
    return replace(examples, inputs=Texts.of(texts))


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    base, tuned = save_bert(tmp_path_factory.mktemp("base")), tmp_path_factory.mktemp("tuned")
    fine_tune(base, tuned, ["a"], [0], num_labels=4)
    own = from_location(str(tuned), Loading(base=str(base)))[0].own_recipe().recipe
    return RECIPES | {
        "fine-tuning": replace(own, hyperparameters=Hyperparameters(learning_rate=0.01, epochs=20, batch_size=60))
    }


def specify(store, recipe, examples=EXAMPLES):
    reference = ingest.keep(store, Key("datasets", {}), examples)
    return specify_training(reference, TrainingSettings(recipe="given", precision="fp32"), LiveRecipe(recipe))


@pytest.fixture(params=[*RECIPES, "fine-tuning"])
def spec(request, store, recipes):
    return specify(store, recipes[request.param], EXAMPLES if request.param in RECIPES else in_words(EXAMPLES))


def train(spec, *seeds, examples=EXAMPLES, **options):
    examples = in_words(examples) if spec.reference.kind == "texts" else examples
    trained = spec.trainer(examples, **options).train([Job(str(seed), MEMBERS, seed) for seed in seeds])
    return sorted(trained, key=lambda each: seeds.index(each.job.seed))


def test_every_kind_is_tested(recipes):
    untested = [kind for kind in kinds() if not any(map(kind.accepts, recipes.values()))]
    assert untested == [LanguageTuningKind]  # It has no classes, so tests/language has tests of its own.


def test_it_predicts_every_record_with_each_class_in_its_column(spec):
    (trained,) = train(spec, 1)
    assert trained.outputs_NC.shape == (121, 4)
    assert np.isfinite(trained.outputs_NC).all()
    assert (trained.outputs_NC.argmax(axis=1) == LABELS)[~MEMBERS].mean() > 0.9
    assert trained.kind == "logits" or np.allclose(trained.outputs_NC.sum(axis=1), 1)
    assert has_learned(Predictions(EXAMPLES.ids, LABELS, trained.outputs_NC, trained.kind), MEMBERS)


def test_a_model_depends_on_its_seed_and_not_on_other_jobs(spec):
    (alone,), (other, in_company) = train(spec, 2), train(spec, 1, 2)
    np.testing.assert_allclose(in_company.outputs_NC, alone.outputs_NC, atol=1e-4)
    assert not np.allclose(other.outputs_NC, alone.outputs_NC)


def test_it_learns_nothing_from_records_that_are_not_members(spec):
    others = replace(
        EXAMPLES, inputs=Numbers(np.where(MEMBERS[:, None], FEATURES, 9)), labels=np.where(MEMBERS, LABELS, 0)
    )
    (expected,), (actual,) = train(spec, 1), train(spec, 1, examples=others)
    np.testing.assert_allclose(actual.outputs_NC[MEMBERS], expected.outputs_NC[MEMBERS], atol=1e-4)


def test_its_weights_give_its_outputs_again_or_are_refused(spec):
    (trained,) = train(spec, 1)
    if not spec.takes_weights:
        with pytest.raises(InputError, match="Weights need a torch recipe"):
            spec.predictor(trained.weights)
        return
    rows = np.arange(100, 0, -7)
    predicted = spec.predictor(trained.weights).predict(EXAMPLES.take(rows))
    assert (predicted.ids, predicted.kind) == (EXAMPLES.take(rows).ids, trained.kind)
    np.testing.assert_allclose(predicted.outputs_NC, trained.outputs_NC[rows], atol=1e-4)


def test_an_estimator_keeps_to_its_workers_threads(store):
    seen = []

    class Greedy(RandomForestClassifier):
        def fit(self, inputs, labels):
            seen.append((self.n_jobs, {pool["num_threads"] for pool in threadpool_info()}))
            return super().fit(inputs, labels)

    with threadpool_limits(2):
        for jobs in (-1, 8, None):
            train(specify(store, make_pipeline(Greedy(2, n_jobs=jobs))), 1, threads=1)
    assert seen == [(1, {1})] * 3
