"""What a reader is given, and what it gives. A new library is one reader, and a line in readers.py."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from shadowgraph.attacks.leaf_sums import LeafSums
from shadowgraph.data.examples import Examples
from shadowgraph.records import Floats, Rows

# A table of leaves is made this many records at a time, as libraries return it in their widest numbers.
_BATCH = 20_000


@dataclass(frozen=True)
class Candidates:
    """The attacker's list. It does not say which are members."""

    inputs: Any
    """As the learner takes them. An ONNX model takes `Examples`."""
    labels: NDArray[Any]
    """Quantities, or positions among the learner's own classes. A row for each record, if it has several."""
    weights: Floats
    """What each would have weighed in training."""
    member_share: float
    """About how many of them the learner was fitted to."""
    people: NDArray[Any] | None = None
    """Whose each is, if some have several."""

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Rows) -> Self:
        inputs = self.inputs.take(rows) if isinstance(self.inputs, Examples) else _safe_indexing(self.inputs, rows)
        people = None if self.people is None else self.people[rows]
        return replace(self, inputs=inputs, labels=self.labels[rows], weights=self.weights[rows], people=people)

    def leaves_by(self, apply: Callable[[Any], Any]) -> NDArray[np.unsignedinteger]:
        """A row for each tree, of each candidate's leaf. `apply` gives a row for each record."""
        parts = []
        for start in range(0, len(self), _BATCH):
            rows = np.arange(start, min(start + _BATCH, len(self)))
            leaves_NT = apply(_safe_indexing(self.inputs, rows))
            leaves_NT = leaves_NT.toarray() if hasattr(leaves_NT, "toarray") else np.asarray(leaves_NT)
            parts.append(leaves_NT.reshape(len(rows), -1).T.astype(np.min_scalar_type(int(leaves_NT.max()))))
        return np.hstack(parts)


@dataclass(frozen=True)
class Reading:
    """One learner's trees, as an attacker with the candidates sees them."""

    sums: Iterable[LeafSums]
    """Made as they are asked for, so only once."""
    trees: int
    """About how many `sums` there are, which share the work that is allowed."""
    clues: Floats | float = 0.0
    """What needs no solving, as each candidate's log-likelihood ratio of member to non-member."""
    gap: str | None = None
    """What the file holds that could not be reproduced, as a noun phrase. With one, it can't pass as a file."""
    unexplained: float = 0.0
    """A misfit, from the clues that fit no candidate. Where sums are few, only this shows a list of other records."""
    again: "Callable[[Floats], Reading] | None" = None
    """Where constants are only estimated: a closer reading, from each candidate's chance of being a member."""


Reader = Callable[[Any, Candidates], Reading]
