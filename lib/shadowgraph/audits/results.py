"""Writes a run's files."""

import json
import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from shadowgraph.audits.history import SUMMARY_FORMAT_VERSION
from shadowgraph.audits.run_files import (
    REPORT,
    SCORES,
    SUMMARY,
    write_run,
)
from shadowgraph.metrics.intervals import Z
from shadowgraph.report import figures, page
from shadowgraph.scoring.scored import Scored
from shadowgraph.storage import parquet
from shadowgraph.storage.store import Store
from shadowgraph.verdict.change import Change, compare, figures_of
from shadowgraph.verdict.findings import BASIS_IN_WORDS, Summary
from shadowgraph.verdict.gate import GateResult, GateSettings, judge_gate
from shadowgraph.verdict.verdict import Verdict, limits_of, reach_verdict
from shadowgraph.version import __version__

_GALLERY = 24
_RUNS_IN_A_TREND = 52


@dataclass(frozen=True)
class RunContext:
    """What the scores alone don't say."""

    run_id: str
    target: str
    reproduce: dict[str, Any]
    note: str | None = None
    scrape: dict[str, Any] | None = None
    match: dict[str, int] | None = None
    shadows_trained: int = 0


@dataclass(frozen=True)
class Past:
    """This audit's earlier runs, and the one to compare with."""

    runs: Sequence[Summary] = ()
    previous: Summary | None = None
    answers_changed: float | None = None
    may_be_lost: bool = False
    """Whether it has none only for all that is known: the store holds a run that can't be read."""


@dataclass(frozen=True)
class Run:
    verdict: Verdict
    gate: GateResult | None
    change: Change | None
    summary: dict[str, Any] = field(repr=False)
    files: dict[str, bytes] = field(repr=False)

    inputs: Sequence[str] = ()
    """The files and folders that it was made from, which writing it must not harm."""

    def write(self, out: Store) -> None:
        write_run(out, self.files, self.inputs)


def build_run(
    scored: Scored, context: RunContext, gate: GateSettings | None, summary_only: bool, past: Past | None = None
) -> Run:
    findings = scored.findings
    verdict = reach_verdict(findings)
    libraries = {name: version(name) for name in ("numpy", "scikit-learn", "torch")}
    versions = {"shadowgraph": __version__, "python": platform.python_version(), **libraries}
    summary: Summary = {
        "format_version": SUMMARY_FORMAT_VERSION,
        "run_id": context.run_id,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "verdict": asdict(verdict),
        "basis_in_words": BASIS_IN_WORDS[findings.basis],
        "gate": None,
        "change": None,
        **asdict(context),
        "reproduce": {"versions": versions, **context.reproduce},
        "limits": limits_of(findings),
        **asdict(findings),
    }
    change = compare(past.previous, summary, past.answers_changed) if past and past.previous else None
    gate_result = judge_gate(gate, findings, verdict, change, bool(past and past.may_be_lost)) if gate else None
    summary |= {"gate": gate_result and asdict(gate_result), "change": change and asdict(change)}
    charts = _charts(scored) | (_trend([*past.runs, summary], change) if past and change else {})
    html = page.render(findings, verdict, summary, charts, None if summary_only else _exposed(scored))
    files = {
        SCORES: parquet.to_bytes(scored.table()),
        REPORT: html.encode(),
        SUMMARY: json.dumps(summary, indent=1, allow_nan=False).encode(),
    }
    return Run(verdict, gate_result, change, summary, files)


def _charts(scored: Scored) -> dict[str, str]:
    evidence, default = scored.evidence, scored.attacked.default
    if default not in evidence.scores:
        return {}
    target = scored.scores if evidence.basis == "held_out_shadows" else None
    return {
        "roc": figures.roc_chart({name: evidence.roc(name) for name in evidence.scores}, default),
        "scores": figures.score_chart(evidence.scores[default], evidence.members, target),
    }


def _trend(runs: list[Summary], change: Change) -> dict[str, str]:
    if not change.differences:
        return {}
    title, attack, fpr = change.differences[0].figure, runs[-1]["default_attack"], runs[-1]["fpr"]
    found = [(run["created"][:10], figures_of(run, attack, fpr).get(title)) for run in runs[-_RUNS_IN_A_TREND:]]
    dates, values, reaches = zip(*((date, each.value, Z * each.spread) for date, each in found if each), strict=True)
    return {"trend": figures.trend_chart(title, dates, values, reaches)}


def _exposed(scored: Scored) -> list[page.ExposedRecord]:
    subject, truth = scored.subject, scored.subject.truth
    probabilities = scored.calibration.member_probability if scored.calibration else None
    return [
        page.ExposedRecord(
            subject.predictions.ids[row],
            subject.class_names[subject.predictions.labels[row]],
            None if probabilities is None else float(probabilities[row]),
            bool(truth.member[row]) if truth and truth.known[row] else None,
            subject.inputs.preview(row).image if subject.inputs else None,
            subject.inputs.preview(row).text if subject.inputs else None,
        )
        for row in scored.most_exposed(_GALLERY)
    ]
