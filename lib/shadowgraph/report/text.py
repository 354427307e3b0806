"""A run in a few lines: for a terminal, and as Markdown for a CI job's page. Neither names a record."""

import re
from collections.abc import Iterable
from dataclasses import replace

from shadowgraph.attacks.table import title_of
from shadowgraph.verdict import attributes, file_verdict, plainly, secret_verdict
from shadowgraph.verdict.checks import percent
from shadowgraph.verdict.summary import RunSummary
from shadowgraph.verdict.sweep import Sweep

NO_GATE = "No leakage gate was set."


def terminal_lines(run: RunSummary) -> list[str]:
    """All but the gate's outcome, which the command prints last."""
    lines = [
        run.verdict.headline,
        *filter(None, [run.detail_beside_gate, run.basis_in_words if run.stand_ins else None]),
    ]
    says_who = run.verdict.level in ("serious", "leak") and (run.risk or run.by_group)
    for each in plainly.who_is_exposed(run) if says_who else plainly.more_exposed_groups(run):
        lines += [each.text, *(f"  - {' '.join(item.split())}" for item in each.items)]
    lines += [*secret_verdict.in_words(run), *secret_verdict.what_would_stop_it(run.secrets)]
    lines += map(attributes.in_words, run.attributes)
    if run.file and not (run.gate or run.stored_in_file):  # Otherwise the gate or the verdict tells it.
        lines.append(file_verdict.what_is_covered(run))
    if run.shadow_recipe:
        lines.append(f"The {run.shadows} shadows are trained as: {run.shadow_recipe}.")
    if run.records_in_both:
        lines.append(run.in_both_in_words)
    if run.claim and run.claim.epsilon is None:  # Otherwise the gate tells it.
        lines.append(f"{run.claim} They could show at most {run.claim.highest_bound:.2f}.")
    lines += [*run.remarks.notes, *run.notes]
    if joined := run.truth_match:
        lines.append(f"{joined.matched:,} of the true membership's {joined.listed:,} ids name an audited record.")
    return [*lines, *([run.change.sentence] if run.change else [])]


def sweep_lines(sweep: Sweep) -> list[str]:
    rows = [("Settings", f"Test {sweep.quality_name}", f"TPR at {percent(sweep.fpr)} FPR", "Under the ceiling")]
    for each in sweep.candidates:
        name = "as it is" if each.is_current else str(each)
        rows.append((name, sweep.score_in_words(each.test_score), each.leak_in_words, each.status))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [*("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows), *sweep.advice()]


def markdown(run: RunSummary) -> str:
    rows = {"Records": f"{run.records:,}", **({"People": f"{run.people:,}"} if run.people else {})}
    rows |= {"Shadows": str(run.shadows), "Released": f"The model's {run.release}"}
    if (leading := run.leading) and (run.verdict.figures_hold or run.basis == "true_membership"):
        auc, tpr = leading.auc, leading.at(run.headline_fpr).figure
        found = f"{percent(tpr.value)} ({percent(tpr.low)} to {percent(tpr.high)})" if tpr else "unresolvable"
        rows = {
            f"TPR at {percent(run.headline_fpr)} FPR": found,
            "AUC": f"{auc.value:.3f} ({auc.low:.3f} to {auc.high:.3f})",
            "Attack": title_of(run.headline_attack),
        } | rows
    table = ["| Figure | Value |", "|---|---|", *(f"| {name} | {value} |" for name, value in rows.items())]
    headline, *details = terminal_lines(replace(run, shadow_recipe=None, risk=None, by_group=[], stand_ins=None))
    reason = run.gate.reason if run.gate else ""
    named = [*run.by_group, *(f"'{each.column}'" for each in run.attributes)]
    named += [*run.file.unread, *(each.where for each in run.file.stored)] if run.file else []
    named += [each for each in run.class_exposure if each.name is not None]
    reason, detail = (_with_code(text, map(str, named)) for text in (reason, " ".join(details)))
    groups = [
        "\n".join([each.text, "", *(f"- {_with_code(item, map(str, run.by_group))}" for item in each.items)])
        for each in plainly.more_exposed_groups(run)
    ]
    paragraphs = [
        f"## Membership audit of {_as_code(run.target)}",
        f"**{run.gate.heading}.** {reason}" if run.gate else NO_GATE,
        f"**{headline}** {detail}",
        *groups,
        "\n".join(table),
        f"{run.basis_in_words} Intervals are 95%. The run's id is `{run.run_id}`.",
    ]
    return "\n\n".join(paragraphs) + "\n"


def _with_code(text: str, users_words: Iterable[str]) -> str:
    longest_first = "|".join(map(re.escape, sorted(filter(None, users_words), key=len, reverse=True)))
    return re.sub(longest_first, lambda found: _as_code(found[0]), text) if longest_first else text


def _as_code(text: str) -> str:
    """Within a code span, a user's text is neither markup nor a link."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.split())} {fence}"
