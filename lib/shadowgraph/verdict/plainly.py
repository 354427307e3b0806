"""The answers on a report's first page, for a reader who is not an engineer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shadowgraph.verdict import checks
from shadowgraph.verdict.exposure import GroupLeakage, RiskBand
from shadowgraph.verdict.file_verdict import remedy_for_columns
from shadowgraph.verdict.rules import faults
from shadowgraph.verdict.secret_verdict import what_would_stop_it
from shadowgraph.verdict.summary import RunSummary
from shadowgraph.verdict.verdict import exposed_class

_MOST_LISTED, _FEWEST_TO_QUOTE = 3, 10
_LEAKS = ("serious", "leak")
_ANY_MODEL = "Make the model remember less: stop training earlier, regularise it, or train it on more data."


@dataclass(frozen=True)
class Paragraph:
    text: str
    items: Sequence[str] = ()


def share(fraction: float) -> str:
    return f"{100 * fraction:.0f}%" if 0.0995 <= fraction < 0.995 else checks.percent(round(fraction, 3))


def failed_checks(run: RunSummary) -> list[str]:
    others = {
        "Those who were ranked most at risk were not the ones most often named, so the ranking can't be relied on.": (
            run.risk and not run.risk.borne_out
        ),
        "Single records could not be marked reliably, so none is marked.": run.flags_withheld,
    }
    broken = dict.fromkeys(each.rule.plainly for each in faults(run, "small_leak"))
    return [*broken, *(words for words, fault in others.items() if fault)]


def _is_a_finding(run: RunSummary) -> bool:
    return run.verdict.figures_hold and run.verdict.level != "inconclusive" and not checks.is_untuned(run)


def who_is_exposed(run: RunSummary) -> list[Paragraph]:
    if alone := run.verdict.of_membership:
        whose = "whose data is in the file" if run.stored_in_file else "whose secrets come back"
        owners = Paragraph(f"First, those {whose}, however the attacks on membership rank their records.")
        return [owners, *(who_is_exposed(replace(run, verdict=alone)) if alone.level in _LEAKS else [])]
    if not _is_a_finding(run):
        return [Paragraph("This audit can't say, for the reason above. Do not take that to mean no one.")]
    if run.verdict.level == "none_found":
        return [Paragraph("These attacks could not pick out anyone better than guessing does."), *_groups(run)]
    if (risk := run.risk) is None or not risk.borne_out:
        cannot = "This audit can't rank single records by risk. That needs shadow models that predict who is named."
        return [*_worst_class(run), Paragraph(cannot), *_groups(run)]
    worst = f", and among the riskiest hundredth, {_named(risk.worst_hundredth)}"
    spread = (
        f"Among the riskiest tenth, which is {risk.tenths[0].count:,} {run.unit}, the attack names "
        f"{_named(risk.tenths[0])}{worst if risk.worst_hundredth.count >= _FEWEST_TO_QUOTE else ''}. "
        f"Among the safest tenth it is {_named(risk.tenths[-1])}."
    )
    traits = [
        f"{each.description} ({share(each.among_riskiest)} of them, and {share(each.among_the_rest)} of the rest)"
        for each in risk.in_common[:_MOST_LISTED]
    ]
    riskiest = Paragraph(spread + " The riskiest tenth stand out in these ways:" * bool(traits), traits)
    return [*_worst_class(run), riskiest, *_groups(run)]


def _worst_class(run: RunSummary) -> list[Paragraph]:
    return [Paragraph(f"The members of {run.worst_class} are most at risk.")] if exposed_class(run) else []


def _named(band: RiskBand) -> str:
    return share(found.value) if (found := band.named or band.flagged) else f"an estimated {share(band.risk)}"


def _groups(run: RunSummary) -> list[Paragraph]:
    if not run.by_group:
        return [Paragraph(f"There are too few {run.unit} to compare the groups.")] if run.group_columns else []
    if more := more_exposed_groups(run):
        return more
    if too_fine := checks.too_fine_to_compare(run):
        return [Paragraph(f"No group is shown to be more exposed than the rest, but {too_fine}")]
    return [Paragraph(f"By {' or '.join(run.group_columns)}, no group is clearly more exposed than the rest.")]


def more_exposed_groups(run: RunSummary) -> list[Paragraph]:
    """Empty if there is none, or if the figures don't hold."""
    more = sorted((each for each in run.by_group if each.differs == "more"), key=lambda each: -each.tpr.low)
    if not (more and _is_a_finding(run)):
        return []
    # A column's pool and the worst group in it read almost alike, so only the more exposed of the two is told.
    of_rare_values = {each.column: each for each in reversed(more) if each.is_of_rare_values}
    more = [each for each in more if not each.is_of_rare_values or each is of_rare_values[each.column]]
    # Pairs are the more extreme, and would crowd out the plain groups.
    plain = [each for each in more if each.column in run.group_columns][: _MOST_LISTED - 1]
    paired = [each for each in more if each.column not in run.group_columns][: _MOST_LISTED - len(plain)]
    listed = [
        f"{each}: {share(each.tpr.value)} can be named{_of_the_rest(each, run)}"
        for each in sorted(plain + paired, key=more.index)
    ]
    return [Paragraph("These groups are more exposed than the rest:", listed)]


def _of_the_rest(group: GroupLeakage, run: RunSummary) -> str:
    overall = run.leading.at(run.fpr).figure if run.leading else None
    assert run.leading and overall
    named = overall.value * run.leading.members - group.tpr.value * group.members
    return f", against {share(max(named, 0) / (run.leading.members - group.members))} of the rest"


def what_to_change(run: RunSummary) -> list[str]:
    if found := run.stored_in_file:
        remedies = " ".join(dict.fromkeys(each.remedy for each in found.stored))
        return [f"Do not hand this file over. For the model's engineers: {remedies}", *what_would_stop_it(run.secrets)]
    if advice := what_would_stop_it(run.secrets):
        return advice
    if not _is_a_finding(run):
        return ["First settle the audit, as the verdict above says, and run it again."]
    if run.verdict.level == "none_found":
        return ["These findings call for no change. Audit the model again whenever it is retrained."]
    if run.verdict.tolerable and run.verdict.level == "leak" and (run.gate is None or run.gate.outcome == "passed"):
        return ["These findings call for no change, if a leak of this size is acceptable. Audit each retrained model."]
    remedy = remedy_for_columns(run)
    return [
        *([remedy] if remedy else []),
        f"For the model's engineers: {run.advice or _ANY_MODEL}",
        "This audit did not measure what such a change would cost. The command “shadowgraph sweep” retrains the model "
        "with these changes, and gives the leak and the test score of each.",
    ]


def filing(run: RunSummary, names_records: bool) -> list[str]:
    if not (_is_a_finding(run) or run.stored_in_file or (run.secrets and run.secrets.extracted)):
        standing = "Not as a finding. It records an audit that reached no conclusion."
    elif failed_checks(run):
        standing = "Yes, as a technical record of this test, with the failed checks above."
    else:
        standing = "Yes, as a technical record of this test."
    lacking = [name for name in ("owner", "auditor", "purpose") if not getattr(run, name)]
    return [
        f"{standing} It reaches no legal conclusion, and does not say whether any law or contract is met."
        + (f" Before you file it, add its {' and '.join(', '.join(lacking).rsplit(', ', 1))}." if lacking else ""),
        "Later pages show single records, so protect this copy as you do the training data. To share the findings, ask "
        "for a summary-only report."
        if names_records
        else "This copy shows no single record or person, and no group of fewer than 30, so it is the one to share.",
    ]
