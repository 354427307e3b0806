"""One block of records, and the shadows' outputs for them. A job opens only its own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, repeat
from typing import Any

from shadowgraph.attacks.held_out import KnownNonMembers
from shadowgraph.attacks.sums import in_rounds
from shadowgraph.data.outputs.file_scores import FileScores
from shadowgraph.data.subject import Subject
from shadowgraph.progress import Progress, log
from shadowgraph.records import Predictions, Rows, sampled
from shadowgraph.scoring.aligning import Aligned, Mark, for_aligning, read_joined, suited_to
from shadowgraph.scoring.counting import Counting
from shadowgraph.scoring.crew import Crew, Shelved
from shadowgraph.scoring.people import People
from shadowgraph.shadows.shadow_set import TableSource
from shadowgraph.tasks import Task

_POOL_OF_A_LATER_BLOCK = 200
_BYTES_A_RECORD, _BYTES_AN_OUTPUT = 200, 24  # To read a table, join it by id and cut it up.


@dataclass(frozen=True)
class Block:
    target: Predictions
    file: FileScores | None
    non_members: KnownNonMembers | None
    people: People | None
    shadows: Sequence[Callable[[], Aligned]] = ()
    suited: Mapping[str, Task] = field(default_factory=dict)
    """The tasks, for the target."""

    @classmethod
    def of(cls, subject: Subject, counting: Counting) -> "Block":
        known, inputs = None, subject.inputs
        if (aside := counting.records_aside) is not None:
            known = KnownNonMembers(aside, inputs.rough_features() if inputs else None, subject.predictions.labels)
        return cls(subject.predictions, subject.file, known, counting.people)

    def take(self, rows: Rows) -> "Block":
        file, non_members, people = self.file, self.non_members, self.people
        parts = file and file.take(rows), non_members and non_members.take(rows), people and people.take(rows)
        return Block(self.target.take(rows), *parts, suited=self.suited)


def cut(
    whole: Block,
    subject: Subject,
    tasks: Sequence[Task],
    target_digest: str | None,
    sources: Sequence[TableSource],
    dealt: Sequence[Rows],
    crew: Crew,
) -> tuple[list[Callable[[], Block]], dict[str, TableSource]]:
    """Reads each shadow once, and puts its pieces aside. Returns what opens each block, and the shadows by digest."""
    progress, bare = Progress("Reading shadows", len(sources)), for_aligning(subject)
    sample = sampled(len(whole.target), len(dealt[0]))
    whole = replace(whole, suited=suited_to(whole.target.take(sample), tasks))
    jobs = [(bare, tasks, target_digest, source, dealt, sample) for source in sources]
    memory = _BYTES_A_RECORD * len(whole.target) + _BYTES_AN_OUTPUT * whole.target.size
    marks, pieces = list[Mark](), {}
    for mark, *own in crew.shelve(_pieces_of, jobs, len(dealt) + 1, memory):
        marks.append(mark())
        pieces[marks[-1].digest] = own
        progress.update(len(marks))
    used = to_use(marks, sources, target_digest)
    blocks: list[Callable[[], Block]] = [
        partial(_opened, crew.put(whole.take(rows)), [pieces[each][number] for each in used])
        for number, rows in enumerate(dealt)
    ]
    return blocks, used


def to_use(marks: Sequence[Mark], sources: Sequence[TableSource], target: str | None) -> dict[str, TableSource]:
    """By digest, with partners together. The target among them would hand the attack the truth, as would a copy."""
    found = list(
        {mark.digest: (mark, each) for mark, each in zip(marks, sources, strict=True) if mark.digest != target}.values()
    )
    if len(found) < len(sources):
        log.warning("Left out %d shadows that are copies of the target or of each other.", len(sources) - len(found))
    are_comparable = len({mark.records for mark, _ in found}) == 1  # Some may be of a pool, and others not.
    order = in_rounds([mark.split for mark, _ in found]) if are_comparable else range(len(found))
    return {found[place][0].digest: found[place][1] for place in order}


def _pieces_of(
    subject: Subject,
    tasks: Sequence[Task],
    digest: str | None,
    source: TableSource,
    dealt: Sequence[Rows],
    sample: Rows,
) -> Iterator[Any]:
    whole = read_joined(subject, tasks[0], digest, source)
    suited = suited_to(whole.take(sample).model, tasks)
    yield Mark.of(whole.table.digest, whole.table.members[whole.rows], whole.pool)
    # What is learned from a pool is learned in the first block. In the others a few of its records keep its place.
    pools = chain(
        [whole.pool], repeat(whole.pool and whole.pool.take(sampled(len(whole.pool.model), _POOL_OF_A_LATER_BLOCK)))
    )
    for piece, pool in zip(map(whole.take, dealt), pools, strict=False):
        # Its ids and labels are the target's, and are larger than a few outputs.
        bare = replace(piece.model, ids=piece.model.ids.take([]), labels=piece.model.labels[:0])
        yield replace(piece, model=bare, suited=suited, pool=pool)


def _opened(own: Shelved, shadows: Sequence[Shelved]) -> Block:
    block: Block = own()
    records = replace(block.target, outputs_NC=block.target.outputs_NC[:0], detail=None)
    return replace(block, shadows=[partial(_with_records, records, each) for each in shadows])


def _with_records(records: Predictions, own: Shelved) -> Aligned:
    piece: Aligned = own()
    return replace(piece, model=replace(piece.model, ids=records.ids, labels=records.labels))
