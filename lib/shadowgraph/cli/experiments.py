"""The commands that train one model, or a few, in this process."""

from typing import Annotated, Any

from typer import Argument, Option

from shadowgraph.cli.options import Classes, Epochs, Ignore, OutFolder, RecipeOptions, Sample, given, parse_options
from shadowgraph.storage.locations import open_store
from shadowgraph.storage.store import Store

OptionalDataset = Annotated[str | None, Argument(metavar="DATASET", help="A file or folder, or a built-in name.")]
Config = Annotated[str | None, Option(metavar="FILE", help="These settings as TOML. Arguments override them.")]
OwnStore = Annotated[str | None, Option("--store", metavar="URI", help="Share a store. Default: DIR/.store.")]
OptionalSeed = Annotated[int | None, Option("--seed", help="Decides a random split and the first weights.")]
ImageSize = Annotated[int | None, Option(help="Resize to this square. Default: the commonest size.")]


def _settings(config: str | None, options: list[str] | None, **arguments: Any) -> dict[str, Any]:
    from shadowgraph.audits.config import read_toml

    values = (read_toml(config) if config else {}) | given(**arguments)
    if options:
        from_file = values.get("options")
        values["options"] = (from_file if isinstance(from_file, dict) else {}) | parse_options(options)
    return values


def _stores(out: str, store: str | None) -> tuple[Store, Store]:
    folder = open_store(out)
    return folder, open_store(store) if store else folder.below(".store")


def _use_this_process() -> None:
    import torch

    from shadowgraph.models.engine.hardware import dedicate_process

    dedicate_process(torch.get_num_threads())


def fit(
    out: OutFolder,
    dataset: OptionalDataset = None,
    recipe: Annotated[str | None, Option(metavar="NAME", help="A built-in recipe, or file.py:name.")] = None,
    label: Annotated[str | None, Option(metavar="NAME", help="A column, or punks' types and accessories.")] = None,
    option: RecipeOptions = None,
    epochs: Epochs = None,
    ids: Annotated[list[str] | None, Option("--id", metavar="ID", help="Look this record up. May be repeated.")] = None,
    test_share: Annotated[float | None, Option(help="A random split. Default: the standard one, or 0.2.")] = None,
    holdout: Annotated[float | None, Option(help="Leave this share of the training records unseen.")] = None,
    sample: Sample = None,
    image_size: ImageSize = None,
    seed: OptionalSeed = None,
    classes: Classes = None,
    ignore: Ignore = None,
    config: Config = None,
    store: OwnStore = None,
) -> None:
    """Train and evaluate one model. Run again, it resumes, or reuses the model."""
    from shadowgraph.experiments.fit import fit
    from shadowgraph.experiments.fitted import FitSettings

    reading = given(dataset=dataset, label=label, classes=classes, ignore=ignore, sample=sample)
    training = given(recipe=recipe, epochs=epochs, image_size=image_size, seed=seed)
    settings = FitSettings(**_settings(config, option, test_share=test_share, holdout=holdout, **reading, **training))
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


def invert(
    model: Annotated[str, Argument(metavar="MODEL_DIR", help="A folder that `fit` wrote.")],
    out: OutFolder,
    method: Annotated[str | None, Option(help="Which goes in DIR/<class>.png: regularised (default) or plain.")] = None,
    start: Annotated[str | None, Option(help="zeros (default) or noise.")] = None,
    steps: Annotated[int | None, Option(help="Of descent. Default 400.")] = None,
    seed: OptionalSeed = None,
    recipe: Annotated[str | None, Option(metavar="NAME", help="If the model's own recipe has moved.")] = None,
    config: Config = None,
) -> None:
    """Draw what a fitted model thinks each class looks like. These images are not training records."""
    from shadowgraph.experiments.invert import CONTACT_SHEET, InvertSettings, invert

    settings = InvertSettings(
        **_settings(config, None, method=method, start=start, steps=steps, seed=seed, recipe=recipe)
    )
    folder = open_store(out)
    _use_this_process()
    summary = invert(open_store(model), settings, folder)
    least = min(each[settings.method]["confidence"] for each in summary["classes"])
    print(f"Drew {len(summary['classes'])} classes. The model gives each image at least {least:.1%} for its class.")
    print(f"Contact sheet: {folder.uri(CONTACT_SHEET)}")


def buckets(
    out: OutFolder,
    dataset: OptionalDataset = None,
    attribute: Annotated[list[str] | None, Option(metavar="NAME", help="A label, or a field. Repeat it.")] = None,
    recipe: Annotated[list[str] | None, Option(metavar="NAME", help="Default small-cnn. Repeat to compare.")] = None,
    bins: Annotated[
        list[str] | None, Option(metavar="NAME=BINS", help="age=7 for equal bins, or age=18,40, for their edges.")
    ] = None,
    fields: Annotated[str | None, Option(metavar="A,B,C", help="Read files' names as A_B_C.")] = None,
    option: RecipeOptions = None,
    epochs: Epochs = None,
    sample: Sample = None,
    image_size: ImageSize = None,
    seed: OptionalSeed = None,
    config: Config = None,
    store: OwnStore = None,
) -> None:
    """Build an attribute filter for a gallery of images, and measure how much searching it saves."""
    from shadowgraph.experiments.buckets import BucketSettings, buckets

    reading = given(dataset=dataset, attributes=attribute, fields=fields, bins=parse_options(bins) or None)
    training = given(recipes=recipe, epochs=epochs, image_size=image_size, seed=seed)
    settings = BucketSettings(**_settings(config, option, sample=sample, **reading, **training))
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
