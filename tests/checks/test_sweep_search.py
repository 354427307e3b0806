"""The choices of a sweep that need no training."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from shadowgraph.audits.candidates import combinations
from shadowgraph.audits.preparation import InMemory, read_reference
from shadowgraph.audits.ranking import Ranking
from shadowgraph.audits.search import Search
from shadowgraph.data.examples import Examples
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.inputs.numbers import Numbers
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.models.estimator_settings import tunable
from shadowgraph.models.trained.loading import from_object
from shadowgraph.models.trained.rare_categories import without_rare_categories
from shadowgraph.records import Predictions
from shadowgraph.tasks.classification import Classification
from shadowgraph.verdict.sweep import Candidate

ANY = Estimate(0.05, 0.04, 0.06)


@dataclass
class Scripted:
    """Each candidate's settings give its score, and the step at which it fails."""

    audited: list = field(default_factory=list)

    def rank(self, wanted):
        return [Candidate(each, each["score"], ANY, ANY, ANY, "undecided", "") for each in wanted]

    def glance(self, candidates):
        return candidates

    def audit(self, candidate, may_give_up):
        if may_give_up and candidate.settings["fails"] == "screen":
            return replace(candidate, dropped="leaks")
        self.audited.append(candidate.test_score)
        return self._at(candidate, "screen", "audit")

    def confirm(self, candidate, draw):
        return self._at(candidate, "confirm")

    def deliver(self, candidate):
        return self._at(candidate, "deliver")

    def _at(self, candidate, *steps):
        return replace(candidate, outcome="crossed" if candidate.settings["fails"] in steps else "passed")


def searched(*rounds, audits_all=False):
    search = Search(Scripted(), [Candidate({}, 0.5, ANY, ANY, ANY, "crossed", "", is_current=True)], audits_all)
    search.run([{"score": score, "fails": fails} for score, fails in each.items()] for each in rounds)
    return search


def test_only_a_candidate_that_passes_every_step_is_chosen_and_no_worse_one_is_audited():
    wanted = {1: None, 6: "screen", 5: "audit", 4: "confirm", 3: "deliver", 2: None}
    early, whole = searched(wanted, {9: None}), searched(wanted, {9: None}, audits_all=True)
    assert (early.chosen.test_score, early.trials.audited) == (2, [5, 4, 3, 2])
    assert (whole.chosen.test_score, whole.trials.audited) == (2, [6, 5, 4, 3, 2, 1])
    assert [each.dropped for each in early.candidates] == [None, "beaten", "leaks", None, None, None, None]


def test_the_next_round_follows_one_that_gave_nothing_but_not_three_failed_confirmations():
    assert searched({2: "audit"}, {1: None}).chosen.test_score == 1
    unlucky = searched(dict.fromkeys((4, 3, 2), "confirm") | {1: None}, {9: None})
    assert (unlucky.chosen, unlucky.candidates[-1].dropped) == (None, "stopped")


def test_a_milder_value_than_one_that_leaks_is_dropped_only_where_their_order_is_known():
    for is_in_order, audited in ((True, [3]), (False, [3, 2])):
        search = Search(Scripted(), [], is_in_order=is_in_order)
        search.run([[{"fails": "audit", "score": score} for score in (2, 3)]])
        assert search.trials.audited == audited


@pytest.mark.parametrize(
    ("present", "strength", "named", "fault"),
    [
        (1, 1, None, None),
        (1, 0.01, None, "It predicts one class"),
        (0.01, 0.02, None, None),  # The present model is used for its ranking alone.
        (1, 0.01, "roc_auc", None),
        (0.01, 0, None, "is not shown to beat"),
        (0.01, 0.02, "accuracy", "is not shown to beat"),
    ],
)
def test_a_model_that_only_predicts_the_commonest_class_is_dropped(present, strength, named, fault):
    rng, ids = np.random.default_rng(0), list(map(str, range(1000)))
    x = rng.normal(size=1000)
    labels, members = 1 * (x + 0.5 * rng.normal(size=1000) > 1.4), np.arange(1000) < 400

    def model(strength):
        return Predictions(ids, labels, np.c_[np.zeros(1000), 3 * strength * x - 4], "logits")

    scorer = Classification.scorer(Examples(ids, Numbers(x[:, None]), labels, ["no", "yes"]), named)
    ranking = Ranking(scorer, members, ~members, np.arange(1000), None, model(present))
    found = ranking.candidate({}, model(strength), Classification(2), 0.01)
    assert (found.dropped, (fault or "not been audited") in found.reason) == ("useless" if fault else None, True)


def test_settings_are_combined_at_their_strongest_and_their_mildest():
    singles = [{"leaf": 5}, {"leaf": 50}, {"depth": 10}, {"depth": 6}]
    assert combinations(singles) == [{"leaf": 50, "depth": 6}, {"leaf": 5, "depth": 10}]
    assert combinations(singles[:2]) == []


def test_a_file_gets_the_settings_that_matter_for_it():
    assert {"subsample_freq": 1, "subsample": 0.5} in tunable(LGBMClassifier()).worth_trying(for_the_file=True)
    encoders = make_column_transformer((OneHotEncoder(), ["a"]), (OrdinalEncoder(), ["b"]))
    found = tunable(make_pipeline(encoders, RandomForestClassifier(oob_score=True))).storing_less(
        {"values", "per_record"}
    )
    assert found == {
        "columntransformer__onehotencoder__min_frequency": 10,
        "columntransformer__onehotencoder__handle_unknown": "infrequent_if_exist",
        "oob_score": False,
    }


@pytest.mark.parametrize("drop", [None, "first"])
@pytest.mark.filterwarnings("ignore:Found unknown categories")
def test_an_encoder_forgets_its_rare_values_and_encodes_as_before(drop):
    rng = np.random.default_rng(0)
    numbers = np.where(rng.random(400) < 0.7, rng.integers(0, 3, 400), np.arange(1000, 1400))
    table = pd.DataFrame({"text": [f"no. {n}" for n in numbers], "whole": numbers, "account": np.arange(5000, 5400)})
    table = table.assign(gaps=np.where(numbers == 1, np.nan, numbers / 2), shared=numbers % 2)
    encoder = OneHotEncoder(min_frequency=10, handle_unknown="infrequent_if_exist", drop=drop, sparse_output=False)
    bare = without_rare_categories(encoder.fit(table[:300]))
    np.testing.assert_array_equal(bare.transform(table), encoder.transform(table))
    assert list(bare.get_feature_names_out()) == list(encoder.get_feature_names_out())
    assert [len(each) for each in bare.categories_] == [4, 4, 1, 4, 2]
    assert not {str(each) for each in np.concatenate(bare.categories_)} & {"5000", "no. 1000", "1000"}
    assert without_rare_categories(OneHotEncoder(min_frequency=10, handle_unknown="ignore").fit(table)) is None


def test_records_are_read_for_a_stripped_encoder_as_they_were_for_the_whole_one(store):
    rng = np.random.default_rng(0)
    own, is_rare = rng.permutation(900) + 1000, rng.random(900) < 0.7
    table = pd.DataFrame({"account": [f"AC-{n}" for n in own], "number": own, "some": np.where(is_rare, own, own % 3)})
    table, labels = table.assign(town="T" + table.some.astype(str)), rng.integers(0, 2, 900)
    encoder = OneHotEncoder(min_frequency=10, handle_unknown="infrequent_if_exist")
    whole = make_pipeline(encoder, LogisticRegression()).fit(table[:600], labels[:600])
    settings, table = ReferenceSettings(dataset="train", non_members="test", label="y"), table.assign(y=labels)
    before, after = (
        read_reference(store, settings, from_object(each), InMemory(table[:600], table[600:])).content_digest
        for each in (whole, without_rare_categories(whole))
    )
    assert before == after
