"""Quick shadows: the kind that gives the most attack in the time. docs/methods.md has the curve that this follows."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

from shadowgraph.errors import InputError
from shadowgraph.models.protocols import Shortcut
from shadowgraph.progress import log
from shadowgraph.shadows.count import with_count, with_limits
from shadowgraph.shadows.settings import QUICK_COUNT
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.shadows.timing import Pace, TimeShadows
from shadowgraph.shadows.training import RunTraining, find_shadows, missing_shadows, train_shadows
from shadowgraph.storage.store import Store

_LEAST_MINUTES = 1e-6  # With none, there would be no budget at all.
# Of their errors on other records, the share that shadows don't make on their own. Longer training gained 4 points
# where that was 0.23, lost 2 where it was 0.66, and lost none where it was already 0.95.
_SERVES_BEST = 0.45, 0.85


def made_quick(store: Store, whole: ShadowSpec, time_shadows: TimeShadows, train: RunTraining | None) -> ShadowSpec:
    """The strongest kind of shadow of which enough fit in the minutes, or else the cheapest. Spare time buys more.

    Unless the settings ask for quick shadows, they stay whole. Without `train`, the store is only read.
    """
    settings = whole.settings
    budget = _Budget(store, time.monotonic() + 60 * (settings.minutes or 0), time_shadows, train)
    members = round(settings.fraction * (whole.pool or whole.training.reference).trainable_records)
    if not (settings.quick and (shortcuts := whole.training.shortcuts(members))):
        return whole
    kinds = _that_run(store, whole, shortcuts, read_only=train is None)
    chosen, spec = next(kinds)
    if settings.minutes:
        for shortcut, stronger in kinds:
            if budget.is_worth(shortcut, stronger, spec):
                chosen, spec = shortcut, stronger
        spec = with_limits(spec, minutes=budget.minutes)
    log.info("Quick shadows: %s.", chosen)
    return replace(spec, is_brief=bool(chosen.settings))


@dataclass
class _Budget:
    store: Store
    deadline: float
    time_shadows: TimeShadows
    train: RunTraining | None
    _is_spent: bool = False
    """Each kind costs more than the last, so after one miss only stored shadows could serve."""
    _briefer_remember: bool | None = None

    @property
    def minutes(self) -> float:
        return max((self.deadline - time.monotonic()) / 60, _LEAST_MINUTES)

    def is_worth(self, shortcut: Shortcut, spec: ShadowSpec, cheaper: ShadowSpec) -> bool:
        most, pace = len(spec.settings.wanted), cache(partial(self.time_shadows, self.store, spec))

        def fit(count: float) -> bool:
            if most < count > QUICK_COUNT:
                return False
            missing = _missing(self.store, with_count(spec, int(min(count, most))))
            self._is_spent = bool(missing) and (self._is_spent or _minutes_for(missing, pace()) > self.minutes)
            return not self._is_spent

        if not fit(shortcut.worth_it_from):
            return False
        if not (shortcut.if_briefer_remember and _missing(self.store, with_count(spec, shortcut.worth_it_from))):
            return True
        if self._briefer_remember is None:
            self._briefer_remember = self._remember(with_limits(cheaper, count=2, minutes=None))
        return fit(shortcut.if_briefer_remember if self._briefer_remember else shortcut.worth_it_from)

    def _remember(self, spec: ShadowSpec) -> bool:
        """Whether they remember much of their records, and not yet all. If so, these two are the first to be used."""
        if self.train:
            log.info("Training two brief shadows, to see whether longer ones would remember too much.")
            train_shadows(self.store, spec, self.train, verify=False)
        facts = [each.facts for each in find_shadows(self.store, spec, withdraw=False, verify=False).values()]
        members, others = (sum(each[side] for each in facts) for side in ("member_accuracy", "non_member_accuracy"))
        least, most = (share * (len(facts) - others) for share in _SERVES_BEST)
        return bool(least < members - others < most)


def _that_run(
    store: Store, whole: ShadowSpec, shortcuts: Sequence[Shortcut], read_only: bool
) -> Iterator[tuple[Shortcut, ShadowSpec]]:
    for each in shortcuts:
        with suppress(InputError):  # A network may take only one size of image.
            yield each, whole.trained_otherwise(store, each.settings, read_only) if each.settings else whole


def _missing(store: Store, spec: ShadowSpec) -> int:
    return len(missing_shadows(spec, find_shadows(store, spec, withdraw=False, verify=False)))


def _minutes_for(shadows: int, pace: Pace) -> float:
    return math.inf if pace.seconds_each is None else math.ceil(shadows / pace.trainers) * pace.seconds_each / 60
