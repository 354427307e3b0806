"""Writes a reference to the store: one Parquet table, with each record's hashes."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa

from shadowgraph.data.examples import Examples
from shadowgraph.data.formats import hugging_face
from shadowgraph.data.labels.kinds import Classes, LabelKind, Quantity
from shadowgraph.data.membership.traits import Traits
from shadowgraph.data.references.reference import TABLE, VALIDATION, WEIGHT, Reference
from shadowgraph.data.references.source_records import Records
from shadowgraph.inputs.kind import Description
from shadowgraph.records import Flags, Membership, Rows, has_both_sides, sampled
from shadowgraph.storage import artifacts, parquet
from shadowgraph.storage.artifacts import Key
from shadowgraph.storage.store import Store


def content_digest(examples: Examples, described: Description) -> str:
    content = json.dumps([examples.ids.tolist(), examples.labels.tolist(), len(examples.class_names)]).encode()
    return artifacts.digest(content + b"".join(described.digests))


def keep(store: Store, key: Key, examples: Examples, label_kind: LabelKind | None = None) -> Reference:
    kind = label_kind or (Classes() if examples.class_names else Quantity())
    return keep_records(store, key, Records(examples), kind)


def keep_part(store: Store, whole: Reference, kept: Flags, truth: Membership, kind: LabelKind) -> Reference:
    """Some of a reference's records, with these members. Shadows of the same records serve for both."""
    rows, sides = np.flatnonzero(kept), artifacts.digest(np.stack([kept, truth.member, truth.known]).tobytes())
    key, truth = Key("datasets", {"part_of": whole.artifact.folder, "sides": sides}), truth.take(rows)
    if found := artifacts.find(store, key.folder):
        return Reference(found, whole.people_columns)
    examples = whole.load().examples.take(rows)
    records = Records(examples, truth, ~truth.member, in_both=int((~truth.known).sum()))
    return replace(keep_records(store, key, records, kind), people_columns=whole.people_columns)


def keep_records(store: Store, key: Key, records: Records, kind: LabelKind, sample: int | None = None) -> Reference:
    examples, membership, test, described = records.examples, records.membership, records.test, records.described
    # By id, so that shadows don't depend on the order of rows or files.
    order = examples.ids.order()
    notes: list[str] = []
    if examples.weights is not None:
        examples, notes = _weighed(examples, membership, order)
    # The target learned next to nothing from a record of weight 0. As a member, it would water the leak down.
    weightless = np.zeros(len(examples), dtype=bool) if examples.weights is None else examples.weights == 0
    order = order[~weightless[order]]
    if sample:
        order = order[sampled(len(order), sample)]
    examples = examples.take(order)
    described = described.take(order) if described else examples.inputs.describe(examples.ids)
    table = hugging_face.to_table(examples)
    if described.hashes is not None:
        table = table.append_column("phash", pa.array(described.hashes))
    table = table.append_column("digest", pa.array(described.digests, pa.binary(16)))
    for name, values in examples.traits.to_columns().items():
        table = table.append_column(name, pa.array(values, pa.string()))
    if examples.weights is not None:
        table = table.append_column(WEIGHT, pa.array(examples.weights))
    if examples.validation is not None:
        table = table.append_column(VALIDATION, pa.array(examples.validation))
    if membership:
        table = table.append_column("member", pa.array(membership.member[order], mask=~membership.known[order]))
    if has_test := test is not None and has_both_sides(test[order]):
        table = table.append_column("test", pa.array(test[order]))

    names = examples.column_names
    facts = {
        "records": len(examples),
        "unlabelled": records.unlabelled,
        "in_both": records.in_both,
        "kind": examples.inputs.kind,
        "task": kind.task,
        "has_test": has_test,
        "has_membership": membership is not None,
        "people": None if examples.traits.people is None else Traits(examples.traits.people).digest,
        "class_names": examples.class_names,
        "feature_names": names and [name.strip().lower() for name in names],
        "column_names": names or examples.inputs.column_names,
        "shape": described.shape,
        "content_digest": content_digest(examples, described),
    }
    if examples.weights is not None:
        weights = artifacts.digest(examples.weights.tobytes())
        facts |= {"weights": weights, "weightless": int(weightless.sum()), "notes": notes}
    if examples.validation is not None:
        facts["validation"] = artifacts.digest(examples.validation.tobytes())
    return Reference(artifacts.commit(store, key.folder, {TABLE: parquet.to_bytes(table)}, key.payload, facts))


def _weighed(examples: Examples, membership: Membership | None, order: Rows) -> tuple[Examples, list[str]]:
    from shadowgraph.data.references.sample_weights import weighed  # It imports pandas, which is slow.

    weights, notes = weighed(examples.take(order), membership and membership.take(order))
    return replace(examples, weights=weights[np.argsort(order)]), notes
