"""Takes the features and the labels of one side, such as `train`, from files of arrays and from files of labels."""

import os
import re
from typing import Any

import numpy as np

from shadowgraph.data.examples import Examples
from shadowgraph.data.formats import arrays, in_memory, matrix_files, table_files
from shadowgraph.data.labels.kinds import KnownClasses
from shadowgraph.data.references.source_records import Reading, SourceFile
from shadowgraph.data.tabular.named_columns import Sheet
from shadowgraph.errors import InputError
from shadowgraph.storage.locations import open_file

_SPLITS = {"train": ("train",), "test": ("test",), "validation": ("val", "valid", "validation")}


def holds_a_matrix(file: SourceFile) -> bool:
    return file.name.lower().endswith(matrix_files.NUMPY_SUFFIXES) or matrix_files.is_svmlight(file)


def features_and_labels(file: SourceFile, side: str, reading: Reading) -> tuple[Any, Any | None]:
    """The labels are None if the file has none."""
    if not file.name.lower().endswith(matrix_files.NUMPY_SUFFIXES):
        readings, labels = matrix_files.read_svmlight(
            file, reading.expected.feature_count or len(reading.expected.columns or ()) or None
        )
        return _best_known(readings, labels, file.name, reading), labels
    found = _of_side(matrix_files.read_numpy(file), side, file.name)
    named = (reading.label or "").lower()
    pairs = arrays.NPZ_PAIRS | {"arr_0": "arr_1"}
    if (features := next((name for name in pairs if name in found), None)) is None:
        raise InputError(f"{file.name} needs an array x, and perhaps its labels as y. It has: {', '.join(found)}.")
    inputs = found.pop(features)
    if inputs.dtype.names:  # NumPy's own kind of table.
        return {name: in_memory.as_array(inputs[name], file.name) for name in inputs.dtype.names}, None
    if inputs.ndim == 2 and re.fullmatch(r"-?\d+", named):
        return _without_column(inputs, int(named), file.name)
    usual = [pairs[features], "y", "labels", "label"]
    if found and named not in (*found, *usual, ""):
        raise InputError(f"{file.name} has no array '{named}', to take as the `label`. It has: {', '.join(found)}.")
    return inputs, next((found[name] for name in (named, *usual) if name in found), None)


def _of_side(found: matrix_files.Arrays, side: str, where: str) -> matrix_files.Arrays:
    """One file may hold every side, as x_train, x_test and so on. Another side's records must stay out."""
    split = "|".join(each for names in _SPLITS.values() for each in names)
    by_split: dict[str, matrix_files.Arrays] = {}
    for name, array in found.items():
        if mark := re.search(rf"^({split})_|_({split})$", name):
            by_split.setdefault(mark[1] or mark[2], {})[name.replace(mark[0], "")] = array
    if own := next((by_split[each] for each in _SPLITS[side] if each in by_split), None):
        return own
    if not by_split or found.keys() & arrays.NPZ_PAIRS.keys():
        return found
    if len(by_split) > 1:
        raise InputError(f"{where} has arrays for {' and '.join(by_split)}, and none for {side}.")
    return next(iter(by_split.values()))


def _without_column(matrix: Any, place: int, where: str) -> tuple[Any, Any]:
    if not -(width := matrix.shape[1]) <= place < width:
        raise InputError(f"{where} has {width:,} columns, numbered from 0, so the label can't be column {place}.")
    labels = matrix[:, place].toarray()[:, 0] if hasattr(matrix, "toarray") else matrix[:, place]
    return matrix[:, np.delete(np.arange(width), place)], labels


def _best_known(readings: list[Any], labels: Any, where: str, reading: Reading) -> Any:
    """The one that the model does best on. Membership has no part in this."""
    if len(readings) == 1 or (loss := reading.expected.loss) is None:
        return readings[0]
    parts = [in_memory.as_part(each, labels, None, reading.kind, where) for each in readings]
    known = KnownClasses(reading.settings.classes, reading.expected.classes, np.zeros(len(labels), dtype=bool))
    joined = reading.kind.join(parts[:1], known)
    try:
        return readings[int(np.argmin([loss(Examples(part.ids, part.inputs, *joined)) for part in parts]))]
    except Exception:  # The model's own code may raise anything, and the audit will say what when it asks.
        return readings[0]


def read_labels(location: str | os.PathLike[str], records: int, reading: Reading) -> Any:
    """From a NumPy file, a table, or a text file with one on each line."""
    source = open_file(os.fspath(location))
    table_files.check_files([source])
    file = SourceFile(source.key, source.read())
    if file.name.lower().endswith(matrix_files.NUMPY_SUFFIXES):
        if len(found := matrix_files.read_numpy(file)) != 1:
            raise InputError(f"{file.name} must hold only the labels. It has: {', '.join(found)}.")
        return found["x"].toarray() if hasattr(found["x"], "toarray") else found["x"]
    data = file.data if table_files.is_parquet(file.data, file.name) else _with_a_header(file, records)
    sheet = Sheet.of_file(data, file.name.removesuffix(".gz"))
    if len(sheet) != records:
        raise InputError(
            f"{file.name} has {len(sheet):,} labels, for {records:,} records. Give one on each line, in the records' "
            "order, with nothing above them but the column's name."
        )
    wanted = [sheet.find(name) for name in reading.labels]
    columns = [sheet.typed(name).to_numpy() for name in (wanted if wanted and None not in wanted else sheet.names)]
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def _with_a_header(file: SourceFile, records: int) -> bytes:
    text = table_files.as_text(file.data, file.name)
    first, *others = text.strip().splitlines() or [""]
    is_a_label = first in others or re.fullmatch(r"[-+\d.e,]*\d", first)
    header = ",".join(f"label_{place}" for place in range(first.count(",") + 1))
    return (f"{header}\n{text}" if is_a_label and len(others) + 1 == records else text).encode()
