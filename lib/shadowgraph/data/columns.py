"""A table's columns as ids, numbers, labels and membership. Messages name the file, the row and the cause."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shadowgraph.errors import InputError
from shadowgraph.records import Floats, Membership
from shadowgraph.storage import parquet

Label = int | str

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_MAY_BE_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_MEMBER_WORDS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n"), False),
}


def first_present(table: pa.Table, names: tuple[str, ...], where: str) -> str:
    for name in names:
        if name in table.column_names:
            return name
    wanted = " or ".join(f"'{name}'" for name in names)
    raise InputError(f"{where} has no {wanted} column. Its columns are: {', '.join(table.column_names[:12])}.")


def complete(table: pa.Table, name: str, where: str) -> pa.ChunkedArray:
    column = table[first_present(table, (name,), where)]
    if column.null_count:
        row = column.is_null().to_pylist().index(True)
        raise InputError(f"{where}: row {row + 1} has no value for '{name}'.")
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def text_ids(table: pa.Table, where: str) -> list[str]:
    return [str(id_) for id_ in complete(table, "id", where).to_pylist()]


def texts(table: pa.Table, where: str) -> list[str]:
    return [str(text) for text in complete(table, "text", where).to_pylist()]


def check_unique(ids: list[str], where: str) -> None:
    if len(set(ids)) < len(ids):
        repeated = next(id_ for id_, count in Counter(ids).items() if count > 1)
        first = ids.index(repeated)
        second = ids.index(repeated, first + 1)
        raise InputError(f"{where}: id '{repeated}' is repeated, in rows {first + 1} and {second + 1}.")


def _is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def numbers(table: pa.Table, names: Sequence[str], where: str) -> Floats:
    """The columns side by side. Text may use a decimal point or a decimal comma, but one for all of them."""
    columns = {name: complete(table, name, where) for name in names}
    text = {name: column.cast(pa.string()) for name, column in columns.items() if _is_text(column)}

    def first_cell(pattern: str, cells: dict[str, pa.ChunkedArray], matching: bool = True) -> str | None:
        for name, column in cells.items():
            if (row := pc.index(pc.match_substring_regex(column, pattern), matching).as_py()) >= 0:
                return f"row {row + 1} of '{name}' holds '{text[name][row].as_py()[:40]}'"
        return None

    if with_comma := first_cell(",", text):
        if with_point := first_cell(r"\.", text):
            raise InputError(
                f"{where} mixes decimal marks: {with_comma}, and {with_point}. Use one, and no thousands mark."
            )
        if not first_cell(",", {n: pc.replace_substring_regex(c, _MAY_BE_THOUSANDS, "") for n, c in text.items()}):
            raise InputError(f"{where}: {with_comma}, whose comma may mark decimals or thousands. Use decimal points.")
    plain = {name: pc.replace_substring(column, ",", ".") for name, column in text.items()} if with_comma else text
    try:
        return np.stack([column.cast(pa.float64(), safe=False).to_numpy() for column in (columns | plain).values()], 1)
    except pa.ArrowException as error:
        cell = first_cell(_NUMBER, plain, matching=False)
        raise InputError(f"{where}: {f'{cell}, which is not a number' if cell else error}.") from None


def vectors(table: pa.Table, name: str, where: str) -> Floats:
    """One column of lists, or of single numbers, as a matrix."""
    column = complete(table, name, where)
    if _is_text(column) and column[0].as_py().startswith("["):  # How pandas writes lists to CSV.
        column = pc.split_pattern_regex(pc.utf8_trim(column, "[] \r\n"), r"[,\s]+")
    if not isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return numbers(table, [name], where)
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


def labels(table: pa.Table, name: str, where: str) -> list[Label]:
    """Whole numbers if every label is one, however it is written; otherwise names."""
    values = complete(table, name, where).to_pylist()
    try:
        as_numbers = [float(value.replace(",", ".") if isinstance(value, str) else value) for value in values]
    except (ValueError, TypeError):
        return [str(value) for value in values]
    for row, number in enumerate(as_numbers):
        if not number.is_integer():
            raise InputError(f"{where}: row {row + 1} has label {values[row]}; a class is a name or a whole number.")
    return [int(number) for number in as_numbers]


def members(table: pa.Table, where: str) -> Membership:
    """An empty cell is a record whose membership is not known."""
    values = table[first_present(table, ("member",), where)].to_pylist()
    words = [re.sub(r"^([01])([.,]0*)?(e\+?0+)?$", r"\1", str(value).lower()) for value in values]
    for row, word in enumerate(words):
        if word not in _MEMBER_WORDS and values[row] is not None and word != "nan":
            raise InputError(f"{where}: row {row + 1} has member {values[row]!r}; it must be true or false, or 1 or 0.")
    member = np.array([_MEMBER_WORDS.get(word, False) for word in words], dtype=bool)
    return Membership(member, np.array([word in _MEMBER_WORDS for word in words], dtype=bool))
