"""Quick shadows: which kind a budget buys, and how the time is used."""

import itertools
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

import shadowgraph
from shadowgraph.audits import side_tests
from shadowgraph.cluster.shadow_queue import ShadowQueue
from shadowgraph.errors import InputError
from shadowgraph.models.recipe import Recipe
from shadowgraph.models.recipes import two_layer
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.shadows.quick import made_quick
from shadowgraph.shadows.replicas import WithReplicas
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.shadows.spec import specify_shadows
from shadowgraph.shadows.timing import Pace
from shadowgraph.shadows.worker import TABLE
from shadowgraph.storage import artifacts
from tests.models.test_views import reference_of


def linear(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(int(np.prod(shape)), classes))


LONG = Recipe(linear, batch_size=1, epochs=600)


def quick(store, given=LONG, trainers=1, on_members=0.5, **settings):
    """A whole shadow is said to take a minute, and any to be right on 40% of its non-members."""

    def pace(store, spec):
        chosen = spec.settings
        return Pace(60 * (chosen.epochs or 600) / 600 * ((chosen.image_size or 32) / 32) ** 2, trainers, "a test")

    def train(order):
        for shadow in order.shadows:
            facts = {"member_accuracy": on_members, "non_member_accuracy": 0.4, "learned": True}
            facts |= {"seconds": 1, "device": "a test"}
            artifacts.commit(store, order.spec.key(shadow).folder, {TABLE: b""}, {}, facts)
            yield shadow

    asked, live = ShadowSettings(quick=True, **settings), None if given is None else LiveRecipe(given)
    return made_quick(store, specify_shadows(store, reference_of(store, 40, 32), asked, None, live), pace, train)


def kind(spec):
    return spec.settings.image_size, spec.training.payload["epochs"]


def test_more_time_buys_a_costlier_kind(store):
    found = [kind(quick(store, minutes=minutes)) for minutes in (None, 0.01, 0.7, 1, 3, 4.5, 9)]
    assert found == [(20, 200), (20, 200), (20, 200), (24, 200), (None, 200), (None, 300), (None, 600)]
    assert kind(quick(store, trainers=8, minutes=1.1)) == (None, 600)


def test_shadows_that_already_remember_stay_brief_until_twelve_whole_ones_fit(store):
    found = [kind(quick(store, minutes=minutes, on_members=0.8)) for minutes in (3, 4.5, 9, 12.5)]
    assert found == [(None, 200), (None, 200), (None, 200), (None, 600)]


def test_shadows_that_remember_everything_have_nothing_to_lose_by_longer_training(store):
    assert kind(quick(store, minutes=4.5, on_members=0.99)) == (None, 300)


def test_a_recipe_that_augments_is_whole_once_four_fit(store):
    assert kind(quick(store, replace(LONG, augment=torch.clone), minutes=4.5)) == (None, 600)


def test_the_time_that_the_trials_took_is_not_counted_on(store, monkeypatch):
    assert kind(quick(store, minutes=1)) == (24, 200)
    clock = itertools.chain([0], itertools.repeat(30))
    monkeypatch.setattr("shadowgraph.shadows.quick.time", SimpleNamespace(monotonic=clock.__next__))
    assert kind(quick(store, minutes=1)) == (20, 200)


@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
def test_a_budget_keeps_the_splits_of_quick_alone(share):
    alone, timed = (ShadowSettings(quick=True, minutes=minutes).sized_like(share) for minutes in (None, 1))
    assert (timed.fraction, timed.folds) == (alone.fraction, alone.folds)


def test_a_count_rules_out_the_kinds_that_need_more(store):
    assert kind(quick(store, minutes=100, count=4)) == (24, 200)


def test_stored_shadows_of_a_stronger_kind_are_not_passed_over(store):
    built_in = {"recipe": "two-layer", "epochs": 600, "changes": {"batch_size": 1}}
    stronger = quick(store, None, minutes=4.5, **built_in)
    for shadow in range(8):
        artifacts.commit(store, stronger.key(shadow).folder, {TABLE: b""}, {}, {})
    assert quick(store, None, minutes=0.01, **built_in).key(0) == stronger.key(0)


@pytest.mark.parametrize(
    ("changed", "expected", "batch_size", "averages"),
    [
        ({}, (20, 200), 2, True),
        ({"build": lambda shape, classes: two_layer.build((3, 32, 32), classes)}, (None, 200), 2, True),
        ({"epochs": 75}, (None, 75), 1, False),
        ({"epochs": 100}, (20, 75), 1, True),
        ({"augment": torch.clone, "schedule": torch.optim.lr_scheduler.CosineAnnealingLR}, (20, 400), 2, False),
        ({"train": lambda *_: None}, (20, 200), 1, False),
    ],
    ids=["plain", "of one size", "short already", "few steps", "augmented, on a schedule", "its own loop"],
)
def test_the_cheapest_kind_suits_the_recipe(store, changed, expected, batch_size, averages):
    spec = quick(store, replace(LONG, **changed))
    payload = spec.training.payload
    assert (spec.settings.count, kind(spec)) == (4, expected)
    assert WithReplicas.of(spec, np.ones(40, bool)).is_brief == (expected != (None, 75))
    assert (payload["batch_size"], "average_weights" in payload) == (batch_size, averages)


def test_epochs_that_were_given_as_a_change_are_shortened_too(store):
    assert kind(quick(store, changes={"epochs": 1000})) == (20, 333)


def test_an_estimator_is_whole_and_its_count_is_left_to_the_clock(store):
    spec = quick(store, LogisticRegression(), minutes=1)
    assert (spec.settings.image_size, len(spec.settings.wanted), spec.settings.assured) == (None, 256, 4)


@pytest.mark.parametrize("recipe", [LogisticRegression(), replace(LONG, train=lambda *_: None)])
def test_weights_that_the_engine_never_sees_are_not_said_to_be_averaged(store, recipe):
    with pytest.raises(InputError, match="average"):
        quick(store, recipe, average_weights=True)


def queue_with(seconds_left, first, assured=0):
    queue = ShadowQueue(list(range(first, 12)), 2, time.monotonic() + seconds_left, assured)
    queue.seconds_each = 100
    return queue


def test_two_trainers_share_a_last_pair_only_if_both_would_end_in_time():
    queue = queue_with(150, first=4)
    assert [queue.take(1, another_is_free_in=30), queue.take(1, 100), queue.take(1, 100)] == [[4], [5], []]
    assert queue_with(150, first=4).take(1, another_is_free_in=70) == []
    assert queue_with(50, first=4).take(1, another_is_free_in=0) == []


def test_the_assured_shadows_train_after_the_time_is_up():
    queue = queue_with(-1, first=2, assured=4)
    assert [queue.take(8), queue.take(8)] == [[2, 3], []]


def test_a_claim_is_tested_on_the_whole_recipe(tmp_path, monkeypatch):
    class TriedError(Exception):
        pass

    def try_claim(store, spec, *_):
        raise TriedError(spec.training.payload["epochs"], spec.training.payload["batch_size"])

    monkeypatch.setattr(side_tests, "try_claim", try_claim)
    rows = np.random.default_rng(0).normal(size=(200, 2)).astype(np.float32)
    model, labels = linear((2,), 2), rows.argmax(axis=1)
    model.load_state_dict({"1.weight": torch.eye(2), "1.bias": torch.zeros(2)})
    records = (rows[:100], labels[:100]), (rows[100:], labels[100:])
    with pytest.raises(TriedError, match=r"\(600, 1\)"):
        shadowgraph.check(model, *records, recipe=LONG, quick=True, epsilon=1.0, store=str(tmp_path / "store"))


@pytest.mark.slow
def test_a_budget_is_timed_on_a_worker_and_gives_at_least_four(local_ray):
    rows = np.random.default_rng(0).normal(size=(200, 2)).astype(np.float32)
    recipe = Recipe(lambda shape, classes: nn.Linear(2, classes), batch_size=1, epochs=45)
    assert len(shadowgraph.train_shadows(recipe, rows, rows.argmax(axis=1), quick=True, minutes=0.001)) == 4
