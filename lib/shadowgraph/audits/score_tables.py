"""Scoring predictions that already exist. It starts no cluster."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import pyarrow as pa

from shadowgraph.audits.results import Run, RunContext, build_run
from shadowgraph.audits.run_files import SUBMISSION
from shadowgraph.data import predictions, tables
from shadowgraph.data.subject import Subject
from shadowgraph.data.truth import Truth
from shadowgraph.errors import InputError
from shadowgraph.progress import log
from shadowgraph.scoring.score import ScoreSettings, score
from shadowgraph.scoring.shadow_tables import ShadowSource
from shadowgraph.storage import parquet
from shadowgraph.storage.artifacts import digest
from shadowgraph.storage.locations import File, find_files
from shadowgraph.targets.snapshots import timestamped_id
from shadowgraph.targets.submission import to_csv
from shadowgraph.verdict.gate import GateSettings


@dataclass(frozen=True)
class GivenTable:
    title: str
    digest: str
    source: ShadowSource

    @classmethod
    def in_file(cls, file: File) -> Self:
        return cls(file.key, digest(file.read()), ShadowSource(str(file), partial(tables.read_table, file)))

    @classmethod
    def in_folder(cls, location: str) -> list[Self]:
        return [cls.in_file(file) for file in find_files(location, tables.SUFFIXES)]

    @classmethod
    def in_memory(cls, table: pa.Table, name: str) -> Self:
        return cls(name, digest(parquet.to_bytes(table)), ShadowSource(name, partial(tables.tidy, table, name)))


def score_tables(
    target: GivenTable,
    shadows: list[GivenTable],
    truth: Truth | None,
    settings: ScoreSettings,
    classes: list[str] | None = None,
    gate: GateSettings | None = None,
    submission_ids: int | None = None,
) -> Run:
    table = predictions.from_table(target.source.read(), target.source.name, classes)
    ids = table.predictions.ids
    membership = truth.of(ids) if truth else table.membership
    # The target among its shadows would hand the attack the truth, and a copy of a shadow would do the like.
    distinct = list({each.digest: each for each in shadows if each.digest != target.digest}.values())
    if len(distinct) < len(shadows):
        log.warning("Left out %d shadows that are copies of the target or of each other.", len(shadows) - len(distinct))
    if gate and not distinct and membership is None:
        raise InputError("A gate needs figures to judge: give shadows, or the true membership.")
    if submission_ids and submission_ids > len(ids):
        raise InputError(f"The submission names {submission_ids:,} ids, but the target has only {len(ids):,}.")

    subject = Subject(table.predictions, table.class_names, ids, membership)
    scored = score(subject, [each.source for each in distinct], settings)
    reproduce = {
        "settings": settings.model_dump(exclude_none=True),
        "target_sha256": target.digest,
        "shadows_sha256": {each.title: each.digest for each in distinct},
    }
    run = build_run(scored, RunContext(timestamped_id(), target.title, reproduce), gate, settings.summary_only)
    if submission_ids:
        run.files[SUBMISSION] = to_csv(scored.top_ids(submission_ids))
    return run
