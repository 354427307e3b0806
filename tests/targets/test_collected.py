import random
from dataclasses import replace

import numpy as np
import pytest

from shadowgraph.records import Answer
from shadowgraph.remote.collected import CollectedAnswers, TargetChangedError, same_answer
from shadowgraph.remote.snapshots import Snapshot
from shadowgraph.remote.tally import StopRule
from tests.support import made_up_model

URL = "http://127.0.0.1/feed"


def collect(store, model, stop, seed=0):
    collected = CollectedAnswers(Snapshot.new(store, URL), Snapshot.unfinished(store, URL), stop, tolerance=0.05)
    rng = random.Random(seed)
    while not collected.stop_reason:
        row = rng.randrange(len(model.ids))
        collected.requests += 1
        collected.add(Answer(model.ids[row], b"image", model.probabilities_NC[row]))
    collected.snapshot.commit(collected.take_chunk())
    return collected


def test_it_stops_at_the_first_goal_and_says_which(store):
    collected = collect(store, made_up_model(1000), StopRule(records=300, requests=5000))
    assert (collected.stop_reason, len(collected.snapshot.answers())) == ("records", 300)
    collected.snapshot.close("")
    collected = collect(store, made_up_model(1000), StopRule(records=300, requests=50))
    assert (collected.stop_reason, collected.requests) == ("requests", 50)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_estimated_coverage_is_near_the_truth(store, coverage):
    collected = collect(store, made_up_model(3000), StopRule(coverage=coverage))
    assert collected.stop_reason == "coverage"
    assert collected.tally.distinct / 3000 == pytest.approx(coverage, abs=0.04)


@pytest.mark.parametrize("stop", [StopRule(records=10**6), StopRule(coverage=1)])
def test_a_feed_that_runs_out_ends_the_scrape_with_all_its_records(store, stop):
    collected = collect(store, made_up_model(200), stop)
    assert (collected.stop_reason, collected.tally.distinct) == ("exhausted", 200)


def test_an_unfinished_snapshot_is_resumed_once_its_answers_recur(store):
    first = collect(store, made_up_model(1000), StopRule(records=600))
    second = collect(store, made_up_model(1000), StopRule(records=650), seed=1)
    assert (second.snapshot, second.resumed_records) == (first.snapshot, 600)
    assert second.requests - first.requests < 200
    assert sum(len(chunk.answers) for chunk in second.snapshot.chunks()) == 650


def test_a_finished_snapshot_is_not_resumed(store):
    collect(store, made_up_model(100), StopRule(records=60)).snapshot.close("finished")
    assert collect(store, made_up_model(100), StopRule(records=90)).resumed_records == 0


def test_a_changed_model_gets_a_fresh_snapshot(store):
    collect(store, made_up_model(100), StopRule(records=60))
    retrained = made_up_model(100, seed=1)
    answers = collect(store, retrained, StopRule(records=90)).snapshot.answers()
    assert len(answers) == 90
    for answer in answers:
        np.testing.assert_array_equal(answer.prediction, retrained.probabilities_NC[int(answer.id, 16)])


def test_a_half_written_chunk_is_collected_again(store):
    collect(store, made_up_model(100), StopRule(records=60))
    (records,) = [key for key in store.keys() if key.endswith("records.parquet")]
    store.put(records, store.get(records)[:100])
    resumed = collect(store, made_up_model(100), StopRule(records=70))
    assert (resumed.resumed_records, len(resumed.snapshot.answers())) == (0, 70)


def test_two_answers_for_one_record_stop_the_scrape(store):
    collected = CollectedAnswers(Snapshot.new(store, URL), None, StopRule(records=5), tolerance=0.05)
    collected.add(Answer("a", b"", np.array([0.9, 0.1])))
    collected.add(Answer("a", b"", np.array([0.901, 0.099])))
    with pytest.raises(TargetChangedError, match="record 'a'"):
        collected.add(Answer("a", b"", np.array([0.2, 0.8])))


def test_two_confident_models_are_told_apart_by_their_small_probabilities():
    assert not same_answer(np.array([1.0, 1e-9, 1e-12]), np.array([1.0, 1e-11, 1e-8]), tolerance=0.05)


def test_a_few_matching_labels_do_not_pass_a_new_model_off_as_the_old(store):
    labels = np.arange(2000) % 3
    collect(store, replace(made_up_model(2000), probabilities_NC=np.eye(3)[labels]), StopRule(records=1500))
    labels[::50] = (labels[::50] + 1) % 3
    retrained = replace(made_up_model(2000), probabilities_NC=np.eye(3)[labels])
    assert collect(store, retrained, StopRule(records=1600), seed=1).resumed_records == 0


def test_a_small_daily_quota_adds_up(store):
    held = [
        collect(store, made_up_model(20_000), StopRule(records=400 * day), day).resumed_records for day in (1, 2, 3)
    ]
    assert held == [0, 400, 800]


def test_a_new_model_is_noticed_even_if_its_records_have_new_ids(store):
    def answers(seed):
        outputs = made_up_model(30, seed).probabilities_NC
        return [Answer(f"{seed}-{row}", b"picture %d" % row, outputs[row]) for row in range(30)]

    for compare in (
        lambda collected: list(map(collected.add, answers(1))),
        lambda collected: collected.recheck(answers(1)[:2]),
    ):
        collected = CollectedAnswers(Snapshot.new(store, URL), None, StopRule(coverage=1), tolerance=0.05)
        list(map(collected.add, answers(0)))
        with pytest.raises(TargetChangedError):
            compare(collected)


def test_labels_need_many_repeats_to_rule_out_a_new_model(store):
    collected = CollectedAnswers(Snapshot.new(store, URL), None, StopRule(), tolerance=0.05)
    labels = [Answer(str(row), b"", np.eye(2)[row % 2]) for row in range(300)]
    list(map(collected.add, labels))
    assert (collected.recheck(labels[:299]), collected.recheck(labels[299:])) == (False, True)
