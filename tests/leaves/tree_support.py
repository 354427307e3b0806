"""Small tables, and tree models of every kind that has a reader."""

from functools import partial

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, tree
from sklearn.base import is_regressor
from xgboost import XGBClassifier, XGBRegressor

from shadowgraph.metrics.roc import Roc
from shadowgraph.models.leaves.reading import Candidates

RECORDS, MEMBERS = 750, 600
IS_MEMBER = np.random.default_rng(5).permutation(RECORDS) < MEMBERS

lightgbm_classifier = partial(LGBMClassifier, n_estimators=12, min_child_samples=8, verbose=-1, n_jobs=1)
lightgbm_regressor = partial(LGBMRegressor, n_estimators=12, min_child_samples=8, verbose=-1, n_jobs=1)
xgboost_classifier = partial(XGBClassifier, n_estimators=12, n_jobs=1)
xgboost_regressor = partial(XGBRegressor, n_estimators=12, n_jobs=1)

# Their trees see every member, so their sums are exact.
CLASSIFIERS = {
    "LightGBM": lightgbm_classifier(reg_alpha=0.1, reg_lambda=2),
    "XGBoost": xgboost_classifier(learning_rate=0.2, reg_alpha=0.1, reg_lambda=2),
    "tree": tree.DecisionTreeClassifier(min_samples_leaf=5, random_state=0),
    "extra trees": ensemble.ExtraTreesClassifier(8, min_samples_leaf=5, random_state=0),
    "gradient boosting": ensemble.GradientBoostingClassifier(n_estimators=8, random_state=0),
    "histogram boosting": ensemble.HistGradientBoostingClassifier(max_iter=8, l2_regularization=1),
    "AdaBoost": ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=3), n_estimators=8, random_state=0),
}
REGRESSORS = {
    "LightGBM regressor": lightgbm_regressor(),
    **{f"LightGBM {name}": lightgbm_regressor(objective=name) for name in ("poisson", "gamma", "tweedie", "huber")},
    "XGBoost regressor": xgboost_regressor(),
    **{f"XGBoost {name}": xgboost_regressor(objective=f"reg:{name}") for name in ("gamma", "tweedie")},
    "regression tree": tree.DecisionTreeRegressor(min_samples_leaf=5, random_state=0),
    "gradient regressor": ensemble.GradientBoostingRegressor(n_estimators=8, random_state=0),
    "histogram regressor": ensemble.HistGradientBoostingRegressor(max_iter=8),
    "histogram poisson": ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=8),
}


def table(model, classes=2, seed=0, decimals=None):
    """Inputs and labels. With `decimals`, many records share each value, so that thresholds name no one."""
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(RECORDS, 5))
    signal = inputs[:, 0] + inputs[:, 1] * inputs[:, 2] + rng.normal(size=RECORDS)
    labels = np.exp(signal / 3) if is_regressor(model) else np.digitize(signal, np.linspace(0.3, 1.5, classes - 1))
    return inputs if decimals is None else inputs.round(decimals), labels


def candidates(inputs, labels, weights=None):
    return Candidates(inputs, labels, np.ones(len(labels)) if weights is None else weights, MEMBERS / RECORDS)


def named(scores, fpr=0.02):
    return Roc.of(scores, IS_MEMBER).tpr_splitting_ties(fpr)
