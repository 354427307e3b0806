"""The target's true membership: a table of `id` and `member`, or a list of the members' ids."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shadowgraph import limits
from shadowgraph.data.formats import table_files
from shadowgraph.data.membership import id_spelling
from shadowgraph.data.tabular import columns
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.progress import log
from shadowgraph.records import Flags, Membership, Rows, TruthMatch
from shadowgraph.storage.locations import open_file

ID_COLUMNS = ("id", "target_id", "reference_id")
"""A feed names records its own way. The last two say whose ids a file holds."""

NOT_FLAGS = "must list the members' ids. Give true and false as a 'member' column, beside 'id'."


@dataclass(frozen=True)
class _Join:
    rows: Rows
    """Each record's place in the truth, or -1."""
    fault: str | None

    @property
    def fits(self) -> bool:
        return bool(self.fault or (self.rows >= 0).any())

    def covers(self, other: "_Join") -> bool:
        return not other.fault and bool(((other.rows < 0) | (other.rows == self.rows)).all())


@dataclass(frozen=True)
class Truth:
    ids: Ids
    membership: Membership | None = None
    """None for a list of members, which makes every other record a non-member."""
    where: str = "The true membership"
    id_column: str = "id"

    def __post_init__(self) -> None:
        object.__setattr__(self, "ids", Ids(self.ids))

    def join(self, target_ids: Ids, reference_ids: Ids) -> tuple[Membership, TruthMatch]:
        """The two lists name the same records, in one order."""
        namings = {"target_id": [target_ids], "reference_id": [reference_ids]}.get(self.id_column)
        namings = namings or ([target_ids] if target_ids == reference_ids else [target_ids, reference_ids])
        joins = [join for join in map(self._join, namings) if join.fits]
        if not joins:
            raise InputError(
                f"{self.where} names none of the target's records. Its ids look like '{self.ids[0][:80]}', "
                f"and the records' like '{namings[0][0]}'."
            )
        join = max(joins, key=lambda join: (join.rows >= 0).sum())
        if len(joins) > 1 and not all(join.covers(other) or self._agree(join, other) for other in joins):
            raise InputError(
                f"The ids in {self.where} fit both the target's ids and the reference's, which name different records. "
                "Say whose they are: call the id column target_id or reference_id, or make that a list's first line."
            )
        if join.fault:
            raise InputError(join.fault)
        named = join.rows[join.rows >= 0]
        match = TruthMatch(listed=len(self.ids), matched=int(np.count_nonzero(np.bincount(named))))
        counts = (f"{count:,}" for count in (match.matched, match.listed, len(named), len(join.rows)))
        log.info("True membership: %s of its %s ids matched, and name %s of the %s records.", *counts)
        return self._membership(join.rows), match

    def members_among(self, ids: Ids) -> Flags:
        return self._membership(self._join(ids).rows).member

    def _membership(self, rows: Rows) -> Membership:
        return self.membership.take(rows) if self.membership else Membership(rows >= 0, np.ones(len(rows), bool))

    def _agree(self, one: _Join, other: _Join) -> bool:
        first, second = self._membership(one.rows), self._membership(other.rows)
        same = np.array_equal(first.member, second.member) and np.array_equal(first.known, second.known)
        return same and not other.fault

    def _join(self, ids: Sequence[str]) -> _Join:
        ids = Ids(ids)
        if (rows := ids.rows_in(self.ids)).min() >= 0:
            return _Join(rows, None)
        if self._unused(rows):
            rows = np.where(rows < 0, id_spelling.same_as_read(ids, self.ids), rows)
        unnamed, unused = ids.take(np.flatnonzero(rows < 0)), self._unused(rows)
        fault = None
        if alike := id_spelling.lookalikes(unnamed, unused):
            theirs, ours = next(iter(alike.items()))
            fault = (
                f"{self.where}: {len(alike):,} of its {len(self.ids):,} ids differ from a record's only in spelling, "
                f"such as '{theirs}' for '{ours}'. Write them as the records have them. If they are other records, "
                "take them out, or give a table of id and member with a row for every audited record."
            )
        elif lossy := id_spelling.rounded(self.ids, unused, unnamed) or id_spelling.rounded(ids, unnamed, unused):
            fault = (
                f"{self.where} can't be joined to the records: the id '{lossy}' is a number that was rounded, as a "
                "spreadsheet or a float does to long ids. Export the ids again, as text."
            )
        elif date := id_spelling.turned_into_a_date(unused, unnamed) or id_spelling.turned_into_a_date(unnamed, unused):
            fault = (
                f"{self.where} can't be joined to the records: the id '{date}' has the spelling of a date, which a "
                "spreadsheet gives to ids such as 3-14. Export the ids again, as text."
            )
        return _Join(rows, fault)

    def _unused(self, rows: Rows) -> Ids:
        return self.ids.take(np.flatnonzero(np.bincount(rows[rows >= 0], minlength=len(self.ids)) == 0))


def read_truth(location: str) -> Truth:
    file = open_file(location)
    table_files.check_files([file])
    data = file.read()
    if location.lower().removesuffix(".gz").endswith(".txt"):
        lines = Ids(filter(None, map(str.strip, table_files.as_text(data, location).splitlines())))
        header = [cell.strip("#\"' ") for cell in re.split(r"[,;\t|]", lines[0].lower())] if lines else [""]
        if not set(header) & set(ID_COLUMNS):
            return from_list(lines, location)
        if len(header) == 1:
            return from_list(lines[1:], location, header[0])
    return from_table(table_files.parse_table(data, str(file)), location)


def from_list(ids: Sequence[str], where: str, id_column: str = "id") -> Truth:
    if not ids:
        raise InputError(f"{where} names no record.")
    limits.check_table(where, len(ids))
    listed = Ids(ids)
    distinct = Ids(listed.array.unique()) if listed.first_repeat() else listed
    # A flag for each record would otherwise make members of the records called 0 and 1.
    if len(ids) > 2 and all(re.fullmatch(r"[01](\.0*)?(e\+0+)?|true|false", id_.lower()) for id_ in distinct):
        raise InputError(f"{where} {NOT_FLAGS}")
    return Truth(distinct, None, where, id_column)


def from_table(table: pa.Table, where: str) -> Truth:
    id_column = columns.first_present(table, ID_COLUMNS, where)
    ids = columns.text_ids(table, where, id_column)
    # With other columns, one of them may be a misnamed 'member', and the ids not all members.
    if table.column_names == [id_column] or not ids:
        return from_list(ids, where, id_column)
    columns.check_unique(ids, where)
    membership = columns.members(table, where)
    if not membership.known.any():
        raise InputError(f"{where} has no value in its 'member' column. For a list of members, leave that column out.")
    return Truth(ids, membership, where, id_column)
