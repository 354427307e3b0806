"""A language model's records as users save them: in JSON Lines, CSV or Parquet, or in memory."""

import json
import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shadowgraph.data import tables
from shadowgraph.data.parts import Part
from shadowgraph.data.passage_forms import USUAL_COLUMNS, passages_in
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.data.sheets import Sheet
from shadowgraph.data.sides import Given, Side, unlabelled_part
from shadowgraph.errors import InputError
from shadowgraph.inputs.passages import Passage, Passages, words_of
from shadowgraph.progress import log
from shadowgraph.storage.locations import File, find_files

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json", ".jsonl.gz", ".json.gz")


def read_passages(train: Given, test: Given | None, settings: ReferenceSettings) -> list[Side]:
    sides, forms = [], []
    for name, given in ({"train": train} | ({} if test is None else {"test": test})).items():
        parts, start, own_forms = [], 0, set()
        for sheet in _sheets(given, name, settings):
            passages = passages_in(sheet, settings.text)
            own_forms |= {min(each.keys() & set(USUAL_COLUMNS)) for each in passages}
            part = replace(unlabelled_part(sheet, settings, test is None), inputs=Passages.holding(passages))
            if not settings.id:
                part = replace(part, ids=[f"{name}/{start + row}" for row in range(len(sheet))])
            parts.append(_without_blanks(part, passages))
            start += len(sheet)
        sides.append(Side(parts, []))
        forms.append(own_forms)
    if forms[0] != forms[-1]:
        first, second = (" and ".join(map(repr, sorted(each))) for each in forms)
        raise InputError(f"The training records have {first}, and the test records {second}. Give both in one form.")
    return sides


def _without_blanks(part: Part, passages: list[Passage]) -> Part:
    filled = np.flatnonzero([bool(words_of(each).strip()) for each in passages])
    if not len(filled):
        raise InputError(f"Every text in {part.name} is empty.")
    if len(filled) < len(passages):
        log.info("Left out the rows of %s that have no text: %s.", part.name, f"{len(passages) - len(filled):,}")
    return part.take(filled)


def _sheets(given: Any, name: str, settings: ReferenceSettings) -> list[Sheet]:
    if isinstance(given, str | os.PathLike):
        return [_sheet(file, settings) for file in find_files(os.fspath(given), (*_JSON_SUFFIXES, *tables.SUFFIXES))]
    if hasattr(given, "columns") or hasattr(given, "to_pandas") or isinstance(given, dict):
        return [Sheet.of_frame(given, name)]
    if not isinstance(given, list | tuple | np.ndarray | pd.Series):
        raise InputError(f"{name} must be a path, a DataFrame or a list of texts, not {type(given).__name__}.")
    return [_of_rows(list(given), name, settings)]


def _sheet(file: File, settings: ReferenceSettings) -> Sheet:
    data, name = file.read(), str(file)
    is_parquet = data.startswith(b"PAR1") or name.lower().endswith(".parquet")
    if name.lower().endswith(_JSON_SUFFIXES) and not is_parquet:
        return _of_rows(_json_rows(tables.as_text(data, name), name), name, settings)
    landmarks = (tables.tidy_name(settings.text),) if settings.text else USUAL_COLUMNS
    try:
        return Sheet.of_file(tables.parse_as_spelled(data, name, landmarks, not is_parquet), name, not is_parquet)
    except tables.NoHeaderError as error:
        raise InputError(f"{error}\nName the column with --text. The name of a JSON file must end in .jsonl.") from None


def _json_rows(text: str, name: str) -> list[Any]:
    """One value after another, on a line each or not, or one list of them all."""
    rows, place, decoder = list[Any](), 0, json.JSONDecoder()
    while True:
        while place < len(text) and text[place] in " \t\r\n\ufeff":
            place += 1
        if place == len(text):
            return rows[0] if len(rows) == 1 and isinstance(rows[0], list) else rows
        try:
            row, place = decoder.raw_decode(text, place)
        except json.JSONDecodeError as error:
            raise InputError(f"{name} is not JSON Lines: line {error.lineno}: {error.msg}.") from None
        rows.append(row)


def _of_rows(rows: list[Any], name: str, settings: ReferenceSettings) -> Sheet:
    """A row that is not an object is a bare text, or a bare list of messages."""
    rows = [row if isinstance(row, dict) else {settings.text or "text": row} for row in rows]
    return Sheet.of_frame(pd.DataFrame(rows, dtype=object), name)
