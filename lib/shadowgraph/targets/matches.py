"""Identifies images or texts against the reference, which gives them their labels."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from shadowgraph.data.examples import Examples
from shadowgraph.data.outputs.predictions import with_class_names
from shadowgraph.data.references.reference import HashedExamples
from shadowgraph.errors import InputError
from shadowgraph.inputs import Inputs
from shadowgraph.matching.gallery import Gallery, Match, fingerprint
from shadowgraph.progress import Progress, log

_IMAGES_PER_TASK = 2000
_BYTES_PER_TASK = 32 * 2**20

Result = TypeVar("Result")


class MapBatches(Protocol):
    def __call__(
        self, function: Callable[..., Result], batches: Sequence[list[bytes]], *shared: Any
    ) -> Iterator[Result]:
        """Yields `function(*shared, batch)` for each batch, in order."""


@dataclass(frozen=True)
class Matches:
    ids: Sequence[str]
    matches: list[Match]

    def counts(self) -> dict[str, int]:
        counts = Counter(match.status for match in self.matches)
        return {
            "matched": counts["matched"],
            "ambiguous": counts["ambiguous"],
            "unmatched": counts["unmatched"],
        }

    def table(self, reference: HashedExamples) -> pa.Table:
        examples, rows = reference.examples, [match.row for match in self.matches]
        table = pa.table(
            {
                "id": pa.array(self.ids, pa.string()),
                "status": pa.array([match.status for match in self.matches], pa.string()),
                "reference_id": pa.array([None if row is None else examples.ids[row] for row in rows], pa.string()),
                "label": pa.array([None if row is None else examples.labels[row] for row in rows], pa.int64()),
                "distance": pa.array([match.distance for match in self.matches], pa.float64()),
            }
        )
        return with_class_names(table, examples.class_names)


def match(ids: Sequence[str], inputs: Inputs, reference: HashedExamples, map_batches: MapBatches) -> Matches:
    kind, held = inputs.kind, reference.examples.inputs.kind
    if kind != held:
        raise InputError(
            f"{kind.capitalize()} can be matched only against a reference of {kind}, and this one holds {held}."
        )
    served = [inputs[row] for row in range(len(inputs))]
    matches = (
        _match_images(served, reference, map_batches) if inputs.has_pixels else _match_texts(served, reference.examples)
    )
    result = Matches(ids, matches)
    log.info("Matching: %s.", ", ".join(f"{count:,} {status}" for status, count in result.counts().items()))
    if unreadable := [id_ for id_, found in zip(ids, matches, strict=True) if found.distance is None]:
        log.warning("%d of the unmatched can't be read as images, such as %r.", len(unreadable), unreadable[0])
    return result


def _match_images(images: list[bytes], reference: HashedExamples, map_batches: MapBatches) -> list[Match]:
    examples = reference.examples
    signatures = [
        found.signatures
        for found in map_batches(fingerprint, _batches([examples.inputs[row] for row in range(len(examples))]))
    ]
    gallery = Gallery(reference.hashes, np.concatenate(signatures), examples.labels, reference.distinct)
    matches: list[Match] = []
    progress = Progress("Matching", len(images))
    for batch in map_batches(Gallery.identify, _batches(images), gallery):
        matches += batch
        progress.update(len(matches))
    return matches


def _match_texts(texts: list[str], reference: Examples) -> list[Match]:
    """Exactly: a word with one letter changed is another word."""
    found = dict.fromkeys(texts, Match("unmatched", distance=1.0))
    for row, text in enumerate(reference.inputs.as_array(())):
        if (first := found.get(text)) is None:
            continue
        if first.status == "unmatched":
            found[text] = Match("matched", row, 0.0)
        elif first.row is not None and reference.labels[first.row] != reference.labels[row]:
            found[text] = Match("ambiguous", distance=0.0)
    return [found[text] for text in texts]


def _batches(images: list[bytes]) -> list[list[bytes]]:
    batches: list[list[bytes]] = []
    size = 0
    for image in images:
        if not batches or len(batches[-1]) == _IMAGES_PER_TASK or size > _BYTES_PER_TASK:
            batches.append([])
            size = 0
        batches[-1].append(image)
        size += len(image)
    return batches
