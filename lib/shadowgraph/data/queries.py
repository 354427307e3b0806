"""Records to identify: a scrape table, or a folder of images in which a file's id is its relative path."""

from shadowgraph import images
from shadowgraph.data.columns import check_unique, text_ids, texts
from shadowgraph.data.layout import read_images
from shadowgraph.errors import InputError
from shadowgraph.inputs import Images, Inputs, Texts
from shadowgraph.storage import parquet
from shadowgraph.storage.locations import find_files


def read_queries(location: str) -> tuple[list[str], Inputs]:
    files = find_files(location, (*images.SUFFIXES, ".parquet"))
    if pictures := [file for file in files if file.key.lower().endswith(images.SUFFIXES)]:
        return [file.key for file in pictures], Images([file.read() for file in pictures])
    ids: list[str] = []
    parts: list[Inputs] = []
    for file in files:
        table = parquet.from_bytes(file.read(), str(file))
        if "text" in table.column_names and not {"img", "image"} & set(table.column_names):
            found: tuple[list[str], Inputs] = text_ids(table, file.key), Texts.of(texts(table, file.key))
        else:
            found = read_images(table, file.key)
        ids += found[0]
        parts.append(found[1])
    if not ids:
        raise InputError(f"{location} has no rows.")
    if len({part.kind for part in parts}) > 1:
        raise InputError(f"{location} holds both images and texts.")
    check_unique(ids, location)
    return ids, parts[0].join(parts)
