"""Quick shadows: the kind that gives the most attack in the time. docs/methods.md has the curve that this follows."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from shadowgraph.errors import InputError
from shadowgraph.models.protocols import Shortcut
from shadowgraph.progress import log
from shadowgraph.shadows.count import with_count
from shadowgraph.shadows.settings import QUICK_COUNT
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.shadows.timing import TimeShadows
from shadowgraph.shadows.training import find_shadows, missing_shadows
from shadowgraph.storage.store import Store

_LEAST_MINUTES = 1e-6  # With none, there would be no budget at all.


def made_quick(store: Store, whole: ShadowSpec, time_shadows: TimeShadows, read_only: bool = False) -> ShadowSpec:
    """The strongest kind of shadow of which enough fit in the minutes, or else the cheapest. Spare time buys more.

    Unless the settings ask for quick shadows, they stay whole.
    """
    settings, started = whole.settings, time.monotonic()
    members = round(settings.fraction * (whole.pool or whole.training.reference).trainable_records)
    if not (settings.quick and (shortcuts := whole.training.shortcuts(members))):
        return whole
    kinds = _that_run(store, whole, shortcuts, read_only)
    chosen, spec = next(kinds)
    if minutes := settings.minutes:

        def left() -> float:
            return max(minutes - (time.monotonic() - started) / 60, _LEAST_MINUTES)

        is_in_reach = True  # Each kind costs more than the last, so after one miss only stored shadows could serve.
        for shortcut, stronger in kinds:
            count = min(shortcut.worth_it_from, len(settings.wanted))
            if count < shortcut.worth_it_from > QUICK_COUNT:
                continue
            if missing := _missing(store, with_count(stronger, count)):
                is_in_reach = is_in_reach and _minutes_for(missing, store, stronger, time_shadows) <= left()
            if is_in_reach or not missing:
                chosen, spec, is_in_reach = shortcut, stronger, True
        spec = replace(spec, settings=spec.settings.model_copy(update={"minutes": left()}))
    log.info("Quick shadows: %s.", chosen)
    return replace(spec, is_brief=bool(chosen.settings))


def _that_run(
    store: Store, whole: ShadowSpec, shortcuts: Sequence[Shortcut], read_only: bool
) -> Iterator[tuple[Shortcut, ShadowSpec]]:
    for each in shortcuts:
        with suppress(InputError):  # A network may take only one size of image.
            yield each, whole.trained_otherwise(store, each.settings, read_only) if each.settings else whole


def _missing(store: Store, spec: ShadowSpec) -> int:
    return len(missing_shadows(spec, find_shadows(store, spec, withdraw=False, verify=False)))


def _minutes_for(shadows: int, store: Store, spec: ShadowSpec, time_shadows: TimeShadows) -> float:
    pace = time_shadows(store, spec)
    return math.inf if pace.seconds_each is None else math.ceil(shadows / pace.trainers) * pace.seconds_each / 60
