"""An attribute filter: classifiers choose where the search of a gallery starts."""

import itertools
import math
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import ImageOps

from shadowgraph import images
from shadowgraph.audits.run_files import REPORT
from shadowgraph.data.examples import Examples
from shadowgraph.data.formats import hugging_face
from shadowgraph.data.references.ingest import ingest
from shadowgraph.data.references.writing import keep
from shadowgraph.errors import InputError
from shadowgraph.experiments import bucket_tree, folders
from shadowgraph.experiments.attributes import Described, read_attributes
from shadowgraph.experiments.bucket_tree import Codes
from shadowgraph.experiments.fit import Fit, train_and_evaluate
from shadowgraph.experiments.fitted import AUDIT
from shadowgraph.experiments.settings import BucketSettings, FitSettings
from shadowgraph.inputs import Images
from shadowgraph.matching.gallery import fingerprint
from shadowgraph.models.training import TrainingSettings, check_recipe, specify_training
from shadowgraph.progress import log
from shadowgraph.provenance.source import find_recipe
from shadowgraph.records import Flags, Rows, sampled
from shadowgraph.report import page
from shadowgraph.shadows import splits
from shadowgraph.storage import parquet
from shadowgraph.storage.artifacts import Key
from shadowgraph.storage.locations import check_writable, open_file, open_store
from shadowgraph.storage.scratch import temporary_folder
from shadowgraph.storage.store import Store

GALLERY = "gallery.parquet"
_TEST_SHARE = 0.3


def buckets(settings: BucketSettings, out: Store, store: Store) -> dict[str, Any]:
    """The gallery is every record, filed by its true attributes. The queries are those that no classifier saw."""
    trainings = _trainings(settings)
    folder = folders.checked_folder(out, "buckets", settings.dataset, [GALLERY, REPORT])
    check_writable(store)
    gallery = read_attributes(settings.dataset, settings.attributes, settings.bins, settings.fields, settings.sample)
    sizes = [len(attribute.values) for attribute in gallery.attributes]
    if math.prod(sizes) > 2**62:
        raise InputError("These attributes have too many values for one tree. Bin the numeric ones.")
    test = splits.held_out(np.arange(len(gallery.ids)), settings.seed, _TEST_SHARE)
    _check_recipes(trainings, gallery)
    files = {GALLERY: parquet.to_bytes(_table(gallery, test))}

    queries = np.flatnonzero(test)
    # A mirror image has the same attributes and another hash, so it shows what each index is good for.
    mirrored = [images.to_png(ImageOps.mirror(images.decode(gallery.images[row]))) for row in queries]
    hashes = fingerprint(gallery.images).hashes
    models = []
    for number, training in enumerate(trainings):
        fits = _fit_each_attribute(training, gallery, files[GALLERY], out, f"{folders.MODELS}/{number}", store)
        models.append(_evaluate(training, gallery, queries, mirrored, fits))
        for place, fitted in fits.items():
            files |= {
                f"{place}/{name}": data for name, data in folders.with_summary(fitted.files, fitted.summary).items()
            }
    summary = {
        "records": len(gallery.ids),
        "queries": len(queries),
        "malformed_names": gallery.malformed_names,
        "copies": gallery.copies,
        "attributes": {attribute.name: attribute.values for attribute in gallery.attributes},
        "buckets": math.prod(sizes),
        "filled_buckets": len(np.unique(_codes(gallery), axis=0)),
        "full_scan_records": (len(gallery.ids) + 1) / 2,
        "perceptual_hash_records": float(bucket_tree.hash_search(hashes, queries, hashes[queries]).mean()),
        "perceptual_hash_records_mirrored": float(
            bucket_tree.hash_search(hashes, queries, fingerprint(mirrored).hashes).mean()
        ),
        "models": models,
    }
    files[REPORT] = page.render_page("buckets.html", summary=summary).encode()
    summary = folders.summary_of("buckets", summary)
    folders.write_results(folder, files, summary, editable=[name for name in files if name.endswith(AUDIT)])
    return summary


def _trainings(settings: BucketSettings) -> list[TrainingSettings]:
    trainings, unused = [], set(settings.options)
    for recipe in settings.recipes:
        known = find_recipe(recipe).option_defaults()
        options = {name: value for name, value in settings.options.items() if name in known}
        unused -= options.keys()
        shared = settings.model_dump(include={"epochs", "image_size", "seed"})
        trainings.append(TrainingSettings(recipe=recipe, options=options, **shared))
        check_recipe(trainings[-1])
    if unused:
        raise InputError(f"None of the recipes has an option '{min(unused)}'.")
    return trainings


def _check_recipes(trainings: list[TrainingSettings], gallery: Described) -> None:
    """On a few images, so that one that can't run costs neither an earlier result nor the others' training."""
    first = gallery.attributes[0]
    few = Examples(gallery.ids, Images(gallery.images), first.labels, first.values).take(sampled(len(gallery.ids), 50))
    with temporary_folder() as scratch:
        reference = keep(open_store(scratch), Key("datasets", {}), few)
        for training in trainings:
            specify_training(reference, training)


def _codes(gallery: Described) -> Codes:
    return np.stack([attribute.labels for attribute in gallery.attributes], axis=1)


def _table(gallery: Described, test: Flags) -> pa.Table:
    """A dataset like any other, so that each classifier is an ordinary fit, and can be audited."""
    first = gallery.attributes[0]
    table = hugging_face.to_table(
        Examples(gallery.ids, Images(gallery.images), first.labels, first.values)
    ).drop_columns("label")
    for number, attribute in enumerate(gallery.attributes):
        table = hugging_face.with_label(table, f"attribute-{number}", attribute.labels, attribute.values)
    return table.append_column("split", pa.array(np.where(test, "test", "train")))


def _fit_each_attribute(
    training: TrainingSettings, gallery: Described, table: bytes, out: Store, folder: str, store: Store
) -> dict[str, Fit]:
    """By their folders. They read a copy of the gallery, as `out` keeps its earlier one until all is done."""
    fits = {}
    with temporary_folder() as scratch:
        copy = open_file(f"{scratch}/{GALLERY}")
        copy.write(table)
        for number, attribute in enumerate(gallery.attributes):
            log.info("Fitting %s to '%s'.", training.recipe, attribute.name)
            column = f"attribute-{number}"
            settings = FitSettings(dataset=out.uri(GALLERY), label=column, **training.model_dump())
            reference = ingest(store, settings.reading().model_copy(update={"dataset": str(copy)}))
            fits[f"{folder}/{column}"] = train_and_evaluate(settings, reference, out.below(f"{folder}/{column}"), store)
    return fits


def _evaluate(
    training: TrainingSettings, gallery: Described, queries: Rows, mirrored: list[bytes], fits: dict[str, Fit]
) -> dict[str, Any]:
    classifiers, as_they_are, in_a_mirror = [], [], []
    for attribute, (folder, fitted) in zip(gallery.attributes, fits.items(), strict=True):
        figures = {name: fitted.summary[name] for name in ("test_accuracy", "baseline_accuracy", "seconds")}
        classifiers.append({"attribute": attribute.name, **figures, "folder": folder})
        as_they_are.append(fitted.evaluated.chosen[queries])
        reflections = Examples(gallery.ids.take(queries), Images(mirrored), attribute.labels[queries], attribute.values)
        if fitted.spec.takes_weights:
            in_a_mirror.append(
                fitted.spec.predictor(fitted.model.weights).predict(reflections).outputs_NC.argmax(axis=1)
            )

    def costs(order: list[int], predicted: list[Rows]) -> dict[str, Any]:
        sizes = [len(gallery.attributes[each].values) for each in order]
        found = bucket_tree.search(_codes(gallery)[:, order], sizes, queries, np.stack(predicted, axis=1)[:, order])
        return {
            "order": [gallery.attributes[each].name for each in order],
            "first_bucket_right": float((found.distance == 0).mean()),
            "tree_distance": float(found.distance.mean()),
            "buckets_searched": float(found.buckets.mean()),
            "records_searched": float(found.records.mean()),
        }

    orders = [
        (costs(list(order), as_they_are), list(order)) for order in itertools.permutations(range(len(classifiers)))
    ]
    orders.sort(key=lambda each: (each[0]["tree_distance"], each[0]["records_searched"]))
    best, order = orders[0]
    return {
        "recipe": training.recipe,
        "options": training.options,
        "classifiers": classifiers,
        "recommended": best,
        "recommended_mirrored": costs(order, in_a_mirror) if in_a_mirror else None,
        "orders": [each for each, _ in orders],
    }
