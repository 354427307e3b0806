"""An encoder with a `min_frequency` merges its rare values, and yet its file lists them all. This takes them out."""

import copy
from typing import Any

import numpy as np

from shadowgraph.data.features.categories import INFREQUENT
from shadowgraph.models.trained.parts import parts_of


def without_rare_categories(model: Any) -> Any | None:
    """A copy with the same predictions. None if it has no encoder that takes an unknown value for a rare one."""
    if not _encoders(model):
        return None
    for encoder in _encoders(own := copy.deepcopy(model)):
        for column, rare in enumerate(encoder._infrequent_indices):
            if rare is not None:
                _forget(encoder, column, rare)
        encoder._set_drop_idx()
    return own


def _encoders(model: Any) -> list[Any]:
    from sklearn.preprocessing import OneHotEncoder  # It is slow to import.

    return [
        part
        for part in parts_of(model)
        if isinstance(part, OneHotEncoder)
        and part.handle_unknown in ("infrequent_if_exist", "warn")
        and any(each is not None for each in getattr(part, "_infrequent_indices", ()))
    ]


def _forget(encoder: Any, column: int, rare: Any) -> None:
    """One made-up value stays in their place, as the encoder needs a rare one to send unknown ones to."""
    common = np.delete(encoder.categories_[column], rare)
    stand_in: Any
    if common.dtype.kind in "OUS":
        common, place, stand_in = common.astype(object), 0, INFREQUENT
    else:  # Numbers must stay sorted, with NaN last.
        place = int((common == common).sum())
        stand_in = common[place - 1] + 1 if place else 0
    encoder.categories_[column] = np.insert(common, place, stand_in)
    encoder._infrequent_indices[column] = np.array([place])
    encoder._default_to_infrequent_mappings[column] = np.insert(np.arange(len(common)), place, len(common))
