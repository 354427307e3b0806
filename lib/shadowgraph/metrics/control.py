"""The attack that needs no model. If it works, members differ from non-members, and no figure means much."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
import scipy.stats
from numpy.typing import NDArray

from shadowgraph.metrics.intervals import Estimate
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Flags, Floats, Rows, each_label

FIT_OF_BASE = "how well the base model fits them"

_WORD_OR_MARK = r"[^\W\u3040-\u9fff]+|[^ ]"
_FEWEST_ON_EACH_SIDE = 10
_AUC_THAT_MATTERS = 0.55


@dataclass(frozen=True)
class Control:
    sees: str
    auc: Estimate
    passed: bool


def run_control(
    labels: NDArray[Any], inputs_NF: Floats | None, members: Flags, person: Rows | None = None
) -> Control | None:
    """Fits a linear model to half of the records, and measures it on the rest.

    With each record's `person`, `members` is of the people, and each is the mean of their records.
    """
    if min(members.sum(), (~members).sum()) < _FEWEST_ON_EACH_SIDE:
        return None
    blocks = [scipy.sparse.hstack([_one_hot(each) for each in each_label(labels)]).tocsr()]
    if inputs_NF is None:
        return _tried("labels", blocks, members, person)
    # Magnitudes too, so that a difference in contrast or sharpness shows.
    centred_NF = np.subtract(inputs_NF, inputs_NF.mean(axis=0, dtype=np.float64), dtype=np.float64)
    sizes_NF = np.abs(centred_NF)
    sizes_NF -= sizes_NF.mean(axis=0)
    for each in (centred_NF, sizes_NF):
        spread = np.sqrt(np.einsum("nf,nf->f", each, each) / len(each))
        each /= np.where(spread > 1e-12, spread, 1) * np.sqrt(2 * each.shape[1])
    return _tried("inputs and labels", [*blocks, centred_NF, sizes_NF], members, person)


def _one_hot(labels: NDArray[Any]) -> Any:
    if labels.dtype.kind == "f":  # Quantities, taken by tenths.
        labels = np.digitize(labels, np.quantile(labels, np.arange(1, 10) / 10))
    codes = np.unique(labels, return_inverse=True)[1]
    return scipy.sparse.csr_matrix((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def run_text_controls(
    words: Sequence[str] | None, lengths: Rows, fit_of_base: Floats | None, members: Flags, person: Rows
) -> Control | None:
    """Each is tried alone, so that a clear difference is not lost among the words. Returns the worst."""
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

    if min(members.sum(), (~members).sum()) < _FEWEST_ON_EACH_SIDE:
        return None
    seen = {"their lengths": _by_tenths(lengths)}
    if fit_of_base is not None:
        seen[FIT_OF_BASE] = _by_tenths(fit_of_base)
    if words is not None:
        # Case and punctuation count, as two sources often differ in nothing else.
        bag = HashingVectorizer(
            token_pattern=_WORD_OR_MARK, lowercase=False, n_features=2**18, binary=True, alternate_sign=False
        )
        seen["a bag of words"] = TfidfTransformer().fit_transform(bag.transform(words))
    controls = [_tried(sees, [features], members, person) for sees, features in seen.items()]
    # Where the texts themselves differ, that explains the base's fit too.
    return max(
        controls, key=lambda each: (not each.passed, not each.passed and each.sees != FIT_OF_BASE, each.auc.value)
    )


def _by_tenths(values: NDArray[Any]) -> Any:
    """A column for each tenth, and one for the rank, which finds a mere shift with fewer records."""
    ranks = np.searchsorted(np.sort(values), values)[:, None] / len(values)
    return scipy.sparse.csr_matrix(
        np.hstack([((10 * ranks).astype(int) == np.arange(10)) / 4, 4 * (ranks - ranks.mean())])
    )


def _side_by_side(blocks: Sequence[Any]) -> scipy.sparse.linalg.LinearOperator:
    """As one matrix. Joined, a dense block would become sparse, and take five times the time and the memory."""
    ends = np.cumsum([each.shape[1] for each in blocks])
    return scipy.sparse.linalg.LinearOperator(
        (blocks[0].shape[0], ends[-1]),
        lambda weights: sum(each @ own for each, own in zip(blocks, np.split(weights, ends[:-1]), strict=True)),
        lambda errors: np.concatenate([each.T @ errors for each in blocks]),
        dtype=np.float64,
    )


def _tried(sees: str, blocks: Sequence[Any], members: Flags, person: Rows | None) -> Control:
    """`blocks` are matrices of features, sparse or dense."""
    if person is not None and not np.array_equal(person, np.arange(len(members))):
        shares = 1 / np.bincount(person)[person]
        means = scipy.sparse.csr_matrix((shares, (person, np.arange(len(person)))))
        blocks = [means @ each for each in blocks]

    rng, fitted = np.random.default_rng(0xC0_47_01), np.zeros(len(members), dtype=bool)
    for side in (members, ~members):
        fitted[rng.permutation(np.flatnonzero(side))[::2]] = True
    # Ridge regression. scikit-learn's would make every `score` wait for that library's import.
    taught = _side_by_side([each[fitted] for each in blocks])
    weights = scipy.sparse.linalg.lsqr(taught, members[fitted] - members[fitted].mean(), damp=np.sqrt(5))[0]
    roc = Roc.of((_side_by_side(blocks) @ weights)[~fitted], members[~fitted])
    auc = roc.auc()
    succeeded = auc.value > _AUC_THAT_MATTERS and roc.beats_chance(tries=10)
    return Control(sees, auc, not succeeded)
