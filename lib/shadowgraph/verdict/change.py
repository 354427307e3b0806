"""Whether the leak has changed since an earlier run, or its figures have only moved by chance.

Without the true membership, AUC and TPR describe the shadows, which both runs share, and so can't change.
What the target itself shows is the share of its records that the attack flags.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import scipy.special

from shadowgraph.metrics.intervals import Z
from shadowgraph.verdict.findings import Summary
from shadowgraph.verdict.verdict import percent

_FALSE_ALARMS = 0.01
_SETUP = {
    "the reference dataset": lambda run: run["reproduce"].get("dataset_digest"),
    "the number of shadows": lambda run: run["shadows"],
    "the shadows' training": lambda run: (run["reproduce"].get("first_shadow_key") or {}) | {"dataset": None},
    "the form of the outputs": lambda run: run["outputs"],
    "the version of shadowgraph": lambda run: run["reproduce"].get("versions", {}).get("shadowgraph"),
}


@dataclass(frozen=True)
class Figure:
    value: float
    spread: float
    """Its standard deviation, were the model retrained alike and the records drawn again."""


@dataclass(frozen=True)
class Difference:
    figure: str
    before: float
    now: float
    noise: float
    """A smaller difference may be chance."""

    @property
    def rise(self) -> float:
        return self.now - self.before

    def __str__(self) -> str:
        return f"{self.figure} went from {self.before:.3f} to {self.now:.3f}, where noise is up to {self.noise:.3f}."


@dataclass(frozen=True)
class Change:
    previous_run: str
    outcome: Literal["rose", "fell", "within_noise", "incomparable"]
    sentence: str
    differences: list[Difference]
    also_changed: list[str]
    """In the audit itself. These can move the figures too."""
    answers_changed: float | None
    """The share of the records in both runs that the target now answers differently."""


def _spread(estimate: dict[str, float], between_models: float | None) -> float:
    # The spread between models includes that between samples, but comes from only a few of them.
    return max((estimate["high"] - estimate["low"]) / (2 * Z), between_models or 0.0)


def _point(leakage: dict[str, Any], fpr: float) -> dict[str, Any] | None:
    return next((point for point in leakage["tpr_at_fpr"] if point["fpr"] == fpr and point["tpr"]), None)


def _tpr(point: dict[str, Any]) -> float:
    """With the part of a tie that an attacker could name, as the gate's ceiling counts it."""
    return float(point.get("tpr_splitting_ties") or point["tpr"]["value"])


def figures_of(run: Summary, attack: str, fpr: float, fixed_threshold: bool = False) -> dict[str, Figure]:
    """Those that describe the target, the most telling first."""
    figures, between = {}, run.get("run_to_run") or {"auc": {}, "tpr": {}, "flagged_share": None}
    if run["basis"] == "true_membership":
        if attack in run["attacks"] and (point := _point(run["attacks"][attack], fpr)):
            tpr = Figure(_tpr(point), _spread(point["tpr"], between["tpr"].get(attack)))
            figures[f"TPR at {percent(fpr)} FPR ({attack})"] = tpr
        # The loss attack needs no shadows, so it still sees a model that they no longer resemble.
        for name in (name for name in (attack, "loss") if name in run["attacks"]):
            auc = run["attacks"][name]["auc"]
            figures[f"AUC ({name})"] = Figure(auc["value"], _spread(auc, between["auc"].get(name)))
    if run["flags_resolvable"] and run["fpr"] == fpr:
        records, share = run["records"], run["flagged"] / run["records"]
        variance = max(share * (1 - share), 1 / records) / records
        leakage = run["attacks"].get(run["default_attack"])
        point = leakage and _point(leakage, fpr)
        if point and not fixed_threshold:  # The threshold is an estimate too, and moves the members' flags.
            variance += (min(1.0, share / max(_tpr(point), fpr)) * _spread(point["tpr"], None) / 2) ** 2
        figures[_flagged(fpr)] = Figure(share, max(math.sqrt(variance), between["flagged_share"] or 0.0))
    return figures


def _flagged(fpr: float) -> str:
    return f"The share flagged at {percent(fpr)} FPR"


def compare(previous: Summary, run: Summary, answers_changed: float | None = None) -> Change:
    # The same shadows on the same records give the same estimates, and so the same threshold.
    fixed = previous["attacks"] == run["attacks"]
    before, now = (figures_of(each, run["default_attack"], run["fpr"], fixed) for each in (previous, run))
    names = [name for name in now if name in before]
    # Flags also rise with the share of members among the records, so they count only where nothing better does.
    names = [name for name in names if name != _flagged(run["fpr"])] or names
    reach = -float(scipy.special.ndtri(_FALSE_ALARMS / max(len(names), 1)))
    differences = [
        Difference(name, before[name].value, now[name].value, reach * math.hypot(before[name].spread, now[name].spread))
        for name in names
    ]
    also = [what for what, read in _SETUP.items() if read(previous) != read(run)]
    since = f"the run of {previous['created'][:10]}"

    def change(outcome: Any, sentence: str) -> Change:
        return Change(previous["run_id"], outcome, sentence, differences, also, answers_changed)

    if not differences:
        return change("incomparable", f"No figure of the target can be compared with {since}.")
    for outcome, word, sign in (("rose", "grown", 1), ("fell", "shrunk", -1)):
        if moved := [each for each in differences if sign * each.rise > each.noise]:
            return change(outcome, f"The leak has {word} since {since}. {moved[0]}")
    return change("within_noise", f"No change beyond noise since {since}. {differences[0]}")
