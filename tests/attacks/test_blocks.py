"""The learned attack takes many records in blocks, which must cost it neither strength nor its threshold."""

from dataclasses import replace

import numpy as np
import pytest

from shadowgraph.attacks import learned
from shadowgraph.attacks.calibration import calibrate
from shadowgraph.attacks.held_out import HeldOut, Observations
from shadowgraph.attacks.sums import Shadow, ShadowSignals
from shadowgraph.metrics.roc import Roc
from shadowgraph.tasks.classification import Classification
from tests.support import World


def gathered(signals, shadows):
    return ShadowSignals.of([Shadow(signals(model), members) for model, members in shadows])


@pytest.mark.parametrize(
    ("shadows", "pool", "with_classes"), [(4, 0, True), (2, 0, False), (4, 5000, True), (4, 14_000, False)]
)
def test_blocks_give_what_the_whole_gives(monkeypatch, shadows, pool, with_classes):
    def signals(model):
        found = Classification(2).signals(model)
        return found if with_classes else replace(found, classes=None)

    world = World(9000, classes=2, leak=2)
    members = world.half()
    if pool:
        nobody = world.half(0)
        own = gathered(signals, [(world.model(nobody), nobody) for _ in range(shadows)])
        held_out = gathered(signals, World(pool, classes=2, leak=2, seed=1).shadows(shadows))
    else:
        own = held_out = gathered(signals, world.shadows(shadows))
    seen = Observations(signals(world.model(members)), own.sums, HeldOut(held_out), on_pool=bool(pool))
    whole = learned.learned(seen)
    monkeypatch.setattr(learned, "_BLOCK", 3000)
    in_blocks = learned.learned(seen)

    def aucs(scores):
        of_shadows = Roc.of(scores.held_out_HN.ravel(), seen.held_out.members_HN.ravel())
        return [each.auc().value for each in (Roc.of(scores.target, members), of_shadows)]

    assert not np.array_equal(in_blocks.target, whole.target)
    assert aucs(in_blocks) == pytest.approx(aucs(whole), abs=0.01)
    before, after = (
        calibrate(each, seen.held_out.members_HN, 0.01).flagged[~members].mean() for each in (whole, in_blocks)
    )
    assert after == pytest.approx(before, abs=0.003)
