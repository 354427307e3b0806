"""Tables and arrays as they come from Python."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from shadowgraph import limits
from shadowgraph.data.examples import Examples
from shadowgraph.data.formats import arrays, table_files
from shadowgraph.data.labels.classes import coded, numbered
from shadowgraph.data.labels.kinds import KnownClasses, LabelKind, kind_named
from shadowgraph.data.membership import truth
from shadowgraph.data.membership.traits import TraitColumns, Traits
from shadowgraph.data.outputs import tokens
from shadowgraph.data.references import source_records
from shadowgraph.data.tabular import columns
from shadowgraph.data.tabular.coded import Coded
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.inputs import Frame, Sparse


class DataFrame(Protocol):
    """Arrow's, pandas' or Polars'."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Table = DataFrame | Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Weighted:
    """Training records in any form, with weights that are not among their columns."""

    records: Any
    weights: ArrayLike


def listed_truth(members: Iterable[object] | Table) -> truth.Truth:
    """The members' ids, a table of `id` and `member`, or a dictionary from each id to true or false."""
    if isinstance(members, Mapping) and all(np.ndim(value) == 0 for value in members.values()):
        members = {"id": list(members), "member": list(members.values())}
    if isinstance(members, Mapping) or hasattr(members, "columns"):
        table = table_files.tidy(_arrow_table(members, "truth"), "truth")
        return truth.from_table(table, "truth")
    ids = np.atleast_1d(as_array(members, "truth").squeeze())
    if ids.ndim > 1 or ids.dtype == bool:
        raise InputError(f"truth {truth.NOT_FLAGS}")
    return truth.from_table(_arrow_table({"id": ids}, "truth"), "truth")


def default_ids(given: object, count: int) -> Ids:
    """A pandas index, which Arrow may drop, or else the rows' numbers."""
    index = getattr(given, "index", None)
    if not isinstance(index, Iterable):
        return Ids.numbered(range(count))
    dtype = getattr(index, "dtype", None)
    return Ids(pa.array(index) if isinstance(dtype, np.dtype) and dtype.kind in "iu" else [str(id_) for id_ in index])


def as_table(given: Table, name: str) -> pa.Table:
    table = _arrow_table(_without_batches(given, name) if isinstance(given, Mapping) else given, name)
    limits.check_table(name, *table.shape)
    if "id" not in map(table_files.tidy_name, table.column_names):
        table = table.append_column("id", pa.array(default_ids(given, len(table)), pa.string()))
    return table


def as_examples(
    inputs: Any,
    labels: ArrayLike,
    ids: ArrayLike | None,
    classes: list[str] | None,
    task: LabelKind | str = "classification",
) -> Examples:
    """`inputs` is an array, a list, a DataFrame or a sparse matrix."""
    kind = kind_named(task)
    part = as_part(inputs, labels, ids, kind, "inputs")
    if part.class_names:
        part = replace(part, class_names=classes or part.class_names)
    elif (
        kind.column_count == 1
        and not classes
        and (codes := {each for each in Coded.of(part.labels).values if isinstance(each, int)})
    ):
        # Labels with a few gaps are positions, some of whose classes have no record here.
        classes = coded(codes) if min(codes) < 0 or max(codes) >= 2 * len(codes) else None
    if not len(part):
        raise InputError("inputs has no rows.")
    columns.check_unique(part.ids, part.name)
    names = _column_names(inputs)
    found, class_names = kind.join([part], KnownClasses(classes))
    return Examples(
        part.ids,
        part.inputs,
        found,
        class_names,
        names if names and all(isinstance(each, str) for each in names) else None,
    )


def with_people(examples: Examples, people: ArrayLike) -> Examples:
    cells = as_array(people, "people")
    if cells.shape != (len(examples),):
        raise InputError(f"There are {len(examples):,} records, but people has shape {cells.shape}.")
    return replace(
        examples, traits=Traits.read(TraitColumns("people"), lambda name: Coded.of(cells.tolist()), "The inputs")
    )


def as_part(
    inputs: Any, labels: ArrayLike | None, ids: ArrayLike | None, kind: LabelKind, name: str
) -> source_records.Part:
    data: NDArray[Any] | Frame | Sparse
    if hasattr(inputs, "tocsr"):
        data = Sparse(inputs)
    else:
        data = _table_inputs(inputs, name) if _column_names(inputs) else np.atleast_1d(as_array(inputs, name))
    limits.check_table(name, len(data))
    given = {"label": labels, "id": ids}
    by_record = {column: as_array(values, f"{column}s") for column, values in given.items() if values is not None}
    part = arrays.from_arrays(name, data, by_record, default_ids(inputs, len(data)), kind)
    width = by_record["label"].size // max(len(data), 1) if labels is not None and kind.column_count == 1 else 1
    return replace(part, class_names=numbered(width)) if width > 1 else part  # One-hot rows give positions.


def _column_names(inputs: Any) -> list[Any]:
    return list(getattr(inputs, "column_names", getattr(inputs, "columns", [])))


def _table_inputs(given: Any, name: str) -> NDArray[Any] | Frame:
    """A table of numbers with no empty cell is an array."""
    frame = given if hasattr(given, "iloc") else _arrow_table(given, name).to_pandas()
    if not frame.columns.is_unique:
        raise InputError(f"{name} has several columns called '{frame.columns[frame.columns.duplicated()][0]}'.")
    kinds = {dtype.kind for dtype in frame.dtypes}
    if not (kinds <= set("iuf") or kinds == {"b"}) or frame.isna().any(axis=None):
        return Frame(frame)
    array = as_array(frame, name)
    return array.astype(np.float64) if array.dtype == object else array


def as_array(values: Any, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(_without_tensors(values))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array, with rows of one length: {error}") from None
    if array.dtype.kind == "S":
        with suppress(UnicodeDecodeError):
            return np.char.decode(array, "utf-8")
    if array.dtype.name in ("float16", "bfloat16"):
        return array.astype(np.float32)
    return array.astype(array.dtype.newbyteorder("=")) if not array.dtype.isnative else array


def _without_tensors(values: Any) -> Any:
    if hasattr(values, "detach"):  # numpy refuses torch's with a gradient, on a GPU, or in bfloat16.
        tensor = values.detach().cpu()
        return (tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor).numpy()
    if getattr(values, "dtype", None) == np.dtype(object) and np.size(values):
        cells = np.asarray(values)
        if hasattr(cells.flat[0], "detach") or np.ndim(cells.flat[0]):  # A Series of tensors, or of rows.
            values = cells.tolist()
    if hasattr(values, "__array__") or isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return values
    rows = list(values)
    return rows if rows and isinstance(rows[0], int | float | str) else [_without_tensors(each) for each in rows]


def _without_batches(given: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    """A loop leaves a list of batches in each column, and then the outputs are a list of matrices."""
    lists = {column: values for column, values in given.items() if isinstance(values, list | tuple) and values}
    outputs = next((values for values in lists.values() if getattr(values[0], "ndim", 0) == 2), None)
    if outputs is None:
        return given
    sizes = [np.shape(batch)[:1] for batch in outputs]
    return dict(given) | {
        column: [row for batch in values for row in as_array(batch, name)]
        for column, values in lists.items()
        if [np.shape(batch)[:1] for batch in values] == sizes
    }


def _arrow_column(values: Any, column: object, name: str) -> pa.Array:
    where = f"'{column}' of {name}"
    if column in (tokens.OWN, tokens.TOP):  # Its rows differ in length.
        return pa.array([as_array(row, where).astype(np.float32) for row in values], pa.large_list(pa.float32()))
    return columns.from_array(as_array(values, where))


def _arrow_table(given: Any, name: str) -> pa.Table:
    try:
        if isinstance(given, Mapping):
            return pa.table({str(column): _arrow_column(values, column, name) for column, values in given.items()})
        try:
            return pa.table(given)
        except pa.ArrowException:  # Cells that hold tensors.
            flat = given.reset_index() if given.index.name else given
            return _arrow_table(dict(flat.items()), name)
    except (pa.ArrowException, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{name} must be a DataFrame, or a dictionary of columns of one length: {error}") from None
