"""Notices a column that says whose each row is, where the user did not name it and its people are on both sides.

One person's rows may be too unlike to show as near copies, and still give that person away together.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shadowgraph.data.tabular.coded import Coded
from shadowgraph.records import Membership

if TYPE_CHECKING:  # It imports pandas, which is slow.
    from shadowgraph.data.tabular.named_columns import Sheet

_WHO = (
    "patient|person|customer|user|subject|client|member|account|employee|student|participant|speaker|author|household"
)
_NAME = re.compile(rf"({_WHO})[ _-]?(id|nbr|no|num|number|key|code)?", re.IGNORECASE)
_MOST_ROWS_EACH = 100  # A column of fewer values is a category, such as a kind of customer.
MOST_SHARED = 0.15  # As for near copies.


@dataclass(frozen=True)
class PeopleColumns:
    """The names of such columns. They are not stored with the records."""

    in_both_files: str | None = None
    repeated_in_training: str | None = None
    """Its people have several training rows, which shadows that are folded from those rows would put on both sides."""


def people_columns(sheets: Sequence["Sheet"], membership: Membership) -> PeopleColumns:
    """Among the columns that all the `sheets` have."""
    member, others = membership.member, membership.known & ~membership.member
    in_both = repeated = None
    for name in (name for name in sheets[0].names if _NAME.fullmatch(str(name).strip())):
        if any(sheet.find(name) is None for sheet in sheets):
            continue
        own = [Coded.of_column(sheet.cells(sheet.find(name))).mapped(lambda cell: str(cell or "")) for sheet in sheets]
        cells = Coded.joined(own)
        values, people = np.array(cells.values, dtype=object), cells.codes
        if len(values) * _MOST_ROWS_EACH < len(cells):
            continue
        training_rows = (np.bincount(people, member) * (values != ""))[people]
        if (training_rows[others] > 0).sum() > MOST_SHARED * others.sum():
            in_both = in_both or str(name).strip()
        if (training_rows[member] > 1).sum() > MOST_SHARED * member.sum():
            repeated = repeated or str(name).strip()
    return PeopleColumns(in_both, repeated)
