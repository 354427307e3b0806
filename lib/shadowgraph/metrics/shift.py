"""Whether the test records come from another source than the training records, as a later period's do.

Neither test sees the target, so what it finds is no leak. The linear control finds other inputs or labels. It misses a
change in how the labels follow from the inputs, which is the shift that an attack most readily takes for a leak.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowgraph.metrics.control import run_control
from shadowgraph.metrics.kinship import as_numbers
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Flags, Floats, Rows

_MOST_FITTED, _FEWEST_ON_EACH_SIDE = 5000, 50
_AUC_THAT_MATTERS = 0.52  # This goes straight into the loss attack's AUC, and that much already reads as a slight leak.
_TRIES = 50  # So about 1 pair of files in 1,000 from one source is taken for shifted.


def find_shift(labels: NDArray[Any], inputs_NF: Floats, members: Flags, person: Rows) -> str | None:
    """The evidence, in words. `members` is of the people, and `person` gives each record's place among them."""
    if (control := run_control(labels, inputs_NF, members, person)) and not control.passed:
        return f"their {control.sees} alone tell them apart, with AUC {control.auc.value:.2f}"
    if (auc := _by_errors(as_numbers(labels), inputs_NF, members, person)) is not None:
        return f"their labels follow from their inputs in another way, which tells them apart with AUC {auc:.2f}"
    return None


def _by_errors(labels_NC: Floats, inputs_NF: Floats, members: Flags, person: Rows) -> float | None:
    """Fits a small forest to some members. Its errors on the other members and on the test records should match."""
    from sklearn.ensemble import RandomForestRegressor  # It is slow to import.

    if min(members.sum() // 2, (~members).sum()) < _FEWEST_ON_EACH_SIDE or not np.ptp(labels_NC, axis=0).any():
        return None
    chosen = np.random.default_rng(0x5A1F7).permutation(np.flatnonzero(members))[::2][:_MOST_FITTED]
    fitted = np.isin(np.arange(len(members)), chosen)
    rows, inputs_NF = fitted[person], np.nan_to_num(inputs_NF.astype(np.float32))
    # It is too coarse to remember anyone, so a person's other rows don't look like a shift.
    forest = RandomForestRegressor(20, max_depth=6, min_samples_leaf=20, max_features=0.3, random_state=0)
    forest.fit(inputs_NF[rows], labels_NC[rows].squeeze())
    errors = ((forest.predict(inputs_NF).reshape(labels_NC.shape) - labels_NC) ** 2).sum(axis=1)
    of_people = (np.bincount(person, errors) / np.bincount(person))[~fitted]
    # Test records that are easier would hide a leak, as harder ones would feign it.
    roc = max((Roc.of(sign * of_people, members[~fitted]) for sign in (1, -1)), key=lambda each: each.auc().value)
    return roc.auc().value if roc.auc().value > _AUC_THAT_MATTERS and roc.beats_chance(_TRIES) else None
