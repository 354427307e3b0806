"""Where a model's files leave open how training read its records, audits each reading and counts the worst."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.examining import TargetAudit
from shadowgraph.audits.preparation import InMemory, read_reference
from shadowgraph.cluster.workers import Workers
from shadowgraph.models.hugging_face.readings import FineTuned, Reading
from shadowgraph.progress import log
from shadowgraph.shadows.settings import AUTO, ShadowSettings
from shadowgraph.storage.store import Store
from shadowgraph.targets.kinds import open_target
from shadowgraph.tasks.language import NotAsTrainedError
from shadowgraph.verdict.summary import RunSummary

_WORST_FIRST = ("crossed", "undecided", "passed")


@dataclass(frozen=True)
class ReadingAudit:
    reading: Reading
    found: TargetAudit
    summary: RunSummary


def under_each_reading(
    config: AuditConfig,
    store: Store,
    given: InMemory,
    workers: Workers,
    examine: Callable[[AuditConfig], TargetAudit],
    summarise: Callable[[TargetAudit], RunSummary],
) -> list[ReadingAudit]:
    """The worst comes first. Its summary names them all, and its gate has passed only if they all have."""
    config.target.note_recipe(config.shadows, given.recipe)
    open_target(config.target, config.shadows, store, workers)  # That loads any model with the user's options.
    model, readings, unknowns = config.target.trained_model(), [Reading()], []
    if model and isinstance(model, FineTuned):
        records = read_reference(store, config.reference, model, given).load().examples
        readings = model.readings(records, workers.read_tokens)
        if (wanted := config.shadows_to_train) and wanted.recipe == AUTO and not given.recipe:
            unknowns = model.unknowns([*wanted.options, *["epochs"] * bool(wanted.epochs)])
    audited, ruled_out = [], []
    for reading in readings:
        try:
            found = examine(_read_as(reading, len(readings), config, store, workers))
        except NotAsTrainedError:
            ruled_out.append(reading)
            if len(ruled_out) == len(readings):
                raise
        else:
            audited.append(ReadingAudit(reading, found, summarise(found)))
    worst, *others = audited = sorted(audited, key=lambda each: _harm(each.summary), reverse=True)
    summary = _noting(worst.summary, unknowns if worst.summary.shadows else [])
    if readings[1:]:
        summary = _counting_all(summary, audited, ruled_out)
    return [replace(worst, summary=summary), *others]


def _read_as(reading: Reading, among: int, config: AuditConfig, store: Store, workers: Workers) -> AuditConfig:
    """The model is loaded anew, and its own recipe then carries the reading to the shadows."""
    if not reading.options:
        return config
    log.info("Auditing with %s.", reading)
    settings = config.target.model_dump(exclude_unset=True)
    if settings.get("requests"):  # A server's budget is for the whole run.
        settings["requests"] = max(settings["requests"] // among, 1)
    target, shadows = type(config.target).model_validate(settings), config.shadows or ShadowSettings(recipe=AUTO)
    open_target(target, shadows.model_copy(update={"options": shadows.options | reading.options}), store, workers)
    return config.model_copy(update={"target": target})


def _harm(run: RunSummary) -> tuple[float, ...]:
    """A leak that was found is worse than one that can't be ruled out."""
    crossed, verdict = bool(run.gate and run.gate.outcome == "crossed"), run.verdict
    leaks = verdict.figures_hold and verdict.level != "none_found"
    tpr, auc = (run.leading.at(run.fpr).figure, run.leading.auc.value) if run.leading else (None, 0)
    secrets = run.secrets.extracted if run.secrets else 0
    return crossed, secrets, verdict.level == "serious", leaks, not verdict.figures_hold, tpr.value if tpr else 0, auc


def _counting_all(summary: RunSummary, audited: Sequence[ReadingAudit], ruled_out: Sequence[Reading]) -> RunSummary:
    worst, *others = audited
    sentences = [
        "The model's files leave open how training read the records, so each reading was tried and the worst counts. "
        f"These figures are with {worst.reading}.",
        *(f"With {each.reading}, {_in_brief(each.summary)}." for each in others),
        *(f"With {each}, the model shows no sign of having trained on them." for each in ruled_out),
    ]
    summary = _noting(summary, [" ".join(sentences)])
    summary = replace(summary, shadows_trained=sum(each.summary.shadows_trained for each in audited))
    gates = [(each.summary.gate, each.reading) for each in audited if each.summary.gate]
    if not gates:
        return summary
    gate, reading = min(gates, key=lambda pair: _WORST_FIRST.index(pair[0].outcome))
    advice = " If you know how training read the records, give those options." * (gate.outcome == "undecided")
    return replace(summary, gate=replace(gate, reason=f"{gate.reason} That is with {reading}.{advice}"))


def _in_brief(run: RunSummary) -> str:
    if not (run.leading and run.verdict.figures_hold):
        return "the audit was inconclusive"
    tpr = run.leading.at(run.fpr).figure
    return f"AUC is {run.leading.auc.value:.3f}" + (f" and TPR {tpr.value:.1%}" if tpr else "")


def _noting(summary: RunSummary, sentences: list[str]) -> RunSummary:
    return replace(summary, limits=[*summary.limits, *sentences], notes=[*summary.notes, *sentences])
