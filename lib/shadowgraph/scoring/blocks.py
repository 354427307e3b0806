"""One block of records, and the shadows' outputs for them. A job opens only its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from shadowgraph.attacks.held_out import KnownNonMembers
from shadowgraph.data.outputs.file_scores import FileScores
from shadowgraph.data.subject import Subject
from shadowgraph.progress import Progress, log
from shadowgraph.records import Predictions, Rows
from shadowgraph.scoring.aligning import Aligned, for_aligning, read_aligned
from shadowgraph.scoring.counting import Counting
from shadowgraph.scoring.crew import Crew, Shelved
from shadowgraph.scoring.people import People
from shadowgraph.shadows.shadow_set import TableSource
from shadowgraph.tasks import Task


@dataclass(frozen=True)
class Block:
    target: Predictions
    file: FileScores | None
    non_members: KnownNonMembers | None
    people: People | None
    shadows: Sequence[Callable[[], Aligned]] = ()

    @classmethod
    def of(cls, subject: Subject, counting: Counting) -> "Block":
        known, inputs = None, subject.inputs
        if (aside := counting.records_aside) is not None:
            known = KnownNonMembers(aside, inputs.rough_features() if inputs else None, subject.predictions.labels)
        return cls(subject.predictions, subject.file, known, counting.people)

    def reading(self, subject: Subject, task: Task, digest: str | None, sources: Sequence[TableSource]) -> "Block":
        """For a block of all the records, which needs nothing cut. `digest` is the target's."""
        return replace(self, shadows=[partial(read_aligned, for_aligning(subject), task, digest, s) for s in sources])

    def take(self, rows: Rows) -> "Block":
        parts: Any = (each and each.take(rows) for each in (self.file, self.non_members, self.people))
        return Block(self.target.take(rows), *parts)


def cut(
    whole: Block,
    subject: Subject,
    task: Task,
    target_digest: str | None,
    sources: Sequence[TableSource],
    dealt: Sequence[Rows],
    crew: Crew,
) -> tuple[list[Callable[[], Block]], dict[str, TableSource]]:
    """Reads each shadow once, and puts its pieces aside. Returns what opens each block, and the shadows by digest."""
    progress, bare = Progress("Reading shadows", len(sources)), for_aligning(subject)
    jobs = [(bare, task, target_digest, source, dealt) for source in sources]
    digests, pieces = [], {}
    for digest, pool, *own in crew.shelve(_pieces_of, jobs, len(dealt) + 2, subject.predictions.size):
        digests.append(digest())
        pieces[digests[-1]] = pool, own
        progress.update(len(digests))
    used = distinct(digests, sources, target_digest)
    blocks: list[Callable[[], Block]] = [
        partial(_opened, crew.put(whole.take(rows)), [(pieces[each][0], pieces[each][1][number]) for each in used])
        for number, rows in enumerate(dealt)
    ]
    return blocks, used


def distinct(digests: Sequence[str], sources: Sequence[TableSource], target: str | None) -> dict[str, TableSource]:
    """The target among its shadows would hand the attack the truth, and a copy of a shadow would do the like."""
    found = {digest: each for digest, each in zip(digests, sources, strict=True) if digest != target}
    if len(found) < len(sources):
        log.warning("Left out %d shadows that are copies of the target or of each other.", len(sources) - len(found))
    return found


def _pieces_of(
    subject: Subject, task: Task, target_digest: str | None, source: TableSource, dealt: Sequence[Rows]
) -> Iterator[Any]:
    whole = read_aligned(subject, task, target_digest, source)
    return chain([whole.digest, whole.pool], (_without_records(whole.take(rows)) for rows in dealt))


def _without_records(piece: Aligned) -> Aligned:
    """Their ids and labels are the target's, and are larger than a few outputs."""
    model = piece.model
    return replace(piece, model=replace(model, ids=model.ids.take([]), labels=model.labels[:0]))


def _opened(own: Shelved, shadows: Sequence[tuple[Shelved, Shelved]]) -> Block:
    block: Block = own()
    records = replace(block.target, outputs_NC=block.target.outputs_NC[:0], detail=None)
    return replace(block, shadows=[partial(_with_records, records, *each) for each in shadows])


def _with_records(records: Predictions, pool: Shelved, own: Shelved) -> Aligned:
    piece: Aligned = own()
    return replace(piece, model=replace(piece.model, ids=records.ids, labels=records.labels), pool=pool())
