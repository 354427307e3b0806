"""Trains and evaluates one model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import tomli_w

from shadowgraph.audits.run_files import REPORT
from shadowgraph.data.examples import Examples
from shadowgraph.data.formats import datasets
from shadowgraph.data.outputs import predictions
from shadowgraph.data.references.ingest import ingest
from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.experiments import fit_report, folders
from shadowgraph.experiments.fit_report import Evaluated
from shadowgraph.experiments.fitted import AUDIT, CARD, PREDICTIONS, Card, FitSettings, FittedModel, Look
from shadowgraph.models.engine.learner import Job
from shadowgraph.models.stored_models import WEIGHTS, train_once
from shadowgraph.models.training import TrainingSpec, check_recipe, specify_training
from shadowgraph.progress import log
from shadowgraph.provenance.source import portable_name
from shadowgraph.records import Flags, Predictions, Rows, rows_of, sampled
from shadowgraph.shadows import splits
from shadowgraph.storage import parquet
from shadowgraph.storage.artifacts import Key, digest
from shadowgraph.storage.locations import check_writable
from shadowgraph.storage.store import Store
from shadowgraph.tasks import task_named

_TEST_SHARE = 0.2
_MOST_SEEN_IN_A_FAIR_TEST = 0.1
_HOLDOUT_OF_TEXTS = 0.02  # Real test words are in the dictionary, and so were trained on.


@dataclass(frozen=True)
class Fit:
    spec: TrainingSpec
    model: FittedModel
    evaluated: Evaluated
    summary: dict[str, Any]
    files: dict[str, bytes]


def fit(settings: FitSettings, out: Store, store: Store, shown_ids: Sequence[str] = ()) -> Fit:
    """The same settings again train nothing, so looking a record up is cheap."""
    if task_named(settings.task).network_loss != "cross_entropy":
        raise InputError("`fit` trains classifiers only.")
    check_recipe(settings)
    folder = folders.checked_folder(out, "fit", settings.dataset, [REPORT, CARD, WEIGHTS, PREDICTIONS])
    check_writable(store)
    fitted = train_and_evaluate(settings, ingest(store, settings.reading()), out, store, shown_ids)
    folders.write_results(folder, fitted.files, fitted.summary, editable=[AUDIT])
    return fitted


def train_and_evaluate(
    settings: FitSettings, reference: Reference, out: Store, store: Store, shown_ids: Sequence[str] = ()
) -> Fit:
    """Its files are meant for `out`, but are not written."""
    spec = specify_training(reference, settings.training())
    hashed = reference.load()
    examples, bundles = hashed.examples, hashed.bundles
    shown = _rows_to_show(list(shown_ids), examples)
    sets = _split(settings, reference, bundles)
    if not np.isin(examples.labels[sets["test"]], examples.labels[sets["train"]]).any():
        raise InputError("No class of the test records is among the training records. Split with --test-share.")

    key = Key("models", {**spec.payload, "split": digest(np.packbits(sets["train"]).tobytes())})
    kept = train_once(store, key, spec, examples, Job("The model", sets["train"], splits.practice_seed(settings.seed)))
    portable = {"dataset": datasets.portable_name(settings.dataset), "recipe": portable_name(settings.recipe)}
    shape, some = reference.shape(settings.image_size), examples.take(sampled(len(examples), 1000))
    card = Card(
        settings=settings.model_copy(update=portable),
        kind=reference.kind,
        shape=shape,
        look=Look.of(some.inputs.as_array(shape)) if reference.has_images else None,
        class_names=examples.class_names,
        recipe_fingerprint=spec.payload["recipe"],
        dataset_digest=reference.content_digest,
    )
    weights = kept.artifact.read(WEIGHTS)
    model = FittedModel.of(card, weights)
    # A model that trained on one copy of an input has seen them all.
    seen = np.isin(bundles, bundles[sets["train"]])
    evaluated = Evaluated(examples, kept.logits_NC, sets, seen)
    summary, files = fit_report.build(model, evaluated, shown, spec.payload, kept.artifact.facts)
    files |= {
        CARD: card.model_dump_json(indent=1).encode(),
        WEIGHTS: weights,
        PREDICTIONS: parquet.to_bytes(_prediction_table(evaluated)),
        AUDIT: _audit_config(card.settings, out, store).encode(),
    }
    return Fit(spec, model, evaluated, folders.summary_of("fit", summary), files)


def _rows_to_show(ids: list[str], examples: Examples) -> Rows:
    rows = rows_of(ids, examples.ids) if ids else np.arange(0)
    if len(absent := np.flatnonzero(rows < 0)):
        raise InputError(f"The dataset has no record '{ids[absent[0]]}'. Its ids look like '{examples.ids[-1]}'.")
    return rows


def _split(settings: FitSettings, reference: Reference, bundles: Rows) -> dict[str, Flags]:
    standard = None if settings.test_share else reference.standard_test()
    test = splits.held_out(bundles, settings.seed, settings.test_share or _TEST_SHARE) if standard is None else standard
    how = "a random split" if standard is None else "the dataset's own split"
    log.info("Testing on %s records, by %s.", f"{test.sum():,}", how)
    share = settings.holdout
    if share is None and reference.input_kind.holds_text and standard is not None:
        share = _HOLDOUT_OF_TEXTS
    sets = {"train": ~test, "test": test}
    if share:
        holdout = ~test & splits.held_out(bundles, settings.seed, share, draw=1)
        sets = {"train": ~test & ~holdout, "holdout": holdout, "test": test}
    for name, rows in sets.items():
        if not rows.any():
            raise InputError(f"The dataset is too small to split: no record is left for '{name}'.")
    return sets


def _prediction_table(evaluated: Evaluated) -> pa.Table:
    examples, sets = evaluated.examples, evaluated.sets
    table = predictions.to_table(Predictions(examples.ids, examples.labels, evaluated.logits_NC, "logits"))
    # An audit needs non-members from the members' own source, as held-out records are. Test records beside them
    # would bias it, and so would a test set whose unseen part is only what was left over.
    leftovers = evaluated.seen[sets["test"]].mean() > _MOST_SEEN_IN_A_FAIR_TEST
    unknown = sets["test"] if "holdout" in sets or leftovers else None
    table = table.append_column("member", pa.array(evaluated.seen, mask=unknown))
    names = pa.array(list(sets)).take(np.stack(list(sets.values())).argmax(axis=0))
    return predictions.with_class_names(table.append_column("split", names), examples.class_names)


def _audit_config(settings: FitSettings, out: Store, store: Store) -> str:
    config = {
        "store": store.uri(),
        "reference": settings.reading().model_dump(exclude_defaults=True),
        "target": {"predictions": out.uri(PREDICTIONS)},
        "shadows": {**settings.training().model_dump(exclude_defaults=True), "count": 4},
    }
    return tomli_w.dumps(config)
