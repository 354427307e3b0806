"""Retrains a model under other settings, and hands over the best one that passes the gate."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePath

import pyarrow as pa

from shadowgraph.audits.candidates import (
    DROP,
    STRIP,
    Tries,
    change_to_make,
    combinations,
    present_values,
    settings_of,
    workable,
    workable_settings,
)
from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.examining import Examination, TargetAudit
from shadowgraph.audits.preparation import InMemory
from shadowgraph.audits.readings import under_each_reading
from shadowgraph.audits.results import summarise
from shadowgraph.audits.run_files import REPORT
from shadowgraph.audits.screening import briefly, in_stages, is_crossed
from shadowgraph.audits.search import Search, Settings
from shadowgraph.audits.settings import SweepSettings
from shadowgraph.audits.trials import Delivery, Trials
from shadowgraph.cluster.sweep_workers import SweepWorkers
from shadowgraph.data.formats.input_paths import places_among
from shadowgraph.errors import InputError
from shadowgraph.report import figures, page
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.storage import parquet
from shadowgraph.storage.locations import open_store
from shadowgraph.storage.outputs import OutputFolder, is_inside, recorded_files
from shadowgraph.storage.scratch import temporary_folder
from shadowgraph.storage.store import Store
from shadowgraph.tasks import TASKS
from shadowgraph.tasks.scorers import Scorer
from shadowgraph.verdict.summary import RunSummary
from shadowgraph.verdict.sweep import Sweep

SWEEP, DROPPED, RECOMMENDED = "sweep.json", "dropped.parquet", "recommended"


@dataclass(frozen=True)
class SweepRun:
    sweep: Sweep
    files: dict[str, bytes] = field(repr=False)
    delivery: Delivery | None


@dataclass
class _Plan:
    """What is settled before the present model's shadows are trained, which may take hours."""

    store: Store
    tries: Tries
    settings: SweepSettings
    for_the_file: bool
    wanted: list[Settings] = field(default_factory=list, init=False)
    scorer: Scorer = field(init=False)

    def settle(self, spec: ShadowSpec) -> None:
        if self.wanted:  # By the audit of another reading.
            return
        reference = spec.training.reference
        self.scorer = TASKS[reference.task].scorer(reference.load().examples, self.settings.scorer)
        self.wanted = workable_settings(self.store, spec, self.tries, self.for_the_file)

    def search(self, trials: Trials, present: RunSummary) -> Search:
        """What the present file stores is mended in every candidate, as no other setting would help with that."""
        (now, *singles), tunable = self.wanted, settings_of(trials.base)
        stored = {each.what for each in present.file.stored} if present.file and not self.tries else set()
        if present.leaves and present.leaves.shows_columns and not self.tries:
            stored.add("words")
        mended = tunable.storing_less(stored)

        def rounds() -> Iterator[list[Settings]]:
            first: list[Settings] = [{STRIP: True}] if trials.present_stripped else []
            wanted = [mended, *(mended | each for each in singles)]
            yield first + (workable(self.store, trials.base, wanted, are_ours=True) if mended else singles)
            if not self.tries and (wanted := [mended | each for each in combinations(singles)]):
                yield workable(self.store, trials.base, wanted, are_ours=True)

        as_it_is = trials.as_it_is(present_values(tunable, [mended]) | now, present)
        (search := Search(trials, [as_it_is], self.settings.audit_all, is_in_order=not self.tries)).run(rounds())
        return search


def sweep(
    config: AuditConfig,
    tries: Tries,
    settings: SweepSettings,
    out: Store | None,
    given: InMemory | None = None,
    workers: SweepWorkers | None = None,
) -> SweepRun:
    """The config's gate says what a candidate must pass."""
    store, gate, given = open_store(config.store), config.gate, given or InMemory()
    assert gate and gate.max_tpr is not None
    folder, plan = out and _checked_folder(out, config), _Plan(store, tries, settings, config.released == "file")
    with workers or SweepWorkers() as workers, temporary_folder() as scratch:

        def examine_one(config: AuditConfig) -> TargetAudit:
            with_rounds = Examination(config, store, given, workers, plan.settle).attacked
            # Each record's risk needs all the shadows.
            needs_all = settings.audit_all or DROP in tries
            return with_rounds(None) if needs_all else in_stages(with_rounds, gate, is_crossed)

        worst, *_ = under_each_reading(
            briefly(config), store, given, workers, examine_one, lambda each: summarise(each.scored, each.context, gate)
        )
        destination = out.uri(RECOMMENDED) if out else RECOMMENDED
        strips = settings.strip and plan.for_the_file
        trials = Trials(store, config, given, worst.found, plan.scorer, workers, scratch, destination, strips)
        search = plan.search(trials, worst.summary)

    found = Sweep(
        worst.found.observed.name,
        plan.scorer.name,
        config.score.fpr,
        gate.max_tpr,
        max(each.shadows or 0 for each in search.candidates),
        workers.trained + trials.refitter.fitted,
        search.candidates,
        search.confirmations,
        change=None,
        release=config.released if trials.sees_files or trials.delivery else "answers",
    )
    found, files = _recommending(found, search, trials, is_written=out is not None)
    html = page.render_page("sweep.html", run=worst.summary, sweep=found, chart=figures.sweep_chart(found))
    files |= {REPORT: html.encode(), SWEEP: found.to_json()}
    if folder:
        folder.write(files)
    return SweepRun(found, files, trials.delivery)


def _checked_folder(out: Store, config: AuditConfig) -> OutputFolder:
    inputs, own = places_among(config.input_files()), out.below(RECOMMENDED)
    if within := next((each for each in inputs if is_inside(open_store(each), own.uri())), None):
        raise InputError(f"The sweep would overwrite its own input, {within}. Choose another place for the results.")
    folder = OutputFolder(out, "sweep", inputs)
    # The model's file has no name yet, so anything there that is not ours may be in its way.
    strangers = {f"{RECOMMENDED}/{key}" for key in own.keys()} - recorded_files(out)[1].keys()
    folder.check(
        [REPORT, SWEEP, DROPPED, *sorted(each for each in strangers if not PurePath(each).name.startswith("."))]
    )
    return folder


def _recommending(found: Sweep, search: Search, trials: Trials, is_written: bool) -> tuple[Sweep, dict[str, bytes]]:
    if (chosen := search.chosen) is None:
        return found, {}
    found, files = replace(found, recommended=chosen.settings, notes=tuple(_notes(trials, chosen.is_current))), {}
    if not chosen.is_current:
        found = replace(found, change=change_to_make(settings_of(trials.base), chosen.settings, DROPPED))
        if not (kept := trials.variant(chosen).kept).all():
            ids = [id_ for id_, is_kept in zip(trials.subject.predictions.ids, kept, strict=True) if not is_kept]
            files[DROPPED] = parquet.to_bytes(pa.table({"id": ids}))
    if delivery := trials.delivery:
        written = delivery.refit.written
        files |= {f"{RECOMMENDED}/{name}": data for name, data in (written.files | delivery.run.files).items()}
        found = replace(found, model=f"{RECOMMENDED}/{written.name}" if is_written else None)
    return found, files


def _notes(trials: Trials, is_current: bool) -> Iterator[str]:
    """What the user must still do."""
    if (delivery := trials.delivery) is None:
        if not is_current:
            yield (
                "A sweep can't write this kind of model, and has attacked only its answers, for membership. Train it "
                "with those settings, and run `check` on it."
            )
        return
    if not delivery.refit.written.is_like_the_original:
        yield (
            f"The new model can't be written in the format of yours, so it is {delivery.refit.written.name}. "
            "Convert it as you did yours, and run `check` on the result."
        )
    if delivery.changes:
        options = trials.base.training.source.option_defaults()
        flags = (f"--{'option' if name in options else 'change'} {name}={v}" for name, v in delivery.changes.items())
        yield f"Its file does not say how it was trained, so give `check` {' '.join(sorted(flags))} with the recipe."
