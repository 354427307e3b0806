"""Gives an audit its workers. Ray starts when one is first needed, so a run with no work starts none.

On one machine, estimators need none: they are often all fitted in child processes before Ray would have started.
"""

import multiprocessing
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any, TypeVar

from shadowgraph.cluster import session
from shadowgraph.environment import joins_a_cluster, usable_cores
from shadowgraph.errors import CancelledError
from shadowgraph.parallel import on_threads
from shadowgraph.scoring.crew import Crew
from shadowgraph.storage.store import Store

if TYPE_CHECKING:
    from shadowgraph.cluster.processes import Processes
    from shadowgraph.data.outputs.tokens import Tokens
    from shadowgraph.extraction.cues import Cue
    from shadowgraph.extraction.reciters import Recital
    from shadowgraph.models.language.encoding import Encoder
    from shadowgraph.models.language.weights import Weights
    from shadowgraph.remote.jobs import ScrapeFacts, ScrapeJob
    from shadowgraph.remote.snapshots import Snapshot
    from shadowgraph.shadows.spec import ShadowSpec
    from shadowgraph.shadows.timing import Pace
    from shadowgraph.shadows.training import TrainingOrder

Result = TypeVar("Result")
Other = TypeVar("Other")

# Smaller jobs are done on threads before Ray's workers would have started.
_OUTPUTS_WORTH_NEW_WORKERS = 5_000_000
_READING_WORTH_NEW_WORKERS = 5e14  # Bytes of weights times characters: 1.5 MB of text for 80 million weights.
_BATCHES_WORTH_NEW_WORKERS, _BATCHES_WORTH_STARTING_RAY = 3, 15  # A batch takes about half a second.
_MOST_STARTED_AHEAD = 4  # Each takes a second of a core, which is wasted if the store has every shadow.


def _is_quicker_here(weights: "Weights", characters: int) -> bool:
    """On one machine, a small job is done before Ray's workers would have started."""
    return not joins_a_cluster() and weights.size * characters < _READING_WORTH_NEW_WORKERS


def _does_without_ray() -> bool:
    """A session that is up is used. A daemon, as some schedulers' workers are, may have no children of this kind."""
    is_up = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return not (joins_a_cluster() or is_up or multiprocessing.current_process().daemon)


class Workers(ExitStack):
    """The cluster's modules import Ray, and so are imported only once the session has prepared for that."""

    def __init__(self) -> None:
        super().__init__()
        self._connected = False
        self._started: Processes | None = None
        self._target_proven, self._cancelled = threading.Event(), threading.Event()

    def _connect(self) -> None:
        if not self._connected:
            self._let_go()
            self.enter_context(session.connect())
            self._connected = True

    def _rest(self) -> None:
        """What was started here has no more to do, and its memory is better used by scoring."""
        self._let_go()

    def _let_go(self) -> None:
        self.close()
        self._connected, self._started = False, None

    @property
    def _children(self) -> "Processes":
        from shadowgraph.cluster.processes import Processes

        self._started = self._started or self.enter_context(Processes())
        return self._started

    def warm_up(self) -> None:
        """Estimators may be fitted soon, so the cores that the run leaves idle start their processes."""
        if _does_without_ray() and (cores := usable_cores()) > 1:
            self._children.start_ahead(min(cores, _MOST_STARTED_AHEAD), at_once=cores - 1)

    def overlap(self, observe: Callable[[], Result], train: Callable[[], Other]) -> tuple[Result, Other]:
        """Starts `train` once the target's first answers are good. If either fails, the other stops."""
        self._connect()  # Ray must start in the main thread.

        def train_when_proven() -> Other:
            self._target_proven.wait()
            try:
                if self._cancelled.is_set():
                    raise CancelledError
                return train()
            except BaseException:
                self._cancelled.set()
                raise

        with ThreadPoolExecutor(1) as background:
            training = background.submit(train_when_proven)
            try:
                observed = observe()
                self._target_proven.set()
                return observed, training.result()
            except CancelledError as error:
                raise training.exception() or error from None
            except BaseException:
                self._cancelled.set()
                self._target_proven.set()
                raise

    def scrape(self, job: "ScrapeJob") -> tuple["Snapshot", "ScrapeFacts"]:
        self._connect()
        from shadowgraph.cluster.scraping import run_scrape

        return run_scrape(job, self._target_proven, self._cancelled)

    def map_batches(
        self, function: Callable[..., Result], batches: Sequence[list[bytes]], *shared: Any
    ) -> Iterator[Result]:
        fewest = _BATCHES_WORTH_NEW_WORKERS if self._connected else _BATCHES_WORTH_STARTING_RAY
        if len(batches) < fewest and not joins_a_cluster():
            return on_threads(function, [(*shared, batch) for batch in batches])
        self._connect()
        from shadowgraph.cluster.tasks import starmap

        # Trainers may hold every core for hours, and matching is brief, so it reserves none.
        return starmap(function, [(*shared, batch) for batch in batches], "matching", cpus=0)

    def read_tokens(self, weights: "Weights", encoder: "Encoder", records: Sequence[str]) -> "Tokens":
        if _is_quicker_here(weights, sum(map(len, records))):
            from shadowgraph.models.language.reading import read_with

            return read_with(weights, encoder, records)
        self._connect()
        from shadowgraph.cluster.token_tasks import read_on_workers

        return read_on_workers(weights, encoder, records)

    def recite(self, weights: "Weights", encoder: "Encoder", cues: Sequence["Cue"]) -> list["Recital"]:
        if _is_quicker_here(weights, sum(len(cue.record) for cue in cues)):
            from shadowgraph.models.language.reciting import recite_with

            return recite_with(weights, encoder, cues)
        self._connect()
        from shadowgraph.cluster.token_tasks import recite_on_workers

        return recite_on_workers(weights, encoder, cues)

    def for_scoring(self, only_here: bool, outputs: int) -> Crew:
        """Ray's tasks on a cluster. On one machine, only if Ray is up and the shadows' `outputs` repay new workers."""
        if not (joins_a_cluster() or (self._connected and outputs >= _OUTPUTS_WORTH_NEW_WORKERS)):
            self._rest()
            return Crew()
        self._connect()
        from shadowgraph.cluster.scoring import RayCrew

        return RayCrew(only_here)

    def check_trainers(self, store: Store, spec: "ShadowSpec", shadows: int) -> None:
        self._connect()
        from shadowgraph.cluster.preflight import place_trainers

        place_trainers(store, spec, shadows)

    def time_shadows(self, store: Store, spec: "ShadowSpec") -> "Pace":
        self._connect()
        from shadowgraph.cluster.model_tasks import time_shadows

        return time_shadows(store, spec)

    def train(self, order: "TrainingOrder") -> Generator[int, None, None]:
        if self._needs_no_trainers(order):
            with closing(self._train_each(order.store, [(order.spec, number) for number in order.shadows])) as done:
                yield from (number for number, _ in zip(order.shadows, done, strict=True))
            return
        self._connect()
        from shadowgraph.cluster.training import run_training

        yield from run_training(order, self._cancelled)

    def _needs_no_trainers(self, order: "TrainingOrder") -> bool:
        """Ray's long-lived trainers share out GPUs, and keep to a time budget."""
        return _does_without_ray() and not order.spec.training.can_use_gpu and order.deadline is None

    def train_each(self, store: Store, models: Sequence[tuple["ShadowSpec", int]]) -> Iterator[float]:
        return self._train_each(store, models)

    def _train_each(self, store: Store, models: Sequence[tuple["ShadowSpec", int]]) -> Generator[float, None, None]:
        if _does_without_ray() and not models[0][0].training.can_use_gpu:
            from shadowgraph.cluster.trainers import train_in_children

            yield from train_in_children(self._children, store, models)
            return
        self._connect()
        from shadowgraph.cluster.model_tasks import train_each

        yield from train_each(store, models)
