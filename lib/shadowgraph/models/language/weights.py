"""Loads a causal language model, with or without a PEFT adapter."""

import logging
import re
import sys
import warnings
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Self

import torch

from shadowgraph.errors import InputError, optional_library
from shadowgraph.models.hugging_face.folders import CONFIG, ModelFolder
from shadowgraph.models.hugging_face.library import as_allowed, load_config, load_network, loading
from shadowgraph.models.language.quantisation import Quantised, quantise

_OF_A_LAYERS_TOKENS = re.compile(r"(base_layer\.|modules_to_save\.|lora_B\.)?weight|lora_embedding_A")


@cache
def import_bitsandbytes() -> None:
    """If it is installed, PEFT imports it, and on some CPUs it would then fetch a kernel from the hub and run it."""
    if find_spec("bitsandbytes"):
        kernels = sys.modules.get("kernels")
        sys.modules["kernels"] = None  # type: ignore[assignment]
        logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)  # It would warn of that.
        try:
            import_module("bitsandbytes")
        finally:
            del sys.modules["kernels"]
            sys.modules.update({"kernels": kernels} if kernels else {})


def peft() -> Any:
    import_bitsandbytes()
    return optional_library("peft", "A PEFT adapter", "'shadowgraph[hf]'")


@dataclass(frozen=True)
class Weights:
    """A handle that is cheap to send to a worker."""

    folder: ModelFolder
    vocabulary: int
    """The tokeniser's size. A network with fewer tokens gains the rest."""
    adapter: ModelFolder | None = None
    quantised: Quantised | None = None
    """How training rounded the folder's weights as it loaded them, if that is known."""

    @property
    def folders(self) -> list[ModelFolder]:
        return [self.folder, *filter(None, [self.adapter])]

    @property
    def name(self) -> str:
        return self.folders[-1].name

    @property
    def size(self) -> int:
        """In bytes, as they are saved."""
        return sum(
            file.stat().st_size for file in self.folder.path.glob("*") if file.suffix in (".safetensors", ".bin")
        )

    def identity(self) -> list[Any]:
        how = ["unmerged"] * bool(self.adapter) + [self.quantised] * self._is_rounded_here
        return [*(each.digest for each in self.folders), self.vocabulary, *how]

    @property
    def is_saved_quantised(self) -> bool:
        return bool(self.folder.read_json(CONFIG).get("quantization_config"))

    @property
    def _is_rounded_here(self) -> bool:
        return self.quantised not in (None, "none") and not self.is_saved_quantised

    def on_this_node(self) -> Self:
        return replace(self, folder=self.folder.on_this_node(), adapter=self.adapter and self.adapter.on_this_node())

    def load(self) -> Any:
        config = language_config(self.folder)
        if self.is_saved_quantised:
            import_bitsandbytes()
            optional_library("bitsandbytes", f"{self.folder.name} is quantised, and so", "bitsandbytes accelerate")
        with loading(self.folder) as library:
            network, lacking = load_network(
                library.AutoModelForCausalLM, self.folder, config, **as_allowed(self.folder)
            )
            if lacking:
                raise InputError(
                    f"{self.folder.name} lacks weights that its {CONFIG} calls for, such as {min(lacking)}."
                )
            if self.is_saved_quantised:
                network = network.dequantize().float().requires_grad_()
            elif self.quantised and self._is_rounded_here:
                quantise(network, self.quantised)
            _resize(network, max(self.vocabulary, network.get_input_embeddings().num_embeddings))
            _fuse_activations(network, library)
        return (_adapted(network, self.adapter, self.folder.name) if self.adapter else network).eval()


def language_config(folder: ModelFolder) -> Any:
    return load_config(folder, may_be_quantised=True)


def adapter_config(adapter: ModelFolder) -> Any:
    with loading(adapter):
        config = peft().PeftConfig.from_pretrained(str(adapter.path))
    if config.is_prompt_learning:
        raise InputError(f"{adapter.name} is a learned prompt, and only adapters of weights can be read. Give a table.")
    return config


def with_adapter(network: Any, config: Any) -> Any:
    """A new one, which changes nothing until it is trained or loaded."""
    with warnings.catch_warnings(action="ignore"):  # Of names and layouts that it then corrects by itself.
        return peft().get_peft_model(network, replace(config, inference_mode=False))


def _adapted(network: Any, adapter: ModelFolder, base: str) -> Any:
    """Unmerged, as a merge into tied embeddings changes both their uses, and some adapters have no merged form."""
    with loading(adapter), warnings.catch_warnings(action="ignore"):
        if size := _saved_vocabulary(network, adapter):
            _resize(network, size)
        adapted = with_adapter(network, adapter_config(adapter))
        found = adapted.load_adapter(str(adapter.path), "default", torch_device="cpu")
        # PEFT would go on without them, and the model would then seem to have learned nothing.
        if strays := [*found.missing_keys, *found.unexpected_keys]:
            raise InputError(f"The adapter {adapter.name} does not fit {base}, as at {min(strays)}. Check --base.")
        return adapted


def _saved_vocabulary(network: Any, adapter: ModelFolder) -> int | None:
    """Training may have resized the embeddings, to drop a base's spare rows or to pad them. PEFT then saves them."""
    layers = network.get_input_embeddings(), network.get_output_embeddings()
    starts = [f"base_model.model.{name}." for name, module in network.named_modules() if module in layers]
    for name, saved in peft().load_peft_weights(str(adapter.path), "cpu").items():
        if any(name.startswith(start) and _OF_A_LAYERS_TOKENS.fullmatch(name[len(start) :]) for start in starts):
            return int(saved.shape[name.endswith("lora_embedding_A")])
    return None


@torch.no_grad()
def _resize(network: Any, vocabulary: int) -> None:
    if vocabulary != (known := network.get_input_embeddings().num_embeddings):
        network.resize_token_embeddings(vocabulary, mean_resizing=False)
        for layer in (network.get_input_embeddings(), network.get_output_embeddings()):
            layer.weight[known:] = layer.weight[:known].mean(dim=0)  # Not random, so that every run reads alike.


def _fuse_activations(network: Any, library: Any) -> None:
    """GPT-2 and its kin spell out in eight steps a function that torch has as one."""
    for name, module in list(network.named_modules()):
        if type(module) is library.activations.NewGELUActivation:
            network.set_submodule(name, torch.nn.GELU(approximate="tanh"))
