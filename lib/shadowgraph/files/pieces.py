"""What a file holds, as plain arrays and lists of texts, each with its place in the model."""

import sys
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

FEWEST_IN_A_LIST = 10
"""Fewer numbers than this could match the records by chance."""


@dataclass(eq=False)
class Holder:
    """An object within the model, as against a plain container."""

    value: Any
    parent: "Holder | None" = None
    where: str = ""
    children: list["Holder"] = field(default_factory=list)
    pieces: list["Piece"] = field(default_factory=list)


@dataclass(eq=False)
class Piece:
    where: str
    """A class and its attribute. It never has a dictionary's key, which could be someone's value."""
    holder: Holder
    held: Any
    """An array, a sparse matrix, a DataFrame or a tensor."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.held.shape)

    @cached_property
    def numbers(self) -> Any:
        """Only now is a tensor read, as most of a large network's are ruled out by their shape."""
        return as_numbers(self.held)


@dataclass
class Inventory:
    top: Holder = field(default_factory=lambda: Holder(None))
    """What holds the model itself."""
    pieces: list[Piece] = field(default_factory=list)
    texts: list[tuple[str, list[str]]] = field(default_factory=list)
    """Lists of strings, each with its place."""
    settings: set[int] = field(default_factory=set)
    """The whole numbers among the model's settings and its counts of features."""
    unread: list[str] = field(default_factory=list)
    """The places that can't be seen into."""
    has_trees: bool = False
    hashed: list[Any] = field(default_factory=list)
    """The `HashedTexts` of the parts that keep only hashes of their texts."""


def as_numbers(held: Any) -> Any:
    """A dense array or a CSR matrix. A text becomes its hash, so that rows with texts compare as any others do."""
    if scipy.sparse.issparse(held):
        return scipy.sparse.csr_array(held)
    if isinstance(held, pd.DataFrame):
        return np.column_stack([as_numbers(column) for _, column in held.items()] or [np.empty((len(held), 0))])
    if hasattr(held, "detach"):
        tensor = held.detach().cpu()
        return (tensor.dequantize() if tensor.is_quantized else tensor.to_dense().float()).numpy()
    array = np.asarray(held)
    if array.dtype.kind in "mM":
        return array.astype(f"{array.dtype.kind}8[us]").astype(np.float64)
    if array.dtype.kind in "biufc":
        return array.real
    return np.array([_as_number(cell) for cell in array.ravel().tolist()], dtype=np.float64).reshape(array.shape)


def _as_number(cell: Any) -> float:
    if isinstance(cell, int) and abs(cell) > sys.float_info.max:
        return np.nan
    if isinstance(cell, int | float | np.number | np.bool_):
        return float(cell)
    return np.nan if cell is None or cell is pd.NA else zlib.crc32(str(cell).encode(errors="replace")) / 2**32


def dense(numbers: Any) -> Any:
    """In float64, with 0 for whatever is missing or infinite."""
    array = numbers.toarray() if scipy.sparse.issparse(numbers) else numbers
    return np.nan_to_num(np.asarray(array, dtype=np.float64), posinf=0, neginf=0)
