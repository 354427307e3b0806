"""The other settings that a sweep tries, and the models that each needs."""

import io
import itertools
import warnings
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from shadowgraph.data.examples import Examples
from shadowgraph.errors import InputError, in_brief
from shadowgraph.models.jobs import Job
from shadowgraph.models.remedies import Tunable
from shadowgraph.models.settings import typed
from shadowgraph.progress import log
from shadowgraph.records import Flags, Floats, Rows
from shadowgraph.shadows import splits
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.storage.store import Store

DROP, STRIP = "drop_riskiest", "strip"
_MOST_CANDIDATES, _MOST_DROPPED = 64, 0.5
_TRIAL_RECORDS = 200  # Enough for most estimators, and fitted in a moment.
_SIZES_OF_A_TREE = {"max_depth", "num_leaves", "max_leaf_nodes"}  # Of two such limits, the tighter is all that counts.

Tries = Mapping[str, Sequence[Any]]


def settings_of(spec: ShadowSpec) -> Tunable:
    """Its kind's settings, the recipe's own options, and the one that every model has."""
    own = spec.training.tunable()
    options = spec.training.source.option_defaults() | spec.settings.options
    return replace(own, current=own.current | options | {DROP: 0})


def settings_to_try(tunable: Tunable, tries: Tries, for_the_file: bool = False) -> list[dict[str, Any]]:
    """The present ones come first. A user's are tried in every combination, and our own one at a time."""
    if tries:
        for name, values in tries.items():
            tunable.check(name)
            if isinstance(values, str) or not len(values):
                raise InputError(f"Give a list of values to try for {name}.")
        if (count := int(np.prod([len(each) for each in tries.values()], dtype=float))) > _MOST_CANDIDATES:
            raise InputError(f"Those values make {count:,} combinations, and a sweep takes up to {_MOST_CANDIDATES}.")
        lists = [[_as_given(value) for value in values] for values in tries.values()]
        wanted = [dict(zip(tries, values, strict=True)) for values in itertools.product(*lists)]
    else:
        wanted = tunable.worth_trying(for_the_file)
        if not wanted:
            raise InputError(
                "No settings are known to matter for this kind of model. Name some with --try. The arguments of a "
                "function that returns the recipe are settings too."
            )
    for share in (each[DROP] for each in wanted if DROP in each):
        if not (isinstance(share, int | float) and 0 <= share <= _MOST_DROPPED):
            raise InputError(f"{DROP} is a share of the records, from 0 to {_MOST_DROPPED}, not {share}.")
    current = present_values(tunable, wanted)
    others = [each for place, each in enumerate(wanted) if each not in wanted[:place] and current | each != current]
    return [current, *others]


def present_values(tunable: Tunable, wanted: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: _as_json(tunable.current[name]) for each in wanted for name in each}


def combinations(singles: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For where no one setting is enough: each pair at its strongest, and all together at their mildest and strongest.

    The last name in each of `singles` is the one that it varies, and that name's values come mildest first.
    """
    strongest = {list(each)[-1]: each for each in singles}
    mildest = {name: next(each for each in singles if list(each)[-1] == name) for name in strongest}
    pairs = [pair for pair in itertools.combinations(strongest, 2) if not set(pair) <= _SIZES_OF_A_TREE]
    groups = [*([strongest[name] for name in pair] for pair in pairs), mildest.values(), strongest.values()]
    merged = [{name: value for each in group for name, value in each.items()} for group in groups]
    return [each for place, each in enumerate(merged) if each and each not in (*singles, *merged[:place])]


def _as_given(value: Any) -> Any:
    value = typed(value.item() if isinstance(value, np.generic) else value)
    if not isinstance(value, bool | int | float | str | None):
        raise InputError(f"A value to try must be a number, a word, true, false or None, not {value!r}.")
    return None if value in ("None", "none") else value


def _as_json(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return (
        value
        if isinstance(value, bool | int | str | None) or (isinstance(value, float) and np.isfinite(value))
        else str(value)
    )


@dataclass(frozen=True)
class Variant:
    """The recipe under other settings."""

    settings: dict[str, Any]
    shadows: ShadowSpec
    kept: Flags
    """The records that are not dropped."""

    @classmethod
    def of(cls, store: Store, base: ShadowSpec, settings: dict[str, Any], bundles: Rows, risk: Floats | None) -> Self:
        """`risk` is of each of the reference's records."""
        return cls(settings, _under(store, base, settings), _without_riskiest(settings.get(DROP, 0), bundles, risk))

    def job(self, members: Flags, draw: int) -> Job:
        """For a model that takes the target's place. Draw 0 is on the user's own split."""
        return Job("The candidate", members & self.kept, splits.fresh_seed(self.shadows.settings.seed, draw))


def workable_settings(store: Store, base: ShadowSpec, tries: Tries, for_the_file: bool = False) -> list[dict[str, Any]]:
    """As `settings_to_try`, without those that can't be trained."""
    current, *others = settings_to_try(settings_of(base), tries, for_the_file)
    return [current, *workable(store, base, others, are_ours=not tries)]


def workable(store: Store, base: ShadowSpec, wanted: list[dict[str, Any]], are_ours: bool) -> list[dict[str, Any]]:
    """A value of the user's that can't be trained is refused, and one of our own is left out."""
    examples, bundles = base.records()
    members, found = base.job(0, bundles, len(examples)).members, []
    for settings in wanted:
        try:
            spec = _under(store, base, settings)  # This tries a network out.
            if not spec.training.can_use_gpu:
                _try_estimator(spec, examples, members)
            found.append(settings)
        except InputError as error:
            named = ", ".join(f"{name}={value}" for name, value in settings.items())
            if not are_ours:
                raise InputError(f"The model can't be trained with {named}. {error}") from None
            log.warning("Leaving out %s, which the model can't be trained with. %s", named, error)
    return found


def _try_estimator(spec: ShadowSpec, examples: Examples, members: Flags) -> None:
    """Libraries check their parameters only in `fit`.

    A sound value may need more records than a quick fit has, so only a fit of a shadow's size can refuse one.
    """

    def fit(records: Examples, members: Flags) -> None:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            list(spec.training.trainer(records, cache=False).train([Job("trial", members, spec.settings.seed)]))

    few = np.random.default_rng(0).permutation(np.flatnonzero(members))[:_TRIAL_RECORDS]
    with suppress(Exception):
        return fit(examples.take(few), np.ones(len(few), dtype=bool))
    try:
        fit(examples, members)
    except Exception as error:  # Each library has its own kinds.
        raise InputError(in_brief(error)) from None


def _under(store: Store, base: ShadowSpec, settings: dict[str, Any]) -> ShadowSpec:
    options, own = base.training.source.option_defaults(), base.settings
    given = {name: "None" if value is None else value for name, value in settings.items() if name not in (DROP, STRIP)}
    return base.changed(
        store,
        options=own.options | {name: value for name, value in given.items() if name in options},
        changes=own.changes | {name: value for name, value in given.items() if name not in options},
    )


def _without_riskiest(share: float, bundles: Rows, risk: Floats | None) -> Flags:
    """A person's records go together, and so do copies."""
    if not share:
        return np.ones(len(bundles), dtype=bool)
    if risk is None:
        raise InputError(f"{DROP} needs each record's risk, and these shadows are too few, or too small, to give it.")
    totals = np.bincount(bundles, risk)
    return ~np.isin(bundles, np.argsort(-totals, kind="stable")[: round(share * len(totals))])


def change_to_make(tunable: Tunable, settings: dict[str, Any], dropped_file: str) -> str:
    if STRIP in settings:
        return "Keep the model's settings."
    changes = {name: value for name, value in settings.items() if value != tunable.current[name]}
    steps = []
    if epsilon := changes.pop("dp_epsilon", None):
        clip = changes.pop("dp_clip", tunable.current["dp_clip"])
        steps.append(
            f"train with Opacus's make_private_with_epsilon(target_epsilon={epsilon}, target_delta=1e-5, "
            f"max_grad_norm={clip}), with group norm in place of any batch norm"
        )
    if share := changes.pop(DROP, None):
        steps.append(f"leave out the riskiest {100 * share:g}% of the records, which {dropped_file} lists")
    if changes:
        named = ", ".join(f"{tunable.as_the_user_has_it(name)}={value!r}" for name, value in changes.items())
        steps.insert(0, f"set {named}")
    return f"Train the model again, and {', and '.join(steps)}."
