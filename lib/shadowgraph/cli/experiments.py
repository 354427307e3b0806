"""The commands that train one model, or a few, in this process."""

from typing import Annotated

from typer import Argument, Option

from shadowgraph.cli.options import OutFolder, OwnStore, flags
from shadowgraph.experiments.settings import BucketSettings, FitSettings, InvertSettings
from shadowgraph.options import Chosen, Group, options_of
from shadowgraph.storage.locations import open_store
from shadowgraph.storage.store import Store

Dataset = Annotated[str | None, Argument(metavar="DATASET", help="A file or folder, or a built-in name.")]
Config = Annotated[str | None, Option(metavar="FILE", help="These settings as TOML. Arguments override them.")]
Ids = Annotated[list[str] | None, Option("--id", metavar="ID", help="Look this record up. May be repeated.")]


def _settings(kind: type[Group], config: str | None, chosen: Chosen) -> Group:
    from shadowgraph.audits.config import read_toml

    from_file, given = read_toml(config) if config else {}, chosen.values(kind)
    if "options" in given and isinstance(from_file.get("options"), dict):
        given["options"] = from_file["options"] | given["options"]
    return kind(**from_file | given)


def _stores(out: str, store: str | None) -> tuple[Store, Store]:
    folder = open_store(out)
    return folder, open_store(store) if store else folder.below(".store")


def _use_this_process() -> None:
    import torch

    from shadowgraph.models.engine.hardware import dedicate_process

    dedicate_process(torch.get_num_threads())


@flags(
    options_of(FitSettings, "dataset", "recipe", "label", "options", "epochs", "test_share", "holdout", "sample")
    | options_of(FitSettings, "image_size", "seed", "classes", "ignore"),
    has_config=True,
)
def fit(
    out: OutFolder,
    dataset: Dataset = None,
    ids: Ids = None,
    config: Config = None,
    store: OwnStore = None,
    *,
    chosen: Chosen,
) -> None:
    """Train and evaluate one model. Run again, it resumes, or reuses the model."""
    from shadowgraph.experiments.fit import fit
    from shadowgraph.tasks import task_named

    settings = _settings(FitSettings, config, chosen.but(dataset=dataset))
    task_named(settings.task)
    folder, kept = _stores(out, store)
    _use_this_process()
    summary = fit(settings, folder, kept, ids or ()).summary
    baseline = f"Always answering {summary['baseline_class']!r} gets {summary['baseline_accuracy']:.2%}."
    print(f"Test accuracy: {summary['test_accuracy']:.2%}. {baseline}")
    if "holdout_accuracy" in summary:
        print(f"On seen records: {summary['train_accuracy']:.2%}. On unseen ones: {summary['holdout_accuracy']:.2%}.")
    for row in summary["looked_up"]:
        answer = f"predicted {row['predicted']!r} at {row['confidence']:.1%}, actual {row['actual']!r}"
        print(f"Record {row['id']} ({row['split']}): {answer}.")
    print(f"Report: {folder.uri('report.html')}")


@flags(options_of(InvertSettings, *InvertSettings.model_fields))
def invert(
    model: Annotated[str, Argument(metavar="MODEL_DIR", help="A folder that `fit` wrote.")],
    out: OutFolder,
    config: Config = None,
    *,
    chosen: Chosen,
) -> None:
    """Draw what a fitted model thinks each class looks like. These images are not training records."""
    from shadowgraph.experiments.invert import CONTACT_SHEET, invert

    settings = _settings(InvertSettings, config, chosen)
    folder = open_store(out)
    _use_this_process()
    summary = invert(open_store(model), settings, folder)
    least = min(each[settings.method]["confidence"] for each in summary["classes"])
    print(f"Drew {len(summary['classes'])} classes. The model gives each image at least {least:.1%} for its class.")
    print(f"Contact sheet: {folder.uri(CONTACT_SHEET)}")


@flags(options_of(BucketSettings, *BucketSettings.model_fields), has_config=True)
def buckets(
    out: OutFolder, dataset: Dataset = None, config: Config = None, store: OwnStore = None, *, chosen: Chosen
) -> None:
    """Build an attribute filter for a gallery of images, and measure how much searching it saves."""
    from shadowgraph.experiments.buckets import buckets

    settings = _settings(BucketSettings, config, chosen.but(dataset=dataset))
    folder, kept = _stores(out, store)
    _use_this_process()
    summary = buckets(settings, folder, kept)
    skipped = f"{summary['malformed_names']:,} malformed names and {summary['copies']:,} copies"
    print(f"{summary['records']:,} images in {summary['filled_buckets']:,} buckets. Skipped {skipped}.")
    scan, by_hash = summary["full_scan_records"], summary["perceptual_hash_records"]
    print(f"Records searched for an exact copy: {scan:,.0f} in a full scan, {by_hash:,.1f} by perceptual hash.")
    for model in summary["models"]:
        best = model["recommended"]
        accuracies = ", ".join(f"{each['attribute']} {each['test_accuracy']:.1%}" for each in model["classifiers"])
        print(f"{model['recipe']}: {accuracies}. The cheapest order is {', '.join(best['order'])}:")
        searched = f"{best['buckets_searched']:.1f} buckets and {best['records_searched']:,.0f} records searched"
        print(f"  distance {best['tree_distance']:.2f}, {searched}.")
    print(f"Report: {folder.uri('report.html')}")
