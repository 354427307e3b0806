"""Which references the learned attack sets a model against."""

from functools import reduce

import numpy as np
import pytest

from shadowgraph.attacks.held_out import HeldOut, Observations
from shadowgraph.attacks.learned import learned
from shadowgraph.attacks.sums import Shadow, ShadowSignals, ShadowSums
from shadowgraph.metrics.roc import Roc
from shadowgraph.tasks.classification import Classification
from tests.support import World


@pytest.mark.parametrize(("noise", "kept", "folds"), [(0.8, 4, 2), (2.4, 4, 3), (2.4, 8, 4)])
def test_a_target_that_strays_from_the_shadows_meets_them_pair_by_pair(noise, kept, folds):
    world, signals = World(600, leak=5), Classification(5).signals
    shadows = [Shadow(signals(model), members) for model, members in world.shadows(8)]
    later = reduce(ShadowSums.plus, map(ShadowSums.of, shadows[kept:])) if shadows[kept:] else None
    gathered, members = ShadowSignals.of(shadows[:kept], later), world.half()
    seen = Observations(signals(world.model(members, noise=noise)), gathered.sums, HeldOut(gathered))
    scores = learned(seen)
    assert (seen.fitted["by_pairs"], len(scores.parts_PN)) == (noise > 1, 2 * folds)
    assert Roc.of(scores.target, members).auc().value > 0.8


def test_pair_by_pair_a_held_out_shadow_is_not_its_own_reference():
    world, signals = World(1500, leak=0), Classification(5).signals
    gathered = ShadowSignals.of([Shadow(signals(model), members) for model, members in world.shadows(6)])
    seen = Observations(signals(world.model(world.half(), noise=2.4)), gathered.sums, HeldOut(gathered))
    scores_HN = learned(seen).held_out_HN
    assert seen.fitted["by_pairs"]
    assert Roc.of(np.ravel(scores_HN), seen.held_out.members_HN.ravel()).auc().value == pytest.approx(0.5, abs=0.03)
