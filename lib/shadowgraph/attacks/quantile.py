"""An attack that needs no shadows, and so no recipe (Bertran et al., 2023).

A regression learns, from known non-members, what confidence the target gives a record that it has not seen. A record
scores by how far it stands above that.
"""

import numpy as np
import scipy.special
from threadpoolctl import threadpool_limits

from shadowgraph.attacks.held_out import Observations, Scores
from shadowgraph.attacks.signals import Stat
from shadowgraph.metrics.ranks import ranks
from shadowgraph.records import Flags, Floats, each_label

_MOST_CLASS_COLUMNS = 100
_FOLDS = 4


def quantile(seen: Observations) -> Scores:
    known, target = seen.non_members, seen.target
    assert known
    confidence = scipy.special.ndtri(ranks(target[Stat.CONFIDENCE]) / (len(target) + 1))
    columns = [*map(_label_columns, each_label(known.labels)), *([] if known.inputs_NF is None else [known.inputs_NF])]
    if 2 < target.wrong_NC.shape[1] <= _MOST_CLASS_COLUMNS:  # What it is confused with says more than raw inputs do.
        columns += [target.wrong_NC, np.sort(target.wrong_NC, axis=1)[:, -3:], target.wrong_NC.std(axis=1)[:, None]]
    features_NF = np.hstack(columns, dtype=np.float32)
    usual = _regressed(features_NF, confidence, known.flags)
    spread = _regressed(usual[:, None], np.abs(confidence - usual), known.flags, leaf=max(known.flags.sum() // 10, 5))
    return Scores((confidence - usual) / (spread + 0.05))


def _label_columns(labels: Floats) -> Floats:
    values = np.unique(labels)
    return labels[:, None] == values if len(values) <= _MOST_CLASS_COLUMNS else labels[:, None]


def _regressed(features_NF: Floats, values: Floats, known: Flags, leaf: int = 10) -> Floats:
    """Every record gets one model that has not seen it, so those that fix the threshold score as the others do."""
    from sklearn.ensemble import HistGradientBoostingRegressor  # It is slow to import.

    fold, predicted = np.random.default_rng(0xF01D).integers(_FOLDS, size=len(values)), np.empty(len(values))
    model = HistGradientBoostingRegressor(
        max_leaf_nodes=15, min_samples_leaf=int(leaf), max_features=0.3, random_state=0
    )
    with threadpool_limits(1):  # Its threads spin on a busy machine. A limit from before the import missed them.
        for own in (fold == number for number in np.unique(fold)):
            predicted[own] = model.fit(features_NF[known & ~own], values[known & ~own]).predict(features_NF[own])
    return predicted
