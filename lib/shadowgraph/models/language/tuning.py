"""The fine-tuning of a causal language model, in full or through an adapter, as a recipe."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, ClassVar, Self, get_args

import numpy as np
import torch

from shadowgraph.data.examples import Examples
from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.models.hugging_face import loop
from shadowgraph.models.hugging_face.fine_tuning import PretrainedKind, Tuner
from shadowgraph.models.hugging_face.hyperparameters import Hyperparameters
from shadowgraph.models.jobs import Precision
from shadowgraph.models.language import encoding
from shadowgraph.models.language.encoding import Encoder
from shadowgraph.models.language.packing import Row, training_rows
from shadowgraph.models.language.preferences import USUAL_BETA, Preferences
from shadowgraph.models.language.quantisation import Quantised
from shadowgraph.models.language.reading import collate, logits, read_tokens
from shadowgraph.models.language.weights import Weights, peft, with_adapter
from shadowgraph.models.remedies import Tunable
from shadowgraph.models.settings import TrainingSettings
from shadowgraph.progress import log
from shadowgraph.records import Predictions, Rows

# Raise this when a change to the loop changes what it learns, beyond rounding.
_LOOP_VERSION = 1
_LORA_OPTIONS = {"lora_rank": "r", "lora_alpha": "lora_alpha"}
_NO_PART_IN_LEARNING = ("base_model_name_or_path", "revision", "peft_version", "inference_mode", "auto_mapping")
_TOKENS_IN_A_PASS = 4096
_MAY_BE_TIED = re.compile("embed|wte|head")


@dataclass(frozen=True)
class LanguageTuning:
    base: Weights
    encoder: Encoder
    hyperparameters: Hyperparameters
    adapter: Any = None
    """PEFT's config. Without it, every weight trains."""
    weighs_by_probability: bool = False
    """TRL's `dft` loss, in which a token counts for as much as the model believes it."""
    beta: float = USUAL_BETA
    """DPO's, for records that are preference pairs."""

    def identity(self) -> dict[str, str]:
        return {"language_tuning": str(_LOOP_VERSION), "base": json.dumps(self.base.identity())}

    def overridden(self, options: Mapping[str, Any], epochs: Any = None, stop_after_epochs: int | None = None) -> Self:
        adapter, own = self.adapter, (*encoding.OPTIONS, *_LORA_OPTIONS, "quantised", "beta")
        if lora := {field: options[name] for name, field in _LORA_OPTIONS.items() if name in options}:
            if not all(type(each) is int and each > 0 for each in lora.values()):
                raise InputError("lora_rank and lora_alpha must be whole numbers from 1.")
            if adapter and not isinstance(adapter, peft().LoraConfig):
                raise InputError("lora_rank and lora_alpha are for LoRA, and this adapter is of another kind.")
            usual = {"lora_alpha": 2 * lora.get("r", 8), "target_modules": "all-linear", "task_type": "CAUSAL_LM"}
            adapter = replace(adapter or peft().LoraConfig(**usual), **lora)
        if "head_only" in options:
            raise InputError("head_only is for classifiers. Leave it out.")
        base = replace(self.base, quantised=options.get("quantised", self.base.quantised))
        if base.quantised not in (None, *get_args(Quantised)):
            raise InputError(f"The option `quantised` must be one of {', '.join(get_args(Quantised))}.")
        if not (isinstance(beta := options.get("beta", self.beta), int | float) and beta > 0):
            raise InputError(f"The option `beta` must be a number over 0, not {beta!r}.")
        rest = {name: value for name, value in options.items() if name not in own}
        chosen = self.hyperparameters.overridden(rest, epochs, stop_after_epochs, own)
        encoder = self.encoder.with_options(options)
        return replace(self, base=base, encoder=encoder, hyperparameters=chosen, adapter=adapter, beta=beta)


class LanguageTuner(Tuner):
    _recipe: LanguageTuning

    def __init__(self, recipe: LanguageTuning, examples: Examples, precision: Precision) -> None:
        super().__init__(recipe, examples, precision)
        self._encoder = recipe.encoder
        self._tokens = [recipe.encoder.as_trained(record) for record in examples.inputs.as_array(())]
        self._preferences = None
        if any(each.seam for each in self._tokens):
            base = self._recipe.base.load().to(self._device)
            self._preferences = Preferences(self._encoder, self._tokens, base, recipe.beta, precision)

    def _new_network(self) -> Any:
        network, adapter = self._recipe.base.load(), self._recipe.adapter
        return (with_adapter(network, adapter) if adapter else network).to(self._device)

    def _batching(self, network: Any, members: Rows) -> tuple[Rows, loop.Losses]:
        if self._preferences:
            return self._preferences.with_answers(members), partial(self._preferences.losses, network)
        # With no row at all, the loop would wait for a batch for ever.
        rows = training_rows(self._encoder, [self._tokens[member] for member in members]) or [[]]
        return np.arange(len(rows)), partial(self._losses, network, rows)

    def _ask(self, network: Any, examples: Examples) -> Predictions:
        return read_tokens(network, self._recipe.encoder, examples.inputs.as_array(())).as_predictions(examples.ids)

    def _losses(self, network: Any, rows: list[Row], part: Rows, step: Rows) -> Iterator[torch.Tensor]:
        """Every scored token of a step weighs the same."""
        windows = [window for row in part for window in rows[row]]
        tokens = sum(int(window.scored.sum()) for row in step for window in rows[row])
        lengths = np.array([len(window.ids) for window in windows])
        smoothing = self._recipe.hyperparameters.label_smoothing_factor
        for alike in loop.passes(lengths, self._device):
            for taken in np.array_split(alike, min(-(-lengths[alike].sum() // _TOKENS_IN_A_PASS), len(alike))):
                ids, places, targets_K = collate([windows[number] for number in taken], self._device)
                with loop.autocast(self._device, self._precision):
                    logits_KV = logits(network, ids, itemgetter(places)).float()
                loss_K = torch.nn.functional.cross_entropy(
                    logits_KV, targets_K, reduction="none", label_smoothing=smoothing
                )
                if self._recipe.weighs_by_probability:
                    loss_K = loss_K * (-loss_K.detach()).exp()
                yield loss_K.sum() / tokens


class LanguageTuningKind(PretrainedKind):
    title: ClassVar[str] = "a language model's own fine-tuning"
    tuner = LanguageTuner

    @staticmethod
    def accepts(recipe: object) -> bool:
        return isinstance(recipe, LanguageTuning)

    def __init__(self, recipe: LanguageTuning, settings: TrainingSettings) -> None:
        self._recipe = recipe.overridden(*self.options_and_epochs(settings), settings.stop_after_epochs)
        self._precision = settings.precision

    def key_fields(self) -> dict[str, Any]:
        recipe = self._recipe
        adapter = recipe.adapter.to_dict() if recipe.adapter else {}
        adapter = {name: value for name, value in adapter.items() if value and name not in _NO_PART_IN_LEARNING}
        own: dict[str, Any] = {
            "tokens": recipe.encoder.identity(),
            "adapter": json.dumps(adapter, sort_keys=True, default=sorted),
        }
        # Only where they hold, so that other shadows keep their keys. A merge spoils only an adapter of tied weights.
        rare = {
            "unmerged": _MAY_BE_TIED.search(str(adapter.get("target_modules"))),
            "dft": recipe.weighs_by_probability,
            f"beta={recipe.beta:g}": recipe.beta != USUAL_BETA,
        }
        own |= {name: True for name, holds in rare.items() if holds}
        return recipe.hyperparameters.model_dump() | own | {"precision": self._precision}

    def tunable(self) -> Tunable:
        usual = self._recipe.hyperparameters.tunable()
        lora = {name: getattr(self._recipe.adapter, field, None) for name, field in _LORA_OPTIONS.items()}
        return replace(
            usual,
            current={name: value for name, value in usual.current.items() if name not in ("head_only", "max_length")}
            | lora,
        )

    def libraries(self) -> set[str]:
        return super().libraries() | ({peft().__name__} if self._recipe.adapter else set())

    def try_out(self, reference: Reference) -> None:
        recipe = self._recipe
        how = "through an adapter" if recipe.adapter else "in full"
        log.info("Shadows are fine-tuned %s from %s: %s.", how, recipe.base.name, recipe.hyperparameters)
        recipe.hyperparameters.warn_of_guesses()
