"""A model's outputs as the few numbers for each record that attacks use. A task makes them."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from shadowgraph.data.outputs.tokens import Tokens
from shadowgraph.records import Floats


class Stat(IntEnum):
    """The first columns of `Signals.stats_NS`, which every task fills. A task may add columns of its own."""

    CONFIDENCE = 0
    """Higher the better the model fits the record, on a scale that does not saturate."""
    LIKELIHOOD = 1
    """Of the label, from 0 to 1."""
    QUALITY = 2
    """Its mean over records is the task's usual test score, such as the accuracy."""


class ClassStat(IntEnum):
    """A classifier's further columns, in the model's own scale."""

    MARGIN = 3
    """The true class's lead over the best wrong one."""
    HEIGHT = 4
    """The true class's lead over the average wrong one, without the model's bias for each class."""
    SPREAD = 5
    """Of the wrong classes: how far the record drives the model at all."""
    RELATIVE_HEIGHT = 6
    RELATIVE_MARGIN = 7


class TokenStat(IntEnum):
    """A language model's further columns. All but the first need its base."""

    HARDEST = 3
    GAIN = 4
    """The mean of its tokens' log-probabilities, less the base's."""
    RISE_OVER_FALL = 5
    WINDOWS = 6


@dataclass(frozen=True)
class TokenSignals:
    """What only a language model gives."""

    own: Tokens
    base: Tokens | None


@dataclass(frozen=True)
class ClassSignals:
    """What only a classifier with labelled records gives."""

    labels: NDArray[np.int64]
    wrong_NC: NDArray[np.float32]
    """The wrong classes' log-probabilities, centred by record and by class. The true class's is 0."""
    log_p_NC: NDArray[np.float32] | None = None
    """Left out of a what-if. They are large, and only attacks that run for comparison read them."""


@dataclass(frozen=True)
class Signals:
    stats_NS: Floats
    log_likelihood: Floats
    modelled: int = Stat.CONFIDENCE
    """The column whose IN and OUT values differ most clearly. Unlike the confidence, it may differ either way."""
    classes: ClassSignals | None = None
    further: tuple[int, ...] = ()
    """Columns of the task's own, for the learned attack to compare with the shadows' as well."""
    tokens: TokenSignals | None = None
    are_of_samples: bool = False
    """Whether they come from sampled text, which tells no loss."""

    def __len__(self) -> int:
        return len(self.stats_NS)

    def __getitem__(self, stat: int) -> Floats:
        return self.stats_NS[:, stat]

    @property
    def wrong_NC(self) -> NDArray[np.float32]:
        return self.classes.wrong_NC if self.classes else np.zeros((len(self), 0), dtype=np.float32)
