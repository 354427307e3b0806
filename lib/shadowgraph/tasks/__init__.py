"""The kinds of output that a model can have, each turned into the signals that attacks use."""

from pkgutil import resolve_name
from typing import Any

import pyarrow as pa

from shadowgraph.data.examples import Examples
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.errors import InputError, did_you_mean
from shadowgraph.tasks.task import Task

# A later task may be a special case of an earlier one.
_TABLE = (
    "classification:Classification",
    "regression:Regression",
    "language:Language",
    "multilabel:Multilabel",
    "losses:Losses",
)
TASKS: dict[str, type[Task]] = {task.name: task for task in (resolve_name(f"{__name__}.{each}") for each in _TABLE)}


def with_task(settings: ReferenceSettings, of_model: str | None = None) -> ReferenceSettings:
    """Unless the user named the task, several label columns decide it, or else the model does."""
    of_columns = (name for name, task in TASKS.items() if task.labels.column_count is None)
    name = next(of_columns, of_model) if isinstance(settings.label, list) else of_model
    if name and "task" not in settings.model_fields_set:
        settings = settings.model_copy(update={"task": name})
    task = task_named(settings.task)
    if task.labels.column_count == 0 and (settings.label or settings.classes):
        raise InputError(f"A {task.title} has no labels. Leave --label and --classes out.")
    if settings.classes and task.estimator_role != "Classifier":
        raise InputError(f"A {task.name} has no classes. Leave `classes` out.")
    return settings


def task_named(name: str, table: pa.Table | None = None) -> type[Task]:
    """A table may show its own task, whatever was named."""
    if name not in TASKS:
        raise InputError(f"There is no task '{name}'. {did_you_mean(name, TASKS)}")
    return next((task for task in TASKS.values() if table is not None and task.recognises(table)), TASKS[name])


def task_of_labels(examples: Examples) -> type[Task]:
    return next(task for task in TASKS.values() if task.has_labels_like(examples))


def task_of_estimator(fitted: Any) -> type[Task]:
    return next(task for task in reversed(TASKS.values()) if task.is_learned_by(fitted))
