"""Replicas: the shadows' recipe fitted to exactly the target's members. No attack sees them.

They have numbers below 0, so that the shadows' own trainers, which already hold the records, train them too.
"""

from dataclasses import dataclass, field

import numpy as np

from shadowgraph.data.subject import Subject
from shadowgraph.models.jobs import Job
from shadowgraph.records import Flags, Rows, has_both_sides, rows_of
from shadowgraph.shadows import splits
from shadowgraph.shadows.spec import ShadowSpec, shadow_name
from shadowgraph.storage import artifacts
from shadowgraph.storage.artifacts import Key

_SHADOWS_FOR_EACH = 4  # So they add at most a quarter to the training. Fewer shadows can't pass a gate anyway.


@dataclass(frozen=True)
class WithReplicas(ShadowSpec):
    members: Flags = field(default_factory=lambda: np.zeros(0, dtype=bool))
    """The target's, among the reference's records."""

    @classmethod
    def of(cls, spec: ShadowSpec, members: Flags) -> "WithReplicas":
        return cls(spec.training, spec.settings, None, members, file_attack=spec.file_attack, is_brief=spec.is_brief)

    def key(self, shadow: int) -> Key:
        if shadow >= 0:
            return super().key(shadow)
        own = {"members": artifacts.digest(self.members.tobytes()), "replica": -shadow}
        return Key("shadows", self.training.payload | own)

    def job(self, shadow: int, bundles: Rows, records: int) -> Job:
        if shadow >= 0:
            return super().job(shadow, bundles, records)
        return Job(shadow_name(shadow), self.members, splits.replica_seed(self.settings.seed, -shadow), shuffled=True)


def replicas_for(spec: ShadowSpec, shadows: int) -> list[int]:
    """Two show how far honest fits differ. A costly network with few shadows makes do with one."""
    if not isinstance(spec, WithReplicas) or shadows < _SHADOWS_FOR_EACH:
        return []
    return [-1] if spec.training.can_use_gpu and shadows < 2 * _SHADOWS_FOR_EACH else [-1, -2]


def with_replicas(spec: ShadowSpec, subject: Subject) -> ShadowSpec:
    """If it is known, for each of the reference's records, whether the target trained on it."""
    reference, truth = spec.training.reference, subject.truth
    known = reference.membership()
    if known and reference.trainable is not None:  # It has a whole training file.
        return WithReplicas.of(spec, known.member)
    if spec.pool or truth is None or not has_both_sides(truth.member[truth.known]):
        return spec
    if known is not None:
        members, unknown = known.member, int((~known.known).sum()) - reference.in_both
    else:
        rows = rows_of(reference.load().examples.ids, subject.ids_in_shadows)
        members, unknown = truth.member[rows], int(((rows < 0) | ~truth.known[rows]).sum()) - subject.copies
    if unknown > 0:
        return spec
    return WithReplicas.of(spec, members)
