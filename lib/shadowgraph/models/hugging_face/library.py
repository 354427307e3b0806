"""Loads what a folder holds through transformers, without running any code that came with it."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from shadowgraph.errors import AuditError, InputError, optional_library
from shadowgraph.inputs import KINDS
from shadowgraph.models.hugging_face.folders import CONFIG, ModelFolder

LOCAL_AND_INERT = {"trust_remote_code": False, "local_files_only": True}

# Besides its own classes, a config can name kernels on the hub, which transformers would fetch and run.
_ASKS_FOR_CODE = re.compile(r'"(auto_map|quantization_config)": \{|"\w*_implementation\w*": ("[^"]*|\{[^}]*)/')


def transformers() -> Any:
    return optional_library("transformers", "A Hugging Face model", "'shadowgraph[hf]'")


@contextmanager
def loading(folder: ModelFolder) -> Iterator[Any]:
    """Yields the library, silenced: it would report the new head of every shadow."""
    logging = transformers().logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers()
    except AuditError:
        raise
    except Exception as error:  # Each format's reader has errors of its own.
        cause = " ".join(str(error).split())[:400]
        if "weights_only" in str(error):
            cause = "its weights are a pickle that holds more than tensors, and could run code."
        raise InputError(
            f"{folder.name} can't be loaded: {type(error).__name__}: {cause}\n"
            "Check that its files are whole, or save it again with save_pretrained."
        ) from None
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()


def as_allowed(folder: ModelFolder) -> dict[str, bool]:
    """The arguments that keep `from_pretrained` to the folder, and from running its code unless the user allows it."""
    return LOCAL_AND_INERT | {"trust_remote_code": folder.trusts_code}


def load_config(folder: ModelFolder, may_be_quantised: bool = False) -> Any:
    """Only bitsandbytes' weights can be turned back into numbers without a GPU or a kernel from the hub."""
    config = folder.read_json(CONFIG)
    if quantisation := config.pop("quantization_config", None):
        method = quantisation.get("quant_method")
        if not (may_be_quantised and method == "bitsandbytes"):
            raise InputError(
                f"{folder.name} is quantised with {method}, so it can't be read here as it runs. Serve it and audit "
                "the endpoint, or audit a file of its predictions."
            )
    if _ASKS_FOR_CODE.search(json.dumps(config)) and not folder.trusts_code:
        raise InputError(
            f"{folder.name} is quantised or needs code of its own, which is never run unasked. Serve it and audit the "
            "endpoint, or audit a file of its predictions. If it is a language model whose code you trust, give "
            "--trust-remote-code."
        )
    with loading(folder) as library:
        return library.AutoConfig.from_pretrained(folder.path, **as_allowed(folder))


def load_network(auto: Any, folder: ModelFolder, config: Any, **how: bool) -> tuple[Any, set[str]]:
    """Also returns the names of the weights that are random, since the folder has none of their shape."""
    network, found = auto.from_pretrained(
        folder.path, config=config, dtype=torch.float32, weights_only=True, output_loading_info=True, **how
    )
    return network, {*found["missing_keys"], *(name for name, *_ in found["mismatched_keys"])}


def load_classifier(folder: ModelFolder, config: Any, takes: str) -> tuple[Any, set[str]]:
    with loading(folder) as library:
        auto = getattr(library, f"AutoModelFor{'Image' if KINDS[takes].has_pixels else 'Sequence'}Classification")
        return load_network(auto, folder, config, ignore_mismatched_sizes=True, **LOCAL_AND_INERT)
