"""Every object that a model holds, however deep."""

import inspect
import pickle
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any


class _Visitor(pickle.Pickler):
    def __init__(self, visit: Callable[[Any], None], skips_code: bool) -> None:
        super().__init__(SimpleNamespace(write=len))
        self._visit, self._skips_code = visit, skips_code

    def reducer_override(self, value: Any) -> Any:
        self._visit(value)
        is_code = inspect.isfunction(value)
        return (tuple, ()) if self._skips_code and is_code and not _is_importable(value) else NotImplemented


def _is_importable(code: Any) -> bool:
    return getattr(sys.modules.get(code.__module__), code.__qualname__, None) is code


def visit_parts(model: Any, visit: Callable[[Any], None], skips_code: bool = False) -> None:
    """Visits each before asking for its state, and skips numbers, text and plain containers.

    Raises as pickle does. With `skips_code`, a lambda is no fault.
    """
    _Visitor(visit, skips_code).dump(model)
