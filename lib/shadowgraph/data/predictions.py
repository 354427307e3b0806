"""Prediction tables: `id`, `label`, then `prediction` or `logits`, and `member` where known."""

import json
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from shadowgraph.data import columns
from shadowgraph.data.classes import infer_classes, number_labels, numbered, positions
from shadowgraph.errors import InputError, advice_on_classes
from shadowgraph.records import Flags, Floats, Membership, OutputKind, Predictions, decimals_of
from shadowgraph.storage import parquet

_COLUMN_OF: dict[OutputKind, str] = {"probabilities": "prediction", "logits": "logits"}
_CLASSES_IN_METADATA = b"shadowgraph.classes"
_SUM_TOLERANCE = 0.02  # Enough for outputs in bf16, or cut to two significant digits.
_LARGEST_LOGIT = 1e30
_ROWS_TO_RECOGNISE_PROBABILITIES = 20


@dataclass(frozen=True)
class PredictionTable:
    predictions: Predictions
    class_names: list[str]
    membership: Membership | None
    labelled: bool = True
    """If the table has no labels, each record's label is the class that the model gives it."""

    def in_order_of(self, class_names: list[str]) -> Self:
        """Where both lists name the same classes, moves the outputs to their places in the other."""
        place = positions(self.class_names, class_names)
        unnamed = class_names == numbered(len(class_names))
        if unnamed or sorted(place) != list(range(len(class_names))) or (place == np.arange(len(place))).all():
            return self
        old = self.predictions
        moved = replace(old, labels=place[old.labels], outputs_NC=old.outputs_NC[:, np.argsort(place)])
        return replace(self, predictions=moved, class_names=class_names)


def to_table(predictions: Predictions, members: Flags | None = None) -> pa.Table:
    known = {"id": predictions.ids, "label": predictions.labels}
    outputs = {_COLUMN_OF[predictions.kind]: parquet.matrix_column(predictions.outputs_NC)}
    return pa.table(known | ({} if members is None else {"member": members}) | outputs)


def with_class_names(table: pa.Table, names: list[str]) -> pa.Table:
    """Marks the labels as positions in this list. Otherwise, in classes called 1 to 3, label 1 would be the first."""
    return table.replace_schema_metadata({**(table.schema.metadata or {}), _CLASSES_IN_METADATA: json.dumps(names)})


def from_table(
    table: pa.Table, where: str, classes: list[str] | None = None, needs_ids: bool = True
) -> PredictionTable:
    """`classes` names the outputs in order, for a table whose columns only number them.

    Rows' numbers may stand in for ids only where no other table is joined to this one.
    """
    ids = columns.text_ids(table, where) if needs_ids or "id" in table.column_names else numbered(len(table))
    if not ids:
        raise InputError(f"{where} has no rows.")
    columns.check_unique(ids, where)
    outputs_NC, kind, named = _read_outputs(table, where)
    labels, count = columns.labels(table, "label", where), outputs_NC.shape[1]
    stored = json.loads((table.schema.metadata or {}).get(_CLASSES_IN_METADATA, "null"))
    names = stored or named or classes
    names = names or (numbered(count) if isinstance(labels[0], int) else infer_classes(labels, where))
    if len(names) != count:
        raise InputError(
            f"{where} has {count} outputs, but {len(names)} classes are known: {', '.join(names[:12])}. "
            + advice_on_classes(count, len(names))
        )
    predictions = Predictions(
        ids, number_labels(labels, numbered(count) if stored else names, ids, where), outputs_NC, kind
    )
    check_outputs(predictions, where)
    return PredictionTable(
        predictions, names, columns.members(table, where) if "member" in table.column_names else None
    )


def _read_outputs(table: pa.Table, where: str) -> tuple[Floats, OutputKind, list[str] | None]:
    """Also returns the classes' names, if the columns give them."""
    # Logits first: where a table has both, they keep what probabilities lose to rounding.
    for kind, name in reversed(_COLUMN_OF.items()):
        suffixes = [c.removeprefix(f"{name}_") for c in table.column_names if c.startswith(f"{name}_")]
        # Beside a column for each class, a plain 'prediction' is the predicted label.
        if len(suffixes) < 2 and name in table.column_names:
            return as_classes(columns.vectors(table, name, where), kind), kind, None
        if len(suffixes) == 1:
            raise InputError(f"{where} has only {name}_{suffixes[0]}. Give every class, or class 1 as '{name}'.")
        if suffixes:
            if all(suffix.isdecimal() for suffix in suffixes):
                suffixes.sort(key=int)
            outputs_NC = columns.numbers(table, [f"{name}_{suffix}" for suffix in suffixes], where)
            names = [str(int(suffix)) if suffix.isdecimal() else suffix for suffix in suffixes]
            return outputs_NC, kind, None if names == numbered(len(names)) else names
    raise InputError(
        f"{where} has no outputs: a 'prediction' or 'logits' column, or prediction_0, prediction_1 and so on. "
        f"Its columns are: {', '.join(table.column_names[:12])}."
    )


def as_classes(outputs_NC: Floats, kind: OutputKind) -> Floats:
    """A binary model may give only class 1's probability, or its log-odds."""
    if outputs_NC.shape[1] > 1:
        return outputs_NC
    class_one = outputs_NC.astype(np.float64)
    if kind == "logits":
        return np.hstack([np.zeros_like(class_one), class_one])
    both, decimals = np.hstack([1 - class_one, class_one]), decimals_of(class_one)
    return both.round(decimals) if decimals else both


def check_outputs(predictions: Predictions, where: str) -> None:
    outputs_NC = predictions.outputs_NC

    def refuse(wrong: Flags | np.bool_, cause: str) -> None:
        if wrong.any():
            row = int(np.argmax(wrong))
            total = f"{outputs_NC[row].sum():.4g}" if "{total}" in cause else ""
            raise InputError(f"{where}: row {row + 1} (id '{predictions.ids[row]}') {cause.format(total=total)}.")

    refuse(np.isnan(outputs_NC).any(axis=1), "has an output that is empty or NaN")
    if predictions.kind == "logits":  # Minus infinity is the log of a probability of 0.
        refuse(~(np.abs(outputs_NC.max(axis=1)) < _LARGEST_LOGIT), "has an infinite logit")
        if _look_like_probabilities(outputs_NC):
            raise InputError(
                f"{where}: these are given as logits, but are probabilities, which would weaken the audit."
            )
        return
    refuse(
        ((outputs_NC < 0) | (outputs_NC > 1 + 1e-6)).any(axis=1),
        "has a probability outside 0 to 1. If these are logits, say so; if percentages, divide by 100",
    )
    shown = outputs_NC > 0
    decimals = decimals_of(outputs_NC)
    step = 0.5 * 10.0**-decimals if decimals else 0.0
    slack = np.maximum(_SUM_TOLERANCE, step * shown.sum(axis=1)) + 1e-6
    # A class that a top-k API left out weighs no more than the smallest one shown.
    smallest = np.where(shown.any(axis=1), outputs_NC.min(axis=1, where=shown, initial=1), 0)
    hidden = (~shown).sum(axis=1) * (smallest + step)
    totals = outputs_NC.sum(axis=1, dtype=np.float64)
    refuse((totals > 1 + slack) | (totals + hidden < 1 - slack), "has probabilities that sum to {total}, not 1")


def _look_like_probabilities(outputs_NC: Floats) -> bool:
    if len(outputs_NC) < _ROWS_TO_RECOGNISE_PROBABILITIES or outputs_NC.min() < 0:
        return False
    return bool(outputs_NC.any() and outputs_NC.sum(axis=1).max() <= 1 + _SUM_TOLERANCE)
