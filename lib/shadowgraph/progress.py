"""Progress as a bar where someone watches, and as plain lines in a log, which has no terminal to redraw."""

import logging
import os
import sys
import threading
import time
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, cast

log = logging.getLogger("shadowgraph")

_BRIEF = 1.0  # Seconds. A bar for shorter work would only flicker.
_REDRAW = 0.2
_BAR = "{percentage:3.0f}%|{bar:20}| {desc}"


def _is_watched() -> bool:
    """On a terminal, or in a notebook."""
    on_a_terminal = sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    return on_a_terminal or type(sys.stderr).__module__.startswith("ipykernel.")


@cache
def _tqdm() -> Any:
    from tqdm import tqdm  # Not at the top, as the engine runs where only torch and numpy are installed.

    class Bar(tqdm):
        monitor_interval = 0  # Its thread is for bars that skip updates.

    Bar.set_lock(threading.RLock())  # The usual one is shared with child processes, and leaks if one is killed.
    return Bar


def above_the_bars() -> AbstractContextManager[object]:
    """For writing a line to stderr without tearing a bar."""
    return _tqdm().external_write_mode(sys.stderr) if _is_watched() else nullcontext()


class _Handler(logging.StreamHandler):
    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr  # A program that calls `main` may have replaced it since, and closed the old one.
        with above_the_bars():
            super().emit(record)


def log_to_stderr() -> None:
    handler = _Handler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


class Progress:
    """Shows how far some work has come. A log gets a line at most once every few seconds."""

    def __init__(self, what: str, total: int = 0, every_seconds: float = 10.0, share_at_first: float = 0) -> None:
        """`share_at_first` was done by an earlier run, and says nothing of the pace."""
        self._what, self._total, self._every_seconds, self._share_at_first = what, total, every_seconds, share_at_first
        self._started = self._logged = time.monotonic()
        self._is_watched, self._bar = _is_watched(), cast(Any, None)

    def update(self, done: int) -> None:
        if done >= self._total:
            self.close()
        elif done > 0:
            self.show(done / self._total, f"{done:,} of {self._total:,}")

    def show(self, share: float | None, in_words: str) -> None:
        """For work that has no plain count. `share` is None while its end is unknown."""
        now = time.monotonic()
        between_draws = _BRIEF if self._bar is None else _REDRAW
        if now - self._logged < (between_draws if self._is_watched else self._every_seconds):
            return
        self._logged, line = now, f"{self._what}: {in_words}"
        if share is not None and share > self._share_at_first:
            line += f", about {duration((now - self._started) * (1 - share) / (share - self._share_at_first))} left"
        if not self._is_watched:
            log.info("%s", line)
            return
        if self._bar is None:
            self._bar = _tqdm()(total=1, leave=False, dynamic_ncols=True, bar_format="{desc}")
        self._bar.n, self._bar.bar_format = share or 0, "{desc}" if share is None else _BAR
        self._bar.set_description_str(line)

    def close(self) -> None:
        """Takes the bar away. So does reaching the total, or dropping this object."""
        if self._bar is not None:
            self._bar.close()
