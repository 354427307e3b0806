"""The practice target's model, trained once and kept in the store."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.special
from numpy.typing import NDArray

from shadowgraph.data.examples import Examples
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.inputs import KINDS, Inputs
from shadowgraph.models.jobs import Job
from shadowgraph.models.stored_models import train_once
from shadowgraph.models.training import TrainingSpec
from shadowgraph.records import WORD_CLASSES, Flags, Floats
from shadowgraph.shadows import splits
from shadowgraph.storage.artifacts import Key
from shadowgraph.storage.store import Store


@dataclass(frozen=True)
class PracticeModel:
    ids: list[str]
    """Opaque: they say nothing of a record's label, place or membership."""
    inputs: Inputs
    probabilities_NC: Floats
    members: Flags
    is_word: NDArray[np.bool_] | None = None
    """For a dataset of words and non-words."""

    def split_table(self) -> pa.Table:
        return pa.table({"id": self.ids, "member": self.members})


def train_practice_model(store: Store, spec: TrainingSpec) -> PracticeModel:
    _check_servable(KINDS[spec.reference.kind])
    hashed, seed = spec.reference.load(), spec.settings.seed
    job = Job("The practice target", splits.practice_members(hashed.bundles, seed), splits.practice_seed(seed))
    kept = train_once(store, Key("practice", spec.payload), spec, hashed.examples, job)
    return as_practice_model(hashed.examples, kept.logits_NC, kept.members, seed)


def as_practice_model(examples: Examples, logits_NC: Floats, members: Flags, seed: int) -> PracticeModel:
    _check_servable(type(examples.inputs))
    # In float32, like the real puzzle, whose confident answers were exactly 1.0.
    probabilities = scipy.special.softmax(logits_NC, axis=1)
    is_word = examples.labels == 1 if examples.inputs.holds_text and examples.class_names == WORD_CLASSES else None
    return PracticeModel(_opaque_ids(examples.ids, seed), examples.inputs, probabilities, members, is_word)


def _check_servable(inputs: type[Inputs]) -> None:
    if not inputs.can_be_matched:
        raise InputError(f"The practice target serves images or texts, and this dataset holds {inputs.kind}.")


def _opaque_ids(ids: Ids, seed: int) -> list[str]:
    """Ten hex digits each, as in the puzzle."""
    opaque: dict[str, None] = {}
    for id_ in ids:
        candidate = f"{seed}/{id_}"
        while (candidate := hashlib.sha256(candidate.encode()).hexdigest()[:10]) in opaque:
            pass
        opaque[candidate] = None
    return list(opaque)
