"""The one table of what a claim needs. The verdict, the gate and the first page read it. No option waives a rule.

docs/gate.md lists the same rules, by name.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from shadowgraph.verdict import checks, file_verdict
from shadowgraph.verdict.findings import Findings

Claim = Literal["small_leak", "no_rise", "large_leak"]
"""A passed ceiling or a verdict of no leak; a passed limit on a rise; and a crossed ceiling."""

_PASSES: tuple[Claim, ...] = ("small_leak", "no_rise")
_WEAK = "The attacks were weaker than they could be, so the real leak may be larger."
_OTHER_TRAINING = "The model may not have been trained as the audit assumed, so the real leak may be larger."
_SEEN_BEFORE = "A part that the audit could not train anew may have seen the records, so the leak may be far larger."
_NO_STRANGERS = "The records that it was compared on are not new to the model, so the real leak may be far larger."


@dataclass(frozen=True)
class Rule:
    name: str
    fault: Callable[[Findings], str | None]
    """What is wrong, and what would settle it. None if the rule holds."""
    plainly: str
    """The fault for the first page."""
    blocks: tuple[Claim, ...] = _PASSES
    wants_shadows: bool = False
    """Whether more shadows could settle it."""


# The first fault is the one that is told, so causes come before their effects.
RULES = (
    Rule(
        "true membership",
        checks.missing_truth,
        "The audit was not told what the model trained on, so its figures are only estimates.",
        blocks=("small_leak",),
    ),
    Rule(
        "one source",
        checks.failed_control,
        "The training records differ from the others even without the model, so the figures may not be its doing.",
        blocks=(*_PASSES, "large_leak"),
    ),
    Rule(
        "right way round",
        checks.worse_than_chance,
        "The attacks did worse than guessing, so the training and test records may have been swapped.",
    ),
    Rule("labels", checks.missing_labels, _WEAK),
    Rule("log-probabilities", checks.text_alone, _WEAK),
    Rule("right base", checks.doubt_of_base, "The model shows no fine-tuning on these records, so none was audited."),
    Rule("known training", checks.doubt_of_tokens, "The audit may not have read the records as the training did."),
    Rule("no near copies", checks.near_copies, _NO_STRANGERS),
    Rule("named people", checks.people_in_both, _NO_STRANGERS),
    Rule("fresh shadows", checks.inherited_members, _SEEN_BEFORE),
    Rule("enough shadows", checks.too_few_shadows, _WEAK, wants_shadows=True),
    Rule("enough folds", checks.small_folds, _WEAK),
    Rule("faithful stand-ins", checks.unfaithful_stand_ins, _OTHER_TRAINING, blocks=(*_PASSES, "large_leak")),
    Rule("same training", checks.unlike_replicas, _OTHER_TRAINING),
    Rule("like shadows", checks.unlike_shadows, _WEAK),
    Rule("strangers", checks.non_members_like_members, _NO_STRANGERS),
    Rule("real members", checks.members_like_strangers, _OTHER_TRAINING),
    Rule("fair threshold", checks.misjudged_non_members, _WEAK),
    Rule("covered records", checks.uncovered_records, _WEAK),
    Rule("whole people", checks.split_people, _WEAK),
    Rule("useful shadows", checks.useless_shadows, _WEAK, wants_shadows=True),
    Rule("open file", file_verdict.unread_file, "The audit could not see into the file, which may hold any data."),
    Rule("attacked leaves", file_verdict.unattacked_leaves, "The trees in the file were not attacked, and may leak."),
    Rule("whole leaves", lambda findings: findings.leaves.fault if findings.leaves else None, _WEAK),
)


@dataclass(frozen=True)
class Fault:
    rule: Rule
    message: str


def faults(findings: Findings, claim: Claim) -> list[Fault]:
    found = ((rule, rule.fault(findings)) for rule in RULES if claim in rule.blocks)
    return [Fault(rule, message) for rule, message in found if message]
