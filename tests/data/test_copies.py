"""On every way in, a copy of a member does not count as a non-member, and a stranger does."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import shadowgraph
from shadowgraph.data.membership.copies import answers_of, with_a_members_outputs
from shadowgraph.data.membership.truth import Truth
from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.errors import InputError
from shadowgraph.records import Predictions
from shadowgraph.targets.predictions_target import PredictionsTarget

RNG, ROWS = np.random.default_rng(0), np.arange(1000)
IDS, MEMBER, COPY = [f"r{row:03d}" for row in ROWS], ROWS < 500, ROWS >= 900
ORIGINAL = np.where(COPY, ROWS - 900, ROWS)
INPUTS = RNG.normal(size=(1000, 5))[ORIGINAL]
QUANTITIES = INPUTS[:, 0] + RNG.normal(size=1000)[ORIGINAL]
LABELS = (QUANTITIES > 0).astype(int)
SPLITS = [MEMBER, *(side for half in RNG.random((4, 1000)) < 0.5 for side in (half, ~half))]
LEARNERS = {
    "forest": RandomForestClassifier(30, random_state=0),
    "boosting": HistGradientBoostingClassifier(max_iter=20),
    "linear": LogisticRegression(),
    "stump": DecisionTreeClassifier(max_depth=1),
    "small tree": DecisionTreeClassifier(max_depth=5, random_state=0),
    "whole tree": DecisionTreeClassifier(random_state=0),
    "neighbours": KNeighborsClassifier(),
    "regression tree": DecisionTreeRegressor(random_state=0),
}


@cache
def models(name):
    """The target, and then eight shadows."""
    if name == "regression tree":
        fitted = (clone(LEARNERS[name]).fit(INPUTS[rows], QUANTITIES[rows]) for rows in SPLITS)
        return [Predictions(IDS, QUANTITIES, each.predict(INPUTS)[:, None], "quantities") for each in fitted]
    fitted = (clone(LEARNERS[name]).fit(INPUTS[rows], LABELS[rows]) for rows in SPLITS)
    return [Predictions(IDS, LABELS, each.predict_proba(INPUTS), "probabilities") for each in fitted]


def found_by(given, shadows):
    return with_a_members_outputs(given[0], map(answers_of, given[1 : shadows + 1]), MEMBER)


@pytest.mark.parametrize("decimals", [None, 2, 1, 0])
@pytest.mark.parametrize("name", LEARNERS)
def test_coarse_outputs_do_not_make_copies_of_strangers(name, decimals):
    given = [
        replace(each, outputs_NC=each.outputs_NC.round(17 if decimals is None else decimals)) for each in models(name)
    ]
    for shadows in (0, 2, 4, 8):
        assert found_by(given, shadows)[~MEMBER & ~COPY].mean() <= 0.01, shadows


@pytest.mark.parametrize(("name", "shadows"), [("forest", 8), ("boosting", 4), ("linear", 2), ("linear", 0)])
def test_copies_are_found_by_their_outputs(name, shadows):
    assert found_by(models(name), shadows)[COPY].mean() >= 0.9


def test_copies_are_found_through_the_noise_of_float32():
    noise = 1 + 1e-7 * np.random.default_rng(1).normal(size=(9, 1000, 2))
    given = [replace(each, outputs_NC=each.outputs_NC * own) for each, own in zip(models("linear"), noise, strict=True)]
    assert np.array_equal(found_by(given, 8), COPY)


def test_score_measures_the_leak_as_if_the_copies_were_not_there():
    target, *shadows = (
        {"id": IDS, "label": LABELS, "prediction": model.outputs_NC, "member": rows}
        for model, rows in zip(models("linear"), SPLITS, strict=True)
    )
    result = shadowgraph.score(target, shadows, what_if=False)
    found = result.summary
    truth = {"id": IDS[:900], "member": MEMBER[:900]}
    wanted = shadowgraph.score(target | {"member": [None] * 1000}, shadows, truth=truth, what_if=False).summary
    assert found["records_in_both"] == 100
    assert found["attacks"] == wanted["attacks"]
    run = result._run.summary
    assert run.in_both_in_words.startswith("100 test rows have a member's outputs in every model")
    assert "training rows too" not in result.report
    one = replace(run, records_in_both=1, in_both_by_outputs=False)
    assert one.in_both_in_words == "1 test row is a training row too, and is not counted as a non-member."


@pytest.fixture
def observe(store, tmp_path):
    def observe(rows, in_dataset=None, in_table=None):
        dataset = pd.DataFrame(INPUTS).add_prefix("x").assign(id=IDS, label=LABELS, **in_dataset or {})
        dataset.to_parquet(tmp_path / "dataset.parquet")
        table = pd.DataFrame({"id": IDS, "prediction": 0.2 + 0.6 * LABELS, **(in_table or {})})
        table[rows].to_parquet(tmp_path / "answers.parquet")
        reference = ingest(store, ReferenceSettings(dataset=str(tmp_path / "dataset.parquet")))
        return PredictionsTarget(str(tmp_path / "answers.parquet"), 1, None).observe(reference).subject

    return observe


@pytest.mark.parametrize("asked", [ROWS >= 0, ROWS >= 50], ids=["all", "not every original"])
def test_an_audit_sets_copies_aside_wherever_its_truth_comes_from(observe, asked):
    by_column = observe(asked, in_dataset={"member": MEMBER})
    for subject in (by_column.with_truth(None), observe(asked).with_truth(Truth(IDS[:500]))):
        assert subject.copies == 100
        assert np.array_equal(subject.truth.known, ~COPY[asked])
        assert np.array_equal(subject.truth.member, MEMBER[asked])


def test_a_subject_with_only_its_own_inputs(observe):
    subject = replace(observe(ROWS >= 0, in_table={"member": MEMBER}), reference=None).with_truth(None)
    assert np.array_equal(subject.truth.known, ~COPY)


def test_an_audit_with_only_copies_for_non_members_is_refused(observe):
    with pytest.raises(InputError, match="leaves no non-member"):
        observe(MEMBER | COPY).with_truth(Truth(IDS[:500]))
