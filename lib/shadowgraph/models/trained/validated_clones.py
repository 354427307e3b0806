"""What a clone must do otherwise where its target had validation records.

A booster's clone needs none of them: it stops at the round where they stopped the target.
"""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from shadowgraph.models.trained.clones import identity_of
from shadowgraph.models.validated_fit import PREFIT
from shadowgraph.provenance.source import LiveRecipe


def as_validated(clone: LiveRecipe, fitted: Any, members: int) -> LiveRecipe:
    """`clone` is of the `fitted` model, and is changed in place. `members` is the number of training records."""
    return (
        LiveRecipe(clone.recipe, identity=identity_of(clone.recipe))
        if _change(clone.recipe, fitted, members)
        else clone
    )


def _change(fresh: Any, fitted: Any, members: int) -> bool:
    """Whether anything had to change."""
    fitted = getattr(fitted, "best_estimator_", fitted)
    if isinstance(fitted, FrozenEstimator):
        return _change(fresh, fitted.estimator, members)
    if isinstance(fitted, Pipeline):
        return _change(fresh[-1], fitted[-1], members)
    if hasattr(fitted, "cv") and isinstance(getattr(fitted, "estimator", None), FrozenEstimator):
        _change(fresh.estimator, fitted.estimator, members)
        fresh.set_params(cv=PREFIT, **{"refit": False} if hasattr(fresh, "refit") else {})
        return True
    # Histogram boosting whose first tree has every member was given `X_val`, and held none of them out.
    if getattr(fitted, "do_early_stopping_", False) and fitted._predictors[0][0].nodes["count"][0] == members:
        fresh.set_params(early_stopping=False)
        return True
    return False
