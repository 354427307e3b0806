"""A reference dataset becomes one Parquet table in the store, with each record's hashes."""

import hashlib
import json
from collections import Counter

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from shadowgraph import images
from shadowgraph.datasets import formats, layout, parts, sources
from shadowgraph.datasets.reference import TABLE, Reference
from shadowgraph.matching.phash import hash_images
from shadowgraph.progress import Progress, log
from shadowgraph.records import Examples, Flags, Membership, has_both_sides, is_text, kind_of, sampled
from shadowgraph.settings import ClassNames, Names, Settings
from shadowgraph.storage import artifacts, parquet
from shadowgraph.storage.artifacts import Key
from shadowgraph.storage.store import Store

STAGE_VERSION = 2
_PIXELS_PER_BATCH = 2**20


class ReferenceSettings(Settings):
    dataset: str = Field(min_length=1)
    label: str | None = None
    classes: ClassNames | None = None
    ignore: Names = Field(default_factory=list)
    sample: PositiveInt | None = None


def ingest(store: Store, settings: ReferenceSettings, scratch: Store | None = None) -> Reference:
    """With a `scratch` store, `store` is only read."""
    files = sources.fetch(settings.dataset)
    listing = json.dumps({file.name: artifacts.digest(file.data) for file in files}).encode()
    reading = settings.model_dump(exclude={"dataset"})
    key = Key("datasets", {"stage_version": STAGE_VERSION, "files": artifacts.digest(listing), **reading})
    if artifact := artifacts.find(store, key.folder, withdraw=scratch is None):
        reference = Reference(artifact)
    else:
        read = formats.read_parts(files, settings.label, settings.ignore)
        examples, membership = parts.join(read, settings.classes)
        test, names = parts.standard_test(read), read[0].feature_names
        reference = keep(scratch or store, key, examples, membership, names, test, settings.sample)
    what = f"{reference.records:,} {'records' if reference.kind == 'numbers' else reference.kind}"
    log.info("Reference: %s %s in %d classes.", "reused" if artifact else "ingested", what, len(reference.class_names))
    return reference


def keep(
    store: Store,
    key: Key,
    examples: Examples,
    membership: Membership | None = None,
    feature_names: list[str] | None = None,
    test: Flags | None = None,
    sample: int | None = None,
) -> Reference:
    # By id, so that shadows don't depend on the order of rows or files.
    order = np.array(sorted(range(len(examples)), key=examples.ids.__getitem__))
    if sample:
        order = order[sampled(len(order), sample)]
    examples = examples.take(order)
    table = layout.to_table(examples)
    if isinstance(examples.inputs, list):
        hashes, digests, shape = _describe_images(examples.ids, examples.inputs)
        table = table.append_column("phash", hashes)
    elif is_text(examples.inputs):
        texts = examples.inputs.tolist()
        digests, shape = [_digest(text.encode()) for text in texts], [max(1, *map(len, texts))]
    else:
        digests, shape = [_digest(row.tobytes()) for row in examples.inputs], list(examples.inputs.shape[1:])
    table = table.append_column("digest", pa.array(digests, pa.binary(16)))
    if membership:
        table = table.append_column("member", pa.array(membership.member[order], mask=~membership.known[order]))
    if has_test := test is not None and has_both_sides(test[order]):
        table = table.append_column("test", pa.array(test[order]))

    content = json.dumps([examples.ids, examples.labels.tolist(), len(examples.class_names)]).encode()
    facts = {
        "records": len(examples),
        "kind": kind_of(examples.inputs),
        "has_test": has_test,
        "has_membership": membership is not None,
        "class_names": examples.class_names,
        "feature_names": feature_names,
        "shape": shape,
        "content_digest": artifacts.digest(content + b"".join(digests)),
    }
    return Reference(artifacts.commit(store, key.folder, {TABLE: parquet.to_bytes(table)}, key.payload, facts))


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def _describe_images(ids: list[str], encoded: list[bytes]) -> tuple[pa.Array, list[bytes], list[int]]:
    """Each image's perceptual hash and exact digest, and the shape that suits most of them."""
    hashes, digests, batch = [], [], []
    sizes: Counter[tuple[int, int]] = Counter()
    bands: Counter[int] = Counter()
    pixels_held = 0
    progress = Progress("Hashing the reference", len(ids))
    for done, (id_, data) in enumerate(zip(ids, encoded, strict=True), 1):
        image = images.decode_record(id_, data)
        sizes[image.size] += 1
        bands[len(image.getbands())] += 1
        digests.append(_digest(images.canonical_bytes(image)))
        batch.append(image)
        pixels_held += image.width * image.height
        if pixels_held >= _PIXELS_PER_BATCH or done == len(ids):
            hashes.append(hash_images(batch))
            batch, pixels_held = [], 0
            progress.update(done)
    (width, height), _ = sizes.most_common(1)[0]
    # A few transparent files among photographs must not give every model a fourth channel.
    channels = 1 if bands[1] == len(ids) else 4 if bands[4] > len(ids) / 2 else 3
    return pa.array(np.concatenate(hashes)), digests, [height, width, channels]
