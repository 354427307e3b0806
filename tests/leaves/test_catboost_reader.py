import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor

from shadowgraph.attacks.leaf_sums import Equations
from shadowgraph.models.jobs import FileAttack
from shadowgraph.models.leaves import catboost_reader
from shadowgraph.models.leaves.attack import attack_file
from shadowgraph.models.trained.clones import clone_recipe
from tests.leaves.test_readers import OTHERS, WEIGHTS, assert_exact, errors
from tests.leaves.tree_support import IS_MEMBER, RECORDS, candidates, named, table

QUIET = {"iterations": 12, "depth": 4, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
RNG = np.random.default_rng(3)


def fitted(classes, change=None, weights=None, **settings):
    model = (CatBoostClassifier if classes else CatBoostRegressor)(**QUIET | settings)
    inputs, labels = table(model, classes)
    inputs = change(inputs, labels) if change else inputs
    model.fit(inputs[IS_MEMBER], labels[IS_MEMBER], sample_weight=None if weights is None else weights[IS_MEMBER])
    return model, candidates(inputs, labels, weights)


def with_categories(inputs, labels):
    kinds = {"many": (10 * inputs[:, 1]).astype(int), "few": np.digitize(inputs[:, 2], [-1, 0, 1]).astype(str)}
    gaps = np.where(inputs[:, 3] > 1, np.nan, inputs[:, 0])
    return pd.DataFrame({"x": gaps, **kinds, "two": np.where(inputs[:, 0] > 0.5, "é", "b")})


CATEGORIES = {"change": with_categories, "cat_features": ["many", "few", "two"], "max_ctr_complexity": 3}


@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise", "Lossguide"])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_of_numbers_only_rounding_is_left_at_the_true_membership(classes, policy):
    assert_exact(*fitted(classes, grow_policy=policy))


@pytest.mark.parametrize(
    ("classes", "more"),
    [
        *((classes, CATEGORIES) for classes in (0, 2, 3)),
        (2, CATEGORIES | {"nan_mode": "Max", "auto_class_weights": "Balanced"}),
        (2, {"weights": WEIGHTS, "scale_pos_weight": 3}),
        (2, CATEGORIES | {"weights": WEIGHTS}),
        (2, {"leaf_estimation_iterations": 10}),
    ],
)
def test_counts_are_exact_and_the_values_are_within_their_stated_noise(classes, more):
    model, listed = fitted(classes, **more)
    reading = catboost_reader.read(model, listed)
    sums = list(reading.sums)
    exact, rough = (Equations.of([each for each in sums if bool(each.spread) == side], 10**7) for side in (False, True))
    assert not reading.gap
    assert errors(exact, IS_MEMBER).max() < 1e-6 < 0.005 < np.mean(errors(exact, OTHERS))
    assert np.mean(errors(rough, IS_MEMBER) / rough.sampling_M) < 1.5  # Noise of just that size gives 1.


def test_a_clones_file_names_its_members():
    model, listed = fitted(2, **CATEGORIES, iterations=60, depth=6)
    shadow = clone_recipe(model).recipe.fit(listed.inputs[IS_MEMBER], listed.labels[IS_MEMBER])
    found = attack_file(shadow, listed, FileAttack())
    assert found.is_read and not found.gaps and found.misfit < 1
    assert named(found.log_ratios) > 0.2


def test_what_is_not_reproduced_is_a_gap_and_the_counts_still_hold():
    def with_text(inputs, labels):
        words = [f"{'up' if each > 0 else 'down'} w{RNG.integers(9)}" for each in inputs[:, 1]]
        return with_categories(inputs, labels).assign(note=words, y=RNG.normal(size=RECORDS))

    cases = {
        "texts": (2, CATEGORIES | {"change": with_text, "text_features": ["note"]}),
        "MAE": (0, {"loss_function": "MAE"}),
        "uneven": (2, CATEGORIES | {"grow_policy": "Depthwise"}),
    }
    for gap, (classes, more) in cases.items():
        reading = catboost_reader.read(*fitted(classes, **more))
        assert gap in reading.gap
        assert errors(Equations.of([each for each in reading.sums if not each.spread], 10**7), IS_MEMBER).max() < 1e-6
