"""Reads the files that lie beside a model in its folder, as tables, arrays and texts. Nothing is unpickled."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from shadowgraph.data.formats import matrix_files, table_files
from shadowgraph.data.references.source_records import SourceFile
from shadowgraph.errors import InputError
from shadowgraph.files.written_rows import numbers_by_line
from shadowgraph.storage.locations import check_size

TENSORS = (".safetensors", ".pt", ".pth", ".bin")

_ENCODED = re.compile(r"[A-Za-z0-9+/]{256}")  # Twice the longest digest.
_MOST_WHOLE_NUMBERS = 2**13  # In a network's tensor. Its positions are fewer, and a dataset's tokens far more.


def read_other_file(path: Path, columns: Sequence[str]) -> list[Any] | None:
    """All the forms in which it may hold records, or None if it can't be read. `columns` are the model's inputs."""
    name = path.name.lower()
    try:
        if name.endswith(TENSORS):
            return _tensors(path)
        check_size(path.stat().st_size, name)
        data = path.read_bytes()
        if name.endswith(matrix_files.NUMPY_SUFFIXES):
            return list(matrix_files.read_numpy(SourceFile(name, data)).values())
        if table_files.is_parquet(data, name):
            return _forms(table_files.parse_table(data, name).to_pandas(), columns)
        return _of_text(table_files.as_text(data, name), name.removesuffix(".gz"), columns)
    except Exception:  # Each library has errors of its own, and whatever fails is reported as not inspected.
        return None


def _tensors(path: Path) -> list[Any] | None:
    from shadowgraph.models.hugging_face.contents import tensors_in  # It imports torch, which is slow.

    held = tensors_in(path)
    are_tokens = (
        hasattr(each, "numel") and not each.is_floating_point() and each.numel() > _MOST_WHOLE_NUMBERS
        for each in held.values()
    )
    return None if any(are_tokens) else [held]


def _of_text(text: str, name: str, columns: Sequence[str]) -> list[Any] | None:
    if "\0" in text or _ENCODED.search(text):
        return None
    lines = [each for each in text.splitlines() if each.strip()]
    readings: tuple[Callable[[], Any], ...] = (lambda: json.loads(text), lambda: [*map(json.loads, lines)])
    for read in readings:
        with suppress(ValueError):
            value = read()
            return [value, *(form for table in _tables_in(value) for form in _forms(table, columns))]
    found: list[Any] = [lines, *numbers_by_line(lines)]
    if table_files.is_csv(name):
        with suppress(InputError):  # It is prose, or has no header.
            found += _forms(table_files.parse_table(text.encode(), name).to_pandas(), columns)
    return found


def _tables_in(value: Any) -> list[pd.DataFrame]:
    """Those that pandas writes as JSON, by records or by columns, at any depth."""
    parts = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    inner = [each for each in parts if isinstance(each, dict | list)]
    if len(inner) == len(parts) > 1 and len({(type(each), len(each)) for each in inner}) == 1:
        return [pd.DataFrame(value)]
    if isinstance(value, list) and parts and all(isinstance(each, dict) for each in parts):
        return [pd.DataFrame(value)]
    return [table for each in inner for table in _tables_in(each)]


def _forms(table: pd.DataFrame, columns: Sequence[str]) -> list[Any]:
    """The whole table, and the model's columns in the model's order, by which even a single row is found."""
    table = table.rename(columns=lambda name: table_files.tidy_name(str(name))).apply(_typed)
    wanted = [table_files.tidy_name(each) for each in columns]
    return [table[wanted], table] if wanted and {*wanted} <= {*table.columns} else [table]


def _typed(cells: pd.Series) -> pd.Series:
    with suppress(ValueError, TypeError):
        return cells if cells.dtype.kind in "mM" else pd.to_numeric(cells)
    return cells
