"""Texts of records that the model or a file beside it quotes, whole or nearly, in whatever layout."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from shadowgraph.files.people import Hit, People
from shadowgraph.files.pieces import Inventory
from shadowgraph.files.words import words_in
from shadowgraph.records import Rows

_RUN, _FEWEST_RUNS = 4, 3  # So six words in a row at least, which prose about a model seldom shares with a record.
_FEWEST_WORDS = _RUN + _FEWEST_RUNS - 1
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def passages(inventory: Inventory) -> Inventory:
    """Without a vocabulary's words, which stand in the order in which the first texts had them."""
    long = [(where, [each for each in texts if len(each.split()) >= _FEWEST_WORDS]) for where, texts in inventory.texts]
    return Inventory(texts=[(where, texts) for where, texts in long if texts])


def quoted_texts(inventory: Inventory, texts: list[str], people: People) -> Iterator[Hit]:
    """A record counts if the file has half of the runs of words that only its person uses."""
    if not inventory.texts:
        return
    runs, records = _runs(texts)
    codes = pd.factorize(runs)[0]
    own = people.sharing(codes, records)[codes] == 1
    runs, records = runs[own], records[own]
    needed = np.maximum(np.bincount(records, minlength=len(texts)) / 2, _FEWEST_RUNS)
    for where in dict.fromkeys(place for place, _ in inventory.texts):
        held = _runs([" ".join(each) for place, each in inventory.texts if place == where])[0]
        found = np.bincount(records[pd.Index(runs).isin(held)], minlength=len(texts)) >= needed
        if found.any():
            yield Hit("rows", where, np.flatnonzero(found))


def _runs(texts: list[str]) -> tuple[Any, Rows]:
    """A hash of each run of words, and the text that it is from."""
    words, origins = words_in(texts)
    hashes = pd.util.hash_array(words.to_numpy(zero_copy_only=False))
    count = max(len(hashes) - _RUN + 1, 0)
    runs = np.zeros(count, dtype=np.uint64)
    for offset in range(_RUN):
        runs = runs * _MIXER + hashes[offset : offset + count]
    within = origins[:count] == origins[_RUN - 1 :]
    return runs[within], origins[:count][within]
