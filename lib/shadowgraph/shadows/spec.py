"""From the settings to a checked spec for the shadows."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from shadowgraph.attacks.sums import number_to_keep
from shadowgraph.data.examples import Examples
from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.models.jobs import FileAttack, Job
from shadowgraph.models.training import TrainingSpec, specify_training
from shadowgraph.provenance.dependencies import current_key
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.records import POOL_PREFIX, Rows
from shadowgraph.shadows import splits
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.storage.artifacts import Key, digest
from shadowgraph.storage.store import Store
from shadowgraph.tasks import TASKS

# With a fifth of them left out, 80 non-members lie over a threshold at 1%, which fixes its rate to about a tenth.
_ROWS_TO_CALIBRATE_ON, _FEWEST_FILES = 40_000, 4


@dataclass(frozen=True)
class ShadowSpec:
    training: TrainingSpec
    settings: ShadowSettings
    pool: Reference | None = None
    file_attack: FileAttack | None = field(default=None, kw_only=True)
    is_brief: bool = field(default=False, kw_only=True)
    """Whether `quick` shortened its recipe."""

    def __post_init__(self) -> None:
        if self.pool and self.pool.form != self.training.reference.form:
            raise InputError("The pool must hold what the reference does: images, or the same columns in one order.")

    def key(self, shadow: int) -> Key:
        payload = {**self.training.payload, "shadow": shadow}
        if not self.settings.paired:
            payload |= {"fraction": self.settings.fraction, "pool": self.pool and self.pool.content_digest}
        if self.pool and self.pool.weights_digest:
            payload["pool_weights"] = self.pool.weights_digest
        if self.settings.folds:
            payload["folds"] = self.settings.folds
        if people := (self.pool or self.training.reference).people_digest:
            payload["people"] = people
        if (trainable := self.training.reference.trainable) is not None:
            payload["trainable"] = digest(trainable.tobytes())
        if attack := self._attack_on(shadow):
            payload["file_attack"] = asdict(attack)
        return Key("shadows", payload)

    def _attack_on(self, shadow: int) -> FileAttack | None:
        """Only the first few have their file attacked. The others are the same whatever is released."""
        records = (self.pool or self.training.reference).records
        needed = min(max(2 * round(_ROWS_TO_CALIBRATE_ON / records / 2), _FEWEST_FILES), number_to_keep(records))
        if self.file_attack is None or shadow >= needed:
            return None
        return replace(self.file_attack, tries_poorer_lists=self.file_attack.tries_poorer_lists and shadow == 0)

    def changed(self, store: Store, **update: Any) -> "ShadowSpec":
        """The same recipe, on the reference, under other settings."""
        return ShadowSpec(self.training, self.settings).trained_otherwise(store, update | {"pool": None})

    def trained_otherwise(self, store: Store, update: dict[str, Any], read_only: bool = False) -> "ShadowSpec":
        """The same records and recipe, under other settings."""
        source, settings = self.training.source, self.settings.model_copy(update=update)
        live = source if isinstance(source, LiveRecipe) else None
        training = specify_training(self.training.reference, settings, live)
        settled = _settled(store, ShadowSpec(training, settings, self.pool), read_only)
        return replace(settled, file_attack=self.file_attack)

    def records(self) -> tuple[Examples, Rows]:
        """Every record to predict, and the bundles of the first ones, which are those to train on."""
        candidates = self.training.reference.load()
        if self.pool is None:
            return candidates.examples, candidates.bundles
        pool = self.pool.load()
        allowed = np.flatnonzero(pc.invert(pc.is_in(pool.digests, candidates.digests)))
        if len(allowed) < 2:
            raise InputError("The pool has no records of its own: they are all in the reference too.")
        ours, theirs = pool.examples.take(allowed), candidates.examples
        ids = Ids.joined([ours.ids.with_prefix(POOL_PREFIX), theirs.ids])
        inputs, labels = ours.inputs.join([ours.inputs, theirs.inputs]), np.r_[ours.labels, theirs.labels]
        _, bundles = np.unique(pool.bundles[allowed], return_inverse=True)
        weights = None if ours.weights is None else np.r_[ours.weights, np.ones(len(theirs))]  # No job takes theirs.
        return Examples(ids, inputs, labels, theirs.class_names, weights=weights), bundles

    def job(self, shadow: int, bundles: Rows, records: int) -> Job:
        seed, members = self.settings.seed, np.zeros(records, dtype=bool)
        rows, trainable = np.arange(len(bundles)), self.training.reference.trainable
        if trainable is not None:
            rows = np.flatnonzero(trainable)
            bundles = np.unique(bundles[rows], return_inverse=True)[1]
        if self.settings.paired:
            members[rows] = splits.shadow_members(bundles, seed, shadow)
        elif folds := self.settings.folds:
            members[rows] = splits.fold_members(bundles, seed, shadow, folds, self.settings.left_out)
        else:
            members[rows] = splits.independent_members(bundles, seed, shadow, self.settings.fraction)
        return Job(shadow_name(shadow), members, splits.shadow_seed(seed, shadow), file_attack=self._attack_on(shadow))


def shadow_name(shadow: int) -> str:
    return f"shadow-{shadow:03d}" if shadow >= 0 else f"replica-{-shadow}"


def specify_shadows(
    store: Store,
    reference: Reference,
    settings: ShadowSettings,
    reading: ReferenceSettings | None,
    live: LiveRecipe | None = None,
    scratch: Store | None = None,
) -> ShadowSpec:
    pool = None
    if settings.pool and reading:  # The pool is read as the reference was, and takes its classes.
        changes: dict[str, object] = {"dataset": settings.pool, "classes": reference.class_names, "groups": []}
        changes |= {"task": reference.task, "all_members": False} | dict.fromkeys(
            ["sample", "non_members", "validation"]
        )
        changes |= {f"{side}_labels": None for side in reading.label_files}
        pool = ingest(store, reading.model_copy(update=changes), scratch, label_kind=TASKS[reference.task].labels)
    return _settled(store, ShadowSpec(specify_training(reference, settings, live), settings, pool), scratch is not None)


def _settled(store: Store, spec: ShadowSpec, read_only: bool) -> ShadowSpec:
    # The first shadow's key stands for them all.
    key = current_key(store, spec.key(0), spec.training.files, read_only=read_only)
    return replace(spec, training=spec.training.under(key).for_workers())
