"""The target's true membership, from a file: a table of `id` and `member`, or a list of the members' ids."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shadowgraph.data import columns, tables
from shadowgraph.errors import InputError
from shadowgraph.progress import log
from shadowgraph.records import Membership, rows_of
from shadowgraph.storage.locations import open_file


@dataclass(frozen=True)
class Truth:
    ids: list[str]
    membership: Membership | None = None
    """None for a list of members, which makes every other record a non-member."""

    def of(self, *namings: list[str]) -> Membership:
        """Each naming is a list of ids for the same records, such as the target's and the reference's."""
        rows = max((rows_of(ids, self.ids) for ids in namings), key=lambda rows: (rows >= 0).sum())
        if (rows < 0).all():
            raise InputError(
                f"The true membership names none of the target's records. Its ids look like '{self.ids[0]}', "
                f"and the target's like '{namings[0][0]}'."
            )
        log.info("The true membership names %s of the %s records.", f"{(rows >= 0).sum():,}", f"{len(rows):,}")
        return self.membership.take(rows) if self.membership else Membership(rows >= 0, np.ones(len(rows), bool))


def read_truth(location: str) -> Truth:
    file = open_file(location)
    if location.lower().endswith(".txt"):
        truth = Truth([line.strip() for line in tables.as_text(file.read(), location).splitlines() if line.strip()])
    else:
        truth = _from_table(tables.read_table(file, landmarks=("id",)), location)
    if not truth.ids:
        raise InputError(f"{location} names no record.")
    return truth


def _from_table(table: pa.Table, where: str) -> Truth:
    ids = columns.text_ids(table, where)
    # With other columns, one of them may be a misnamed 'member', and the ids not all members.
    if table.column_names == ["id"]:
        return Truth(ids)
    columns.check_unique(ids, where)
    return Truth(ids, columns.members(table, where))
