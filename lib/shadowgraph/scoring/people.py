"""From records to the people whom they belong to. A model trained on a person if it trained on any record of theirs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.special

from shadowgraph.attacks.held_out import Scores
from shadowgraph.attacks.suite import AttackScores
from shadowgraph.attacks.table import ATTACKS
from shadowgraph.data.membership.traits import Words, numbered_people
from shadowgraph.metrics.ranks import ranks
from shadowgraph.records import Flags, Floats, Membership, Rows


@dataclass(frozen=True)
class People:
    names: list[str]
    """Left out of a block of records."""
    of_record: Rows
    records: Rows
    """How many each has."""

    @classmethod
    def of(cls, people: Words) -> Self:
        names, of_record = numbered_people(people)
        return cls(names, of_record, np.bincount(of_record))

    def take(self, rows: Rows) -> Self:
        """Those whose records these are, in the same order."""
        _, of_record, records = np.unique(self.of_record[rows], return_inverse=True, return_counts=True)
        return type(self)([], of_record, records)

    def total(self, values: Floats | Flags) -> Floats:
        """Over each person's records, which are the last axis."""
        return np.apply_along_axis(lambda each: np.bincount(self.of_record, each, len(self.records)), -1, values)

    def membership(self, truth: Membership) -> Membership:
        member = self.total(truth.member) > 0
        return Membership(member, member | (self.total(truth.known) == self.records))

    def straddling(self, members_HN: Flags) -> float:
        """The share of the people whom a model has some records of, but not all."""
        inside = self.total(members_HN)
        return float(((inside > 0) & (inside < self.records)).mean())

    def describe(self, features_NF: Floats) -> Floats:
        totals_PF = self.total(features_NF.T).T
        return np.column_stack([totals_PF / self.records[:, None], np.log(self.records)]).astype(np.float32)

    def attacked(self, records: AttackScores, on_pool: bool) -> AttackScores:
        """On a pool, shadows are held out on the records of other people."""
        held_out = records.members_HN is not None and not on_pool
        scores = {name: self._summed(each, ATTACKS[name].adds_up, held_out) for name, each in records.scores.items()}
        members_HP = self.total(records.members_HN) > 0 if held_out and records.members_HN is not None else None
        return AttackScores(scores, records.default, members_HP)

    def _summed(self, scores: Scores, adds_up: bool, held_out: bool) -> Scores:
        every_MN = scores.target[None]
        if held_out and scores.held_out_HN is not None:
            every_MN = np.vstack([every_MN, scores.held_out_HN])
        if adds_up:
            totals_MP = self.total(every_MN)
        else:  # Stouffer's method, under which having many records is no evidence in itself.
            totals_MP = self.total(scipy.special.ndtri(ranks(every_MN) / (every_MN.size + 1))) / np.sqrt(self.records)
        return Scores(totals_MP[0], totals_MP[1:] if len(totals_MP) > 1 else None, tuned=scores.tuned)
