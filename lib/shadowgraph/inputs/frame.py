"""A table whose columns reach a model with their own names and types. pandas is slow to import, so that waits."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.errors import InputError
from shadowgraph.inputs.kind import Description, Inputs, short_digest
from shadowgraph.records import Floats, Rows
from shadowgraph.storage import parquet

if TYPE_CHECKING:
    import pandas as pd

_STORED_AS = "row"
_MOST_ROUGH_FEATURES = 500
_MOST_VALUES_TOLD_APART = 20


@dataclass(frozen=True)
class Frame(Inputs):
    frame: "pd.DataFrame"

    kind: ClassVar[str] = "table"
    has_named_columns: ClassVar[bool] = True
    needs_encoding: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "frame", self.frame.reset_index(drop=True))

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, row: int) -> "pd.Series":
        return self.frame.iloc[row]

    @property
    def form(self) -> object:
        return self.kind, list(self.frame.columns)

    @classmethod
    def stored_form(cls, shape: tuple[int, ...], column_names: list[str] | None, features: list[str] | None) -> object:
        return cls.kind, column_names

    @property
    def column_names(self) -> list[str]:
        return [str(name) for name in self.frame.columns]

    @property
    def column_count(self) -> int:
        return int(self.frame.shape[1])

    def column(self, place: int) -> "pd.Series":
        return self.frame.iloc[:, place]

    def with_cells_of(self, rows: Rows, donors: Rows, places: Sequence[int]) -> Self:
        changed = self.take(rows)
        for place in places:
            changed.frame.isetitem(place, self.column(place).iloc[donors].reset_index(drop=True))
        return changed

    def take(self, rows: Rows) -> Self:
        return type(self)(self.frame.iloc[rows])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        import pandas as pd

        names = parts[0].frame.columns
        return cls(pd.DataFrame({name: join_columns([part.frame[name] for part in parts]) for name in names}))

    def describe(self, ids: Sequence[str]) -> Description:
        """Names and types are part of each digest, since a model is trained by them too."""
        import pandas as pd

        hashes = []
        for name, column in self.frame.items():
            try:
                hashes.append(pd.util.hash_pandas_object(column, index=False).to_numpy())
            except (TypeError, ValueError, pa.ArrowException):
                raise InputError(
                    f"The column '{name}' holds lists or other objects. Give each value a column of its own, or "
                    "list the column under `ignore` if the model does not use it."
                ) from None
        types = [(name, str(dtype), _categories(dtype)) for name, dtype in self.frame.dtypes.items()]
        form = short_digest(json.dumps(types, default=str).encode())
        return Description([short_digest(form + row.tobytes()) for row in np.stack(hashes, 1)], [len(hashes)])

    def to_columns(self) -> dict[str, pa.Array]:
        """One column of structs, so that no name of the user's meets one of the store's."""
        arrays, fields = [], []
        for place, (name, column) in enumerate(self.frame.items()):
            array, notes = _to_arrow(column)
            arrays.append(array)
            described = json.dumps({"name": name, **notes}, default=str)
            fields.append(pa.field(str(place), array.type, metadata={"column": described}))
        return {_STORED_AS: pa.StructArray.from_arrays(arrays, fields=fields)}

    @classmethod
    def from_columns(cls, table: pa.Table, shape: tuple[int, ...]) -> Self:
        import pandas as pd

        stored = table[_STORED_AS]
        notes = [json.loads(field.metadata[b"column"]) for field in stored.type]
        pairs = zip(stored.flatten(), notes, strict=True)
        return cls(pd.DataFrame({each["name"]: _from_arrow(array, each) for array, each in pairs}))

    def as_array(self, shape: tuple[int, ...]) -> "pd.DataFrame":
        return self.frame

    def for_a_network(self, shape: tuple[int, ...]) -> Floats | None:
        is_plain = all(dtype.kind in "biuf" for dtype in self.frame.dtypes) and self.frame.notna().all(axis=None)
        return self.frame.to_numpy(np.float32) if is_plain else None

    def as_plain_columns(self) -> dict[str, NDArray[Any]]:
        """For a request. Dates are ISO text. An empty cell is NaN among numbers, and otherwise None."""
        return {str(name): _plain_column(column) for name, column in self.frame.items()}

    def rough_features(self) -> Floats:
        room = max(1, min(_MOST_VALUES_TOLD_APART, _MOST_ROUGH_FEATURES // self.frame.shape[1]))
        return np.column_stack([each for _, column in self.frame.items() for each in _encoded(column, room)])

    def readable_columns(self, names: list[str] | None) -> dict[str, NDArray[Any]]:
        return self.as_plain_columns()


def join_columns(columns: Sequence["pd.Series"]) -> "pd.Series":
    """Categories stay categories where their lists differ, and a part that is all empty has no say in the type."""
    import pandas as pd

    listed = [column.dtype for column in columns if isinstance(column.dtype, pd.CategoricalDtype)]
    filled = next((column for column in columns if column.notna().any()), columns[0])
    if listed:
        values = pd.concat([column.astype(object) for column in columns], ignore_index=True)
        known = listed[0].categories
        if len(others := values[~values.isin(known)].dropna().astype("category").cat.categories):
            known = known.append(pd.Index(others.tolist()))  # At the end, so that the first part keeps its codes.
        return values.astype(pd.CategoricalDtype(known, listed[0].ordered))
    parts = [each if each.notna().any() else filled.iloc[:0].reindex(range(len(each))) for each in columns]
    return pd.concat(parts, ignore_index=True)


def _plain_column(column: "pd.Series") -> NDArray[Any]:
    if column.dtype == "category":
        column = column.astype(object).infer_objects()
    if column.dtype.kind in "biuf" and column.notna().all():
        return np.asarray(column.to_numpy())
    if column.dtype.kind in "iuf":
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    cells = column.astype(object).where(column.notna(), None)
    return np.array([cell.isoformat() if hasattr(cell, "isoformat") else cell for cell in cells], dtype=object)


def _categories(dtype: Any) -> list[Any] | None:
    return dtype.categories.tolist() if dtype.name == "category" else None


def _encoded(column: "pd.Series", room: int) -> list[Floats]:
    """A quantity is itself. Any other column is a flag for each of its commonest values, and its values' rarity."""
    import pandas as pd

    empty = column.isna().to_numpy()
    if column.dtype.kind in "mM":
        column = (column - column.min()).dt.total_seconds()
    if column.dtype.kind in "biuf":
        values = column.to_numpy(np.float64, na_value=np.nan)
        known = np.isfinite(values)
        filled = np.where(known, values, np.median(values[known]) if known.any() else 0)
        return [filled, empty.astype(float)] if empty.any() else [filled]
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    counts, names = np.bincount(codes), np.array([str(value) for value in distinct], dtype=object)
    # Ties go by name. By first appearance, they would favour the values of the members, who may come first.
    ranks = np.argsort(np.argsort(names, kind="stable"))
    flags = [(codes == code).astype(float) for code in np.lexsort((ranks, -counts))[:room]]
    return flags if len(distinct) <= room else [*flags, np.log(counts[codes]), ranks[codes].astype(float)]


def _to_arrow(column: "pd.Series") -> tuple[pa.Array, dict[str, Any]]:
    """With notes on what Parquet would lose, such as unused categories, and None as against NaN."""
    import pandas as pd

    notes: dict[str, Any] = {"dtype": str(column.dtype), "arrow": isinstance(column.dtype, pd.ArrowDtype)}
    if isinstance(column.dtype, pd.CategoricalDtype):
        values, their_notes = _to_arrow(pd.Series(column.dtype.categories, dtype=column.dtype.categories.dtype))
        listed = base64.b64encode(parquet.to_bytes(pa.table({"values": values}))).decode()
        notes |= {"categories": [listed, their_notes], "ordered": bool(column.dtype.ordered)}
        return pa.array(column.cat.codes.to_numpy()), notes
    if isinstance(column.dtype, pd.SparseDtype):
        return pa.array(column.to_numpy()), notes
    if column.dtype == object:
        types = set(map(type, column[column.notna()]))
        empties = set(map(type, column[column.isna()]))
        if len(types) > 1 or len(empties) > 1:
            cells = [json.dumps(None if cell is pd.NA else cell, default=_plainly) for cell in column]
            return pa.array(cells, pa.large_string()), notes | {"json": True}
        notes["empty"] = next(iter(empties), float).__name__
    array = pa.array(column, from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array, notes


def _plainly(cell: Any) -> Any:
    return cell.item() if isinstance(cell, np.number | np.bool_) else str(cell)


def _from_arrow(array: pa.ChunkedArray, notes: dict[str, Any]) -> "pd.Series":
    import pandas as pd

    if "categories" in notes:
        listed, their_notes = notes["categories"]
        values = _from_arrow(parquet.from_bytes(base64.b64decode(listed), "categories")["values"], their_notes)
        categories = pd.Index(values, dtype=values.dtype).rename(None)
        return pd.Series(pd.Categorical.from_codes(array.to_numpy(), categories, notes["ordered"]))
    if notes["arrow"]:
        return pd.Series(array, dtype=pd.ArrowDtype(array.type))
    if "json" in notes:
        return pd.Series([json.loads(cell) for cell in array.to_pylist()], dtype=object)
    if "empty" in notes:
        empty = {"NoneType": None, "NAType": pd.NA, "NaTType": pd.NaT}.get(notes["empty"], np.nan)
        return pd.Series([empty if cell is None else cell for cell in array.to_pylist()], dtype=object)
    return array.to_pandas(integer_object_nulls=True).astype(notes["dtype"])
