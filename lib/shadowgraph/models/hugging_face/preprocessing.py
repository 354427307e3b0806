"""From raw texts or image files to a network's outputs, through the model's own tokeniser or image processor."""

import tempfile
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from shadowgraph import images
from shadowgraph.data.examples import Examples
from shadowgraph.errors import InputError
from shadowgraph.inputs import KINDS
from shadowgraph.models.hugging_face.folders import ModelFolder
from shadowgraph.models.hugging_face.library import LOCAL_AND_INERT, loading
from shadowgraph.records import Floats, OutputKind
from shadowgraph.storage.artifacts import digest

Encoded = dict[str, Any]

_TOKENISERS_FILES = ("tokenizer.json", "vocab.*", "*.model")
_IMAGE_PROCESSORS_FILES = ("preprocessor_config.json", "processor_config.json")
_TEXTS_HELD, _IMAGES_HELD = 16_384, 128
_PREDICTED_AT_ONCE = 32
_UNSEEN_CLASS_GAP = 30.0  # Below a record's lowest logit, for a class with no output. A logit must be finite.


@dataclass(frozen=True)
class Preprocessor:
    takes: str
    """The kind of input: texts or images."""
    tool: Any
    """The tokeniser or the image processor."""
    digest: str
    max_length: int | None = None
    """In tokens."""
    most_tokens: int | None = None
    """What the network has positions for."""
    image_mode: str | None = None
    """Pillow's, for an image processor."""

    def cut_at(self, max_length: object) -> Self:
        if max_length is None:
            return self
        if self.image_mode:
            raise InputError("max_length counts tokens, and this model takes images. Leave it out.")
        if max_length == "none":
            return replace(self, max_length=self.most_tokens)
        fewest = self.tool.num_special_tokens_to_add() + 1
        if type(max_length) is not int or not fewest <= max_length <= (self.most_tokens or max_length):
            most = f" to {self.most_tokens}" if self.most_tokens else ""
            raise InputError(f"max_length must be a number of tokens from {fewest}{most}, not {max_length!r}.")
        return replace(self, max_length=max_length)

    def encode(self, records: Sequence[Any]) -> list[Encoded]:
        if self.image_mode:  # One by one, as some processors pad to the largest.
            pictures = (images.decode(file).convert(self.image_mode) for file in records)
            return [{"pixel_values": self.tool(each, return_tensors="pt")["pixel_values"][0]} for each in pictures]
        found = self.tool(list(records), truncation=bool(self.max_length), max_length=self.max_length)
        return [dict(zip(found.keys(), values, strict=True)) for values in zip(*found.values(), strict=True)]

    def collate(self, encoded: Sequence[Encoded], device: torch.device) -> dict[str, torch.Tensor]:
        """Texts are padded to the longest among them."""
        if self.image_mode:
            return {"pixel_values": torch.stack([each["pixel_values"] for each in encoded]).to(device)}
        return dict(self.tool.pad(list(encoded), return_tensors="pt", verbose=False).to(device))


def has_preprocessor(folder: ModelFolder, takes: str) -> bool:
    """Without its files, transformers makes a tokeniser that knows no word."""
    patterns = _IMAGE_PROCESSORS_FILES if KINDS[takes].has_pixels else _TOKENISERS_FILES
    return any(any(folder.path.glob(pattern)) for pattern in patterns)


def load_preprocessor(folder: ModelFolder, config: Any, takes: str) -> Preprocessor:
    with loading(folder) as library, tempfile.TemporaryDirectory() as saved:
        auto = library.AutoImageProcessor if KINDS[takes].has_pixels else library.AutoTokenizer
        tool = auto.from_pretrained(folder.path, **LOCAL_AND_INERT)
        tool.save_pretrained(saved)
        found = digest(b"".join(file.read_bytes() for file in sorted(Path(saved).iterdir()) if file.is_file()))
    if KINDS[takes].has_pixels:
        return Preprocessor(takes, tool, found, image_mode="L" if getattr(config, "num_channels", 3) == 1 else "RGB")
    if tool.pad_token is None:
        tool.pad_token = tool.eos_token or tool.unk_token
    tool.deprecation_warnings["Asking-to-pad-a-fast-tokenizer"] = True
    positions = getattr(config, "max_position_embeddings", None)
    if positions and "roberta" in config.model_type:  # Its positions start after the padding token's.
        positions -= config.pad_token_id + 1
    most = min((limit for limit in (tool.model_max_length, positions) if limit and 0 < limit < 10**9), default=None)
    return Preprocessor(takes, tool, found, most, most)


@torch.inference_mode()
def ask(network: Any, preprocessor: Preprocessor, examples: Examples) -> tuple[Floats, OutputKind]:
    """Only records of one size share a batch. Nothing is padded, so no output depends on another record."""
    network.eval()
    outputs_NC = np.empty((len(examples), network.config.num_labels))
    held = _IMAGES_HELD if preprocessor.image_mode else _TEXTS_HELD
    for start in range(0, len(examples), held):
        rows = range(start, min(start + held, len(examples)))
        encoded = dict(zip(rows, preprocessor.encode([examples.inputs[row] for row in rows]), strict=True))
        by_size: dict[Hashable, list[int]] = defaultdict(list)
        for row, each in encoded.items():
            by_size[len(each["input_ids"]) if "input_ids" in each else each["pixel_values"].shape].append(row)
        for alike in by_size.values():
            for first in range(0, len(alike), _PREDICTED_AT_ONCE):
                batch = alike[first : first + _PREDICTED_AT_ONCE]
                inputs = preprocessor.collate([encoded[row] for row in batch], network.device)
                outputs_NC[batch] = network(**inputs).logits.cpu().numpy()
    if not examples.class_names:
        return outputs_NC, "quantities"
    if outputs_NC.shape[1] == 1:  # Of two classes, it scores the second.
        outputs_NC = np.column_stack([np.zeros(len(examples)), outputs_NC])
    # The model's classes come first. The records may have more, for which it has no output.
    lowest_N1 = outputs_NC.min(axis=1, keepdims=True) - _UNSEEN_CLASS_GAP
    return np.hstack([outputs_NC, lowest_N1.repeat(len(examples.class_names) - outputs_NC.shape[1], axis=1)]), "logits"
