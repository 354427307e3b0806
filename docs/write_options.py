"""Writes options.md from the settings' fields and the commands. Run it after changing an option."""

from collections import defaultdict
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer

from shadowgraph.audits.settings import RunSettings
from shadowgraph.cli import app
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.options import Option
from shadowgraph.remote.client import ClientSettings
from shadowgraph.remote.feed import FeedFields, Paging
from shadowgraph.remote.submit import SubmissionSettings
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.settings import Settings
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.targets.chat_target import ChatSettings
from shadowgraph.targets.completions_target import CompletionsSettings
from shadowgraph.targets.kinds import KINDS
from shadowgraph.tasks import TASKS
from shadowgraph.verdict.settings import GateSettings

PAGE = Path(__file__).with_name("options.md")

INTRODUCTION = f"""<!-- Written by docs/write_options.py. -->
# Options

Each row is a config's key, with its flag if it has one. `shadowgraph COMMAND --help` lists the flags that a command
takes. From Python, `check`, `sweep` and `score` have keywords, such as `max_tpr=0.05`, with `options` for `--option`.
A flag whose key holds a list or a table may be repeated, except that `--classes` and `--ignore` take commas.
Rates and shares are fractions. The tasks are {", ".join(f"`{name}`" for name in TASKS)}."""

SECTIONS: dict[str, type[Settings]] = {
    "Top-level keys": RunSettings,
    "`[reference]`": ReferenceSettings,
    "`[shadows]`": ShadowSettings,
    "`[score]`": ScoreSettings,
    "`[gate]`": GateSettings,
    "`[target]`: a model": KINDS["model"],
    "`[target]`: predictions": KINDS["predictions"],
    "`[target]`: weights": KINDS["weights"],
    "`[target]`: any server": ClientSettings,
    "`[target]`: an endpoint": KINDS["protocol"],
    "`[target]`: a completions endpoint": CompletionsSettings,
    "`[target]`: a chat endpoint": ChatSettings,
    "`[target]`: a feed": KINDS["url"],
    "`[target.fields]` of a feed": FeedFields,
    "`[target.paging]` of a feed": Paging,
    "`[submission]`": SubmissionSettings,
}


def page() -> str:
    commands: dict[str, Any] = typer.main.get_command(app).commands
    flags, others = {}, defaultdict(list)
    documented = {_identity(Option(each, key)) for each in SECTIONS.values() for key in each.model_fields}
    for name, command in commands.items():
        options = getattr(command.callback, "options", {})
        for flag in (each for each in command.params if each.param_type_name == "option"):
            option = options.get(flag.name)
            if option and _identity(option) in documented:
                flags[_identity(option)] = "`, `".join(flag.opts + flag.secondary_opts)
            else:
                is_said = flag.default is None or isinstance(flag.default, bool)
                meaning = _meaning(option) if option else flag.help + ("" if is_said else f" Default: {flag.default}.")
                others["`, `".join(flag.opts + flag.secondary_opts), meaning].append(name)

    parts = [INTRODUCTION]
    for title, settings in SECTIONS.items():
        rows = [(_names(each, flags.get(_identity(each))), _meaning(each)) for each in _own_options(settings)]
        parts += [f"## {title}", _table(("Key", "Meaning"), rows)]
    rows = [(f"`{flag}`", ", ".join(names), meaning) for (flag, meaning), names in others.items()]
    parts += ["## Flags with no key in an audit's config", _table(("Flag", "Commands", "Meaning"), rows)]
    return "\n\n".join(parts) + "\n"


def _identity(option: Option) -> tuple[str, str | None]:
    """Equal for a field and for those that inherit it."""
    return option.key, option.field.description


def _own_options(settings: type[Settings]) -> list[Option]:
    """Without its sections, and without what a kind of server has in common with the others."""
    keys = sorted(settings.model_fields, key=lambda key: not settings.model_fields[key].is_required())
    options = [Option(settings, key) for key in keys]
    is_a_kind_of_server = settings is not ClientSettings and issubclass(settings, ClientSettings)
    shared = set(map(_identity, _own_options(ClientSettings))) if is_a_kind_of_server else set()
    return [each for each in options if not each.types & set(SECTIONS.values()) and _identity(each) not in shared]


def _names(option: Option, flag: str | None) -> str:
    return f"`{option.key}`" + (f", `{flag}`" if flag else "")


def _meaning(option: Option) -> str:
    kinds = (option.field.annotation, *get_args(option.field.annotation))
    choices = [f"`{choice}`" for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    listed = f"{', '.join(choices[:-1])} or {choices[-1]}. " if len(choices) > 1 else ""
    return "Required. " * option.field.is_required() + listed + option.help


def _table(heading: tuple[str, ...], rows: list[Any]) -> str:
    first, *rest = (f"| {' | '.join(row)} |" for row in (heading, *rows))
    return "\n".join([first, "|---" * len(heading) + "|", *rest])


if __name__ == "__main__":
    PAGE.write_text(page())
