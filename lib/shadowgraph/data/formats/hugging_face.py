"""The Hugging Face layout of a table: a column of images, and classes that are named in its metadata."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.data.examples import Examples
from shadowgraph.data.formats import table_files
from shadowgraph.data.membership.traits import TraitColumns, Traits
from shadowgraph.data.references.source_records import Part, row_ids
from shadowgraph.data.tabular import columns
from shadowgraph.data.tabular.coded import Coded
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.inputs import Images
from shadowgraph.progress import log
from shadowgraph.storage import parquet

IMAGE_COLUMNS, LABEL_COLUMNS = ("img", "image"), ("fine_label", "label")


def to_table(examples: Examples) -> pa.Table:
    inputs, labels = examples.inputs.to_columns(), examples.labels
    features = {column: {"_type": "Image"} for column in inputs if column in IMAGE_COLUMNS}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pa.table({"id": examples.ids, **inputs}, metadata=metadata)
    if labels.ndim == 1 and examples.class_names:
        return with_label(table, "label", labels, examples.class_names)
    return table.append_column("label", parquet.matrix_column(labels) if labels.ndim > 1 else pa.array(labels))


def with_label(table: pa.Table, column: str, labels: NDArray[np.int64], class_names: list[str]) -> pa.Table:
    """`table` is from `to_table`."""
    described = json.loads(table.schema.metadata[b"huggingface"])
    described["info"]["features"][column] = {"_type": "ClassLabel", "names": class_names}
    return table.append_column(column, pa.array(labels)).replace_schema_metadata({"huggingface": json.dumps(described)})


def declared_names(of_schema: Mapping[bytes, bytes], column: str) -> list[str] | None:
    metadata = json.loads(of_schema.get(b"huggingface", "{}"))
    features = {
        table_files.tidy_name(name): value for name, value in metadata.get("info", {}).get("features", {}).items()
    }
    names = features.get(table_files.tidy_name(column), {}).get("names")
    return [str(name) for name in names] if names else None


def with_declared_names(column: pa.ChunkedArray, of_schema: Mapping[bytes, bytes], name: str) -> Coded:
    cells, names = Coded.of_column(column), dict(enumerate(declared_names(of_schema, name) or ()))
    return cells.mapped(lambda cell: names.get(cell, cell)) if names else cells


def read_traits(table: pa.Table, wanted: TraitColumns, where: str) -> Traits:
    """`table` has tidy names."""

    def cells_of(name: str) -> Coded:
        column = columns.first_present(table, (table_files.tidy_name(name),), where)
        return with_declared_names(table[column], table.schema.metadata or {}, column)

    return Traits.read(wanted, cells_of, where)


def images_in(table: pa.Table, column: str, where: str) -> Images:
    cells = columns.complete(table, column, where).to_pylist()
    files: list[Any] = [cell.get("bytes") if isinstance(cell, dict) else cell for cell in cells]
    for row in (row for row, file in enumerate(files) if not isinstance(file, bytes)):
        raise InputError(f"{where}: row {row + 1} of '{column}' does not hold an image's bytes.")
    return Images(files)


def image_names(column: pa.ChunkedArray, where: str) -> Ids:
    """Many datasets on the hub record no paths, and then an image goes by its file and row."""
    paths = dict(zip(column.type.names, column.flatten(), strict=True)) if pa.types.is_struct(column.type) else {}
    found = paths["path"].to_pylist() if "path" in paths else [None] * len(column)
    return Ids([path or id_ for path, id_ in zip(found, row_ids(where, len(column)), strict=True)])


def distinct_ids(parts: Sequence[Part]) -> list[Ids]:
    """Hugging Face keeps only an image's file name, which images from different folders may share."""
    if not Ids.joined(part.ids for part in parts).first_repeat():
        return [part.ids for part in parts]
    by_row = [row_ids(part.name, len(part)) for part in parts]
    log.info("Some images share a file name, so ids are file and row, such as '%s'.", by_row[0][0])
    return by_row


def read_images(found: Mapping[str, pa.Table]) -> tuple[Ids, Images]:
    """The ids and images of several tables, which are given by name."""
    parts, pieces = [], []
    for name, table in found.items():
        images = images_in(table, column := columns.first_present(table, IMAGE_COLUMNS, name), name)
        own = columns.text_ids(table, name) if "id" in table.column_names else image_names(table[column], name)
        parts.append(Part(name, own, images, own))
        pieces.append(images)
    are_given = any("id" in table.column_names for table in found.values())
    ids = [part.ids for part in parts] if are_given else distinct_ids(parts)
    return Ids.joined(ids), Images.join(pieces)
