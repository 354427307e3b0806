"""Records to identify: a scrape table, or a folder of images in which a file's id is its relative path."""

from shadowgraph import images
from shadowgraph.datasets.columns import check_unique, text_ids, texts
from shadowgraph.datasets.layout import read_images
from shadowgraph.errors import InputError
from shadowgraph.records import Inputs, as_texts, join_inputs, kind_of
from shadowgraph.storage import parquet
from shadowgraph.storage.locations import find_files


def read_queries(location: str) -> tuple[list[str], Inputs]:
    files = find_files(location, (*images.SUFFIXES, ".parquet"))
    if pictures := [file for file in files if file.key.lower().endswith(images.SUFFIXES)]:
        return [file.key for file in pictures], [file.read() for file in pictures]
    ids: list[str] = []
    parts: list[Inputs] = []
    for file in files:
        table = parquet.from_bytes(file.read(), str(file))
        if "text" in table.column_names and not {"img", "image"} & set(table.column_names):
            found: tuple[list[str], Inputs] = text_ids(table, file.key), as_texts(texts(table, file.key))
        else:
            found = read_images(table, file.key)
        ids += found[0]
        parts.append(found[1])
    if not ids:
        raise InputError(f"{location} has no rows.")
    if len(set(map(kind_of, parts))) > 1:
        raise InputError(f"{location} holds both images and texts.")
    check_unique(ids, location)
    return ids, join_inputs(parts)
