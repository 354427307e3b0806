"""Takes a model apart, as pickling it would, so that nothing has to be known of its class."""

import copyreg
import datetime
import decimal
import inspect
import json
import types
from array import array as plain_array
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from shadowgraph.files import native
from shadowgraph.files.pieces import FEWEST_IN_A_LIST, Holder, Inventory, Piece

_CELLS = (int, float, str, np.number, np.bool_, np.datetime64, datetime.date, decimal.Decimal, type(None), type(pd.NA))
_HOLD_NO_DATA = (type, types.ModuleType, np.dtype, np.ufunc, range, slice)
_LONGEST_PLAIN_BYTES = 64  # Room for a digest or a seed.
_LONGEST_PLAIN_TEXT = 20_000  # Anything longer is taken for an encoding of something else.
_MOST_KEPT_APART = 1000  # Of the arrays in one place. More are the rows of a table, and only that is searched.
_MOST_ATTRIBUTES = 200  # An object with more is a look-up, and their names may be people's values.

_Part = tuple[Any, str, Holder]


def take_apart(model: Any, beside: dict[str, Any] | None = None) -> Inventory:
    """`beside` is what the other files of its folder hold, by their names."""
    walk = _Walk()
    waiting: list[_Part] = [(model, "the file", walk.top)]
    waiting += [(each, name, Holder(None)) for name, each in (beside or {}).items()]
    while waiting:  # Not by recursion, as a model's own tree of rows may be deep.
        waiting += reversed(list(walk.open(*waiting.pop())))
    return walk.finish()


class _Walk:
    def __init__(self) -> None:
        self._found = Inventory()
        self.top = self._found.top
        self._seen: dict[int, Any] = {}  # It keeps each object alive, so that no id is used again.
        self._vectors: dict[tuple[str, int], list[Piece]] = defaultdict(list)
        self._cells: dict[str, list[Any]] = defaultdict(list)
        self._texts: dict[str, list[str]] = defaultdict(list)

    def finish(self) -> Inventory:
        """Rows may be kept one to a list or to an object, so what shares a place is put together again."""
        for where, cells in self._cells.items():
            self._add_cells(cells, where, Holder(None))
        for (where, _), alike in self._vectors.items():
            if len(alike) > 1:
                self._found.pieces.append(Piece(where, alike[0].holder, np.stack([each.numbers for each in alike])))
            self._found.pieces += alike if len(alike) <= _MOST_KEPT_APART else []
        self._found.texts += self._texts.items()
        return self._found

    def open(self, value: Any, where: str, holder: Holder) -> Iterable[_Part]:
        if isinstance(value, _CELLS):
            self._cells[where].append(value)
            return self._within_text(value, where, holder) if isinstance(value, str) else ()
        if isinstance(value, _HOLD_NO_DATA) or id(value) in self._seen:
            return ()
        self._seen[id(value)] = value
        if isinstance(value, bytes | bytearray | memoryview):
            return self._open_bytes(bytes(value), where, holder)
        if isinstance(value, np.ndarray | plain_array | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
            return self._open_array(value, where, holder)
        if isinstance(value, pd.DataFrame):
            self._add(value, where, holder)
            return [(each, where, holder) for each in (value.index, value.columns, *(c for _, c in value.items()))]
        if scipy.sparse.issparse(value) or (hasattr(type(value), "detach") and hasattr(value, "shape")):
            self._add(value, where, holder)
            return ()
        if isinstance(value, dict | list | tuple | set | frozenset | deque):
            return self._open_container(value, where, holder)
        return self._open_object(value, Holder(value, holder, where))

    def _add(self, held: Any, where: str, holder: Holder) -> None:
        if held.shape and all(held.shape):
            holder.pieces.append(piece := Piece(where, holder, held))
            is_vector = len(held.shape) == 1 and isinstance(held, np.ndarray)
            (self._vectors[where, held.shape[0]] if is_vector else self._found.pieces).append(piece)

    def _add_cells(self, cells: list[Any], where: str, holder: Holder) -> None:
        texts = [str(cell) for cell in cells if isinstance(cell, str)]
        if len(texts) >= FEWEST_IN_A_LIST:
            self._found.texts.append((where, texts))
        elif texts:
            self._texts[where] += texts
        if len(cells) > 1:
            self._add(np.array(cells, dtype=object), where, holder)

    def _open_container(self, value: Any, where: str, holder: Holder) -> Iterator[_Part]:
        for items in (list(value), list(value.values())) if isinstance(value, dict) else (list(value),):
            cells = [each for each in items if isinstance(each, _CELLS)]
            self._add_cells(cells, where, holder)
            yield from ((each, where, holder) for each in items if not isinstance(each, _CELLS))
            for text in (each for each in cells if isinstance(each, str) and len(each) > _LONGEST_PLAIN_BYTES):
                yield from self._within_text(text, where, holder)
        if attributes := getattr(value, "__dict__", None):  # A model may be a subclass of a container.
            yield attributes, where, holder

    def _open_array(self, value: Any, where: str, holder: Holder) -> Iterator[_Part]:
        if isinstance(value, pd.Series):
            yield value.index, where, holder
        if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
            yield value.dtype.categories, where, holder
        array = np.asarray(value)
        if names := array.dtype.names:
            yield pd.DataFrame({name: array[name] for name in names if array[name].ndim == 1}), where, holder
            yield from ((array[name], where, holder) for name in names if array[name].ndim != 1)
        elif array.dtype.kind == "V" or array.dtype == "S1":  # Compiled code keeps its own structures so.
            yield array.tobytes(), where, holder
        elif array.dtype.kind not in "OUST":
            self._add(array, where, holder)
        elif array.ndim == 2 and all(isinstance(cell, _CELLS) for cell in array.flat):
            yield pd.DataFrame(array), where, holder
        else:
            yield array.ravel().tolist(), where, holder

    def _open_bytes(self, data: bytes, where: str, holder: Holder) -> Iterator[_Part]:
        try:
            text = data.decode()
        except UnicodeDecodeError:
            text = "\0"
        if "\0" not in text:
            yield text, where, holder
        elif len(data) > _LONGEST_PLAIN_BYTES:
            self._found.unread.append(where)

    def _within_text(self, text: str, where: str, holder: Holder) -> Iterator[_Part]:
        if text.startswith(("[", "{")):
            with suppress(ValueError):
                yield json.loads(text), where, holder
                return
        if len(text) > _LONGEST_PLAIN_TEXT:
            self._found.unread.append(where)

    def _open_object(self, value: Any, own: Holder) -> Iterable[_Part]:
        assert own.parent
        own.parent.children.append(own)
        kind = type(value).__name__
        if shown := native.shown(value):
            self._found.has_trees |= shown.has_trees
            self._found.hashed += [shown.hashed] if shown.hashed else []
            self._found.unread += [f"{kind}.{shown.unread}"] if shown.unread else []
            return [(part, f"{kind}.{name}", own) for name, part in shown.parts]
        try:
            attributes, others = _what_a_function_holds(value) if inspect.isfunction(value) else _state(value)
        except Exception:  # A handle to memory outside Python refuses in a way of its own.
            self._found.unread.append(own.where)
            return ()
        if any(map(_are_nodes, attributes.values())):
            self._found.has_trees = True  # Its thresholds are no finding, and its leaves have an attack of their own.
            return ()
        with suppress(Exception):  # A model of the user's own may not list its settings.
            sizes = [attributes.get("n_features_in_"), *_settings(value)]
            self._found.settings |= {int(each) for each in sizes if isinstance(each, int | np.integer)}
        named = [(part, f"{kind}.{name}", own) for name, part in attributes.items()]
        return [*named, *((part, own.where, own) for part in others)]


def _are_nodes(value: Any) -> bool:
    names = value.dtype.names if isinstance(value, np.ndarray) else None
    return {"left", "right"} <= {name.removesuffix("_child") for name in names or ()}


def _settings(value: Any) -> Iterator[Any]:
    for each in value.get_params(deep=False).values() if hasattr(value, "get_params") else ():
        yield from each if isinstance(each, tuple | list) else [each]


def _state(value: Any) -> tuple[dict[str, Any], list[Any]]:
    """What a pickle would hold of it: its attributes by name, and the rest."""
    reduced = copyreg.dispatch_table.get(type(value), lambda each: each.__reduce_ex__(4))(value)
    if isinstance(reduced, str):  # It is saved by its name alone.
        return {}, []
    parts: tuple[Any, ...] = (*reduced, None, None, None)
    _, arguments, state, items, pairs = parts[:5]
    attributes: dict[Any, Any] = {}
    others = [*arguments, list(items or ()), dict(pairs or ())]
    for each in state if isinstance(state, tuple) else [state]:
        if isinstance(each, dict) and len(each) <= _MOST_ATTRIBUTES and all(str(key).isidentifier() for key in each):
            attributes |= each
        else:
            others.append(each)
    return attributes, others


def _what_a_function_holds(function: Any) -> tuple[dict[str, Any], list[Any]]:
    """One that can be imported is saved by its name. Any other is saved whole, with the variables that it uses."""
    if function.__module__ != "__main__" and "<" not in function.__qualname__:
        return {}, []
    used = inspect.getclosurevars(function)
    return {**used.globals, **used.nonlocals}, [function.__defaults__, function.__kwdefaults__]
