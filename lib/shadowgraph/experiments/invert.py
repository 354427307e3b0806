"""A picture of each class of a fitted model, by both methods."""

import hashlib
from typing import Any
from urllib.parse import quote

import numpy as np
import torch

from shadowgraph import images
from shadowgraph.errors import InputError
from shadowgraph.experiments import folders
from shadowgraph.experiments.contact_sheets import Tile, contact_sheet
from shadowgraph.experiments.fitted import FittedModel
from shadowgraph.experiments.inversion import SURE_ENOUGH, Descent
from shadowgraph.experiments.settings import InvertSettings
from shadowgraph.models.engine.hardware import best_device
from shadowgraph.progress import Progress, log
from shadowgraph.storage.store import Store

CONTACT_SHEET = "contact-sheet.png"
MOST_CLASSES = 1000
_CLASSES_AT_ONCE, _ACROSS = 20, 10
_LONGEST_NAME = 120  # In bytes. It becomes a file's name.


def invert(model_folder: Store, settings: InvertSettings, out: Store) -> dict[str, Any]:
    model = FittedModel.read(model_folder)
    names, device = model.card.class_names, best_device()
    if len(names) > MOST_CLASSES:
        raise InputError(f"The model has {len(names):,} classes, and the limit is {MOST_CLASSES:,}.")
    network = model.network(settings.recipe).to(device)
    folder = folders.checked_folder(out, "invert", model.card.settings.dataset, [CONTACT_SHEET])
    assert model.card.look
    descent = Descent(
        network, model.card.shape, model.card.look, settings.start, settings.steps, np.random.default_rng(settings.seed)
    )

    files, tiles = {}, {}
    classes: list[dict[str, Any]] = [{"name": name} for name in names]
    stems, progress = file_stems(names), Progress("Classes", len(names))
    for labels in torch.arange(len(names), device=device).split(_CLASSES_AT_ONCE):
        for method, draw in (("regularised", descent.regularised), ("plain", descent.plain)):
            pixels_NHWC = draw(labels)
            confidences = descent.confidence(pixels_NHWC, labels).tolist()
            for label, pixels, confidence in zip(labels.tolist(), pixels_NHWC, confidences, strict=True):
                file = f"{'' if method == settings.method else f'{method}/'}{stems[label]}.png"
                files[file] = images.to_png(images.from_pixels(pixels))
                classes[label][method] = {"file": file, "confidence": confidence}
                tiles[label // _ACROSS, method == "plain", label] = Tile(
                    pixels, [names[label], method, f"{confidence:.1%}"]
                )
        progress.update(int(labels[-1]) + 1)
    if unsure := [each["name"] for each in classes if each[settings.method]["confidence"] < SURE_ENOUGH]:
        log.warning(
            "The model is less than %.0f%% sure of %d images, such as '%s'.", 100 * SURE_ENOUGH, len(unsure), unsure[0]
        )
    files[CONTACT_SHEET] = contact_sheet([tiles[place] for place in sorted(tiles)], min(len(names), _ACROSS))
    summary = folders.summary_of("invert", {**settings.model_dump(exclude={"recipe"}), "classes": classes})
    folders.write_results(folder, files, summary)
    return summary


def file_stems(names: list[str]) -> list[str]:
    """A class's name comes from the data. It must not name another folder, or another class's file."""
    stems, taken = [], {CONTACT_SHEET.removesuffix(".png")}
    for name in names:
        stem = "".join(each if each.isalnum() or each in " -_+=,()'&" else quote(each, safe="") for each in name)
        stem = f"%2E{stem[1:]}" if stem.startswith(".") else stem
        if stem.casefold() in taken or not 0 < len(stem.encode()) <= _LONGEST_NAME:
            stem = f"{stem[:24]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        taken.add(stem.casefold())
        stems.append(stem)
    return stems
