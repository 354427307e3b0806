import io
import json
from dataclasses import replace

import joblib
import lightgbm
import numpy as np
import pytest
import skops.io
import xgboost
from skl2onnx import to_onnx
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from shadowgraph.attacks import leaf_propagation
from shadowgraph.attacks.leaf_sums import Equations, LeafSums
from shadowgraph.attacks.on_file import MOST_EXTRA_MISFIT
from shadowgraph.data.examples import Examples
from shadowgraph.errors import InputError
from shadowgraph.inputs.numbers import Numbers
from shadowgraph.models.jobs import FileAttack
from shadowgraph.models.leaves import attack
from shadowgraph.models.leaves.attack import attack_file
from shadowgraph.models.leaves.readers import is_stripped
from shadowgraph.models.leaves.stripping import stripped
from shadowgraph.models.trained import onnx_models, xgboost_settings
from shadowgraph.models.trained.model import Loading
from tests.leaves.tree_support import (
    CLASSIFIERS,
    IS_MEMBER,
    RECORDS,
    REGRESSORS,
    candidates,
    lightgbm_classifier,
    lightgbm_regressor,
    named,
    table,
    xgboost_classifier,
)

WHOLE = FileAttack()


def attacked(model, how=WHOLE, **shape):
    inputs, labels = table(model, **shape)
    return attack_file(clone(model).fit(inputs[IS_MEMBER], labels[IS_MEMBER]), candidates(inputs, labels), how)


@pytest.mark.parametrize(
    ("model", "classes"),
    [(lightgbm_classifier(), 2), (xgboost_classifier(), 3), (lightgbm_regressor(n_estimators=25), 0)],
)
def test_the_sums_alone_name_nearly_every_member(model, classes):
    found = attacked(model, classes=classes, decimals=1)
    assert named(found.log_ratios) > 0.9
    assert found.misfit < 0.05 and not found.gaps


def test_a_poorer_list_names_fewer():
    found = attacked(lightgbm_classifier(), FileAttack(tries_poorer_lists=True), decimals=1)
    listed = ~np.isnan(half := found.poorer_NL[:, 1])
    assert listed.mean() == 0.5
    assert (half[listed & IS_MEMBER] > np.quantile(half[listed & ~IS_MEMBER], 0.98)).mean() < 0.3


def test_a_stripped_file_is_attacked_by_its_values():
    found = attacked(xgboost_classifier(n_estimators=30), FileAttack(strips_first=True), decimals=1)
    assert named(found.log_ratios) > 0.5


def test_thresholds_name_the_members_whose_values_are_rare():
    forest, values_only = (
        ensemble.RandomForestClassifier(30, max_depth=4, random_state=0),
        FileAttack(strips_first=True),
    )
    assert named(attacked(forest, values_only).log_ratios) > 0.4
    assert named(attacked(forest, values_only, decimals=0).log_ratios) < 0.15


@pytest.mark.parametrize(
    ("model", "odd_value"),
    [
        (lightgbm_classifier(), np.nan),
        (xgboost_classifier(), np.nan),
        (ensemble.RandomForestClassifier(10, random_state=0), np.nan),
        (ensemble.HistGradientBoostingClassifier(max_iter=12), np.nan),
        (ensemble.HistGradientBoostingClassifier(max_iter=12), np.inf),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value encountered:RuntimeWarning:numpy")  # In scikit-learn's bins.
def test_a_split_that_only_sets_missing_values_apart_is_read(model, odd_value):
    inputs, labels = table(model)
    inputs[:100, 4], labels[:100] = odd_value, 1
    found = attack_file(model.fit(inputs[IS_MEMBER], labels[IS_MEMBER]), candidates(inputs, labels), WHOLE)
    assert found.is_read and not found.gaps
    assert named(found.log_ratios) > 0.5


def test_members_that_were_held_back_do_not_spoil_the_rest():
    stops_early = ensemble.HistGradientBoostingClassifier(max_iter=20, early_stopping=True, random_state=0)
    assert named(attacked(stops_early, decimals=1).log_ratios) > 0.6
    assert named(attacked(CalibratedClassifierCV(lightgbm_classifier(), cv=3), decimals=1).log_ratios) > 0.6


def test_a_file_of_other_records_names_no_one_and_does_not_fit():
    model = lightgbm_classifier()
    inputs, labels = table(model, seed=1)
    found = attack_file(model.fit(inputs[IS_MEMBER], labels[IS_MEMBER]), candidates(*table(model)), WHOLE)
    assert named(found.log_ratios) < 0.08 and found.misfit > 5


@pytest.mark.parametrize(
    ("model", "gap", "is_read"),
    [
        (lightgbm_regressor(objective="quantile", n_estimators=30), "objective quantile", True),
        (lightgbm_classifier(boosting_type="dart", n_estimators=30), "boosting", True),
        (xgboost_classifier(booster="dart"), "DART", False),
        (ensemble.BaggingClassifier(lightgbm_classifier(), 2), "how its trees were grown", False),
        (make_pipeline(ensemble.RandomTreesEmbedding(3), LogisticRegression()), "how its trees were grown", False),
    ],
)
def test_what_can_not_be_reproduced_is_a_gap_and_counts_still_serve(model, gap, is_read):
    found = attacked(model, decimals=1)
    assert gap in found.gaps[0] and found.is_read == is_read
    assert not is_read or named(found.log_ratios) > 0.3


def test_bounded_work_is_a_gap_only_if_much_is_left_out(monkeypatch):
    monkeypatch.setattr(attack, "_MOST_TERMS", 12 * 1800)
    assert not attacked(lightgbm_classifier()).gaps
    monkeypatch.setattr(attack, "_MOST_TERMS", 12 * 300)
    assert "largest leaves" in attacked(lightgbm_classifier()).gaps[0]


def test_a_model_without_trees_is_left_alone():
    assert attacked(LogisticRegression()) is None
    assert stripped(LogisticRegression().fit([[0], [1]], [0, 1])) is None


@pytest.mark.parametrize(
    ("model", "classes", "least"),
    [
        (ensemble.GradientBoostingClassifier(n_estimators=40, max_depth=5, random_state=0), 2, 0.5),
        (ensemble.GradientBoostingClassifier(n_estimators=15, max_depth=5, random_state=0), 3, 0.5),
        (ensemble.GradientBoostingRegressor(n_estimators=40, max_depth=5, random_state=0), 0, 0.5),
        (make_pipeline(StandardScaler(), ensemble.RandomForestClassifier(20, random_state=0)), 2, 0.3),
        (ensemble.RandomForestRegressor(10, random_state=0), 0, 0.9),
    ],
)
def test_trees_in_onnx_give_about_what_the_stripped_model_does(model, classes, least, tmp_path):
    inputs, labels = table(model, classes, decimals=1)
    inputs = inputs.astype(np.float32)
    model.fit(inputs[IS_MEMBER], labels[IS_MEMBER])
    loaded = onnx_models.load(to_onnx(model, inputs[:1]).SerializeToString(), str(tmp_path / "model.onnx"), Loading())
    examples = Examples([*map(str, range(RECORDS))], Numbers(inputs), labels, [])
    found = attack_file(loaded, candidates(examples, labels), WHOLE)
    own = named(attack_file(model, candidates(inputs, labels), FileAttack(strips_first=True)).log_ratios)
    assert is_stripped(loaded) and not found.gaps and found.misfit < 0.25
    assert named(found.log_ratios) > max(least, own - 0.15)


STRIPPABLE = CLASSIFIERS | {name: model for name, model in REGRESSORS.items() if "regress" in name}
STRIPPABLE |= {
    "forest": ensemble.RandomForestClassifier(20, oob_score=True, random_state=0),
    "bagging": ensemble.BaggingClassifier(random_state=0),
    "selected": make_pipeline(SelectFromModel(DecisionTreeClassifier(max_depth=3)), lightgbm_classifier()),
}


@pytest.mark.parametrize("name", STRIPPABLE)
def test_a_stripped_model_predicts_the_same_and_can_be_saved(name):
    model = clone(STRIPPABLE[name]).fit(*table(STRIPPABLE[name], classes=3))
    bare, file, (fresh, _) = stripped(model), io.BytesIO(), table(model, seed=2)
    joblib.dump(bare, file)
    file.seek(0)
    ask = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    for each in (bare, joblib.load(file)):
        np.testing.assert_array_equal(getattr(each, ask)(fresh), getattr(model, ask)(fresh))
    assert is_stripped(bare) and not is_stripped(model)


def test_a_stripped_forest_keeps_no_count_seed_or_out_of_bag_value():
    inputs, labels = table(STRIPPABLE["forest"])
    bare = stripped(clone(STRIPPABLE["forest"]).fit(inputs, labels, sample_weight=np.linspace(1, 2, RECORDS)))
    data = skops.io.dumps(bare)
    bare = skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    assert not any(isinstance(each, np.ndarray) and len(each) == RECORDS for each in vars(bare).values())
    for each in bare.estimators_:
        tree = each.tree_
        assert each.random_state is None and not tree.value[tree.children_left > 0].any()
        assert not (tree.n_node_samples.any() or tree.weighted_n_node_samples.any() or tree.impurity.any())


def test_stripped_boosters_keep_their_own_formats_and_settings():
    inputs, labels = table(CLASSIFIERS["XGBoost"])
    light, extreme = (clone(CLASSIFIERS[name]).fit(inputs, labels) for name in ("LightGBM", "XGBoost"))
    text = stripped(light.booster_).model_to_string()
    np.testing.assert_array_equal(lightgbm.Booster(model_str=text).predict(inputs), light.booster_.predict(inputs))
    assert str(inputs[:, 0].max())[:12] in light.booster_.model_to_string() and str(inputs[:, 0].max())[:12] not in text
    booster = xgboost.Booster(model_file=stripped(extreme.get_booster()).save_raw())
    np.testing.assert_array_equal(booster.inplace_predict(inputs), extreme.get_booster().inplace_predict(inputs))
    like = xgboost_settings.estimator_like(booster, 12).get_params()
    assert (like["learning_rate"], like["reg_alpha"], like["reg_lambda"]) == (0.2, 0.1, 2)

    booster.set_attr(training_settings=json.dumps({"callbacks": "x", "max_depth": 2}))
    assert xgboost_settings.estimator_like(booster, 12).get_params()["callbacks"] is None
    booster.set_attr(training_settings="[1")
    with pytest.raises(InputError, match="damaged"):
        xgboost_settings.estimator_like(booster, 12)


def test_propagation_names_the_members_that_repeated_equations_single_out():
    rng = np.random.default_rng(0)
    trees = [
        LeafSums(rng.integers(10, size=RECORDS), rng.normal(size=(RECORDS, 1)), np.zeros((10, 1))) for _ in range(36)
    ]
    equations = Equations.of([replace(each, totals_LK=each.over(IS_MEMBER)) for each in trees] * 3, 10**6)
    prior, noise_M = np.full(RECORDS, np.log(4)), np.zeros(len(equations.totals_M))
    assert named(leaf_propagation.propagate(equations, prior, noise_M)) > 0.9


@pytest.mark.parametrize(("leaf", "decimals"), [(1, 0), (20, None)])
def test_a_stripped_forest_shows_by_its_leaves_or_its_thresholds_that_it_is_of_other_records(leaf, decimals):
    forest, bare = (
        ensemble.RandomForestClassifier(20, min_samples_leaf=leaf, random_state=0),
        FileAttack(strips_first=True),
    )
    inputs, labels = table(forest, seed=1, decimals=decimals)
    of_others = clone(forest).fit(inputs[IS_MEMBER], labels[IS_MEMBER])
    own = attacked(forest, bare, decimals=decimals)
    assert (
        attack_file(of_others, candidates(*table(forest, decimals=decimals)), bare).misfit
        > own.misfit + MOST_EXTRA_MISFIT
    )
