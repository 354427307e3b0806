"""What a CatBoost model holds of categories and words. It keeps their hashes, so the records' own are the guesses.

Its tables of several categories together are left to the attack on leaves, which reads each of their counts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shadowgraph.files.values import Column
from shadowgraph.models.trained import catboost_files, catboost_hashes
from shadowgraph.models.trained.catboost_hashes import Hashes

_TOKENISER = ("lowercasing", "delimiter", "separator_type", "split_by_set", "number_process_policy", "number_token")


@dataclass(frozen=True)
class HashedTexts:
    model: Any

    def recovered(self, columns: list[Column]) -> Iterator[tuple[str, list[str]]]:
        """The records' values and words that the model lists, each list with its place."""
        kind = type(self.model).__name__
        for column in columns:
            if self.model.get_cat_feature_indices() and column.own.any():
                texts = _as_categories(column.cells)
                keys = catboost_hashes.of_combination([catboost_hashes.of_categories(texts)])
                yield f"{kind}.ctr_data", self._listed(texts, keys)
            if self.model.get_text_feature_indices() and column.texts is not None:
                words = self._words({cell for cell in column.cells.tolist() if isinstance(cell, str)})
                yield f"{kind}.dictionaries", self._listed(words, catboost_hashes.of_words(words))

    @cached_property
    def _held(self) -> Hashes:
        """Every run of eight bytes in its file, sorted. A guess has no real chance of matching one by accident."""
        data = catboost_files.as_bytes(self.model)
        return np.unique(np.concatenate([np.frombuffer(data, "<u8", (len(data) - at) // 8, at) for at in range(8)]))

    def _listed(self, texts: list[str], hashes: Hashes) -> list[str]:
        nearest = self._held[np.searchsorted(self._held, hashes).clip(max=len(self._held) - 1)]
        return [texts[place] for place in np.flatnonzero((nearest == hashes) & (hashes != 0))]

    def _words(self, texts: set[str]) -> list[str]:
        from catboost.text_processing import Tokenizer

        found: set[str] = set()
        for saved in self.model.get_all_params()["text_processing"]["tokenizers"]:
            options = {name: {"0": False, "1": True}.get(saved[name], saved[name]) for name in _TOKENISER}
            split = Tokenizer(token_types=saved["token_types"], **options).tokenize
            found.update(word for text in texts for word in split(text))
        return sorted(found)


def _as_categories(cells: pd.Series) -> list[str]:
    distinct = pd.Series(cells.dropna().unique())
    is_whole = distinct.dtype.kind == "f" and (distinct % 1 == 0).all()
    return list(map(str, (distinct.astype(np.int64) if is_whole else distinct).tolist()))
