"""A user's Parquet or CSV file as an Arrow table. A CSV's cells stay text, since 007 may be an id or a number."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from shadowgraph.data.discretion import are_columns
from shadowgraph.data.formats import table_sizes
from shadowgraph.errors import InputError
from shadowgraph.parallel import each_column
from shadowgraph.storage import parquet
from shadowgraph.storage.local import LocalStore
from shadowgraph.storage.locations import MAX_FILE_BYTES, File

CSV_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
SUFFIXES = (".parquet", *CSV_SUFFIXES)

_UNPACKED_AT_ONCE = 2**27  # In bytes. A larger file is measured first, and then unpacked again.
_PANDAS_INDEX = re.compile(r"(unnamed: \d+|__index_level_\d+__)?")
_HEADER_FIRST = "The first row must name the columns: remove any title or note above it."


def is_csv(name: str) -> bool:
    return name.lower().endswith((*CSV_SUFFIXES, ".txt", ".txt.gz"))


def is_parquet(data: bytes, name: str) -> bool:
    return data.startswith(b"PAR1") or name.lower().endswith(".parquet")


def check_file(stream: BinaryIO, name: str) -> bool:
    """Refuses one past the limits before it is loaded, and says whether it is Parquet. Leaves `stream` at its start."""
    start = stream.read(4)
    stream.seek(0)
    if found := is_parquet(start, name):
        with parquet.opened(stream, name) as file:
            table_sizes.check_parquet(file, name)
    elif not name.lower().endswith(".gz"):
        table_sizes.check_lines(stream, name, MAX_FILE_BYTES)
    stream.seek(0)
    return found


def check_files(files: Iterable[File]) -> None:
    """Those that are tables in a folder. One in an object store is checked once it has been fetched."""
    for file in files:
        if isinstance(file.store, LocalStore) and file.key.lower().endswith(SUFFIXES) and file.store.size(file.key):
            with file.open() as stream:
                check_file(stream, file.key)


def read_parquet(source: bytes | BinaryIO, name: str) -> pa.Table:
    with parquet.opened(source, name) as file:
        table_sizes.check_parquet(file, name)
        return parquet.read(file)


def parse_table(data: bytes, name: str, is_number: Callable[[str], bool] | None = None) -> pa.Table:
    """With tidy names, and a CSV's cells trimmed. `is_number` picks, by tidy name, columns that need not stay text."""
    if is_parquet(data, name):
        return tidy(read_parquet(data, name), name)
    table = read_csv(data, name, is_number)
    cells = each_column(lambda each: trimmed(each) if each.type == pa.string() else each, table.columns)
    return tidy(pa.table(cells, table.column_names), name)


def read_csv(data: bytes, name: str, is_number: Callable[[str], bool] | None = None) -> pa.Table:
    """Names keep their case, and cells their spaces. Blank rows are left out."""
    data = _unzipped(data, name, MAX_FILE_BYTES, is_csv=True)
    table_sizes.check_lines(io.BytesIO(data), name, MAX_FILE_BYTES)
    if not data.isascii():
        _decoded(data, name)
    header = table_sizes.header_of(data).decode("utf-8-sig")
    if "\0" in header:
        raise InputError(f"{name} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    delimiter = ","
    with suppress(csv.Error):  # A lone column has none.
        delimiter = csv.Sniffer().sniff(header, table_sizes.DELIMITERS).delimiter
    # Only a quoted cell can hold a line break. Looking for them takes one thread through the whole file.
    layout = {"delimiter": delimiter, "newlines_in_values": b'"' in data}
    if is_number:
        # As text, numbers take three times the memory. But only text can show a decimal comma, or the row of a fault.
        with suppress(pa.ArrowException, csv.Error):
            names = next(csv.reader([header], delimiter=delimiter))
            types = {each: pa.float64() if is_number(tidy_name(each)) else pa.string() for each in names}
            if pa.float64() in types.values():
                table = pyarrow.csv.read_csv(
                    pa.BufferReader(data),
                    pyarrow.csv.ReadOptions(block_size=table_sizes.LONGEST_ROW),
                    pyarrow.csv.ParseOptions(**layout),
                    pyarrow.csv.ConvertOptions(check_utf8=False, column_types=types, null_values=[]),
                )
                if len(table) and table.column_names == names:
                    return table
    return _as_text_cells(data, name, header, layout)


def _as_text_cells(data: bytes, name: str, header: str, layout: dict[str, Any]) -> pa.Table:
    delimiter = layout["delimiter"]
    all_text = {f"f{n}": pa.string() for n in range(header.count(delimiter) + 1)}
    ragged: list[pyarrow.csv.InvalidRow] = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(' \t"' + delimiter):
            return "skip"
        ragged.append(row)
        return "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data if data.endswith(b"\n") else data + b"\n"),
            pyarrow.csv.ReadOptions(autogenerate_column_names=True, block_size=table_sizes.LONGEST_ROW),
            pyarrow.csv.ParseOptions(**layout, invalid_row_handler=skip_if_blank),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=all_text),
        )
    except pa.ArrowException as error:
        if not ragged:
            cause = f"is not a readable CSV file: {error}" if header else "is empty."
            raise InputError(f"{name} {cause}") from None
        row = ragged[0]
        raise InputError(
            f"{name}: a row has {row.actual_columns} cells, but the first row has {row.expected_columns}: "
            f"{row.text[:80]!r}. {_HEADER_FIRST} Put a cell that holds the separator in double quotes."
        ) from None
    return _under_its_header(_without_blank_rows(table), name)


def _without_blank_rows(table: pa.Table) -> pa.Table:
    blank = np.ones(len(table), dtype=bool)
    for column in table.itercolumns():
        if not (blank := blank & trimmed(column.cast(pa.string())).is_null().to_numpy()).any():
            return table
    return table.filter(~blank)


def _under_its_header(table: pa.Table, name: str) -> pa.Table:
    if len(table) < 2:
        raise InputError(f"{name} has no rows.")
    names = [str(column[0].as_py()) for column in table.itercolumns()]
    # A spreadsheet pads a title with empty cells. pandas leaves only the first columns, its index, without names.
    start = next(place for place, each in enumerate(names) if each.strip())
    nameless = sum(not names[n].strip() and bool(table.column(n)[1].as_py()) for n in range(start, len(names)))
    if nameless >= sum(bool(each.strip()) for each in names):
        raise InputError(f"{name} starts with {names[start][:80]!r}, and few names beside it. {_HEADER_FIRST}")
    return table.slice(1).rename_columns(names)


def trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """An empty cell has no value."""
    # Most columns hold only printable ASCII, which their bytes show far sooner than trimming would.
    if any(np.frombuffer(chunk.buffers()[2] or b"", np.int8).min(initial=127) <= ord(" ") for chunk in cells.chunks):
        cells = pc.utf8_trim_whitespace(cells)
    return cells if pc.min(pc.binary_length(cells)).as_py() else pc.if_else(pc.not_equal(cells, ""), cells, None)


def as_text(data: bytes, name: str, most_bytes: int = MAX_FILE_BYTES) -> str:
    return _decoded(_unzipped(data, name, most_bytes), name)


def _decoded(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name} is not UTF-8 text (line {line}). Save it as 'CSV UTF-8'.") from None


def _unzipped(data: bytes, name: str, most_bytes: int, is_csv: bool = False) -> bytes:
    if not name.lower().endswith(".gz"):
        return data

    def stream() -> Any:
        return gzip.GzipFile(fileobj=io.BytesIO(data))

    few = min(_UNPACKED_AT_ONCE, most_bytes)
    try:
        if len(start := stream().read(few + 1)) <= few:
            return bytes(start)
        del start
        table_sizes.check_lines(stream(), name, most_bytes, is_csv)
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is not a whole gzip file: {error}") from None


def tidy_name(name: str) -> str:
    """Letter case and stray spaces don't count, but for the class name in `prediction_Cat`."""
    if per_class := re.fullmatch(r"(prediction|logit)s?[ _-]+(.+)", name.strip(), re.IGNORECASE):
        return f"{'logits' if per_class[1].lower() == 'logit' else 'prediction'}_{per_class[2]}"
    return name.strip().lower()


def is_index(name: str) -> bool:
    return bool(_PANDAS_INDEX.fullmatch(name.strip().lower()))


def tidy(table: pa.Table, where: str) -> pa.Table:
    names = {place: tidy_name(name) for place, name in enumerate(table.column_names) if not is_index(name)}
    check_names(list(names.values()), where)
    return table.select(list(names)).rename_columns(list(names.values())).replace_schema_metadata(table.schema.metadata)


def check_names(names: list[str], where: str) -> None:
    are_columns(names)
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{where} has {count} columns called '{name}'.")
