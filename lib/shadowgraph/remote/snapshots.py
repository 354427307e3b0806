"""A snapshot is what one run collected from a target, committed in chunks.

No hash can tell that a remote model has changed. So a finished run closes its snapshot, and the next one
starts afresh. Only an open snapshot may be resumed.
"""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import pyarrow as pa

from shadowgraph.records import Answer
from shadowgraph.storage import artifacts, parquet
from shadowgraph.storage.store import Store

_RECORDS, _DRAWS, CLOSED = "records.parquet", "draws.parquet", "closed"
_SCHEMA = pa.schema({"id": pa.string(), "image": pa.large_binary(), "prediction": pa.list_(pa.float64())})


def target_folder(identity: object) -> str:
    """`identity` is the address and how it is asked. Only its digest is stored, as it may hold a secret."""
    return artifacts.Key("snapshots", {"target": identity}).folder


def timestamped_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{uuid.uuid4().hex[:4]}"


@dataclass(frozen=True)
class Chunk:
    answers: list[Answer]
    """Records that no earlier chunk holds."""
    draws: list[str]
    """The id of every draw, repeats included."""
    requests: int
    held: int
    """The records in this chunk and all earlier ones."""
    page: str | None
    """Of a paged feed: the last one that these chunks cover."""


@dataclass(frozen=True)
class Snapshot:
    store: Store
    folder: str

    @classmethod
    def new(cls, store: Store, identity: object) -> Self:
        return cls(store, f"{target_folder(identity)}/{timestamped_id()}")

    @classmethod
    def unfinished(cls, store: Store, identity: object) -> Self | None:
        chunks = artifacts.committed_below(store, target_folder(identity))
        if not chunks:
            return None
        latest = cls(store, chunks[-1].rpartition("/")[0])
        return None if store.exists(f"{latest.folder}/{CLOSED}") else latest

    def close(self, why: str) -> None:
        self.store.put(f"{self.folder}/{CLOSED}", why.encode())

    def commit(self, chunk: Chunk) -> None:
        files = {
            _RECORDS: parquet.to_bytes(scrape_table(chunk.answers)),
            _DRAWS: parquet.to_bytes(pa.table({"id": pa.array(chunk.draws, pa.string())})),
        }
        folder = f"{self.folder}/chunk-{timestamped_id()}"
        facts = {"requests": chunk.requests, "held": chunk.held, "page": chunk.page}
        artifacts.commit(self.store, folder, files, payload={}, facts=facts)

    def chunks(self) -> Iterator[Chunk]:
        """Skips a damaged chunk, whose records then count as not collected."""
        for folder in artifacts.committed_below(self.store, self.folder):
            if artifact := artifacts.find(self.store, folder):
                table = parquet.from_bytes(artifact.read(_RECORDS), folder)
                columns = [table["id"].to_pylist(), table["image"].to_pylist(), table["prediction"].to_numpy()]
                if "text" in table.column_names:
                    columns += table["text"].to_pylist(), table["label"].to_pylist()
                draws = parquet.from_bytes(artifact.read(_DRAWS), folder)["id"].to_pylist()
                yield Chunk([Answer(*row) for row in zip(*columns, strict=True)], draws, **artifact.facts)

    def answers(self) -> list[Answer]:
        return list({answer.id: answer for chunk in self.chunks() for answer in chunk.answers}.values())


def scrape_table(answers: Sequence[Answer]) -> pa.Table:
    columns = [[a.id for a in answers], [a.image for a in answers], [a.prediction for a in answers]]
    table = pa.table(columns, schema=_SCHEMA)
    if all(answer.text is None for answer in answers):
        return table
    table = table.append_column("text", pa.array([answer.text for answer in answers], pa.string()))
    return table.append_column("label", pa.array([answer.label for answer in answers], pa.int64()))
