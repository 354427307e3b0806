"""A reference dataset becomes one Parquet table in the store, with each record's hashes."""

import json
import re
from dataclasses import replace
from typing import Any

from shadowgraph.data import formats, parts, sources
from shadowgraph.data.classes import lookalike_pair
from shadowgraph.data.expected import Expected
from shadowgraph.data.keeping import announce, keep
from shadowgraph.data.label_kinds import LabelKind, kind_named
from shadowgraph.data.reference import Reference
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.progress import log
from shadowgraph.storage import artifacts
from shadowgraph.storage.artifacts import Key
from shadowgraph.storage.store import Store

STAGE_VERSION = 2


def ingest(
    store: Store,
    settings: ReferenceSettings,
    scratch: Store | None = None,
    *,
    label_kind: LabelKind | None = None,
    train: Any = None,
    test: Any = None,
    expected: Expected | None = None,
) -> Reference:
    """With a `scratch` store, `store` is only read."""
    kind = label_kind or kind_named(settings.task)
    if settings.non_members or kind.column_count != 1 or any(each is not None for each in (train, test, expected)):
        from shadowgraph.data.held_out_files import ingest_members_and_others  # It imports pandas, which is slow.

        train, test = settings.dataset if train is None else train, settings.non_members if test is None else test
        return ingest_members_and_others(store, train, test, settings, expected or Expected(), scratch, kind)
    files = sources.fetch(settings.dataset)
    listing = json.dumps({file.name: artifacts.digest(file.data) for file in files}).encode()
    key = Key(
        "datasets", {"stage_version": STAGE_VERSION, "files": artifacts.digest(listing), **settings.key_payload()}
    )
    artifact = artifacts.find(store, key.folder, withdraw=scratch is None)
    if artifact and not settings.classes and _may_be_misread(Reference(artifact).class_names):
        key = Key("datasets", {**key.payload, "labels_checked": True})
        artifact = artifacts.find(store, key.folder, withdraw=scratch is None)
    if artifact:
        reference = Reference(artifact)
    else:
        every = formats.read_parts(files, parts.Reading.of(settings, kind))
        read = kind.labelled(every, settings.classes)
        examples, membership = parts.join(read, settings.classes, kind)
        examples = replace(examples, weights=parts.join_weights(read, membership, settings.weight))
        test, names = parts.standard_test(read), read[0].feature_names
        unlabelled = sum(len(part.ids) for part in every) - len(examples)
        reference = keep(
            scratch or store, key, examples, membership, names, test, settings.sample, unlabelled, label_kind=kind
        )
    if reference.unlabelled:
        log.info("Set aside %s records that have no label (-1).", f"{reference.unlabelled:,}")
    announce(reference, kind, reused=artifact is not None)
    return reference


def _may_be_misread(class_names: list[str]) -> bool:
    """A store may hold a dataset in which one-hot rows, or two spellings of a label, became classes."""
    return bool(class_names and (lookalike_pair(class_names) or re.fullmatch(r"\[[\d., ]+\]", class_names[0])))
