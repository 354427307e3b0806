"""`check` with no test file, or with one that can't stand for the members. Held-out shadows then stand in."""

import numpy as np
import pytest
import skops.io
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import shadowgraph
from tests.checks.test_practice import FEATURES, boosting, table

ROWS = table(2400)
TRAIN, TEST = ROWS[:1600], ROWS[1600:]
# The same inputs and the same share of each label, but no model of the training records fits them.
LATER = TEST.assign(y=np.random.default_rng(0).permutation(TEST.y))
SOUND = LogisticRegression().fit(TRAIN[FEATURES], TRAIN.y)


@pytest.fixture(scope="module")
def check(local_ray, tmp_path_factory):
    usual = {"shadows": 10, "what_if": False, "max_tpr": 0.1, "release": "answers"}
    usual["store"] = tmp_path_factory.mktemp("store")
    return lambda model, train, test=None, **more: shadowgraph.check(model, train, test, "y", **usual | more)


def tpr(leakage):
    return next(each["attainable"]["value"] for each in leakage["tpr_at_fpr"] if each["fpr"] == 0.01)


def test_a_leak_crosses_with_no_test_file_and_its_groups_and_classes_are_judged(check):
    train = TRAIN.assign(side=np.where(TRAIN.x7 > 0, "left", "right"))
    done = check(boosting(train, 40, 31), train, group="side")
    found = done.summary
    assert (found["gate"]["outcome"], found["basis"]) == ("crossed", "held_out_shadows")
    assert (found["stand_ins"]["cause"], found["stand_ins"]["is_faithful"]) == ("no_test_records", True)
    readings = tpr(found["stand_ins"]["on_target"]), tpr(found["shadows_leak"])
    assert found["headline"]["tpr"]["value"] == max(readings)
    assert readings[0] == pytest.approx(found["flagged"] / 1600, abs=0.01)
    assert {each["name"] for each in found["class_exposure"]} == {"ill", "well"}
    assert sum(each["members"] for each in found["by_group"] if each["column"] == "side") == 1600
    assert "There are no test records" in done.report
    assert done.table["id"][0].as_py() == "train/0"


def test_a_shifted_test_file_is_no_leak_but_gets_scores_and_gives_the_test_score(check):
    done = check(SOUND, TRAIN, LATER)
    found, scores = done.summary, done.table.to_pandas()
    assert (found["gate"]["outcome"], found["stand_ins"]["cause"]) == ("passed", "shift")
    assert found["attacks"]["loss"]["auc"]["high"] < 0.55
    assert found["quality"]["non_members"] == pytest.approx(SOUND.score(LATER[FEATURES], LATER.y))
    assert (len(scores), found["records"], found["scored_apart"]) == (2400, 1600, 800)
    assert scores[["score", "score_loss", "flagged", "risk"]].notna().all(axis=None)


def test_a_wrong_recipe_passes_nothing(check):
    found = check(boosting(TRAIN, 40, 31), TRAIN, LATER, recipe=LogisticRegression()).summary
    assert (found["gate"]["outcome"], found["stand_ins"]["is_faithful"]) == ("undecided", False)
    assert "replicas don't show" in found["gate"]["reason"]


@pytest.mark.slow
def test_a_leaky_recipe_is_not_held_against_a_sound_model_but_a_leak_that_both_show_crosses(check):
    recipe = DecisionTreeClassifier(min_samples_leaf=2)
    assert check(SOUND, TRAIN, recipe=recipe, max_auc=0.6).summary["gate"]["outcome"] == "undecided"
    found = check(DecisionTreeClassifier().fit(TRAIN[FEATURES], TRAIN.y), TRAIN, recipe=recipe, max_auc=0.6).summary
    assert (found["gate"]["outcome"], found["stand_ins"]["is_faithful"]) == ("crossed", False)


@pytest.mark.slow
def test_people_are_folded_whole_or_nothing_passes(check):
    rows = table(700).rename_axis("patient_id").reset_index()
    rows = rows.loc[rows.index.repeat(3)].sample(frac=1, random_state=0)
    rows[FEATURES] += 0.05 * np.random.default_rng(0).normal(size=(len(rows), len(FEATURES)))
    train, test = rows[:1700], rows[1700:]
    model, ceiling = LogisticRegression().fit(train[FEATURES], train.y), {"max_tpr": 0.3}
    unnamed = check(model, train, **ceiling).summary
    assert (unnamed["gate"]["outcome"], unnamed["people_in_both"]) == ("undecided", "patient_id")
    assert unnamed["near_copies"]["low"] > 0.15
    named = check(model, train, test, person="patient_id", **ceiling).summary
    assert (named["gate"]["outcome"], named["stand_ins"]["cause"]) == ("passed", "same_people")
    assert (named["people"], named["straddling_share"]) == (train.patient_id.nunique(), 0)


@pytest.mark.slow
def test_validation_records_are_in_no_figure(check):
    found = check(SOUND, TRAIN, TEST[:600], validation=TEST[600:], shadows=4).summary
    assert (found["basis"], found["scored_apart"], found["attacks"]["loss"]["non_members"]) == (
        "true_membership",
        200,
        600,
    )
    assert found["replication"]["distance"] < 0.005


@pytest.mark.slow
def test_the_command_needs_no_test_file_and_tells_a_failed_check_once(local_ray, cli):
    skops.io.dump(LogisticRegression().fit(TRAIN[FEATURES][:300], TRAIN.y[:300]), "model.skops")
    TRAIN.to_csv("train.csv", index=False)
    options = "--label", "y", "--shadows", 8, "--no-what-if", "--max-tpr", 0.1, "--out", "out"
    done = cli("check", "model.skops", "--train", "train.csv", *options)
    assert done.code == 1
    assert (done.out + done.err).count("replicas don't show") == 1
