"""The practice target's command."""

import threading
from typing import Annotated

from typer import Argument, Option

from shadowgraph.cli.options import (
    Epochs,
    Label,
    RecipeName,
    RecipeOptions,
    Sample,
    Seed,
    StoreUri,
    TokenEnv,
    parse_options,
)
from shadowgraph.progress import log
from shadowgraph.storage.locations import DEFAULT_STORE, open_file, open_store, open_writable_store


def serve(
    dataset: Annotated[str, Argument(metavar="[DATASET]", help="A built-in name, images or words.")] = "noisy-digits",
    recipe: RecipeName = "two-layer",
    option: RecipeOptions = None,
    fitted: Annotated[str | None, Option("--model", metavar="DIR", help="Serve what `fit` wrote instead.")] = None,
    sample: Sample = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    label: Label = None,
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1. 0 takes any free one.")] = 8000,
    rate: Annotated[float, Option(help="The most requests a second that it answers.")] = 200,
    announce_limit: Annotated[bool, Option(help="Send the RateLimit and Retry-After headers.")] = True,
    submission_ids: Annotated[int, Option(help="How many ids the judge wants.")] = 1000,
    fault: Annotated[
        list[str] | None,
        Option(metavar="KIND=SHARE", help="Inject error, broken, hang, drop or throttle, as in error=0.05."),
    ] = None,
    token_env: TokenEnv = None,
    export_split: Annotated[str | None, Option(metavar="FILE", help="Write the secret split as Parquet.")] = None,
    store: StoreUri = DEFAULT_STORE,
) -> None:
    """Run the practice target: a trained model behind the Partition puzzle's API."""
    import torch

    from shadowgraph.data.ingest import ReferenceSettings, ingest
    from shadowgraph.experiments.fitted import read_outputs
    from shadowgraph.models.engine.hardware import dedicate_process
    from shadowgraph.models.training import TrainingSettings, check_recipe, specify_training
    from shadowgraph.practice.model import as_practice_model, train_practice_model
    from shadowgraph.practice.server import PracticeTarget, ServerSettings, reserve_port, serving
    from shadowgraph.storage import parquet
    from shadowgraph.storage.outputs import OutputTable
    from shadowgraph.targets.client import read_token

    settings = ServerSettings.model_validate(
        {
            "rate": rate,
            "announce_limit": announce_limit,
            "submission_ids": submission_ids,
            "faults": dict(each.partition("=")[::2] for each in fault or ()),
            "token": token_env and read_token(token_env),
        }
    )
    training = TrainingSettings(recipe=recipe, options=parse_options(option), epochs=epochs, seed=seed)
    check_recipe(training)
    split = OutputTable(open_file(export_split), [("id", "member")], [dataset]) if export_split else None
    if split:
        split.check()
    dedicate_process(torch.get_num_threads())
    reserved, kept = reserve_port(port), open_writable_store(store)
    if fitted:
        model = as_practice_model(*read_outputs(open_store(fitted), kept), seed)
    else:
        reference = ingest(kept, ReferenceSettings(dataset=dataset, label=label, sample=sample))
        model = train_practice_model(kept, specify_training(reference, training))
    if split:
        split.write(parquet.to_bytes(model.split_table()))

    target = PracticeTarget(model, settings)
    with serving(target.app(), reserved) as address:
        print(f"Serving {len(model.ids):,} records at {address}/api/practice/prediction", flush=True)
        print(f"The judge is at {address}/api/practice/submission", flush=True)
        if model.is_word is not None:
            print(f"Blocks of words are at {address}/api/practice/testcase", flush=True)
        try:
            threading.Event().wait()
        finally:
            log.info("Requests: %s.", ", ".join(f"{n:,} {kind}" for kind, n in target.counts.items()) or "none")
