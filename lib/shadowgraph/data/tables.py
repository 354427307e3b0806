"""A user's table, in Parquet or CSV, with its column names tidied. A CSV's cells stay text."""

import csv
import functools
import gzip
import io
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from shadowgraph.data.discretion import are_columns
from shadowgraph.errors import InputError
from shadowgraph.storage import parquet
from shadowgraph.storage.locations import MAX_FILE_BYTES, File

CSV_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
SUFFIXES = (".parquet", *CSV_SUFFIXES)

_TEXT_SUFFIXES = (*CSV_SUFFIXES, ".txt", ".txt.gz")
_OF_PREDICTIONS = ("id", "label")
_OUTPUT_COLUMN = re.compile(r"(prediction|logits)(_\S+)?")
_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 50
_PANDAS_INDEX = re.compile(r"(unnamed: \d+|__index_level_\d+__)?")


class NoHeaderError(InputError):
    """No row of a CSV file names a column that it must have."""


def read_table(file: File, landmarks: tuple[str, ...] = _OF_PREDICTIONS) -> pa.Table:
    return parse_table(file.read(), str(file), landmarks)


def parse_table(data: bytes, name: str, landmarks: tuple[str, ...] = _OF_PREDICTIONS) -> pa.Table:
    """A CSV's header is the first row that has one of the `landmarks`, which also shows the delimiter."""
    return tidy_cells(parse_as_spelled(data, name, landmarks, is_csv(name)), name)


def is_csv(name: str) -> bool:
    return name.lower().endswith(_TEXT_SUFFIXES)


def parse_as_spelled(data: bytes, name: str, landmarks: tuple[str, ...], as_csv: bool) -> pa.Table:
    """Names keep their case, and a CSV's cells keep their spaces."""
    if not as_csv:
        return parquet.from_bytes(data, name)
    lines = io.StringIO(as_text(data, name), newline="")
    try:
        header, delimiter, header_line = _find_header(lines, name, landmarks)
    except csv.Error as error:
        raise InputError(f"{name} is not a readable CSV file: {error}") from None
    return _parse_rows(lines.read(), name, header, delimiter, f"the header on line {header_line}")


def parse_headless(data: bytes, name: str, width: int) -> pa.Table | None:
    """None unless the CSV file's first row has that many cells."""
    text = as_text(data, name).lstrip("\r\n")
    first = text.splitlines()[:1]
    for delimiter in _DELIMITERS:
        if len(next(csv.reader(first, delimiter=delimiter), [])) == width:
            return _parse_rows(text, name, [str(place) for place in range(width)], delimiter, "the first row")
    return None


def tidy_cells(table: pa.Table, name: str) -> pa.Table:
    """`table` is from `parse_as_spelled`."""
    return tidy(pa.table(list(map(trimmed, table.columns)), table.column_names) if is_csv(name) else table, name)


def trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """An empty cell has no value."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.not_equal(cells, ""), cells, None)


def is_index(name: str) -> bool:
    return bool(_PANDAS_INDEX.fullmatch(tidy_name(name)))


def as_text(data: bytes, name: str, most_bytes: int = MAX_FILE_BYTES) -> str:
    if name.lower().endswith(".gz"):
        data = _unzip(data, name, most_bytes)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name} is not UTF-8 text (line {line}). Save it as 'CSV UTF-8'.") from None


def _unzip(data: bytes, name: str, most_bytes: int) -> bytes:
    stream, held = gzip.GzipFile(fileobj=io.BytesIO(data)), io.BytesIO()
    try:
        while held.tell() <= most_bytes and held.write(stream.read(2**24)):
            pass
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is not a whole gzip file: {error}") from None
    if held.tell() > most_bytes:
        raise InputError(f"{name} unpacks to more than the limit of {most_bytes >> 20:,} MiB.")
    return held.getvalue()


def tidy_name(name: str) -> str:
    """Letter case and stray spaces don't count, but for the class name in `prediction_Cat`."""
    if per_class := re.fullmatch(r"(prediction|logit)s?[ _-]+(.+)", name.strip(), re.IGNORECASE):
        return f"{'logits' if per_class[1].lower() == 'logit' else 'prediction'}_{per_class[2]}"
    return name.strip().lower()


def tidy(table: pa.Table, where: str) -> pa.Table:
    names = [tidy_name(name) for name in table.column_names]
    are_columns(names)
    kept = [position for position, name in enumerate(names) if not _PANDAS_INDEX.fullmatch(name)]
    for name, count in Counter(names[position] for position in kept).items():
        if count > 1:
            raise InputError(f"{where} has {count} columns called '{name}'.")
    tidied = table.select(kept).rename_columns([names[position] for position in kept])
    return tidied.replace_schema_metadata(table.schema.metadata)


def _find_header(lines: io.StringIO, name: str, landmarks: tuple[str, ...]) -> tuple[list[str], str, int]:
    """Leaves `lines` just after it. Returns its cells, the delimiter and its line number."""
    start = list(itertools.islice(lines, _MOST_TITLE_ROWS))
    tests: list[Callable[[str], object]] = [landmarks.__contains__]
    if landmarks == _OF_PREDICTIONS:  # Outputs may come alone. They are tried last, as a title may look like one.
        tests.append(_OUTPUT_COLUMN.fullmatch)
    for is_landmark, (number, line) in itertools.product(tests, enumerate(start, 1)):
        readings = [(next(csv.reader([line], delimiter=each, skipinitialspace=True), []), each) for each in _DELIMITERS]
        for cells, delimiter in sorted(readings, key=lambda reading: -len(reading[0])):
            if any(is_landmark(tidy_name(cell)) for cell in cells):
                lines.seek(sum(map(len, start[:number])))
                return cells, delimiter, number
    first = next(filter(None, map(str.strip, start)), "")
    if "\0" in first:
        raise InputError(f"{name} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    wanted = " or ".join(f"'{landmark}'" for landmark in landmarks)
    raise NoHeaderError(f"{name} has no header row with a column called {wanted}. It starts: {first[:80]!r}")


def _parse_rows(text: str, name: str, header: list[str], delimiter: str, model_row: str) -> pa.Table:
    ragged: list[pyarrow.csv.InvalidRow] = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(' \t"' + delimiter):
            ragged.append(row)
        return "skip"

    try:
        columns = [str(position) for position in range(len(header))]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(f"{text}\n".encode()),
            pyarrow.csv.ReadOptions(column_names=columns, use_threads=False, block_size=2**26),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=skip_if_blank),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
        )
    except pa.ArrowException as error:
        raise InputError(f"{name} is not a readable CSV file: {error}") from None
    if ragged:
        raise InputError(
            f"{name}: a row has {ragged[0].actual_columns} cells, but {model_row} has "
            f"{len(header)}: {ragged[0].text[:80]!r}"
        )
    filled = [pc.not_equal(pc.utf8_trim_whitespace(column), "") for column in table.columns]
    return table.rename_columns(header).filter(functools.reduce(pc.or_, filled))
