"""The tests that every kind of trained model passes: it is read and asked rightly, and its clones are like it."""

from pathlib import Path

import catboost
import joblib
import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
import skops.io
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from shadowgraph.audits.preparation import InMemory, read_reference
from shadowgraph.data.examples import Examples
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.inputs import Numbers
from shadowgraph.models.estimators import EstimatorTrainer, estimator_inputs
from shadowgraph.models.jobs import Job
from shadowgraph.models.trained.clones import clone_recipe
from shadowgraph.models.trained.loading import from_location, from_object
from shadowgraph.models.trained.model import Loading
from tests.checks.mlflow_support import in_mlflow
from tests.checks.support import FEATURES, NUMBERS, people, pipeline

TRAIN, TEST = (part.fillna(40.0) for part in people(400))
BOTH = pd.concat([TRAIN, TEST])
CODES = (TRAIN.band == "low").astype(int)
ARRAY = BOTH[NUMBERS].to_numpy(np.float32)
TYPED = BOTH[FEATURES].astype({"job": "category"})
WORDS = (BOTH.job + " aged " + BOTH.Age.astype(str) + " " + BOTH.hours.astype(str)).rename("note").to_frame()
# A CSV file shows neither that these codes are text, nor that "None" is a value and not an empty cell.
CODED = TYPED.assign(
    area=(TYPED.Age // 5).astype(int).map("{:03}".format).astype("category"),
    shift=pd.Categorical(np.where(TYPED.hours > TYPED.hours.median(), "None", "late")),
)[["area", "shift", "job"]]
STOPPED = {"eval_set": [(TYPED[300:], (TEST.band == "low").astype(int))]}


def pickled(model, inputs, labels=TRAIN.band, ask="predict_proba", **how):
    joblib.dump(model.fit(inputs[:300], labels, **how), "model.joblib")
    return "model.joblib", inputs, getattr(model, ask)(inputs)


def own_file(model, name, labels, ask="predict_proba", inputs=TYPED):
    model.fit(inputs[:300], labels)
    getattr(model, "booster_", model).save_model(name)
    return name, inputs, getattr(model, ask)(inputs)


def in_skops(model, inputs):
    skops.io.dump(model.fit(inputs[:300], CODES), "model.skops")
    return "model.skops", inputs, model.predict_proba(inputs)


def in_onnx(model, inputs, labels=TRAIN.band, ask="predict_proba", **options):
    model.fit(inputs[:300], labels)
    Path("model.onnx").write_bytes(skl2onnx.to_onnx(model, inputs[:1], **options).SerializeToString())
    return "model.onnx", inputs, getattr(model, ask)(inputs)


def logged(flavour, model, inputs, **how):
    saved = in_mlflow(flavour, model.fit(inputs[:300], CODES), "trusted" if how else "logged", **how)
    return saved, inputs, model.predict_proba(inputs)


def in_onnx_and_mlflow(model, inputs):
    path, *others = in_onnx(model, inputs)
    return in_mlflow("onnx", onnx.load(path)), *others


def cat(kind=catboost.CatBoostClassifier, **more):
    return kind(iterations=12, depth=3, verbose=0, allow_writing_files=False, thread_count=1, **more)


def banded(rows):
    return rows.assign(Age=pd.cut(rows.Age, [0, 40, 200], labels=["young", "old"]))


def logistic():
    return LogisticRegression(max_iter=2000)


def xgb(kind=xgboost.XGBClassifier, **more):
    return kind(n_estimators=25, max_depth=3, learning_rate=0.15, enable_categorical=True, n_jobs=1, **more)


def lgb(kind=lightgbm.LGBMClassifier):
    return kind(n_estimators=15, num_leaves=6, learning_rate=0.2, min_child_samples=7, verbose=-1, n_jobs=1)


MODELS = {
    "a pipeline": lambda: pickled(pipeline(logistic()), BOTH[FEATURES]),
    "an estimator of arrays": lambda: pickled(logistic(), ARRAY.astype(float)),
    "a search": lambda: pickled(
        GridSearchCV(pipeline(logistic()), {"logisticregression__C": [1e-5, 0.05]}), BOTH[FEATURES]
    ),
    "a decision function": lambda: pickled(pipeline(LinearSVC()), BOTH[FEATURES], ask="decision_function"),
    "a regressor": lambda: pickled(pipeline(Ridge()), BOTH[FEATURES], TRAIN.pay, "predict"),
    "a text pipeline": lambda: pickled(make_pipeline(TfidfVectorizer(), logistic()), WORDS.note),
    "boosting in skops": lambda: in_skops(HistGradientBoostingClassifier(max_iter=10), TYPED[NUMBERS]),
    "columns by type in skops": lambda: in_skops(
        make_pipeline(
            make_column_transformer(
                ("passthrough", make_column_selector(dtype_include=[np.number, bool])),
                (OneHotEncoder(), make_column_selector(dtype_exclude=[np.number, bool])),
                ("drop", make_column_selector(dtype_include=object)),
            ),
            logistic(),
        ),
        BOTH[FEATURES],
    ),
    "boosting by dtype": lambda: pickled(HistGradientBoostingClassifier(max_iter=10), TYPED),
    "numbers as categories": lambda: pickled(lgb(), TYPED.assign(Age=(TYPED.Age // 10).astype("category"))),
    "LightGBM in skops": lambda: in_skops(lgb(), TYPED),
    "XGBoost stopped early": lambda: pickled(xgb(early_stopping_rounds=1), TYPED, CODES, verbose=False, **STOPPED),
    "XGBoost's JSON": lambda: own_file(xgb(), "model.json", CODES),
    "XGBoost's UBJSON": lambda: own_file(xgb(xgboost.XGBRegressor), "model.ubj", TRAIN.pay, "predict"),
    "LightGBM's text": lambda: own_file(lgb(), "model.txt", TRAIN.band),
    "LightGBM's regression": lambda: own_file(lgb(lightgbm.LGBMRegressor), "model.txt", TRAIN.pay, "predict"),
    "codes in LightGBM": lambda: pickled(lgb(), CODED),
    "codes in LightGBM's text": lambda: own_file(lgb(), "model.txt", TRAIN.band, inputs=CODED),
    "codes in XGBoost": lambda: pickled(xgb(), CODED, CODES),
    "codes in XGBoost's JSON": lambda: own_file(xgb(), "model.json", CODES, inputs=CODED),
    "accents in XGBoost": lambda: pickled(
        xgb(),
        CODED.assign(
            shift=CODED["shift"].cat.rename_categories(["None", "Été"]).cat.reorder_categories(["Été", "None"])
        ),
        CODES,
    ),
    "codes in boosting by dtype": lambda: pickled(HistGradientBoostingClassifier(max_iter=10), CODED),
    "codes after another step": lambda: pickled(make_pipeline(FunctionTransformer(), lgb()), CODED),
    "codes within a wrapper": lambda: pickled(
        TransformedTargetRegressor(make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge())),
        CODED.astype(str),
        TRAIN.pay,
        "predict",
    ),
    "codes within an ensemble": lambda: pickled(VotingClassifier([("a", lgb()), ("b", xgb())], voting="soft"), CODED),
    "CatBoost's file": lambda: own_file(cat(cat_features=["job"]), "model.cbm", TRAIN.band),
    "CatBoost's regression": lambda: own_file(
        cat(catboost.CatBoostRegressor), "model.cbm", TRAIN.pay, "predict", BOTH[NUMBERS]
    ),
    "codes in CatBoost's file": lambda: own_file(cat(cat_features=list(CODED)), "model.cbm", CODES, inputs=CODED),
    "texts in CatBoost's file": lambda: own_file(
        cat(text_features=["note"]), "model.cbm", TRAIN.band, inputs=WORDS.assign(Age=BOTH.Age)
    ),
    "balanced classes in CatBoost's file": lambda: own_file(
        cat(auto_class_weights="Balanced"), "model.cbm", TRAIN.band, inputs=ARRAY
    ),
    "a pipeline in MLflow": lambda: logged(
        "sklearn", pipeline(logistic()), BOTH[FEATURES], serialization_format="pickle"
    ),
    "LightGBM in MLflow": lambda: logged("lightgbm", lgb(), CODED),
    "XGBoost in MLflow": lambda: logged("xgboost", xgb(), CODED),
    "CatBoost in MLflow": lambda: logged("catboost", cat(cat_features=list(CODED)), CODED),
    "ONNX in MLflow": lambda: in_onnx_and_mlflow(logistic(), ARRAY),
    "a column that a step turns into categories": lambda: pickled(
        make_pipeline(FunctionTransformer(banded), lgb()), TYPED[NUMBERS]
    ),
    "ONNX with a class map": lambda: in_onnx(RandomForestClassifier(10), ARRAY),
    "ONNX without one": lambda: in_onnx(logistic(), ARRAY, options={"zipmap": False}),
    "an ONNX regressor": lambda: in_onnx(Ridge(), ARRAY, TRAIN.pay, "predict"),
    "ONNX with columns": lambda: in_onnx(
        pipeline(logistic()), BOTH[FEATURES].astype({"Age": "float32", "hours": "float32", "owner": "int64"})
    ),
}


def comparable(outputs_NC, kind, like):
    if kind == "logits":
        lead = outputs_NC[:, 1] - outputs_NC[:, 0]
        return lead if like.ndim == 1 else 1 / (1 + np.exp(-np.c_[-lead, lead]))
    return outputs_NC.reshape(like.shape)


@pytest.mark.parametrize("name", MODELS)
def test_it_answers_as_it_did_for_its_owner_and_a_clone_on_the_same_records_does_too(
    name, store, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    path, inputs, own = MODELS[name]()
    model, _ = from_location(path, Loading(trust_pickle=path.endswith(("joblib", "trusted"))))
    label = "pay" if model.task == "regression" else "band"
    table = (
        pd.DataFrame(inputs).set_axis(BOTH.index).assign(**{label: BOTH[label], "key": [f"{n:03}" for n in range(400)]})
    )
    table[:300].to_csv("train.csv", index=False)
    table[300:].to_csv("test.csv", index=False)
    settings = ReferenceSettings(dataset="train.csv", non_members="test.csv", label=label, id="key")
    reference = read_reference(store, settings, model, InMemory())
    examples = reference.load().examples
    given = model.predict(examples)
    np.testing.assert_allclose(comparable(given.outputs_NC, given.kind, own), own, rtol=1e-4, atol=1e-4)

    recipe = model.own_recipe()
    assert (recipe is None) == ("ONNX" in name)
    if recipe:
        assert recipe.fingerprint() == from_location(path, Loading(True))[0].own_recipe().fingerprint()
        trainer = EstimatorTrainer(recipe.recipe, estimator_inputs(examples.inputs, ()), examples, 1)
        (clone,) = trainer.train([Job("clone", reference.membership().member, 0)])
        np.testing.assert_allclose(comparable(clone.outputs_NC, clone.kind, own), own, rtol=0.01, atol=0.01)


def test_pairwise_scores_and_listed_folds_are_not_taken_as_they_are():
    labels = TRAIN.job.factorize(sort=True)[0]
    rows = np.eye(3)[labels] + ARRAY[:300, :1] / 1000
    examples = Examples(list(map(str, range(300))), Numbers(rows), labels, ["0", "1", "2"])
    pairwise = from_object(SVC(decision_function_shape="ovo").fit(rows, labels))
    assert (pairwise.predict(examples).outputs_NC.argmax(axis=1) == labels).all()
    listed = CalibratedClassifierCV(LinearSVC(), cv=list(KFold(3).split(rows))).fit(rows, labels)
    assert clone_recipe(listed).recipe.fit(rows[:100], labels[:100]).score(rows, labels) == 1


def test_a_clone_remembers_nothing_of_a_frozen_part():
    tree = DecisionTreeClassifier().fit(ARRAY[:300], CODES)
    for model in (CalibratedClassifierCV(FrozenEstimator(tree)), make_pipeline(FrozenEstimator(tree))):
        recipe = clone_recipe(model.fit(ARRAY[:300], CODES)).recipe
        assert recipe.fit(ARRAY[300:], TEST.band == "low").score(ARRAY[:300], CODES) < 0.9


def test_clones_are_reused_only_while_their_parameters_and_code_are_known_to_be_the_same(tmp_path, monkeypatch):
    def fingerprint(model):
        return clone_recipe(model.fit(ARRAY[:300], CODES)).fingerprint()

    assert fingerprint(LogisticRegression(random_state=1)) == fingerprint(LogisticRegression(random_state=2))
    assert fingerprint(LogisticRegression(C=2)) != fingerprint(LogisticRegression())
    nameless = make_pipeline(FunctionTransformer(lambda rows: rows), logistic())
    assert fingerprint(nameless) != fingerprint(nameless)

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_step.py").write_text("import own_unit\ndef scale(rows):\n    return rows / own_unit.SIZE\n")
    (tmp_path / "own_unit.py").write_text("SIZE = 2")
    own = make_pipeline(FunctionTransformer(__import__("own_step").scale), logistic())
    before = fingerprint(own)
    assert fingerprint(own) == before
    (tmp_path / "own_unit.py").write_text("SIZE = 200")
    assert fingerprint(own) != before
