"""A reference dataset becomes one Parquet table in the store, with each record's hashes."""

import json
import re

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from shadowgraph.data import formats, layout, parts, sources
from shadowgraph.data.classes import lookalike_pair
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
    text: str | None = None
    classes: ClassNames | None = None
    ignore: Names = Field(default_factory=list)
    sample: PositiveInt | None = None


def ingest(store: Store, settings: ReferenceSettings, scratch: Store | None = None) -> Reference:
    """With a `scratch` store, `store` is only read."""
    files = sources.fetch(settings.dataset)
    listing = json.dumps({file.name: artifacts.digest(file.data) for file in files}).encode()
    # `text` enters the key only when set, so that datasets which were stored without it keep their keys.
    reading = settings.model_dump(exclude={"dataset"} if settings.text else {"dataset", "text"})
    key = Key("datasets", {"stage_version": STAGE_VERSION, "files": artifacts.digest(listing), **reading})
    artifact = artifacts.find(store, key.folder, withdraw=scratch is None)
    if artifact and not settings.classes and _may_be_misread(Reference(artifact).class_names):
        key = Key("datasets", {**key.payload, "labels_checked": True})
        artifact = artifacts.find(store, key.folder, withdraw=scratch is None)
    if artifact:
        reference = Reference(artifact)
    else:
        every = formats.read_parts(files, settings.label, settings.ignore, settings.text)
        read = parts.only_labelled(every, settings.classes)
        examples, membership = parts.join(read, settings.classes)
        test, names = parts.standard_test(read), read[0].feature_names
        unlabelled = sum(len(part.ids) for part in every) - len(examples)
        reference = keep(scratch or store, key, examples, membership, names, test, settings.sample, unlabelled)
    if reference.unlabelled:
        log.info("Set aside %s records that have no label (-1).", f"{reference.unlabelled:,}")
    what = f"{reference.records:,} {'records' if reference.kind == 'numbers' else reference.kind}"
    log.info("Reference: %s %s in %d classes.", "reused" if artifact else "ingested", what, len(reference.class_names))
    return reference


def _may_be_misread(class_names: list[str]) -> bool:
    """A store may hold a dataset in which one-hot rows, or two spellings of a label, became classes."""
    return bool(lookalike_pair(class_names) or re.fullmatch(r"\[[\d., ]+\]", class_names[0]))


def keep(
    store: Store,
    key: Key,
    examples: Examples,
    membership: Membership | None = None,
    feature_names: list[str] | None = None,
    test: Flags | None = None,
    sample: int | None = None,
    unlabelled: int = 0,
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
        "unlabelled": unlabelled,
        "kind": examples.inputs.kind,
        "has_test": has_test,
        "has_membership": membership is not None,
        "class_names": examples.class_names,
        "feature_names": feature_names,
        "shape": described.shape,
        "content_digest": artifacts.digest(content + b"".join(described.digests)),
    }
    return Reference(artifacts.commit(store, key.folder, {TABLE: parquet.to_bytes(table)}, key.payload, facts))
