"""Models of several labels, from each library that has them."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import shadowgraph
from shadowgraph.audits.preparation import InMemory, read_reference
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.models.estimators import EstimatorTrainer, estimator_inputs
from shadowgraph.models.jobs import Job
from shadowgraph.models.trained.loading import from_location, from_object
from shadowgraph.models.trained.model import Loading
from shadowgraph.records import Predictions
from shadowgraph.scoring.nearest_learner import nearest_learner
from shadowgraph.targets.model_target import ModelTarget
from shadowgraph.tasks import TASKS

MEMBERS, RECORDS = 300, 500
TASK, FEATURES, YES_OR_NO, MIXED = TASKS["multilabel"], list("abcd"), ["smokes", "drinks", "runs"], ["diet", "runs"]

_rng = np.random.default_rng(0)
ROWS = pd.DataFrame(_rng.normal(size=(RECORDS, 4)).round(3), columns=FEATURES)
_traits = ROWS.to_numpy() + 0.5 * _rng.normal(size=(RECORDS, 4))
ROWS[YES_OR_NO] = (_traits[:, :3] > [0, 0.5, 1]).astype(int)
ROWS["diet"] = np.array(["fish", "meat", "plants"])[np.digitize(_traits[:, 3], [-0.5, 0.5])]
ROWS["code"] = 10 * np.digitize(_traits[:, 3], [-0.5, 0.5]) + 5
ROWS["key"] = [f"{row:03}" for row in range(RECORDS)]
INPUTS = ROWS[FEATURES].to_numpy(np.float32)

FOREST = RandomForestClassifier(10, random_state=0)
NETWORK = MLPClassifier(8, learning_rate_init=0.05, max_iter=500, random_state=0)
MODELS = {
    "forest": (FOREST, YES_OR_NO),
    "forest of three classes": (FOREST, ["code", "runs"]),
    "one model each": (MultiOutputClassifier(LogisticRegression()), ["code", "runs"]),
    "one against the rest": (OneVsRestClassifier(LogisticRegression()), YES_OR_NO),
    "margins": (OneVsRestClassifier(LinearSVC()), YES_OR_NO),
    "chain": (ClassifierChain(LogisticRegression(), order="random", random_state=1), YES_OR_NO),
    "network": (make_pipeline(StandardScaler(), NETWORK), YES_OR_NO),
}


def fitted(estimator, labels):
    return estimator.fit(INPUTS[:MEMBERS], ROWS[labels][:MEMBERS].to_numpy())


def observed(model, labels, store):
    rows, settings = ROWS[["key", *FEATURES, *labels]], ReferenceSettings(dataset="-", label=labels, id="key")
    reference = read_reference(store, settings, model, InMemory(rows[:MEMBERS], rows[MEMBERS:]))
    return reference, ModelTarget("model", model, "").observe(reference).subject


def of_second_classes(estimator):
    """As the library itself gives them."""
    if not hasattr(estimator, "predict_proba"):
        return 1 / (1 + np.exp(-estimator.decision_function(INPUTS)))
    given = estimator.predict_proba(INPUTS)
    return np.column_stack([each[:, 1] for each in given]) if isinstance(given, list) else given


def second_classes(model):
    return model.outputs_NC.reshape(RECORDS, model.labels.shape[1], -1)[:, :, 1]


@pytest.mark.parametrize("name", MODELS)
def test_an_estimator_is_asked_as_its_library_asks_it_and_its_clones_are_like_it(name, store):
    estimator, labels = fitted(*MODELS[name]), MODELS[name][1]
    model = from_object(estimator)
    reference, subject = observed(model, labels, store)
    assert model.task == reference.task == "multilabel"
    np.testing.assert_allclose(second_classes(subject.predictions), of_second_classes(estimator), atol=1e-5)
    assert TASK.of(subject).quality(subject.predictions) > 0.75

    examples = reference.load().examples
    trainer = EstimatorTrainer(model.own_recipe().recipe, estimator_inputs(examples.inputs), examples, threads=1)
    (trained,) = trainer.train([Job("clone", subject.truth.member, 5)])
    clone = TASK.checked(Predictions(examples.ids, examples.labels, trained.outputs_NC, trained.kind), "the clone")
    is_random = name.startswith(("forest", "network"))
    assert np.abs(clone.outputs_NC - subject.predictions.outputs_NC).mean() < (0.1 if is_random else 1e-3)


@pytest.mark.parametrize("name", ["forest", "forest of three classes", "one model each", "network"])
def test_an_onnx_file_gives_each_labels_outputs(name, store, tmp_path):
    estimator, labels = fitted(*MODELS[name]), MODELS[name][1]
    graph = skl2onnx.to_onnx(estimator, INPUTS[:1], options={"zipmap": False})
    (tmp_path / "model.onnx").write_bytes(graph.SerializeToString())
    _, subject = observed(from_location(str(tmp_path / "model.onnx"), Loading())[0], labels, store)
    # Not the estimator's own: the converter rounds a tree's thresholds, and a few records lie exactly on one.
    _, given = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": INPUTS})
    expected_NL = given if np.ndim(given[0]) == 1 else np.column_stack([each[:, 1] for each in given])
    np.testing.assert_allclose(second_classes(subject.predictions), expected_NL, atol=1e-4)


@pytest.mark.slow
def test_a_function_of_a_forest_gets_a_forest_as_its_stock_learner(store):
    forest = fitted(RandomForestClassifier(random_state=0), YES_OR_NO)
    reference, subject = observed(from_object(lambda rows: forest.predict_proba(np.asarray(rows))), YES_OR_NO, store)
    assert nearest_learner(reference, subject, TASK.of(subject), 0.6)[0] == "a random forest"


@pytest.mark.parametrize(
    ("estimator", "labels", "cause"),
    [
        (FOREST, ["drinks", "smokes", "runs"], "follows the output in the place of"),
        (FOREST, ["smokes", "drinks"], "3 outputs for 2 labels"),
        (FOREST, ["smokes", "drinks", "code"], "has a class that this column lacks"),
        (RandomForestRegressor(5), YES_OR_NO, "by its losses"),
    ],
)
def test_labels_that_are_not_the_models_are_refused(estimator, labels, cause, store):
    with pytest.raises(shadowgraph.InputError, match=cause):
        TASK.of(observed(from_object(fitted(estimator, YES_OR_NO)), labels, store)[1])


def as_columns(forest, members):
    diet_NK, runs_NK = forest.predict_proba(INPUTS)
    table = pd.DataFrame(diet_NK, columns=[f"prediction_diet_{name}" for name in forest.classes_[0]])
    known = {"id": ROWS.key, "member": members, "label_diet": ROWS.diet, "label_runs": ROWS.runs}
    return table.assign(prediction_runs=runs_NK[:, 1], **known)


def test_a_csv_has_columns_for_each_label_and_a_ceiling_covers_each_class(tmp_path):
    halves = [_rng.permutation(RECORDS) < RECORDS // 2 for _ in range(3)]
    tables = [
        as_columns(RandomForestClassifier(20, random_state=seed).fit(INPUTS[m], ROWS[MIXED][m].astype(str)), m)
        for seed, m in enumerate([halves[0], halves[1], ~halves[1], halves[2], ~halves[2]])
    ]
    tables[0].to_csv(tmp_path / "target.csv", index=False)
    shadows = [each[each.columns[::-1]] for each in tables[1:]]
    result = shadowgraph.score(tmp_path / "target.csv", shadows, max_auc=0.6, what_if=False)
    summary = result.summary
    assert (summary["gate"]["outcome"], summary["resemblance"]["resembles"]) == ("crossed", True)
    classes = ["diet = fish", "diet = meat", "diet = plants", "runs = 0", "runs = 1"]
    assert [each["name"] for each in summary["class_exposure"]] == classes
    assert result.table["label"][0].as_py() == [classes.index(f"diet = {ROWS.diet[0]}"), ROWS.runs[0]]

    with pytest.raises(shadowgraph.InputError, match="the classes of 'runs' are in another order"):
        shadowgraph.score(tables[0].assign(prediction_runs=1 - tables[0].prediction_runs), task="multilabel")


@pytest.mark.slow
def test_check_trains_clones_and_replicas(local_ray):
    rows = ROWS[[*FEATURES, *YES_OR_NO]]
    forest = fitted(RandomForestClassifier(30), YES_OR_NO)
    summary = shadowgraph.check(forest, rows[:MEMBERS], rows[MEMBERS:], label=YES_OR_NO, shadows=6).summary
    assert summary["headline"]["auc"]["value"] > summary["attacks"]["loss"]["auc"]["value"] > 0.6
    assert summary["replication"]
    assert summary["control"]["passed"]
