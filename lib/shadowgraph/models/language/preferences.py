"""The loss of direct preference optimisation (Rafailov et al. 2023), for the shadows of a model that it trained."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import torch

from shadowgraph.models.hugging_face import loop
from shadowgraph.models.jobs import Precision
from shadowgraph.models.language.encoding import Encoder, Window
from shadowgraph.models.language.reading import collate, logits
from shadowgraph.records import Rows

USUAL_BETA = 0.1  # TRL's.


class Preferences:
    def __init__(self, encoder: Encoder, pairs: Sequence[Window], base: Any, beta: float, precision: Precision) -> None:
        """Takes what `Encoder.as_trained` gives."""
        self._beta, self._precision = beta, precision
        self._pairs = [[list(encoder.slide(side, encoder.context)) for side in pair.sides] for pair in pairs]
        with torch.no_grad():
            self._base_leads = [float(self._lead(base, row)) for row in range(len(pairs))]

    def with_answers(self, members: Rows) -> Rows:
        """TRL drops a pair whose prompt fills its length. With no row at all, the loop would wait for ever."""
        kept = members[[any(self._pairs[row]) for row in members]]
        return kept if len(kept) else members[:1]

    def losses(self, network: Any, part: Rows, step: Rows) -> Iterator[torch.Tensor]:
        network.eval()  # TRL turns dropout off.
        for row in filter(lambda row: any(self._pairs[row]), part):
            reward = self._beta * (self._lead(network, row) - self._base_leads[row])
            yield -torch.nn.functional.logsigmoid(reward) / len(step)

    def _lead(self, network: Any, row: int) -> torch.Tensor:
        """The chosen answer's log-probability, less the rejected one's."""
        chosen, rejected = self._pairs[row]
        if not (chosen or rejected):
            return torch.zeros(())
        ids, places, targets_K = collate([*chosen, *rejected], network.device)
        with loop.autocast(network.device, self._precision):
            logits_KV = logits(network, ids, itemgetter(places)).float()
        loss_K = torch.nn.functional.cross_entropy(logits_KV, targets_K, reduction="none")
        count = int(np.sum([window.scored.sum() for window in chosen]))
        return loss_K[count:].sum() - loss_K[:count].sum()
