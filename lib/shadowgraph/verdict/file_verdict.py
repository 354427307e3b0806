"""What the model's file means for the verdict and the gate, where the file is what others will get."""

from dataclasses import replace

from shadowgraph.verdict.findings import Findings
from shadowgraph.verdict.stored import OR_ANSWERS, counted
from shadowgraph.verdict.summary import GateResult, Verdict

_NOT_TRIED = "Attacks on weights and gradients were not tried."
_NO_OTHERS = "Other attacks on weights and gradients were not tried."


def unread_file(findings: Findings) -> str | None:
    return findings.file.why_unread() if findings.file else None


def unattacked_leaves(findings: Findings) -> str | None:
    of_columns_alone = findings.leaves is not None and not findings.leaves.has_trees
    if not (findings.file and findings.file.has_trees) or ("file" in findings.attacks and not of_columns_alone):
        return None
    gaps = findings.leaves.gaps if findings.leaves else []
    why = f", as the audit can't reproduce {', or '.join(gaps)}" if gaps else ""
    return f"The file holds trees, whose leaves can name the members, and no attack on them ran{why}. {OR_ANSWERS}"


def with_the_file_counted(verdict: Verdict, findings: Findings) -> Verdict:
    """No figure of an attack outweighs data that can simply be read."""
    if (found := findings.stored_in_file) is None:
        doubt = unread_file(findings) or unattacked_leaves(findings)
        return (
            replace(verdict, detail=f"{verdict.detail} {doubt}") if doubt and doubt not in verdict.detail else verdict
        )
    headline = f"This model's file holds data of {counted(found.people, findings.unit)}, which anyone can read."
    alone = verdict.of_membership or verdict
    # A clean result of the attacks is not repeated, as it could be read as one of the file.
    others = f" {verdict.headline} {verdict.detail}" if verdict.level == "serious" else ""
    return Verdict("serious", headline, found.in_words(findings.unit) + others, False, alone)


def judge_file(findings: Findings) -> list[GateResult]:
    """Whichever limits were set, as stored data is beyond them all."""
    if found := findings.stored_in_file:
        return [GateResult("crossed", found.in_brief(findings.unit))]
    if doubt := unread_file(findings) or unattacked_leaves(findings):
        return [GateResult("undecided", doubt)]
    return [GateResult("passed", _clean(findings))] if findings.file else []


def remedy_for_columns(findings: Findings) -> str | None:
    """If the figure that leads is of a file that shows rare columns."""
    return findings.leaves.advice if findings.leaves and findings.headline_attack in ("file", "columns") else None


def with_remedy(result: GateResult, findings: Findings) -> GateResult:
    remedy = remedy_for_columns(findings) if result.outcome == "crossed" else None
    return replace(result, reason=f"{result.reason} {remedy}") if remedy else result


def _clean(findings: Findings) -> str:
    found, read = "No stored record was found in the file", findings.leaves
    if read is None:
        return f"{found}. {_NOT_TRIED}"
    return f"{found}, and {read.attacked} were attacked." + ("" if read.has_trees else f" {_NO_OTHERS}")


def what_is_covered(findings: Findings) -> str:
    if findings.release == "answers":
        return "This covers only the model's answers. It does not say whether its file is safe to hand over."
    passed = [each.reason for each in judge_file(findings) if each.outcome == "passed"]
    return " ".join(["This audit is of the model's file, and of its answers.", *passed])
