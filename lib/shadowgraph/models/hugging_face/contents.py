"""What a Hugging Face folder holds of its own: its tensors, and the tokens that were added to its tokeniser."""

from dataclasses import dataclass

import torch
from safetensors.torch import load_file

from shadowgraph.models.hugging_face.folders import ModelFolder
from shadowgraph.models.trained.model import Contents


@dataclass(frozen=True)
class Folder:
    """Its names are those that a finding gives as its place."""

    weights: list[dict[str, torch.Tensor]]
    added_tokens: list[str]


def contents_of_folder(folder: ModelFolder) -> Contents:
    """The files are mapped, so a tensor that its shape rules out is never read."""
    tensors = [
        load_file(file) if file.suffix == ".safetensors" else torch.load(file, "cpu", weights_only=True, mmap=True)
        for file in folder.weights
    ]
    described = [
        *folder.read_json("tokenizer.json").get("added_tokens", ()),
        *folder.read_json("tokenizer_config.json").get("added_tokens_decoder", {}).values(),
    ]
    added = sorted({*folder.read_json("added_tokens.json"), *(each["content"] for each in described)})
    return Contents(Folder(tensors, added), is_network=True)
