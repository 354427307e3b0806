"""The one way in for records. They become one Parquet table in the store, with each record's hashes."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from shadowgraph.data.features.expected import Expected
from shadowgraph.data.formats import datasets
from shadowgraph.data.labels.classes import lookalike_pair
from shadowgraph.data.labels.kinds import LabelKind, kind_named
from shadowgraph.data.references.reference import Reference
from shadowgraph.data.references.source_records import Reading, Records, SourceFile
from shadowgraph.data.references.writing import content_digest, keep_records
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.errors import InputError
from shadowgraph.progress import log
from shadowgraph.storage import artifacts
from shadowgraph.storage.artifacts import Artifact, Key, digest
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
    validation: Any = None,
    expected: Expected | None = None,
) -> Reference:
    """`train`, `test` and `validation` stand in for the settings' files. With `scratch`, `store` is only read."""
    kind = label_kind or kind_named(settings.task)
    settings = settings.model_copy(update={"task": kind.task})  # So that a key names the kind that was read.
    test = settings.non_members if test is None else test
    validation = settings.validation if validation is None else validation
    is_dataset = all(each is None for each in (train, test, expected))
    is_dataset &= not (kind.of_passages or settings.is_of_members or settings.label_files)
    for side, given in (("test", test), ("validation", validation)):
        if given is None and side in settings.label_files:
            raise InputError(f"`{side}_labels` is for the {side} records. Give those too, or leave it out.")
    reading = Reading(settings, kind, expected or Expected(), is_dataset)
    train, records = settings.dataset if train is None else train, None

    def find(key: Key) -> Artifact | None:
        return artifacts.find(store, key.folder, withdraw=scratch is None)

    if is_dataset:  # Its files and settings decide the records, so one that is in the store need not be read.
        train = datasets.fetch(train)
        artifact = find(key := _key_of_files(train, settings))
        if artifact and not settings.classes and _may_be_misread(Reference(artifact).class_names):
            artifact = find(key := Key("datasets", {**key.payload, "labels_checked": True}))
    else:
        records = _read(train, test, reading, validation)
        artifact = find(key := _key_of_content(records, settings.sample))
    if artifact:
        reference = Reference(artifact)
    else:
        reference = keep_records(scratch or store, key, records or _read(train, test, reading), kind, settings.sample)
    _announce(reference, kind, "reused" if artifact else "ingested")
    return replace(reference, people_columns=records.people_columns) if records else reference


def _read(train: Any, test: Any, reading: Reading, validation: Any = None) -> Records:
    from shadowgraph.data.references.pipeline import read_records  # It imports pandas, which is slow.

    return read_records(train, test, reading, validation)


def _key_of_files(files: Sequence[SourceFile], settings: ReferenceSettings) -> Key:
    listing = json.dumps({file.name: digest(file.data) for file in files}).encode()
    return Key("datasets", {"stage_version": STAGE_VERSION, "files": digest(listing), **settings.key_payload()})


def _key_of_content(records: Records, sample: int | None) -> Key:
    examples, membership, described = records.examples, records.membership, records.described
    assert described is not None
    sides = membership and digest(membership.member.tobytes() + membership.known.tobytes())
    content = [content_digest(examples, described), described.shape, sides, examples.class_names, examples.column_names]
    content += [examples.traits.digest] if examples.traits else []
    content += [] if examples.weights is None else [digest(examples.weights.tobytes())]
    content += [] if examples.validation is None else [digest(examples.validation.tobytes())]
    return Key("datasets", {"content": digest(json.dumps(content).encode()), "sample": sample})


def _may_be_misread(class_names: list[str]) -> bool:
    """A store may hold a dataset in which one-hot rows, or two spellings of a label, became classes."""
    return bool(class_names and (lookalike_pair(class_names) or re.fullmatch(r"\[[\d., ]+\]", class_names[0])))


def _announce(reference: Reference, kind: LabelKind, verb: str) -> None:
    for note in reference.artifact.facts.get("notes", ()):
        log.info("%s", note)
    for count, cause in (
        (reference.unlabelled, "that have no label (-1)"),
        (reference.weightless, "whose weight is 0"),
    ):
        if count:
            log.info("Set aside %s records %s.", f"{count:,}", cause)
    what = f"{reference.records:,} {reference.input_kind.noun}"
    log.info("Reference: %s %s %s.", verb, what, kind.in_words(reference.class_names))
