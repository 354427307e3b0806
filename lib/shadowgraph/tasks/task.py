"""What an audit must know about one kind of output."""

from collections.abc import Sequence
from typing import ClassVar, Protocol, Self

import pyarrow as pa

from shadowgraph.attacks.signals import Signals
from shadowgraph.data.label_kinds import LabelKind
from shadowgraph.data.predictions import PredictionTable
from shadowgraph.data.subject import Subject
from shadowgraph.metrics.sanity import Accuracy
from shadowgraph.records import Predictions


class Task(Protocol):
    """An instance suits one target, and treats its shadows alike. It is sent to workers, so it must pickle.

    A label is one number: a position among the classes, or a quantity. The outputs may be of any width.
    """

    name: ClassVar[str]
    quality_name: ClassVar[str]
    """What its usual test score is called."""
    labels: ClassVar[LabelKind]
    network_loss: ClassVar[str | None]
    """The name in torch.nn.functional of a network's usual loss."""

    @staticmethod
    def read(table: pa.Table, where: str, classes: list[str] | None, needs_ids: bool = True) -> PredictionTable:
        """A target's or a shadow's table. `where` names it in errors."""

    @classmethod
    def of(cls, subject: Subject) -> Self:
        """Raises InputError if the outputs don't belong to the labels: every attack would then fail."""

    @property
    def accuracy(self) -> Accuracy | None:
        """The target's, if it is a classifier."""

    @property
    def outputs(self) -> str:
        """What the target returns, in words."""

    def quality(self, predictions: Predictions) -> float:
        """That score, on these records."""

    def fit_in_words(self, confidence: float) -> str:
        """Ends the sentence "The model ...", about one record."""

    def what_ifs(self) -> Sequence[Self]:
        """This task with its outputs cut down in each way that an API could."""

    def at_full_precision(self) -> Self:
        """This task with nothing cut from the outputs, whatever the target returns."""

    def signals(self, predictions: Predictions) -> Signals: ...
