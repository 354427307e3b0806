"""The weight that each record has when a model trains on it.

Shadows train on test records too, so those need weights. If the members' weights could be told from the others',
the shadows would carry the true membership to the attacks. So the others get weights that are like the members'.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
from numpy.typing import NDArray

from shadowgraph.data.examples import Examples
from shadowgraph.errors import InputError
from shadowgraph.records import Flags, Floats, Membership, Rows

_SEED = 0x5CA1E
_CHANCE_OF_A_FALSE_DIFFERENCE = 0.001  # Little is lost by one, as the weights are then derived or drawn.
_LABEL_BANDS = 10  # A regression's labels are cut into these, in place of classes.
_LEAST_COVER = 0.9  # A column that says nothing of more records than this, such as a name, fits by accident.
_FEWEST_FOR_A_TREND = 20  # Fewer distinct values could be in order by chance.
_DIGITS = 6  # A file may round one weight in two ways.


def weighed(examples: Examples, membership: Membership | None) -> tuple[Floats, list[str]]:
    """Every record's weight, and sentences on those that were supplied. `examples.weights` is NaN where none was given.

    Only the members' zeros stay. Where the members are not known, any record may be one.
    """
    given = examples.weights
    assert given is not None
    member = membership.member if membership and membership.member.any() else np.ones(len(given), dtype=bool)
    donors = member & (given > 0)
    if not donors.any():
        raise InputError("Every training record has a weight of 0. Give the weights that the model was fitted with.")
    strata, notes = _strata(examples), []
    own = ~member & (given > 0)
    if own.any() and _differ(given, donors, own, strata):
        notes.append("The test records' weights are unlike the training records', so they are not used.")
        own[:] = False
    weights = np.where(member | own, given, np.nan)
    if not (gaps := np.isnan(weights)).any():
        return weights, notes
    for source, derived in _derivations(examples, donors):
        if (found := gaps & (derived > 0)).sum() >= _LEAST_COVER * gaps.sum():
            notes.append(f"The weights follow from {source}, which gave {found.sum():,} test records theirs.")
            weights[found], gaps = derived[found], gaps & ~found
            break
    if gaps.any():
        notes.append(f"{gaps.sum():,} test records got the weight of a random training record with a like label.")
        rng = np.random.default_rng(_SEED)
        for stratum in np.unique(strata[gaps]):
            wanting, alike = gaps & (strata == stratum), donors & (strata == stratum)
            weights[wanting] = rng.choice(given[alike if alike.any() else donors], wanting.sum())
    return weights, notes


def _strata(examples: Examples) -> Rows:
    labels = examples.labels
    if labels.ndim > 1:
        return np.unique(labels, axis=0, return_inverse=True)[1]
    if examples.class_names:
        return labels
    return np.searchsorted(np.quantile(labels, np.linspace(0, 1, _LABEL_BANDS + 1)[1:-1]), labels)


def _differ(weights: Floats, members: Flags, others: Flags, strata: Rows) -> bool:
    """As where a test file has 1 in every row, or each file's weights were scaled to sum to 1."""
    shared = [strata == each for each in np.intersect1d(strata[members], strata[others])]
    chances = [
        scipy.stats.ks_2samp(weights[members & rows], weights[others & rows], method="asymp").pvalue
        for rows in (np.ones(len(weights), dtype=bool), *shared)
        if min((members & rows).sum(), (others & rows).sum()) > 1
    ]
    return any(chance * len(chances) < _CHANCE_OF_A_FALSE_DIFFERENCE for chance in chances)


def _derivations(examples: Examples, donors: Flags) -> Iterator[tuple[str, Floats]]:
    """Rules that give each of the donors its weight, the simplest first. They give NaN where they don't reach."""
    assert examples.weights is not None
    weights, labels = examples.weights, _strata(examples) if examples.labels.ndim > 1 else examples.labels
    named = examples.inputs.readable_columns(examples.column_names) | examples.traits.groups
    sources = {"the label": labels} | {f"'{name}'": values for name, values in named.items()}
    for source, values in sources.items():
        yield source, _by_value(weights, donors, values)
    for source, values in sources.items():
        if values.dtype.kind in "iuf":
            yield source, _by_trend(weights, donors, values.astype(np.float64))
    if examples.class_names:
        for name, values in named.items():
            yield f"the label and '{name}'", _by_value(weights, donors, labels, values)


def _by_value(weights: Floats, donors: Flags, *keys: NDArray[Any]) -> Floats:
    groups = pd.Series(np.where(donors, weights, np.nan)).groupby(list(keys), dropna=False, sort=False)
    least, most = (groups.transform(end).to_numpy() for end in ("min", "max"))
    repeats = 2 * groups.count().gt(0).sum() <= donors.sum()  # Values that each occur once fit any weights.
    holds = repeats and np.allclose(least[donors], most[donors], rtol=10.0**-_DIGITS, atol=0)
    return least if holds else np.full(len(weights), np.nan)


def _by_trend(weights: Floats, donors: Flags, values: Floats) -> Floats:
    """For weights that only rise, or only fall, with a quantity."""
    rows = np.flatnonzero(donors & np.isfinite(values))
    known, first, place = np.unique(values[rows], return_index=True, return_inverse=True)
    theirs = weights[rows][first]
    steps = np.diff(theirs)
    one_each = np.allclose(theirs[place], weights[rows], rtol=10.0**-_DIGITS, atol=0)
    if len(known) < _FEWEST_FOR_A_TREND or not one_each or not ((steps >= 0).all() or (steps <= 0).all()):
        return np.full(len(weights), np.nan)
    return np.asarray(np.interp(values, known, theirs))
