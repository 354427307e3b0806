"""How far the target strays from what the shadows agree on, beside how far each of them does.

It is measured on the wrong classes' outputs, which hardly depend on membership, and so needs three classes.
"""

from dataclasses import dataclass

import numpy as np

from shadowgraph.attacks.held_out import Observations

_FEWEST_CLASSES = 3


@dataclass(frozen=True)
class Noise:
    ratio: float
    """Of the target's distance from the references to a held-out shadow's."""
    is_least: bool
    """Whether every held-out shadow is further."""


def noise_of(seen: Observations) -> Noise | None:
    target_NC, held_out = seen.target.wrong_NC, seen.held_out
    if target_NC.shape[1] < _FEWEST_CLASSES or seen.on_pool or not (held_out and held_out.leaves_references):
        return None
    own, theirs = [], []
    for group, references in held_out.folds:
        usual_NC = references.mean_wrong_NC()
        own.append(np.mean((target_NC - usual_NC) ** 2))
        theirs += [np.mean((each.signals.wrong_NC - usual_NC) ** 2) for each in group]
    if not min(theirs):
        return None
    return Noise(float(np.sqrt(np.mean(own) / np.mean(theirs))), bool(np.mean(own) < min(theirs)))
