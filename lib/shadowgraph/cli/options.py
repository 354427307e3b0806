"""A field of settings as a flag, and the arguments that several commands share."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer

from shadowgraph.errors import InputError
from shadowgraph.options import Option, Options, takes

if TYPE_CHECKING:
    from shadowgraph.audits.config import AuditConfig

Command = Callable[..., None]

Dataset = Annotated[
    str, typer.Argument(metavar="DATASET", help="cifar100, noisy-digits, or a file or folder of records.")
]
OutFolder = Annotated[str, typer.Option("--out", metavar="DIR", help="The folder to write.")]
OutFile = Annotated[str, typer.Option("--out", metavar="FILE", help="The Parquet file to write.")]
OwnStore = Annotated[str | None, typer.Option("--store", metavar="URI", help="Share a store. Default: DIR/.store.")]
SetBaseline = Annotated[
    bool, typer.Option("--set-baseline", help="Make this run the one that later runs are compared with.")
]
ConfigFile = Annotated[str, typer.Argument(metavar="CONFIG.toml")]
ConfigStore = Annotated[str | None, typer.Option(metavar="URI", help="A folder or s3://, in place of the config's.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="SECTION.KEY=VALUE", help="Override a setting. May be repeated.")
]

# Each use of these flags gives one of the things that its keyword holds.
_IN_THE_SINGULAR = {"options", "changes", "attributes", "recipes", "faults"}


def flags(options: Options, has_config: bool = False) -> Callable[[Command], Command]:
    """Gives a command these options, which it gets as `chosen`. If it `has_config`, no flag is required."""

    def decorate(command: Command) -> Command:
        taking = takes(options, partial(_parameter, has_config=has_config))(command)

        @wraps(taking)
        def with_pairs_split(**given: Any) -> None:
            pairs = {name: _pairs(given[name]) for name in options if dict in options[name].types and given[name]}
            taking(**given | pairs)

        vars(with_pairs_split)["options"] = options  # For docs/options.md.
        return with_pairs_split

    return decorate


def _parameter(option: Option, name: str, has_config: bool) -> inspect.Parameter:
    flag = (name.removesuffix("s") if name in _IN_THE_SINGULAR else name).replace("_", "-")
    is_repeated = option.is_repeated or dict in option.types
    kind: Any = list[str] if is_repeated else next((each for each in (bool, int, float) if each in option.types), str)
    # A choice that may be left open is a Literal inside a union.
    named = [each for part in get_args(option.field.annotation) for each in (part, *get_args(part))]
    choices = "|".join(each for each in named if isinstance(each, str)) if Literal in option.types else None
    declared = typer.Option(
        f"--{flag}/--no-{flag}" if option.default is True else f"--{flag}",
        metavar=option.placeholder or choices,
        help=option.help + " May be repeated." * is_repeated,
    )
    default = inspect.Parameter.empty if option.field.is_required() and not has_config else None
    return option.keyword(name).replace(default=default, annotation=Annotated[kind | None, declared])


def _pairs(given: list[str]) -> dict[str, str]:
    if wrong := [each for each in given if "=" not in each]:
        raise InputError(f"Expected name=value, not '{wrong[0]}'.")
    return {name.strip(): value for name, _, value in (each.partition("=") for each in given)}


def load_audit(config: str, store: str | None, overrides: list[str] | None) -> "AuditConfig":
    from shadowgraph.audits.config import load_config

    return load_config(config, [*(overrides or []), *([f"store={store}"] if store else [])])
