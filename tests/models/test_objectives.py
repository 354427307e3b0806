"""Each kind of file and objective is read as its library reads it, and its clone learns the same from the same rows."""

from functools import partial
from pathlib import Path

import catboost
import joblib
import lightgbm
import numpy as np
import pytest
import scipy.sparse
import scipy.special
import skl2onnx
import skops.io
import xgboost
from sklearn import ensemble, linear_model
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import shadowgraph
from shadowgraph.audits.preparation import InMemory, read_reference
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.models.estimator_settings import changed, tunable
from shadowgraph.models.estimators import EstimatorTrainer, estimator_inputs
from shadowgraph.models.jobs import Job
from shadowgraph.models.trained.clones import clone_recipe
from shadowgraph.models.trained.loading import from_location, from_object
from shadowgraph.models.trained.model import Loading
from shadowgraph.models.weighted_fit import fit_weighted
from shadowgraph.targets.model_target import ModelTarget
from tests.models.support import LABELS, MEMBERS, ROWS, as_library_gives, reference_for

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SEEN, UNSEEN = slice(MEMBERS), slice(MEMBERS, None)
WITH_ZEROS = ROWS.where(ROWS > 0, 0).to_numpy()
# A CSV file shows neither that these codes are text, nor that "None" is a value.
WITH_TEXT = ROWS.assign(code=ROWS.code.map("{:03}".format), shift=np.where(ROWS.b > 0, "None", "late"))
MIXED = ROWS.assign(shift=WITH_TEXT["shift"].astype("category"))


def xgboost_file(label, objective, rows=ROWS, matrix=xgboost.DMatrix, rounds=8, stops=None, saved=True, **parameters):
    parameters = {"objective": objective, "max_depth": 3, "nthread": 1, **parameters}
    parameters |= {"num_class": LABELS[label].nunique()} if objective.startswith("multi") else {}
    seen, unseen = (matrix(rows[part], LABELS[label][part]) for part in (SEEN, UNSEEN))
    booster = xgboost.train(
        parameters, seen, rounds, evals=[(unseen, "")], early_stopping_rounds=stops, verbose_eval=False
    )
    assert not stops or booster.best_iteration + 1 < booster.num_boosted_rounds()
    booster.save_model("model.ubj")
    # These three give a class or a margin, and the audit reads the margins that the file holds.
    by_margin = objective in ("binary:logitraw", "binary:hinge", "multi:softmax")
    own = booster.predict(matrix(rows), output_margin=by_margin)
    if by_margin:
        own = scipy.special.expit(own) if own.ndim == 1 else scipy.special.softmax(own, axis=1)
    return "model.ubj" if saved else booster, rows, label, own


def sparse_matrix(rows, labels=None):
    return xgboost.DMatrix(scipy.sparse.csr_matrix(rows), labels)


def lightgbm_file(label, objective, rows=ROWS, categories="auto", **parameters):
    parameters = {"objective": objective, "num_leaves": 6, "verbose": -1, "seed": 0, "num_threads": 1, **parameters}
    parameters |= {"num_class": LABELS[label].nunique()} if objective.startswith("multi") else {}
    seen = lightgbm.Dataset(rows[SEEN], LABELS[label][SEEN], categorical_feature=categories)
    booster = lightgbm.train(parameters, seen, 14)
    booster.save_model("model.txt")
    return "model.txt", rows, label, booster.predict(rows)


def estimator(label, model, name="model.joblib", rows=ROWS, fit=None, **arguments):
    """`fit` replaces a single call of the model's own."""
    (fit or type(model).fit)(model, rows[SEEN], LABELS[label][SEEN], **arguments)
    if name.endswith(".onnx"):
        rows = rows.to_numpy(np.float32)
        Path(name).write_bytes(skl2onnx.to_onnx(model, rows[:1]).SerializeToString())
    elif name.endswith(".json"):
        model.save_model(name)
    else:
        (skops.io.dump if name.endswith(".skops") else joblib.dump)(model, name)
    return name, rows, label, model.predict(rows) if label == "amount" else model.predict_proba(rows)


def stopped_by(label):
    return {"eval_set": [(ROWS[UNSEEN], LABELS[label][UNSEEN])]}


def again_and_again(model, rows, labels):
    for _ in range(6):
        model.fit(rows, labels)


def going_on(argument, earlier):
    return lambda model, rows, labels: model.fit(rows, labels, **{argument: earlier(model.fit(rows, labels))})


def from_its_own_file(model, rows, labels):
    xgboost.XGBClassifier(n_estimators=7, max_depth=2, learning_rate=0.5).fit(rows, labels).save_model("first.json")
    model.load_model("first.json")


def on_sparse_rows(model, rows, labels):
    model.fit(scipy.sparse.csr_matrix(rows), labels)


def sparse_estimator():
    name, rows, label, _ = estimator("two", xgb(), rows=WITH_ZEROS, fit=on_sparse_rows)
    return name, rows, label, joblib.load(name).predict_proba(scipy.sparse.csr_matrix(rows))


xgb = partial(xgboost.XGBClassifier, n_estimators=8, max_depth=3, n_jobs=1)
lgb = partial(lightgbm.LGBMClassifier, n_estimators=8, num_leaves=6, verbose=-1, n_jobs=1)
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1, "depth": 3}
cat = partial(catboost.CatBoostClassifier, iterations=12, **QUIET)
histograms = partial(ensemble.HistGradientBoostingClassifier, max_iter=8, random_state=0)
P = partial

XGBOOST = {
    **{name: P(xgboost_file, "two", name) for name in ("binary:logistic", "binary:logitraw", "binary:hinge")},
    **{name: P(xgboost_file, "three", name) for name in ("multi:softprob", "multi:softmax")},
    **{name: P(xgboost_file, "amount", name) for name in ("reg:squarederror", "reg:squaredlogerror", "reg:gamma")},
    **{name: P(xgboost_file, "amount", name) for name in ("reg:absoluteerror", "count:poisson")},
    "softmax of two classes": P(xgboost_file, "two", "multi:softprob"),
    "a weight for a class": P(xgboost_file, "two", "binary:logistic", scale_pos_weight=4),
    "tweedie": P(xgboost_file, "amount", "reg:tweedie", tweedie_variance_power=1.2),
    "a quantile": P(xgboost_file, "amount", "reg:quantileerror", quantile_alpha=0.8),
    "huber": P(xgboost_file, "amount", "reg:pseudohubererror", huber_slope=3),
    "penalties": P(xgboost_file, "two", "binary:logistic", reg_lambda=7, reg_alpha=0.5, eta=0.0437),
    "gamma": P(xgboost_file, "two", "binary:logistic", max_depth=7, gamma=1, rounds=20),
    "a limit on leaves": P(xgboost_file, "two", "binary:logistic", max_depth=0, max_leaves=7, grow_policy="lossguide"),
    "a share of the columns": P(xgboost_file, "two", "binary:logistic", max_depth=4, colsample_bytree=0.6, rounds=12),
    "a start of its own": P(xgboost_file, "two", "binary:logistic", base_score=0.5),
    "a Booster that stopped early": P(xgboost_file, "two", "binary:logistic", rounds=60, stops=4, eta=0.8),
    "sparse rows": P(xgboost_file, "two", "binary:logistic", WITH_ZEROS, sparse_matrix),
    "dense rows with zeros": P(xgboost_file, "two", "binary:logistic", WITH_ZEROS),
    "DART (no clone)": P(xgboost_file, "two", "binary:logistic", booster="dart", rate_drop=0.3),
    "a forest (no clone)": P(xgboost_file, "two", "binary:logistic", rounds=1, num_parallel_tree=5, subsample=0.7),
    "linear (no clone)": P(xgboost_file, "two", "binary:logistic", booster="gblinear", max_depth=None),
    "in memory": P(xgboost_file, "two", "binary:logistic", saved=False, subsample=0.7, monotone_constraints="(0,1)"),
    "DART in memory": P(xgboost_file, "two", "binary:logistic", saved=False, booster="dart", rate_drop=0.3),
    "an estimator's file that stopped early": lambda: estimator(
        "two", xgb(n_estimators=60, learning_rate=0.8, early_stopping_rounds=4), "model.json", **stopped_by("two")
    ),
    "an estimator that loaded a file": P(estimator, "two", xgboost.XGBClassifier(), fit=from_its_own_file),
    "an estimator that went on": P(estimator, "two", xgb(), fit=going_on("xgb_model", lambda m: m.get_booster())),
    "an estimator of sparse rows": sparse_estimator,
    "a pipeline that makes sparse rows": P(
        estimator, "two", make_pipeline(OneHotEncoder(handle_unknown="ignore"), "passthrough", xgb()), rows=ROWS.round()
    ),
    "an estimator of a forest": P(estimator, "two", xgboost.XGBRFClassifier(n_estimators=5, n_jobs=1)),
}
LIGHTGBM = {
    **{name: P(lightgbm_file, "two", name) for name in ("binary", "cross_entropy")},
    **{name: P(lightgbm_file, "three", name) for name in ("multiclass", "multiclassova")},
    **{name: P(lightgbm_file, "amount", name) for name in ("regression", "regression_l1", "gamma", "mape")},
    "softmax of two classes": P(lightgbm_file, "two", "multiclass"),
    "a steeper sigmoid": P(lightgbm_file, "two", "binary", sigmoid=2, is_unbalance=True, boost_from_average=False),
    "poisson": P(lightgbm_file, "amount", "poisson", poisson_max_delta_step=0.2),
    "tweedie": P(lightgbm_file, "amount", "tweedie", tweedie_variance_power=1.2),
    "a quantile": P(lightgbm_file, "amount", "quantile", alpha=0.2),
    "huber": P(lightgbm_file, "amount", "huber", alpha=0.3),
    "fair": P(lightgbm_file, "amount", "fair", fair_c=2),
    "square roots": P(lightgbm_file, "amount", "regression", reg_sqrt=True),
    "linear trees": P(lightgbm_file, "amount", "regression", linear_tree=True, linear_lambda=3),
    "DART": P(lightgbm_file, "two", "binary", boosting="dart", drop_rate=0.4, skip_drop=0.1),
    "a forest": P(lightgbm_file, "two", "binary", boosting="rf", bagging_fraction=0.6, bagging_freq=1),
    "GOSS": P(lightgbm_file, "two", "binary", data_sample_strategy="goss", top_rate=0.4, learning_rate=0.3),
    "monotone constraints": P(lightgbm_file, "two", "binary", monotone_constraints=[-1, 1, 0, 0, 0]),
    "interaction constraints": P(lightgbm_file, "two", "binary", interaction_constraints=[[0, 1], [2, 3, 4]]),
    "an array with gaps": P(lightgbm_file, "two", "binary", ROWS.where(ROWS > -1).to_numpy()),
    "zeros as missing": P(lightgbm_file, "two", "binary", WITH_ZEROS, zero_as_missing=True),
    "codes as categories": P(lightgbm_file, "two", "binary", categories=["code"], min_data_per_group=10),
    "codes beside categories": P(lightgbm_file, "two", "binary", MIXED, ["code", "shift"], min_data_per_group=10),
    "an estimator of multiclassova": P(estimator, "three", make_pipeline(StandardScaler(), lgb(objective="ova"))),
    "an estimator with codes": P(estimator, "two", lgb(min_data_per_group=10), categorical_feature=["code"]),
    "an estimator that went on": P(estimator, "two", lgb(), fit=going_on("init_model", lambda m: m.booster_)),
    "an estimator with aliases": lambda: estimator(
        "two", lgb(num_iterations=80, learning_rate=0.6, early_stopping_round=3, seed=0), **stopped_by("two")
    ),
}
CATBOOST = {
    "two classes": P(estimator, "two", cat()),
    "three classes, weighted": P(estimator, "three", cat(class_weights=[1, 4, 2])),
    "an array": P(estimator, "two", cat(), rows=ROWS.to_numpy()),
    "a regressor": P(estimator, "amount", catboost.CatBoostRegressor(iterations=12, **QUIET)),
    "categories": P(estimator, "two", cat(cat_features=["code", "shift"]), rows=WITH_TEXT),
    "codes given to fit": P(estimator, "two", cat(), cat_features=["code"]),
    "in a pipeline": P(estimator, "two", make_pipeline(StandardScaler(), cat())),
    "stopped early": P(estimator, "two", cat(iterations=300, learning_rate=0.9, od_wait=3), **stopped_by("two")),
}
SCIKIT_LEARN = {
    "histograms that stopped": P(estimator, "two", histograms(max_iter=90, early_stopping=True), "model.skops"),
    "histograms with categories": P(estimator, "three", histograms(), rows=MIXED),
    "boosting that stopped": P(
        estimator, "two", ensemble.GradientBoostingClassifier(n_iter_no_change=2, random_state=0), "model.skops"
    ),
    "a forest": P(estimator, "three", ensemble.ExtraTreesClassifier(5, random_state=0), "model.skops"),
    "bagging": P(estimator, "two", ensemble.BaggingClassifier(max_features=3, random_state=0), "model.skops"),
    "a k-d tree": P(estimator, "two", KNeighborsClassifier(), "model.skops"),
    "a ball tree": P(estimator, "two", KNeighborsClassifier(algorithm="ball_tree"), "model.skops"),
    "a warm start": P(
        estimator,
        "two",
        MLPClassifier(8, solver="sgd", momentum=0, learning_rate_init=0.3, shuffle=False, random_state=0).set_params(
            max_iter=1, warm_start=True
        ),
        fit=again_and_again,
    ),
    "a chosen penalty": P(estimator, "amount", linear_model.ElasticNetCV(l1_ratio=[0.2, 0.9], alphas=[0.3, 0.01])),
    "a search within a wrapper": P(
        estimator,
        "amount",
        TransformedTargetRegressor(GridSearchCV(DecisionTreeRegressor(random_state=0), {"max_depth": [2, 9]})),
    ),
    "an alias within an ensemble": P(
        estimator, "two", ensemble.VotingClassifier([("a", lgb(num_trees=3)), ("b", "drop")], voting="soft")
    ),
}
ONNX = {
    "boosting (no clone)": P(estimator, "three", ensemble.GradientBoostingClassifier(n_estimators=5), "model.onnx"),
    "a network (no clone)": P(estimator, "three", MLPClassifier(8, max_iter=20), "model.onnx"),
    "a log link (no clone)": P(estimator, "amount", linear_model.PoissonRegressor(), "model.onnx"),
}
LIBRARIES = {"XGBoost": XGBOOST, "LightGBM": LIGHTGBM, "CatBoost": CATBOOST, "sklearn": SCIKIT_LEARN, "ONNX": ONNX}
CASES = {f"{library}: {name}": make for library, cases in LIBRARIES.items() for name, make in cases.items()}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", CASES)
def test_it_is_read_as_its_library_reads_it_and_its_clone_repeats_it(name, store):
    given, rows, label, own = CASES[name]()
    if label != "amount":
        own = np.c_[1 - own, own] if own.ndim == 1 else own / own.sum(axis=1, keepdims=True)
    is_file = isinstance(given, str)
    model = from_location(given, Loading(given.endswith("joblib")))[0] if is_file else from_object(given)
    reference = reference_for(model, store, rows, LABELS[label])
    answers = ModelTarget("model", model, "").observe(reference).subject.with_truth(None).predictions
    np.testing.assert_allclose(as_library_gives(answers.outputs_NC, answers.kind), own, atol=2e-5)

    recipe, examples = model.own_recipe(), reference.load().examples
    assert (recipe is None) == ("(no clone)" in name)
    if recipe:
        assert recipe.identity
        trainer = EstimatorTrainer(recipe.recipe, estimator_inputs(examples.inputs, ()), examples, 1)
        (clone,) = trainer.train([Job("clone", reference.membership().member, seed=0)])
        np.testing.assert_allclose(as_library_gives(clone.outputs_NC, clone.kind), own, atol=1e-3)


@pytest.mark.parametrize("share", [1, 0.8, 0.5])
@pytest.mark.parametrize(("label", "objective"), [("two", "binary:logistic"), ("amount", "reg:squarederror")])
def test_the_share_of_rows_in_an_xgboost_file_is_estimated(label, objective, share):
    name, *_ = xgboost_file(label, objective, rounds=150, eta=0.05, subsample=share)
    found = from_location(name, Loading())[0].own_recipe().recipe.subsample
    assert found is None if share == 1 else found == pytest.approx(share, abs=0.11)


@pytest.mark.parametrize("records", [9_000, 11_000])
def test_a_clone_stops_early_only_if_its_target_did_whatever_its_own_size(records):
    rows = np.random.default_rng(0).normal(size=(20_000, 1))
    labels = rows[:, 0] > 0
    target = histograms(max_iter=2).fit(rows[:records], labels[:records])
    clone = clone_recipe(target).recipe.fit(rows[records:], labels[records:])
    assert clone.do_early_stopping_ == target.do_early_stopping_ == (records > 10_000)


def test_catboost_gets_its_columns_by_name(store):
    model = cat().fit(ROWS[SEEN], LABELS["two"][SEEN])
    read = from_object(model)
    examples = reference_for(read, store, ROWS[["b", "a", "code", "c", "d"]], LABELS["two"]).load().examples
    np.testing.assert_allclose(read.predict(examples).outputs_NC, model.predict_proba(ROWS))
    assert not Path("catboost_info").exists()


@pytest.mark.parametrize(
    ("fitted_on", "given", "advice"),
    [(scipy.sparse.csr_matrix, np.asarray, "csr_matrix"), (np.asarray, scipy.sparse.csr_matrix, "toarray")],
)
def test_arrays_whose_zeros_xgboost_would_misread_are_refused_with_advice_that_works(store, fitted_on, given, advice):
    labels = LABELS["two"].to_numpy()
    model = from_object(xgb().fit(fitted_on(WITH_ZEROS[SEEN]), labels[SEEN]))

    def observe(form):
        sides = InMemory(*((form(WITH_ZEROS[part]), labels[part]) for part in (SEEN, UNSEEN)))
        return ModelTarget("model", model, "").observe(
            read_reference(store, ReferenceSettings(dataset="-"), model, sides)
        )

    with pytest.raises(shadowgraph.InputError, match=advice):
        observe(given)
    assert len(observe(fitted_on).subject.predictions) == len(labels)


@pytest.mark.parametrize(
    "name", ["XGBoost: binary:hinge", "LightGBM: multiclassova", "LightGBM: codes as categories", "CatBoost: an array"]
)
def test_a_wrapped_clone_takes_sample_weights_and_a_sweeps_settings(name):
    given, rows, label, _ = CASES[name]()
    recipe = from_location(given, Loading(trust_pickle=True))[0].own_recipe().recipe
    plain, weighted = (changed(recipe, {"n_estimators": 20}) for _ in range(2))
    fit_weighted(weighted, rows, LABELS[label], np.where(LABELS[label] == 1, 10.0, 1.0))
    assert (weighted.predict(rows) == 1).mean() > (plain.fit(rows, LABELS[label]).predict(rows) == 1).mean() + 0.1
    assert tunable(plain).current["n_estimators"] == 20
