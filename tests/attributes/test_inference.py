"""Attribute inference from end to end, and what its gate needs for a pass."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import shadowgraph
from shadowgraph.attributes.columns import SensitiveColumn
from shadowgraph.attributes.guessing import guess
from shadowgraph.attributes.measuring import measure
from shadowgraph.attributes.questions import Questions
from shadowgraph.data.outputs import predictions
from shadowgraph.data.references.reference import HashedExamples
from shadowgraph.errors import InputError
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.records import Membership
from shadowgraph.verdict.attribute_ceiling import judge_attribute
from shadowgraph.verdict.summary import RunSummary
from tests.attributes.test_columns import records
from tests.checks.support import FEATURES, people, pipeline, write_files
from tests.support import World, read_summary

QUICKLY = {"shadows": 4, "what_if": False, "release": "answers"}


def against_made_up_models(values, leak, person=None, has_others=True):
    """Each model is surer by `leak` of a member's true value, and otherwise gives noise."""
    rng, count = np.random.default_rng(0), len(values)
    owner = np.arange(count) if person is None else person
    known = rng.normal(size=count)[owner]  # It says whose a row is, and nothing of the value.
    given = records({"secret": values, "known": known}, None if person is None else person.astype(str).astype(object))
    member, hashed = (rng.random(count) < 0.7)[owner], HashedExamples(given, [], [*map(str.encode, given.ids)])
    asked = Questions.draw(SensitiveColumn.find("secret", given), hashed, Membership(member, np.ones(count, bool)))
    is_true = asked.column.value[asked.rows, None] == np.arange(len(asked.column.donors_K))

    def answers(inside):
        confidence = rng.normal(size=is_true.shape) + leak * is_true * inside[:, None]
        return np.stack([confidence, 1 / (1 + np.exp(-confidence)), confidence], axis=2)

    halves = (rng.random((2, count)) < 0.5)[:, owner[asked.rows]]
    inside, member = np.r_[halves, ~halves], member[asked.rows]
    guesses = guess(asked, given, answers(member), np.stack([answers(each) for each in inside]), inside)
    return measure(asked, guesses, member, has_others)


@pytest.fixture(scope="module")
def no_leak():
    """People have three rows, and one value."""
    person = np.arange(1500) // 3
    return against_made_up_models(np.random.default_rng(1).integers(0, 4, 500)[person], 0, person)


def test_the_attacker_never_gets_a_value_back_from_its_record_or_its_persons_other_rows(no_leak):
    assert no_leak.members_asked + no_leak.others_asked == 500
    assert all(each.low < 0.25 < each.high for each in (no_leak.members, no_leak.without_model, no_leak.others))
    assert no_leak.gain.low < 0 < no_leak.gain.high


def test_a_rare_value_that_is_given_away_is_not_lost_among_the_common_one():
    found = against_made_up_models(np.arange(2500) % 33 == 0, 4, has_others=False)
    assert found.gain.high < 0.05 < 0.3 < found.even_gain.low
    assert (found.others_are_stand_ins, found.others_asked) == (True, 2500)
    assert found.others.value < found.members.value


@pytest.fixture(scope="module")
def sound_run():
    world = World(3000, leak=0)
    members, shadows = world.half(), [predictions.to_table(*each) for each in world.shadows(4)]
    target = predictions.to_table(world.model(members), members)
    return RunSummary.from_dict(shadowgraph.score(target, shadows, what_if=False, summary_only=True).summary)


SMALL, NEAR, OVER = Estimate(0, -0.01, 0.01), Estimate(0.04, 0.02, 0.06), Estimate(0.1, 0.08, 0.12)


@pytest.mark.parametrize(
    ("of_leak", "of_run", "outcome", "said"),
    [
        ({}, {}, "passed", "under the ceiling of 5.0 points"),
        ({"gain": OVER}, {"shadows": 2}, "crossed", "10.0 points"),
        ({"even_gain": OVER}, {}, "crossed", "each value counted equally"),
        ({"gain_by_confidence": OVER}, {}, "crossed", "by its confidence alone"),
        ({"gain": NEAR}, {}, "undecided", "may be over"),
        ({"gain_in_shadows": OVER}, {}, "undecided", "the shadows' own"),
        ({"untried": 0.1}, {}, "undecided", "too rare to be tried"),
        ({"is_given_away": True}, {}, "undecided", "no gain could show"),
        ({"members_asked": 100}, {}, "undecided", "only 100 members"),
        ({}, {"shadows": 2}, "undecided", "only 2 shadows"),
        ({}, {"separation": SMALL}, "undecided", "as much as the shadows do"),
    ],
)
def test_a_pass_needs_an_attack_that_could_have_failed_it(no_leak, sound_run, of_leak, of_run, outcome, said):
    gains = dict.fromkeys(("gain", "even_gain", "gain_by_confidence", "gain_in_shadows"), SMALL)
    judged = judge_attribute(0.05, replace(no_leak, **gains | of_leak), replace(sound_run, **of_run))
    assert (judged.outcome, said in judged.reason) == (outcome, True), judged.reason


def with_a_secret(count):
    """It has no bearing on the label, so only memory can give it away."""
    rng = np.random.default_rng(2)
    values = np.array(["ash", "birch", "cedar", "<b>elm", None], dtype=object)
    return [each.assign(secret=rng.choice(values, len(each))) for each in people(count)]


def test_a_forest_crosses_the_gate_and_no_value_is_shown(cli, local_ray):
    name = "<i>job</i>"
    train, test = (
        each.rename(columns={"secret": name})[["Age", "hours", name, "band"]] for each in with_a_secret(1200)
    )
    encoder = make_column_transformer((OneHotEncoder(), [name]), remainder="passthrough")
    forest = make_pipeline(encoder, RandomForestClassifier(20, random_state=0))
    skops.io.dump(forest.fit(train.drop(columns="band"), train.band), "model.skops")
    options = "--label", "band", "--out", "out", "--shadows", 4, "--no-what-if", "--summary-only"
    command = "check", "model.skops", *write_files(train, test), *options

    refused = cli(*command, "--sensitive", "band")
    assert (refused.code, "none of the model's features" in refused.err) == (2, True)
    assert not Path("shadowgraph-store/shadows").exists()

    done = cli(*command, "--sensitive", name, "--max-attribute-gain", 0.02)
    assert (done.code, "The model's gain on" in done.err) == (3, True), done.err
    (found,) = read_summary("out")["attributes"]
    assert (found["column"], found["answers"], found["members_asked"], found["others_asked"]) == (name, 5, 900, 300)
    assert max(found["others"]["high"], found["without_model"]["high"]) < found["members"]["low"]
    assert found["without_model"]["low"] < 0.2 < found["without_model"]["high"]
    page, *texts = (Path("out", each).read_text() for each in ("report.html", "summary.md", "summary.json"))
    assert ("Guessing a sensitive column" in page, name in page, f"` '{name}' `" in texts[0]) == (True, False, True)
    assert not any("birch" in each for each in (page, *texts, done.out, done.err))


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"target": {"predictions": "answers.parquet"}}, "Give the model itself"),
        ({"shadows": {"count": 0}}, "needs some"),
        ({"shadows": {"pool": "others.csv"}}, "no pool"),
        ({"score": {}, "gate": {"max_attribute_gain": 0.1}}, "needs a column"),
    ],
)
def test_a_config_that_cannot_infer_anything_is_refused(changes, said):
    config = {"reference": {"dataset": "absent.csv"}, "target": {"model": "absent.skops"}, "shadows": {}}
    with pytest.raises(InputError, match=said):
        shadowgraph.audit(config | {"score": {"sensitive": ["job"]}} | changes)


def as_flags(table):
    return pd.get_dummies(table[[*FEATURES, "secret"]].fillna({"hours": 40}), dtype=float).astype(np.float32)


def lightgbm_of_three_classes(train, test, folder):
    from lightgbm import LGBMClassifier

    kinds = {"job": "category", "secret": "category"}
    sides = [(each[[*FEATURES, "secret"]].astype(kinds), np.digitize(each.pay, [7500, 9500])) for each in (train, test)]
    return LGBMClassifier(min_child_samples=5, verbose=-1).fit(*sides[0]), *sides, {"sensitive": "secret"}


def onnx_of_flags(train, test, folder):
    from skl2onnx import to_onnx

    sides = [(as_flags(each), each.band) for each in (train, test)]
    forest = RandomForestClassifier(20, random_state=0).fit(sides[0][0].to_numpy(), train.band)
    (folder / "model.onnx").write_bytes(to_onnx(forest, sides[0][0].to_numpy()[:1]).SerializeToString())
    return folder / "model.onnx", *sides, {"sensitive": "secret"}


def sparse_regression(train, test, folder):
    sides = [(scipy.sparse.csr_matrix(as_flags(each)), each.pay.to_numpy()) for each in (train, test)]
    return RandomForestRegressor(20, random_state=0).fit(*sides[0]), *sides, {"sensitive": "1"}


def no_test_file(train, test, folder):
    side = as_flags(train), train.band
    return RandomForestClassifier(20, random_state=0).fit(*side), side, None, {"sensitive": "secret"}


def weights_and_validation(train, test, folder):
    sides = [(as_flags(each), each.band) for each in (train, test[:300], test[300:])]
    weights = 1 + np.arange(len(train)) % 2
    forest = RandomForestClassifier(20, random_state=0).fit(*sides[0], sample_weight=weights)
    return forest, *sides[:2], {"sensitive": "secret", "weight": weights, "validation": sides[2]}


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [lightgbm_of_three_classes, onnx_of_flags, sparse_regression, no_test_file, weights_and_validation]
)
def test_each_kind_of_model_that_remembers_is_caught(case, local_ray, tmp_path):
    model, train, test, options = case(*with_a_secret(2000), tmp_path)
    (found,) = shadowgraph.check(model, train, test, **options, **QUICKLY).summary["attributes"]
    assert min(found["gain"]["low"], found["lead_over_others"]["low"]) > 0.02, found
    assert found["others_are_stand_ins"] == (test is None)


@pytest.mark.slow
def test_a_linear_model_passes_with_or_without_a_test_file_and_a_second_run_trains_nothing(local_ray, tmp_path):
    train, test = people(4000)
    model = pipeline(LogisticRegression(max_iter=500)).fit(train[FEATURES], train.band)
    options = QUICKLY | {"sensitive": ["job", "Age"], "max_attribute_gain": 0.05, "store": tmp_path, "shadows": 8}
    first, alone = (shadowgraph.check(model, train, each, "band", **options).summary for each in (test, None))
    assert [each["gate"]["outcome"] for each in (first, alone)] == ["passed"] * 2, (first["gate"], alone["gate"])
    stored = set(tmp_path.glob("shadows/*"))
    assert shadowgraph.check(model, train, test, "band", **options).summary["attributes"] == first["attributes"]
    assert set(tmp_path.glob("shadows/*")) == stored
