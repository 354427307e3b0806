"""Prediction tables: `id`, then `prediction` or `logits`, and `label` and `member` where known."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph import limits
from shadowgraph.data.labels.classes import are_numbers, number_labels, numbered, positions, some_of
from shadowgraph.data.outputs import output_classes, views
from shadowgraph.data.tabular import columns
from shadowgraph.data.tabular.coded import Coded
from shadowgraph.errors import InputError, advice_on_classes
from shadowgraph.ids import Ids
from shadowgraph.progress import log
from shadowgraph.records import Flags, Floats, Membership, OutputKind, Predictions, Rows, decimals_of, row_blocks
from shadowgraph.storage import parquet

_COLUMN_OF: dict[OutputKind, str] = {"probabilities": "prediction", "logits": "logits"}
_CLASSES_IN_METADATA = b"shadowgraph.classes"
_MISNAMED_LABEL = re.compile(
    r"(true|fine|class|gt|y)?[ _]?(labels?|class|targets?|true)|y|gt|actual|(ground[ _])?truth"
)
_SUM_TOLERANCE = 0.02  # Enough for outputs in bf16, or cut to two significant digits.
_LARGEST_LOGIT = 1e30
_FIRST_TRIED = 100
_ROWS_TO_RECOGNISE_PROBABILITIES = 20


@dataclass(frozen=True)
class PredictionTable:
    predictions: Predictions
    class_names: list[str]
    membership: Membership | None
    labelled: bool = True
    """If the table has no labels, each record's label is the class that the model gives it."""

    def in_order_of(self, class_names: list[str], where: str = "A prediction table") -> Self:
        """Moves the outputs to their classes' places in another list. A class that has no output gets probability 0.

        An output that is not in the list is dropped, if it is no record's label or predicted class.
        """
        own, old = self.class_names, self.predictions
        if own == class_names:
            return self
        place = positions(own, class_names)
        kept = place >= 0
        distinct = len(set(place[kept])) == kept.sum()
        if len(own) == len(class_names) and (class_names == numbered(len(own)) or not (kept.all() and distinct)):
            return self  # The outputs go by position. Whoever joins the tables compares their records' labels.
        by_name = len(own) == len(class_names) or are_numbers(own) == are_numbers(class_names)
        if not (by_name and distinct and kept[old.labels].all() and kept[old.outputs_NC.argmax(axis=1)].all()):
            raise InputError(
                f"{where} has {len(own)} classes ({some_of(own)}), which can't be lined up with the audit's "
                f"{len(class_names)} ({some_of(class_names)}). Give every table a column for each class, "
                f"named as in prediction_{class_names[0]}, with 0 for a class that its model lacks."
            )

        def reordered(old_NC: Floats) -> Floats:
            outputs_NC = _spread(old_NC[:, kept], old.kind, place[kept], len(class_names))
            if old.kind == "probabilities" and not kept.all():
                outputs_NC /= 1 - old_NC[:, ~kept].sum(axis=1, keepdims=True)
            return outputs_NC

        moved = replace(views.in_every_view(old, reordered), labels=place[old.labels])
        return replace(self, predictions=moved, class_names=class_names)

    def with_classes_of(self, other: "PredictionTable") -> Self:
        """Adds the classes that only the other table's records have, each with probability 0."""
        theirs = other.class_names
        if len(theirs) <= len(self.class_names):
            return self
        used = np.union1d(other.predictions.labels, other.predictions.outputs_NC.argmax(axis=1))
        if (positions([theirs[c] for c in used], self.class_names) >= 0).all():
            return self
        return self.in_order_of(theirs, "The target")


def _spread(outputs_NC: Floats, kind: OutputKind, places: Rows, classes: int) -> Floats:
    wide_NC = np.full((len(outputs_NC), classes), -np.inf if kind == "logits" else 0, outputs_NC.dtype)
    wide_NC[:, places] = outputs_NC
    return wide_NC


def to_table(predictions: Predictions, members: Flags | None = None) -> pa.Table:
    known = {"id": predictions.ids, "label": label_column(predictions.labels)}
    outputs = {_COLUMN_OF.get(predictions.kind, "prediction"): parquet.matrix_column(predictions.outputs_NC)}
    if predictions.detail and predictions.detail.is_whole:
        known, outputs = {"id": predictions.ids}, {}
    outputs |= predictions.detail.to_columns() if predictions.detail else {}
    return pa.table(known | ({} if members is None else {"member": members}) | outputs)


def label_column(labels: NDArray[Any]) -> pa.Array:
    return pa.array(labels) if labels.ndim == 1 else parquet.matrix_column(labels)


def stored_class_names(table: pa.Table) -> list[str] | None:
    names: list[str] | None = json.loads((table.schema.metadata or {}).get(_CLASSES_IN_METADATA, "null"))
    return names


def with_class_names(table: pa.Table, names: list[str]) -> pa.Table:
    """Marks the labels as positions in this list. Otherwise, in classes called 1 to 3, label 1 would be the first."""
    return table.replace_schema_metadata({**(table.schema.metadata or {}), _CLASSES_IN_METADATA: json.dumps(names)})


def ids_and_membership(table: pa.Table, where: str, needs_ids: bool) -> tuple[Ids, Membership | None]:
    """Rows' numbers may stand in for ids only where no other table is joined to this one."""
    ids = columns.text_ids(table, where) if needs_ids or "id" in table.column_names else Ids.numbered(range(len(table)))
    if not ids:
        raise InputError(f"{where} has no rows.")
    columns.check_unique(ids, where)
    return ids, columns.members(table, where) if "member" in table.column_names else None


def from_table(
    table: pa.Table, where: str, classes: list[str] | None = None, needs_ids: bool = True
) -> PredictionTable:
    """`classes` names the outputs in order, for a table whose columns only number them."""
    ids, membership = ids_and_membership(table, where, needs_ids)
    member = membership.member if membership else np.zeros(len(ids), dtype=bool)
    stored = stored_class_names(table)
    labels, one_hot_width = _read_labels(table, where)

    if predicted := _predicted_classes(table, labels, stored or classes, where):
        known = stored or classes or (numbered(one_hot_width) if one_hot_width else None)
        outputs_NC, kind, named = _as_one_hot(predicted, labels or predicted, known, where)
    else:
        outputs_NC, kind, named = _read_outputs(table, where)
    count = outputs_NC.shape[1]
    limits.check_classes(where, count)
    check_outputs(Predictions(ids, np.zeros(len(ids), np.int64), outputs_NC, kind), where)

    by_position = bool(stored) or one_hot_width == count or not labels
    if by_position:
        names = every = stored or named or classes or numbered(count)
    elif named:
        names, every = named, output_classes.with_unseen(named, labels, member, where)
    else:
        names, every = output_classes.name_outputs(outputs_NC, ids, labels, member, classes, where)
    if len(names) != count:
        raise InputError(
            f"{where} has {count} outputs, but {len(names)} classes are known: {some_of(names)}. "
            + advice_on_classes(count, len(names))
        )
    found = number_labels(labels, numbered(count) if by_position else every, ids, where)
    further = [_read_view(table, name, ids, kind, count, where) for name in views.columns_in(table, where)]
    outputs = [outputs_NC, *further]
    if every != names:
        limits.check_classes(where, len(every), len(ids))
        outputs = [_spread(each, kind, positions(names, every), len(every)) for each in outputs]
        lacking = some_of(list(filterfalse(set(names).__contains__, every)))
        log.info("%s has no output for these classes, so their probability is 0: %s.", where, lacking)
    predictions = Predictions(ids, found if labels else outputs[0].argmax(axis=1), outputs[0], kind)
    return PredictionTable(views.with_views(predictions, outputs), every, membership, labelled=bool(labels))


def _read_view(table: pa.Table, name: str, ids: Ids, kind: OutputKind, classes: int, where: str) -> Floats:
    outputs_NC = as_classes(columns.vectors(table, name, where), kind)
    if outputs_NC.shape[1] != classes:
        raise InputError(f"{where} has {classes} outputs for each record, but {outputs_NC.shape[1]} in '{name}'.")
    check_outputs(Predictions(ids, np.zeros(len(ids), np.int64), outputs_NC, kind), f"{where}, '{name}'")
    return outputs_NC


def _read_labels(table: pa.Table, where: str) -> tuple[Coded, int | None]:
    """No labels, if the table has none. For one-hot labels, also their width."""
    if "label" in table.column_names:
        labels = columns.labels(table, "label", where)
        are_rows = isinstance(labels[0], int) and columns.holds_rows(table["label"])
        width = columns.vectors(table.slice(0, 1), "label", where).shape[1] if are_rows else 1
        return labels, width if width > 1 else None
    spread = [name for name in table.column_names if name.startswith("label_")]
    if len(spread) > 1 and set(spread) == {f"label_{number}" for number in range(len(spread))}:
        rows_NC = columns.numbers(table, [f"label_{number}" for number in range(len(spread))], where)
        return Coded.of_column(pa.chunked_array([columns.one_hot(rows_NC, "label", where)])), len(spread)
    # Going on without labels would leave out the strongest attacks.
    for name in spread or filter(_MISNAMED_LABEL.fullmatch, table.column_names):
        raise InputError(
            f"{where} has no 'label' column, but has '{name}'. Give each record's true class in one column called "
            f"'label', or remove '{name}' to audit without labels."
        )
    return Coded.of([]), None


def _predicted_classes(table: pa.Table, labels: Coded, classes: list[str] | None, where: str) -> Coded | None:
    """From a table whose only output is a `prediction` of names or whole numbers. Otherwise, None."""
    outputs = [name for name in table.column_names if name.partition("_")[0] in _COLUMN_OF.values()]
    if outputs != ["prediction"] or columns.holds_rows(columns.complete(table, "prediction", where)):
        return None
    try:
        for rows in (table.slice(0, _FIRST_TRIED), table):
            predicted = columns.labels(rows, "prediction", where)
    except InputError:  # Fractions.
        return None
    if any(re.fullmatch(r"\d*[.,]\d+", str(each)) for each in set(predicted.values) - set(labels.values)):
        return None  # Fractions, and a cell that is not a number.
    # Of two classes, 0 and 1 are also the probability of class 1.
    return None if set(predicted.values) <= {0, 1} and len(classes or labels.values) <= 2 else predicted


def _as_one_hot(
    predicted: Coded, labels: Coded, classes: list[str] | None, where: str
) -> tuple[Floats, OutputKind, list[str] | None]:
    names = output_classes.name_predicted(predicted, labels, classes, where)
    if not 2 <= len(names) <= limits.MAX_PREDICTED_CLASSES:
        raise InputError(
            f"{where}: its labels and predictions name {len(names):,} classes. A table of predicted classes may have "
            f"2 to {limits.MAX_PREDICTED_CLASSES:,}."
        )
    limits.check_classes(where, len(names), len(predicted))
    outputs_NC = np.zeros((len(predicted), len(names)), np.float32)
    outputs_NC[np.arange(len(predicted)), positions(predicted, names)] = 1
    return outputs_NC, "probabilities", names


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
            outputs_NC = columns.numbers(table, [f"{name}_{suffix}" for suffix in suffixes], where, narrow=True)
            names = [str(int(suffix)) if suffix.isdecimal() else suffix for suffix in suffixes]
            return outputs_NC, kind, None if names == numbered(len(names)) else names
    raise InputError(
        f"{where} has no outputs: a 'prediction' or 'logits' column, or prediction_0, prediction_1 and so on. "
        f"Its columns are: {', '.join(table.column_names[:12])}."
    )


def as_matrix(outputs: Any, records: int) -> NDArray[Any]:
    """What a model returned, with a row for each record."""
    given = np.asarray(outputs.detach().cpu() if hasattr(outputs, "detach") else outputs)
    if given.shape[:1] != (records,):
        raise InputError(
            f"The model was given {records:,} records, and its outputs have shape {given.shape}. It must give one "
            "output, or one row of them, for each record."
        )
    return given.reshape(records, -1)


def finite_numbers(values_NK: Floats, name: str, ids: Ids, where: str) -> Floats:
    """One for each record."""
    if values_NK.shape[1] > 1:
        raise InputError(
            f"{where} must give one finite number for each record, and has {values_NK.shape[1]} in '{name}'."
        )
    if len(wrong := np.flatnonzero(~np.isfinite(values_NK))):
        raise InputError(f"{where}: row {wrong[0] + 1} (id '{ids[wrong[0]]}') has a '{name}' that is NaN or infinite.")
    return values_NK[:, 0].astype(np.float64)


def as_classes(outputs_NC: Floats, kind: OutputKind) -> Floats:
    """A binary model may give only class 1's probability, or its log-odds."""
    if outputs_NC.shape[1] > 1:
        return outputs_NC
    class_one = outputs_NC.astype(np.float64)
    if kind == "logits":
        return np.hstack([np.zeros_like(class_one), class_one])
    both, decimals = np.hstack([1 - class_one, class_one]), decimals_of(class_one)
    return both.round(decimals) if decimals else both


def check_outputs(predictions: Predictions, where: str, rows_per_record: int = 1) -> None:
    outputs_NC = predictions.outputs_NC

    def refuse(is_wrong: Callable[[Floats], Flags], cause: str) -> None:
        """`is_wrong` tells it of each row of a block, or of each output."""
        for rows in row_blocks(outputs_NC):
            if (wrong := is_wrong(outputs_NC[rows])).any():
                row = rows.start + int(np.argwhere(wrong)[0, 0])
                total = f"{outputs_NC[row].sum():.4g}" if "{total}" in cause else ""
                place = f"row {row // rows_per_record + 1} (id '{predictions.ids[row]}')"
                raise InputError(f"{where}: {place} {cause.format(total=total)}.")

    # Most faults show in these two, which take a tenth of the time of a look at each row.
    lowest, highest = outputs_NC.min(initial=np.inf), outputs_NC.max(initial=-np.inf)
    if np.isnan(lowest):
        refuse(np.isnan, "has an output that is empty or NaN")
    if predictions.kind == "logits":
        if max(-lowest, highest) >= _LARGEST_LOGIT:  # Minus infinity is the log of a probability of 0.
            refuse(lambda some: ~(np.abs(some.max(axis=1)) < _LARGEST_LOGIT), "has an infinite logit")
        is_enough = len(outputs_NC) >= _ROWS_TO_RECOGNISE_PROBABILITIES
        if is_enough and lowest >= 0 and highest > 0 and _totals(outputs_NC).max() <= 1 + _SUM_TOLERANCE:
            raise InputError(
                f"{where}: these are given as logits, but are probabilities, which would weaken the audit."
            )
        return
    if lowest < 0 or highest > 1:
        refuse(
            lambda some: (some < 0) | (some > 1 + 1e-6),
            "has a probability outside 0 to 1. If these are logits, say so; if percentages, divide by 100",
        )
    if (np.abs(_totals(outputs_NC) - 1) > _SUM_TOLERANCE).any():
        decimals = decimals_of(outputs_NC)
        step = 0.5 * 10.0**-decimals if decimals else 0.0
        refuse(lambda some: _do_not_sum_to_one(some, step), "has probabilities that sum to {total}, not 1")


def _totals(outputs_NC: Floats) -> Floats:
    return np.asarray(np.einsum("nc->n", outputs_NC, dtype=np.float64))


def _do_not_sum_to_one(p_NC: Floats, step: float) -> Flags:
    """Rounding may have moved each by `step`."""
    totals, shown = _totals(p_NC), p_NC > 0
    counts = shown.sum(axis=1)
    slack = np.maximum(_SUM_TOLERANCE, step * counts) + 1e-6
    # A class that a top-k API left out weighs no more than the smallest one shown.
    smallest = np.where(counts > 0, np.where(shown, p_NC, 1).min(axis=1), 0)
    hidden = (p_NC.shape[1] - counts) * (smallest + step)
    return np.asarray((totals > 1 + slack) | (totals + hidden < 1 - slack))
