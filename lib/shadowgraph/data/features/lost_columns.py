"""Refuses a feature that has lost its values since the model was fitted.

Many models take an empty cell or an unknown value without complaint. They then answer as they never did in training,
which hides what they remember.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from shadowgraph.data.examples import Examples
from shadowgraph.data.features import categories
from shadowgraph.data.features.expected import Expected
from shadowgraph.data.tabular import column_types
from shadowgraph.errors import InputError
from shadowgraph.inputs import Frame
from shadowgraph.inputs.numbers import NumbersWithGaps
from shadowgraph.records import Flags, Membership, sampled

_FEWEST_EXPECTED = 15  # If this many cells should be sound, chance alone leaves under a quarter 1 time in 5,000.
_LEAST_SHARE = 0.25  # Of those. A few cells, such as a word among dates, survive whatever changed the rest.
_ROWS_TRIED = 200  # A sample, as the model is asked three times for each empty column.
_FAR = 1e6  # Either way, so that a split or a weight on the column changes the loss.
_ADVICE = "Give the records as the model's `fit` got them."


def check_columns(examples: Examples, expected: Expected, membership: Membership | None) -> None:
    """The examples' inputs are a table's columns, as the model will get them."""
    table, names = pd.DataFrame(examples.inputs.as_array(())), examples.column_names or []
    member = membership.member if membership else np.zeros(len(table), dtype=bool)
    sides = {"training": member, "test": membership.known & ~member} if membership else {}
    for place, (name, (_, column)) in enumerate(zip(names, table.items(), strict=True)):
        called = name if expected.columns or expected.feature_count is None else str(place)
        known = categories.filled(expected.categories.get(called, ()))
        filled = column.notna().to_numpy()
        if column.dtype.kind == "O":
            filled = filled & ~column.isin(column_types.EMPTY + column_types.PLACEHOLDERS).to_numpy()
        if not filled.any() and expected.loss and _is_used(examples, table, place, known, expected.loss):
            raise InputError(f"The column '{name}' is empty, and the model's answers depend on it. {_ADVICE}")
        for (side, rows), others in zip(sides.items(), reversed(sides.values()), strict=True):
            if others.any() and rows.sum() * filled[others].mean() >= _FEWEST_EXPECTED and not filled[rows].any():
                raise InputError(
                    f"The column '{name}' is empty in every {side} record, but not in the others. {_ADVICE}"
                )
        values = known or categories.filled(expected.possible_categories.get(name, ()))
        is_whole = not (categories.are_cut(values) or categories.INFREQUENT in values)
        if sides and values and column.dtype.kind != "M" and is_whole:
            is_known = column.isin(values).to_numpy()
            if known or is_known[filled].mean() > _LEAST_SHARE:  # Otherwise an earlier step may change the column.
                _check_known(name, column, is_known, {side: rows & filled for side, rows in sides.items()}, examples)


def _check_known(name: str, column: pd.Series, is_known: Flags, sides: dict[str, Flags], examples: Examples) -> None:
    """New values are usual in a column such as an address. How often the members share one shows how usual."""
    member, people = sides["training"], examples.traits.people
    owners = pd.Series(np.arange(len(column)) if people is None else people)[member]
    shared = owners.groupby(pd.factorize(column)[0][member]).transform("nunique").gt(1).sum() / max(member.sum(), 1)
    for (side, rows), share in zip(sides.items(), (1, shared), strict=True):
        found, usual = (is_known & rows).sum(), share * rows.sum()
        if usual >= _FEWEST_EXPECTED and found < _LEAST_SHARE * usual:
            hint = " If it says whose each record is, give it as `person`." if side == "test" else ""
            raise InputError(
                f"The model knows the value of '{name}' in {found:,} of the {rows.sum():,} {side} records that have "
                f"one. It does not know '{str(column[rows & ~is_known].iloc[0])[:40]}', for one. {_ADVICE} "
                f"A spreadsheet may have rewritten dates or codes.{hint}"
            )


def _is_used(
    examples: Examples, table: pd.DataFrame, place: int, known: list[object], loss: Callable[[Examples], float]
) -> bool:
    """A column may have been empty in training too, or be one that the model drops."""
    rows = sampled(len(table), _ROWS_TRIED)
    few = examples.take(rows)

    def loss_with(value: object) -> float:
        changed = table.iloc[rows].copy()
        changed.isetitem(place, pd.Series(value, index=changed.index).astype(table.dtypes.iloc[place]))
        inputs = Frame(changed) if few.inputs.has_named_columns else NumbersWithGaps(changed.to_numpy())
        return loss(replace(few, inputs=inputs))

    if known:
        return any(str(each).strip() not in column_types.EMPTY + column_types.PLACEHOLDERS for each in known)
    try:
        return not np.allclose([loss_with(-_FAR), loss_with(_FAR)], loss(few), rtol=1e-6, atol=0)
    except Exception:  # The model's own code may raise anything, and then it does read the column.
        return True
