"""What is audited: the target's predictions, and what is known of their records."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np

from shadowgraph.data.membership.copies import set_aside, with_a_members_inputs
from shadowgraph.data.membership.traits import Traits
from shadowgraph.data.membership.truth import Truth
from shadowgraph.data.outputs.file_scores import FileScores
from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.inputs import Inputs
from shadowgraph.records import Flags, Membership, NoNonMembers, Predictions, Rows, TruthMatch, rows_of


class Spelling(Protocol):
    """How a language model's records became tokens."""

    def spell(self, record: str) -> list[tuple[str, bool]]:
        """Each token's text, and whether it is scored."""

    def rejected_tokens(self, record: str) -> int:
        """How many of its last scored tokens are a preference pair's rejected answer."""

    def left_out(self, records: Iterable[str]) -> list[str]:
        """A sentence on each part of these records that is not scored."""


@dataclass(frozen=True)
class Subject:
    predictions: Predictions
    class_names: list[str]
    ids_in_shadows: Ids
    """The reference's ids. They differ from the predictions' only for a feed, which names records its own way."""
    truth: Membership | None = None
    inputs: Inputs | None = None
    labelled: bool = True
    truth_match: TruthMatch | None = None
    traits: Traits = field(default_factory=Traits)
    column_names: list[str] | None = None
    """Of the inputs, if they came from a table."""
    label_name: str = "label"
    base: Predictions | None = None
    """A language model's, before it was fine-tuned. They are joined by id."""
    spelling: Spelling | None = None
    base_is_proven: bool = False
    """Whether the base was compared with the target's own weights, and both were read here with one tokeniser."""
    reference: Reference | None = None
    """Until `with_truth`, which looks in it for the originals of copies. It may have members that were not asked."""
    copies: int = 0
    """How many of the records are no members themselves, but exact copies of one. Their membership is unknown."""
    people_in_both: str | None = None
    """A column, not given as `person`, that shows people to have rows among both members and non-members."""
    no_non_members: NoNonMembers | None = None
    """If so, the records that `truth` has as non-members give the test score, and nothing else."""
    trainable: Flags | None = None
    """The records that shadows may train on, unless those are all. Only they are in the figures."""
    file: FileScores | None = None
    """What the target's file says of each record, if that is released, and has trees or shows rare columns."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "ids_in_shadows", Ids(self.ids_in_shadows))

    def take(self, rows: Rows) -> Self:
        predictions, are_own = self.predictions.take(rows), self.ids_in_shadows == self.predictions.ids
        return replace(
            self,
            predictions=predictions,
            ids_in_shadows=predictions.ids if are_own else self.ids_in_shadows.take(rows),
            truth=self.truth and self.truth.take(rows),
            inputs=None if self.inputs is None else self.inputs.take(rows),
            traits=self.traits.take(rows),
            file=self.file and self.file.take(rows),
            trainable=None if self.trainable is None else self.trainable[rows],
        )

    def apart(self) -> tuple[Self, Self | None]:
        """The records that shadows may train on, and any others."""
        if self.trainable is None or self.trainable.all():
            return self, None
        return self.take(np.flatnonzero(self.trainable)), self.take(np.flatnonzero(~self.trainable))

    def in_order_of_ids(self) -> Self:
        """The attacks split records by position. In this order, a row's place in its file changes nothing."""
        order = self.ids_in_shadows.order(ties=self.predictions.ids)
        return self if (order[1:] > order[:-1]).all() else self.take(order)

    def with_truth(self, truth: Truth | None) -> Self:
        """Settles the membership that figures are measured against. Every audit calls it, even with no `truth`."""
        subject = self._joined_to(truth) if truth else self
        return replace(subject.without_copies(subject._copies(truth)), reference=None)

    def without_copies(self, copies: Flags, by_outputs: bool = False) -> Self:
        """These records stay, and are scored, but don't count as non-members."""
        if self.truth is None or not copies.any():
            return self
        truth = set_aside(self.truth, copies, self.predictions.ids, by_outputs)
        return replace(self, truth=truth, copies=int(copies.sum()))

    def _copies(self, truth: Truth | None) -> Flags:
        ids = self.ids_in_shadows
        if self.truth and self.reference:
            every, digests = self.reference.digests()
            rows, column = rows_of(ids, every), self.reference.membership()
            member = column.member.copy() if column else np.zeros(len(every), dtype=bool)
            # Its ids may be a feed's own, which say nothing of the reference's other records.
            if truth and truth.id_column != "target_id" and np.array_equal(truth.members_among(ids), self.truth.member):
                member |= truth.members_among(every)
            member[rows] = False
            not_asked = np.flatnonzero(member)
            trained_on = np.append(self.truth.member, np.ones(len(not_asked), bool))
            return with_a_members_inputs(digests.take(np.append(rows % len(every), not_asked)), trained_on)[: len(rows)]
        if self.truth and self.inputs is not None:
            return with_a_members_inputs(self.inputs.describe(ids).digests, self.truth.member)
        return np.zeros(len(ids), dtype=bool)

    def _joined_to(self, truth: Truth) -> Self:
        """A truth that was given apart takes the place of any `member` column, which it may not contradict."""
        given, match = truth.join(self.predictions.ids, self.ids_in_shadows)
        column = self.truth or given
        if len(differ := np.flatnonzero(column.known & given.known & (column.member != given.member))):
            raise InputError(
                f"{truth.where} and the 'member' column disagree on {len(differ):,} of the {len(given.known):,} "
                f"records, such as '{self.predictions.ids[differ[0]]}'. Give only the one that is about this model: "
                "leave the truth out, or remove the column. A dataset's can be listed under `ignore`."
            )
        return replace(self, truth=given, truth_match=match)
