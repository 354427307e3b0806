"""Each stage of an audit as a command of its own."""

from typing import Annotated

from typer import Argument, Option

from shadowgraph.cli.options import (
    Classes,
    Dataset,
    Epochs,
    Ignore,
    Label,
    OutFolder,
    Person,
    Quick,
    RecipeName,
    RecipeOptions,
    Seed,
    StoreUri,
    TaskName,
    Text,
    TokenEnv,
    Views,
    given,
    parse_options,
)
from shadowgraph.cluster.workers import Workers
from shadowgraph.storage.locations import (
    DEFAULT_STORE,
    check_writable,
    open_file,
    open_store,
    open_writable_store,
)
from shadowgraph.storage.scratch import temporary_folder

OutFile = Annotated[str, Option("--out", metavar="FILE", help="The Parquet file to write.")]


def ingest(
    dataset: Dataset,
    store: StoreUri = DEFAULT_STORE,
    label: Label = None,
    classes: Classes = None,
    ignore: Ignore = None,
    text: Text = None,
    task: TaskName = None,
) -> None:
    """Put a reference dataset in the store, as Parquet with perceptual hashes. Prints the table's place."""
    from shadowgraph.data.ingest import ReferenceSettings, ingest
    from shadowgraph.data.reference import TABLE

    settings = ReferenceSettings(
        dataset=dataset, **given(label=label, classes=classes, ignore=ignore, text=text, task=task)
    )
    print(ingest(open_writable_store(store), settings).artifact.uri(TABLE))


def scrape(
    url: Annotated[str, Argument(metavar="URL")],
    rate: Annotated[float, Option(help="The most requests a second, over all actors, retries included.")],
    out: OutFile,
    records: Annotated[int | None, Option(help="Stop at this many distinct records.")] = None,
    requests: Annotated[int | None, Option(help="Stop after this many requests.")] = None,
    coverage: Annotated[float | None, Option(help="Stop at this estimated share of the feed; 1 is all.")] = None,
    paging: Annotated[str | None, Option(metavar="STYLE", help="page, offset or path. Default: random draws.")] = None,
    actors: Annotated[int | None, Option(help="How many Ray actors share the rate. Default 2.")] = None,
    timeout: Annotated[float | None, Option(help="Seconds to wait for an answer. Default 30.")] = None,
    retries: Annotated[int | None, Option(help="Failures in a row to put up with. Default 10.")] = None,
    longest_pause: Annotated[float | None, Option(help="Stop if told to wait longer. Default 3600 s.")] = None,
    answer_tolerance: Annotated[float | None, Option(help="How far a repeat may differ. Default 0.05.")] = None,
    token_env: TokenEnv = None,
) -> None:
    """Collect distinct records from a feed, within a rate limit. Run again, it resumes if it was cut short."""
    from shadowgraph.storage import parquet
    from shadowgraph.storage.outputs import OutputTable
    from shadowgraph.targets.feed_target import FeedSettings, scrape
    from shadowgraph.targets.snapshots import scrape_table

    stop = given(records=records, requests=requests, coverage=coverage)
    patience = given(timeout=timeout, retries=retries, longest_pause=longest_pause, answer_tolerance=answer_tolerance)
    settings = FeedSettings(
        url=url,
        rate=rate,
        token_env=token_env,
        **given(actors=actors, paging=paging and {"style": paging}),
        **stop,
        **patience,
    )
    file = open_file(out)
    output = OutputTable(file, [("id", "image", "prediction"), ("id", "prediction", "text")])
    output.check()
    check_writable(file.store)  # The chunks are committed beside it.
    chunks = file.store.below(f".{file.key}.partial")
    with Workers() as workers:
        scraped = scrape(chunks, settings, workers.scrape)
    table = scrape_table(scraped.answers)
    output.write(parquet.to_bytes(table.drop_columns("image") if "text" in table.column_names else table))
    chunks.clear()
    print(f"Wrote {len(scraped.answers):,} records to {file}. Stopped because {scraped.facts.stopped_because}.")


def match(
    images: Annotated[str, Argument(metavar="IMAGES", help="A scrape table, or a folder of images.")],
    reference: Annotated[str, Option(metavar="DATASET", help="cifar100, noisy-digits, or a file or folder.")],
    out: OutFile,
    store: Annotated[str | None, Option(metavar="URI", help="Keep the hashed reference here, for reuse.")] = None,
    label: Label = None,
) -> None:
    """Identify images, or texts, against a reference dataset."""
    from shadowgraph.data.ingest import ReferenceSettings, ingest
    from shadowgraph.data.queries import read_queries
    from shadowgraph.storage import parquet
    from shadowgraph.storage.outputs import OutputTable
    from shadowgraph.targets.matches import match

    file = open_file(out)
    ids, encoded = read_queries(images)
    output = OutputTable(file, [("id", "status", "reference_id")], [images, reference])
    output.check()
    with temporary_folder() as scratch:
        hashed = ingest(open_writable_store(store or scratch), ReferenceSettings(dataset=reference, label=label)).load()
    with Workers() as workers:
        matches = match(ids, encoded, hashed, workers.map_batches)
    output.write(parquet.to_bytes(matches.table(hashed)))
    print(f"Wrote {file}: {', '.join(f'{count:,} {status}' for status, count in matches.counts().items())}.")


def train(
    dataset: Dataset,
    recipe: RecipeName,
    out: OutFolder,
    shadows: Annotated[
        int | None, Option(metavar="K", min=1, help="How many. Default: 4 to 40, by the records.")
    ] = None,
    minutes: Annotated[float | None, Option(help="A time budget: train as many pairs as fit.")] = None,
    quick: Quick = False,
    views: Views = None,
    option: RecipeOptions = None,
    epochs: Epochs = None,
    stop_after_epochs: Annotated[int | None, Option(help="Stop early, on the whole recipe's schedule.")] = None,
    image_size: Annotated[int | None, Option(help="Resize to this square. Default: the commonest size.")] = None,
    precision: Annotated[str | None, Option(help="auto, fp32 or bf16.")] = None,
    workers: Annotated[int | None, Option(help="Default: one for each GPU, or else each core.")] = None,
    gpus_per_worker: Annotated[float | None, Option(help="Default: 1 if there are GPUs.")] = None,
    fraction: Annotated[float | None, Option(help="The share that each shadow trains on. Default 0.5.")] = None,
    folds: Annotated[int | None, Option(help="Train in rounds of this many, which cover every record.")] = None,
    pool: Annotated[str | None, Option(metavar="DATASET", help="Train on these records instead.")] = None,
    seed: Seed = 0,
    label: Label = None,
    classes: Classes = None,
    ignore: Ignore = None,
    text: Text = None,
    task: TaskName = None,
    person: Person = None,
    store: Annotated[str | None, Option(metavar="URI", help="Share an audit's store. Default: DIR/.store.")] = None,
    shared_store: Annotated[bool, Option("--shared-store", help="Every node mounts this local store.")] = False,
) -> None:
    """Train shadows, and write a prediction table for each. Run again, it keeps those that still apply."""
    from shadowgraph.data.ingest import ReferenceSettings, ingest
    from shadowgraph.data.places import places_among
    from shadowgraph.models.training import check_recipe
    from shadowgraph.shadows.export import ShadowFolder
    from shadowgraph.shadows.settings import ShadowSettings
    from shadowgraph.shadows.spec import specify_shadows
    from shadowgraph.shadows.training import train_shadows
    from shadowgraph.storage.outputs import refuse_among_input_tables

    training = given(epochs=epochs, stop_after_epochs=stop_after_epochs, image_size=image_size, precision=precision)
    training |= given(
        fraction=fraction, folds=folds, pool=pool, quick=quick, views=views, options=parse_options(option)
    )
    placement = given(workers=workers, gpus_per_worker=gpus_per_worker, shared_store=shared_store)
    settings = ShadowSettings(recipe=recipe, count=shadows, minutes=minutes, seed=seed, **training, **placement)
    check_recipe(settings)
    folder = open_store(out)
    kept = open_store(store) if store else folder.below(".store")
    reading = ReferenceSettings(
        dataset=dataset, **given(label=label, classes=classes, ignore=ignore, text=text, task=task, person=person)
    )
    inputs = places_among([dataset, pool])
    refuse_among_input_tables(folder, inputs)
    check_writable(folder, commits=False)
    check_writable(kept)
    spec = specify_shadows(kept, ingest(kept, reading), settings, reading)
    tables = ShadowFolder(folder, spec, inputs)
    with Workers() as ray:
        done = train_shadows(kept, spec, ray.train, on_ready=tables.add)
    tables.finish()
    print(f"{len(done.artifacts)} shadows are in {folder.uri()}: {done.trained} trained now.")


def submit(
    file: Annotated[str, Argument(metavar="SUBMISSION.csv")],
    url: Annotated[str, Option("--to", metavar="URL", help="The judge's address.")],
    store: Annotated[str, Option(metavar="URI", help="Where the time of the last post is kept.")] = DEFAULT_STORE,
    token_env: TokenEnv = None,
) -> None:
    """Post a submission to the puzzle's judge, waiting out its five-minute rule if need be."""
    from shadowgraph.targets.client import request_headers
    from shadowgraph.targets.submit import SubmissionSettings, submit

    SubmissionSettings(post_to=url)
    answer = submit(open_store(store), open_file(file).read(), url, request_headers(token_env))
    print(answer.get("message", answer))
