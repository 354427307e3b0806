"""Whether the test records come from another source than the training records, as a later period's do.

No test here sees the target, so what it finds is no leak. Each returns its evidence in words, or None. `members` is of
the people, and `person` gives each record's place among them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowgraph.metrics.control import run_control, run_text_controls
from shadowgraph.metrics.kinship import as_numbers
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Flags, Floats, Rows

_FEWEST_ON_EACH_SIDE = 50
_MOST_FITTED, _MOST_COMPARED, _MOST_OUTPUTS = 5000, 15_000, 16  # They bound the time.
_AUC_THAT_MATTERS = 0.52  # This goes straight into the loss attack's AUC, and that much already reads as a slight leak.
_TRIES = 50  # So about 1 pair of files in 1,000 from one source is taken for shifted.


def other_records(
    labels: NDArray[Any], inputs_NF: Floats, words: Sequence[str] | None, members: Flags, person: Rows
) -> str | None:
    """By the controls that every audit runs."""
    controls = [run_control(labels, inputs_NF, members, person)]
    if words is not None:
        controls.append(run_text_controls(words, np.array([*map(len, words)]), None, members, person))
    for failed in (each for each in controls if each and not each.passed):
        return f"a classifier that sees only {failed.sees} tells them apart, with AUC {failed.auc.value:.2f}"
    return None


def other_labelling(labels: NDArray[Any], inputs_NF: Floats, members: Flags, person: Rows) -> str | None:
    """A change in how the labels follow from the inputs, which the controls miss and an attack takes for a leak.

    A small forest is fitted to some members. Its errors on the other members and on the test records should match.
    """
    from sklearn.ensemble import RandomForestRegressor  # It is slow to import.

    rng = np.random.default_rng(0x5A1F7)
    inside, outside = (rng.permutation(np.flatnonzero(side)) for side in (members, ~members))
    if min(len(inside) // 2, len(outside)) < _FEWEST_ON_EACH_SIDE or not np.ptp(labels):
        return None
    compared = np.r_[inside[1::2][:_MOST_COMPARED], outside[:_MOST_COMPARED]]
    fitted, asked = (np.flatnonzero(np.isin(person, each)) for each in (inside[::2][:_MOST_FITTED], compared))
    labels_NC = as_numbers(labels[np.r_[fitted, asked]])
    if labels_NC.shape[1] > _MOST_OUTPUTS:  # A random projection roughly keeps the size of each error.
        labels_NC = labels_NC @ rng.normal(size=(labels_NC.shape[1], _MOST_OUTPUTS))
    taught_NC, true_NC = np.split(labels_NC, [len(fitted)])
    taught_NF, asked_NF = (np.nan_to_num(inputs_NF[rows].astype(np.float32)) for rows in (fitted, asked))
    # It is too coarse to remember anyone, so a person's other rows don't look like a shift.
    forest = RandomForestRegressor(20, max_depth=6, min_samples_leaf=20, max_features=0.3, random_state=0)
    guessed_NC = forest.fit(taught_NF, taught_NC.squeeze()).predict(asked_NF).reshape(true_NC.shape)
    people, place = np.unique(person[asked], return_inverse=True)
    errors = np.bincount(place, ((guessed_NC - true_NC) ** 2).sum(axis=1)) / np.bincount(place)
    for sign in (1, -1):  # Test records that are easier would hide a leak, as harder ones would feign it.
        roc = Roc.of(sign * errors, members[people])
        if (auc := roc.auc().value) > _AUC_THAT_MATTERS and roc.beats_chance(_TRIES):
            return f"their labels follow from their inputs in another way, which tells them apart with AUC {auc:.2f}"
    return None
