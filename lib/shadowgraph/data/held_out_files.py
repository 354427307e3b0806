"""A reference made of the records that a model trained on, and of others that were held out."""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shadowgraph.data import keeping, parts
from shadowgraph.data.columns import check_unique
from shadowgraph.data.copies import set_aside, with_a_members_inputs
from shadowgraph.data.examples import Examples
from shadowgraph.data.expected import Expected
from shadowgraph.data.label_kinds import KnownClasses, LabelKind, kind_named
from shadowgraph.data.lost_columns import check_columns
from shadowgraph.data.model_inputs import read_inputs
from shadowgraph.data.parts import Part
from shadowgraph.data.passage_files import read_passages
from shadowgraph.data.reference import Reference
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.data.sides import Given, Side, read_sides
from shadowgraph.data.traits import Traits
from shadowgraph.errors import InputError
from shadowgraph.inputs import Inputs, Passages
from shadowgraph.inputs.near_copies import near_copies
from shadowgraph.records import Flags, Membership
from shadowgraph.storage import artifacts
from shadowgraph.storage.artifacts import Key
from shadowgraph.storage.store import Store


def ingest_members_and_others(
    store: Store,
    train: Given,
    test: Given | None,
    settings: ReferenceSettings,
    expected: Expected,
    scratch: Store | None = None,
    label_kind: LabelKind | None = None,
) -> Reference:
    """Without `test`, `train` is a whole dataset, and may have a `member` column.

    With a `scratch` store, `store` is only read.
    """
    kind = label_kind or kind_named(settings.task)
    sides = (
        read_passages(train, test, settings) if kind.of_passages else read_sides(train, test, settings, expected, kind)
    )
    every = [part for side in sides for part in side.parts]
    membership = _membership(sides)
    ids = [id_ for part in every for id_ in part.ids]
    member = membership.member if membership else np.zeros(len(ids), dtype=bool)
    labels, class_names = kind.join(every, KnownClasses(settings.classes, expected.classes, member))

    features = [sheet for side in sides for sheet in side.features]
    column_names = [str(name) for name in features[0].columns] if features else None

    traits = Traits.join([part.traits for part in every])
    weights = parts.join_weights(every, membership, settings.weight)

    def examples_of(inputs: Inputs) -> Examples:
        return Examples(ids, inputs, labels, class_names, column_names, traits, weights)

    examples = read_inputs(features, expected, examples_of) if features else examples_of(_joined(every, expected))
    if features:
        check_columns(examples, expected, membership)
    described = examples.inputs.describe(ids)
    in_both = np.zeros(len(ids), dtype=bool)
    if membership:
        in_both = _copies_of_members(examples.inputs, described.digests, membership)
        membership = set_aside(membership, in_both, ids)
    examples = replace(examples, ids=_distinct_ids(ids, member, in_both))

    sides_digest = membership and artifacts.digest(membership.member.tobytes() + membership.known.tobytes())
    content = [keeping.content_digest(examples, described), described.shape, sides_digest, class_names, column_names]
    content += [traits.digest] if traits else []
    content += [] if weights is None else [artifacts.digest(weights.tobytes())]
    key = Key("datasets", {"content": artifacts.digest(json.dumps(content).encode()), "sample": settings.sample})
    if artifact := artifacts.find(store, key.folder, withdraw=scratch is None):
        reference = Reference(artifact)
    else:
        reference = keeping.keep(
            scratch or store,
            key,
            examples,
            membership,
            feature_names=column_names and [name.strip().lower() for name in column_names],
            test=None if test is None else ~member,
            sample=settings.sample,
            in_both=int(in_both.sum()),
            described=described,
            label_kind=kind,
        )
    keeping.announce(reference, kind, reused=artifact is not None)
    return reference


def _membership(sides: Sequence[Side]) -> Membership | None:
    if len(sides) == 1:
        return parts.join_membership(sides[0].parts)
    members, others = (sum(len(part.ids) for part in side.parts) for side in sides)
    return Membership(np.arange(members + others) < members, np.ones(members + others, dtype=bool))


def _joined(every: Sequence[Part], expected: Expected) -> Inputs:
    for part in every:
        if part.form != every[0].form:
            raise InputError(f"{part.name} holds inputs of another kind or width than {every[0].name}.")
    inputs = every[0].inputs.join([part.inputs for part in every])
    if expected.images != (inputs.kind == "images") and (expected.images or expected.texts):
        raise InputError(f"The model takes {'images' if expected.images else 'texts'}, but got {inputs.kind}.")
    width = int(np.prod(inputs[0].shape)) if inputs.kind in ("numbers", "sparse") else None
    if width and expected.feature_count not in (None, width):
        raise InputError(f"The model takes {expected.feature_count:,} features, but {every[0].name} has {width:,}.")
    return inputs


def _copies_of_members(inputs: Inputs, digests: list[bytes], membership: Membership) -> Flags:
    others = membership.known & ~membership.member
    copies: Flags = others & with_a_members_inputs(digests, membership.member)
    if isinstance(inputs, Passages):
        copies |= near_copies(inputs.words(), membership.member, others)
    return copies


def _distinct_ids(ids: list[str], member: Flags, in_both: Flags) -> list[str]:
    """A record that is in both files may have its id in both."""
    of_members = {id_ for id_, each in zip(ids, member, strict=True) if each}
    ids = [f"test/{id_}" if copy and id_ in of_members else id_ for id_, copy in zip(ids, in_both, strict=True)]
    if shared := next((id_ for id_, each in zip(ids, member, strict=True) if not each and id_ in of_members), None):
        raise InputError(
            f"The id '{shared}' names both a training record and a different test record. If it names a person, "
            "give its column as `person`. As `id`, name a column whose values differ for every record, or none."
        )
    check_unique(ids, "The dataset")
    return ids
