"""The audit from Python. Faults in the input raise InputError, with the command line's messages."""

import html
import inspect
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa
from numpy.typing import ArrayLike
from pydantic import TypeAdapter, ValidationError

from shadowgraph.audits.results import Run
from shadowgraph.audits.run_files import PEOPLE, REPORT, SCORES, check_run_folder
from shadowgraph.audits.score_tables import score_tables
from shadowgraph.data.discretion import discreet
from shadowgraph.data.in_memory import Table, Weighted, as_examples, as_table, listed_truth, with_people
from shadowgraph.data.traits import TraitColumns
from shadowgraph.data.truth import read_truth
from shadowgraph.errors import InputError, did_you_mean
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.settings import ClassNames, explain
from shadowgraph.shadows.shadow_set import ShadowSet, TableSource
from shadowgraph.storage import parquet
from shadowgraph.storage.locations import open_file, open_store
from shadowgraph.storage.scratch import temporary_folder
from shadowgraph.verdict.gate import GateSettings
from shadowgraph.verdict.summary import Verdict

if TYPE_CHECKING:
    from shadowgraph.audits.config import AuditConfig
    from shadowgraph.audits.preparation import InMemory

Location = str | os.PathLike[str]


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
        # In a frame, so that the report's style does not spill into the notebook.
        return f'<iframe sandbox srcdoc="{html.escape(self.report)}" style="width:100%;height:40rem;border:0"></iframe>'


def score(
    target: Table | Location,
    shadows: Iterable[Table] | Location = (),
    *,
    base: Table | Location | None = None,
    truth: Iterable[str] | Location | None = None,
    classes: Sequence[object] | None = None,
    fpr: float = 0.01,
    prior: float = 0.1,
    what_if: bool = True,
    summary_only: bool = False,
    task: str = "classification",
    max_auc: float | None = None,
    max_tpr: float | None = None,
    max_group_tpr: float | None = None,
    gate_attack: str | None = None,
    person: str | None = None,
    group: str | Sequence[str] = (),
    set_aside: float = 0,
    owner: str | None = None,
    auditor: str | None = None,
    purpose: str | None = None,
) -> Result:
    """Attacks a model's predictions. Starts no cluster.

    A table has `label`, then `prediction` or `logits`, and perhaps `member` and `id`. In memory, a matrix
    will do as a column, and rows without an id take their index. `truth` is the members' ids, or a file. A
    language model's table has `token_logprobs`, and `base` is the same table from before it was fine-tuned.
    """
    with _settings_explained():
        settings = ScoreSettings(fpr=fpr, prior=prior, what_if=what_if, summary_only=summary_only, set_aside=set_aside)
        limits = {"max_auc": max_auc, "max_tpr": max_tpr, "max_group_tpr": max_group_tpr, "attack": gate_attack}
        gate = GateSettings.model_validate(limits) if set(limits.values()) != {None} else None
        names = _class_names(classes)
    given, before = _source(target, "the target"), None if base is None else _source(base, "the base")
    if isinstance(shadows, str | os.PathLike):
        others = ShadowSet.in_folder(os.fspath(shadows))
    else:
        others = ShadowSet.in_memory([as_table(each, f"shadow {number}") for number, each in enumerate(shadows)])
    files = [
        str(open_file(os.fspath(each)))
        for each in (target, shadows, base, truth)
        if isinstance(each, str | os.PathLike)
    ]
    traits = TraitColumns(person, [group] if isinstance(group, str) else group)
    sign_off = {"owner": owner, "auditor": auditor, "purpose": purpose}
    with discreet(summary_only):
        known = None
        if truth is not None:
            known = read_truth(os.fspath(truth)) if isinstance(truth, str | os.PathLike) else listed_truth(truth)
        run = score_tables(
            given, others, known, settings, names, gate, task=task, traits=traits, sign_off=sign_off, base=before
        )
    return Result(replace(run, inputs=files))


def _source(table: Table | Location, name: str) -> TableSource:
    if isinstance(table, str | os.PathLike):
        return TableSource.in_file(open_file(os.fspath(table)))
    return TableSource.in_memory(as_table(table, name), name)


def check(
    model: object,
    train: object,
    test: object,
    label: str | None = None,
    *,
    id: str | None = None,
    person: str | None = None,
    group: str | Sequence[str] | None = None,
    weight: str | ArrayLike | None = None,
    text: str | None = None,
    ignore: Sequence[str] | None = None,
    classes: Sequence[object] | None = None,
    task: str | None = None,
    trust_pickle: bool = False,
    trust_remote_code: bool = False,
    base: Location | None = None,
    shadows: int | None = None,
    quick: bool = False,
    views: int | None = None,
    recipe: object = None,
    options: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    seed: int = 0,
    fpr: float = 0.01,
    set_aside: float | None = None,
    what_if: bool = True,
    summary_only: bool = False,
    max_auc: float | None = None,
    max_tpr: float | None = None,
    max_group_tpr: float | None = None,
    max_rise: float | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    canaries: int | None = None,
    gate_attack: str | None = None,
    name: str | None = None,
    set_baseline: bool = False,
    owner: str | None = None,
    auditor: str | None = None,
    purpose: str | None = None,
    store: Location | None = None,
    out: Location | None = None,
) -> Result:
    """Audits a trained model, given the records that it trained on and some that it did not.

    `model` is a fitted estimator, a function or a file. `train` and `test` are each a DataFrame, a file, or a pair of
    inputs and labels. The options are the command's, and `weight` may also be an array with a number for each
    training record. Without a `store`, nothing is kept for reuse.
    """
    chosen = dict(locals())
    from shadowgraph.audits.audit import audit

    with _as_config(**chosen) as (config, given), discreet(summary_only):
        return Result(audit(config, None if out is None else open_store(os.fspath(out)), set_baseline, given)[0])


def sweep(
    model: object,
    train: object,
    test: object,
    label: str | None = None,
    *,
    tries: Mapping[str, Sequence[object]] | None = None,
    out: Location | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Retrains a model under other settings, audits each, and returns what sweep.json holds.

    `tries` gives the values to try for each setting. The other options are those of `check`.
    """
    from shadowgraph.audits.check import for_a_sweep
    from shadowgraph.audits.sweep import sweep

    known = set(inspect.signature(check).parameters) - {
        "max_rise",
        "set_baseline",
        "epsilon",
        "delta",
        "canaries",
        "quick",
    }
    for name in options.keys() - known:
        raise InputError(f"sweep has no option '{name}'. {did_you_mean(name, known)}")
    is_shared = bool(options.get("summary_only"))
    with _as_config(model, train, test, label=label, **for_a_sweep(options)) as (config, given), discreet(is_shared):
        return sweep(config, tries or {}, None if out is None else open_store(os.fspath(out)), given).to_dict()


@contextmanager
def _as_config(
    model: object, train: object, test: object, recipe: object = None, store: Location | None = None, **chosen: Any
) -> Iterator[tuple["AuditConfig", "InMemory"]]:
    from shadowgraph.audits.check import check_config
    from shadowgraph.audits.preparation import InMemory
    from shadowgraph.models.source import LiveRecipe
    from shadowgraph.models.trained.clones import identity_of
    from shadowgraph.targets.model_target import ModelSettings

    def named(given: object, otherwise: str) -> str:
        return os.fspath(given) if isinstance(given, str | os.PathLike) else otherwise

    live = None if recipe is None or isinstance(recipe, str) else LiveRecipe(recipe, identity=identity_of(recipe))
    train, test = (named(each, "") or each for each in (train, test))
    with temporary_folder() as scratch:
        chosen |= {"store": named(store, scratch), "recipe": type(recipe).__name__ if live else recipe}
        chosen["base"] = named(chosen.get("base"), "") or None
        weights = None if isinstance(chosen.get("weight"), str) else chosen.pop("weight", None)
        with _settings_explained():
            target = named(model, "") or ModelSettings.in_memory(model)
            config = check_config(target, named(train, "(in memory)"), named(test, "(in memory)"), live, **chosen)
        yield config, InMemory(train if weights is None else Weighted(train, weights), test, live)


def train_shadows(
    recipe: object,
    inputs: object,
    labels: ArrayLike,
    *,
    count: int = 4,
    ids: ArrayLike | None = None,
    people: ArrayLike | None = None,
    classes: Sequence[object] | None = None,
    fraction: float = 0.5,
    epochs: int | None = None,
    views: int | None = None,
    seed: int = 0,
    task: Literal["classification", "regression"] = "classification",
) -> list[pa.Table]:
    """Trains shadows on Ray, and returns their prediction tables for `score`. Nothing is kept.

    `recipe` is a Recipe, a scikit-learn estimator, or a name as on the command line.
    """
    # Here, because torch is slow to import and `score` does not need it.
    from shadowgraph.cluster.workers import Workers
    from shadowgraph.data import ingest
    from shadowgraph.models.source import LiveRecipe
    from shadowgraph.shadows import training as shadows
    from shadowgraph.shadows.settings import ShadowSettings
    from shadowgraph.shadows.spec import specify_shadows
    from shadowgraph.storage.artifacts import Key

    name, live = (recipe, None) if isinstance(recipe, str) else (type(recipe).__name__, LiveRecipe(recipe))
    with _settings_explained():
        settings = ShadowSettings(recipe=name, count=count, fraction=fraction, epochs=epochs, views=views, seed=seed)
        names = _class_names(classes)
    examples = as_examples(inputs, labels, ids, names, task)
    examples = examples if people is None else with_people(examples, people)
    with temporary_folder() as scratch, Workers() as workers:
        store = open_store(scratch)
        spec = specify_shadows(store, ingest.keep(store, Key("datasets", {}), examples), settings, None, live)
        trained = shadows.train_shadows(store, spec, workers.train)
        return [shadows.read_shadow(each, examples.class_names) for each in trained.artifacts]


def audit(config: Mapping[str, Any] | Location, *, set_baseline: bool = False) -> Result:
    """A whole audit, from a TOML file or the same settings as a dictionary."""
    from shadowgraph.audits.audit import audit
    from shadowgraph.audits.config import AuditConfig, load_config

    with _settings_explained():
        loaded = AuditConfig.model_validate(config) if isinstance(config, Mapping) else load_config(os.fspath(config))
    with discreet(loaded.score.summary_only):
        return Result(audit(loaded, sets_baseline=set_baseline)[0])


@contextmanager
def _settings_explained() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise InputError(explain(error)) from None


def _class_names(classes: Sequence[object] | None) -> list[str] | None:
    return None if classes is None else TypeAdapter(ClassNames).validate_python(classes)
