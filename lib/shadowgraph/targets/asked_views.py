"""Further views of images, as records to send to an endpoint, and their answers put back together."""

from collections.abc import Sequence

import numpy as np

from shadowgraph import images
from shadowgraph.data.examples import Examples
from shadowgraph.data.outputs.views import moved_pixels, with_views
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.inputs import Images
from shadowgraph.records import Predictions, rows_of


def _id_of(record: str, view: int) -> str:
    return f"{record} (view {view})" if view else record


def with_further_views(records: Examples, views: int, shape: tuple[int, ...]) -> Examples:
    """The records as they are come first, as only those can show whether the settings are right."""
    if views == 1:
        return records
    pixels_NHWC, files = records.inputs.as_array(shape), [records.inputs[row] for row in range(len(records))]
    for view in range(1, views):
        rows, columns = moved_pixels(view, *shape[:2])
        files += [images.to_png(images.from_pixels(each[rows[:, None], columns])) for each in pixels_NHWC]
    ids = [_id_of(id_, view) for view in range(views) for id_ in records.ids]
    return Examples(Ids(ids), Images(files), np.tile(records.labels, views), records.class_names)


def put_together(answers: Predictions, ids: Sequence[str], views: int) -> Predictions:
    """Of those of the `ids` whose views were all answered."""
    rows_VN = np.stack([rows_of([_id_of(id_, view) for id_ in ids], answers.ids) for view in range(views)])
    rows_VN = rows_VN[:, (rows_VN >= 0).all(axis=0)]
    if not rows_VN.size:
        raise InputError("No record had all its views answered. Raise `requests`, or lower `views`.")
    return with_views(answers.take(rows_VN[0]), list(answers.outputs_NC[rows_VN]))
