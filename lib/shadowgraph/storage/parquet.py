"""Arrow tables as Parquet bytes, and matrices as Arrow columns."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from shadowgraph.errors import InputError

_MAGIC = b"PAR1"
_VALUES_AT_ONCE = 2**18  # Arrow needs several times their size to read a list's values.
_BYTES_AT_ONCE = 2**20
_ROWS_IN_A_GROUP = 10_000


def to_bytes(table: pa.Table, schema: pa.Schema | None = None) -> bytes:
    """With a `schema`, the table is cast to it, a few rows at a time."""
    sink = io.BytesIO()  # Unlike Arrow's buffers, it becomes bytes with no copy.
    _write(table, sink, schema or table.schema)
    return sink.getvalue()


def digest_of(table: pa.Table) -> str:
    """The SHA-256 of `to_bytes`, without holding them."""
    found = hashlib.sha256()
    _write(table, SimpleNamespace(write=found.update, closed=False), table.schema)
    return found.hexdigest()


def _write(table: pa.Table, sink: Any, schema: pa.Schema) -> None:
    with pq.ParquetWriter(sink, schema, compression="zstd", use_dictionary=False) as writer:
        for start in range(0, max(len(table), 1), _ROWS_IN_A_GROUP):
            rows = table.slice(start, _ROWS_IN_A_GROUP)
            writer.write_table(rows if schema == table.schema else rows.cast(schema))


def own_schema(data: bytes) -> pa.Schema | None:
    """The file's schema, if it is encoded as `to_bytes` does it. No tool's defaults are, so an edited copy is not."""
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
    except (pa.ArrowException, OSError):
        return None
    footer = file.metadata
    columns = [footer.row_group(0).column(each) for each in range(footer.num_columns)] if footer.num_row_groups else []
    plain = all(column.compression == "ZSTD" and not column.has_dictionary_page for column in columns)
    return file.schema_arrow if columns and plain and footer.created_by.startswith("parquet-cpp") else None


def is_cut_short(data: bytes) -> bool:
    """Whether it is only the start of a Parquet file, which nothing can read."""
    return _MAGIC.startswith(data) or (data.startswith(_MAGIC) and not data.endswith(_MAGIC))


def from_bytes(data: bytes, name: str, columns: list[str] | None = None) -> pa.Table:
    with opened(data, name) as file:
        return read(file) if columns is None else file.read(columns)


@contextmanager
def opened(source: bytes | BinaryIO, name: str) -> Iterator[pq.ParquetFile]:
    """Only its footer has been read."""
    try:
        if isinstance(source, bytes):
            yield pq.ParquetFile(pa.BufferReader(source))
        else:
            yield pq.ParquetFile(source, buffer_size=_BYTES_AT_ONCE, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is not a readable Parquet file: {error}") from None


def values_in_lists(file: pq.ParquetFile) -> dict[str, int]:
    """By the footer, for each column of lists, under its path, as in `logits.list.element`."""
    footer, schema = file.metadata, file.schema
    groups = [footer.row_group(each) for each in range(footer.num_row_groups)]
    return {
        column.path: sum(group.column(place).num_values for group in groups)
        for place, column in enumerate(map(schema.column, range(footer.num_columns)))
        if column.max_repetition_level
    }


def read(file: pq.ParquetFile) -> pa.Table:
    """A large matrix of floats goes straight into one piece of memory, which `column_matrix` need not copy."""
    large = {path.rsplit(".", 2)[0]: n for path, n in values_in_lists(file).items() if _VALUES_AT_ONCE < n < 2**31}
    if not large or len(set(names := file.schema_arrow.names)) < len(names):
        return file.read()
    found = {name: _matrix(file, name, large[name]) for name in names if name in large}
    table = file.read([name for name in names if found.get(name) is None])
    for place, field in enumerate(file.schema_arrow):
        if found.get(field.name) is not None:
            table = table.add_column(place, field, found[field.name])
    return table


def _matrix(file: pq.ParquetFile, name: str, values: int) -> pa.Array | None:
    """None unless the column's lists are of floats, all of one length, with nothing missing."""
    rows, kind = file.metadata.num_rows, file.schema_arrow.field(name).type
    width, rest = divmod(values, rows)
    if rest or getattr(kind, "value_type", None) not in (pa.float32(), pa.float64()):
        return None
    flat, done = np.empty(values, kind.value_type.to_pandas_dtype()), 0
    for batch in file.iter_batches(max(_VALUES_AT_ONCE // width, 1), columns=[name], use_threads=False):
        some = (lists := batch.column(0)).flatten()
        if lists.null_count or some.null_count or (lists.value_lengths().to_numpy() != width).any():
            return None
        flat[done : done + len(some)], done = some.to_numpy(), done + len(some)
    if pa.types.is_fixed_size_list(kind):
        return pa.FixedSizeListArray.from_arrays(pa.array(flat), type=kind)
    lists_type = pa.LargeListArray if pa.types.is_large_list(kind) else pa.ListArray
    return lists_type.from_arrays(np.arange(0, values + 1, width), pa.array(flat), type=kind)


def matrix_column(matrix: NDArray[np.generic]) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.reshape(-1)), matrix.shape[1])


def column_matrix(column: pa.ChunkedArray) -> NDArray[np.floating]:
    """For a column whose lists all have one length."""
    lists = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    values: NDArray[np.floating] = lists.flatten().to_numpy(zero_copy_only=False)
    return values.reshape(len(column), -1)
