"""How large a table may be. docs/configuration.md states each of these.

A few megabytes of Parquet or gzip can stand for more than a machine holds, so sizes are checked before they are made.
"""

from shadowgraph.errors import InputError

MAX_ROWS = 100_000_000
MAX_COLUMNS = 200_000  # One for each class, and to spare. A sparse matrix may be far wider.
MAX_VALUES = 2**31  # As float32, they fill the largest file.
MAX_CLASSES = 100_000  # A label is a position, so one large number would otherwise name millions of classes.
MAX_PREDICTED_CLASSES = 30_000  # More names or whole numbers in one column of predictions are likelier quantities.
MAX_GROUPS = 100_000

_SAMPLE = "Audit a random sample of the records."


def check_table(where: str, rows: int, columns: int = 1, values: int | None = None) -> None:
    """`values` counts each item of a list, for a table that has lists."""
    _check(where, rows, MAX_ROWS, "rows", _SAMPLE)
    _check(where, columns, MAX_COLUMNS, "columns", "Give wide features as a sparse matrix, or as a NumPy array.")
    _check(where, rows * columns if values is None else values, MAX_VALUES, "values", _SAMPLE)


def check_classes(where: str, classes: int, records: int = 1) -> None:
    _check(where, classes, MAX_CLASSES, "classes", "If the labels are quantities, set `task` to regression.")
    _check(where, records * classes, MAX_VALUES, f"outputs, for {classes:,} classes of each record", _SAMPLE)


def check_groups(where: str, groups: int) -> None:
    _check(where, groups, MAX_GROUPS, "groups", "Group by a coarser column. If it names people, give it as `person`.")


def _check(where: str, count: int, most: int, what: str, advice: str) -> None:
    if count > most:
        raise InputError(f"{where} has at least {count:,} {what}; the limit is {most:,}. {advice}")
