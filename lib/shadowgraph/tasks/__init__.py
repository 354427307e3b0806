"""The kinds of output that a model can have, each turned into the signals that attacks use."""

from shadowgraph.tasks.classification import Classification
from shadowgraph.tasks.task import Task

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification,)}
