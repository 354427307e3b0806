"""A table's columns as ids, numbers, labels and membership. Messages name the file, the row and the cause."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product, starmap
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shadowgraph import limits
from shadowgraph.data.discretion import are_columns, unless_withheld
from shadowgraph.data.tabular.coded import Coded
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.parallel import on_threads
from shadowgraph.records import Floats, Membership, Rows
from shadowgraph.storage import parquet

Label = int | str

_TILE_ROWS, _TILE_COLUMNS = 2**15, 16
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_GROUPED_BY = {
    ",": r"^[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?$",
    ".": r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$",
}
_GAP = "[ '\u00a0\u202f\u2019]"
_GROUPED_BY_GAPS = rf"^[+-]?\d{{1,3}}({_GAP}\d{{3}})+([.,]\d*)?$"
_MEMBER_WORDS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n"), False),
}


def from_array(values: NDArray[Any]) -> pa.Array:
    """A column of single values, or of rows. Axes of length one are dropped."""
    values = np.atleast_1d(values)
    rows = 1 if values.ndim > 2 and len(values) == 1 else 0
    values = values.reshape(values.shape[rows], *(size for size in values.shape[rows + 1 :] if size != 1))
    if values.ndim > 2:
        raise ValueError(f"an array of shape {values.shape} has more than a row for each record")
    if values.ndim == 2:
        return parquet.matrix_column(values)
    return pa.array(values.tolist() if values.dtype.kind in "OST" else values, from_pandas=values.dtype == object)


def first_present(table: pa.Table, names: tuple[str, ...], where: str) -> str:
    for name in names:
        if table.schema.get_field_index(name) >= 0:
            return name
    are_columns(names)
    listed = ", ".join(table.column_names[:12])
    wanted = " or ".join(f"'{name}'" for name in names)
    raise InputError(
        f"{where} has no {wanted} column. Its columns are: {listed}. In a CSV file, they are the first row."
    )


def complete(table: pa.Table, name: str, where: str) -> pa.ChunkedArray:
    column = table[first_present(table, (name,), where)]
    if column.null_count:
        row = column.is_null().index(True).as_py()
        raise InputError(f"{where}: row {row + 1} has no value for '{name}'.")
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def text_ids(table: pa.Table, where: str, name: str = "id") -> Ids:
    column = complete(table, name, where)
    return Ids(column if _is_text(column) or pa.types.is_integer(column.type) else texts(table, where, name))


def texts(table: pa.Table, where: str, name: str = "text") -> list[str]:
    column = complete(table, name, where)
    return list(column.to_numpy().tolist() if _is_text(column) else map(str, column.to_pylist()))


def check_unique(ids: Sequence[str], where: str) -> None:
    if rows := Ids(ids).first_repeat():
        raise InputError(f"{where}: id '{ids[rows[0]]}' is repeated, in rows {rows[0] + 1} and {rows[1] + 1}.")


def _is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def holds_rows(column: pa.ChunkedArray) -> bool:
    """Lists, or their text as pandas writes it to CSV."""
    if _is_text(column):
        return bool(len(column) and re.match(r"\[+\s*[-+.\dn]", column[0].as_py() or ""))
    return isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def numbers(table: pa.Table, names: Sequence[str], where: str, advice: str = "", narrow: bool = False) -> Floats:
    """The columns side by side. `advice` is for a column that holds something else, and may name it as {column}.

    They are float64, unless `narrow` lets float32 columns stay so.
    """
    columns = {name: complete(table, name, where) for name in names}
    narrow = narrow and all(each.type == pa.float32() for each in columns.values())

    def stacked(found: dict[str, pa.ChunkedArray]) -> Floats:
        return _side_by_side([*found.values()], pa.float32() if narrow else pa.float64())

    with suppress(pa.ArrowException):
        return stacked(columns)
    text = {name: column.cast(pa.string()) for name, column in columns.items() if _is_text(column)}
    cells = {name: _without_gaps(column) for name, column in text.items()}
    # For each choice of decimal mark, the cells as they would then be read.
    readings = [
        {name: _with_decimal_point(column, decimal, thousands) for name, column in cells.items()}
        for decimal, thousands in (".,", ",.")
    ]
    by_point, by_comma = ({n: pc.match_substring_regex(c, _NUMBER) for n, c in each.items()} for each in readings)

    def first_cell(passes: dict[str, pa.ChunkedArray]) -> tuple[str, str] | None:
        for name, column in passes.items():
            if (row := pc.index(column, False).as_py()) >= 0:
                return name, f"row {row + 1} of '{name}' holds '{text[name][row].as_py()[:40]}'"
        return None

    if neither := first_cell({name: pc.or_(by_point[name], by_comma[name]) for name in text}):
        raise InputError(f"{where}: {neither[1]}, which is not a number. {advice.format(column=neither[0])}".strip())
    needs_comma, needs_point = first_cell(by_point), first_cell(by_comma)
    if needs_comma and needs_point:
        raise InputError(f"{where} mixes decimal marks: {needs_comma[1]}, and {needs_point[1]}. Use one.")
    commas = first_cell({name: pc.invert(pc.match_substring(column, ",")) for name, column in cells.items()})
    if commas and not (needs_comma or needs_point):
        raise InputError(
            f"{where}: {commas[1]}, whose comma may mark decimals or thousands. "
            "Write decimals with a point, and thousands with no mark."
        )
    try:
        return stacked(columns | readings[bool(needs_comma)])
    except pa.ArrowException:
        name = next(
            n for n, c in columns.items() if n not in text and not re.match("u?int|.*float|doub|bool|dec", str(c.type))
        )
        raise InputError(
            f"{where}: '{name}' holds {columns[name].type}, not numbers. {advice.format(column=name)}".strip()
        ) from None


def _side_by_side(columns: list[pa.ChunkedArray], kind: pa.DataType) -> Floats:
    """In tiles, as a whole column would touch every line of the matrix's memory."""
    matrix = np.empty((len(columns[0]), len(columns)), kind.to_pandas_dtype())

    def fill(first: int, top: int) -> None:
        rows, some = slice(top, top + _TILE_ROWS), slice(first, first + _TILE_COLUMNS)
        matrix[rows, some] = np.array([each[rows].cast(kind, safe=False).to_numpy() for each in columns[some]]).T

    tiles = list(product(range(0, len(columns), _TILE_COLUMNS), range(0, len(matrix), _TILE_ROWS)))
    list(starmap(fill, tiles) if len(tiles) < 3 else on_threads(fill, tiles))
    return matrix


def are_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """For each cell of text, whether it is one with either decimal mark."""
    readings = (_with_decimal_point(_without_gaps(cells), *marks) for marks in (".,", ",."))
    return pc.or_(*(pc.match_substring_regex(each, _NUMBER) for each in readings))


def quantities(table: pa.Table, name: str, where: str) -> Floats:
    """A regression's labels."""
    if holds_rows(complete(table, name, where)):
        values_NK = vectors(table, name, where)
    else:
        values_NK = numbers(table, [name], where, "A regression's labels are quantities.")
    if values_NK.shape[1] > 1:
        raise InputError(f"{where}: '{name}' has {values_NK.shape[1]} values for each record. A regression has one.")
    if len(wrong := np.flatnonzero(~np.isfinite(values_NK))):
        raise InputError(f"{where}: row {wrong[0] + 1} has no finite value for '{name}'.")
    return values_NK[:, 0].astype(np.float64)


def _without_gaps(column: pa.ChunkedArray) -> pa.ChunkedArray:
    column = pc.replace_substring(pc.utf8_trim_whitespace(column), "\u2212", "-")
    grouped = pc.match_substring_regex(column, _GROUPED_BY_GAPS)
    return pc.if_else(grouped, pc.replace_substring_regex(column, _GAP, ""), column)


def _with_decimal_point(column: pa.ChunkedArray, decimal: str, thousands: str) -> pa.ChunkedArray:
    """A thousands mark that is out of place spoils its cell."""
    grouped = pc.match_substring_regex(column, _GROUPED_BY[thousands])
    bare = pc.if_else(grouped, *(pc.replace_substring(column, thousands, each) for each in ("", "?")))
    return pc.replace_substring(bare, decimal, ".")


def vectors(table: pa.Table, name: str, where: str) -> Floats:
    """One column of lists, or of single numbers, as a matrix."""
    column = complete(table, name, where)
    if not holds_rows(column):
        return numbers(table, [name], where)
    if _is_text(column):
        column = pc.split_pattern_regex(pc.utf8_trim(column, "[] \r\n"), r"[,\s]+")
    while isinstance(column.type.value_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        if pc.any(pc.not_equal(pc.list_value_length(column), 1)).as_py():
            break
        column = pc.list_flatten(column)  # An extra axis of length one.
    lengths = pc.list_value_length(column).to_numpy()
    if len(odd := np.flatnonzero((lengths != lengths[0]) | (lengths == 0))):
        raise InputError(
            f"{where}: row {odd[0] + 1} has {lengths[odd[0]]} values in '{name}', and row 1 has {lengths[0]}."
        )
    if column.type.value_type in (pa.float32(), pa.float64()):
        return parquet.column_matrix(column)
    try:
        values: Floats = pc.list_flatten(column).cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowException as error:
        raise InputError(f"{where}: '{name}' must hold lists of numbers. {error}") from None
    return values.reshape(len(column), -1)


def one_hot(rows_NC: Floats, name: str, where: str) -> Rows:
    """The position of each row's 1."""
    if len(wrong := np.flatnonzero(((rows_NC == 1).sum(axis=1) != 1) | ((rows_NC != 0).sum(axis=1) != 1))):
        raise InputError(
            f"{where}: row {wrong[0] + 1} of '{name}' has several values, but not a single 1 among zeros. "
            "Give each record one class, such as the position of its largest value. If the record has several "
            "labels, give --task multilabel."
        )
    return np.asarray(rows_NC.argmax(axis=1))


def labels(table: pa.Table, name: str, where: str) -> Coded:
    """Whole numbers if every label is one, however it is written; otherwise names. One-hot rows give positions."""
    column = complete(table, name, where)
    if holds_rows(column) and not (_is_text(column) and re.search(r"[^-+.,\de\s\[\]]", column[0].as_py())):
        rows_NC = vectors(table, name, where)
        column = pa.chunked_array([rows_NC[:, 0] if rows_NC.shape[1] == 1 else one_hot(rows_NC, name, where)])
    cells = Coded.of_column(column, lambda count: limits.check_classes(f"{where}: '{name}'", count))
    try:
        as_numbers = [float(value.replace(",", ".") if isinstance(value, str) else value) for value in cells.values]
    except (ValueError, TypeError):
        return cells.mapped(lambda value: value.decode(errors="replace") if isinstance(value, bytes) else str(value))
    for code in (code for code, number in enumerate(as_numbers) if not number.is_integer()):
        place = f"{where}: row {np.argmax(cells.codes == code) + 1}"
        if math.isnan(as_numbers[code]):
            raise InputError(f"{place} has no value for '{name}'.")
        raise InputError(
            f"{place} has label {unless_withheld(str(cells.values[code]))}; a class is a name or a whole number. "
            "If the labels are quantities, set `task` to regression."
        )
    return Coded(as_numbers, cells.codes).mapped(int)


def members(table: pa.Table, where: str) -> Membership:
    """An empty cell is a record whose membership is not known."""
    column = table[first_present(table, ("member",), where)]
    if pa.types.is_boolean(column.type):  # As in every shadow's table.
        return Membership(column.fill_null(False).to_numpy(), column.is_valid().to_numpy())
    cells = Coded.of_column(column)
    values, codes = cells.values, cells.codes
    words = [re.sub(r"^([01])([.,]0*)?(e\+?0+)?$", r"\1", str(value).lower().strip("[ ]")) for value in values]
    for code, word in enumerate(words):
        if word not in _MEMBER_WORDS and values[code] is not None and word != "nan":
            row = np.argmax(codes == code) + 1
            raise InputError(f"{where}: row {row} has member {values[code]!r}; it must be true or false, or 1 or 0.")
    member = np.array([_MEMBER_WORDS.get(word, False) for word in words], dtype=bool)
    return Membership(member[codes], np.array([word in _MEMBER_WORDS for word in words], dtype=bool)[codes])
