"""A function that trains and a function that gives losses, as a recipe. Any model that has a loss fits it."""

import inspect
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NoReturn

import numpy as np
from threadpoolctl import threadpool_limits

from shadowgraph.data.examples import Examples
from shadowgraph.data.features.expected import Expected
from shadowgraph.data.outputs.predictions import as_matrix, finite_numbers
from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.models.jobs import Checkpoints, Job, State, Trained
from shadowgraph.models.protocols import Identity, Shortcut
from shadowgraph.models.remedies import Tunable
from shadowgraph.models.settings import TrainingSettings
from shadowgraph.models.trained.model import Contents
from shadowgraph.records import Floats, Predictions, Rows
from shadowgraph.tasks import TASKS
from shadowgraph.tasks.losses import Losses

ANY_OTHER = "To audit any other model by its losses, give a shadowgraph.LossRecipe as the recipe."


@dataclass(frozen=True)
class LossRecipe:
    """How to train and ask any model that has a loss for each record.

    Both functions get records as a DataFrame if they came from a table, and otherwise as an array.

    Args:
        train: Takes some records and a seed, and returns a model that was trained on those records alone.
        loss: Takes a model and some records, and returns a number for each that is lower where the model fits it
            better. The target is asked by it too.
    """

    train: Callable[[Any, int], Any]
    loss: Callable[[Any, Any], Any]


@dataclass(frozen=True)
class ModelWithLoss:
    """A target that only the recipe's function can ask."""

    model: Any
    recipe: LossRecipe
    task: str = Losses.name
    expected: Expected = field(default_factory=Expected)

    def predict(self, examples: Examples) -> Predictions:
        losses_N1 = _losses(self.recipe, self.model, examples, examples.inputs.usual_shape())
        return Predictions(examples.ids, examples.labels, losses_N1, "quantities")

    def contents(self) -> Contents | None:
        is_a_function = inspect.isroutine(self.model)
        return None if is_a_function else Contents(self.model, is_network=hasattr(self.model, "state_dict"))

    def own_recipe(self) -> None:
        return None


@dataclass(frozen=True)
class LossTrainer:
    recipe: LossRecipe
    examples: Examples
    shape: tuple[int, ...]
    threads: int

    at_once = 1
    description = "CPU with the recipe's functions"

    def train(self, jobs: Sequence[Job], kept: Checkpoints | None = None) -> Iterator[Trained]:
        for job in jobs:
            started, rows = time.monotonic(), np.flatnonzero(job.members)
            rows = np.random.default_rng(job.seed).permutation(rows) if job.shuffled else rows
            with threadpool_limits(self.threads):
                # Some libraries take a seed of only 31 bits.
                model = self.recipe.train(_records(self.examples, rows, self.shape), job.seed % 2**31)
                losses_N1 = _losses(self.recipe, model, self.examples, self.shape)
            yield Trained(job, losses_N1, {}, time.monotonic() - started, "quantities")

    def estimate_seconds(self, members: int, records: int) -> None:
        """Nothing is known of how its cost grows."""


class LossKind:
    title: ClassVar[str] = "a shadowgraph.LossRecipe"
    can_use_gpu: ClassVar[bool] = False
    takes_weights: ClassVar[bool] = False

    @staticmethod
    def accepts(recipe: object) -> bool:
        return isinstance(recipe, LossRecipe)

    def __init__(self, recipe: LossRecipe, settings: TrainingSettings) -> None:
        if settings.epochs or settings.stop_after_epochs or settings.changes:
            raise InputError("A LossRecipe has no epochs or settings to change. Give its function `options` instead.")
        self._recipe, self._settings = recipe, settings

    def key_fields(self) -> dict[str, Any]:
        return {}

    def tunable(self) -> Tunable:
        return Tunable(None, {})

    def libraries(self) -> set[str]:
        """Those that the two functions name, directly or through the other functions of their own module."""
        found, waiting = set(), [self._recipe.train, self._recipe.loss]
        for function in waiting:
            named = inspect.getclosurevars(function).globals.values() if inspect.isfunction(function) else [function]
            for each in named:
                module = each.__name__ if inspect.ismodule(each) else getattr(each, "__module__", None) or ""
                found.add(module.partition(".")[0])
                if inspect.isfunction(each) and module == function.__module__ and each not in waiting:
                    waiting.append(each)
        return found - {"shadowgraph"}

    def try_out(self, reference: Reference) -> None:
        """Many sound models refuse a handful of records, so the first real fit is the trial."""
        if TASKS[reference.task].labels.column_count != 0 or TASKS[reference.task].labels.of_passages:
            raise InputError(f"Recipe {self._settings.recipe} gives losses, so the task must be {Losses.name}.")

    def usual_views(self, reference: Reference) -> int:
        return 1

    def shortcuts(self, reference: Reference, members: int) -> list[Shortcut]:
        return []

    def trainer(self, reference: Reference, examples: Examples, threads: int, identity: Identity | None) -> LossTrainer:
        examples = replace(examples, column_names=reference.column_names)
        return LossTrainer(self._recipe, examples, reference.shape(self._settings.image_size), threads)

    def predictor(self, reference: Reference, weights: State, identity: Identity | None) -> NoReturn:
        raise InputError(
            "Weights need a torch recipe. With a LossRecipe, give the whole model, or its table of losses."
        )

    def image_network(self, shape_HWC: tuple[int, ...], classes: int, weights: State) -> NoReturn:
        raise InputError("This needs gradients, which a LossRecipe does not give.")


def _records(examples: Examples, rows: Rows, shape: tuple[int, ...]) -> Any:
    """A copy, as the user's functions may work in place."""
    import pandas as pd  # It is slow to import.

    records, names = examples.inputs.take(rows).as_array(shape), examples.column_names
    return pd.DataFrame(records, columns=names) if names and examples.inputs.width == len(names) else records


def _losses(recipe: LossRecipe, model: Any, examples: Examples, shape: tuple[int, ...]) -> Floats:
    given = recipe.loss(model, _records(examples, np.arange(len(examples)), shape))
    return finite_numbers(as_matrix(given, len(examples)), "loss", examples.ids, "The recipe's `loss`")[:, None]
