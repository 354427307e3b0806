"""What every kind of model must do. A new kind needs only a line in RECIPES, or in `recipes` and OTHERS."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import SGDClassifier
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from shadowgraph import InputError, LossRecipe, Recipe
from shadowgraph.data.examples import Examples
from shadowgraph.data.references.writing import keep
from shadowgraph.data.subject import Subject
from shadowgraph.inputs import Numbers, Passages, Texts
from shadowgraph.models.hugging_face.hyperparameters import Hyperparameters
from shadowgraph.models.jobs import Job
from shadowgraph.models.keras_networks.design import Design
from shadowgraph.models.keras_networks.ends import Feed
from shadowgraph.models.keras_networks.estimators import KerasClassifier
from shadowgraph.models.kinds import kinds
from shadowgraph.models.trained.loading import from_location
from shadowgraph.models.trained.model import Loading
from shadowgraph.models.training import TrainingSettings, specify_training
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.records import Predictions
from shadowgraph.storage.artifacts import Key
from shadowgraph.tasks import TASKS
from tests.checks.networks import network
from tests.language import support as language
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


def in_passages(examples):
    texts = [{"text": each} for each in in_words(examples).inputs.words()]
    return Examples(examples.ids, Passages.holding(texts), np.zeros(len(texts)), [])


def with_two_labels(examples):
    labels = np.column_stack([examples.labels == 0, examples.labels == 2]).astype(np.int64)
    return replace(examples, labels=labels, class_names=["a = 0", "a = 1", "c = 0", "c = 1"])


AS_TASK_WANTS = {
    "classification": lambda examples: examples,
    "regression": lambda examples: replace(examples, labels=examples.labels.astype(float), class_names=[]),
    "language": in_passages,
    "multilabel": with_two_labels,
    "losses": lambda examples: replace(examples, labels=np.zeros(len(examples)), class_names=[]),
}
MIXTURE = LossRecipe(
    lambda records, seed: GaussianMixture(8, random_state=seed).fit(records),
    lambda model, records: -model.score_samples(records),
)
CLASSIFIERS = [(name, "classification") for name in (*RECIPES, "fine-tuning", "keras")]
OTHERS = [
    ("engine", "regression"),
    ("engine", "multilabel"),
    ("regressor", "regression"),
    ("labels together", "multilabel"),
    ("language", "language"),
    ("functions", "losses"),
]


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    base, tuned = save_bert(tmp_path_factory.mktemp("base")), tmp_path_factory.mktemp("tuned")
    fine_tune(base, tuned, ["a"], [0], num_labels=4)
    own = from_location(str(tuned), Loading(base=str(base)))[0].own_recipe().recipe
    base, tuned = language.save_base(tmp_path_factory.mktemp("base"), words="abcd"), tmp_path_factory.mktemp("tuned")
    language.fine_tune(base, tuned, ["a b"], steps=1)
    in_keras = network((4, "softmax"), "sparse_categorical_crossentropy", width=32, shape=(4,))
    return RECIPES | {
        "fine-tuning": replace(own, hyperparameters=Hyperparameters(learning_rate=0.01, epochs=20, batch_size=60)),
        "language": language.load(tuned, base, learning_rate=0.01).own_recipe().recipe,
        "regressor": RandomForestRegressor(10),
        "labels together": RandomForestClassifier(10),
        "functions": MIXTURE,
        "keras": KerasClassifier(Design.of(in_keras), Feed((4,)), epochs=10, batch_size=60),
    }


def specify(store, recipe, examples=EXAMPLES, task="classification"):
    reference = keep(store, Key("datasets", {}), AS_TASK_WANTS[task](examples), TASKS[task].labels)
    return specify_training(reference, TrainingSettings(recipe="given", precision="fp32"), LiveRecipe(recipe))


@pytest.fixture(params=CLASSIFIERS + OTHERS, ids=" for ".join)
def spec(request, store, recipes):
    name, task = request.param
    return specify(store, recipes[name], in_words(EXAMPLES) if name == "fine-tuning" else EXAMPLES, task)


def train(spec, *seeds, examples=EXAMPLES, **options):
    examples = in_words(examples) if spec.reference.kind == "texts" else AS_TASK_WANTS[spec.reference.task](examples)
    trained = spec.trainer(examples, **options).train([Job(str(seed), MEMBERS, seed) for seed in seeds])
    return sorted(trained, key=lambda each: seeds.index(each.job.seed))


def test_every_kind_and_every_task_is_tested(recipes):
    names, tasks = zip(*CLASSIFIERS, *OTHERS, strict=True)
    assert all(any(kind.accepts(recipes[name]) for name in names) for kind in kinds())
    assert set(tasks) == set(TASKS)


def test_it_learns_and_its_task_reads_its_table(spec):
    (trained,), task, examples = train(spec, 1), TASKS[spec.reference.task], spec.reference.load().examples
    model = Predictions(examples.ids, examples.labels, trained.outputs_NC, trained.kind, trained.detail)
    table = task.read(task.to_table(model, MEMBERS), "its table", examples.class_names)
    assert task.has_learned(model, MEMBERS)
    subject = Subject(table.predictions, table.class_names, examples.ids)
    assert np.isfinite(task.of(subject).signals(table.predictions).stats_NS).all()


@pytest.mark.parametrize("spec", CLASSIFIERS, ids=" for ".join, indirect=True)
def test_it_predicts_every_record_with_each_class_in_its_column(spec):
    (trained,) = train(spec, 1)
    assert trained.outputs_NC.shape == (121, 4)
    assert np.isfinite(trained.outputs_NC).all()
    assert (trained.outputs_NC.argmax(axis=1) == LABELS)[~MEMBERS].mean() > 0.9
    assert trained.kind == "logits" or np.allclose(trained.outputs_NC.sum(axis=1), 1)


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
    predicted = spec.predictor(trained.weights).predict(AS_TASK_WANTS[spec.reference.task](EXAMPLES).take(rows))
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
