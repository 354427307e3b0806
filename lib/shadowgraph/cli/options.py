"""Options that several commands share."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from shadowgraph.errors import InputError

if TYPE_CHECKING:
    from shadowgraph.audits.config import AuditConfig

Dataset = Annotated[str, Argument(metavar="DATASET", help="cifar100, noisy-digits, or a file or folder of records.")]
Label = Annotated[list[str] | None, Option(metavar="COLUMN", help="The label column, if not fine_label or label.")]
Classes = Annotated[str | None, Option(metavar="A,B,C", help="The classes, in the order of the outputs.")]
Ignore = Annotated[str | None, Option(metavar="A,B", help="Columns of a table that are not features.")]
RecipeName = Annotated[str, Option("--recipe", metavar="NAME", help="A built-in recipe, or file.py:name.")]
Epochs = Annotated[int | None, Option(help="In place of the recipe's.")]
Seed = Annotated[int, Option(help="Decides the splits and the first weights.")]
StoreUri = Annotated[str, Option("--store", metavar="URI", help="Where finished work is kept for reuse.")]
TokenEnv = Annotated[str | None, Option(metavar="VARIABLE", help="The variable that holds a bearer token.")]
Sample = Annotated[int | None, Option(metavar="N", help="Use this many of the records, at random.")]
OutFolder = Annotated[str, Option("--out", metavar="DIR", help="The folder to write.")]
RecipeOptions = Annotated[
    list[str] | None, Option("--option", metavar="NAME=VALUE", help="A setting of the recipe. May be repeated.")
]
TaskName = Annotated[
    str | None,
    Option("--task", metavar="NAME", help="classification (the default) or regression. A token table needs none."),
]
Text = Annotated[str | None, Option(metavar="COLUMN", help="The column that holds the texts, if not text.")]
Fpr = Annotated[float, Option(help="The false-positive rate to flag at, as a fraction.")]
SetBaseline = Annotated[bool, Option("--set-baseline", help="Make this run the one that later runs are compared with.")]
MaxAuc = Annotated[float | None, Option(help="A gate: exit 0 only if the AUC is shown to be lower.")]
MaxTpr = Annotated[
    float | None, Option(help="A gate: exit 0 only if the TPR at --fpr is shown to be lower, such as 0.05.")
]
GateAttack = Annotated[str | None, Option(metavar="NAME", help="An attack that must run, and that --max-rise follows.")]
Quick = Annotated[bool, Option("--quick", help="A few brief shadows: the most attack for the time.")]
Views = Annotated[int | None, Option(metavar="V", help="Ask about this many flips and shifts of each image.")]
Person = Annotated[str | None, Option(metavar="COLUMN", help="Rows with one value belong to one person.")]
Groups = Annotated[
    list[str] | None, Option("--group", metavar="COLUMN", help="Report exposure for each value. May be repeated.")
]
MaxGroupTpr = Annotated[float | None, Option(help="A gate: as --max-tpr, for the most exposed group.")]
SetAside = Annotated[
    float | None, Option(metavar="SHARE", help="Fix the flags' threshold on this share of the known non-members.")
]
SummaryOnly = Annotated[
    bool, Option("--summary-only", help="Name no record, person or small group in the report or log.")
]
Owner = Annotated[str | None, Option(metavar="TEXT", help="Who owns the model, for the report's first page.")]
Auditor = Annotated[str | None, Option(metavar="TEXT", help="Who ran the audit, for the same page.")]
Purpose = Annotated[str | None, Option(metavar="TEXT", help="Why it was run, for the same page.")]
ConfigFile = Annotated[str, Argument(metavar="CONFIG.toml")]
ConfigStore = Annotated[str | None, Option(metavar="URI", help="A folder or s3://, in place of the config's.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="SECTION.KEY=VALUE", help="Override a setting. May be repeated.")
]


def load_audit(config: str, store: str | None, overrides: list[str] | None) -> "AuditConfig":
    from shadowgraph.audits.config import load_config

    return load_config(config, [*(overrides or []), *([f"store={store}"] if store else [])])


def parse_options(options: list[str] | None) -> dict[str, Any]:
    if wrong := [option for option in options or () if "=" not in option]:
        raise InputError(f"Expected name=value, not '{wrong[0]}'.")
    return {name.strip(): value for name, _, value in (option.partition("=") for option in options or ())}


def given(**values: Any) -> dict[str, Any]:
    """Leaves out what the user didn't give, so that each default stands in one place."""
    return {name: value for name, value in values.items() if value is not None}
