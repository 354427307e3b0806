"""The puzzle's answer: one line of ids, posted as a file."""

import csv
import io
import re

from shadowgraph.errors import InputError

MAX_BYTES = 128_000
SECONDS_BETWEEN = 300
_MULTIPART_OVERHEAD = 500
# A spreadsheet may start a cell or a row at any of these separators, even within quotes, depending on its locale.
_CELL_START = r"(?:^|(?<=[,;\t\r\n]))"
_FORMULA = r"""(?=['" ]*[=+\-@\t\r])"""


def to_csv(ids: list[str]) -> bytes:
    """Ids come from the target, so one that a spreadsheet would run as a formula is marked as text."""
    line = io.StringIO()
    csv.writer(line).writerow(re.sub(_CELL_START + _FORMULA, "'", id_) for id_ in ids)
    return line.getvalue().removesuffix("\r\n").encode()


def from_csv(file: bytes) -> list[str]:
    """The ids exactly as the target gave them."""
    try:
        rows = [row for row in csv.reader(io.StringIO(file.decode("utf-8-sig", errors="replace"), newline="")) if row]
    except csv.Error:
        rows = []
    if len(rows) != 1:
        raise InputError("A submission must be one line of ids, with commas between them.")
    return [re.sub(f"{_CELL_START}'{_FORMULA}", "", cell) for cell in rows[0]]


def for_judge(file: bytes) -> bytes:
    ids = from_csv(file)
    if any(set(id_) & set(",\r\n") for id_ in ids):
        raise InputError("The judge takes one line of ids, so none of them may hold a comma or a line break.")
    data = ",".join(ids).encode()
    if len(data) + _MULTIPART_OVERHEAD > MAX_BYTES:
        raise InputError(f"The submission is {len(data):,} bytes; the limit is {MAX_BYTES:,} with its envelope.")
    return data
