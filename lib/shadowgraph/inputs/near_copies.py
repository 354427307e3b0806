"""Finds texts that are nearly the same as a training text, by the runs of three words that they share."""

import re
from collections.abc import Iterator

import numpy as np

from shadowgraph.records import Flags, Rows

_RUN = 3
_SHARE_OF_A_COPY = 0.7
_FEWEST_RUNS_IN_AN_EXCERPT = 10
_MOST_TEXTS_WITH_A_RUN = 50
_TEXTS_AT_ONCE = 1024  # It bounds the memory.
# Chinese and Japanese have no spaces, so there each character counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


def near_copies(texts: list[str], members: Flags, others: Flags) -> Flags:
    """Those of the `others` that are mostly found in one of the `members`, whatever their case and punctuation."""
    copies = np.zeros(len(texts), dtype=bool)
    if not (members.any() and others.any()):
        return copies
    known = list(dict.fromkeys(texts[row] for row in np.flatnonzero(members)))
    rows = np.flatnonzero(others)
    for found, _ in _copies_and_sources(known + [texts[row] for row in rows], len(known), len(known)):
        copies[rows[found - len(known)]] = True
    return copies


def first_of_its_copies(texts: list[str]) -> Rows:
    """For each text, the first row that a chain of near copies joins it to."""
    from scipy.sparse import coo_array, csgraph

    numbers: dict[str, int] = {}
    own = np.array([numbers.setdefault(text, len(numbers)) for text in texts])
    copies, sources = map(np.concatenate, zip(*_copies_and_sources(list(numbers), len(numbers), 0), strict=True))
    links = coo_array((np.ones(len(copies)), (copies, sources)), shape=(len(numbers), len(numbers)))
    groups = csgraph.connected_components(links, directed=False)[1][own]
    first: Rows = np.unique(groups, return_index=True)[1][groups]
    return first


def _copies_and_sources(texts: list[str], sources: int, first: int) -> Iterator[tuple[Rows, Rows]]:
    """In batches: each text from `first` on, with each of the first `sources` texts in which it is mostly found."""
    from sklearn.feature_extraction.text import CountVectorizer

    runs = CountVectorizer(analyzer=_runs, binary=True, dtype=np.int32).fit_transform(texts)
    # What many texts share is a template or a system prompt, and makes no two of them copies.
    runs = runs[:, np.flatnonzero(runs.getnnz(axis=0) <= _MOST_TEXTS_WITH_A_RUN)]
    sizes, of_sources = runs.getnnz(axis=1), runs[:sources].T.tocsr()
    for start in range(first, runs.shape[0], _TEXTS_AT_ONCE):
        shared = (runs[start : start + _TEXTS_AT_ONCE] @ of_sources).tocoo()
        own = sizes[start + shared.row]
        # A few words may occur in a longer text by chance.
        whole = np.where(own >= _FEWEST_RUNS_IN_AN_EXCERPT, own, np.maximum(own, sizes[shared.col]))
        is_copy = shared.data >= _SHARE_OF_A_COPY * whole
        yield start + shared.row[is_copy], shared.col[is_copy]


def _runs(text: str) -> list[int]:
    words = _WORD.findall(text.casefold()) or [text]
    return [hash(tuple(words[start : start + _RUN])) for start in range(max(len(words) - _RUN + 1, 1))]
