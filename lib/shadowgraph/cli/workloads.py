"""The commands that train one model, or a few, in this process."""

from typing import Annotated, Any

from typer import Argument, Option

from shadowgraph.cli.options import Classes, Epochs, Ignore, OutFolder, RecipeOptions, given, parse_options
from shadowgraph.storage.locations import open_store
from shadowgraph.storage.store import Store

OptionalDataset = Annotated[str | None, Argument(metavar="DATASET", help="A file or folder, or a built-in name.")]
Config = Annotated[str | None, Option(metavar="FILE", help="These settings as TOML. Arguments override them.")]
OwnStore = Annotated[str | None, Option("--store", metavar="URI", help="Share a store. Default: DIR/.store.")]
OptionalSeed = Annotated[int | None, Option("--seed", help="Decides a random split and the first weights.")]
ImageSize = Annotated[int | None, Option(help="Resize to this square. Default: the commonest size.")]
Sample = Annotated[int | None, Option(metavar="N", help="Use this many of the records, at random.")]


def _settings(config: str | None, options: list[str] | None, **arguments: Any) -> dict[str, Any]:
    from shadowgraph.config import read_toml

    values = (read_toml(config) if config else {}) | given(**arguments)
    if options:
        from_file = values.get("options")
        values["options"] = (from_file if isinstance(from_file, dict) else {}) | parse_options(options)
    return values


def _stores(out: str, store: str | None) -> tuple[Store, Store]:
    folder = open_store(out)
    return folder, open_store(store or folder.uri(".store"))


def _use_this_process() -> None:
    import torch

    from shadowgraph.training.hardware import dedicate_process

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
    from shadowgraph.workloads.fit import fit
    from shadowgraph.workloads.fitted import FitSettings

    reading = given(dataset=dataset, label=label, classes=classes, ignore=ignore, sample=sample)
    training = given(recipe=recipe, epochs=epochs, image_size=image_size, seed=seed)
    settings = FitSettings(**_settings(config, option, test_share=test_share, holdout=holdout, **reading, **training))
    folder, kept = _stores(out, store)
    _use_this_process()
    summary = fit(settings, folder, kept, ids or ()).summary
    baseline = f"Always answering {summary['baseline_class']!r} gets {summary['baseline_accuracy']:.2%}."
    print(f"Test accuracy: {summary['test_accuracy']:.2%}. {baseline}")
    if "holdout_accuracy" in summary:
        print(
            f"On its training records: {summary['train_accuracy']:.2%}. On unseen ones: {summary['holdout_accuracy']:.2%}."
        )
    for row in summary["looked_up"]:
        print(
            f"{row['id']} ({row['split']}): predicted {row['predicted']} at {row['confidence']:.1%}, actual {row['actual']}."
        )
    print(f"Report: {folder.uri('report.html')}")
