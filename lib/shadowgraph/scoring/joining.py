"""Puts each block's results in their place among all the records'."""

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np

from shadowgraph.records import Rows
from shadowgraph.scoring.one_block import Attacked

_LARGEST = np.finfo(np.float32).max


@dataclass(frozen=True)
class Place:
    rows: Rows
    among: int


def joined(whole: Attacked | None, part: Attacked, records: Place, counted: Place) -> Attacked:
    """`whole` is None for the first block. After that its arrays are filled in place."""
    sums = {name: getattr(whole or part, name) for name in ("quality_totals", "distances_M2")}
    if whole and not part.on_pool:
        sums = {name: None if total is None else total + getattr(part, name) for name, total in sums.items()}
    places = {"records": records, "people": counted, "fits": records}
    filled = {
        name: _filled(whole and getattr(whole, name), getattr(part, name), place, part.on_pool)
        for name, place in places.items()
    }
    return replace(whole or part, **sums, **filled)


def _filled(whole: Any, part: Any, place: Place, on_pool: bool, name: str = "") -> Any:
    """Every array has the records as its last axis.

    Scores become float32, to halve their memory. The target's and the shadows' are rounded alike, so a tie stays one.
    """
    if is_dataclass(part) and not isinstance(part, type):
        names = [each.name for each in fields(part)]
        filled = {n: _filled(whole and getattr(whole, n), getattr(part, n), place, on_pool, n) for n in names}
        return replace(part, **filled)
    if isinstance(part, dict):
        return {key: _filled(whole and whole[key], each, place, on_pool) for key, each in part.items()}
    if not isinstance(part, np.ndarray):
        return part
    if part.dtype.kind == "f":
        part = part.clip(-_LARGEST, _LARGEST).astype(np.float32)
    if on_pool and name.endswith("_HN"):  # The first block has the pool.
        return part if whole is None else whole
    if whole is None:
        whole = np.zeros((*part.shape[:-1], place.among), part.dtype)
    for into, values in zip(np.atleast_2d(whole), np.atleast_2d(part), strict=True):
        into[place.rows] = values
    return whole
