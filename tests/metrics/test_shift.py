"""A test file from another source is noticed without the target, and one from the same source is not."""

import numpy as np
import pytest

from shadowgraph.metrics.shift import other_labelling, other_records

MEMBERS = np.arange(3000) < 2000


def shift_in(seed=0, moved=0.0, rarer=0.0, turned=0.0, quantity=False):
    rng, later = np.random.default_rng(seed), ~MEMBERS
    inputs = rng.normal(size=(3000, 5))
    inputs[:, 2] += moved * later
    lead = 2 * np.where(later, np.cos(turned) * inputs[:, 0] + np.sin(turned) * inputs[:, 1], inputs[:, 0])
    lead += rng.normal(size=3000) - rarer * later
    labels, sides = lead if quantity else (lead > 0).astype(int), (MEMBERS, np.arange(3000))
    return other_records(labels, inputs, None, *sides) or other_labelling(labels, inputs, *sides)


@pytest.mark.parametrize("quantity", [False, True])
def test_each_kind_of_shift_is_found(quantity):
    assert "sees only inputs" in shift_in(moved=0.6, quantity=quantity)
    assert "sees only inputs" in shift_in(rarer=1.2, quantity=quantity)
    # The inputs and the labels are each distributed as before.
    assert "in another way" in shift_in(turned=0.8, quantity=quantity)


def test_texts_that_differ_only_in_their_words_are_found():
    rng, sides = np.random.default_rng(0), (MEMBERS, np.arange(3000))
    texts = [" ".join(rng.choice(["bank", "card", "loan" if each else "coin"], 5)) for each in MEMBERS]
    assert "a bag of words" in other_records(np.zeros(3000), np.zeros((3000, 1)), texts, *sides)


def test_many_classes_that_are_named_anew_are_found():
    inputs = np.random.default_rng(0).random((3000, 1))
    labels, sides = (40 * inputs[:, 0]).astype(int), (MEMBERS, np.arange(3000))
    assert other_labelling(labels, inputs, *sides) is None
    assert other_labelling(np.where(MEMBERS, labels, 39 - labels), inputs, *sides)


def test_one_source_shows_no_shift():
    assert [shift_in(seed) for seed in range(12)] == [None] * 12
