"""A reference dataset, as the ingest stage leaves it in the store."""

import math
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.data.examples import Examples
from shadowgraph.data.membership.people_columns import PeopleColumns
from shadowgraph.data.membership.traits import Traits, numbered_people
from shadowgraph.data.tabular import columns
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.inputs import KINDS, Inputs
from shadowgraph.records import Flags, Membership, NoNonMembers, Rows
from shadowgraph.storage import parquet
from shadowgraph.storage.artifacts import Artifact

TABLE = "reference.parquet"
WEIGHT, VALIDATION = "sample_weight", "validation"
MAX_DECODED_BYTES = 16 * 2**30  # Training holds all the pixels in memory.
_LARGEST_BUNDLE = 0.02  # Of the records. A bundle goes whole to one side, so a larger one skews every split.


@dataclass(frozen=True)
class HashedExamples:
    examples: Examples
    hashes: NDArray[np.uint64]
    """Perceptual. Empty unless the records are images."""
    digests: pa.Array
    """Equal for identical inputs."""

    @property
    def distinct(self) -> Rows:
        """Numbers the distinct inputs from 0."""
        return np.array(pa.array(self.digests).dictionary_encode().indices, np.intp)

    @property
    def bundles(self) -> Rows:
        """Numbers, from 0, the sets of records that a split keeps together: one person's, and copies of one input."""
        if (people := self.examples.traits.people) is None:
            return self.distinct
        from scipy.sparse import coo_array, csgraph

        person, inputs = numbered_people(people)[1], self.distinct + len(people)
        links = coo_array((np.ones(len(person)), (person, inputs)), shape=(2 * len(person),) * 2)
        joined = np.unique(csgraph.connected_components(links, directed=False)[1][person], return_inverse=True)[1]
        # Where many people share an input, such as "thanks", chains of copies would leave little to split.
        is_chained = np.bincount(joined).max() > max(_LARGEST_BUNDLE * len(person), np.bincount(person).max())
        return person if is_chained else joined


@dataclass(frozen=True)
class Reference:
    """A handle that is cheap to send to a worker."""

    artifact: Artifact
    people_columns: PeopleColumns = field(default_factory=PeopleColumns)
    no_non_members: NoNonMembers | None = None
    trainable: Flags | None = field(default=None, compare=False)
    """The records that shadows may train on, unless those are all. The audit settles these two."""

    @property
    def people_in_both(self) -> str | None:
        """A column, not given as `person`, that shows people to have rows among both members and non-members."""
        return self.people_columns.repeated_in_training if self.no_non_members else self.people_columns.in_both_files

    @property
    def trainable_records(self) -> int:
        return self.records if self.trainable is None else int(self.trainable.sum())

    @property
    def records(self) -> int:
        return int(self.artifact.facts["records"])

    @property
    def unlabelled(self) -> int:
        """How many of the dataset's records were set aside for having no label."""
        return int(self.artifact.facts.get("unlabelled", 0))

    @property
    def in_both(self) -> int:
        """How many test records have the inputs of a training record, and so don't count as non-members."""
        return int(self.artifact.facts.get("in_both", 0))

    @property
    def task(self) -> str:
        return str(self.artifact.facts.get("task", "classification"))

    @property
    def column_names(self) -> list[str] | None:
        """The features' names as the user spelled them, where they are known."""
        names = self.artifact.facts.get("column_names")
        return None if names is None else list(names)

    @property
    def kind(self) -> str:
        return str(self.artifact.facts["kind"])

    @property
    def input_kind(self) -> type[Inputs]:
        return KINDS[self.kind]

    @property
    def has_images(self) -> bool:
        return self.input_kind.has_pixels

    @property
    def class_names(self) -> list[str]:
        return list(self.artifact.facts["class_names"])

    @property
    def content_digest(self) -> str:
        """Of the ids, labels and inputs. Re-encoding, reordering or moving the files leaves it alone."""
        return str(self.artifact.facts["content_digest"])

    @property
    def people_digest(self) -> str | None:
        """Of whose each record is, if that was given."""
        return self.artifact.facts.get("people")

    @property
    def weights_digest(self) -> str | None:
        """Of the records' sample weights, if they have any."""
        return self.artifact.facts.get("weights")

    @property
    def validation_digest(self) -> str | None:
        """Of which records are validation records, if any are."""
        return self.artifact.facts.get("validation")

    @property
    def weightless(self) -> int:
        """How many of the dataset's records were set aside for having a weight of 0."""
        return int(self.artifact.facts.get("weightless", 0))

    @property
    def form(self) -> object:
        """Equal for two datasets whose records one model can take."""
        facts = self.artifact.facts
        return self.input_kind.stored_form(tuple(facts["shape"]), self.column_names, facts["feature_names"])

    def shape(self, image_size: int | None = None) -> tuple[int, ...]:
        """One record's. For images, (height, width, channels): the most common size, unless one is given.

        For texts, the length of the longest.
        """
        shape = tuple(self.artifact.facts["shape"])
        if image_size and self.has_images:
            shape = (image_size, image_size, shape[2])
        if self.has_images and self.records * math.prod(shape) > MAX_DECODED_BYTES:
            raise InputError(
                f"{self.records:,} images of {shape[1]}x{shape[0]} are over the limit of {MAX_DECODED_BYTES >> 30} GiB "
                "of pixels. Set image_size to use smaller ones."
            )
        return shape

    def load(self) -> HashedExamples:
        table = parquet.from_bytes(self.artifact.read(TABLE), TABLE)
        inputs = self.input_kind.from_columns(table, tuple(self.artifact.facts["shape"]))
        hashes = table["phash"].to_numpy() if "phash" in table.column_names else np.zeros(0, np.uint64)
        ids, stored = Ids(table["id"]), table["label"]
        labels = parquet.column_matrix(stored) if pa.types.is_nested(stored.type) else stored.to_numpy()
        traits, weights = Traits.from_columns(table), table[WEIGHT].to_numpy() if self.weights_digest else None
        validation = table[VALIDATION].to_numpy() if self.validation_digest else None
        examples = Examples(ids, inputs, labels, self.class_names, self.column_names, traits, weights, validation)
        return HashedExamples(examples, hashes, table["digest"].combine_chunks())

    def digests(self) -> tuple[Ids, pa.Array]:
        """Each record's id, and the digest of its inputs."""
        table = parquet.from_bytes(self.artifact.read(TABLE), TABLE, ["id", "digest"])
        return Ids(table["id"]), table["digest"].combine_chunks()

    def standard_test(self) -> Flags | None:
        if not self.artifact.facts["has_test"]:
            return None
        return parquet.from_bytes(self.artifact.read(TABLE), TABLE, ["test"])["test"].to_numpy()

    def membership(self) -> Membership | None:
        """The dataset's own `member` column. Apart from `load`, so that training never sees it."""
        if not self.artifact.facts["has_membership"]:
            return None
        return columns.members(parquet.from_bytes(self.artifact.read(TABLE), TABLE, ["member"]), TABLE)
