"""A test file from another source is noticed without the target, and one from the same source is not."""

import numpy as np
import pytest

from shadowgraph.metrics.shift import find_shift

MEMBERS = np.arange(3000) < 2000


def shift_in(seed=0, moved=0.0, rarer=0.0, turned=0.0, quantity=False):
    rng, later = np.random.default_rng(seed), ~MEMBERS
    inputs = rng.normal(size=(3000, 5))
    inputs[:, 2] += moved * later
    lead = 2 * np.where(later, np.cos(turned) * inputs[:, 0] + np.sin(turned) * inputs[:, 1], inputs[:, 0])
    lead += rng.normal(size=3000) - rarer * later
    return find_shift(lead if quantity else (lead > 0).astype(int), inputs, MEMBERS, np.arange(3000))


@pytest.mark.parametrize("quantity", [False, True])
def test_each_kind_of_shift_is_found(quantity):
    assert "alone tell them apart" in shift_in(moved=0.6, quantity=quantity)
    assert "alone tell them apart" in shift_in(rarer=1.2, quantity=quantity)
    # The inputs and the labels are each distributed as before.
    assert "in another way" in shift_in(turned=0.8, quantity=quantity)


def test_one_source_shows_no_shift():
    assert [shift_in(seed) for seed in range(12)] == [None] * 12
