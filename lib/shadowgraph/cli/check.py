"""The commands that take a trained model, and no config."""

from typing import Annotated

from typer import Argument, Option

from shadowgraph.audits.options import CHECK, SWEEP
from shadowgraph.cli.audits import conclude
from shadowgraph.cli.options import OutFolder, SetBaseline, flags
from shadowgraph.cluster.sweep_workers import SweepWorkers
from shadowgraph.cluster.workers import Workers
from shadowgraph.data.discretion import discreet
from shadowgraph.errors import InputError
from shadowgraph.options import Chosen
from shadowgraph.storage.locations import open_store

_MODELS = (
    "A skops, ONNX, joblib, pickle, XGBoost, LightGBM, CatBoost or Keras file, torch weights, an MLflow folder or URI, "
    "a Hugging Face folder or name, or AuditCallback's folder, which needs no other argument."
)

Model = Annotated[str, Argument(metavar="MODEL", help=_MODELS)]
Train = Annotated[str | None, Option(metavar="FILE", help="The records that the model trained on.")]
Test = Annotated[str | None, Option(metavar="FILE", help="Records that it did not train on, if you have any.")]
Out = Annotated[
    str | None, Option(metavar="DIR", help="The folder to write. A recorded run's default is its results/.")
]
Tries = Annotated[
    list[str] | None,
    Option("--try", metavar="NAME=V1,V2", help="Values to try. May be repeated. Default: those that matter most."),
]


@flags(CHECK)
def check(
    model: Model,
    train: Train = None,
    test: Test = None,
    out: Out = None,
    set_baseline: SetBaseline = False,
    *,
    chosen: Chosen,
) -> None:
    """Audit a trained model, given the records that it trained on and any that it did not."""
    with Workers() as workers:
        workers.warm_up()
        from shadowgraph.audits.audit import audit
        from shadowgraph.audits.check import check_config
        from shadowgraph.models.trained.recorded_runs import RecordedRun

        if recorded := RecordedRun.at(model):  # All that holds its records stays in the one folder.
            out = out or recorded.folder.uri("results")
            chosen = chosen.but(store=chosen.given.get("store", recorded.folder.uri("store")))
        config = check_config(model, train, test, chosen)
        if out is None:
            raise InputError("Give the folder to write, with --out.")
        with discreet(config.score.summary_only):
            run, folder = audit(config, open_store(out), set_baseline, workers=workers)
    conclude(run, folder)


@flags(SWEEP)
def sweep(
    model: Model, train: Train, out: OutFolder, test: Test = None, tries: Tries = None, *, chosen: Chosen
) -> None:
    """Retrain a model under other settings, and write the best one that passes the gate.

    It takes the arguments of `check`, but --max-tpr is 0.1 by default.
    """
    values: dict[str, list[str]] = {}
    for each in tries or ():
        name, equals, listed = each.partition("=")
        if not (equals and listed.strip(" ,")):
            raise InputError(f"--try takes NAME=V1,V2, not '{each}'.")
        values.setdefault(name.strip(), []).extend(filter(None, map(str.strip, listed.split(","))))
    folder = open_store(out)
    with SweepWorkers() as workers, discreet(chosen.is_on("summary_only")):
        workers.warm_up()
        from shadowgraph.audits.check import check_config, for_a_sweep
        from shadowgraph.audits.settings import SweepSettings
        from shadowgraph.audits.sweep import sweep
        from shadowgraph.report.text import sweep_lines

        config = check_config(model, train, test, for_a_sweep(chosen))
        found = sweep(config, values, chosen.settings(SweepSettings), folder, workers=workers).sweep
    written = [f"Model: {folder.uri(found.model)}"] if found.model else []
    print(*sweep_lines(found), *written, f"Report: {folder.uri('report.html')}", sep="\n")
