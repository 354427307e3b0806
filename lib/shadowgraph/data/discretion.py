"""Keeps the records' values out of the log, of libraries' warnings and of errors, for a run that is to be shared.

Messages put a cell, an id or a person in quotes, so whatever is quoted is withheld, but for the names of columns.
Other libraries follow no such rule, so their words are withheld whole.
"""

import logging
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from shadowgraph.errors import AuditError
from shadowgraph.progress import log

_WITHHELD = "(withheld)"
# A quote may have been cut short, and an apostrophe within a word neither opens nor closes one.
_QUOTED = re.compile(r"""(?<!\w)(['"])(.*?)(?:\1(?!\w)|\Z)""", re.DOTALL)
_OTHERS_WORDS = re.compile(r"(It says:|\b(?:fails|refuses|can't be read)\b[^:.]*:|\wError:).*", re.DOTALL)
_OUR_COLUMNS = ("id", "label", "member", "prediction", "logits", "text")

_columns: list[set[str]] = []
"""The names that may be shown, for each discreet run that is under way. Its threads share them."""


@contextmanager
def discreet(wanted: bool) -> Iterator[None]:
    if not wanted:
        yield
        return
    with ExitStack() as stack:
        _columns.append(set(_OUR_COLUMNS))
        stack.callback(_columns.pop)
        log.addFilter(_without_values)
        stack.callback(log.removeFilter, _without_values)
        stack.callback(setattr, warnings, "showwarning", warnings.showwarning)
        withhold_warnings()
        try:
            yield
        except AuditError as error:
            if (masked := _masked(str(error))) == str(error):
                raise
            raise type(error)(f"{masked}\nA run that is not summary-only shows what was withheld.") from None


def is_discreet() -> bool:
    return bool(_columns)


def are_columns(names: Iterable[object]) -> None:
    """A message may quote these."""
    if _columns:
        _columns[-1].update(str(name).strip().lower() for name in names)


def unless_withheld(values: str) -> str:
    """For values that a message does not put in quotes."""
    return _WITHHELD if is_discreet() else values


def withhold_warnings() -> None:
    """From now on, this process shows only each warning's kind and origin."""

    def show(message: object, category: type[Warning], filename: str, lineno: int, *rest: Any, **more: Any) -> None:
        print(f"{Path(filename).name}:{lineno}: {category.__name__}: {_WITHHELD}", file=sys.stderr)

    warnings.showwarning = show


def _masked(message: str) -> str:
    def hide(quoted: re.Match[str]) -> str:
        return quoted[0] if quoted[2].strip().lower() in _columns[-1] else _WITHHELD

    return _QUOTED.sub(hide, _OTHERS_WORDS.sub(rf"\1 {_WITHHELD}", message))


def _without_values(record: logging.LogRecord) -> bool:
    record.msg, record.args = _masked(record.getMessage()), None
    return True
