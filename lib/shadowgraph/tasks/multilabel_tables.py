"""A prediction table of several labels: lists that go by position, or columns that are named for each label."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.data.labels.classes import coded, numbered
from shadowgraph.data.outputs.predictions import (
    PredictionTable,
    as_classes,
    ids_and_membership,
    stored_class_names,
)
from shadowgraph.data.tabular import columns
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.records import Floats, OutputKind, Predictions, Rows
from shadowgraph.tasks.multilabel_classes import (
    Classes,
    by_label,
    classes_among,
    joined_names,
    numbered_labels,
    unnamed,
    widths_of,
)


def read_table(
    table: pa.Table,
    where: str,
    classes: list[str] | None,
    needs_ids: bool,
    checked: Callable[[Predictions, str], Predictions],
) -> PredictionTable:
    """`checked` gives the outputs as a probability for each class of each label."""
    ids, membership = ids_and_membership(table, where, needs_ids)
    wanted = by_label(classes or [])
    if classes and not wanted:
        raise InputError("Each of several labels has the classes that its columns name. Leave `classes` out.")
    kind: OutputKind = "logits" if any(n.startswith("logits") for n in table.column_names) else "probabilities"
    read = _from_lists if "label" in table.column_names else _from_columns
    own, labels_NL, outputs_NC = read(table, "logits" if kind == "logits" else "prediction", wanted, ids, where)
    model = checked(Predictions(ids, labels_NL, outputs_NC, kind), where)
    own = own or {name: numbered(model.classes // labels_NL.shape[1]) for name in unnamed(labels_NL.shape[1])}
    if len(own) != labels_NL.shape[1] or (labels_NL >= widths_of(own)).any():
        raise InputError(f"{where} does not have the audit's {len(own)} labels, each with its classes.")
    return PredictionTable(model, classes or joined_names(own), membership)


def side_by_side(given: Sequence[Floats], places: Sequence[Rows], classes: Classes, fill: float = 0) -> Floats:
    outputs_NLK = np.full((len(given[0]), len(classes), max(widths_of(classes))), fill, dtype=np.float64)
    for number, (label, own_NK, own) in enumerate(zip(classes, given, places, strict=True)):
        if own.max() >= outputs_NLK.shape[2]:
            raise InputError(f"The model gives {len(own)} outputs for '{label}', which has fewer classes.")
        outputs_NLK[:, number, own] = own_NK
    return outputs_NLK.reshape(len(outputs_NLK), -1)


def _from_lists(
    table: pa.Table, output: str, wanted: Classes, ids: Ids, where: str
) -> tuple[Classes, NDArray[np.int64], Floats]:
    """`label` holds a position for each label, and the outputs go by position too."""
    labels_NL = columns.vectors(table, "label", where)
    if labels_NL.shape[1] < 2 or (labels_NL % 1 != 0).any():
        raise InputError(f"{where} needs a list of whole numbers in each 'label', or a column label_<name> for each.")
    own = by_label(stored_class_names(table) or [])
    if set(own) == set(wanted) and list(own) != list(wanted):
        raise InputError(f"{where} has the audit's labels in another order: {', '.join(own)}.")
    return wanted or own, labels_NL.astype(np.int64), columns.vectors(table, output, where)


def _from_columns(
    table: pa.Table, output: str, wanted: Classes, ids: Ids, where: str
) -> tuple[Classes, NDArray[np.int64], Floats]:
    """Each label_<name> has prediction_<name> for its second class, or prediction_<name>_<class> for each."""
    names = [name.removeprefix("label_") for name in table.column_names if name.startswith("label_")]
    if len(names) < 2:
        raise InputError(f"{where} needs a list in each 'label', or a column label_<name> for each of several labels.")
    if sorted(names) == sorted(in_order := [name.lower() for name in wanted]):
        names = in_order
    spelled = {name.lower(): name for name in table.column_names}
    given = [columns.labels(table, f"label_{name}", where) for name in names]
    classes, blocks = {}, []
    for name, labels in zip(names, given, strict=True):
        start = f"{output}_{name}_"
        if (single := spelled.get(start[:-1])) and len(own := classes_among(labels)) == 2:
            block_NK = as_classes(
                columns.numbers(table, [single], where), "logits" if output == "logits" else "probabilities"
            )
        else:
            longer = tuple(f"{output}_{other}" for other in names if other.startswith(f"{name}_"))
            found = {
                each[len(start) :]: each
                for key, each in spelled.items()
                if key.startswith(start) and not key.startswith(longer)
            }
            if len(found) < 2:
                raise InputError(
                    f"{where} needs {start[:-1]} for a label of two classes, or else {start}<class> for each."
                )
            own = coded(found)
            block_NK = columns.numbers(table, [found[each] for each in own], where)
        classes[name] = own
        blocks.append(block_NK)
    if wanted and widths_of(wanted) != widths_of(classes):
        raise InputError(f"{where} does not have the audit's {len(wanted)} labels, each with its classes.")
    places = [np.arange(width) for width in widths_of(classes)]
    outputs_NC = side_by_side(blocks, places, classes, -np.inf if output == "logits" else 0)
    return classes, numbered_labels(given, classes, ids, where), outputs_NC
