"""What a Hugging Face folder holds of its own: its tensors, its tokeniser's added tokens, and any stray files."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file

from shadowgraph.models.hugging_face.folders import ModelFolder
from shadowgraph.models.trained.folder_files import other_files
from shadowgraph.models.trained.model import Contents

# What transformers, PEFT and their trainers write of settings and progress. A base's vocabulary has every kind of word.
_METADATA = (
    *("config.json", "adapter_config.json", "generation_config.json", "*processor_config.json", "*.index.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "bpe.codes"),
    *("tokenizer.model", "spiece.model", "spm.model", "sentencepiece*.model"),
    *("training_args.bin", "trainer_state.json", "rng_state*.pth", "scheduler.pt", "scaler.pt"),
    *("events.out.tfevents.*", ".gitattributes"),
)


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
    names = folder.names_at_source()
    others = other_files(folder.path, folder.weights, _METADATA, ["its files on the hub"] if names is None else names)
    return Contents(Folder([tensors_in(file) for file in folder.weights], added), is_network=True, other_files=others)


def tensors_in(file: Path) -> dict[str, torch.Tensor]:
    """Mapped, so that a tensor that its shape rules out is never read. Only torch's oldest format can't be."""
    if file.suffix == ".safetensors":
        return load_file(file)
    return dict(torch.load(file, "cpu", weights_only=True, mmap=zipfile.is_zipfile(file)))
