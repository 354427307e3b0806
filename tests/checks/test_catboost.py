"""What is particular to CatBoost: its general model, its settings, and the hashes in its file."""

from pathlib import Path

import catboost
import numpy as np
import pandas as pd
import pytest

from shadowgraph import InputError
from shadowgraph.data.examples import Examples
from shadowgraph.files import inspect_file
from shadowgraph.inputs import Frame
from shadowgraph.models.estimator_settings import changed, tunable, weighing_by_value
from shadowgraph.models.trained.loading import from_location, from_object
from shadowgraph.models.trained.model import Loading

RNG = np.random.default_rng(0)
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
ACCOUNT = np.arange(1600) // 4  # Each has four rows, and all of one class.
LABELS = RNG.integers(0, 2, 400)[ACCOUNT]
ROWS = pd.DataFrame(
    {
        "x": LABELS + RNG.normal(size=1600),
        "town": RNG.choice(list("abcdef"), 1600),
        "account": [f"K{each:05}" for each in ACCOUNT],
        "note": [
            f"{'late' if label else 'paid'} on card 41{7919 * each:010}"
            for each, label in zip(ACCOUNT, LABELS, strict=True)
        ],
    }
)
MEMBERS = ACCOUNT < 320


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fitted(columns, labels=LABELS, **more):
    kinds = {"cat_features": {"town", "account"}, "text_features": {"note"}}
    named = {kind: [name for name in columns if name in names] or None for kind, names in kinds.items()}
    return catboost.CatBoostClassifier(8, **QUIET, **more).fit(ROWS[columns][MEMBERS], labels[MEMBERS], **named)


def test_what_train_returns_is_read_as_a_classifier():
    pool = catboost.Pool(ROWS[["x"]], LABELS)
    general = catboost.train(pool, {"loss_function": "Logloss", "iterations": 3, **QUIET})
    ours = from_object(general).estimator.predict_proba(ROWS[["x"]])
    np.testing.assert_allclose(ours, general.predict(pool, prediction_type="Probability"))


def test_a_ranker_and_a_damaged_file_are_refused():
    with pytest.raises(InputError, match="ranker"):
        from_object(catboost.CatBoostRanker(2, **QUIET).fit(ROWS[["x"]], LABELS, group_id=ACCOUNT // 10))
    fitted(["x"]).save_model("model.cbm")
    whole = Path("model.cbm").read_bytes()
    for data, fault in ((whole[: len(whole) // 2], "can't be loaded"), (b"{}", "CatBoost's own format")):
        Path("model.cbm").write_bytes(data)
        with pytest.raises(InputError, match=fault):
            from_location("model.cbm", Loading())


@pytest.mark.parametrize("given", [{}, {"depth": 5, "l2_leaf_reg": 2}, {"max_depth": 5, "reg_lambda": 2}])
def test_a_sweep_can_change_what_it_was_not_given_by_either_name(given):
    recipe = from_object(fitted(["x", "town"], **given)).own_recipe().recipe
    assert {"n_estimators", "max_depth", "reg_lambda"} <= {
        name for each in tunable(recipe).worth_trying() for name in each
    }
    new = changed(recipe, {"max_depth": 2, "l2_leaf_reg": 30, "iterations": 3}).fit(ROWS[["x", "town"]], LABELS)
    used = new.estimator_.get_all_params()
    assert (used["depth"], used["l2_leaf_reg"], used["iterations"]) == (2, 30, 3)
    assert not list(Path().iterdir())
    assert tunable(recipe).as_the_user_has_it("max_depth") == ("depth" if "depth" in given else "max_depth")


def test_a_refit_on_the_users_labels_keeps_each_classs_weight():
    names = np.array(["yes", "no"])[LABELS]
    model = fitted(["x"], names, class_weights={"yes": 9, "no": 1})
    recipe = weighing_by_value(from_object(model).own_recipe().recipe, [model.classes_])
    new = recipe.fit(ROWS[["x"]][MEMBERS], names[MEMBERS])
    assert list(new.classes_) == list(model.classes_)
    np.testing.assert_allclose(new.predict_proba(ROWS[["x"]]), model.predict_proba(ROWS[["x"]]), atol=1e-6)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (["x", "town"], []),
        (["x", "account"], [("values", "account", 4 * 320)]),
        (["x", "note"], [("words", "note", 320)]),
    ],
)
def test_the_search_finds_the_members_values_behind_their_hashes(columns, expected):
    model = fitted(columns)
    rows = np.arange(0, 1600, 4 if "note" in columns else 1)  # A word is one person's only if one record has it.
    examples = Examples(list(map(str, ROWS.index)), Frame(ROWS[columns]), LABELS, ["0", "1"], columns)
    found = inspect_file(from_object(model).contents(), examples.take(rows), MEMBERS[rows])
    assert [(each.what, each.column, each.people) for each in found.stored] == expected
    assert found.has_trees and not found.unread and not found.non_members
