"""The tokens and labels that reached the network while it trained. Each distinct text is kept once."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from shadowgraph.models.language.encoding import Window
from shadowgraph.storage import parquet
from shadowgraph.storage.artifacts import digest
from shadowgraph.storage.store import Store

Sighting = tuple[int, Window]
"""The step in which a text first came, from 1, and the text, whose scored tokens are those that had labels."""

INPUTS = ("input_ids", "labels", "attention_mask", "position_ids")
SEEN = "seen"
_NO_LABEL = -100


def texts_in(batch: Mapping[str, Any]) -> Iterator[Window]:
    """Without their padding, and apart where the network kept them apart. `batch` holds arrays."""
    places = batch.get("position_ids")
    for row, ids in enumerate(batch["input_ids"]):
        is_text = batch["attention_mask"][row] != 0 if "attention_mask" in batch else np.ones(len(ids), dtype=bool)
        labelled = batch["labels"][row] != _NO_LABEL if "labels" in batch else is_text
        whole = Window(ids[is_text].astype(np.int32), labelled[is_text])
        restarts: list[int] = np.flatnonzero(places[row][is_text] == 0)[1:].tolist() if places is not None else []
        yield from (whole[start:end] for start, end in zip([0, *restarts], [*restarts, None], strict=True))


def lesson(text: Window) -> str | None:
    """Equal for two texts that teach the same: nothing predicts the first token, or follows from the last label."""
    if not len(places := np.flatnonzero(text.scored[1:])):
        return None
    return digest(text.ids[: places[-1] + 2].tobytes() + places.tobytes())


def write(folder: Store, step: int, sightings: list[Sighting]) -> None:
    """Those since the last file, up to this step."""
    columns = {
        "step": pa.array([first for first, _ in sightings], pa.int64()),
        "input_ids": pa.array([text.ids for _, text in sightings], pa.large_list(pa.int32())),
        "labelled": pa.array([text.scored for _, text in sightings], pa.large_list(pa.bool_())),
    }
    folder.put(_key(step), parquet.to_bytes(pa.table(columns)))


def read(folder: Store) -> list[Sighting]:
    found: list[Sighting] = []
    for step in steps_written(folder):
        table = parquet.from_bytes(folder.get(_key(step)), folder.uri(_key(step)))
        ids, labelled = (table[name].to_numpy() for name in ("input_ids", "labelled"))
        found += zip(table["step"].to_pylist(), map(Window, ids, labelled), strict=True)
    return found


def steps_written(folder: Store) -> list[int]:
    names = (key.rpartition("/")[2].removesuffix(".parquet") for key in folder.keys(SEEN))
    return sorted(int(name) for name in names if name.isdigit())


def forget(folder: Store, steps: Iterable[int]) -> None:
    for step in steps:
        folder.delete(_key(step))


def _key(step: int) -> str:
    return f"{SEEN}/{step:09d}.parquet"
