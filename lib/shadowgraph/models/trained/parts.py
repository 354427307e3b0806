"""Every object that a model holds, however deep."""

import inspect
import pickle
import sys
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, TypeVar

Entry = TypeVar("Entry")


class _Visitor(pickle.Pickler):
    def __init__(self, visit: Callable[[Any], None], skips_code: bool) -> None:
        super().__init__(SimpleNamespace(write=len))
        self._visit, self._skips_code = visit, skips_code

    def reducer_override(self, value: Any) -> Any:
        self._visit(value)
        is_code = inspect.isfunction(value) or inspect.isclass(value)
        return (tuple, ()) if self._skips_code and is_code and not _is_importable(value) else NotImplemented


def _is_importable(code: Any) -> bool:
    return getattr(sys.modules.get(code.__module__), code.__qualname__, None) is code


def visit_parts(model: Any, visit: Callable[[Any], None], skips_code: bool = False) -> None:
    """Visits each before asking for its state, and skips numbers, text and plain containers.

    Raises as pickle does. With `skips_code`, a lambda or a local class is no fault.
    """
    _Visitor(visit, skips_code).dump(model)


def parts_of(model: Any) -> list[Any]:
    """Itself first."""
    parts: list[Any] = []
    visit_parts(model, parts.append, skips_code=True)
    return parts


def by_class(table: Mapping[str, Entry], part: Any) -> Entry | None:
    """The entry of its class or its nearest base, named by package, as in "sklearn.Pipeline". It imports nothing."""
    names = (f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(part).__mro__)
    return next((table[name] for name in names if name in table), None)
