"""A file whose trees are damaged is refused before any compiled code follows their nodes."""

import json
import re

import lightgbm
import pytest
import skops.io
import xgboost
from sklearn import ensemble
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree._criterion import MSE

from shadowgraph import InputError
from shadowgraph.models.trained.loading import _is_a_model_class, from_location
from shadowgraph.models.trained.model import Loading
from tests.models.support import LABELS, ROWS


def fitted(model):
    return model.fit(ROWS.to_numpy(), LABELS["two"])


def forest(field, value):
    model = fitted(make_pipeline(ensemble.RandomForestClassifier(2, max_depth=2)))
    getattr(model[0].estimators_[1].tree_, field)[0] = value
    return model


def boosting_with_a_wider_tree():
    model = fitted(ensemble.GradientBoostingClassifier(n_estimators=2))
    model.estimators_[1, 0].fit(ROWS.assign(more=LABELS["amount"]).to_numpy(), LABELS["amount"])
    return model


def histograms(field, value):
    model = fitted(ensemble.HistGradientBoostingClassifier(max_iter=2))
    model._predictors[1][0].nodes[field][0] = value
    return model


def neighbours(algorithm, change):
    model = fitted(KNeighborsClassifier(algorithm=algorithm))
    change(*model._tree.get_arrays()[1:3])
    return model


DAMAGED = {
    "a child beyond the end": (lambda: forest("children_left", 99), "a node"),
    "a child before the start": (lambda: forest("children_right", -1), "a node"),
    "a loop": (lambda: forest("children_right", 0), "a loop"),
    "a feature": (lambda: forest("feature", 5), "a feature"),
    "a tree of more features than its ensemble": (boosting_with_a_wider_tree, "another number of features"),
    "a histogram's child": (lambda: histograms("left", 999), "a node"),
    "a histogram's feature": (lambda: histograms("feature_idx", -3), "a feature"),
    "a histogram's categories": (lambda: histograms("is_categorical", 1), "a category"),
    "a k-d tree's record": (lambda: neighbours("kd_tree", lambda order, _: order.fill(500)), "a record"),
    "a ball tree's leaf": (lambda: neighbours("ball_tree", lambda _, nodes: nodes["is_leaf"].fill(0)), "a node"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_skops_file(name, tmp_path):
    make, fault = DAMAGED[name]
    skops.io.dump(make(), path := tmp_path / "model.skops")
    with pytest.raises(InputError, match=f"one of its trees .*{fault}"):
        from_location(str(path), Loading())


def test_a_compiled_class_that_is_not_checked_needs_trust():
    assert not _is_a_model_class(f"{MSE.__module__}.MSE")


def test_an_xgboost_file(tmp_path):
    saved = json.loads(fitted(xgboost.XGBClassifier(n_estimators=2)).get_booster().save_raw("json"))
    saved["learner"]["gradient_booster"]["model"]["trees"][1]["split_indices"][0] = 5
    (path := tmp_path / "model.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match="a feature that does not exist"):
        from_location(str(path), Loading())


@pytest.mark.parametrize("name", ["model.txt", "model.skops"])
def test_a_lightgbm_model(name, tmp_path, monkeypatch):
    model = fitted(lightgbm.LGBMClassifier(n_estimators=2, num_leaves=4, verbose=-1))
    damaged = re.sub(r"\nsplit_feature=\d", "\nsplit_feature=5", model.booster_.model_to_string())
    monkeypatch.setattr(lightgbm.Booster, "model_to_string", lambda *_, **__: damaged)
    (tmp_path / "model.txt").write_text(damaged)
    skops.io.dump(model, tmp_path / "model.skops")
    with pytest.raises(InputError, match="a feature that does not exist"):
        from_location(str(tmp_path / name), Loading())
