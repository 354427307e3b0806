"""The measures behind the gate's evidence, on made-up scores whose truth is known."""

import numpy as np
import pytest
import scipy.special

from shadowgraph.metrics.classes import ClassScores
from shadowgraph.metrics.kinship import share_of_near_copies
from shadowgraph.metrics.replicas import Compared, Replication
from shadowgraph.metrics.roc import Roc
from shadowgraph.metrics.sanity import has_learned
from shadowgraph.records import Predictions
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.verdict.margins import class_is_under

THRESHOLD = scipy.special.ndtri(0.99)


def a_class(rng, leak, records=160, shadows=16, own_shift=0.0):
    """Its figure among ten classes, and the share of its members who are over the true threshold."""
    members_MN = rng.random((1 + shadows, records)) < 0.65
    scores_MN = np.sqrt(0.1) * rng.normal(size=records) + np.sqrt(0.9) * rng.normal(size=members_MN.shape)
    scores_MN += leak * members_MN
    named = (scores_MN[0, members_MN[0]] > THRESHOLD).mean()
    scores_MN[0] += own_shift
    return ClassScores.of(scores_MN, members_MN, 0.01).tpr(0.01, classes=10), named


@pytest.mark.parametrize("shadows", [0, 4, 16])
@pytest.mark.parametrize("leak", [0, 1, 3])
def test_a_small_classs_interval_holds(leak, shadows):
    rng, in_the_long_run = np.random.default_rng(0), scipy.special.ndtr(leak - THRESHOLD)
    drawn = [a_class(rng, leak, shadows=shadows) for _ in range(150)]
    assert np.mean([figure.found.low > in_the_long_run for figure, _ in drawn]) <= 0.02
    assert np.mean([figure.found.high < named for figure, named in drawn]) <= 0.02


def test_the_shadows_let_a_small_class_be_judged_both_ways():
    rng = np.random.default_rng(0)
    assert np.mean([class_is_under(a_class(rng, 0)[0], 0.01, 0.05, replicated=True) for _ in range(100)]) >= 0.9
    assert not any(class_is_under(a_class(rng, 1.3)[0], 0.01, 0.05, replicated=True) for _ in range(100))
    assert min(a_class(rng, 4)[0].found.low for _ in range(20)) > 0.5


@pytest.mark.parametrize("shift", [-2, 2])
def test_a_class_whose_own_non_members_contradict_the_shadows_borrows_nothing(shift):
    figure, _ = a_class(np.random.default_rng(0), 0, own_shift=shift)
    assert figure.in_shadows is None
    assert figure.found.low < 0.01


def test_few_non_members_still_bound_a_large_leak_and_seldom_overstate_a_small_one():
    rng, members = np.random.default_rng(0), np.arange(1300) < 1000
    assert 0.7 < Roc.of(members * 1.0, members).at(0.01).figure.low < 0.9
    lows = [Roc.of(rng.normal(size=1300) + 0.3 * members, members).at(0.01).figure.low for _ in range(100)]
    assert np.mean(np.array(lows) > scipy.special.ndtr(0.3 - THRESHOLD)) <= 0.05


@pytest.mark.parametrize("rows_each", [1, 2, 6, 40])
@pytest.mark.parametrize("labels", ["noisy", "exact", "quantities", "none"])
def test_near_copies_are_told_from_strangers_who_share_their_categories(rows_each, labels):
    rng, count = np.random.default_rng(0), 4000 // rows_each
    flags, numbers = rng.random((count, 10)) < 0.3, rng.normal(size=(count, 4))
    lead = (flags[:, 0] ^ flags[:, 1]) + (0 if labels == "exact" else numbers[:, 0] + rng.normal(size=count))
    of_people = lead if labels == "quantities" else (lead > 0.5).astype(int)
    numbers = numbers.repeat(rows_each, axis=0) + 0.05 * rng.normal(size=(count * rows_each, 4))
    inputs = np.hstack([flags.repeat(rows_each, axis=0), numbers])
    share = share_of_near_copies(
        inputs, None if labels == "none" else of_people.repeat(rows_each), rng.random(len(inputs)) < 0.7
    )
    assert share.low < 0.15 if rows_each == 1 else share.low > (0.15 if labels == "none" else 0.4)


@pytest.mark.parametrize(("signal", "learned"), [(1.0, True), (0.0, False)])
def test_class_weights_dont_hide_what_a_shadow_learned(signal, learned):
    rng = np.random.default_rng(0)
    labels = (rng.random(3000) < 0.1).astype(np.int64)
    even_odds = signal * (rng.normal(size=3000) + labels - 0.5)
    model = Predictions([""] * 3000, labels, np.column_stack([0 * even_odds, even_odds]), "logits")
    assert has_learned(model, np.ones(3000, dtype=bool)) == learned


def test_the_usual_number_of_shadows_follows_from_the_records_alone():
    pairs, fifths = ShadowSettings(), ShadowSettings().sized_like(0.8)
    assert [pairs.usual_count(records, is_network=False) for records in (500, 10_000, 10**6)] == [40, 20, 8]
    assert [fifths.usual_count(records, is_network=False) for records in (500, 11_000, 10**6)] == [40, 15, 10]
    assert [each.usual_count(500, is_network=True) for each in (pairs, fifths)] == [4, 10]


@pytest.mark.parametrize(("luck", "extra", "least", "most"), [(0.3, 0, 0, 0.1), (0, 0, 0, 0.03), (0, 0.3, 0.95, 1)])
def test_a_run_that_learned_more_by_luck_is_seldom_taken_for_another_training(luck, extra, least, most):
    rng, members, accused = np.random.default_rng(0), np.arange(2000) < 1200, 0
    for _ in range(60):
        sides_MN = np.vstack([[members] * 3, rng.random((8, 2000)) < 0.6])
        memory_M = 1 + luck * rng.normal(size=11) + extra * (np.arange(11) == 0)
        values_MN = 2 * rng.normal(size=2000) + 0.5 * rng.normal(size=(11, 2000)) + memory_M[:, None] * sides_MN
        compared = Compared(values_MN[:3], values_MN[3:])
        accused += Replication.of(compared, compared, members, ~members, sides_MN[3:]).fits_more
    assert least <= accused / 60 <= most
