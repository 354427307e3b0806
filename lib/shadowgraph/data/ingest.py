"""A reference dataset becomes one Parquet table in the store, with each record's hashes."""

import json

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from shadowgraph.data import formats, layout, parts, sources
from shadowgraph.data.examples import Examples
from shadowgraph.data.reference import TABLE, Reference
from shadowgraph.progress import log
from shadowgraph.records import Flags, Membership, has_both_sides, sampled
from shadowgraph.settings import ClassNames, Names, Settings
from shadowgraph.storage import artifacts, parquet
from shadowgraph.storage.artifacts import Key
from shadowgraph.storage.store import Store

STAGE_VERSION = 2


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
    described, table = examples.inputs.describe(examples.ids), layout.to_table(examples)
    if described.hashes is not None:
        table = table.append_column("phash", pa.array(described.hashes))
    table = table.append_column("digest", pa.array(described.digests, pa.binary(16)))
    if membership:
        table = table.append_column("member", pa.array(membership.member[order], mask=~membership.known[order]))
    if has_test := test is not None and has_both_sides(test[order]):
        table = table.append_column("test", pa.array(test[order]))

    content = json.dumps([examples.ids, examples.labels.tolist(), len(examples.class_names)]).encode()
    facts = {
        "records": len(examples),
        "kind": examples.inputs.kind,
        "has_test": has_test,
        "has_membership": membership is not None,
        "class_names": examples.class_names,
        "feature_names": feature_names,
        "shape": described.shape,
        "content_digest": artifacts.digest(content + b"".join(described.digests)),
    }
    return Reference(artifacts.commit(store, key.folder, {TABLE: parquet.to_bytes(table)}, key.payload, facts))
