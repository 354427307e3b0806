"""Whose the records are, and what a search finds of them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from shadowgraph.data.examples import Examples
from shadowgraph.records import Flags, Rows
from shadowgraph.verdict.stored import What


@dataclass(frozen=True)
class People:
    """Where no column names them, each record is a person."""

    of_record: Rows
    members: Flags
    """For each record."""

    @classmethod
    def of(cls, examples: Examples, members: Flags) -> Self:
        named = examples.traits.people
        return cls(np.arange(len(examples)) if named is None else pd.factorize(named)[0], members)

    def count(self, records: Any) -> int:
        return len(np.unique(self.of_record[records]))

    def sharing(self, codes: Rows, records: Rows | None = None) -> Rows:
        """How many people have each value. `codes` number the values: of every record, or else of these `records`."""
        people, size = self.of_record if records is None else self.of_record[records], len(self.of_record)
        return np.bincount(pd.unique(codes.astype(np.int64) * size + people) // size)


@dataclass(frozen=True)
class Hit:
    what: What
    where: str
    records: Rows
    """Whose data it is."""
    column: str | None = None
