"""Tables that are written out as text: a CSV, a printed frame, lines of a log, or keys that join a row's cells."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from shadowgraph.files.pieces import Inventory, Piece, as_numbers
from shadowgraph.records import Floats

_NUMBER = re.compile(r"(?<![\w.])-?\d+\.?\d*(?:e[-+]?\d+)?", re.IGNORECASE)
_TIME = re.compile(r"\d{4}-\d\d-\d\dT?|\d\d:\d\d:\d\d(?:\.\d+|,\d{3} )?")  # A log's own would outnumber a row's values.
_ROW_END = re.compile(r"[\r\n]+|[)\]}], *(?=[(\[{])")
_CELL_END = re.compile(r"[,|;\t] *(?:\w+=)?| \w+=|  +")
_AROUND_A_CELL = " '\"()[]{}"
_FEWEST_CELLS = 3  # Pairs are what vocabularies and the names of bins hold.
_MOST_READ = 2**20  # Characters of one text. A model's text of that length counts as not inspected anyway.


def written_tables(inventory: Inventory) -> Iterator[Piece]:
    """Each line is read twice: for its numbers alone, which needs no layout, and cell by cell, for its categories."""
    by_place: dict[str, list[str]] = defaultdict(list)
    for where, texts in inventory.texts:
        by_place[where] += _ROW_END.split("\n".join(each[:_MOST_READ] for each in texts))
    for where, lines in by_place.items():
        split = (_CELL_END.split(each.strip()) for each in lines)
        cells = ([*map(_cell, each)] for each in split if len(each) >= _FEWEST_CELLS)
        for table in (*numbers_by_line(lines), *_by_width(cells)):
            if table.shape[1] >= _FEWEST_CELLS:
                yield Piece(where, inventory.top, table)


def numbers_by_line(lines: list[str]) -> list[Floats]:
    """Rows may be written out in code, in a log or in a table with no header."""
    return _by_width([*map(float, _NUMBER.findall(_TIME.sub(" ", each)))] for each in lines)


def _by_width(rows: Iterable[list[float | str]]) -> list[Floats]:
    by_width = defaultdict(list)
    for row in rows:
        by_width[len(row)].append(row)
    return [as_numbers(np.array(alike, dtype=object)) for width, alike in by_width.items() if width > 1]


def _cell(text: str) -> float | str:
    text = text.strip(_AROUND_A_CELL)
    try:
        return float(text or "nan")
    except ValueError:
        return text
