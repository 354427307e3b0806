"""The practice target's command."""

import threading
from typing import Annotated

from typer import Argument, Option

from shadowgraph.audits.settings import RunSettings
from shadowgraph.cli.options import flags
from shadowgraph.cli.steps import STORE, TOKEN, ingested
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.models.settings import TrainingSettings
from shadowgraph.options import Chosen, options_of
from shadowgraph.practice.settings import ServerSettings
from shadowgraph.progress import log
from shadowgraph.storage.locations import open_file, open_store, open_writable_store


@flags(
    options_of(TrainingSettings, "options", "epochs", "seed")
    | options_of(ReferenceSettings, "label", "sample")
    | options_of(ServerSettings, "rate", "announce_limit", "submission_ids", "faults")
    | TOKEN
    | STORE
)
def serve(
    dataset: Annotated[str, Argument(metavar="[DATASET]", help="A built-in name, images or words.")] = "noisy-digits",
    recipe: Annotated[str, Option(metavar="NAME", help="How to train the model.")] = "two-layer",
    fitted: Annotated[str | None, Option("--model", metavar="DIR", help="Serve what `fit` wrote instead.")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1. 0 takes any free one.")] = 8000,
    export_split: Annotated[str | None, Option(metavar="FILE", help="Write the secret split as Parquet.")] = None,
    *,
    chosen: Chosen,
) -> None:
    """Run the practice target: a trained model behind the Partition puzzle's API."""
    import torch

    from shadowgraph.experiments.fitted import read_outputs
    from shadowgraph.models.engine.hardware import dedicate_process
    from shadowgraph.models.training import check_recipe, specify_training
    from shadowgraph.practice.model import as_practice_model, train_practice_model
    from shadowgraph.practice.server import PracticeTarget, reserve_port, serving
    from shadowgraph.remote.client import read_token
    from shadowgraph.storage import parquet
    from shadowgraph.storage.outputs import OutputTable

    token_env = chosen.given.get("token_env")
    settings = chosen.settings(ServerSettings, token=token_env and read_token(token_env))
    training = chosen.settings(TrainingSettings, recipe=recipe)
    check_recipe(training)
    split = OutputTable(open_file(export_split), [("id", "member")], [dataset]) if export_split else None
    if split:
        split.check()
    dedicate_process(torch.get_num_threads())
    reserved, kept = reserve_port(port), open_writable_store(chosen.settings(RunSettings).store)
    if fitted:
        model = as_practice_model(*read_outputs(open_store(fitted), kept), training.seed)
    else:
        reference = ingested(kept, chosen.settings(ReferenceSettings, dataset=dataset))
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
