"""A model that predicts several labels for each record, each with two classes or more.

In shapes, L counts labels, and K is the most classes that any has. A record's outputs are K for each label in turn,
with a probability of 0 where a label has fewer. Its labels are positions among their own classes, and the class names
run on from label to label, as in "smokes = yes".

Labels are correlated, so the attacks model a record's total loss, and never add up each label's evidence.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import scipy.optimize
import scipy.special
from numpy.typing import NDArray

from shadowgraph.attacks.signals import Signals, Stat
from shadowgraph.data.examples import Examples
from shadowgraph.data.labels.classes import positions
from shadowgraph.data.labels.kinds import LabelKind
from shadowgraph.data.outputs.predictions import (
    PredictionTable,
    as_classes,
    as_matrix,
    check_outputs,
    stored_class_names,
)
from shadowgraph.data.subject import Subject
from shadowgraph.data.tabular import columns
from shadowgraph.data.tabular.columns import Label
from shadowgraph.errors import InputError
from shadowgraph.metrics.sanity import FEWEST_TO_JUDGE, has_learned
from shadowgraph.progress import log
from shadowgraph.records import Flags, Floats, OutputKind, Predictions, Rows, row_blocks, rows_by_label
from shadowgraph.tasks import scorers
from shadowgraph.tasks.class_signals import leads
from shadowgraph.tasks.classifiers import class_name, has_a_raw_objective
from shadowgraph.tasks.multilabel_classes import (
    Classes,
    SeveralLabels,
    by_label,
    widths_of,
)
from shadowgraph.tasks.multilabel_tables import read_table, side_by_side
from shadowgraph.tasks.output_formats import FULL_PRECISION, WHAT_IFS, OutputFormat, recognise
from shadowgraph.tasks.task import Task

_ROUNDING = 1e-5  # Of a probability that was summed in float32.
_MOST_LABELS_APART = 16  # Each gives the learned attack three more features to fit.
_LEAST_LOSS = 1e-30  # So that a model that is certain of every label has a finite confidence.
_CLEARLY = 4  # Standard errors. Many labels are tested, and a weak model must not be refused by chance.
_LEAST_GAIN_BY_ORDER = 0.05  # In correlation. With many records, class weights alone can make a smaller one clear.


@dataclass(frozen=True)
class Multilabel(Task):
    widths: tuple[int, ...]
    """How many classes each label has."""
    output_format: OutputFormat

    name: ClassVar[str] = "multilabel"
    quality_name: ClassVar[str] = "accuracy"
    labels: ClassVar[LabelKind] = SeveralLabels()
    network_loss: ClassVar[str | None] = "binary_cross_entropy_with_logits"
    estimator_role: ClassVar[str | None] = "Classifier"

    @staticmethod
    def recognises(table: pa.Table) -> bool:
        """One that `train` wrote, or whose labels have names. Numbered columns and lists may be one-hot."""
        if "label" in table.column_names:
            return bool(by_label(stored_class_names(table) or [])) and columns.holds_rows(table["label"])
        return sum(name.startswith("label_") and not name[-1].isdecimal() for name in table.column_names) > 1

    @staticmethod
    def read(table: pa.Table, where: str, classes: list[str] | None, needs_ids: bool = True) -> PredictionTable:
        return read_table(table, where, classes, needs_ids, Multilabel.checked)

    @staticmethod
    def has_labels_like(examples: Examples) -> bool:
        return examples.labels.ndim > 1

    @staticmethod
    def is_learned_by(estimator: Any) -> bool:
        last = estimator[-1] if hasattr(estimator, "steps") else estimator
        binarizer = getattr(last, "label_binarizer_", None) or getattr(last, "_label_binarizer", None)
        is_indicator = getattr(binarizer, "y_type_", None) == "multilabel-indicator"
        return is_indicator or any(map(np.ndim, getattr(estimator, "classes_", ())))

    @staticmethod
    def adapted(learner: Any) -> Any:
        from sklearn.multioutput import MultiOutputClassifier  # It is slow to import.
        from sklearn.utils import get_tags

        tags = get_tags(learner[-1])
        return learner if tags.target_tags.multi_output and tags.classifier_tags else MultiOutputClassifier(learner)

    @staticmethod
    def ask(estimator: Any, inputs: Any, class_names: list[str], places: Rows | None) -> tuple[Floats, OutputKind]:
        classes = by_label(class_names)
        if not (hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")):
            raise InputError("Several labels must be classes. Audit a model of several quantities by its losses.")
        if not hasattr(estimator, "predict_proba"):
            return _one_score_each(estimator.decision_function(inputs), classes), "logits"
        if not isinstance(given := estimator.predict_proba(inputs), list):
            return _one_score_each(given, classes), "logits" if has_a_raw_objective(estimator) else "probabilities"
        _check_count(len(given), classes)
        known = [np.asarray(each) for each in estimator.classes_]
        if places is None:
            found = [_places(own, name, classes[name]) for own, name in zip(known, classes, strict=True)]
        else:
            found = [places[each.astype(np.intp)] for each in known]
        return side_by_side(given, found, classes), "probabilities"

    @staticmethod
    def from_outputs(
        examples: Examples, outputs: Any, classes: Sequence[Label] | None, kind: OutputKind | None
    ) -> Predictions:
        """A score for each label, a row of classes for each, or as in scikit-learn a list of a matrix for each."""
        own = by_label(examples.class_names)
        if isinstance(outputs, list) and np.ndim(outputs[0]) == 2 and len(outputs[0]) == len(examples):
            _check_count(len(outputs), own)
            outputs = side_by_side(outputs, [np.arange(each.shape[1]) for each in outputs], own)
        given: Floats = as_matrix(outputs, len(examples)).astype(np.float64)
        if given.shape[1] != len(own) * max(widths_of(own)):
            given = _one_score_each(given, own)
        if kind == "logits" or given.min() < -_ROUNDING or given.max() > 1 + _ROUNDING:
            return Predictions(examples.ids, examples.labels, given, "logits")
        return Predictions(examples.ids, examples.labels, given.clip(0, 1), "probabilities")

    @staticmethod
    def checked(model: Predictions, where: str) -> Predictions:
        count = model.labels.shape[1]
        if model.classes % count:
            raise InputError(f"{where} has {model.classes} outputs for {count} labels. Give as many for each label.")
        check_outputs(stacked := _stacked(model), where, rows_per_record=count)
        if not 0 <= model.labels.min() <= model.labels.max() < stacked.classes:
            raise InputError(f"{where} has outputs for {stacked.classes} classes of a label, and labels beyond those.")
        p_MK = scipy.special.softmax(stacked.outputs_NC, axis=1) if model.kind == "logits" else stacked.outputs_NC
        return replace(model, outputs_NC=p_MK.reshape(len(model), -1), kind="probabilities")

    @staticmethod
    def each_quality(model: Predictions) -> Floats:
        stacked = _stacked(model)
        return np.asarray((stacked.outputs_NC.argmax(axis=1) == stacked.labels).reshape(len(model), -1).mean(axis=1))

    @classmethod
    def scorer(cls, examples: Examples, named: str | None) -> scorers.Scorer:
        return scorers.of_classes(super().scorer(examples, None), examples.labels, examples.class_names, named)

    @classmethod
    def mean_loss(cls, model: Predictions) -> float:
        stacked = _stacked(cls.checked(model, "The model"))
        return float(-np.log(stacked.outputs_NC[np.arange(len(stacked)), stacked.labels] + 1e-3).mean())

    @classmethod
    def has_learned(cls, model: Predictions, members: Flags) -> bool:
        stacked, count = _stacked(model), model.labels.shape[1]
        return any(has_learned(stacked.take(np.arange(n, len(stacked), count)), members) for n in range(count))

    @staticmethod
    def mislabelled(examples: Examples, rows: Rows, rng: np.random.Generator) -> NDArray[Any]:
        widths = np.array(widths_of(by_label(examples.class_names)))
        return np.asarray((examples.labels[rows] + rng.integers(1, widths, (len(rows), len(widths)))) % widths)

    @classmethod
    def of(cls, subject: Subject) -> Self:
        model, classes = subject.predictions, by_label(subject.class_names)
        task = cls(widths_of(classes), recognise(_stacked(model)))
        log.info("The target is right on %.1f%% of the labels of %s records.", 100 * task.quality(model), len(model))
        if len(model) >= FEWEST_TO_JUDGE and (fault := _mismatch(model, list(classes))):
            raise InputError(
                f"The target's outputs don't belong to these labels: {fault}. Give the labels in the order of the "
                "model's outputs, coded as they were in training. An audit of these outputs would miss any leak."
            )
        return task

    @property
    def outputs(self) -> str:
        return str(self.output_format)

    def what_ifs(self) -> list[Self]:
        formats = [self.output_format.cut_further(cut, max(self.widths)) for cut in WHAT_IFS]
        return [replace(self, output_format=each) for each in formats if each != self.output_format]

    def at_full_precision(self) -> Self:
        return replace(self, output_format=FULL_PRECISION)

    def signals(self, model: Predictions) -> Signals:
        phi_NL, correct_NL = np.empty(model.labels.shape), np.empty(model.labels.shape, bool)
        for rows in row_blocks(model.outputs_NC):
            labels_NL = model.labels[rows]
            outputs_MK = as_classes(model.outputs_NC[rows].reshape(labels_NL.size, -1), model.kind)
            log_p_MK = self.output_format.log_probabilities(outputs_MK, model.kind)
            correct_NL[rows] = log_p_MK.argmax(axis=1).reshape(labels_NL.shape) == labels_NL
            phi_NL[rows] = leads(log_p_MK, labels_NL.ravel())[2].reshape(labels_NL.shape)
        total = np.logaddexp(0, -phi_NL).sum(axis=1)
        confidence, quality = -np.log(total + _LEAST_LOSS), correct_NL.mean(axis=1)
        further = [
            phi_NL.mean(axis=1),
            phi_NL.min(axis=1),
            *(phi_NL.T if len(self.widths) <= _MOST_LABELS_APART else ()),
        ]
        # Records differ far more than one record's models do, so the attack that models each one's spread runs too.
        stats_NS = np.column_stack([confidence, np.exp(-total), quality, confidence, *np.arcsinh(further)])
        return Signals(stats_NS, -total, len(Stat), further=tuple(range(len(Stat) + 1, stats_NS.shape[1])))

    def fit_in_words(self, confidence: float) -> str:
        return f"gives its labels together {np.exp(-np.exp(-confidence)):.1%}"

    def label_columns(self, subject: Subject) -> dict[str, NDArray[Any]]:
        pairs = zip(by_label(subject.class_names).items(), subject.predictions.labels.T, strict=True)
        return {name: np.array(classes, dtype=object)[labels] for (name, classes), labels in pairs}

    def label_in_words(self, subject: Subject, row: int) -> str:
        return ", ".join(subject.class_names[place] for place in self._starts + subject.predictions.labels[row])

    def classes(self, labels: NDArray[Any]) -> dict[int, Rows]:
        pairs = zip(self._starts.tolist(), labels.T, strict=True)
        return {start + label: rows for start, each in pairs for label, rows in rows_by_label(each).items()}

    @property
    def _starts(self) -> Rows:
        """Of each label's classes, among the class names."""
        return np.cumsum([0, *self.widths[:-1]])


def _stacked(model: Predictions) -> Predictions:
    """As one label's would be, with a row for each label of each record."""
    outputs_MK = as_classes(model.outputs_NC.reshape(model.labels.size, -1).astype(np.float64, copy=False), model.kind)
    ids = model.ids.take(np.arange(len(model)).repeat(model.labels.shape[1]))
    return Predictions(ids, model.labels.ravel(), outputs_MK, model.kind)


def _check_count(outputs: int, classes: Classes) -> None:
    if outputs != len(classes):
        raise InputError(
            f"The model has {outputs} outputs for {len(classes)} labels. Name each of its labels, in order."
        )


def _one_score_each(outputs: Any, classes: Classes) -> Floats:
    scores_NL = as_matrix(outputs, len(outputs))
    _check_count(scores_NL.shape[1], classes)
    if wide := next((name for name, names in classes.items() if len(names) != 2), None):
        raise InputError(f"The model gives one score for each label, and '{wide}' has {len(classes[wide])} classes.")
    return scores_NL


def _places(known: NDArray[Any], label: str, names: list[str]) -> Rows:
    """Of a fitted model's classes among a label's. Booleans may have been read as 0 and 1."""
    found = positions([class_name(each) for each in known], names)
    if known.dtype == bool and found.min() < 0:
        found = positions(known.astype(int).tolist(), names)
    if found.min() < 0:
        raise InputError(f"The model's output for '{label}' has a class that this column lacks. Are they in its order?")
    return found


def _mismatch(model: Predictions, names: list[str]) -> str | None:
    """By how each label correlates with each output, which holds for a rare label and under class weights too."""
    count, labels = model.labels.shape
    p_NLK = model.outputs_NC.reshape(count, labels, -1)
    has_NLK = model.labels[:, :, None] == np.arange(p_NLK.shape[2])
    p_NLK, has_NLK = ((each - each.mean(axis=0)) / (each.std(axis=0) + 1e-12) for each in (p_NLK, has_NLK))
    first = np.random.default_rng(0x5A17).random(count) < 0.5  # It finds the best order, and the rest test that.
    _, output_of = scipy.optimize.linear_sum_assignment(
        np.tensordot(has_NLK[first], p_NLK[first], ([0, 2], [0, 2])), maximize=True
    )
    own_NL, moved = (has_NLK * p_NLK).mean(axis=2), np.flatnonzero(output_of != np.arange(labels))

    def is_clear(values_N: Floats, least: float = 0) -> bool:
        return bool(values_N.mean() > max(least, _CLEARLY * values_N.std() / math.sqrt(len(values_N))))

    gain_NL = ((has_NLK * p_NLK[:, output_of]).mean(axis=2) - own_NL)[~first]
    if len(moved) and is_clear(gain_NL[:, moved].mean(axis=1), _LEAST_GAIN_BY_ORDER):
        clearest = int(gain_NL.mean(axis=0).argmax())
        return f"'{names[clearest]}' follows the output in the place of '{names[output_of[clearest]]}'"
    if inverted := [
        name for name, own_N in zip(names, own_NL.T, strict=True) if is_clear(-own_N, _LEAST_GAIN_BY_ORDER)
    ]:
        return f"the classes of '{inverted[0]}' are in another order"
    return None if any(map(is_clear, [own_NL.mean(axis=1), *own_NL.T])) else "it is no better than chance on any"
