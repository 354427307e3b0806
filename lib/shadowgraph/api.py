"""The audit from Python. Faults in the input raise InputError, with the command line's messages."""

from __future__ import annotations  # So that help() shows types by their short names.

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa
from numpy.typing import ArrayLike

from shadowgraph.audits.options import CHECK, SCORE, SWEEP
from shadowgraph.audits.results import Run
from shadowgraph.audits.run_files import PEOPLE, REPORT, SCORES, SECRETS, check_run_folder
from shadowgraph.audits.score_options import score_as_chosen
from shadowgraph.audits.settings import SweepSettings
from shadowgraph.data.discretion import discreet
from shadowgraph.data.formats.in_memory import Table, Weighted, as_examples, as_table, listed_truth, with_people
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.errors import InputError
from shadowgraph.options import Chosen, options_of, takes
from shadowgraph.report import notebook
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.shadows.shadow_set import ShadowSet, TableSource
from shadowgraph.storage import parquet
from shadowgraph.storage.locations import open_file, open_store
from shadowgraph.storage.scratch import temporary_folder
from shadowgraph.storage.store import Store
from shadowgraph.tasks import TASKS, with_task
from shadowgraph.verdict.summary import Verdict

if TYPE_CHECKING:
    from shadowgraph.audits.config import AuditConfig
    from shadowgraph.audits.preparation import InMemory
    from shadowgraph.audits.sweep import SweepRun

Location = str | os.PathLike[str]

_IN_MEMORY = "(in memory)"


@dataclass(frozen=True, repr=False)
class Result:
    _run: Run

    @property
    def table(self) -> pa.Table:
        """One row for each record, as in scores.parquet. `.to_pandas()` makes it a DataFrame."""
        return parquet.from_bytes(self._run.files[SCORES], SCORES)

    @property
    def people(self) -> pa.Table | None:
        """One row for each person, as in people.parquet, if `person` was given."""
        return parquet.from_bytes(self._run.files[PEOPLE], PEOPLE) if PEOPLE in self._run.files else None

    @property
    def secrets(self) -> pa.Table | None:
        """One row for each secret, masked, as in secrets.parquet, if a language model's records hold any."""
        return parquet.from_bytes(self._run.files[SECRETS], SECRETS) if SECRETS in self._run.files else None

    @property
    def summary(self) -> dict[str, Any]:
        return self._run.summary.to_dict()

    @property
    def verdict(self) -> Verdict:
        return self._run.summary.verdict

    @property
    def report(self) -> str:
        """One self-contained HTML page."""
        return self._run.files[REPORT].decode()

    def save(self, folder: Location) -> None:
        out = open_store(os.fspath(folder))
        check_run_folder(out, self._run.inputs, self._run.files)
        self._run.write(out)

    def check_gate(self) -> None:
        """Raises GateCrossedError if the gate was crossed, or AuditError if it can't be judged."""
        if self._run.summary.gate:
            self._run.summary.gate.enforce()

    def __repr__(self) -> str:
        return f"{self.verdict.headline} {self.verdict.detail}"

    def _repr_html_(self) -> str:
        return notebook.first_page(self.report)


class SweepResult(dict[str, Any]):
    """What sweep.json holds, with the recommended model."""

    def __init__(self, run: SweepRun) -> None:
        super().__init__(run.sweep.to_dict())
        self._report, delivery = run.files[REPORT].decode(), run.delivery
        self._model: Any = delivery.refit.model if delivery else None
        self._audit = Result(delivery.run) if delivery else None

    @property
    def model(self) -> Any:
        """The recommended model, fitted, or a network's weights. None if there is none, or none could be made."""
        return self._model

    @property
    def audit(self) -> Result | None:
        """That model's own."""
        return self._audit

    @property
    def report(self) -> str:
        """One self-contained HTML page."""
        return self._report

    def _repr_html_(self) -> str:
        return notebook.first_page(self.report)


@takes(SCORE)
def score(
    target: Table | Location,
    shadows: Iterable[Table] | Location = (),
    *,
    base: Table | Location | None = None,
    truth: Iterable[str] | Location | None = None,
    chosen: Chosen,
) -> Result:
    """Attacks a model's predictions. Starts no cluster.

    A table has `label`, then `prediction` or `logits`, and perhaps `member` and `id`. In memory, a matrix
    will do as a column, and rows without an id take their index. `truth` is the members' ids, or a file. A
    language model's table has `token_logprobs`, and `base` is the same table from before it was fine-tuned.
    """
    given, before = _source(target, "the target"), None if base is None else _source(base, "the base")
    if isinstance(shadows, str | os.PathLike):
        others = ShadowSet.in_folder(os.fspath(shadows))
    else:
        others = ShadowSet.in_memory([as_table(each, f"shadow {number}") for number, each in enumerate(shadows)])
    with discreet(chosen.is_on("summary_only")):
        listed = None if truth is None or isinstance(truth, str | os.PathLike) else listed_truth(truth)
    run = score_as_chosen(given, others, listed, chosen.but(truth=_path(truth)), base=before)
    files = [str(open_file(path)) for path in map(_path, (target, shadows, base, truth)) if path]
    return Result(replace(run, inputs=files))


@takes(CHECK)
def check(
    model: object,
    train: object = None,
    test: object = None,
    label: str | Sequence[str] | None = None,
    *,
    out: Location | None = None,
    store: Location | None = None,
    set_baseline: bool = False,
    chosen: Chosen,
) -> Result:
    """Audits a trained model, given the records that it trained on and any that it did not.

    `model` is a fitted estimator, a function or a file. `train`, `test` and `validation` are each a DataFrame, a file,
    or a pair of inputs and labels. `label` names the column that the model predicts, or several in its outputs' order.
    The options are the command's. `weight` may also be an array with a number for each training record, and `recipe` an
    object. `out` is a folder for the run's files, and `set_baseline` has later runs compared with this one. Without
    a `store`, nothing is kept for reuse.
    """
    from shadowgraph.audits.audit import audit

    chosen = chosen.but(label=label, store=store)
    with _as_config(model, train, test, chosen) as (config, given), discreet(config.score.summary_only):
        return Result(audit(config, _folder(out), set_baseline, given)[0])


@takes(SWEEP)
def sweep(
    model: object,
    train: object,
    test: object = None,
    label: str | Sequence[str] | None = None,
    *,
    tries: Mapping[str, Sequence[object]] | None = None,
    out: Location | None = None,
    store: Location | None = None,
    chosen: Chosen,
) -> SweepResult:
    """Retrains a model under other settings, and hands over the best one that passes the gate.

    `tries` gives the values to try for each setting. The other arguments are those of `check`, but `max_tpr` is 0.1
    by default.
    """
    from shadowgraph.audits.check import for_a_sweep
    from shadowgraph.audits.sweep import sweep

    fixed = for_a_sweep(chosen.but(label=label, store=store))
    with _as_config(model, train, test, fixed) as (config, given), discreet(chosen.is_on("summary_only")):
        return SweepResult(sweep(config, tries or {}, chosen.settings(SweepSettings), _folder(out), given))


@contextmanager
def _as_config(model: object, train: object, test: object, chosen: Chosen) -> Iterator[tuple[AuditConfig, InMemory]]:
    from shadowgraph.audits.check import check_config, live_recipe
    from shadowgraph.audits.preparation import InMemory

    train_file, test_file = (None if each is None else _path(each) or _IN_MEMORY for each in (train, test))
    train, test, live = _path(train) or train, _path(test) or test, None
    if not isinstance(recipe := chosen.given.get("recipe", ""), str):
        live, chosen = live_recipe(model, recipe, chosen), chosen.but(recipe=type(recipe).__name__)
    if not isinstance(weights := chosen.given.get("weight", ""), str):
        train, chosen = Weighted(train, weights), chosen.but(weight=None)
    if (validation := chosen.given.get("validation")) is not None:
        validation, chosen = _path(validation) or validation, chosen.but(validation=_path(validation) or _IN_MEMORY)
    with temporary_folder() as scratch:
        chosen = chosen.but(store=chosen.given.get("store", scratch))
        yield (
            check_config(_path(model) or model, train_file, test_file, chosen, live),
            InMemory(train, test, live, validation=validation),
        )


@takes(
    options_of(ReferenceSettings, "classes", "task")
    | options_of(ShadowSettings, "fraction", "epochs", "views", "seed", "quick", "minutes")
)
def train_shadows(
    recipe: object,
    inputs: object,
    labels: ArrayLike | None = None,
    *,
    count: int | None = None,
    ids: ArrayLike | None = None,
    people: ArrayLike | None = None,
    chosen: Chosen,
) -> list[pa.Table]:
    """Trains shadows side by side, and returns their prediction tables for `score`. Nothing is kept.

    `recipe` is a Recipe, a scikit-learn estimator, or a name as on the command line. A LossRecipe takes no `labels`.
    There are 4, unless `count` or `minutes` says otherwise.
    """
    # Here, because torch is slow to import and `score` does not need it.
    from shadowgraph.cluster.workers import Workers
    from shadowgraph.data.references.writing import keep
    from shadowgraph.models.loss_functions import LossRecipe, ModelWithLoss
    from shadowgraph.provenance.source import LiveRecipe
    from shadowgraph.shadows import training as shadows
    from shadowgraph.shadows.quick import made_quick
    from shadowgraph.shadows.settings import QUICK_COUNT
    from shadowgraph.shadows.spec import specify_shadows
    from shadowgraph.storage.artifacts import Key

    name, live = (recipe, None) if isinstance(recipe, str) else (type(recipe).__name__, LiveRecipe(recipe))
    settings = chosen.settings(ShadowSettings, recipe=name, count=count)
    if count is None and not settings.minutes:
        settings = chosen.settings(ShadowSettings, recipe=name, count=QUICK_COUNT)
    own_task = ModelWithLoss.task if isinstance(recipe, LossRecipe) else None
    reading = with_task(chosen.settings(ReferenceSettings, dataset=_IN_MEMORY), own_task)
    label_kind = TASKS[reading.task].labels
    if labels is None and label_kind.column_count == 1:
        raise InputError(f"The shadows of a {reading.task} model need `labels`.")
    examples = as_examples(inputs, cast(ArrayLike, labels), ids, reading.classes, label_kind)
    examples = examples if people is None else with_people(examples, people)
    with temporary_folder() as scratch, Workers() as workers:
        store = open_store(scratch)
        reference = keep(store, Key("datasets", {}), examples, label_kind=label_kind)
        whole = specify_shadows(store, reference, settings, None, live)
        spec = made_quick(store, whole, workers.time_shadows, workers.train)
        trained = shadows.train_shadows(store, spec, workers.train)
        return [shadows.read_shadow(each, examples.class_names) for each in trained.artifacts]


@takes({})
def audit(config: Mapping[str, Any] | Location, *, set_baseline: bool = False) -> Result:
    """A whole audit, from a TOML file or the same settings as a dictionary."""
    from shadowgraph.audits.audit import audit
    from shadowgraph.audits.config import AuditConfig, load_config

    loaded = AuditConfig.model_validate(config) if isinstance(config, Mapping) else load_config(os.fspath(config))
    with discreet(loaded.score.summary_only):
        return Result(audit(loaded, sets_baseline=set_baseline)[0])


def _path(given: object) -> str | None:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else None


def _folder(out: Location | None) -> Store | None:
    return None if out is None else open_store(os.fspath(out))


def _source(table: Table | Location, name: str) -> TableSource:
    if isinstance(table, str | os.PathLike):
        return TableSource.in_file(open_file(os.fspath(table)))
    return TableSource.in_memory(as_table(table, name), name)
