"""The commands that take a trained model, and no config."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from shadowgraph.cli import options
from shadowgraph.cli.audits import conclude
from shadowgraph.data.discretion import discreet
from shadowgraph.errors import InputError
from shadowgraph.storage.locations import DEFAULT_STORE, open_store

if TYPE_CHECKING:
    from shadowgraph.audits.config import AuditConfig

_MODELS = "A skops, ONNX, joblib, pickle, XGBoost or LightGBM file, torch weights, or a Hugging Face folder or name."

Model = Annotated[str, Argument(metavar="MODEL", help=_MODELS)]
Train = Annotated[str, Option(metavar="FILE", help="The records that the model trained on.")]
Test = Annotated[str, Option(metavar="FILE", help="Records from the same source that it did not train on.")]
Id = Annotated[str | None, Option("--id", metavar="COLUMN", help="Default: train/0, test/0 and on.")]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="The sample_weight that the model was fitted with.")]
Task = Annotated[str | None, Option(metavar="NAME", help="regression, if the model's file doesn't say.")]
TrustPickle = Annotated[bool, Option("--trust-pickle", help="Load a file that can run code.")]
TrustCode = Annotated[bool, Option("--trust-remote-code", help="Run the code that comes with a language model.")]
Base = Annotated[str | None, Option(metavar="MODEL", help="The model that it was fine-tuned from.")]
Shadows = Annotated[int | None, Option(metavar="K", min=0, help="Default: 4 to 40, by the records and the gate.")]
Recipe = Annotated[str | None, Option(metavar="NAME", help="How to train shadows. Default: as the model.")]


def check(
    model: Model,
    train: Train,
    test: Test,
    out: options.OutFolder,
    label: options.Label = None,
    id: Id = None,
    person: options.Person = None,
    group: options.Groups = None,
    weight: Weight = None,
    text: options.Text = None,
    ignore: options.Ignore = None,
    classes: options.Classes = None,
    task: Task = None,
    trust_pickle: TrustPickle = False,
    trust_remote_code: TrustCode = False,
    base: Base = None,
    shadows: Shadows = None,
    quick: options.Quick = False,
    recipe: Recipe = None,
    option: options.RecipeOptions = None,
    epochs: options.Epochs = None,
    views: options.Views = None,
    seed: options.Seed = 0,
    fpr: options.Fpr = 0.01,
    set_aside: options.SetAside = None,
    what_if: Annotated[bool, Option(help="Also attack rounded, top-5 and label-only outputs.")] = True,
    summary_only: options.SummaryOnly = False,
    max_auc: options.MaxAuc = None,
    max_tpr: options.MaxTpr = None,
    max_group_tpr: options.MaxGroupTpr = None,
    max_rise: Annotated[float | None, Option(help="A gate on a rise since the baseline. It needs --name.")] = None,
    gate_attack: options.GateAttack = None,
    epsilon: Annotated[float | None, Option(help="A gate: test this claim of differential privacy.")] = None,
    delta: Annotated[float | None, Option(help="The claim's delta. Default 0.00001.")] = None,
    canaries: Annotated[
        int | None, Option(metavar="N", help="How many test the claim. Default: 1,000 or more.")
    ] = None,
    name: Annotated[str | None, Option(help="Runs of one name are compared with each other.")] = None,
    set_baseline: options.SetBaseline = False,
    owner: options.Owner = None,
    auditor: options.Auditor = None,
    purpose: options.Purpose = None,
    store: options.StoreUri = DEFAULT_STORE,
) -> None:
    """Audit a trained model, given the records that it trained on and some that it did not."""
    config = _config(**locals())
    from shadowgraph.audits.audit import audit

    with discreet(summary_only):
        run, folder = audit(config, open_store(out), set_baseline)
    conclude(run, folder)


def sweep(
    model: Model,
    train: Train,
    test: Test,
    out: options.OutFolder,
    tries: Annotated[
        list[str] | None,
        Option("--try", metavar="NAME=V1,V2", help="May be repeated. Default: those that matter for this model."),
    ] = None,
    max_tpr: Annotated[float | None, Option(help="The ceiling on the TPR at --fpr. Default 0.1.")] = None,
    max_auc: Annotated[float | None, Option(help="A ceiling on the AUC as well.")] = None,
    max_group_tpr: Annotated[float | None, Option(help="A ceiling on the most exposed group as well.")] = None,
    gate_attack: options.GateAttack = None,
    label: options.Label = None,
    id: Id = None,
    person: options.Person = None,
    group: options.Groups = None,
    weight: Weight = None,
    text: options.Text = None,
    ignore: options.Ignore = None,
    classes: options.Classes = None,
    task: Task = None,
    trust_pickle: TrustPickle = False,
    trust_remote_code: TrustCode = False,
    base: Base = None,
    shadows: Shadows = None,
    recipe: Recipe = None,
    option: options.RecipeOptions = None,
    epochs: options.Epochs = None,
    views: options.Views = None,
    seed: options.Seed = 0,
    fpr: options.Fpr = 0.01,
    set_aside: options.SetAside = None,
    what_if: Annotated[bool, Option(hidden=True)] = False,
    summary_only: Annotated[bool, Option("--summary-only", help="Quote no value in the log.")] = False,
    owner: options.Owner = None,
    auditor: options.Auditor = None,
    purpose: options.Purpose = None,
    store: options.StoreUri = DEFAULT_STORE,
) -> None:
    """Retrain a model under other settings, audit each, and recommend one."""
    given = dict(locals())
    from shadowgraph.audits.check import for_a_sweep
    from shadowgraph.audits.sweep import sweep
    from shadowgraph.report.text import sweep_lines

    values: dict[str, list[str]] = {}
    for each in tries or ():
        name, equals, listed = each.partition("=")
        if not (equals and listed.strip(" ,")):
            raise InputError(f"--try takes NAME=V1,V2, not '{each}'.")
        values.setdefault(name.strip(), []).extend(filter(None, map(str.strip, listed.split(","))))
    folder = open_store(out)
    with discreet(summary_only):
        found = sweep(_config(**for_a_sweep(given)), values, folder)
    print(*sweep_lines(found), f"Report: {folder.uri('report.html')}", sep="\n")


def _config(option: list[str] | None, **given: Any) -> "AuditConfig":
    from shadowgraph.audits.check import check_config

    return check_config(**given, options=options.parse_options(option))
