"""The fine-tuning of a pretrained transformer as a recipe."""

import copy
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NoReturn

import numpy as np
import torch
from torch.nn import functional

from shadowgraph.data.examples import Examples
from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.models.engine.hardware import best_device, describe
from shadowgraph.models.hugging_face import loop
from shadowgraph.models.hugging_face.folders import ModelFolder
from shadowgraph.models.hugging_face.hyperparameters import Hyperparameters
from shadowgraph.models.hugging_face.library import load_classifier, load_config, loading, transformers
from shadowgraph.models.hugging_face.preprocessing import Preprocessor, ask
from shadowgraph.models.jobs import Checkpoints, Job, Precision, State, Trained
from shadowgraph.models.protocols import Identity, Inherited, Shortcut
from shadowgraph.models.remedies import Tunable
from shadowgraph.models.settings import TrainingSettings
from shadowgraph.progress import log
from shadowgraph.records import Predictions, Rows
from shadowgraph.storage.artifacts import digest

# Raise this when a change to the loop changes what it learns, beyond rounding.
_LOOP_VERSION = 1
_STEPS_IN_A_TRIAL, _RECORDS_IN_A_TRIAL = 3, 64
_NO_PART_IN_LEARNING = ("id2label", "label2id", "_name_or_path", "transformers_version", "dtype", "problem_type")


@dataclass(frozen=True)
class FineTuning:
    base: ModelFolder
    config: Any
    """The classifier's, with its number of outputs and its dropout."""
    preprocessor: Preprocessor
    hyperparameters: Hyperparameters
    frozen: frozenset[str] = frozenset()
    """The names of the base's weights that don't train."""
    freezes_whole_base: bool = False

    def identity(self) -> dict[str, str]:
        """With the kind's `key_fields`, all that decides what it learns."""
        config = {name: value for name, value in self.config.to_dict().items() if name not in _NO_PART_IN_LEARNING}
        network = json.dumps([config, self.config.num_labels, sorted(self.frozen)], sort_keys=True, default=str)
        return {
            "fine_tuning": str(_LOOP_VERSION),
            "base": self.base.digest,
            "network": digest(network.encode()),
            "preprocessor": self.preprocessor.digest,
        }

    def untrained(self) -> tuple[Any, set[str]]:
        """The base with the classifier's head, and the names of the weights that are random."""
        config, own = copy.deepcopy(self.config), load_config(self.base)
        if gained_tokens := getattr(own, "vocab_size", None) != getattr(config, "vocab_size", None):
            config.vocab_size = own.vocab_size
        network, random = load_classifier(self.base, config, self.preprocessor.takes)
        if gained_tokens:
            with loading(self.base):
                network.resize_token_embeddings(self.config.vocab_size)
        return network, random


class Tuner(ABC):
    """What the trainers of a classifier and of a language model have in common."""

    at_once = 1

    def __init__(self, recipe: Any, examples: Examples, precision: Precision) -> None:
        self._recipe, self._examples = replace(recipe, base=recipe.base.on_this_node()), examples
        self._device, self._precision = best_device(), precision
        self.description = f"{describe(self._device)} with transformers"

    def train(self, jobs: Sequence[Job], kept: Checkpoints | None = None) -> Iterator[Trained]:
        for job in jobs:
            started = time.monotonic()
            with torch.random.fork_rng([self._device] if self._device.type == "cuda" else []):
                torch.manual_seed(job.seed)
                network = self._new_network()
                loop.fit(network, self._recipe.hyperparameters, *self._batching(network, np.flatnonzero(job.members)))
            model = self._ask(network, self._examples)
            if not np.isfinite(model.outputs_NC).all():
                raise InputError(f"The fine-tuning of {job.name} diverged. Give a lower --option learning_rate.")
            yield Trained(job, model.outputs_NC, {}, time.monotonic() - started, model.kind, model.detail)

    def estimate_seconds(self, members: int, records: int) -> float:
        every, network, chosen = np.arange(len(self._examples)), self._new_network(), self._recipe.hyperparameters
        (rows, losses), few = self._batching(network, every), self._examples.take(every[:_RECORDS_IN_A_TRIAL])
        started, steps = time.monotonic(), loop.steps_taken(chosen, max(round(members * len(rows) / len(every)), 1))
        loop.fit(network, chosen, rows, losses, _STEPS_IN_A_TRIAL)
        fitted = time.monotonic()
        self._ask(network, few)
        return (time.monotonic() - fitted) * records / len(few) + (fitted - started) * steps / _STEPS_IN_A_TRIAL

    @abstractmethod
    def _new_network(self) -> Any: ...

    @abstractmethod
    def _batching(self, network: Any, members: Rows) -> tuple[Rows, loop.Losses]:
        """The rows that its batches are drawn from, and their losses."""

    @abstractmethod
    def _ask(self, network: Any, examples: Examples) -> Predictions: ...


class FineTuner(Tuner):
    _recipe: FineTuning

    def _batching(self, network: Any, members: Rows) -> tuple[Rows, loop.Losses]:
        return members, partial(self._losses, network)

    def _ask(self, network: Any, examples: Examples) -> Predictions:
        return Predictions(examples.ids, examples.labels, *ask(network, self._recipe.preprocessor, examples))

    def _new_network(self) -> Any:
        network, random = self._recipe.untrained()
        for name, weight in network.named_parameters():
            in_the_base = name.startswith(f"{network.base_model_prefix}.") and name not in random
            if name in self._recipe.frozen or (in_the_base and self._recipe.hyperparameters.head_only):
                weight.requires_grad_(False)
        return network.to(self._device)

    def _losses(self, network: Any, rows: Rows, step: Rows) -> Iterator[torch.Tensor]:
        preprocessor, examples = self._recipe.preprocessor, self._examples
        encoded = preprocessor.encode([examples.inputs[row] for row in rows])
        for taken in loop.passes(np.array([len(each.get("input_ids", ())) for each in encoded]), self._device):
            inputs = preprocessor.collate([encoded[place] for place in taken], self._device)
            labels = torch.as_tensor(examples.labels[rows[taken]], device=self._device)
            yield self._summed_loss(network, inputs, labels) / len(step)

    def _summed_loss(self, network: Any, inputs: dict[str, torch.Tensor], labels: torch.Tensor) -> torch.Tensor:
        with loop.autocast(self._device, self._precision):
            outputs_NC = network(**inputs).logits.float()
        if outputs_NC.shape[1] == 1:
            loss = functional.binary_cross_entropy_with_logits if self._examples.class_names else functional.mse_loss
            return loss(outputs_NC[:, 0], labels.float(), reduction="sum")
        known = labels < outputs_NC.shape[1]  # The records may have classes that the target had no output for.
        smoothing = self._recipe.hyperparameters.label_smoothing_factor
        return functional.cross_entropy(outputs_NC[known], labels[known], reduction="sum", label_smoothing=smoothing)


class PretrainedKind:
    """What the kinds that fine-tune a base have in common."""

    can_use_gpu: ClassVar[bool] = True
    takes_weights: ClassVar[bool] = False
    tuner: ClassVar[type[Tuner]]
    _recipe: Any
    _precision: Precision

    @staticmethod
    def options_and_epochs(settings: TrainingSettings) -> tuple[dict[str, Any], Any]:
        options = settings.options | settings.changes
        return options, options.pop("epochs") if "epochs" in settings.changes else settings.epochs

    def libraries(self) -> set[str]:
        return {transformers().__name__}

    def inherited(self) -> Inherited:
        return Inherited("the base model's weights", is_a_named_base=True)

    def usual_views(self, reference: Reference) -> int:
        return 1

    def shortcuts(self, reference: Reference, members: int) -> list[Shortcut]:
        return []

    def trainer(self, reference: Reference, examples: Examples, threads: int, identity: Identity | None) -> Tuner:
        return self.tuner(self._recipe, examples, self._precision)

    def predictor(self, reference: Reference, weights: State, identity: Identity | None) -> NoReturn:
        raise InputError("Weights need a torch recipe. Give a Hugging Face model's folder as target.model.")

    def image_network(self, shape_HWC: tuple[int, ...], classes: int, weights: State) -> NoReturn:
        raise InputError("This needs a torch recipe, and not a Hugging Face model.")


class FineTuningKind(PretrainedKind):
    title: ClassVar[str] = "a Hugging Face target's own fine-tuning"
    tuner = FineTuner

    @staticmethod
    def accepts(recipe: object) -> bool:
        return isinstance(recipe, FineTuning)

    def __init__(self, recipe: FineTuning, settings: TrainingSettings) -> None:
        options, epochs = self.options_and_epochs(settings)
        preprocessor = recipe.preprocessor.cut_at(options.pop("max_length", None))
        chosen = recipe.hyperparameters.overridden(options, epochs, settings.stop_after_epochs)
        if recipe.freezes_whole_base and not chosen.head_only:
            raise InputError(
                f"But for the head, {recipe.base.name} has the target's own weights, so shadows could inherit its "
                "members. Give the model from before the fine-tuning as --base. If this is that model, and only the "
                "head was trained, give --option head_only=true."
            )
        self._recipe = replace(recipe, preprocessor=preprocessor, hyperparameters=chosen)
        self._precision = settings.precision

    def key_fields(self) -> dict[str, Any]:
        length = self._recipe.preprocessor.max_length
        return self._recipe.hyperparameters.model_dump() | {"max_length": length, "precision": self._precision}

    def tunable(self) -> Tunable:
        return self._recipe.hyperparameters.tunable()

    def try_out(self, reference: Reference) -> None:
        """The target has shown that this network runs, so all that is left is to say how it will train."""
        recipe = self._recipe
        if reference.kind != recipe.preprocessor.takes:
            raise InputError(f"The model takes {recipe.preprocessor.takes}, and the dataset holds {reference.kind}.")
        length = f", max_length={recipe.preprocessor.max_length}" if recipe.preprocessor.max_length else ""
        log.info("Shadows are fine-tuned from %s: %s%s.", recipe.base.name, recipe.hyperparameters, length)
        recipe.hyperparameters.warn_of_guesses()
