"""Whether the non-members are near copies of members, as one person's rows are of each other.

A model that trained on a record's near copy has as good as seen the record, so the two sides look alike and a leak
reads as none. Nearness alone shows little, as many strangers share every category. So a record counts only as far as
its nearest member is nearer than chance would put one, and gives away a label that the other records don't.
"""

import hashlib
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowgraph.metrics.intervals import Estimate, Z, proportion
from shadowgraph.metrics.ranks import ranks
from shadowgraph.records import Flags, Floats, Rows, each_label

_MOST_PAIRS, _MOST_MEMBERS, _ASKED_AT_ONCE = 50_000_000, 100_000, 16  # They bound the time and the memory.
_FEWEST_ON_EACH_SIDE = 64
_NEAREST = 1e-10  # No distance is less, so each has a logarithm.
_NEIGHBOURHOOD = 128  # More than most people have rows.
_MOST_VALUES_OF_A_CATEGORY = 20
_FLAG = 0.35  # Another category, which changes two flags, is then as far as half of a number's range.
_BY_CHANCE = 0.1  # So at most about this share of strangers can count, however predictable their labels.
# With no label to bear it out, nearness must be rarer, and count only beyond what a table of small counts gives.
_BY_CHANCE_ALONE, _STRANGERS_SO_NEAR = 0.02, 0.35
_SEED = 0xC0_91E5

_measured: dict[bytes, Estimate] = {}
"""By a digest of the records. No model has a part in it, and a sweep asks for each stage of each candidate."""


def share_of_near_copies(inputs_NF: Floats, labels: NDArray[Any] | None, members: Flags) -> Estimate | None:
    """Of the non-members. None if there are too few records to tell."""
    rng = np.random.default_rng(_SEED)
    known, asked = (rng.permutation(np.flatnonzero(side)) for side in (members, ~members))
    known = known[:_MOST_MEMBERS]
    asked = asked[: _MOST_PAIRS // max(len(known), 1)]
    if min(len(known), len(asked)) < _FEWEST_ON_EACH_SIDE:
        return None
    rows = np.r_[known, asked]
    sample = inputs_NF[rows], None if labels is None else labels[rows], len(known)
    if (key := hashlib.sha256(pickle.dumps(sample)).digest()) not in _measured:
        _measured[key] = _share(*sample)
    return _measured[key]


def _share(inputs_NF: Floats, labels: NDArray[Any] | None, count: int) -> Estimate:
    """The first `count` records are the members."""
    asked = len(inputs_NF) - count
    categories_NF, numbers_NF = _in_two_blocks(inputs_NF)
    neighbours_AK, by_chance = _neighbours(categories_NF, numbers_NF, count)
    if labels is None:
        beyond = (by_chance < _BY_CHANCE_ALONE).mean() - _STRANGERS_SO_NEAR
        return proportion(max(beyond, 0) / (1 - _STRANGERS_SO_NEAR) * asked, asked)
    surprise_NC = _unexplained(np.hstack([categories_NF, numbers_NF]), labels)
    # The far part of a neighbourhood has what is usual there, and none of a person's own rows.
    usual_AC = np.stack([surprise_NC[far].mean(axis=0) for far in neighbours_AK[:, neighbours_AK.shape[1] // 4 :]])
    own_AC, nearest_AC = surprise_NC[count:] - usual_AC, surprise_NC[neighbours_AK[:, 0]] - usual_AC
    shared = (own_AC * nearest_AC).sum(axis=1) * (by_chance < _BY_CHANCE)
    sizes = (own_AC**2 + nearest_AC**2).sum(axis=1) / 2 + 1e-12
    share = shared.sum() / sizes.sum()
    reach = Z * np.linalg.norm(shared - share * sizes) / sizes.sum()
    return Estimate(*np.clip([share, share - reach, share + reach], 0, 1).tolist())


def _in_two_blocks(inputs_NF: Floats) -> tuple[Floats, Floats]:
    """The columns of few values, and the others. Both are ranks, which no unit or outlier can distort."""
    values = np.array([len(np.unique(column)) for column in inputs_NF.T])
    ranks_NF = np.apply_along_axis(ranks, 0, inputs_NF) / len(inputs_NF)
    ranks_NF = np.where(values == 2, _FLAG * (inputs_NF > inputs_NF.min(axis=0)), ranks_NF)
    ranks_NF -= ranks_NF.mean(axis=0)
    few = values <= _MOST_VALUES_OF_A_CATEGORY
    return ranks_NF[:, few & ~few.all()], ranks_NF[:, ~few | few.all()]


def _neighbours(categories_NF: Floats, numbers_NF: Floats, members: int) -> tuple[Rows, Floats]:
    """Each non-member's nearest members in order, and how many would be as near as the first by chance.

    That is the number whose categories are as near, times the share whose numbers are. A share too small to count is
    carried on from the neighbourhood's edge, by the rate at which the neighbours thin out.
    """
    size, found = min(_NEIGHBOURHOOD, members // 8), []
    for by_category, by_number in zip(_squared(categories_NF, members), _squared(numbers_NF, members), strict=True):
        whole = by_category + by_number
        near = np.argpartition(whole, size, axis=1)[:, :size]
        near = np.take_along_axis(near, np.take_along_axis(whole, near, 1).argsort(axis=1, kind="stable"), 1)
        category, number = (np.take_along_axis(each, near[:, :1], 1) for each in (by_category, by_number))
        counts = (by_category <= category).sum(axis=1), (by_number <= number).sum(axis=1)
        middle, edge = np.sort(np.partition(by_number, size, axis=1)[:, : size + 1])[:, [size // 2, size]].T
        found.append((near, *counts, (by_number == number).sum(axis=1), number[:, 0], middle, edge))
    near, alike, nearer, tied, number, middle, edge = map(np.concatenate, zip(*found, strict=True))
    power = np.log(2) / max(np.median(np.log(edge / middle)), 1e-3)
    carried_on = np.maximum(size * np.minimum(number / edge, 1) ** power, tied - 1)
    return near, alike * np.where(nearer < size, carried_on, nearer) / members


def _squared(features_NF: Floats, members: int) -> Iterator[Floats]:
    """The distances to the members, for a few non-members at a time. They are rounded, so that equal ones tie."""
    squares_N, members_FM = np.einsum("nf,nf->n", features_NF, features_NF), features_NF[:members].T.copy()
    for start in range(members, len(features_NF), _ASKED_AT_ONCE):
        asked = slice(start, start + _ASKED_AT_ONCE)
        if not features_NF.shape[1]:
            yield np.broadcast_to(_NEAREST, (len(squares_N[asked]), members))
            continue
        distances_AM = -2 * features_NF[asked] @ members_FM
        distances_AM += squares_N[:members]
        distances_AM += squares_N[asked, None]
        yield np.maximum(distances_AM.round(10, out=distances_AM), _NEAREST, out=distances_AM)


def as_numbers(labels: NDArray[Any]) -> Floats:
    """A column for each class, or one of a quantity's ranks."""
    if labels.dtype.kind == "f":
        return np.asarray(ranks(labels)[:, None] / len(labels))
    return np.hstack([each[:, None] == np.unique(each) for each in each_label(labels)], dtype=np.float64)


def _unexplained(features_NF: Floats, labels: NDArray[Any]) -> Floats:
    """What a ridge regression leaves of each label."""
    labels_NC = as_numbers(labels)
    labels_NC = labels_NC - labels_NC.mean(axis=0)
    weights = np.linalg.solve(features_NF.T @ features_NF + np.eye(features_NF.shape[1]), features_NF.T @ labels_NC)
    return np.asarray(labels_NC - features_NF @ weights)
