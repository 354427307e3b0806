"""How often a model is taken for steadier than its shadows, rightly and wrongly."""

import numpy as np
import pytest

from shadowgraph.attacks.noise import noise_of
from shadowgraph.records import Predictions
from tests.attacks.test_flags import observe
from tests.support import World

RUNS = 100
# With no noise, first weights still differ. These give the ratio of 0.6 that the recipe in tests/claims has.
NOISE, NO_NOISE = 0.8, 0.3


def with_luck(world, members, noise):
    """As in a real network, each run also links the classes in a way of its own, with or without noise."""
    model = world.model(members, noise=noise)
    scale, mixing, offsets = world.rng.lognormal(sigma=0.3), *world.rng.normal(size=(2, model.classes, model.classes))
    model.outputs_NC[:] += scale * (0.1 * model.outputs_NC @ mixing + 0.7 * offsets[world.labels])
    return model


# With few classes, the links that remain have few outputs to average out over, so more are missed.
@pytest.mark.parametrize(("classes", "most_missed"), [(4, 0.1), (10, 0.02)])
def test_a_lack_of_noise_is_seldom_missed_and_the_same_noise_is_seldom_doubted(classes, most_missed):
    missed = doubted = hidden_by_luck = 0
    for seed in range(RUNS):
        world = World(400, classes, leak=0.2, seed=seed)
        shadows = [(with_luck(world, members, NOISE), members) for members in (world.half() for _ in range(6))]
        same, less = (noise_of(observe(with_luck(world, world.half(), noise), shadows)) for noise in (NOISE, NO_NOISE))
        missed, doubted = missed + (not less.steadier), doubted + same.steadier
        hidden_by_luck += less.ratio > 0.85
    assert missed <= most_missed * RUNS
    assert doubted <= 0.05 * RUNS
    assert hidden_by_luck > 0.2 * RUNS


def test_records_too_few_to_leave_anything_unexplained_show_no_steadiness():
    rng, labels = np.random.default_rng(0), np.arange(4)

    def model(noise):
        return Predictions([*"abcd"], labels, noise * rng.normal(size=(4, 4)) + np.arange(16).reshape(4, 4), "logits")

    found = noise_of(observe(model(0.01), [(model(1), np.roll(labels < 3, shift)) for shift in range(4)]))
    assert (found.record_ratio, found.steadier) == (1, False)
