"""A field of settings as a function's keyword, so that no function restates its type, its default or its help."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from shadowgraph.errors import InputError, did_you_mean
from shadowgraph.settings import Settings, explain

Group = TypeVar("Group", bound=Settings)
Returned = TypeVar("Returned")


@dataclass(frozen=True)
class Option:
    settings: type[Settings]
    key: str

    @property
    def field(self) -> FieldInfo:
        return self.settings.model_fields[self.key]

    @property
    def default(self) -> Any:
        """None if it is empty, or if it depends on the rest, in which case the field's own help says how."""
        is_plain = isinstance(self.field.default, int | float | str) and "Default" not in str(self.field.description)
        return self.field.default if is_plain else None

    @property
    def help(self) -> str:
        goes_without_saying = self.default is None or self.default is False
        return str(self.field.description) + ("" if goes_without_saying else f" Default: {self.default}.")

    @property
    def placeholder(self) -> str | None:
        return (self.field.examples or [None])[0]

    @property
    def types(self) -> set[Any]:
        """Those that it may have, such as `int` or `list`."""
        return _alternatives(self.field.annotation) - {NoneType}

    @property
    def is_repeated(self) -> bool:
        """A list, unless its items are written with commas between them."""
        return list in self.types and "," not in str(self.placeholder)

    def keyword(self, name: str) -> inspect.Parameter:
        kinds = {str if each is Literal else each for each in self.types} | ({str} if list in self.types else set())
        kind = " | ".join([*sorted(each.__name__ for each in kinds), *["None"] * (self.default is None)])
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=self.default, annotation=kind)


Options = Mapping[str, Option]


def options_of(settings: type[Settings], *keys: str, **renamed: str) -> dict[str, Option]:
    return {name: Option(settings, key) for name, key in [*zip(keys, keys, strict=True), *renamed.items()]}


class Chosen:
    """The options that a user gave. One that is None was not given, so each default stands in one place."""

    def __init__(self, options: Options, given: Mapping[str, Any]) -> None:
        self.options, self.given = options, {name: value for name, value in given.items() if value is not None}

    def but(self, **others: Any) -> "Chosen":
        return Chosen(self.options, self.given | others)

    def is_on(self, name: str) -> bool:
        return bool(self.given.get(name))

    def values(self, settings: type[Settings]) -> dict[str, Any]:
        """Those that belong to these settings, by their keys there."""
        found = {}
        for name, value in self.given.items():
            if issubclass(settings, (option := self.options[name]).settings):
                value = os.fspath(value) if isinstance(value, os.PathLike) else value
                found[option.key] = [value] if option.is_repeated and isinstance(value, str) else value
        return found

    def settings(self, settings: type[Group], **more: Any) -> Group:
        return settings(**self.values(settings) | more)


def takes(
    options: Options, parameter: Callable[[Option, str], inspect.Parameter] = Option.keyword
) -> Callable[[Callable[..., Returned]], Callable[..., Returned]]:
    """Gives a function these keywords, which it gets as `chosen`. A parameter of its own takes the place of one.

    An unknown keyword or a wrong value raises InputError.
    """

    def decorate(function: Callable[..., Returned]) -> Callable[..., Returned]:
        signature = inspect.signature(function)
        own = {name: each for name, each in signature.parameters.items() if name != "chosen"}
        added = {name: parameter(option, name) for name, option in options.items() if name not in own}

        @wraps(function)
        def with_options(*arguments: Any, **keywords: Any) -> Returned:
            for name in keywords.keys() - own.keys() - added.keys():
                raise InputError(f"{function.__name__} has no option '{name}'. {did_you_mean(name, own | added)}")
            if options:
                keywords["chosen"] = Chosen(options, {name: keywords.pop(name, None) for name in added})
            try:
                return function(*arguments, **keywords)
            except ValidationError as error:
                raise InputError(explain(error)) from None

        vars(with_options)["__signature__"] = signature.replace(parameters=[*own.values(), *added.values()])
        if parameter is Option.keyword:
            listed = (f":param {name}: {option.help}" for name, option in options.items() if name in added)
            with_options.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", *listed])
        return with_options

    return decorate


def _alternatives(annotation: Any) -> set[Any]:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, Union, UnionType):
        return {each for part in (parts[:1] if origin is Annotated else parts) for each in _alternatives(part)}
    return {origin or annotation}
