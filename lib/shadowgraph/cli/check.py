"""The command that audits a trained model with no config."""

from typing import Annotated

from typer import Argument, Option

from shadowgraph.cli import options
from shadowgraph.cli.audits import conclude
from shadowgraph.storage.locations import DEFAULT_STORE, open_store

_MODELS = "A skops, ONNX, joblib, pickle, XGBoost or LightGBM file, torch weights, or a Hugging Face folder or name."


def check(
    model: Annotated[str, Argument(metavar="MODEL", help=_MODELS)],
    train: Annotated[str, Option(metavar="FILE", help="The records that the model trained on.")],
    test: Annotated[str, Option(metavar="FILE", help="Records from the same source that it did not train on.")],
    out: options.OutFolder,
    label: options.Label = None,
    id_column: Annotated[str | None, Option("--id", metavar="COLUMN", help="Default: train/0, test/0 and on.")] = None,
    text: options.Text = None,
    ignore: options.Ignore = None,
    classes: options.Classes = None,
    task: Annotated[str | None, Option(metavar="NAME", help="regression, if the model's file doesn't say.")] = None,
    trust_pickle: Annotated[bool, Option("--trust-pickle", help="Load a file that can run code.")] = False,
    base: Annotated[str | None, Option(metavar="MODEL", help="The model that it was fine-tuned from.")] = None,
    shadows: Annotated[int | None, Option(metavar="K", min=0, help="Default: more, the cheaper they are.")] = None,
    recipe: Annotated[str | None, Option(metavar="NAME", help="How to train shadows. Default: as the model.")] = None,
    option: options.RecipeOptions = None,
    epochs: options.Epochs = None,
    seed: options.Seed = 0,
    fpr: options.Fpr = 0.01,
    what_if: Annotated[bool, Option(help="Also attack rounded, top-5 and label-only outputs.")] = True,
    summary_only: Annotated[bool, Option("--summary-only", help="Name no record in the report.")] = False,
    max_auc: options.MaxAuc = None,
    max_tpr: options.MaxTpr = None,
    max_rise: Annotated[float | None, Option(help="A gate on a rise since the baseline. It needs --name.")] = None,
    gate_attack: options.GateAttack = None,
    name: Annotated[str | None, Option(help="Runs of one name are compared with each other.")] = None,
    set_baseline: options.SetBaseline = False,
    store: options.StoreUri = DEFAULT_STORE,
) -> None:
    """Audit a trained model, given the records that it trained on and some that it did not."""
    from shadowgraph.audits.audit import audit
    from shadowgraph.audits.check import check_config

    config = check_config(
        model,
        train,
        test,
        **{"label": label, "id": id_column, "text": text, "ignore": ignore, "classes": classes, "task": task},
        **{"trust_pickle": trust_pickle, "base": base, "store": store, "name": name, "seed": seed},
        **{"shadows": shadows, "recipe": recipe, "options": options.parse_options(option), "epochs": epochs},
        **{"fpr": fpr, "what_if": what_if, "summary_only": summary_only},
        **{"max_auc": max_auc, "max_tpr": max_tpr, "max_rise": max_rise, "gate_attack": gate_attack},
    )
    conclude(*audit(config, open_store(out), set_baseline))
