"""How far the target strays from what the shadows agree on, beside how far each of them does.

It is measured on the wrong classes' outputs, which hardly depend on membership, and so needs three classes.

Much of that distance comes from a few numbers that move all records at once: how strongly a run happens to link one
class to another. They widen the scores of non-members, so the flags must allow for them. But being few, they don't
average out, and would let one lucky run hide its lack of noise. So steadiness is judged without them.
"""

from dataclasses import dataclass

import numpy as np

from shadowgraph.attacks.held_out import Observations
from shadowgraph.records import Floats, Rows

_FEWEST_CLASSES = 3  # With two, the one wrong class's output depends on membership.
_MOST_CLASSES = 32  # More would add little evidence, and the fit's cost grows with their square.
# Runs of one DP-SGD recipe vary by about 7% in this ratio, so few come this low, and half the noise gives about 0.7.
_LEAST_RECORD_RATIO = 0.85


@dataclass(frozen=True)
class Noise:
    ratio: float
    """Of the target's distance from the references to a held-out shadow's."""
    record_ratio: float
    """The same, without what moves whole classes."""
    is_least: bool
    """Whether every held-out shadow is further, by that second measure."""

    @property
    def steadier(self) -> bool:
        """The mark of a target that was trained with less noise than the shadows."""
        return self.is_least and self.record_ratio < _LEAST_RECORD_RATIO


def noise_of(seen: Observations) -> Noise | None:
    return noise_from(distances_of(seen))


def noise_from(distances_M2: Floats | None) -> Noise | None:
    if distances_M2 is None or not distances_M2[1:, 0].min():
        return None
    own, theirs_H2 = distances_M2[0], distances_M2[1:]
    usual = theirs_H2.mean(axis=0)
    ratio, record_ratio = np.sqrt(np.divide(own, usual, out=np.ones(2), where=usual > 0))
    return Noise(float(ratio), float(record_ratio), bool(own[1] < theirs_H2[:, 1].min()))


def distances_of(seen: Observations) -> Floats | None:
    """The target's two, and then each held-out shadow's. Those of several blocks of records can be added."""
    target, held_out = seen.target.classes, seen.held_out
    if not target or target.wrong_NC.shape[1] < _FEWEST_CLASSES:
        return None
    if seen.on_pool or not (held_out and held_out.leaves_references):
        return None
    own, theirs = [], []
    for group, references in held_out.folds:
        usual_NC = references.mean_wrong_NC
        own.append(_distances(target.wrong_NC, usual_NC, target.labels))
        theirs += [_distances(each.signals.wrong_NC, usual_NC, target.labels) for each in group]
    return np.array([np.mean(own, axis=0), *theirs])


def _distances(wrong_NC: Floats, usual_NC: Floats, labels: Rows) -> tuple[float, float]:
    """Mean squares: of the whole difference, and of what neither the label nor the usual outputs explain."""
    off_NC = wrong_NC - usual_NC
    rest_NC, basis_NC = (_less_label_means(each[:, :_MOST_CLASSES], labels) for each in (off_NC, usual_NC))
    rest_NC -= basis_NC @ np.linalg.lstsq(basis_NC.T @ basis_NC, basis_NC.T @ rest_NC)[0]
    return float(np.mean(off_NC**2)), float(np.mean(rest_NC**2))


def _less_label_means(values_NC: Floats, labels: Rows) -> Floats:
    totals = np.column_stack([np.bincount(labels, column) for column in values_NC.T])
    return np.asarray(values_NC - totals[labels] / np.bincount(labels)[labels, None])
