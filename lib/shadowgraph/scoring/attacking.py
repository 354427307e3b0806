"""Runs the attacks on all the records, for the target's outputs and for each what-if's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np
from threadpoolctl import threadpool_limits

from shadowgraph.data.subject import Subject
from shadowgraph.parallel import Starmap, in_turn, side_by_side
from shadowgraph.progress import Progress
from shadowgraph.records import Membership, Rows
from shadowgraph.scoring.aligning import for_aligning, read_aligned
from shadowgraph.scoring.blocks import Block, cut, to_use
from shadowgraph.scoring.counting import Counting
from shadowgraph.scoring.crew import Crew
from shadowgraph.scoring.dealing import Dealt, deal, enough
from shadowgraph.scoring.joining import Place, joined
from shadowgraph.scoring.one_block import Attacked, Variant, attack, open_and_attack
from shadowgraph.scoring.settling import Settled, reconsidered
from shadowgraph.scoring.shadow_sums import Gathered, gather
from shadowgraph.shadows.shadow_set import TableSource
from shadowgraph.tasks import Task

_FEWEST_OF_A_SIDE = 10_000  # With fewer, a what-if's interval would hide the change that it is there to show.
_FEWEST_WRONGLY_NAMED = 10  # Among the records that the risk is fitted to. Fewer would not place its threshold.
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
        dealt = deal(self.subject, self.counting) if task.is_scored_in_blocks else None
        with threadpool_limits(1):
            if dealt and len(dealt.blocks) > 1:
                return self._in_blocks(task, what_ifs, sources, dealt)
            return self._as_one_block(task, what_ifs, sources)

    def _as_one_block(self, task: Task, what_ifs: Sequence[Task], sources: Sequence[TableSource]) -> Outcome:
        """Its shadows are read side by side, and then each variant is a job."""
        block, bare = Block.of(self.subject, self.counting), for_aligning(self.subject)
        readers = [partial(read_aligned, bare, task, self.target_digest, each) for each in sources]
        gathered = gather([task, *what_ifs], readers, len(block.target), self.crew.reading)
        marks, kept = (gathered.marks, len(gathered.kept)) if gathered else ([], 0)
        used = to_use(marks, sources, self.target_digest)
        if len(used) < len(sources) or set(list(used)[:kept]) != {mark.digest for mark in marks[:kept]}:
            return self._as_one_block(task, what_ifs, list(used.values()))
        jobs = [(block, gathered, each, self.fpr) for each in _variants(task, what_ifs)]
        own, *cut_down = self.crew.anywhere(_whole_job, jobs)
        return Outcome(own, cut_down, self.counting.truth, used)

    def _in_blocks(self, task: Task, what_ifs: Sequence[Task], sources: Sequence[TableSource], dealt: Dealt) -> Outcome:
        """Each block and variant is a job. They go in three waves, as each needs what the one before has fitted."""
        subject, of_record, truth, crew = self.subject, self.counting.of_record, self.counting.truth, self.crew
        whole, variants, rows = Block.of(subject, self.counting), _variants(task, what_ifs), dealt.blocks
        blocks, used = cut(whole, subject, [task, *what_ifs], self.target_digest, sources, rows, crew)
        counted = [np.unique(of_record[each]) for each in rows] if self.counting.people else rows
        fair = max(dealt.to_learn_from, enough([len(each) for each in counted], _FEWEST_WRONGLY_NAMED / self.fpr))
        sides = [side for side in (truth.member, truth.known & ~truth.member) if side.any()] if truth else []
        sample = max([fair, *(enough([side[each].sum() for each in counted], _FEWEST_OF_A_SIDE) for side in sides)])
        places = [list(zip(_among_all(rows), _among_all(counted), strict=True))]
        places += [list(zip(_in_a_row(rows[:sample]), _in_a_row(counted[:sample]), strict=True))] * len(what_ifs)

        within = crew.within if len(used) > _MOST_SHADOWS_FOR_ONE_JOB else in_turn
        progress, done = Progress("Attacking blocks of records", sum(map(len, places))), count(1)
        settled: list[Settled | None] = [None] * len(variants)

        def wave(
            start: int, stop: int, further: Sequence[Callable[[], Block]] = ()
        ) -> Iterator[tuple[int, int, Attacked]]:
            jobs = [(kind, at) for kind, own in enumerate(places) for at in range(len(own))[start:stop]]
            given = [(settled[kind], blocks[at], further, variants[kind], len(of_record), within) for kind, at in jobs]
            for (kind, at), (part, variant) in zip(jobs, crew.anywhere(_job, given), strict=True):
                variants[kind] = variants[kind] if at else variant
                progress.update(next(done))
                yield kind, at, part

        early = [*wave(0, 1, blocks[1 : dealt.to_learn_from]), *wave(1, fair)]
        found: dict[int, Attacked] = {}
        for kind in range(len(variants)):
            parts = [part for own, _, part in early if own == kind]
            settled[kind] = choice = Settled.on(parts, self.fpr)
            for at, part in enumerate(parts):
                found[kind] = joined(found.get(kind), choice.applied_to(part), *places[kind][at])
        early.clear()
        for kind, at, part in wave(fair, len(rows)):
            found[kind] = joined(found[kind], part, *places[kind][at])
        own, *cut_down = (reconsidered(each, self.fpr) for each in found.values())
        return Outcome(own, cut_down, truth and truth.take(np.concatenate(counted[:sample])), used)


def _whole_job(block: Block, gathered: Gathered | None, variant: Variant, fpr: float) -> Attacked:
    """The outputs as they are take longest, so only their job has threads of its own."""
    if variant.is_what_if:
        return attack(block, gathered, variant)
    found = attack(block, gathered, variant, side_by_side)
    return Settled.on([found], fpr).applied_to(found)


def _job(
    settled: Settled | None,
    opened: Callable[[], Block],
    further: Sequence[Callable[[], Block]],
    variant: Variant,
    records: int,
    starmap: Starmap,
) -> tuple[Attacked, Variant]:
    found, variant = open_and_attack(opened, further, variant, records, starmap)
    return settled.applied_to(found) if settled else found, variant


def _variants(task: Task, what_ifs: Sequence[Task]) -> list[Variant]:
    return [Variant(task, is_what_if=False), *(Variant(each, is_what_if=True) for each in what_ifs)]


def _among_all(dealt: Sequence[Rows]) -> list[Place]:
    return [Place(rows, sum(map(len, dealt))) for rows in dealt]


def _in_a_row(dealt: Sequence[Rows]) -> list[Place]:
    ends = np.cumsum([len(rows) for rows in dealt])
    return _among_all(np.split(np.arange(ends[-1]), ends[:-1]))
