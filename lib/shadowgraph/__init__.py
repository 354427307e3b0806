"""Audits what a model leaks about its training data. docs/python.md describes these names."""

import importlib
from typing import TYPE_CHECKING, Any

from shadowgraph.errors import AuditError, GateCrossedError, InputError
from shadowgraph.version import __version__

if TYPE_CHECKING:
    from shadowgraph.api import Result, SweepResult, audit, check, score, sweep, train_shadows
    from shadowgraph.models.loss_functions import LossRecipe
    from shadowgraph.models.recipe import Recipe
    from shadowgraph.models.recording.callback import AuditCallback as AuditCallback

__all__ = [
    "AuditError",
    "GateCrossedError",
    "InputError",
    "LossRecipe",
    "Recipe",
    "Result",
    "SweepResult",
    "__version__",
    "audit",
    "check",
    "score",
    "sweep",
    "train_shadows",
]


def __getattr__(name: str) -> Any:
    # On first use: every worker imports this package, and most need neither torch nor the report.
    if name == "AuditCallback":  # It is not in __all__, as it needs the hf extra.
        return importlib.import_module("shadowgraph.models.recording.callback").AuditCallback
    if name not in __all__:
        raise AttributeError(f"module 'shadowgraph' has no attribute '{name}'")
    module = {"Recipe": "models.recipe", "LossRecipe": "models.loss_functions"}.get(name, "api")
    return getattr(importlib.import_module(f"shadowgraph.{module}"), name)
