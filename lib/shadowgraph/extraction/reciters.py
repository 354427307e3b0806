"""What a model must do to be tested for secrets: go on from their contexts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from shadowgraph.extraction.cues import Cue

CANDIDATES = 1000
"""A secret is ranked among this many of its form, itself included."""


@dataclass(frozen=True)
class Recital:
    """What a model does when it is given one cue's context. It holds no text."""

    is_greedy: bool
    """Whether greedy decoding gives the secret."""
    log_chance: float = -math.inf
    """Of one sample giving it. Where only text comes back, that is the share of the samples that did."""
    rank: int | None = None
    """From 1, the likeliest, to `CANDIDATES`."""
    was_tried: bool = True
    """False where training can't have taught it, as when the template leaves it out. Its other cues then decide."""

    def chance_in(self, samples: int) -> float:
        return 1 - (1 - math.exp(min(self.log_chance, 0))) ** samples


NO_PLACE = Recital(False, was_tried=False)


class Reciter(Protocol):
    def __call__(self, cues: Sequence[Cue], /) -> Sequence[Recital | None]:
        """One for each cue, or None for one that was not asked. Its secret is then untested, unless it is extracted."""


@dataclass(frozen=True)
class Reciters:
    target: Reciter
    """It is called once, with every cue."""
    base: Reciter
    """It is called once, with the cues that the target brought back."""
    samples: int | None = None
    """How many the target draws for a cue, if it can't give the chance for any number."""
