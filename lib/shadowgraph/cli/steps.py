"""Each stage of an audit as a command of its own."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from shadowgraph.audits.settings import RunSettings
from shadowgraph.cli.options import Dataset, OutFile, OutFolder, OwnStore, flags
from shadowgraph.cluster.workers import Workers
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.errors import InputError
from shadowgraph.models.settings import TrainingSettings
from shadowgraph.options import Chosen, options_of
from shadowgraph.remote.settings import PaceSettings, ScrapeSettings
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.storage.locations import check_writable, open_file, open_store, open_writable_store
from shadowgraph.storage.scratch import temporary_folder
from shadowgraph.storage.store import Store

if TYPE_CHECKING:
    from shadowgraph.data.references.reference import Reference

STORE = options_of(RunSettings, "store")
TOKEN = options_of(PaceSettings, "token_env")
_READING = options_of(ReferenceSettings, "label", "classes", "ignore", "text", "task")


def ingested(store: Store, reading: ReferenceSettings) -> "Reference":
    from shadowgraph.data.references.ingest import ingest
    from shadowgraph.tasks import TASKS, with_task

    reading = with_task(reading)
    return ingest(store, reading, label_kind=TASKS[reading.task].labels)


@flags(STORE | _READING)
def ingest(dataset: Dataset, *, chosen: Chosen) -> None:
    """Put a reference dataset in the store, as Parquet with perceptual hashes. Prints the table's place."""
    from shadowgraph.data.references.reference import TABLE

    reading = chosen.settings(ReferenceSettings, dataset=dataset)
    print(ingested(open_writable_store(chosen.settings(RunSettings).store), reading).artifact.uri(TABLE))


@flags(options_of(ScrapeSettings, *ScrapeSettings.model_fields))
def scrape(
    url: Annotated[str, Argument(metavar="URL")],
    out: OutFile,
    paging: Annotated[str | None, Option(metavar="STYLE", help="page, offset or path. Default: random draws.")] = None,
    *,
    chosen: Chosen,
) -> None:
    """Collect distinct records from a feed, within a rate limit. Run again, it resumes if it was cut short."""
    from shadowgraph.remote.snapshots import scrape_table
    from shadowgraph.storage import parquet
    from shadowgraph.storage.outputs import OutputTable
    from shadowgraph.targets.feed_target import FeedSettings, scrape

    settings = chosen.settings(FeedSettings, url=url, paging={"style": paging} if paging else None)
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


@flags(options_of(ReferenceSettings, "label"))
def match(
    images: Annotated[str, Argument(metavar="IMAGES", help="A scrape table, or a folder of images.")],
    reference: Annotated[str, Option(metavar="DATASET", help="cifar100, noisy-digits, or a file or folder.")],
    out: OutFile,
    store: Annotated[str | None, Option(metavar="URI", help="Keep the hashed reference here, for reuse.")] = None,
    *,
    chosen: Chosen,
) -> None:
    """Identify images, or texts, against a reference dataset."""
    from shadowgraph.data.formats.queries import read_queries
    from shadowgraph.storage import parquet
    from shadowgraph.storage.outputs import OutputTable
    from shadowgraph.targets.matches import match

    file = open_file(out)
    ids, encoded = read_queries(images)
    output = OutputTable(file, [("id", "status", "reference_id")], [images, reference])
    output.check()
    reading = chosen.settings(ReferenceSettings, dataset=reference)
    with temporary_folder() as scratch:
        hashed = ingested(open_writable_store(store or scratch), reading).load()
    with Workers() as workers:
        matches = match(ids, encoded, hashed, workers.map_batches)
    output.write(parquet.to_bytes(matches.table(hashed)))
    print(f"Wrote {file}: {', '.join(f'{count:,} {status}' for status, count in matches.counts().items())}.")


@flags(
    options_of(TrainingSettings, "recipe", "options", "epochs", "stop_after_epochs", "image_size", "precision")
    | options_of(ShadowSettings, "minutes", "quick", "views", "fraction", "folds", "pool", "seed", shadows="count")
    | options_of(ShadowSettings, "workers", "gpus_per_worker", "shared_store")
    | _READING
    | options_of(ReferenceSettings, "person")
)
def train(dataset: Dataset, out: OutFolder, store: OwnStore = None, *, chosen: Chosen) -> None:
    """Train shadows, and write a prediction table for each. Run again, it keeps those that still apply."""
    from shadowgraph.data.formats.input_paths import places_among
    from shadowgraph.models.training import check_recipe
    from shadowgraph.shadows.export import ShadowFolder
    from shadowgraph.shadows.quick import made_quick
    from shadowgraph.shadows.spec import specify_shadows
    from shadowgraph.shadows.training import train_shadows
    from shadowgraph.storage.outputs import refuse_among_input_tables
    from shadowgraph.tasks import with_task

    settings, reading = chosen.settings(ShadowSettings), with_task(chosen.settings(ReferenceSettings, dataset=dataset))
    if settings.count == 0:
        raise InputError("--shadows must be at least 1.")
    check_recipe(settings)
    folder = open_store(out)
    kept = open_store(store) if store else folder.below(".store")
    inputs = places_among([dataset, settings.pool])
    refuse_among_input_tables(folder, inputs)
    check_writable(folder, commits=False)
    check_writable(kept)
    spec = specify_shadows(kept, ingested(kept, reading), settings, reading)
    with Workers() as ray:
        spec = made_quick(kept, spec, ray.time_shadows, ray.train)
        tables = ShadowFolder(folder, spec, inputs)
        done = train_shadows(kept, spec, ray.train, on_ready=tables.add)
    tables.finish()
    print(f"{len(done.artifacts)} shadows are in {folder.uri()}: {done.trained} trained now.")


@flags(STORE | TOKEN)
def submit(
    file: Annotated[str, Argument(metavar="SUBMISSION.csv")],
    url: Annotated[str, Option("--to", metavar="URL", help="The judge's address.")],
    *,
    chosen: Chosen,
) -> None:
    """Post a submission to the puzzle's judge, waiting out its five-minute rule if need be."""
    from shadowgraph.remote.client import request_headers
    from shadowgraph.remote.submit import SubmissionSettings, submit

    SubmissionSettings(post_to=url)
    store, headers = open_store(chosen.settings(RunSettings).store), request_headers(chosen.given.get("token_env"))
    answer = submit(store, open_file(file).read(), url, headers)
    print(answer.get("message", answer))
