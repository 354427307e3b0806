"""Finds texts that are nearly the same as a training text, by the runs of three words that they share."""

import re

import numpy as np

from shadowgraph.records import Flags

_RUN = 3
_SHARE_OF_A_COPY = 0.7
_FEWEST_RUNS_IN_AN_EXCERPT = 10
_MOST_TEXTS_WITH_A_RUN = 50
_TEXTS_AT_ONCE = 1024  # It bounds the memory.
# Chinese and Japanese have no spaces, so there each character counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


def near_copies(texts: list[str], members: Flags, others: Flags) -> Flags:
    """Those of the `others` that are mostly found in one of the `members`, whatever their case and punctuation."""
    from sklearn.feature_extraction.text import CountVectorizer

    copies = np.zeros(len(texts), dtype=bool)
    if not (members.any() and others.any()):
        return copies
    known = list(dict.fromkeys(texts[row] for row in np.flatnonzero(members)))
    rows = np.flatnonzero(others)
    runs = CountVectorizer(analyzer=_runs, binary=True, dtype=np.int32).fit_transform(known + [texts[r] for r in rows])
    # What many texts share is a template or a system prompt, and makes no two of them copies.
    runs = runs[:, np.flatnonzero(runs.getnnz(axis=0) <= _MOST_TEXTS_WITH_A_RUN)]
    sizes, of_members = runs.getnnz(axis=1), runs[: len(known)].T.tocsr()
    for start in range(len(known), runs.shape[0], _TEXTS_AT_ONCE):
        shared = (runs[start : start + _TEXTS_AT_ONCE] @ of_members).tocoo()
        own = sizes[start + shared.row]
        # A few words may occur in a longer text by chance.
        whole = np.where(own >= _FEWEST_RUNS_IN_AN_EXCERPT, own, np.maximum(own, sizes[shared.col]))
        copies[rows[start - len(known) + shared.row[shared.data >= _SHARE_OF_A_COPY * whole]]] = True
    return copies


def _runs(text: str) -> list[int]:
    words = _WORD.findall(text.casefold()) or [text]
    return [hash(tuple(words[start : start + _RUN])) for start in range(max(len(words) - _RUN + 1, 1))]
