"""Each of scikit-learn's classifiers and regressors, against a truth that owes nothing to the search."""

import inspect
import pickle
import warnings

import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC, SVR
from sklearn.utils import all_estimators, get_tags

from tests.files.support import QUANTITIES, customers, encoded, inspected

MEMBERS = 200
FRAME, CLASSES, AMOUNTS = customers(MEMBERS + 100)
SMALL = {"n_estimators": 3, "max_iter": 30, "cv": 2, "max_subpopulation": 50, "hidden_layer_sizes": (12,), "Cs": 2}
SPECIAL = {
    "RadiusNeighborsClassifier": {"radius": 1e6},
    "RadiusNeighborsRegressor": {"radius": 1e6},
    "QuadraticDiscriminantAnalysis": {"reg_param": 0.1},
    "OrthogonalMatchingPursuitCV": {"max_iter": None},
    "RANSACRegressor": {"min_samples": 0.5},
    **{name: {"n_components": 1} for name in ("CCA", "PLSCanonical")},
}
# These keep each record's projection, which is no copy of its row.
KEEP_SCORES = {"CCA", "PLSCanonical", "PLSRegression"}
# Whatever it wraps, it keeps every label.
KEEP_LABELS = {"SelfTrainingClassifier"}
INNER = {
    "classifier": {"linear": LogisticRegression, "neighbours": KNeighborsClassifier, "kernel": SVC},
    "regressor": {"linear": LinearRegression, "neighbours": KNeighborsRegressor, "kernel": SVR},
}


def cases():
    for kind, inner in INNER.items():
        for name, cls in all_estimators(kind):
            parameters = inspect.signature(cls).parameters
            wraps = next((each for each in ("estimators", "estimator", "regressor") if each in parameters), None)
            settings = {key: value for key, value in SMALL.items() if key in parameters} | SPECIAL.get(name, {})
            if wraps is None or (parameters[wraps].default is None and name != "SelfTrainingClassifier"):
                yield pytest.param(cls, settings, id=name)
            for title, learner in inner.items() if wraps else ():
                # Boosting weighs its records, which neighbours can't take.
                if not (name == "AdaBoostClassifier" and title == "neighbours"):
                    part = [("only", learner())] if wraps == "estimators" else learner()
                    yield pytest.param(cls, settings | {wraps: part}, id=f"{name} of {title}")


def rows_in_its_bytes(model, rows):
    """How many of these rows stand in its pickle: whole, or for a matrix that is kept by columns, value by value."""
    data = pickle.dumps(model)
    own = [[each for each in row if (rows == each).sum() == 1] for row in rows]
    return sum(len(row) > 1 and all(np.float64(each).tobytes() in data for each in row) for row in own)


@pytest.mark.parametrize("in_a_pipeline", [False, True], ids=["bare", "in a pipeline"])
@pytest.mark.parametrize(("cls", "settings"), list(cases()))
def test_each_that_stores_rows_is_found_and_no_other_is_accused(cls, settings, in_a_pipeline):
    learner, name = cls(**settings), cls.__name__
    learner.set_params(**{key: 0 for key in learner.get_params() if key.endswith("random_state")})
    labels = CLASSES if is_classifier(learner) else AMOUNTS
    if not get_tags(learner).target_tags.single_output or name.startswith(("MultiTask", "MultiOutput")):
        labels = np.column_stack([labels, labels[::-1]])
    records = FRAME if in_a_pipeline else FRAME[QUANTITIES].to_numpy()
    model = encoded(learner) if in_a_pipeline else learner
    if name == "IsotonicRegression":
        model, records = (model, None) if in_a_pipeline else (model, records[:, 1:2])
    if name.endswith("NB") and in_a_pipeline:  # Most take no negative number.
        model.set_params(columntransformer__standardscaler__with_mean=False)
    if records is None:
        pytest.skip("It takes a single column.")
    with warnings.catch_warnings(action="ignore"):
        model.fit(records[:MEMBERS], labels[:MEMBERS])

    seen = model[0].transform(records[:MEMBERS]) if in_a_pipeline else records[:MEMBERS]
    stored = rows_in_its_bytes(model, seen)
    found = inspected(model, records, labels, MEMBERS, shuffled=in_a_pipeline)
    assert not found.unread
    assert any(each.what == "rows" for each in found.stored) == bool(stored), found
    assert bool(found.stored) == bool(stored or name in KEEP_SCORES | KEEP_LABELS), found
    assert found.people >= stored and not found.non_members
