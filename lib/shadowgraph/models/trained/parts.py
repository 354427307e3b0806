"""Every object that a model holds, however deep."""

import pickle
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any


class _Visitor(pickle.Pickler):
    def __init__(self, visit: Callable[[Any], None]) -> None:
        super().__init__(SimpleNamespace(write=len))
        self._visit = visit

    def reducer_override(self, value: Any) -> Any:
        self._visit(value)
        return NotImplemented


def visit_parts(model: Any, visit: Callable[[Any], None]) -> None:
    """Visits each before asking for its state, and skips numbers, text and plain containers. Raises as pickle does."""
    _Visitor(visit).dump(model)
