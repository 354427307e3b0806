"""The weights that a learner's `class_weight` adds to the records' own."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from shadowgraph.models.leaves.reading import Candidates


def with_class_weights(learner: Any, candidates: Candidates, by_weight: bool = False) -> tuple[Candidates, int]:
    """Also returns how many classes have a weight that is only estimated, as it followed from the members' labels.

    `by_weight` is for a learner that balances the classes' total weights, and not their counts.
    """
    wanted, labels = getattr(learner, "class_weight", None), candidates.labels
    if wanted is None or not hasattr(learner, "classes_"):
        return candidates, 0
    if not isinstance(wanted, str):
        of_each = zip(learner.classes_, labels.T, strict=True) if labels.ndim > 1 else [(learner.classes_, labels)]
        tables = wanted if isinstance(wanted, list) else [wanted]
        factors = [
            np.array([table.get(name, 1.0) for name in classes])[own]
            for table, (classes, own) in zip(tables, of_each, strict=True)
        ]
        return replace(candidates, weights=candidates.weights * np.prod(factors, axis=0)), 0
    if by_weight and labels.ndim == 1:
        totals = np.bincount(labels, candidates.weights)
        factor_N = totals.sum() / (totals > 0).sum() / totals[labels].clip(1e-300)
    else:
        factor_N = compute_sample_weight("balanced", labels)
    doubted = len(learner.classes_) if labels.ndim == 1 else 0
    return replace(candidates, weights=candidates.weights * factor_N), doubted
