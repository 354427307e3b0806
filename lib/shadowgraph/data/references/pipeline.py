"""Reads records for every command: opens each source, gives each column its role, joins the parts, and checks them."""

from collections.abc import Iterable, Sequence, Sized
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd

from shadowgraph import limits
from shadowgraph.data.examples import Examples
from shadowgraph.data.features import model_inputs
from shadowgraph.data.features.expected import Expected
from shadowgraph.data.features.lost_columns import check_columns
from shadowgraph.data.formats import datasets, hugging_face, in_memory
from shadowgraph.data.formats.passages import check_one_form, without_blanks
from shadowgraph.data.labels.kinds import Classes, KnownClasses
from shadowgraph.data.membership.copies import set_aside, with_a_members_inputs
from shadowgraph.data.membership.people_columns import people_columns
from shadowgraph.data.membership.traits import Traits
from shadowgraph.data.references import source_records
from shadowgraph.data.references.opening import open_source
from shadowgraph.data.references.source_records import Part, Reading, Records
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.data.tabular import columns
from shadowgraph.data.tabular.named_columns import Sheet
from shadowgraph.data.tabular.roles import Roles, Table
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.inputs import Inputs
from shadowgraph.progress import log
from shadowgraph.records import Flags, Membership

Sides = dict[str, list[Part]]
"""The parts of `train`, then of any `test`, and then of any `validation`."""


def read_dataset(dataset: str, label: str | None = None) -> Records:
    """A dataset of classes, in its own order, for one who has no use for a store."""
    settings = ReferenceSettings(dataset=dataset, label=label)
    return read_records(datasets.fetch(dataset), None, Reading(settings, Classes(), Expected(), True))


def read_records(train: Any, test: Any, reading: Reading, validation: Any = None) -> Records:
    """Each is a location, a DataFrame, or inputs and their labels. Without `test`, a `member` column may say who is."""
    train, weights = (train.records, train.weights) if isinstance(train, in_memory.Weighted) else (train, None)
    given = {"train": train, "test": test, "validation": validation}
    opened = {name: open_source(each, name, reading) for name, each in given.items() if each is not None}
    roles = Roles.of(opened["train"][0], reading, is_alone=_is_alone(opened, reading))
    sides = {name: [roles.part(each) for each in found] for name, found in opened.items()}
    features = [roles.features(each) for each in chain(*opened.values()) if roles.columns]
    if reading.is_dataset and features:
        sides["train"] = _with_inputs(sides["train"], model_inputs.without_a_model(features))
    count = _count(chain(*sides.values()))
    if reading.is_dataset or not features:
        sides = {name: reading.kind.labelled(found, reading.settings.classes) for name, found in sides.items()}
    unlabelled = count - _count(chain(*sides.values()))
    sides = {name: _with_ids(found, name, reading, roles.is_alone) for name, found in sides.items()}
    if reading.kind.of_passages:
        check_one_form(list(sides.values()))
        sides = {name: list(map(without_blanks, found)) for name, found in sides.items()}
    if weights is not None:
        sides["train"] = _with_weights(sides["train"], weights)
    records = _checked(replace(_joined(sides, features, reading), unlabelled=unlabelled), reading, sides)
    sheets = [each.sheet for each in chain(*opened.values()) if isinstance(each, Table)]
    if reading.settings.person or not records.membership or sum(map(len, sheets)) != len(records.examples):
        return records
    return replace(records, people_columns=people_columns(sheets, records.membership))


def _is_alone(sides: Sized, reading: Reading) -> bool:
    """Whether these are simply records, and not a training file."""
    return len(sides) == 1 and not reading.settings.all_members


def _count(found: Iterable[Part]) -> int:
    return sum(map(len, found))


def _places(found: Sequence[Part]) -> list[range]:
    """Of each part's records among them all."""
    return [range(end - len(part), end) for part, end in zip(found, np.cumsum(list(map(len, found))), strict=True)]


def _with_inputs(found: list[Part], inputs: Inputs) -> list[Part]:
    pieces = [inputs] if len(found) == 1 else [inputs.take(np.array(rows)) for rows in _places(found)]
    return [replace(part, inputs=piece) for part, piece in zip(found, pieces, strict=True)]


def _with_ids(found: list[Part], side: str, reading: Reading, is_alone: bool) -> list[Part]:
    """Unless the user names a column, ids start with their side, since train/1 and test/1 are different records."""
    if reading.settings.id or (is_alone and all(part.ids for part in found)):
        ids = hugging_face.distinct_ids(found) if all(part.ids_are_file_names for part in found) else None
        return [replace(part, ids=own) for part, own in zip(found, ids, strict=True)] if ids else found
    return [
        replace(part, ids=part.ids.with_prefix(f"{side}/"), name=side)
        if part.name == source_records.FOLDER
        else replace(part, ids=source_records.numbered_ids(side, rows))
        for part, rows in zip(found, _places(found), strict=True)
    ]


def _with_weights(found: list[Part], given: object) -> list[Part]:
    values = in_memory.as_array(given, "weight")
    if values.shape != (_count(found),):
        raise InputError(f"There are {_count(found):,} training records, but weight has shape {values.shape}.")
    weights = Sheet("weight", {"weight": pd.Series(values)}).weights("weight")
    return [replace(part, weights=weights[rows]) for part, rows in zip(found, _places(found), strict=True)]


def _joined(sides: Sides, features: list[Sheet], reading: Reading) -> Records:
    every, settings, expected = [*chain(*sides.values())], reading.settings, reading.expected
    if not (count := _count(every)):
        raise InputError(f"{source_records.name_of(every)} has no rows.")
    known = np.arange(count) < count - _count(sides.get("validation", ()))
    if _is_alone(sides, reading):
        membership = source_records.join_membership(every)
    else:
        membership = Membership(np.arange(count) < _count(sides["train"]), known)
    member = membership.member if membership else np.zeros(count, dtype=bool)
    labels, class_names = reading.kind.join(every, KnownClasses(settings.classes, expected.classes, member))
    limits.check_classes(source_records.name_of(every), len(class_names), min(count, settings.sample or count))
    examples_of = partial(
        Examples,
        Ids.joined(part.ids for part in every),
        labels=labels,
        class_names=class_names,
        column_names=[str(name) for name in features[0].columns] if features else None,
        traits=Traits.join([part.traits for part in every]),
        weights=source_records.join_weights(every, membership, settings.weight),
        validation=None if known.all() else ~known,
    )
    if features and not reading.is_dataset:
        examples = model_inputs.read_inputs(features, expected, examples_of)
        check_columns(examples, expected, membership)
    else:
        examples = examples_of(_joined_inputs(every, expected))
    test = source_records.standard_test(every) if reading.is_dataset else ~member if "test" in sides else None
    return Records(examples, membership, test)


def _joined_inputs(every: Sequence[Part], expected: Expected) -> Inputs:
    inputs = every[0].inputs
    for part in every:
        if part.inputs.form != inputs.form:
            raise InputError(f"{part.name} holds inputs of another kind or width than {every[0].name}.")
    if expected.images != inputs.has_pixels and (expected.images or expected.texts):
        raise InputError(f"The model takes {'images' if expected.images else 'texts'}, but got {inputs.kind}.")
    if inputs.width and expected.feature_count not in (None, inputs.width):
        takes = f"The model takes {expected.feature_count:,} features"
        raise InputError(f"{takes}, but {every[0].name} has {inputs.width:,}.")
    return inputs if len(every) == 1 else inputs.join([part.inputs for part in every])


def _checked(records: Records, reading: Reading, sides: Sides) -> Records:
    examples, membership, ids = records.examples, records.membership, records.examples.ids
    # A dataset's members may be listed apart from it, so its copies are left to the `Subject`, which has that list.
    if not reading.is_dataset:
        described, copies = examples.inputs.describe(ids), np.zeros(len(ids), dtype=bool)
        if membership and examples.validation is not None:
            membership, ids = _beside_validation(examples, described.digests, membership)
        if membership:
            member, others = membership.member, membership.known & ~membership.member
            copies = others & with_a_members_inputs(described.digests, member)
            copies |= examples.inputs.as_good_as_copies(member, others)
            membership, ids = set_aside(membership, copies, ids), _distinct_ids(ids, member, copies)
        examples, in_both = replace(examples, ids=ids), int(copies.sum())
        records = replace(records, examples=examples, membership=membership, in_both=in_both, described=described)
    if sum(map(len, sides.values())) > 1:  # Each part's own are distinct.
        columns.check_unique(ids, "The dataset")
    return records


def _beside_validation(examples: Examples, digests: list[bytes], given: Membership) -> tuple[Membership, Ids]:
    """A test record that is a validation record too, or is of such a record's person, is no non-member either."""
    steered, people = examples.validation, examples.traits.people
    assert steered is not None
    seen = with_a_members_inputs(digests, steered)
    seen |= False if people is None else with_a_members_inputs(people.tolist(), steered)
    if count := int((seen := seen & ~given.member).sum()):
        log.info("%s test records had a part in validation, so they don't count as non-members.", f"{count:,}")
    repeated = np.zeros_like(steered)
    if examples.ids.first_repeat():
        taken = {*compress(zip(examples.ids, digests, strict=True), ~steered)}
        repeated[steered] = [each in taken for each in compress(zip(examples.ids, digests, strict=True), steered)]
    return Membership(given.member, given.known & ~seen), examples.ids.with_prefix("validation/", repeated)


def _distinct_ids(ids: Ids, member: Flags, in_both: Flags) -> Ids:
    """A record that is in both files may have its id in both."""
    if not ids.first_repeat():
        return ids
    of_members = ids.take(np.flatnonzero(member))
    ids = ids.with_prefix("test/", in_both & (ids.rows_in(of_members) >= 0))
    if (shared := ~member & (ids.rows_in(of_members) >= 0)).any():
        raise InputError(
            f"The id '{ids[shared.argmax()]}' names both a training record and a different test record. If it names a "
            "person, give its column as `person`. As `id`, name a column whose values differ for every record, or none."
        )
    return ids
