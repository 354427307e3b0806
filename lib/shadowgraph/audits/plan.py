"""What an audit would reuse, compute and ask of its target. It writes nothing, and sends the target nothing."""

import math
import statistics
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.history import read_runs
from shadowgraph.audits.leaves import ReleasedFile
from shadowgraph.audits.non_members import with_non_members_settled
from shadowgraph.audits.preparation import InMemory, ShadowChoice, read_reference
from shadowgraph.data.membership.truth import read_truth
from shadowgraph.models.engine.hardware import local_trainers
from shadowgraph.models.training import check_recipe
from shadowgraph.progress import duration
from shadowgraph.provenance import dependencies
from shadowgraph.provenance.dependencies import IN_KEY
from shadowgraph.shadows.quick import made_quick
from shadowgraph.shadows.settings import AUTO
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.shadows.timing import Pace, pace_here
from shadowgraph.shadows.training import find_shadows, missing_shadows
from shadowgraph.storage import artifacts
from shadowgraph.storage.artifacts import Artifact, CorruptError, Key
from shadowgraph.storage.locations import open_store
from shadowgraph.storage.scratch import temporary_folder
from shadowgraph.storage.store import MissingError, Store
from shadowgraph.tasks import TASKS
from shadowgraph.verdict.summary import audit_name

_Lines = Generator[str, None, float | None]
"""Yields lines, and returns the seconds that the work would take, if they can be known."""

_IN_WORDS = {
    "dataset": "the dataset's content",
    "recipe": "the recipe's code",
    "engine_version": "the engine",
    "file_attack": "the attack on their files",
}


def forecast(config: AuditConfig) -> Iterator[str]:
    """Yields a line for each finding."""
    store, settings = open_store(config.store), config.shadows_to_train
    if settings and settings.recipe != AUTO:
        check_recipe(settings)
    config.target.note_recipe(config.shadows, None)
    runs, model = read_runs(store, audit_name(config.without_secrets())), config.target.trained_model()
    with temporary_folder() as folder:
        scratch = open_store(folder)
        reference = read_reference(store, config.reference, model, InMemory(), scratch)
        reference = with_non_members_settled(reference, config)
        step = "reuse" if reference.artifact.store == store else "ingest, as the store has no copy of these files:"
        labels = TASKS[reference.task].labels.in_words(reference.class_names)
        yield f"Reference: {step} {reference.records:,} records {labels}."
        observing = config.target.forecast(store, reference, runs[-1].scrape if runs else None)
        yield from observing.lines
        scraping, training = observing.seconds, None
        truth = read_truth(config.score.truth) if config.score.truth else None
        file = ReleasedFile.of(config, reference)
        choice = ShadowChoice.of(config, store, reference, truth, file.for_shadows if file else None, scratch)
        if choice is None:
            training = 0.0
            yield "Shadows: none."
        elif spec := choice.in_advance(model, InMemory()):
            training = yield from _shadows(store, made_quick(store, spec, _pace_here, train=None))
        else:
            yield "Shadows: of the stock learner that proves most like the target, once its answers are in."
    if config.score.sensitive:
        yield "Sensitive columns: a round or two of the shadows is fitted again, unless stored. That time comes on top."
    since = f"compare with the {len(runs)} earlier runs of this audit" if runs else "this audit has no earlier run"
    yield f"Scores and report: always computed anew; {since}."
    if scraping is not None and training is not None:
        total = duration(max(scraping, training))
        yield f"Estimated time: {total}, as scraping and training overlap. Starting nodes and scoring come on top."


def _shadows(store: Store, spec: ShadowSpec) -> _Lines:
    settings, found = spec.settings, find_shadows(store, spec, withdraw=False, verify=False)
    missing = len(missing_shadows(spec, found))
    at_most = "up to " if missing and settings.minutes else ""
    yield f"Shadows: reuse {len(found)}, train {at_most}{missing}."
    if not missing:
        return 0.0
    yield f"  Why: {'the store has no more whole ones of these settings' if found else _why_none(store, spec)}."
    each, basis = _seconds_each(store, spec, list(found.values()))
    if each is None:
        yield "  This kind of model can't be timed before one has trained."
        return None
    workers = min(_trainers(spec), missing)
    least = each * max(math.ceil((settings.assured - len(found)) / workers), 1)
    budget = max(60 * settings.minutes, least) if settings.minutes else math.inf
    seconds = min(each * math.ceil(missing / workers), budget)
    trainers = f"{workers} trainers{'' if settings.workers else ', as on this machine'}"
    yield f"  Estimate: {duration(each)} each ({basis}), {duration(seconds)} in all with {trainers}."
    return seconds


def _why_none(store: Store, spec: ShadowSpec) -> str:
    def payload(folder: str) -> dict[str, Any]:
        try:
            return artifacts.read_manifest(store, folder).payload
        except (CorruptError, MissingError):
            return {}

    with ThreadPoolExecutor(8) as readers:
        stored = list(filter(None, readers.map(payload, artifacts.committed_below(store, "shadows"))))
    if not stored:
        return "the store has none"
    ours, needed = spec.key(0).payload, spec.training.depends_on

    def differences(first: Key) -> list[str]:
        theirs = first.payload
        names = sorted(name for name in {*ours, *theirs} - {IN_KEY} if ours.get(name) != theirs.get(name))
        found = [_IN_WORDS.get(name) or f"{name} ({theirs.get(name)}, now {ours.get(name)})" for name in names]
        used = theirs.get(IN_KEY, {}) | (dependencies.read_note(store, first) or {})
        changed = {name for name in {*needed, *theirs.get(IN_KEY, {})} if needed.get(name) != used.get(name)}
        if not used:  # They were stored with no note, so only the files that they read can have ruled them out.
            changed = {name for name in changed if name.startswith(dependencies.FILE)}
        return found + sorted(map(dependencies.describe, changed))

    firsts = {key.digest: key for key in (Key("shadows", each | {"shadow": 0}) for each in stored)}
    nearest = min(map(differences, firsts.values()), key=len)
    return f"the nearest in the store differ in {', '.join(nearest)}" if nearest else "those in the store are damaged"


def _seconds_each(store: Store, spec: ShadowSpec, alike: list[Artifact]) -> tuple[float | None, str]:
    if alike:
        return statistics.median(
            each.facts["seconds"] for each in alike
        ), f"as those took, on {alike[-1].facts['device']}"
    pace = _pace_here(store, spec)
    return pace.seconds_each, f"from a short trial here, on {pace.device}"


def _pace_here(store: Store, spec: ShadowSpec) -> Pace:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # As a trainer has.
    try:
        return pace_here(spec, 1, _trainers(spec))
    finally:
        torch.set_num_threads(threads)


def _trainers(spec: ShadowSpec) -> int:
    return spec.settings.workers or local_trainers(spec.training.can_use_gpu)
