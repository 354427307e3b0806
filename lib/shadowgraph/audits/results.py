"""From scores to a finished run: its summary, its verdict, its gate and its files. Every way in ends here."""

import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version

from shadowgraph.audits.exposed import extracted_secrets, most_exposed
from shadowgraph.audits.reruns import Past
from shadowgraph.audits.run_files import MARKDOWN, PEOPLE, REPORT, SCORES, SECRETS, SUBMISSION, SUMMARY, write_run
from shadowgraph.audits.secrets import masked_findings
from shadowgraph.metrics.intervals import Z
from shadowgraph.progress import log
from shadowgraph.remote.snapshots import timestamped_id
from shadowgraph.remote.submission import to_csv
from shadowgraph.report import figures, page, text
from shadowgraph.scoring.scored import RunScores
from shadowgraph.storage import parquet
from shadowgraph.storage.store import Store
from shadowgraph.verdict.change import figures_of, obstacle_to_comparing
from shadowgraph.verdict.file_verdict import with_the_file_counted
from shadowgraph.verdict.gate import GateSettings, judge_gate
from shadowgraph.verdict.limits import limits_of
from shadowgraph.verdict.secret_verdict import with_secrets_counted
from shadowgraph.verdict.summary import RunContext, RunSummary
from shadowgraph.verdict.verdict import reach_verdict, under_its_ceilings
from shadowgraph.version import __version__

_ALWAYS_RECORDED = ("numpy", "scikit-learn", "torch")
_RECORDED_IF_USED = (
    "catboost",
    "keras",
    "mlflow",
    "lightgbm",
    "onnxruntime",
    "opacus",
    "pandas",
    "peft",
    "skops",
    "transformers",
    "xgboost",
)
_RUNS_IN_A_TREND = 52  # A year of weekly runs.


@dataclass(frozen=True)
class Run:
    summary: RunSummary = field(repr=False)
    files: dict[str, bytes] = field(repr=False)
    inputs: Sequence[str] = ()
    """The files and folders that it was made from, which writing it must not harm."""

    def write(self, out: Store) -> None:
        write_run(out, self.files, self.inputs)


def summarise(
    scored: RunScores,
    context: RunContext,
    gate: GateSettings | None,
    past: Past | None = None,
    sets_baseline: bool = False,
) -> RunSummary:
    libraries = {name: version(name) for name in _ALWAYS_RECORDED}
    libraries |= {name: sys.modules[name].__version__ for name in _RECORDED_IF_USED if name in sys.modules}
    versions = {"shadowgraph": __version__, "python": platform.python_version(), **libraries}
    context = replace(context, reproduce={"versions": versions, **context.reproduce})
    findings = masked_findings(scored)
    run = RunSummary(
        **vars(findings),
        **vars(context),
        run_id=timestamped_id(),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        verdict=reach_verdict(findings),
        limits=limits_of(findings),
    )
    run = replace(run, change=past.change_in(run, scored.subject, gate.attack if gate else None) if past else None)
    if gate:
        judged = judge_gate(gate, run, sets_baseline)
        under = judged.outcome == "passed" and {gate.max_tpr, gate.max_auc} != {None}
        run = replace(run, gate=judged, verdict=under_its_ceilings(run.verdict) if under else run.verdict)
    return replace(run, verdict=with_the_file_counted(with_secrets_counted(run.verdict, run), run))


def render_files(
    run: RunSummary,
    scored: RunScores,
    summary_only: bool,
    submission_ids: int | None = None,
    earlier: Sequence[RunSummary] = (),
) -> dict[str, bytes]:
    exposed, secrets = (None, []) if summary_only else (most_exposed(scored), extracted_secrets(scored))
    html = page.render(run, _charts(scored) | _trend(earlier, run), exposed, secrets)
    files = {
        SCORES: scored.to_parquet(),
        REPORT: html.encode(),
        MARKDOWN: text.markdown(run).encode(),
        SUMMARY: run.to_json(),
    }
    if scored.secrets and scored.secrets.trials:
        files[SECRETS] = parquet.to_bytes(scored.secrets.table())
    if scored.people:
        files[PEOPLE] = parquet.to_bytes(scored.people_table())
    if submission_ids and submission_ids > run.records:
        log.warning("Only %d records were scored, so the submission is short of its %d.", run.records, submission_ids)
    return files | ({SUBMISSION: to_csv(scored.top_ids(submission_ids))} if submission_ids else {})


def _charts(scored: RunScores) -> dict[str, str]:
    known, default = scored.known, scored.findings.default_attack
    if default not in known.scores:
        return {}
    target = scored.counted.scores if known.basis == "held_out_shadows" else None
    return {
        "roc": figures.roc_chart(list(known.scores), known.roc, scored.findings.headline_attack),
        "scores": figures.score_chart(known.scores[default], known.members, target),
    } | ({"risk": figures.risk_chart(spread)} if (spread := scored.findings.risk) else {})


def _trend(earlier: Sequence[RunSummary], run: RunSummary) -> dict[str, str]:
    if not (run.change and (own := figures_of(run, run.headline_attack)) and run.change.differences):
        return {}
    title = next(iter(own))
    runs = [*(each for each in earlier if not obstacle_to_comparing(each, run)), run][-_RUNS_IN_A_TREND:]
    found = [(each.created[:10], figures_of(each, run.headline_attack).get(title)) for each in runs]
    dates, values, reaches = zip(*((date, each.value, Z * each.spread) for date, each in found if each), strict=True)
    return {"trend": figures.trend_chart(title, dates, values, reaches)}
