"""Records to identify: a scrape table, or a folder of images in which a file's id is its relative path."""

from shadowgraph import images
from shadowgraph.data.formats import table_files
from shadowgraph.data.formats.hugging_face import read_images
from shadowgraph.data.tabular.columns import check_unique, text_ids, texts
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.inputs import Images, Inputs, Texts
from shadowgraph.storage.locations import find_files, read_files


def read_queries(location: str) -> tuple[Ids, Inputs]:
    files = find_files(location, (*images.SUFFIXES, ".parquet"))
    if pictures := [file for file in files if file.key.lower().endswith(images.SUFFIXES)]:
        return Ids([file.key for file in pictures]), Images(read_files(pictures))
    table_files.check_files(files)
    found = {
        file.key: table_files.read_parquet(data, str(file)) for file, data in zip(files, read_files(files), strict=True)
    }
    of_texts = {"text" in t.column_names and not {"img", "image"} & set(t.column_names) for t in found.values()}
    if len(of_texts) > 1:
        raise InputError(f"{location} holds both images and texts.")
    inputs: Inputs
    if of_texts == {True}:
        ids = Ids.joined(text_ids(table, name) for name, table in found.items())
        inputs = Texts.of([text for name, table in found.items() for text in texts(table, name)])
    else:
        ids, inputs = read_images(found)
    if not ids:
        raise InputError(f"{location} has no rows.")
    check_unique(ids, location)
    return ids, inputs
