"""A torch network as a recipe. The engine trains it, with its own loop or with the recipe's."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shadowgraph.data.examples import Examples
from shadowgraph.data.outputs.views import USUAL_VIEWS
from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.models.engine.engine import Engine
from shadowgraph.models.engine.hardware import best_device
from shadowgraph.models.engine.heads import CLASSES, HEADS, Head
from shadowgraph.models.engine.learner import Workload
from shadowgraph.models.engine.marks import marks_of
from shadowgraph.models.engine.probabilities import gives_probabilities
from shadowgraph.models.engine.state_dicts import with_weights
from shadowgraph.models.jobs import State
from shadowgraph.models.networks import frozen, recipe_changes
from shadowgraph.models.networks.shortcuts import shortcuts
from shadowgraph.models.networks.viewing import ViewingEngine
from shadowgraph.models.protocols import SAME_WEIGHTS, Identity, Inherited, Shortcut, Trainer
from shadowgraph.models.recipe import STANDARD, Recipe
from shadowgraph.models.remedies import Tunable
from shadowgraph.models.settings import TrainingSettings
from shadowgraph.provenance.source import BUILT_IN
from shadowgraph.records import Predictions
from shadowgraph.tasks import TASKS

if TYPE_CHECKING:  # It imports scikit-learn and pandas, which are slow, and which most recipes don't need.
    from shadowgraph.models.networks.preprocessing import Preprocessing

_RECORDS_MADE_UP = 4  # Only to take one step, which batch norm refuses on a single record.


@dataclass(frozen=True)
class _Network:
    """A recipe applied to one dataset."""

    recipe: Recipe
    head: Head
    reference: Reference
    settings: TrainingSettings
    identity: Identity | None
    device: torch.device | None = None

    def preprocessing(self) -> "Preprocessing | None":
        if self.recipe.preprocess is None and self.recipe.scale_labels is None:
            return None
        from shadowgraph.models.networks.preprocessing import Preprocessing

        return Preprocessing.of(self.recipe, self.reference.kind)

    def rows(self, examples: Examples) -> Any:
        """What its `preprocess` gets, or without one, its model."""
        recipe, shape = self.recipe, self.reference.shape(self.settings.image_size)
        if recipe.preprocess is not None:
            from shadowgraph.models.networks.preprocessing import rows_to_transform

            return rows_to_transform(examples, shape)
        data = examples.inputs.for_a_network((recipe.characters,) if recipe.characters else shape)
        if data is None:
            raise InputError(
                f"Recipe {self.settings.recipe} is a network, and these records are not plain numbers. Give it the "
                "model's own preprocessing, as in Recipe(build, preprocess=ColumnTransformer(...))."
            )
        if not recipe.frozen:
            return data
        if data.dtype != np.uint8:  # Canaries, which no pixels could hold.
            data = 255 * data.transpose(0, 2, 3, 1)
        layers = frozen.build_frozen(recipe, data.shape[1:])
        if self.identity:
            return frozen.cached_features(self.reference.artifact.store, layers, data, self.identity)
        return frozen.features_of(layers, data, self.device or best_device())

    def engine(self, data: NDArray[Any], labels: NDArray[Any]) -> ViewingEngine:
        settings, outputs = self.settings, self.head.outputs(len(self.reference.class_names))
        how = settings.model_dump(include={"stop_after_epochs", "average_weights", "precision"})
        return ViewingEngine(
            Engine(self.recipe, data, labels, outputs, head=self.head, device=self.device, **how), settings
        )


@dataclass(frozen=True)
class NetworkPredictor:
    network: _Network
    weights: State
    preprocessing: "Preprocessing | None"

    def predict(self, examples: Examples) -> Predictions:
        rows, steps = self.network.rows(examples), self.preprocessing
        data, labels = (steps.inputs(rows), steps.labels(examples.labels)) if steps else (rows, examples.labels)
        viewing = self.network.engine(data, labels)
        outputs_NC, kind = viewing.engine.predict(self.weights), self.network.head.kind
        outputs = steps.unscaled(outputs_NC) if steps else outputs_NC
        return Predictions(examples.ids, examples.labels, outputs, kind, viewing.views(self.weights))


class NetworkKind:
    title: ClassVar[str] = "a Recipe"
    can_use_gpu: ClassVar[bool] = True
    takes_weights: ClassVar[bool] = True

    @staticmethod
    def accepts(recipe: object) -> bool:
        return isinstance(recipe, Recipe)

    def __init__(self, recipe: Recipe, settings: TrainingSettings) -> None:
        self._written = replace(recipe, epochs=settings.epochs or recipe.epochs)
        self._recipe = recipe_changes.changed(self._written, settings.changes)
        self._settings = settings
        self._gives_probabilities = False  # `try_out` finds out.
        self._starts_alike = False  # And this.
        stop, epochs = settings.stop_after_epochs, self._recipe.epochs
        if stop and stop > epochs:
            raise InputError(f"stop_after_epochs is {stop}, but there are only {epochs}.")
        if settings.average_weights and self._recipe.train:
            raise InputError("This recipe has its own training loop, so the engine can't average its weights.")

    def key_fields(self) -> dict[str, Any]:
        return {
            "batch_size": self._recipe.batch_size,
            "epochs": self._recipe.epochs,
            "epochs_trained": self._settings.stop_after_epochs or self._recipe.epochs,
            "precision": self._settings.precision,
            **({"average_weights": True} if self._settings.average_weights else {}),
            **({"outputs": "probabilities"} if self._gives_probabilities else {}),
        }

    def tunable(self) -> Tunable:
        return recipe_changes.tunable(self._recipe)

    def libraries(self) -> set[str]:
        # The recipe spells out the model, so another release of torch changes only its rounding.
        transforms = self._recipe.preprocess is not None or self._recipe.scale_labels is not None
        return {*["opacus"] * ("dp_epsilon" in self._settings.changes), *["sklearn"] * transforms}

    def try_out(self, reference: Reference) -> None:
        network = replace(self._network(reference, None), device=torch.device("cpu"))
        if (self._settings.views or 1) > 1 and (obstacle := self._obstacle_to_views(reference)):
            raise InputError(f"{obstacle} Leave `views` out.")
        steps, shape = network.preprocessing(), reference.shape(self._settings.image_size)
        if steps is None and (inputs := reference.input_kind.made_up(_RECORDS_MADE_UP, shape)) is not None:
            labels = network.head.made_up_labels(len(inputs), network.head.outputs(len(reference.class_names)))
            examples = Examples(Ids([""] * len(inputs)), inputs, labels, reference.class_names)
        else:  # Only real records show which columns a transformer makes.
            examples = reference.load().examples
        rows, labels = network.rows(examples), examples.labels
        if steps:
            steps, rows = steps.fitted(rows, labels)
            labels = steps.labels(labels)
        work = network.engine(rows, labels).engine.work
        self._gives_probabilities = work.gives_probabilities
        self._starts_alike = bool(_first_marks(work, shape, 1) & _first_marks(work, shape, 2))

    def inherited(self) -> Inherited | None:
        if self._starts_alike and self._settings.recipe in BUILT_IN:
            return Inherited("the recipe's pretrained layers", is_a_named_base=True)
        for step in (self._recipe.preprocess, self._recipe.scale_labels):
            if step not in (None, STANDARD):
                from shadowgraph.models.fitted_parts import fitted_part  # It imports scikit-learn, which is slow.

                if part := fitted_part(step):
                    return Inherited(part)
        return SAME_WEIGHTS if self._starts_alike else None

    def _obstacle_to_views(self, reference: Reference) -> str | None:
        if self._recipe.frozen:
            return "A recipe with frozen layers keeps their outputs for only one view of each record."
        if not self._head(reference).takes_views:
            return "Views are for a model that gives one class."
        if self._settings.views_from == "recipe":
            return None if self._recipe.augment else f"Recipe {self._settings.recipe} has no `augment` to make views."
        has_pixels = reference.input_kind.has_pixels
        return None if has_pixels else 'Flips and shifts are for images, unless views_from = "recipe".'

    def usual_views(self, reference: Reference) -> int:
        """A model that trained on several views of a record shows it best on several."""
        return USUAL_VIEWS if self._recipe.augment and not self._obstacle_to_views(reference) else 1

    def shortcuts(self, reference: Reference, members: int) -> list[Shortcut]:
        height, width = reference.shape(self._settings.image_size)[:2] if reference.input_kind.has_pixels else (0, 0)
        return shortcuts(self._recipe, self._settings, members, height if height == width > 0 else None)

    def trainer(self, reference: Reference, examples: Examples, threads: int, identity: Identity | None) -> Trainer:
        """torch's threads belong to the whole process, so `dedicate_process` sets them."""
        network = self._network(reference, identity)
        if (steps := network.preprocessing()) is None:
            return network.engine(network.rows(examples), examples.labels)
        from shadowgraph.models.networks.preprocessing import PreprocessingTrainer

        return PreprocessingTrainer(network.engine, steps, network.rows(examples), examples.labels)

    def predictor(self, reference: Reference, weights: State, identity: Identity | None) -> NetworkPredictor:
        network = self._network(reference, identity)
        steps = network.preprocessing()
        return NetworkPredictor(network, weights, steps and steps.of_the_target(reference, network.rows))

    def image_network(self, shape_HWC: tuple[int, ...], classes: int, weights: State) -> nn.Module:
        height, width, channels = shape_HWC
        first = frozen.build_frozen(self._recipe, shape_HWC) if self._recipe.frozen else nn.Identity()
        blank = first(torch.zeros(1, channels, height, width))
        model = with_weights(partial(self._recipe.build, tuple(blank.shape[1:])), CLASSES.widths(classes), weights)
        last = _LogitForEachClass(gives_probabilities(model, blank))
        return nn.Sequential(first, model, last).eval().requires_grad_(False)

    def _head(self, reference: Reference) -> Head:
        if (loss := TASKS[reference.task].network_loss) is None:
            raise InputError(f"Recipe {self._settings.recipe} is a Recipe, which can't train for {reference.task}.")
        return HEADS[loss]

    def _network(self, reference: Reference, identity: Identity | None) -> _Network:
        name, head, kind = self._settings.recipe, self._head(reference), reference.input_kind
        recipe = recipe_changes.changed(self._written, self._settings.changes, head)
        if (recipe.characters and not kind.holds_text) or (recipe.frozen and not kind.has_pixels):
            needs = "texts" if recipe.characters else "images"
            raise InputError(f"Recipe {name} is for {needs}, and the dataset holds {reference.kind}.")
        if recipe.preprocess is not None and kind.has_pixels:
            raise InputError(f"Recipe {name} has `preprocess`, which is not for images. Put that step in the model.")
        if recipe.scale_labels is not None and not head.is_on_a_scale:
            raise InputError(f"Recipe {name} has `scale_labels`, so the task must be regression.")
        if name in BUILT_IN:  # Their code is in their shadows' keys, so it can't say this itself.
            encodes = kind.needs_encoding or (head.is_on_a_scale and not (kind.has_pixels or kind.holds_text))
            preprocess, scale_labels = (STANDARD if each else None for each in (encodes, head.is_on_a_scale))
            recipe = replace(recipe, preprocess=preprocess, scale_labels=scale_labels)
        return _Network(recipe, head, reference, self._settings, identity)


def _first_marks(work: Workload, shape: tuple[int, ...], seed: int) -> set[str]:
    """Of a model that has not trained, with its frozen layers. `shape` is a record's, with any channels last."""
    with torch.random.fork_rng(devices=[]):
        marks = marks_of(work.build(seed))
        return marks | marks_of(work.recipe.frozen((shape[2], *shape[:2]))) if work.recipe.frozen else marks


class _LogitForEachClass(nn.Module):
    def __init__(self, of_probabilities: bool) -> None:
        super().__init__()
        self.of_probabilities = of_probabilities

    def forward(self, outputs: Tensor) -> Tensor:
        return CLASSES.read(outputs, self.of_probabilities)
