"""Refuses a table's file that is past the limits, from its footer or its lines, and without holding it."""

import re
from typing import BinaryIO

import numpy as np
import pyarrow.parquet as pq

from shadowgraph import limits
from shadowgraph.errors import InputError
from shadowgraph.storage import parquet
from shadowgraph.storage.locations import check_size

DELIMITERS = ",;\t|"
LONGEST_ROW = 2**24  # In bytes. At four times this, a wide file takes half as long again.

_HEADER = re.compile(rb"\w[^\r\n]*")
_BYTES_AT_ONCE = 2**18


def check_parquet(file: pq.ParquetFile, name: str) -> None:
    footer = file.metadata
    limits.check_table(name, footer.num_rows, footer.num_columns, 0)
    lists = parquet.values_in_lists(file)
    limits.check_table(
        name, footer.num_rows, values=footer.num_rows * (footer.num_columns - len(lists)) + sum(lists.values())
    )
    check_size(sum(footer.row_group(each).total_byte_size for each in range(footer.num_row_groups)), name)
    for column, values in lists.items():
        if column.partition(".")[0].strip().lower() in ("prediction", "logits"):
            limits.check_classes(name, values // max(footer.num_rows, 1))


def header_of(data: bytes) -> bytes:
    """The first line that has a letter or a digit."""
    if not (found := _HEADER.search(data)):
        return b""
    return data[max(data.rfind(mark, 0, found.start()) for mark in (b"\r", b"\n")) + 1 : found.end()]


def check_lines(stream: BinaryIO, name: str, most_bytes: int, is_csv: bool = True) -> None:
    """It stops where a limit is passed. A line break inside a cell counts as a row."""
    block, size, lines = stream.read(LONGEST_ROW), 0, 0
    columns = 1 + max(map(header_of(block).count, DELIMITERS.encode())) if is_csv else 1
    while block:
        size, lines = size + len(block), lines + int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        limits.check_table(name, lines - is_csv, columns)
        if size > most_bytes:
            raise InputError(f"{name} unpacks to more than the limit of {most_bytes >> 20:,} MiB.")
        block = stream.read(_BYTES_AT_ONCE)
