"""Labels as a user's own estimator got them. An audit holds each class as its position."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowgraph.data.examples import Examples
from shadowgraph.data.labels.classes import positions
from shadowgraph.models.settings import typed
from shadowgraph.models.trained.model import TrainedModel, contents_of
from shadowgraph.tasks.classifiers import class_name


def label_values(model: TrainedModel | None, examples: Examples) -> list[NDArray[Any]]:
    """For each label, the value of each position. Empty for quantities, and for a model that names no classes."""
    if not (model and examples.class_names):
        return []
    contents = contents_of(model)
    classes = getattr(contents and contents.held, "classes_", [typed(each) for each in model.expected.classes or ()])
    if not len(classes):
        return []
    if np.ndim(classes[0]):  # Several labels, whose classes are in the order of their positions.
        return [np.asarray(each) for each in classes]
    if examples.labels.ndim > 1:  # It was fitted to columns of 0 and 1, and `classes_` numbers those.
        return []
    # A class that only test records have is never looked up.
    own = np.zeros(len(examples.class_names), dtype=np.intp)
    own[positions(list(map(class_name, classes)), examples.class_names)] = np.arange(len(classes))
    return [np.asarray(classes)[own]]
