"""Whether the leak has changed since an earlier run, or its figures have only moved by chance.

Without the true membership, AUC and TPR describe the shadows, which both runs share, and so can't change.
What the target itself shows is the share of its records that the attack flags.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import scipy.special

from shadowgraph.metrics.intervals import Estimate, Z
from shadowgraph.verdict.checks import percent
from shadowgraph.verdict.findings import RunToRun
from shadowgraph.verdict.summary import Change, Difference, RunSummary

RELEASE = "what is released"

_FALSE_ALARMS = 0.01  # The share of unchanged models that would seem to leak more, over all the figures.
_ROUNDING_OF_A_BASE = 0.005
_SETUP: dict[str, Callable[[RunSummary], object]] = {
    "the records": lambda run: run.reproduce.get("dataset_digest"),
    RELEASE: lambda run: run.release,
    "the number of shadows": lambda run: run.shadows,
    "the shadows' training": lambda run: (run.reproduce.get("first_shadow_key") or {}) | {"dataset": None},
    "what fixes the flags' threshold": lambda run: bool(run.set_aside),
    "the number of views": lambda run: run.views,
    "the form of the outputs": lambda run: run.outputs,
    "the version of shadowgraph": lambda run: run.reproduce.get("versions", {}).get("shadowgraph"),
}


@dataclass(frozen=True)
class Figure:
    value: float
    spread: float
    """Its standard deviation, were the model retrained alike and the records drawn again."""
    attack: str | None = None


def _spread(estimate: Estimate, between_models: float | None) -> float:
    # The spread between models includes that between samples, but comes from only a few of them.
    return max((estimate.high - estimate.low) / (2 * Z), between_models or 0.0)


def flagged_share(run: RunSummary) -> float | None:
    """It counts flags that were withheld, as a target that has drifted from its shadows must still be followed."""
    count = run.flagged if run.over_threshold is None else run.over_threshold
    return None if count is None else count / run.counted


def figures_of(run: RunSummary, attack: str, fixed_threshold: bool = False) -> dict[str, Figure]:
    """Those that describe the target, the most telling first."""
    figures, between = {}, run.run_to_run or RunToRun({}, {}, None)
    if run.measures_target:
        if attack in run.attacks and (tpr := run.attacks[attack].at(run.fpr).figure):
            title = f"TPR at {percent(run.fpr)} FPR ({attack})"
            figures[title] = Figure(tpr.value, _spread(tpr, between.tpr.get(attack)), attack)
        # The loss attack needs no shadows, so it still sees a model that they no longer resemble.
        for name in (name for name in (attack, "loss") if name in run.attacks):
            auc = run.attacks[name].auc
            figures[f"AUC ({name})"] = Figure(auc.value, _spread(auc, between.auc.get(name)), name)
    if run.flags_resolvable and (share := flagged_share(run)) is not None:
        variance = max(share * (1 - share), 1 / run.counted) / run.counted
        leakage = run.attacks.get(run.default_attack)
        tpr = leakage.at(run.fpr).figure if leakage else None
        if tpr and not fixed_threshold:  # The threshold is an estimate too, and moves the members' flags.
            variance += (min(1.0, share / max(tpr.value, run.fpr)) * _spread(tpr, None) / 2) ** 2
        figures[f"The share flagged at {percent(run.fpr)} FPR"] = Figure(
            share, max(math.sqrt(variance), between.flagged_share or 0.0)
        )
    return figures


def has_other_records(earlier: RunSummary, run: RunSummary) -> bool:
    """As when a model is retrained on each month's data."""
    return earlier.reproduce.get("dataset_digest") != run.reproduce.get("dataset_digest")


def _setting(run: RunSummary, section: str, key: str) -> object:
    return run.reproduce.get("config", {}).get(section, {}).get(key) or None


def obstacle_to_comparing(earlier: RunSummary, run: RunSummary) -> str | None:
    """Each of these could hide a rise."""

    def differ(section: str, key: str) -> bool:
        return _setting(earlier, section, key) != _setting(run, section, key)

    is_new, before, now = has_other_records(earlier, run), earlier.remarks, run.remarks
    # What is measured of the records moves with them, so there only the settings can show another reading or base.
    other_tokens = bool(now.tokens) and differ("shadows", "options") if is_new else before.tokens != now.tokens
    other_base = differ("target", "base") if is_new else abs(before.base_fit - now.base_fit) > _ROUNDING_OF_A_BASE
    obstacles = {
        "it audited a model of another label or task": is_new
        and (earlier.task != run.task or differ("reference", "label")),
        "it audited other records, and without the true membership their share of members could hide a rise": (
            is_new and not run.measures_target
        ),
        "it took another sample of the records": differ("reference", "sample"),
        f"it counted {earlier.unit}, and this run counts {run.unit}": earlier.unit != run.unit,
        f"it had {earlier.views} views of each record, and this run has {run.views}": run.views < earlier.views,
        "it scored other tokens of the records": other_tokens,
        "it had another base": other_base,
        f"it was at {percent(earlier.fpr)} FPR": earlier.fpr != run.fpr,
        "only one of the two has the true membership": (
            (earlier.basis == "true_membership") != (run.basis == "true_membership")
        ),
        "only one of the two has shadows standing in for non-members": bool(earlier.stand_ins) != bool(run.stand_ins),
        # A training set may grow without limit. The gate says when the earlier run is too small to show a rise.
        f"it had {earlier.records:,} records, and this run has {run.records:,}": (
            2 * run.records < earlier.records or (2 * earlier.records < run.records and not is_new)
        ),
        f"it had {earlier.shadows} shadows, and this run has {run.shadows}": 2 * run.shadows <= earlier.shadows > 0,
    }
    return next((obstacle for obstacle, found in obstacles.items() if found), None)


def latest_comparable(earlier: Sequence[RunSummary], run: RunSummary) -> RunSummary | None:
    """It passes over trials. If no run compares, it is the latest of all."""
    comparable = (each for each in reversed(earlier) if not obstacle_to_comparing(each, run))
    return next(comparable, earlier[-1]) if earlier else None


def compare(
    earlier: RunSummary,
    run: RunSummary,
    answers_changed: float | None = None,
    is_baseline: bool = False,
    attack: str | None = None,
) -> Change:
    since = f"the {'baseline' if is_baseline else 'run'} of {earlier.created[:10]}"
    obstacle = obstacle_to_comparing(earlier, run)
    # A run of the answers alone has no figure of the file, so the answers are compared with each other.
    lacks_it = earlier.release != run.release and run.headline_attack not in earlier.attacks
    attack = attack or (earlier if lacks_it else run).headline_attack
    differences = [] if obstacle else _differences(earlier, run, attack)
    also = [what for what, read in _SETUP.items() if read(earlier) != read(run)]

    def change(outcome: Any, sentence: str) -> Change:
        return Change(earlier.run_id, outcome, sentence, differences, also, answers_changed, is_baseline, attack)

    if not differences:
        why = obstacle or "the two share no figure of the target"
        return change("incomparable", f"This run can't be compared with {since}: {why}.")
    for outcome, word, sign in (("rose", "grown", 1), ("fell", "shrunk", -1)):
        if moved := [each for each in differences if sign * each.rise > each.noise]:
            return change(outcome, f"The leak has {word} since {since}. {moved[0]}")
    return change("within_noise", f"No change beyond noise since {since}. {differences[0]}")


def _differences(earlier: RunSummary, run: RunSummary, attack: str) -> list[Difference]:
    # The same shadows on the same records give the same estimates, and so the same threshold.
    fixed = [each.auc for each in earlier.attacks.values()] == [each.auc for each in run.attacks.values()]
    before, now = (figures_of(each, attack, fixed) for each in (earlier, run))
    names = [name for name in now if name in before]
    # Flags also rise with the share of members among the records, so they count only where nothing better does.
    names = [name for name in names if now[name].attack] or names
    reach = -float(scipy.special.ndtri(_FALSE_ALARMS / max(len(names), 1)))
    pairs = ((name, before[name], now[name]) for name in names)
    return [
        Difference(name, old.value, new.value, reach * math.hypot(old.spread, new.spread), new.attack)
        for name, old, new in pairs
    ]
