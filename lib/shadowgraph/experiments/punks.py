"""CPUNKS-10K: one sprite sheet, and a CSV of each punk's type and accessories."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from shadowgraph import images
from shadowgraph.data.formats import table_files
from shadowgraph.data.references.source_records import Fetch, Part, Reading, SourceFile
from shadowgraph.data.tabular import columns
from shadowgraph.errors import InputError, did_you_mean
from shadowgraph.ids import Ids
from shadowgraph.inputs import Images
from shadowgraph.progress import log

NONE = "none"
_SIDE = 24
_TRAINING_SHARE = 0.9  # CPUNKS-10K's own split.


def choose(names: list[str], fetch: Fetch) -> list[str]:
    beside = [
        name for name in names if "/" not in name and name.lower().endswith((*images.SUFFIXES, *table_files.SUFFIXES))
    ]
    listings = [name for name in beside if name.lower().endswith(table_files.CSV_SUFFIXES)]
    if len(beside) != 2 or len(listings) != 1 or not any(name.lower().endswith(".png") for name in beside):
        return []
    start = table_files.as_text(fetch(listings[0]), listings[0])[:4096].lower()
    is_listing = any({"id", "type", "accessories"} <= set(re.split(r"\W+", line)) for line in start.splitlines())
    return beside if is_listing else []


def read(files: Sequence[SourceFile], reading: Reading) -> list[Part]:
    """The label is a column, or types and accessories with commas between them."""
    label = reading.label
    listing, sheet = sorted(files, key=lambda file: file.name.lower().endswith(".png"))
    table = table_files.parse_table(listing.data, listing.name)
    numbers = columns.labels(table, "id", listing.name)
    if not numbers or not all(isinstance(number, int) and number >= 0 for number in numbers):
        raise InputError(f"{listing.name}: each id must be a punk's place in the sheet, from 0.")
    places, column = np.array(numbers), table_files.tidy_name(label or "type")
    labels: Sequence[columns.Label]
    if column in table.column_names:
        labels, names = columns.labels(table, column, listing.name), None
    else:
        labels, names = _chosen_traits(table, listing.name, label or "")
    test = places >= _TRAINING_SHARE * (places.max() + 1)
    tiles = Images(_tiles(sheet, places.tolist()))
    return [Part(listing.name, Ids(map(str, numbers)), tiles, labels, names, test=test)]


def _chosen_traits(table: pa.Table, where: str, label: str) -> tuple[list[int], list[str]]:
    types, worn = columns.complete(table, "type", where).to_pylist(), table["accessories"].to_pylist()
    traits = [
        {each.strip().casefold(): each.strip() for each in (type_, *(listed or "").split("/")) if each.strip()}
        for type_, listed in zip(types, worn, strict=True)
    ]
    known = {key: name for own in traits for key, name in own.items()}
    asked = (" ".join(name.split()).casefold() for name in label.split(","))
    chosen = list(dict.fromkeys(name for name in asked if name not in ("", NONE)))
    for name in chosen or [label]:
        if name not in known:
            advice = did_you_mean(name.title(), [*known.values(), *table.column_names])
            raise InputError(f"{where} has no column, type or accessory '{name}'. {advice}")
    found = [[number for number, name in enumerate(chosen, 1) if name in own] for own in traits]
    if several := sum(len(each) > 1 for each in found):
        log.info("%s punks have several of these labels, and take the one that is listed first.", f"{several:,}")
    return [each[0] if each else 0 for each in found], [NONE, *(known[name] for name in chosen)]


def _tiles(file: SourceFile, places: list[int]) -> list[bytes]:
    """They keep their alpha channel, which is all that tells black hair from the background."""
    try:
        sheet = images.decode(file.data)
    except images.BadImageError as error:
        raise InputError(f"{file.name} can't be read: {error}.") from None
    across, down = sheet.width // _SIDE, sheet.height // _SIDE
    if sheet.size != (across * _SIDE, down * _SIDE) or max(places) >= across * down:
        raise InputError(
            f"{file.name} is {sheet.width}x{sheet.height}, which is not {max(places) + 1:,} tiles of {_SIDE}x{_SIDE}."
        )
    corners = ((_SIDE * (place % across), _SIDE * (place // across)) for place in places)
    return [images.to_png(sheet.crop((left, top, left + _SIDE, top + _SIDE))) for left, top in corners]
