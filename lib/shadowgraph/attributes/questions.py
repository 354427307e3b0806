"""Which records an attacker tries each value on. Their number bounds the attack's cost, whatever the table's size."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from shadowgraph.attributes.columns import SensitiveColumn
from shadowgraph.data.references.reference import HashedExamples
from shadowgraph.inputs.columns import HasColumns
from shadowgraph.records import Flags, Membership, Rows
from shadowgraph.shadows.probed import Probes

FOLDS = 4

_SEED = 0xA771B
_MOST_RECORDS = 20_000  # These give a share to within about a point.
_MOST_OF_ONE_PERSON = 10  # An interval narrows with people, so a few must not use up the records.
# What one model is asked about one column: changed records, and numbers in and out. A few seconds for a forest.
_MOST_PROBES, _MOST_CELLS = 400_000, 40_000_000
_CELLS_IN_A_SPARSE_ROW = 200
_FEWEST_RECORDS = 100  # The attacker's own models need some in each fold.
_ONE_VALUE_EACH = 0.9  # Of the people with several rows. A few always have a slip in one.


@dataclass(frozen=True)
class Questions:
    column: SensitiveColumn
    sample: Rows
    """The reference's records that the attacker learns the column from. The first of them are asked about."""
    asked: int
    person: Rows
    """For each of the sample, numbered from 0 as they come."""
    fold: Rows
    """For each of the sample. A guess at a record uses no true value from its fold, which holds its whole person."""

    @classmethod
    def draw(cls, column: SensitiveColumn, records: HashedExamples, truth: Membership) -> Self:
        """Of the records whose membership is known. Beyond that, it only makes sure that a sample has both sides."""
        examples, rng = records.examples, np.random.default_rng(_SEED)
        people = examples.traits.people
        person = np.arange(len(examples)) if people is None else np.unique(people, return_inverse=True)[1]
        rows = rng.permutation(np.flatnonzero(truth.known))
        rows = rows[_turn(person[rows]) < _MOST_OF_ONE_PERSON]
        # Two members for each other person, while both last, as the gate rests on the members.
        drawn = rng.permutation(person.max() + 1)
        is_member = (np.bincount(person, truth.member) > 0)[drawn]
        place = np.empty(len(drawn))
        place[drawn] = np.where(is_member, 0.5 * _turn(is_member), _turn(is_member) + 0.25)
        sample = rows[np.argsort(place[person[rows]], kind="stable")][:_MOST_RECORDS]

        assert isinstance(examples.inputs, HasColumns)
        width = examples.inputs.column_count
        width = min(width, _CELLS_IN_A_SPARSE_ROW) if examples.inputs.is_sparse else width
        probes = min(_MOST_PROBES, _MOST_CELLS // (width + len(examples.class_names)))
        asked = min(max(probes // len(column.donors_K), _FEWEST_RECORDS), len(sample))
        fold = pd.factorize(records.bundles[sample])[0] % FOLDS
        return cls(column, sample, asked, pd.factorize(person[sample])[0], fold)

    @property
    def rows(self) -> Rows:
        """The reference's records that are asked about."""
        return self.sample[: self.asked]

    @property
    def probes(self) -> Probes:
        return Probes(self.column.places, self.rows, self.column.donors_K)

    @property
    def is_one_for_each_person(self) -> bool:
        """As a person's sex is, and their diagnosis is not. All their rows then bear on one guess."""
        by_person = pd.Series(self.column.answer[self.sample]).groupby(self.person)
        several = by_person.nunique()[by_person.size() > 1]
        return bool(len(several) and (several == 1).mean() >= _ONE_VALUE_EACH)


def _turn(keys: Rows | Flags) -> Rows:
    """How many of those before it have the same key."""
    return np.asarray(pd.Series(keys).groupby(keys).cumcount())
