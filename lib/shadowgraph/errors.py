"""The failures that a user can act on. The command line prints them without a traceback."""

import difflib
import importlib
import re
from collections.abc import Iterable
from types import ModuleType


class AuditError(Exception):
    """The work could not be finished. What was committed before it stays usable."""

    exit_code = 1


class InputError(AuditError):
    """A file, setting or argument is wrong, and running again will not help."""

    exit_code = 2


class GateCrossedError(AuditError):
    """The audit finished, and found more leakage than the config allows."""

    exit_code = 3


class CancelledError(Exception):
    """Work stops because the work beside it failed. The user sees that failure, never this."""


def in_brief(error: BaseException) -> str:
    """Another library's error, without the native stack that XGBoost and torch append. Ours reads as it is."""
    text = re.split(r"\n\s*(?:Stack trace:|Exception raised from )", str(error))[0].strip()
    return text if isinstance(error, AuditError) else f"{type(error).__name__}: {text}".removesuffix(": ")


def did_you_mean(given: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about an unknown name."""
    names = sorted(known)
    nearest = difflib.get_close_matches(given, names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."


def advice_on_classes(outputs: int, classes: int) -> str:
    offset = "If the labels start at 1, that offset adds an empty class 0. " if classes == outputs + 1 else ""
    return f"{offset}List the classes, in the order of the outputs."


def optional_library(name: str, needed_for: str, install: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(f"{needed_for} needs the {name} package. Install it with `pip install {install}`.") from None
