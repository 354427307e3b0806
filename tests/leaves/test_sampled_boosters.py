"""Sampling is the usual fix for a booster's file, so it must not be taken for sums that the records can't explain."""

import lightgbm
import numpy as np
import pandas as pd
import pytest

from shadowgraph.models.jobs import FileAttack
from shadowgraph.models.leaves.attack import attack_file
from shadowgraph.models.leaves.reading import Candidates
from shadowgraph.verdict.leaves import LeafFindings


@pytest.mark.parametrize("is_stripped", [False, True])
def test_splits_that_suit_a_sample_are_no_fault_and_the_wrong_weights_are(is_stripped):
    rng = np.random.default_rng(0)
    inputs = pd.DataFrame({"stays": rng.poisson(2, 5000), "code": pd.Categorical(rng.geometric(0.01, 5000))})
    labels, members = (inputs.stays + 2 * rng.logistic(size=5000) > 7).to_numpy(int), rng.random(5000) < 0.8
    weights = 1.0 + 4 * labels
    model = lightgbm.LGBMClassifier(subsample=0.5, subsample_freq=1, num_leaves=7, n_estimators=40, verbose=-1)
    model.fit(inputs[members], labels[members], sample_weight=weights[members])

    def fault(weights):
        found = attack_file(model, Candidates(inputs, labels, weights, 0.8), FileAttack(strips_first=is_stripped))
        return LeafFindings(is_stripped, list(found.gaps), found.misfit, False, 0).fault

    assert fault(weights) is None
    assert "No choice of these records" in fault(np.ones(5000))
