"""Shadows that also answer about changed records. A stored shadow keeps only its outputs, so they are fitted again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shadowgraph.data.examples import Examples
from shadowgraph.data.references.source_records import numbered_ids
from shadowgraph.ids import Ids
from shadowgraph.inputs.columns import HasColumns
from shadowgraph.models.jobs import Job
from shadowgraph.records import Rows
from shadowgraph.shadows.chosen import ChosenSplits
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.storage import artifacts
from shadowgraph.storage.artifacts import Key
from shadowgraph.storage.store import Store

_MOST_SHADOWS = 10  # Two rounds of five folds.


@dataclass(frozen=True)
class Probes:
    """Each of some records, once with each donor's cells in some columns. No model trains on them."""

    places: Sequence[int]
    rows: Rows
    donors: Rows

    def __len__(self) -> int:
        return len(self.rows) * len(self.donors)

    @property
    def digest(self) -> str:
        return artifacts.digest(str([list(self.places), self.rows.tolist(), self.donors.tolist()]).encode())

    def of(self, examples: Examples) -> Examples:
        """Record by record."""
        assert isinstance(examples.inputs, HasColumns)
        rows, donors = np.repeat(self.rows, len(self.donors)), np.tile(self.donors, len(self.rows))
        ids = numbered_ids(f"changed-{self.digest[:8]}", range(len(rows)))
        changed = examples.inputs.with_cells_of(rows, donors, self.places)
        return Examples(ids, changed, examples.labels[rows], examples.class_names, examples.column_names)


@dataclass(frozen=True)
class ProbedShadows(ChosenSplits):
    """Their tables end with the probes, in order."""

    probes: Sequence[Probes] = ()

    @classmethod
    def first_of(cls, spec: ShadowSpec, store: Store, probes: Sequence[Probes], times_out: int) -> Self:
        """With the splits and seeds of the audit's own first shadows, so that its checks of those hold for these.

        There are as few as it takes to train on each probed record once, and to leave it out `times_out` times.
        """
        examples, bundles = spec.records()
        asked = np.concatenate([each.rows for each in probes])
        jobs, inside = list[Job](), np.zeros(len(asked), dtype=np.intp)
        while len(jobs) < _MOST_SHADOWS and (inside.min() < 1 or len(jobs) - inside.max() < times_out):
            jobs.append(spec.job(len(jobs), bundles, len(examples)))
            inside += jobs[-1].members[asked]
        return cls.like(spec, store, jobs, probes=probes)

    def key(self, shadow: int) -> Key:
        return Key("shadows", super().key(shadow).payload | {"probes": [each.digest for each in self.probes]})

    def records(self) -> tuple[Examples, Rows]:
        examples, bundles = super().records()
        parts = [examples, *(each.of(examples) for each in self.probes)]
        added, weights, validation = (0, sum(map(len, self.probes))), examples.weights, examples.validation
        return Examples(
            Ids.joined(part.ids for part in parts),
            examples.inputs.join([part.inputs for part in parts]),
            np.concatenate([part.labels for part in parts]),
            examples.class_names,
            examples.column_names,
            weights=None if weights is None else np.pad(weights, added, constant_values=1),
            validation=None if validation is None else np.pad(validation, added),
        ), bundles

    def job(self, shadow: int, bundles: Rows, records: int) -> Job:
        job = super().job(shadow, bundles, records)
        return replace(job, members=np.pad(job.members, (0, records - len(job.members))))
