"""A whole torch module, and not only its weights. With the function that trained it, it gives its own recipe."""

import copy
import inspect
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shadowgraph.data.examples import Examples
from shadowgraph.data.features.expected import Expected
from shadowgraph.errors import InputError
from shadowgraph.models.jobs import State
from shadowgraph.models.recipe import Recipe
from shadowgraph.models.trained.clones import identity_of
from shadowgraph.models.trained.functions import as_predictions
from shadowgraph.models.trained.model import Contents, Loading
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.records import Predictions

_BATCH = 256
_FORMS = "train(model, inputs, labels), or train(inputs, labels) if it builds and returns the model"


@dataclass(frozen=True)
class TorchModule:
    """It gets records as a recipe's model does. Its outputs follow the sorted order of the classes."""

    module: nn.Module
    """A copy of the user's, on the CPU and ready to predict."""
    program: Any = None
    """The exported program that it came from, if it did."""
    task: None = None
    expected: Expected = field(default_factory=Expected)

    def predict(self, examples: Examples) -> Predictions:
        inputs = examples.inputs
        data = inputs.for_a_network(inputs.usual_shape())
        data = np.asarray(inputs.as_array(()), np.float32) if data is None else data
        batches = []
        for start in range(0, len(data), _BATCH):
            batch = torch.tensor(data[start : start + _BATCH])
            batch = batch.permute(0, 3, 1, 2) / 255 if inputs.has_pixels else batch
            with torch.no_grad():
                batches.append(self.module(batch if inputs.holds_text else batch.float()).double().numpy())
        return as_predictions(examples, np.concatenate(batches))

    def own_recipe(self) -> None:
        return None

    def contents(self) -> Contents:
        """An exported program keeps the records that it was traced with."""
        traced = {"example inputs": list(self.program.example_inputs[0])} if self._has_examples else {}
        return Contents(dict(self.module.state_dict()) | traced, is_network=True)

    @property
    def _has_examples(self) -> bool:
        return bool(self.program and self.program.example_inputs)

    def saved_with(self, weights: State) -> bytes:
        """As this one was saved. Raises RuntimeError if the weights are another network's."""
        import cloudpickle

        (module := copy.deepcopy(self.module)).load_state_dict(weights)
        buffer = io.BytesIO()
        if self.program is None:
            torch.save(module, buffer, pickle_module=cloudpickle)
            return buffer.getvalue()
        torch.export.save(self.program, buffer)
        program = torch.export.load(io.BytesIO(buffer.getvalue()))  # A copy.
        with torch.no_grad():
            for name, own in program.state_dict.items():
                own.copy_(weights[name])
        if self._has_examples:
            program.example_inputs = tuple(map(torch.zeros_like, program.example_inputs[0])), {}
        torch.export.save(program, buffer := io.BytesIO())
        return buffer.getvalue()


def of_module(module: nn.Module, recipe: object, program: Any = None) -> TorchModule:
    if isinstance(recipe, Recipe) and any(each is not None for each in (recipe.preprocess, recipe.scale_labels)):
        raise InputError("The recipe has preprocessing, so give the module's state_dict() in a file, with that recipe.")
    return TorchModule(module if program else copy.deepcopy(module).cpu().eval(), program)


def load(data: bytes, where: str, loading: Loading) -> TorchModule:
    """A module that MLflow saved whole. An exported program may hold pickles too."""
    loading.need_trust(f"{where} is a whole torch module, which can run any code when it is loaded.")
    if where.endswith(".pt2"):
        program = torch.export.load(io.BytesIO(data))
        return of_module(program.module(), loading.recipe, program)
    if not isinstance(module := torch.load(io.BytesIO(data), map_location="cpu", weights_only=False), nn.Module):
        raise InputError(f"{where} holds no whole module. Give a file of weights as target.weights, with a recipe.")
    return of_module(module, loading.recipe)


def recipe_of(module: nn.Module, train: Callable[..., Any], epochs: int | None) -> LiveRecipe:
    """Shadows are copies of the module with new weights, which `train` fits."""
    parameters = inspect.signature(train).parameters
    gathering = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    needed = [each for each in parameters.values() if each.default is each.empty and each.kind not in gathering]
    count, takes_epochs = sum(each.name != "epochs" for each in needed), "epochs" in parameters
    if count not in (2, 3):
        raise InputError(f"A module's training function must be {_FORMS}. It may also take `epochs`.")
    if epochs and not takes_epochs:
        raise InputError("The training function has no parameter `epochs`. Add one, or leave `epochs` out.")
    if (takes_epochs and not (epochs := epochs or parameters["epochs"].default)) or epochs is inspect.Parameter.empty:
        raise InputError("The training function takes `epochs`. Give the number that the model was trained for.")
    builds_its_own = count == 2
    blank = _blank(module, builds_its_own)
    recipe = Recipe(
        partial(_built, blank),
        epochs=epochs or 1,
        train=partial(_trained, train, builds_its_own, takes_epochs),
    )
    # A tensor's pickle holds its address, which would give every run another key.
    as_arrays = {id(each): each.detach().float().numpy() for each in (*blank.parameters(), *blank.buffers())}
    return LiveRecipe(recipe, identity=identity_of((copy.deepcopy(blank, as_arrays), train, epochs)))


def _blank(module: nn.Module, builds_its_own: bool) -> nn.Module:
    """A copy that keeps nothing that training taught it. A shadow that did would hide the leak."""
    blank = copy.deepcopy(module).cpu().train()
    learned = {name: each for name, each in blank.named_parameters() if each.requires_grad or builds_its_own}
    if not learned:
        raise InputError("No weight of this module requires a gradient, so its copies could learn nothing.")
    with torch.no_grad(), torch.random.fork_rng([]):
        for each in learned.values():
            each.fill_(torch.nan)
        torch.manual_seed(0)
        _reset(blank)
        if (kept := [name for name, each in learned.items() if each.isnan().any()]) and not builds_its_own:
            raise InputError(
                f"No `reset_parameters` of this module starts {', '.join(kept[:5])} anew. Add one, or give a training "
                "function that builds and returns the model: train(inputs, labels)."
            )
        for name in kept:
            learned[name].zero_()
    return blank


def _reset(module: nn.Module) -> None:
    """From the inside out, as it was built. Frozen weights stay as they are."""
    frozen = [(each, each.detach().clone()) for each in module.parameters() if not each.requires_grad]

    def reset(part: nn.Module) -> None:
        own = list(part.parameters())
        if not own or any(each.requires_grad for each in own):
            getattr(part, "reset_parameters", getattr(part, "_reset_parameters", lambda: None))()

    with torch.no_grad():
        module.apply(reset)
        for each, before in frozen:
            each.copy_(before)


def _built(blank: nn.Module, shape: tuple[int, ...], outputs: int) -> nn.Module:
    _reset(module := copy.deepcopy(blank))
    return module


def _trained(
    train: Callable[..., Any],
    builds_its_own: bool,
    takes_epochs: bool,
    model: nn.Module,
    inputs: Tensor,
    labels: Tensor,
    epochs: int,
) -> object:
    given = (inputs, labels) if builds_its_own else (model, inputs, labels)
    returned = train(*given, **{"epochs": epochs} if takes_epochs else {})
    if builds_its_own and not isinstance(returned, nn.Module):
        raise InputError("A training function of inputs and labels alone must return the module that it trained.")
    return returned.to(inputs.device) if isinstance(returned, nn.Module) else None
