"""XGBoost takes a sparse matrix's zeros for missing values, and a dense one's for zeros. No file says which it had."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from shadowgraph.data.features.model_inputs import zeros_as_gaps
from shadowgraph.inputs import Inputs
from shadowgraph.models.trained.xgboost_settings import saved_learner, trees_of
from shadowgraph.records import Floats

# A matrix that would take more than 400 MB as float32 was hardly ever dense.
_MOST_DENSE_CELLS = 10**8
# They bound the table of leaves, which has a cell for each record and tree.
_MOST_ROUNDS, _MOST_LEAF_CELLS = 100, 2 * 10**7
# In the earliest trees the records have nearly the same hessian, so a leaf's hessian counts its records.
_COUNTING_TREES = 3


def misreads_zeros(booster: Any, inputs: Inputs, before: Sequence[Any] = (), missing: float = np.nan) -> bool:
    """Whether the records fill the leaves as training did only if their zeros are read the other way.

    `before` is the pipeline's steps ahead of the booster. Neither labels nor membership have a part in this.
    """
    if inputs.has_pixels or inputs.holds_text:
        return False
    given = inputs.as_array(()).copy()  # Some transformers work in place.
    for step in before:
        given = step.transform(given) if hasattr(step, "transform") else given  # A resampler acts only in `fit`.
    if not scipy.sparse.issparse(given):
        other = zeros_as_gaps(given)
    elif np.prod(given.shape) <= _MOST_DENSE_CELLS:
        other = given.astype(np.float32).toarray()
    else:
        return False
    if not (trees := trees_of(saved_learner(booster))):
        return False
    (unreached, mismatch_T), (other_unreached, other_mismatch_T) = (
        _misfit(booster, trees, each, missing) for each in (given, other)
    )
    # Read rightly, the training records reach every leaf.
    if unreached != other_unreached:
        return 2 * other_unreached < unreached
    telling = np.flatnonzero(mismatch_T != other_mismatch_T)[:_COUNTING_TREES]
    return bool(2 * other_mismatch_T[telling].sum() < mismatch_T[telling].sum())


def _misfit(booster: Any, trees: list[dict[str, Any]], rows: Any, missing: float) -> tuple[int, Floats]:
    """The number of leaves that no record reaches, and how far each tree's leaves are from their shares in training."""
    import xgboost

    count, kept = rows.shape[0], booster.num_boosted_rounds()
    rounds = min(kept, _MOST_ROUNDS, max(_MOST_LEAF_CELLS * kept // (count * len(trees)), 1))
    matrix = xgboost.DMatrix(rows, missing=missing, enable_categorical=True)
    reached_NT = booster.predict(matrix, pred_leaf=True, iteration_range=(0, rounds), validate_features=False)
    reached_NT = reached_NT.reshape(count, -1).astype(int)
    unreached, mismatches = 0, []
    for tree, reached in zip(trees, reached_NT.T, strict=False):
        is_leaf = np.array(tree["left_children"]) < 0
        now, then = np.bincount(reached, minlength=len(is_leaf))[is_leaf], np.array(tree["sum_hessian"])[is_leaf]
        unreached += int((now == 0).sum())
        mismatches.append(np.abs(now / count - then / max(then.sum(), 1e-9)).sum())
    return unreached, np.array(mismatches)
