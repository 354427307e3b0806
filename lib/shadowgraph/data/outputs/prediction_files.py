"""A file of predictions as an Arrow table, with as few copies of its outputs in memory as its format allows."""

import hashlib

import pyarrow as pa

from shadowgraph.data.formats import table_files
from shadowgraph.storage.locations import File


def read_file(file: File) -> tuple[pa.Table, str]:
    """With the SHA-256 of its bytes. A Parquet file in a folder is never held whole."""
    name = str(file)
    give_memory_back()
    with file.open() as stream:
        is_parquet = table_files.check_file(stream, name)
        if is_parquet:
            table = table_files.tidy(table_files.read_parquet(stream, name), name)
        else:
            table = table_files.parse_table(stream.read(), name, is_number=_is_an_output)
        stream.seek(0)
        digest = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
    give_memory_back()
    return table, digest


def give_memory_back() -> None:
    """Arrow keeps what its tables have freed, and numpy can't use that."""
    pa.default_memory_pool().release_unused()


def _is_an_output(column: str) -> bool:
    return column.startswith(("prediction_", "logits_"))
