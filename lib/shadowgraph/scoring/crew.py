"""Where scoring's jobs run, and where the pieces that they pass each other wait. This is the one for one machine."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any

from shadowgraph.errors import AuditError
from shadowgraph.parallel import Starmap, in_turn, on_threads

Shelved = Callable[[], Any]
"""Returns a value that was put aside."""

_MOST_MEMORY_SIDE_BY_SIDE = 500_000_000  # Jobs that need more go in turn.


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # It tries again to write what a full disk refused.
        file.close()


class Crew:
    reading: Starmap = staticmethod(on_threads)
    """Runs jobs where the shadows can be read."""
    anywhere: Starmap = staticmethod(on_threads)
    within: Starmap = staticmethod(in_turn)
    """For a job to run jobs of its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None

    def shelve(
        self, function: Callable[..., Iterable[Any]], jobs: Sequence[tuple[Any, ...]], parts: int, memory: int
    ) -> Iterator[list[Shelved]]:
        """Each job needs that many bytes of `memory`, and yields that many `parts`, which are put aside."""
        starmap: Starmap = on_threads if memory <= _MOST_MEMORY_SIDE_BY_SIDE else in_turn
        return starmap(lambda *job: [*map(self.put, function(*job))], jobs)

    def put(self, value: Any) -> Shelved:
        """In a file with no name, which no other process can open, and which goes when this one does."""
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        with self._lock:
            try:
                if self._file is None:
                    self._file = tempfile.TemporaryFile()  # noqa: SIM115 It lasts as long as what is in it.
                    weakref.finalize(self, _close, self._file)
                start = self._file.seek(0, os.SEEK_END)
                self._file.write(data)
                self._file.flush()
            except OSError as error:
                raise AuditError(
                    f"Scoring so many records needs as much room in {tempfile.gettempdir()} as the models' outputs "
                    f"take: {error.strerror}. Set TMPDIR to a folder that has it."
                ) from None
        return partial(self._read, start, len(data))

    def _read(self, start: int, size: int) -> Any:
        assert self._file
        with self._lock:
            self._file.seek(start)
            data = self._file.read(size)
        return pickle.loads(data)
