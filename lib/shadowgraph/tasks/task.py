"""What an audit must know about one kind of output."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.attacks.signals import Signals
from shadowgraph.data.examples import Examples
from shadowgraph.data.labels.kinds import LabelKind
from shadowgraph.data.outputs import predictions, tokens
from shadowgraph.data.outputs.predictions import PredictionTable
from shadowgraph.data.subject import Subject
from shadowgraph.data.tabular.columns import Label
from shadowgraph.errors import InputError
from shadowgraph.inputs import Inputs
from shadowgraph.metrics.control import Control, run_control
from shadowgraph.metrics.intervals import Estimate, proportion
from shadowgraph.metrics.kinship import share_of_near_copies
from shadowgraph.metrics.sanity import Accuracy
from shadowgraph.records import Flags, Floats, OutputKind, Predictions, Rows
from shadowgraph.tasks import scorers


@dataclass(frozen=True)
class KnownRecords:
    """The records whose true membership is known, as the controls see them."""

    subject: Subject
    rows: Rows
    members: Flags
    """Of the people, if they are known, and otherwise of the records."""
    person: Rows
    """Each record's place in `members`."""

    @property
    def labels(self) -> NDArray[Any]:
        return self.subject.predictions.labels[self.rows]

    @cached_property
    def inputs(self) -> Inputs | None:
        return None if self.subject.inputs is None else self.subject.inputs.take(self.rows)

    @cached_property
    def features_NF(self) -> Floats | None:
        return self.inputs.rough_features() if self.inputs else None


@dataclass(frozen=True)
class Remarks:
    """What a task's own findings add to a run's verdict and its report."""

    limits: Sequence[str] = ()
    notes: Sequence[str] = ()
    """For the terminal too."""
    has_strong_attack: bool = False
    """Whether one ran that needs no shadows."""
    is_of_text_alone: bool = False
    seems_to_refuse: bool = False
    is_untuned: bool = False
    doubt_of_base: str | None = None
    doubt_of_tokens: str | None = None
    takes_sample_weights: bool = True
    counts_near_copies: bool = False
    """Whether a test record that is nearly a training record was set aside, as a copy is."""
    tokens: int | None = None
    base_fit: float = 0.0
    """Two runs can be compared only if they agree on these two."""
    repeats: Sequence[Any] = ()


class Task(Protocol):
    """A task subclasses this, and keeps the defaults that suit it.

    The class says how its labels and outputs are read. An instance suits one target, and treats its shadows alike. It
    is sent to workers, so it must pickle.
    """

    name: ClassVar[str]
    title: ClassVar[str] = "model"
    """What such a model is called, in messages."""
    quality_name: ClassVar[str]
    """What its usual test score is called."""
    labels: ClassVar[LabelKind]
    network_loss: ClassVar[str | None] = None
    """The name in torch.nn.functional of a network's usual loss."""
    estimator_role: ClassVar[str | None] = None
    """How the names of scikit-learn's estimators for it end, if there are any."""
    served_as: ClassVar[tuple[str, ...]] = ()
    """The values of `outputs` by which an endpoint or a feed can answer for it."""
    shadows_are_costly: ClassVar[bool] = False
    """If so, they are trained only when asked for, or for a gate."""
    outputs_reveal_records: ClassVar[bool] = False
    """If so, a summary-only run keeps none."""
    is_scored_in_blocks: ClassVar[bool] = True
    """If not, its attacks, its control and its own findings get the signals of all the records at once."""
    same_within: ClassVar[float] = 0.05
    """How far an answer may move from one run to the next, and count as unchanged."""

    # Tables

    @staticmethod
    def recognises(table: pa.Table) -> bool:
        """Whether this table is this task's, whatever was named."""
        return False

    @staticmethod
    def read(table: pa.Table, where: str, classes: list[str] | None, needs_ids: bool = True) -> PredictionTable:
        """A target's or a shadow's table. `where` names it in errors."""

    @staticmethod
    def to_table(model: Predictions, members: Flags | None = None) -> pa.Table:
        return predictions.to_table(model, members)

    @staticmethod
    def inputs_in(table: pa.Table) -> Inputs | None:
        """The records themselves, if the target's table has them."""
        return None

    @staticmethod
    def with_base(subject: Subject, table: pa.Table, where: str) -> Subject:
        """`table` is of the model from before it was fine-tuned."""
        raise InputError(f"A base table is for a language model, whose own table has '{tokens.OWN}'. Leave it out.")

    # Models

    @staticmethod
    def has_labels_like(examples: Examples) -> bool:
        return False

    @staticmethod
    def is_learned_by(estimator: Any) -> bool:
        """Of a fitted estimator."""
        return False

    @staticmethod
    def classes_of(estimator: Any) -> list[str] | None:
        """A fitted estimator's, if the labels are to be read by them."""
        return None

    @staticmethod
    def adapted(learner: Any) -> Any:
        """A stock learner in its `estimator_role`, made fit for this task."""
        return learner

    @staticmethod
    def ask(estimator: Any, inputs: Any, class_names: list[str], places: Rows | None) -> tuple[Floats, OutputKind]:
        """A target was fitted to the labels themselves. A shadow was fitted to numbers, which stand for `places`."""
        raise InputError("This task takes no scikit-learn estimator.")

    @staticmethod
    def from_outputs(
        examples: Examples, outputs: Any, classes: Sequence[Label] | None, kind: OutputKind | None
    ) -> Predictions:
        """From a function or a graph, whose outputs may not say what they are. `classes` names their columns."""
        raise InputError("This task takes no plain function.")

    @staticmethod
    def checked(model: Predictions, where: str) -> Predictions:
        """A model's own outputs, as `read` would give them. Raises InputError for one that is not valid."""
        return model

    @staticmethod
    def each_quality(model: Predictions) -> Floats | Flags:
        """Its mean over the records is the test score."""

    @classmethod
    def scorer(cls, examples: Examples, named: str | None) -> scorers.Scorer:
        """What a sweep compares models of these records by. `named` is one of scikit-learn's scorers."""
        if named:
            raise InputError(f"A {cls.title} is judged by its {cls.quality_name}. Leave `scorer` out.")
        return scorers.of_each_record(cls.quality_name, cls.each_quality)

    @classmethod
    def mean_loss(cls, model: Predictions) -> float:
        """It tells which of two readings of a file the model knows."""
        return -float(np.mean(cls.each_quality(model)))

    @classmethod
    def has_learned(cls, model: Predictions, members: Flags) -> bool:
        """Whether, on its own members, it beats a constant answer."""
        return True

    @classmethod
    def describe_quality(cls, on_members: float, on_others: float | None) -> str:
        rest = "" if on_others is None else f" and {on_others:.3f} on the rest"
        return f"{cls.quality_name} is {on_members:.3f} on members{rest}"

    @staticmethod
    def mislabelled(examples: Examples, rows: Rows, rng: np.random.Generator) -> NDArray[Any]:
        """Wrong labels for those rows, which make canaries of them."""
        raise InputError("This task has no labels to make wrong.")

    # One target

    @classmethod
    def of(cls, subject: Subject) -> Self:
        """Raises InputError if the outputs don't belong to the labels: every attack would then fail."""

    @property
    def accuracy(self) -> Accuracy | None:
        """The target's, if it is a classifier."""
        return None

    @property
    def outputs(self) -> str:
        """What the target returns, in words."""

    def check_shadow(self, shadow: Predictions, target: Predictions, where: str) -> None:
        """They list the same records."""
        if shadow.classes != target.classes:
            raise InputError(f"{where} has {shadow.classes} classes; the target has {target.classes}.")

    def quality(self, model: Predictions) -> float:
        """The test score, on these records."""
        return float(np.mean(self.each_quality(model)))

    def what_ifs(self) -> Sequence[Self]:
        """This task with its outputs cut down in each way that an API could."""
        return []

    def at_full_precision(self) -> Self:
        """This task with nothing cut from the outputs, whatever the target returns."""
        return self

    def suited_to(self, sample: Predictions) -> Self:
        """This task for one model, if its signals rest on means over the records. A block's own means would vary."""
        return self

    def signals(self, model: Predictions) -> Signals: ...

    def control(self, known: KnownRecords, target: Signals) -> Control | None:
        """Tries to tell members from non-members without the target."""
        return run_control(known.labels, known.features_NF, known.members, known.person)

    @classmethod
    def near_copies(cls, known: KnownRecords) -> Estimate | None:
        """The share of the non-members that are near copies of members, if that can be told."""
        if known.inputs is None or known.features_NF is None:
            return None
        members = known.members[known.person]
        if (copies := known.inputs.near_copies(members, ~members)) is not None:
            return proportion(copies.sum(), (~members).sum())
        return share_of_near_copies(known.features_NF, known.labels if cls.labels.column_count != 0 else None, members)

    # Reports

    def fit_in_words(self, confidence: float) -> str:
        """Ends the sentence "The model ...", about one record."""

    def label_columns(self, subject: Subject) -> dict[str, NDArray[Any]]:
        """Each label's names or quantities, under its column's name. Empty if there are none to show."""
        return {}

    def label_in_words(self, subject: Subject, row: int) -> str | None:
        return None

    def classes(self, labels: NDArray[Any]) -> dict[int, Rows]:
        """The records of each class that has any, by its place among the class names. A ceiling covers each."""
        return {}

    def own_findings(self, subject: Subject, target: Signals, riskiest_first: Rows) -> dict[str, Any]:
        """The fields of a summary that only this task fills. Only a task that is not scored in blocks is asked."""
        return {}

    @staticmethod
    def remarks(findings: Any) -> Remarks:
        """From those fields, of this run or a stored one."""
        return Remarks()
