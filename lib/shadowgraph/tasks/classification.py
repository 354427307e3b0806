"""A model that gives each of some classes a probability."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import scipy.special
from numpy.typing import NDArray

from shadowgraph.attacks.signals import ClassStat, Signals, Stat
from shadowgraph.data.examples import Examples
from shadowgraph.data.labels.kinds import Classes, LabelKind
from shadowgraph.data.outputs.predictions import PredictionTable, as_classes, check_outputs, from_table
from shadowgraph.data.outputs.views import each_view
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.metrics.sanity import Accuracy, check_accuracy, has_learned
from shadowgraph.progress import log
from shadowgraph.records import Flags, Predictions, Rows, rows_by_label
from shadowgraph.tasks import classifiers, scorers
from shadowgraph.tasks.class_signals import Habits, class_signals
from shadowgraph.tasks.output_formats import FULL_PRECISION, WHAT_IFS, OutputFormat, recognise
from shadowgraph.tasks.task import Task

_MOST_DROP = 0.15  # In a familiar view's mean confidence, in standard deviations of the records' own.


@dataclass(frozen=True)
class Classification(Task):
    class_count: int
    output_format: OutputFormat = OutputFormat()  # noqa: RUF009 It is frozen.
    accuracy: Accuracy | None = None
    labelled: bool = True
    is_what_if: bool = False
    familiar_views: tuple[bool, ...] = (True,)
    """For each view that the target was asked about, whether it seems to have trained on such."""
    habits: tuple[Habits, ...] = ()
    """Of one model, in each view, if this is suited to it."""

    name: ClassVar[str] = "classification"
    quality_name: ClassVar[str] = "accuracy"
    labels: ClassVar[LabelKind] = Classes()
    network_loss: ClassVar[str | None] = "cross_entropy"
    estimator_role: ClassVar[str | None] = "Classifier"
    served_as: ClassVar[tuple[str, ...]] = ("probabilities", "logits", "labels")

    ask = staticmethod(classifiers.ask)
    classes_of = staticmethod(classifiers.classes_of)
    from_outputs = staticmethod(classifiers.from_outputs)

    @staticmethod
    def read(table: pa.Table, where: str, classes: list[str] | None, needs_ids: bool = True) -> PredictionTable:
        return from_table(table, where, classes, needs_ids=needs_ids)

    @staticmethod
    def has_labels_like(examples: Examples) -> bool:
        return bool(examples.class_names) and examples.labels.ndim == 1

    @staticmethod
    def is_learned_by(estimator: Any) -> bool:
        return True

    @staticmethod
    def checked(model: Predictions, where: str) -> Predictions:
        model = replace(model, outputs_NC=as_classes(model.outputs_NC, model.kind))
        check_outputs(model, where)
        return model

    @staticmethod
    def each_quality(model: Predictions) -> Flags:
        return np.asarray(model.outputs_NC.argmax(axis=1) == model.labels)

    @classmethod
    def scorer(cls, examples: Examples, named: str | None) -> scorers.Scorer:
        return scorers.of_classes(super().scorer(examples, None), examples.labels, examples.class_names, named)

    @classmethod
    def mean_loss(cls, model: Predictions) -> float:
        p_NC = scipy.special.softmax(model.outputs_NC, axis=1) if model.kind == "logits" else model.outputs_NC
        return float(-np.log(p_NC[np.arange(len(model)), model.labels] + 1e-3).mean())

    @classmethod
    def has_learned(cls, model: Predictions, members: Flags) -> bool:
        return has_learned(model, members)

    @classmethod
    def describe_quality(cls, on_members: float, on_others: float | None) -> str:
        rest = "" if on_others is None else f" and {on_others:.1%} of the rest"
        return f"right on {on_members:.1%} of members{rest}"

    @staticmethod
    def mislabelled(examples: Examples, rows: Rows, rng: np.random.Generator) -> NDArray[Any]:
        classes = len(examples.class_names)
        return np.asarray((examples.labels[rows] + rng.integers(1, classes, len(rows))) % classes)

    @classmethod
    def of(cls, subject: Subject) -> Self:
        predictions = subject.predictions
        accuracy = check_accuracy(predictions) if subject.labelled else None
        task = cls(predictions.classes, recognise(predictions), accuracy, subject.labelled)
        return replace(task, familiar_views=task._familiar(each_view(predictions)))

    def _familiar(self, views: list[Predictions]) -> tuple[bool, ...]:
        """A model is about as sure of a view that it trained on as of the record, whoever its members are."""
        if len(views) == 1:
            return (True,)
        confidence_VN = np.stack([self._of_one_view(each, view)[Stat.CONFIDENCE] for view, each in enumerate(views)])
        familiar = confidence_VN[0].mean() - confidence_VN.mean(axis=1) <= _MOST_DROP * confidence_VN[0].std()
        if others := int((~familiar).sum()):
            log.info("The target is less sure of %d of the views, so only the learned attack uses those.", others)
        return tuple(familiar.tolist())

    @property
    def outputs(self) -> str:
        return str(self.output_format)

    def label_columns(self, subject: Subject) -> dict[str, NDArray[Any]]:
        names = np.array(subject.class_names, dtype=object)
        return {subject.label_name: names[subject.predictions.labels]} if self.labelled else {}

    def label_in_words(self, subject: Subject, row: int) -> str | None:
        return f"class {subject.class_names[subject.predictions.labels[row]]}" if self.labelled else None

    def classes(self, labels: NDArray[Any]) -> dict[int, Rows]:
        return rows_by_label(labels) if self.labelled else {}

    def fit_in_words(self, confidence: float) -> str:
        share = scipy.special.expit(confidence)
        words = "under 0.1%" if share < 0.001 else "over 99.9%" if share > 0.999 else f"{100 * share:.3g}%"
        return f"gives {'its label' if self.labelled else 'its own answer'} {words}"

    def what_ifs(self) -> list[Self]:
        # Without labels, a predicted class alone says nothing.
        cuts = [cut for cut in WHAT_IFS if self.labelled or not cut.label_only]
        formats = [self.output_format.cut_further(cut, self.class_count) for cut in cuts]
        return [replace(self, output_format=each, is_what_if=True) for each in formats if each != self.output_format]

    def at_full_precision(self) -> Self:
        return replace(self, output_format=FULL_PRECISION)

    def suited_to(self, sample: Predictions) -> Self:
        views = each_view(sample)[: len(self.familiar_views)] if self.labelled else []
        return replace(self, habits=tuple(class_signals(each, self.output_format, False)[1] for each in views))

    def signals(self, model: Predictions) -> Signals:
        wanted = len(self.familiar_views)
        given = each_view(model)[:wanted]
        if len(given) < wanted:
            raise InputError(f"A shadow has {len(given)} views of each record, and another has {wanted}.")
        every = [self._of_one_view(each, view) for view, each in enumerate(given)]
        return _over_views(every, self.familiar_views) if wanted > 1 else every[0]

    def _of_one_view(self, predictions: Predictions, view: int) -> Signals:
        if self.labelled:
            habits = self.habits[view] if self.habits else None
            return class_signals(predictions, self.output_format, not (view or self.is_what_if), habits)[0]
        # How sure each model is of its own answer.
        guessed = replace(predictions, labels=predictions.outputs_NC.argmax(axis=1))
        signals, _ = class_signals(guessed, self.output_format, with_outputs=False)
        return Signals(signals.stats_NS[:, : len(Stat)], signals.log_likelihood)


def _over_views(every: list[Signals], familiar: tuple[bool, ...]) -> Signals:
    """The familiar views' mean, which is steadier than any one. The others would drown what those show."""
    first, averaged = every[0], list(compress(every, familiar))
    mean_NS = np.mean([each.stats_NS for each in averaged], axis=0)
    mean_NS[:, Stat.QUALITY] = first[Stat.QUALITY]
    lead_VN = np.stack([each[ClassStat.MARGIN if first.classes else Stat.CONFIDENCE] for each in every])
    # Every other view is mirrored, which a model of digits or text never trains on.
    further = [lead_VN[0], lead_VN[::2].mean(axis=0), lead_VN.std(axis=0)]
    further += [] if all(familiar) else [lead_VN.mean(axis=0)]
    classes = first.classes and replace(first.classes, wrong_NC=np.mean([each.wrong_NC for each in averaged], axis=0))
    likelihood, width = np.mean([each.log_likelihood for each in averaged], axis=0), mean_NS.shape[1]
    places = tuple(range(width, width + len(further)))
    return Signals(np.column_stack([mean_NS, *further]), likelihood, classes=classes, further=places)
