"""The flags' threshold, for a target that is not quite like its shadows."""

import pytest

import shadowgraph
from shadowgraph.attacks.calibration import calibrate
from shadowgraph.attacks.held_out import HeldOut, Observations
from shadowgraph.attacks.learned import learned
from shadowgraph.attacks.noise import noise_of
from shadowgraph.attacks.sums import Shadow, ShadowSignals
from shadowgraph.data.outputs.predictions import to_table
from shadowgraph.tasks.classification import Classification
from shadowgraph.verdict.change import compare
from shadowgraph.verdict.summary import RunSummary
from tests.support import World


def observe(target, shadows):
    signals = Classification(target.classes).signals
    gathered = ShadowSignals.of([Shadow(signals(model), members) for model, members in shadows])
    return Observations(signals(target), gathered.sums, HeldOut(gathered))


def flags_of(seen):
    return calibrate(learned(seen), seen.held_out.members_HN, 0.01, noise_of(seen))


def test_the_threshold_allows_for_a_noisier_target():
    world = World(6000, classes=10, leak=2)
    members = world.half()
    found = flags_of(observe(world.model(members, noise=1.1), world.shadows(4)))
    assert found.flagged_by_shadows[~members].mean() > 0.018
    assert 0.005 < found.flagged[~members].mean() < 0.015


def test_a_target_that_trained_on_none_of_the_records_does_not_seem_unlucky():
    world = World(5000, classes=25, leak=6)

    def model(members):
        found, luck = world.model(members, noise=2.5), 1.5 * world.rng.normal(size=25)
        found.outputs_NC[range(5000), world.labels] += luck[world.labels]
        return found

    half = world.half()
    seen = observe(model(world.half(0)), [(model(members), members) for members in (half, ~half)])
    assert flags_of(seen).flagged.mean() < 0.015


@pytest.mark.parametrize(("noise", "low", "high", "is_least"), [(0.4, 0.6, 0.8, True), (1.2, 1.2, 1.4, False)])
def test_noise_is_measured_whatever_the_sharpness_and_the_members(noise, low, high, is_least):
    world = World(1000)
    found = noise_of(observe(world.model(world.half(0.9), sharpness=2, noise=noise), world.shadows(4)))
    assert low < found.ratio < high
    assert found.is_least == is_least


def test_the_allowance_for_noise_hides_no_rise_from_the_next_run():
    world = World(6000, classes=10, leak=2)
    members, shadows = world.half(), [to_table(*each) for each in world.shadows(4)]
    before = world.model(members)
    after = world.model(members, noise=1.0)
    after.outputs_NC[range(6000), world.labels] += 0.55 * members  # More than the noise takes from the attack.
    runs = [shadowgraph.score(to_table(each), shadows, what_if=False).summary for each in (before, after)]
    change = compare(*map(RunSummary.from_dict, runs))
    assert change.outcome == "rose", change.sentence
