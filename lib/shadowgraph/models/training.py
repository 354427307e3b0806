"""A recipe applied to a reference dataset: all that shadows, fitted models and the practice target have in common."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from shadowgraph.data.discretion import is_discreet, withhold_warnings
from shadowgraph.data.examples import Examples
from shadowgraph.data.references.reference import Reference
from shadowgraph.environment import usable_cores
from shadowgraph.errors import AuditError, InputError
from shadowgraph.models.jobs import State
from shadowgraph.models.kinds import kind_of
from shadowgraph.models.protocols import (
    Identity,
    Inherited,
    MayInherit,
    ModelKind,
    Predictor,
    Shortcut,
    Trainer,
    WeighsRecords,
)
from shadowgraph.models.remedies import Tunable
from shadowgraph.models.settings import RecipeOptions as RecipeOptions
from shadowgraph.models.settings import TrainingSettings as TrainingSettings
from shadowgraph.provenance import dependencies
from shadowgraph.provenance.dependencies import FILE, IN_KEY, Dependencies
from shadowgraph.provenance.file_reads import ABSENT, Read, Watch, digest_of_file
from shadowgraph.provenance.recipe_files import RecipeFiles
from shadowgraph.provenance.source import LiveRecipe, RecipeSource, find_recipe
from shadowgraph.storage.artifacts import Key

# Raise this when a change to the engine, or to a default of Recipe, changes what a recipe learns, beyond rounding.
ENGINE_VERSION = 1


@dataclass(frozen=True)
class TrainingSpec:
    """It can be sent to a worker, so it holds the recipe's source and not the loaded recipe."""

    reference: Reference
    source: RecipeSource | LiveRecipe
    settings: TrainingSettings
    payload: dict[str, Any]
    """Everything that affects a model, but for its split."""
    files: RecipeFiles
    depends_on: Dependencies
    """All that is known so far. For models that were stored without them, the payload leaves these out."""
    can_use_gpu: bool
    takes_weights: bool
    family: str | None
    trains_on_views: bool
    inherited: Inherited | None = None
    discreet: bool = field(default_factory=is_discreet)
    """Whether the run is summary-only. A worker's warnings reach the run's log, and may quote a record."""

    def trainer(self, examples: Examples, threads: int | None = None, cache: bool = True) -> Trainer:
        """`cache` keeps in the store what all the models share, such as the outputs of frozen layers."""
        identity = self._identity() if cache else None
        return self._load().trainer(self.reference, examples, threads or usable_cores(), identity)

    def predictor(self, weights: State) -> Predictor:
        """A model of this recipe that was trained elsewhere. Raises InputError unless `takes_weights`."""
        return self._load().predictor(self.reference, weights, self._identity())

    def tunable(self) -> Tunable:
        return self._load().tunable()

    def shortcuts(self, members: int) -> list[Shortcut]:
        return self._load().shortcuts(self.reference, members)

    def under(self, key: Key) -> Self:
        """With the dependencies of a key that `current_key` gave."""
        payload = {name: value for name, value in self.payload.items() if name != IN_KEY}
        if IN_KEY in key.payload:
            payload[IN_KEY] = key.payload[IN_KEY]
        return replace(self, payload=payload, depends_on=self.depends_on | payload.get(IN_KEY, {}))

    def for_workers(self) -> Self:
        strings = [*self.source.strings(), *map(str, self.settings.options.values())]
        return replace(self, files=self.files.packed(dependencies.file_names(self.depends_on), strings))

    def on_this_worker(self) -> Self:
        if self.discreet:
            withhold_warnings()
        files = self.files.unpacked()
        return replace(self, files=files, source=replace(self.source, folder=files.recipe_folder))

    def read_in_training(self, watch: Watch) -> Dependencies:
        """The files that the watch saw, and the spec did not know of. Raises if a known one was not as expected."""
        found = {}
        for read in _data_reads(watch, self.source):
            name = FILE + self.files.name(read.path)
            if self.depends_on.get(name, ABSENT) not in (ABSENT, read.digest):
                raise AuditError(
                    f"The recipe's file {read.path} is not as it was when the run began. Run again, with the same "
                    "file on every node, and leave it unchanged until the run ends."
                )
            if name not in self.depends_on and not read.is_new:
                found[name] = read.digest
        return found

    def _load(self) -> ModelKind:
        return load_recipe(self.source, self.settings)

    def _identity(self) -> Identity:
        found = {name: self.payload[name] for name in ("recipe", IN_KEY) if name in self.payload}
        return found | {"options": self.settings.options}


def specify_training(reference: Reference, settings: TrainingSettings, live: LiveRecipe | None = None) -> TrainingSpec:
    """Tries the recipe out, so that one that can't run costs no requests, and to see which files it reads."""
    source = live or find_recipe(settings.recipe)
    watch, files = Watch(source.modules()), RecipeFiles(source.folder, Path.cwd())
    with watch.active():
        kind = load_recipe(source, settings)
        if len(reference.class_names) == 1:
            raise InputError("The dataset has only one class, so there is nothing to train.")
        if (settings.views or 1) > 1 and not kind.takes_weights:
            raise InputError("Views need a torch recipe. Leave `views` out.")
        if settings.average_weights and not kind.takes_weights:
            raise InputError("Only a torch recipe's weights can be averaged. Leave `average_weights` out.")
        if reference.weights_digest and not (isinstance(kind, WeighsRecords) and kind.takes_sample_weights()):
            raise InputError(
                f"The records have weights, and the shadows' recipe ({settings.recipe}) can't take them. If the model "
                "was fitted with them, give as the recipe an estimator whose `fit` takes `sample_weight`."
            )
        kind.try_out(reference)
    paths = sorted({read.path for read in _data_reads(watch, source) if read.path.exists()})
    depends_on = {FILE + files.name(path): digest_of_file(path) for path in paths}
    depends_on |= dependencies.of_libraries(kind.libraries())
    payload = {
        "engine_version": ENGINE_VERSION,
        "dataset": reference.content_digest,
        "shape": list(reference.shape(settings.image_size)),
        "recipe": source.fingerprint(),
        "seed": settings.seed,
        **({"weights": reference.weights_digest} if reference.weights_digest else {}),
        **({"validation": reference.validation_digest} if reference.validation_digest else {}),
        **({"options": settings.options} if settings.options else {}),
        **({"changes": settings.changes} if settings.changes else {}),
        **({"views": [settings.views, settings.views_from]} if (settings.views or 1) > 1 else {}),
        **({IN_KEY: depends_on} if depends_on else {}),
        **kind.key_fields(),
    }
    abilities = kind.can_use_gpu, kind.takes_weights, kind.tunable().family, kind.usual_views(reference) > 1
    inherited = kind.inherited() if isinstance(kind, MayInherit) else None
    return TrainingSpec(reference, source, settings, payload, files, depends_on, *abilities, inherited)


def _data_reads(watch: Watch, source: RecipeSource | LiveRecipe) -> list[Read]:
    """Leaves out the Hugging Face hub's files at a commit that the code names, as the fingerprint covers them."""
    commits = {each for each in source.strings() if len(each) == 40}
    return [
        read
        for read in list(watch.reads)
        if not any(outer == "snapshots" and inner in commits for outer, inner in pairwise(read.path.parts))
    ]


def check_recipe(settings: TrainingSettings) -> None:
    """The checks that need no data."""
    load_recipe(find_recipe(settings.recipe), settings)


def load_recipe(source: RecipeSource | LiveRecipe, settings: TrainingSettings) -> ModelKind:
    return kind_of(source.load(settings.options), settings)
