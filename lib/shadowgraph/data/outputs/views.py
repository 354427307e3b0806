"""A classifier's outputs on further views of each record, such as its mirror image."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.errors import InputError
from shadowgraph.records import Floats, Predictions, Rows
from shadowgraph.storage import parquet

# Whether it is mirrored, and its steps down and across. Stored shadows and users' tables rely on this order.
_MOVES = (
    *((False, 0, 0), (True, 0, 0), (False, 1, 1), (True, -1, -1), (False, -1, 1), (True, 1, -1)),
    *((False, -1, -1), (True, 1, 1), (False, 1, -1), (True, -1, 1), (False, 0, 1), (True, 0, -1)),
    *((False, 1, 0), (True, -1, 0), (False, 0, -1), (True, 0, 1), (False, -1, 0), (True, 1, 0)),
)
MOST_VIEWS, USUAL_VIEWS = len(_MOVES), 8
_STEPS_IN_A_SIDE = 16


@dataclass(frozen=True)
class Views:
    outputs_VNC: Floats
    """From view 1 on. View 0 is the record itself."""

    is_whole: ClassVar[bool] = False

    @property
    def size(self) -> int:
        return self.outputs_VNC.size

    def take(self, rows: Rows) -> Self:
        return type(self)(self.outputs_VNC[:, rows])

    def to_columns(self) -> dict[str, Any]:
        return {f"view_{number}": parquet.matrix_column(each) for number, each in enumerate(self.outputs_VNC, 1)}


def columns_in(table: pa.Table, where: str) -> list[str]:
    names = list(takewhile(table.column_names.__contains__, (f"view_{number}" for number in count(1))))
    if later := [name for name in table.column_names if re.fullmatch(r"view_[1-9]\d*", name) and name not in names]:
        raise InputError(
            f"{where} has '{later[0]}' but no 'view_{len(names) + 1}'. Views must run from 1, with no gap."
        )
    return names


def each_view(predictions: Predictions) -> list[Predictions]:
    further = predictions.detail.outputs_VNC if isinstance(predictions.detail, Views) else ()
    return [replace(predictions, outputs_NC=each, detail=None) for each in (predictions.outputs_NC, *further)]


def with_views(predictions: Predictions, outputs: list[Floats]) -> Predictions:
    """`outputs` starts with view 0."""
    return replace(predictions, outputs_NC=outputs[0], detail=Views(np.stack(outputs[1:])) if outputs[1:] else None)


def in_every_view(predictions: Predictions, change: Callable[[Floats], Floats]) -> Predictions:
    return with_views(predictions, [change(each.outputs_NC) for each in each_view(predictions)])


def with_at_most(predictions: Predictions, views: int) -> Predictions:
    own = each_view(predictions)
    return predictions if len(own) <= views else with_views(predictions, [each.outputs_NC for each in own[:views]])


def moved_pixels(view: int, height: int, width: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows and the columns of an image that make up that view. Past an edge, it is reflected."""
    mirrored, down, across = _MOVES[view]

    def shifted(side: int, steps: int) -> NDArray[np.intp]:
        step = max(side // _STEPS_IN_A_SIDE, 1)
        return np.pad(np.arange(side), step, "reflect")[step * (1 + steps) :][:side]

    return shifted(height, down), shifted(width, across)[:: -1 if mirrored else 1].copy()
