"""Notices a column that says whose each row is, where the user did not name it and its people are in both files.

One person's rows may be too unlike to show as near copies, and still give that person away together.
"""

import re
from collections.abc import Sequence

import numpy as np

from shadowgraph.data.tabular.named_columns import Sheet
from shadowgraph.records import Membership

_WHO = (
    "patient|person|customer|user|subject|client|member|account|employee|student|participant|speaker|author|household"
)
_NAME = re.compile(rf"({_WHO})[ _-]?(id|nbr|no|num|number|key|code)?", re.IGNORECASE)
_MOST_ROWS_EACH = 100  # A column of fewer values is a category, such as a kind of customer.
_MOST_SHARED = 0.15  # As for near copies.


def people_in_both(sheets: Sequence[Sheet], membership: Membership) -> str | None:
    """The name of such a column, if all the `sheets` have it."""
    others = membership.known & ~membership.member
    for name in (name for name in sheets[0].names if _NAME.fullmatch(str(name).strip())):
        if not others.any() or any(sheet.find(name) is None for sheet in sheets):
            continue
        cells = [str(cell or "") for sheet in sheets for cell in sheet.cells(sheet.find(name)).to_pylist()]
        values, people = np.unique(cells, return_inverse=True)
        shared = np.isin(people[others], people[membership.member]) & (values[people[others]] != "")
        if len(values) * _MOST_ROWS_EACH >= len(cells) and shared.mean() > _MOST_SHARED:
            return str(name).strip()
    return None
