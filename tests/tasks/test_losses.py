"""Models that have only a loss for each record."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity

import shadowgraph
from shadowgraph import LossRecipe
from shadowgraph.audits.preparation import InMemory, read_reference
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.models.trained.loading import from_object
from shadowgraph.models.training import TrainingSettings, load_recipe
from shadowgraph.provenance.source import LiveRecipe

RECORDS = 400
RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.normal(size=(RECORDS, 4)), columns=["Age", "b", "c", "d"])
RECIPE = """
from sklearn.mixture import GaussianMixture
from shadowgraph import LossRecipe

recipe = LossRecipe(
    train=lambda records, seed: GaussianMixture(12, random_state=seed).fit(records),
    loss=lambda model, records: -model.score_samples(records),
)
"""


def table_of(members):
    losses = -KernelDensity(bandwidth=0.7).fit(ROWS[members]).score_samples(ROWS)
    return pd.DataFrame({"id": ROWS.index, "loss": losses, "member": members})


def half():
    return RNG.permutation(RECORDS) < RECORDS // 2


def test_a_table_is_known_by_its_loss_column(tmp_path):
    (tmp_path / "shadows").mkdir()
    for number, members in enumerate(each for first in (half(), half()) for each in (first, ~first)):
        table_of(members).to_csv(tmp_path / f"shadows/{number}.csv", index=False)
    table_of(half()).to_csv(tmp_path / "target.csv", index=False)
    result = shadowgraph.score(tmp_path / "target.csv", tmp_path / "shadows", max_auc=0.6)
    summary = result.summary
    assert (summary["task"], summary["gate"]["outcome"], summary["control"]) == ("losses", "crossed", None)
    assert summary["headline"]["auc"]["value"] > summary["attacks"]["loss"]["auc"]["value"] + 0.1
    assert result.table["label"].null_count == RECORDS


def test_a_loss_beside_predictions_is_only_a_column():
    labels = RNG.integers(0, 2, RECORDS)
    table = table_of(half()).assign(label=labels, prediction=0.2 + 0.5 * labels + 0.1 * RNG.random(RECORDS))
    assert shadowgraph.score(table).summary["task"] == "classification"


@pytest.mark.parametrize(("loss", "cause"), [(1.0, "same loss"), (np.r_[np.arange(RECORDS - 1), np.inf], "row 400")])
def test_losses_that_say_nothing_are_refused(loss, cause):
    with pytest.raises(shadowgraph.InputError, match=cause):
        shadowgraph.score(table_of(half()).assign(loss=loss))


def test_a_score_that_is_higher_for_members_does_not_pass_for_a_loss():
    table = table_of(half())
    assert shadowgraph.score(table.assign(loss=-table.loss), max_auc=0.6).summary["gate"]["outcome"] != "passed"


@pytest.mark.parametrize("rows", [ROWS, ROWS.assign(town=RNG.choice(["north", "south"], RECORDS))])
def test_the_functions_get_every_column_by_its_name(rows, store):
    seen = []
    model = from_object(object(), recipe=LossRecipe(None, lambda _, records: seen.append(records) or records.Age))
    rows = rows.assign(key=[f"{row:03}" for row in range(RECORDS)])
    given = InMemory(rows[:200], rows[200:])
    model.predict(read_reference(store, ReferenceSettings(dataset="-", id="key"), model, given).load().examples)
    pd.testing.assert_frame_equal(seen[-1], rows.drop(columns="key"), check_dtype=False, check_exact=True)
    with pytest.raises(shadowgraph.InputError, match="has no labels"):
        read_reference(store, ReferenceSettings(dataset="-", label="b"), model, given)


def test_a_model_that_cannot_be_asked_is_told_of_the_recipe():
    with pytest.raises(shadowgraph.InputError, match="LossRecipe"):
        from_object(KernelDensity().fit(ROWS))


def fit_mixture(records, seed):
    return GaussianMixture(random_state=seed).fit(records)


def test_the_libraries_that_the_functions_name_are_in_the_key():
    recipe = LossRecipe(lambda records, seed: fit_mixture(records, seed), lambda model, records: np.zeros(3))
    assert {"sklearn", "numpy"} <= load_recipe(LiveRecipe(recipe), TrainingSettings(recipe="given")).libraries()


@pytest.mark.slow
def test_a_recipes_file_trains_shadows_and_replicas_that_are_reused(local_ray, tmp_path):
    (tmp_path / "mixture.py").write_text(RECIPE)
    train, test, model = ROWS[:200], ROWS[200:], tmp_path / "mixture.joblib"
    joblib.dump(GaussianMixture(12, random_state=7).fit(train), model)
    options = {"recipe": f"{tmp_path}/mixture.py:recipe", "shadows": 8, "store": tmp_path / "store"}
    first, second = (shadowgraph.check(model, train, test, trust_pickle=True, **options).summary for _ in range(2))
    assert (first["shadows_trained"], second["shadows_trained"]) == (8, 0)
    assert first["replication"]
    assert first["verdict"]["level"] in ("leak", "serious")
