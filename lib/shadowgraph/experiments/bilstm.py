"""A character LSTM that reads a word from both ends. In shapes, B counts words, T characters and E features."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from shadowgraph.models.recipe import Recipe

_CHARACTERS = 22
_ALPHABET, _EMBEDDING = 256, 48
_RUN_SLOTS = 2**17
_HASH_FACTOR, _HASH_PRIME = 1_000_003, 2**31 - 1
_LENGTH_GROUPS_ON_A_CPU = 4


class CharacterLstm(nn.Module):
    def __init__(self, classes: int, cells: int, bidirectional: bool, context: int) -> None:
        super().__init__()
        self.context = context
        self.characters = nn.Embedding(_ALPHABET, _EMBEDDING)
        if context > 1:
            # A table holds more spellings than cells could, and costs a look-up in place of arithmetic.
            self.runs = nn.EmbeddingBag(_RUN_SLOTS, _EMBEDDING, mode="sum")
            nn.init.normal_(self.runs.weight, std=0.01)
        # One LSTM for each direction, so that both start at a real character and never read the padding.
        self.directions = nn.ModuleList(nn.LSTM(_EMBEDDING, cells) for _ in range(1 + bidirectional))
        self.head = nn.Sequential(nn.Linear(2 * cells * len(self.directions), 256), nn.ReLU(), nn.Linear(256, classes))

    def forward(self, codes_BT: Tensor) -> Tensor:
        lengths_B = (codes_BT > 0).sum(1).clamp(min=1)
        if codes_BT.is_cuda:  # A CUDA graph needs fixed shapes.
            return self.head(self._read(self._embed(codes_BT), lengths_B))
        # The average word is half as long as the longest, so words of like length are read together.
        lengths_B, order = lengths_B.sort()
        groups = (each.chunk(_LENGTH_GROUPS_ON_A_CPU) for each in (self._embed(codes_BT[order]), lengths_B))
        read = [self._read(words[:, : int(lengths[-1])], lengths) for words, lengths in zip(*groups, strict=True)]
        return self.head(torch.cat(read))[order.argsort()]

    def _embed(self, codes_BT: Tensor) -> Tensor:
        """Each character, and the runs of up to `context` characters that end at it."""
        embedded_BTE = self.characters(codes_BT % _ALPHABET)
        hashed, slots = codes_BT, []
        for back in range(1, self.context):
            earlier = nn.functional.pad(codes_BT, (back, 0))[:, : codes_BT.shape[1]]
            hashed = (hashed * _HASH_FACTOR + earlier + back) % _HASH_PRIME
            slots.append(hashed % _RUN_SLOTS)
        if not slots:
            return embedded_BTE
        return embedded_BTE + self.runs(torch.stack(slots, -1).flatten(0, 1)).view_as(embedded_BTE)

    def _read(self, embedded_BTE: Tensor, lengths_B: Tensor) -> Tensor:
        """Each direction's last state, and the sum of its states."""
        forward_TBE = embedded_BTE.transpose(0, 1)
        from_end_TB = lengths_B - 1 - torch.arange(len(forward_TBE), device=lengths_B.device)[:, None]
        backward_TBE = forward_TBE.gather(0, from_end_TB.clamp(min=0)[..., None].expand_as(forward_TBE))
        last, real = (from_end_TB == 0)[..., None], (from_end_TB >= 0)[..., None]
        summaries = []
        for lstm, inputs in zip(self.directions, (forward_TBE, backward_TBE), strict=False):
            states, _ = lstm(inputs)
            summaries += [(states * last).sum(0), (states * real).sum(0) / 4]
        return torch.cat(summaries, 1)


def _balanced_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Gives each class the same weight, however many non-words were collected."""
    counts = (labels[:, None] == torch.arange(logits.shape[1], device=labels.device)).sum(0)
    return nn.functional.cross_entropy(logits, labels, weight=1 / counts.clamp(min=1))


def recipe(
    cells: int = 64,
    bidirectional: bool = True,
    context: int = 5,
    learning_rate: float = 0.004,
    plateau: float = 0.1,
    balanced: bool = True,
) -> Recipe:
    """The rate is cut after an epoch that lowers the training loss by less than the share `plateau`."""
    if cells < 1 or context < 1 or not 0 <= plateau < 1:
        raise ValueError("cells and context must be at least 1, and plateau from 0 to below 1")
    return Recipe(
        lambda shape, classes: CharacterLstm(classes, cells, bidirectional, context),
        partial(torch.optim.Adam, lr=learning_rate),
        batch_size=512,
        epochs=4,
        loss=_balanced_loss if balanced else nn.functional.cross_entropy,
        schedule=lambda optimizer, _: ReduceLROnPlateau(optimizer, factor=0.4, patience=0, threshold=plateau),
        characters=_CHARACTERS,
    )
