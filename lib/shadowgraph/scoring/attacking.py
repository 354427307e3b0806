"""Runs the attacks on all the records, for the target's outputs and for each what-if's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from shadowgraph.data.subject import Subject
from shadowgraph.parallel import in_turn
from shadowgraph.progress import Progress
from shadowgraph.records import Membership, Rows
from shadowgraph.scoring.blocks import Block, cut, distinct
from shadowgraph.scoring.counting import Counting
from shadowgraph.scoring.crew import Crew
from shadowgraph.scoring.dealing import ENOUGH_TO_LEARN_FROM, deal
from shadowgraph.scoring.joining import Place, joined
from shadowgraph.scoring.one_block import Attacked, Variant, attack, observe, open_and_attack
from shadowgraph.shadows.shadow_set import TableSource
from shadowgraph.tasks import Task

_FEWEST_OF_A_SIDE = 10_000  # With fewer, a what-if's interval would hide the change that it is there to show.
_MOST_SHADOWS_FOR_ONE_JOB = 32  # Summing more takes longer than the attacks do.


@dataclass(frozen=True)
class Outcome:
    own: Attacked
    what_ifs: list[Attacked]
    truth_of_what_ifs: Membership | None
    """A what-if gives only one figure, so it takes only the first blocks."""
    shadows: dict[str, TableSource]
    """Those that were used, by their digests."""


@dataclass(frozen=True)
class Attacking:
    subject: Subject
    counting: Counting
    fpr: float
    crew: Crew
    target_digest: str | None
    """A shadow whose file has it is a copy of the target. None where the subject is one of the shadows."""

    def run(self, task: Task, what_ifs: Sequence[Task], sources: Sequence[TableSource]) -> Outcome:
        """Reads each shadow once for them all."""
        dealt = deal(self.subject, self.counting) if task.is_scored_in_blocks else []
        with threadpool_limits(1):
            if len(dealt) > 1:
                return self._in_blocks(task, what_ifs, sources, dealt)
            return self._as_one_block(task, what_ifs, sources)

    def _as_one_block(self, task: Task, what_ifs: Sequence[Task], sources: Sequence[TableSource]) -> Outcome:
        """Its shadows are read side by side, and then its attacks run so."""
        block = Block.of(self.subject, self.counting).reading(self.subject, task, self.target_digest, sources)
        variants = _variants(task, what_ifs)
        gathered = observe(block, variants, len(block.target), self.crew.reading)
        if len(used := distinct(gathered.digests, sources, self.target_digest)) < len(sources):
            return self._as_one_block(task, what_ifs, list(used.values()))
        own, *cut_down = attack(block, gathered, variants, self.fpr, self.crew.anywhere)
        return Outcome(own, cut_down, self.counting.truth, used)

    def _in_blocks(
        self, task: Task, what_ifs: Sequence[Task], sources: Sequence[TableSource], dealt: list[Rows]
    ) -> Outcome:
        """Each block and variant is a job. The first block's go first, as the others need what they fit."""
        subject, of_record, truth, crew = self.subject, self.counting.of_record, self.counting.truth, self.crew
        whole, variants = Block.of(subject, self.counting), _variants(task, what_ifs)
        blocks, used = cut(whole, subject, task, self.target_digest, sources, dealt, crew)
        counted = [np.unique(of_record[rows]) for rows in dealt] if self.counting.people else dealt
        to_learn_from = _enough([len(rows) for rows in dealt], ENOUGH_TO_LEARN_FROM)
        sides = [truth.member, truth.known & ~truth.member] if truth else []
        enough = [_enough([side[each].sum() for each in counted], _FEWEST_OF_A_SIDE) for side in sides if side.any()]
        sample = max([to_learn_from, *enough])

        places = [list(zip(_among_all(dealt), _among_all(counted), strict=True))]
        places += [list(zip(_in_a_row(dealt[:sample]), _in_a_row(counted[:sample]), strict=True))] * (len(variants) - 1)
        within = crew.within if len(used) > _MOST_SHADOWS_FOR_ONE_JOB else in_turn
        found: dict[int, Attacked] = {}
        progress, done = Progress("Attacking blocks of records", sum(map(len, places))), 0

        def run(jobs: list[tuple[int, int]], further: Sequence[Callable[[], Block]]) -> None:
            nonlocal done
            given = [(blocks[at], further, variants[kind], len(of_record), self.fpr, within) for kind, at in jobs]
            for (kind, at), (part, fitted) in zip(jobs, crew.anywhere(open_and_attack, given), strict=True):
                found[kind] = joined(found.get(kind), part, *places[kind][at])
                variants[kind] = variants[kind] if at else replace(variants[kind], fitted=fitted)
                progress.update(done := done + 1)

        run([(kind, 0) for kind in range(len(variants))], blocks[1:to_learn_from])
        run([(kind, at) for kind, own in enumerate(places) for at in range(1, len(own))], ())
        own, *cut_down = found.values()
        return Outcome(own, cut_down, truth and truth.take(np.concatenate(counted[:sample])), used)


def _variants(task: Task, what_ifs: Sequence[Task]) -> list[Variant]:
    return [Variant(task, is_what_if=False), *(Variant(each, is_what_if=True) for each in what_ifs)]


def _enough(counts: Sequence[int], wanted: int) -> int:
    """How many blocks it takes for their counts to reach that, or else all."""
    return min(int(np.searchsorted(np.cumsum(counts), wanted)) + 1, len(counts))


def _among_all(dealt: Sequence[Rows]) -> list[Place]:
    return [Place(rows, sum(map(len, dealt))) for rows in dealt]


def _in_a_row(dealt: Sequence[Rows]) -> list[Place]:
    ends = np.cumsum([len(rows) for rows in dealt])
    return _among_all(np.split(np.arange(ends[-1]), ends[:-1]))
