"""What `fit` says about a model: its figures, pictures and page."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.special

from shadowgraph.audits.run_files import REPORT
from shadowgraph.data.examples import Examples
from shadowgraph.experiments.contact_sheets import Tile, contact_sheet, heat_map
from shadowgraph.experiments.fitted import FittedModel
from shadowgraph.experiments.saliency import saliency, share_in_top_tenth
from shadowgraph.metrics.intervals import proportion
from shadowgraph.records import Flags, Floats, Rows
from shadowgraph.report import page

GRID, SALIENCY = "grid.png", "saliency.png"

_IN_THE_GRID = 32
_MOST_CLASSES_IN_A_MATRIX = 200
_SALIENT_CLASSES, _SALIENT_RECORDS = 10, 64


@dataclass(frozen=True)
class Evaluated:
    examples: Examples
    logits_NC: Floats
    sets: dict[str, Flags]
    """train, test, and perhaps holdout."""
    seen: Flags

    @cached_property
    def chosen(self) -> Rows:
        return self.logits_NC.argmax(axis=1)

    def figures(self, rows: Flags) -> dict[str, Any]:
        labels, chosen, classes = self.examples.labels[rows], self.chosen[rows], self.logits_NC.shape[1]
        counts, right = (np.bincount(each, minlength=classes) for each in (labels, labels[labels == chosen]))
        confusion = None
        if classes <= _MOST_CLASSES_IN_A_MATRIX:
            confusion = np.bincount(labels * classes + chosen, minlength=classes**2).reshape(classes, -1).tolist()
        return {
            "records": len(labels),
            "seen_in_training": int(self.seen[rows].sum()),
            "accuracy": asdict(proportion(int(right.sum()), len(labels))),
            "balanced_accuracy": float((right[counts > 0] / counts[counts > 0]).mean()),
            "confusion": confusion,
        }

    def record(self, row: int) -> dict[str, Any]:
        examples, names = self.examples, self.examples.class_names
        return {
            "id": examples.ids[row],
            "text": examples.inputs.preview(row).text,
            "split": next(name for name, rows in self.sets.items() if rows[row]),
            "actual": names[examples.labels[row]],
            "predicted": names[self.chosen[row]],
            "confidence": float(scipy.special.softmax(self.logits_NC[row]).max()),
        }


def build(
    model: FittedModel, evaluated: Evaluated, shown: Rows, payload: dict[str, Any], facts: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, bytes]]:
    card, labels = model.card, evaluated.examples.labels
    sets = {name: evaluated.figures(rows) for name, rows in evaluated.sets.items()}
    commonest = int(np.bincount(labels[evaluated.sets["train"]]).argmax())
    summary = {
        **{f"{name}_accuracy": figures["accuracy"]["value"] for name, figures in sets.items()},
        "baseline_accuracy": float((labels[evaluated.sets["test"]] == commonest).mean()),
        "baseline_class": card.class_names[commonest],
        "recipe": card.settings.recipe,
        "options": card.settings.options,
        "epochs": payload.get("epochs_trained"),
        "batch_size": payload.get("batch_size"),
        **facts,
        "classes": card.class_names,
        "sets": sets,
        "looked_up": [evaluated.record(row) for row in shown],
        "saliency_in_top_tenth": None,
    }
    grid, pictures = _grid_rows(evaluated), {}
    if evaluated.examples.inputs.has_pixels:
        rows = np.r_[shown, grid]
        pixels = evaluated.examples.inputs.take(rows).as_array(card.shape)
        pictures[GRID] = contact_sheet(
            [_tile(each, evaluated.record(row)) for each, row in zip(pixels, rows, strict=True)], 8
        )
        if model.weights:
            pictures[SALIENCY], summary["saliency_in_top_tenth"] = _saliency_sheet(model, evaluated, shown)
    html = page.render_page("fit.html", summary=summary, pictures=pictures, grid=list(map(evaluated.record, grid)))
    return summary, {**pictures, REPORT: html.encode()}


def _tile(pixels: Any, record: dict[str, Any]) -> Tile:
    captions = [record["id"], f"said {record['predicted']}", f"is {record['actual']}"]
    return Tile(pixels, captions, wrong=record["predicted"] != record["actual"])


def _grid_rows(evaluated: Evaluated) -> Rows:
    """Each class in turn, or a rare one would never appear. Up to a quarter are mistakes."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(evaluated.sets["test"]))
    labels = evaluated.examples.labels[rows]
    wrong = evaluated.chosen[rows] != labels
    turn = np.zeros(len(rows), dtype=int)
    for label in np.unique(labels):
        turn[labels == label] = np.arange((labels == label).sum())
    mistakes = rows[wrong][: _IN_THE_GRID // 4]
    others = rows[np.argsort(turn, kind="stable")]
    return np.r_[others[~np.isin(others, mistakes)][: _IN_THE_GRID - len(mistakes)], mistakes]


def _saliency_sheet(model: FittedModel, evaluated: Evaluated, shown: Rows) -> tuple[bytes, dict[str, float]]:
    examples, network, test = evaluated.examples, model.network(), np.flatnonzero(evaluated.sets["test"])

    def pixels_of(rows: Rows) -> Any:
        return examples.inputs.take(rows).as_array(model.card.shape)

    usual = pixels_of(np.random.default_rng(0).permutation(test)[:500]).mean(axis=0)
    subjects = [(examples.ids[row], np.array([row]), evaluated.chosen[row]) for row in shown]
    for label in np.unique(examples.labels[test])[:_SALIENT_CLASSES]:
        subjects.append((examples.class_names[label], test[examples.labels[test] == label][:_SALIENT_RECORDS], label))
    tiles, shares = [], []
    for name, rows, label in subjects:
        pixels = pixels_of(rows)
        found_HW = saliency(network, pixels, usual, int(label))
        shares.append((name, share_in_top_tenth(found_HW)))
        average = Tile(pixels.mean(axis=0).round().astype(np.uint8), [name, f"mean of {len(rows)}"])
        tiles += [average, Tile(heat_map(found_HW), [name, "saliency"])]
    return contact_sheet(tiles, min(len(tiles), 8)), dict(shares[len(shown) :])
