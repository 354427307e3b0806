"""Arrow tables as Parquet bytes, and matrices as Arrow columns."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from shadowgraph.errors import InputError

_MAGIC = b"PAR1"


def to_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", use_dictionary=False, row_group_size=10_000)
    return bytes(sink.getvalue())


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
    try:
        return pq.ParquetFile(pa.BufferReader(data)).read(columns)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is not a readable Parquet file: {error}") from None


def matrix_column(matrix: NDArray[np.generic]) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.reshape(-1)), matrix.shape[1])


def column_matrix(column: pa.ChunkedArray) -> NDArray[np.floating]:
    """For a column whose lists all have one length."""
    values: NDArray[np.floating] = column.combine_chunks().flatten().to_numpy(zero_copy_only=False)
    return values.reshape(len(column), -1)
