"""Each stage of an audit as a command of its own."""

import tempfile
from functools import partial
from typing import Annotated

from pydantic import TypeAdapter
from typer import Argument, Option

from shadowgraph.cli.audits import conclude
from shadowgraph.cli.options import (
    Classes,
    Dataset,
    Epochs,
    Ignore,
    Label,
    OutFolder,
    RecipeName,
    RecipeOptions,
    Seed,
    StoreUri,
    TokenEnv,
    given,
    parse_options,
)
from shadowgraph.pipeline.on_ray import Workers
from shadowgraph.settings import ClassNames
from shadowgraph.storage.locations import (
    DEFAULT_STORE,
    check_output_file,
    check_writable,
    open_file,
    open_store,
)

OutFile = Annotated[str, Option("--out", metavar="FILE", help="The Parquet file to write.")]


def ingest(
    dataset: Dataset,
    store: StoreUri = DEFAULT_STORE,
    label: Label = None,
    classes: Classes = None,
    ignore: Ignore = None,
) -> None:
    """Put a reference dataset in the store, as Parquet with perceptual hashes. Prints the table's place."""
    from shadowgraph.datasets.reference import TABLE
    from shadowgraph.stages.ingest import ReferenceSettings, ingest

    settings = ReferenceSettings(dataset=dataset, **given(label=label, classes=classes, ignore=ignore))
    print(ingest(open_store(store), settings).artifact.uri(TABLE))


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
    from shadowgraph.stages.scrape import scrape
    from shadowgraph.storage import parquet
    from shadowgraph.target.settings import FeedSettings
    from shadowgraph.target.snapshots import scrape_table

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
    check_output_file(file)
    chunks = file.store.below(f".{file.key}.partial")
    with Workers() as workers:
        scraped = scrape(chunks, settings, workers.scrape)
    table = scrape_table(scraped.answers)
    file.write(parquet.to_bytes(table.drop_columns("image") if "text" in table.column_names else table))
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
    from shadowgraph.datasets.queries import read_queries
    from shadowgraph.stages.ingest import ReferenceSettings, ingest
    from shadowgraph.stages.match import match
    from shadowgraph.storage import parquet

    file = open_file(out)
    ids, encoded = read_queries(images)
    check_output_file(file)
    with tempfile.TemporaryDirectory(prefix="shadowgraph-") as scratch:
        hashed = ingest(open_store(store or scratch), ReferenceSettings(dataset=reference, label=label)).load()
    with Workers() as workers:
        matches = match(ids, encoded, hashed, workers.map_batches)
    file.write(parquet.to_bytes(matches.table(hashed)))
    print(f"Wrote {file}: {', '.join(f'{count:,} {status}' for status, count in matches.counts().items())}.")


def train(
    dataset: Dataset,
    recipe: RecipeName,
    out: OutFolder,
    shadows: Annotated[int | None, Option(metavar="K", min=1, help="How many. They come in pairs.")] = None,
    minutes: Annotated[float | None, Option(help="A time budget: train as many pairs as fit.")] = None,
    option: RecipeOptions = None,
    epochs: Epochs = None,
    stop_after_epochs: Annotated[int | None, Option(help="Stop early, on the whole recipe's schedule.")] = None,
    image_size: Annotated[int | None, Option(help="Resize to this square. Default: the commonest size.")] = None,
    precision: Annotated[str | None, Option(help="auto, fp32 or bf16.")] = None,
    workers: Annotated[int | None, Option(help="Default: one for each GPU, or else each core.")] = None,
    gpus_per_worker: Annotated[float | None, Option(help="Default: 1 if there are GPUs.")] = None,
    fraction: Annotated[float | None, Option(help="The share that each shadow trains on. Default 0.5.")] = None,
    pool: Annotated[str | None, Option(metavar="DATASET", help="Train on these records instead.")] = None,
    seed: Seed = 0,
    label: Label = None,
    classes: Classes = None,
    ignore: Ignore = None,
    store: Annotated[str | None, Option(metavar="URI", help="Share an audit's store. Default: DIR/.store.")] = None,
    shared_store: Annotated[bool, Option("--shared-store", help="Every node mounts this local store.")] = False,
) -> None:
    """Train shadows, and write a prediction table for each. Run again, it keeps those that still apply."""
    from shadowgraph.pipeline.shadow_plans import plan_shadows
    from shadowgraph.recipes.plan import check_recipe
    from shadowgraph.stages.ingest import ReferenceSettings, ingest
    from shadowgraph.stages.shadows import ShadowSettings, export, train_shadows, withdraw_stale

    training = given(epochs=epochs, stop_after_epochs=stop_after_epochs, image_size=image_size, precision=precision)
    training |= given(fraction=fraction, pool=pool, options=parse_options(option))
    placement = given(workers=workers, gpus_per_worker=gpus_per_worker, shared_store=shared_store)
    settings = ShadowSettings(recipe=recipe, count=shadows, minutes=minutes, seed=seed, **training, **placement)
    check_recipe(settings)
    folder = open_store(out)
    kept = open_store(store) if store else folder.below(".store")
    reading = ReferenceSettings(dataset=dataset, **given(label=label, classes=classes, ignore=ignore))
    check_writable(folder)
    check_writable(kept)
    plan = plan_shadows(kept, ingest(kept, reading), settings, reading)
    withdraw_stale(folder, plan)
    with Workers() as ray:
        done = train_shadows(kept, plan, ray.train, on_ready=partial(export, folder))
    print(f"{len(done.artifacts)} shadows are in {folder.uri()}: {done.trained} trained now.")


def score(
    target: Annotated[str, Argument(metavar="TARGET", help="A prediction table, in Parquet or CSV.")],
    out: OutFolder,
    shadows: Annotated[str | None, Option(metavar="DIR", help="A folder of shadows' prediction tables.")] = None,
    fpr: Annotated[float, Option(help="The false-positive rate to flag at, as a fraction.")] = 0.01,
    truth: Annotated[str | None, Option(metavar="FILE", help="A table of id and member, or a list of ids.")] = None,
    classes: Classes = None,
    prior: Annotated[float | None, Option(help="A realistic share of members, for precision. Default 0.1.")] = None,
    what_if: Annotated[bool, Option(help="Also attack rounded, top-5 and label-only outputs.")] = True,
    summary_only: Annotated[bool, Option("--summary-only", help="Name no record in the report.")] = False,
    max_auc: Annotated[float | None, Option(help="Exit 3 if the AUC is higher.")] = None,
    max_tpr: Annotated[float | None, Option(help="Exit 3 if the TPR at --fpr is higher.")] = None,
    submission: Annotated[int | None, Option(metavar="N", min=1, help="Write the top N to submission.csv.")] = None,
) -> None:
    """Attack a prediction table, and write a run's files. Starts no cluster."""
    from shadowgraph.datasets.truth import read_truth
    from shadowgraph.pipeline.score_tables import GivenTable, score_tables
    from shadowgraph.report.gate import GateSettings
    from shadowgraph.stages.report import check_run_folder
    from shadowgraph.stages.score import ScoreSettings

    settings = ScoreSettings(fpr=fpr, truth=truth, what_if=what_if, summary_only=summary_only, **given(prior=prior))
    ceilings = given(max_auc=max_auc, max_tpr=max_tpr)
    folder = open_store(out)
    gate = GateSettings(**ceilings) if ceilings else None
    names = TypeAdapter(ClassNames).validate_python(classes) if classes else None
    table, others = GivenTable.in_file(open_file(target)), GivenTable.in_folder(shadows) if shadows else []
    known = read_truth(truth) if truth else None
    check_run_folder(folder, [target, truth])
    run = score_tables(table, others, known, settings, names, gate, submission)
    run.write(folder)
    conclude(run, folder)


def submit(
    file: Annotated[str, Argument(metavar="SUBMISSION.csv")],
    url: Annotated[str, Option("--to", metavar="URL", help="The judge's address.")],
    store: Annotated[str, Option(metavar="URI", help="Where the time of the last post is kept.")] = DEFAULT_STORE,
    token_env: TokenEnv = None,
) -> None:
    """Post a submission to the puzzle's judge, waiting out its five-minute rule if need be."""
    from shadowgraph.stages.submit import SubmissionSettings, submit
    from shadowgraph.target.endpoint import request_headers

    SubmissionSettings(post_to=url)
    answer = submit(open_store(store), open_file(file).read(), url, request_headers(token_env))
    print(answer.get("message", answer))
