"""What a trainer is asked for, and what it gives back."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from shadowgraph.data.outputs.file_scores import FileScores
from shadowgraph.records import Detail, OutputKind

if TYPE_CHECKING:  # torch is slow to import, and an estimator does not need it.
    from torch import Tensor

Precision = Literal["auto", "fp32", "bf16"]
State = dict[str, "Tensor"]


@dataclass(frozen=True)
class FileAttack:
    """How a model's own file is attacked. Any trees in it always are."""

    strips_first: bool = False
    tries_poorer_lists: bool = False
    reads_columns: bool = False
    """Whether the columns, words and categories that training saw are read."""
    version: int = 2
    """Raise this when a reader or the solver gives other scores, beyond rounding."""


@dataclass(frozen=True)
class Job:
    name: str
    members: NDArray[np.bool_]
    seed: int
    retries: int = 0
    """How often it has diverged, and started again with another seed."""
    start_seed: int | None = None
    """Decides a network's first weights alone, so that models with other seeds can start alike."""
    shuffled: bool = False
    """Whether an estimator gets the members in an order of the seed's. A network always does."""
    file_attack: FileAttack | None = None


@dataclass(frozen=True)
class Trained:
    job: Job
    outputs_NC: NDArray[np.floating]
    """For every record, member or not."""
    weights: State
    """Empty for a kind of model that can't be rebuilt from tensors."""
    seconds: float
    """This model's share of the device's time."""
    kind: OutputKind = "logits"
    detail: Detail | None = None
    file: FileScores | None = None
    marks: tuple[str, ...] = ()
    """Of its tensors, if the recipe's own loop made them. They show whether two models kept the same ones."""


class Checkpoints(Protocol):
    @property
    def every_seconds(self) -> float: ...

    def load(self, job: Job) -> State | None: ...

    def save(self, job: Job, state: State) -> None: ...
