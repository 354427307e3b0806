"""What a Hugging Face folder holds of its own: its tensors, and the tokens that were added to its tokeniser."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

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
    described = [
        *folder.read_json("tokenizer.json").get("added_tokens", ()),
        *folder.read_json("tokenizer_config.json").get("added_tokens_decoder", {}).values(),
    ]
    added = sorted({*folder.read_json("added_tokens.json"), *(each["content"] for each in described)})
    return Contents(Folder([_tensors(file) for file in folder.weights], added), is_network=True)


def _tensors(file: Path) -> dict[str, torch.Tensor]:
    """Mapped, so that a tensor that its shape rules out is never read. Only torch's oldest format can't be."""
    if file.suffix == ".safetensors":
        return load_file(file)
    return dict(torch.load(file, "cpu", weights_only=True, mmap=zipfile.is_zipfile(file)))
