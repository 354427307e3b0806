"""What a model's file says of each record. A shadow's are kept in its prediction table."""

import json
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from shadowgraph.records import Floats, Rows

POORER_LISTS = (0.9, 0.5)
"""The attack is tried again with only these shares of the records, and so of the members, on the attacker's list."""

_COLUMN, _IN_METADATA = "file_score", b"shadowgraph.file"


@dataclass(frozen=True)
class FileScores:
    log_ratios: Floats
    misfit: float = 0.0
    """What no choice of members among the records explains of the file's sums. Near 0 if they hold its members."""
    gaps: tuple[str, ...] = ()
    """What the file holds that was not attacked."""
    is_read: bool = True
    """Whether any of it was."""
    has_trees: bool = True
    shows_columns: bool = False
    """Whether it shows which rare columns, words or categories training saw."""
    poorer_NL: Floats | None = None
    """A column for each of the `POORER_LISTS`, with NaN for a record that was not on it."""
    is_stripped: bool = False
    """Whether it keeps only what prediction needs, as ONNX does."""
    lacks_non_members: bool = False
    """Then a count of the members alone names them all, which says nothing of the model."""

    def take(self, rows: Rows) -> Self:
        poorer_NL = None if self.poorer_NL is None else self.poorer_NL[rows]
        return replace(self, log_ratios=self.log_ratios[rows], poorer_NL=poorer_NL)

    def added_to(self, table: pa.Table) -> pa.Table:
        columns = [self.log_ratios, *(() if self.poorer_NL is None else self.poorer_NL.T)]
        for number, values in enumerate(columns):
            table = table.append_column(f"{_COLUMN}_{number}", pa.array(values.astype(np.float32)))
        return table.replace_schema_metadata((table.schema.metadata or {}) | {_IN_METADATA: json.dumps(self.misfit)})

    @classmethod
    def in_table(cls, table: pa.Table) -> Self | None:
        if (misfit := (table.schema.metadata or {}).get(_IN_METADATA)) is None:
            return None
        names = [name for name in table.column_names if name.startswith(_COLUMN)]
        whole, *poorer = (table[name].to_numpy().astype(np.float64) for name in names)
        return cls(whole, json.loads(misfit), poorer_NL=np.column_stack(poorer) if poorer else None)
