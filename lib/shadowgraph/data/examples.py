"""Labelled records, as a model takes them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shadowgraph.inputs import Inputs
from shadowgraph.records import Rows


@dataclass(frozen=True)
class Examples:
    ids: list[str]
    inputs: Inputs
    labels: NDArray[np.int64]
    class_names: list[str]

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Rows) -> Self:
        ids = [self.ids[row] for row in rows]
        return replace(self, ids=ids, inputs=self.inputs.take(rows), labels=self.labels[rows])
