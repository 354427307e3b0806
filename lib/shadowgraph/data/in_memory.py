"""Tables and arrays as they come from Python."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from shadowgraph.data import arrays, parts
from shadowgraph.data.examples import Examples
from shadowgraph.data.truth import Truth
from shadowgraph.errors import InputError
from shadowgraph.storage import parquet


class DataFrame(Protocol):
    """Arrow's, pandas' or Polars'."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Table = DataFrame | Mapping[str, ArrayLike]


def listed_truth(members: Iterable[object]) -> Truth:
    ids = list(members)
    if not ids or any(isinstance(id_, bool | np.bool_) for id_ in ids):
        raise InputError("truth must list the members' ids. Give true and false as the table's 'member' column.")
    return Truth([str(id_) for id_ in ids])


def default_ids(given: object, count: int) -> list[str]:
    """A pandas index, which Arrow may drop, or else the rows' numbers."""
    index = getattr(given, "index", None)
    return [str(id_) for id_ in (index if isinstance(index, Iterable) else range(count))]


def as_table(given: Table, name: str) -> pa.Table:
    try:
        if isinstance(given, Mapping):
            columns = {column: np.asarray(values) for column, values in given.items()}
            table = pa.table({c: parquet.matrix_column(v) if v.ndim == 2 else v for c, v in columns.items()})
        else:
            table = pa.table(given)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"{name} must be a DataFrame, or a dictionary of columns of one length: {error}") from None
    if "id" not in map(str.lower, table.column_names):
        table = table.append_column("id", pa.array(default_ids(given, len(table)), pa.string()))
    return table


def as_examples(inputs: ArrayLike, labels: ArrayLike, ids: ArrayLike | None, classes: list[str] | None) -> Examples:
    data = np.asarray(inputs)
    by_record = {"label": np.asarray(labels)} | ({} if ids is None else {"id": np.asarray(ids)})
    return parts.join([arrays.from_arrays("inputs", data, by_record, default_ids(inputs, len(data)))], classes)[0]
