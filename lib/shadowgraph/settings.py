"""The base of every group of settings. Each group lives beside the code that it controls."""

from collections.abc import Iterable
from copy import copy
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from shadowgraph.errors import did_you_mean


def _class_names(given: Any) -> Any:
    if not isinstance(given, Iterable):
        raise ValueError("must be a list of names")
    names = [str(name).strip() for name in (given.split(",") if isinstance(given, str) else given)]
    if len(set(names)) < max(len(names), 2):
        raise ValueError("must name at least two classes, each once")
    return names


ClassNames = Annotated[list[str], BeforeValidator(_class_names)]
"""A list, or one string with commas, in the order of the model's outputs."""


Names = Annotated[list[str], BeforeValidator(lambda given: given.split(",") if isinstance(given, str) else given)]


def option(default: Any, meaning: str, placeholder: str | None = None, **limits: Any) -> Any:
    """A field of settings, from which its flag, its keyword and its row in the docs are made.

    A `default` of `...` makes it required. `placeholder` stands for its value in --help, and `limits` are pydantic's.
    """
    return Field(default, description=meaning, examples=[placeholder], **limits)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    @classmethod
    def like(cls, key: str) -> Any:
        """For a field of other settings that means what this one does."""
        return copy(cls.model_fields[key])

    @model_validator(mode="before")
    @classmethod
    def _suggest_known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {did_you_mean(key, cls.model_fields)}")
        return given


def explain(error: ValidationError) -> str:
    """Each fault, by the setting's name."""
    faults = []
    for fault in error.errors():
        name, message = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
        faults.append(f"{name}: {message}" if name else message)
    return "; ".join(faults)
