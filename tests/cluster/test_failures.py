"""Whatever a shadow's fit raises, the user reads one plain message."""

import logging
import threading
import time

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from shadowgraph.cluster.workers import Workers
from shadowgraph.data.formats.in_memory import as_examples
from shadowgraph.data.references.writing import keep
from shadowgraph.errors import AuditError
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.shadows.chosen import train_together
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.shadows.spec import specify_shadows
from shadowgraph.shadows.training import train_shadows
from shadowgraph.shadows.worker import ShadowWorker
from shadowgraph.storage.artifacts import Key


def failing(store, make_error, spared=0):
    class Failing(LogisticRegression):
        fits = 0

        def fit(self, inputs, labels):
            Failing.fits += 1
            if Failing.fits > spared:
                raise make_error()
            return super().fit(inputs, labels)

    examples = as_examples(np.random.default_rng(0).random((40, 3)), [0, 1] * 20, None, None)
    settings = ShadowSettings(recipe="mine", count=2, changes={"C": 0.5})
    return specify_shadows(store, keep(store, Key("datasets", {}), examples), settings, None, LiveRecipe(Failing()))


@pytest.mark.parametrize(
    ("error", "code", "said"),
    [
        (ValueError("no good"), 2, "fails on this data: no good"),
        (
            ZeroDivisionError("oops"),
            1,
            r"ZeroDivisionError: oops\nIt was raised in fit, at line \d+ of test_failures.py",
        ),
        (MemoryError(), 1, "MemoryError\n"),
        (SystemExit(0), 1, "SystemExit: 0"),
    ],
)
def test_the_message_names_the_shadow_that_failed_and_its_settings(store, error, code, said):
    worker = ShadowWorker(store, failing(store, lambda: error, spared=1), threads=1)
    with pytest.raises(AuditError, match=rf"^Training shadow-001 failed \(recipe: mine, C=0.5\)\. .*{said}") as caught:
        worker.train([0, 1])
    assert caught.value.exit_code == code


@pytest.mark.parametrize("on_trainers", [True, False], ids=["trainers", "tasks"])
def test_ray_adds_no_traceback_even_to_an_error_that_cannot_be_pickled(store, local_ray, capfd, on_trainers):
    spec = failing(store, lambda: RuntimeError("stuck on", threading.Lock()))
    with Workers() as workers, pytest.raises(AuditError, match=r"^Training shadow-00[01] failed.*stuck on") as caught:
        train_shadows(store, spec, workers.train) if on_trainers else train_together(store, [spec], workers.train_each)
    assert (type(caught.value), len(str(caught.value).splitlines())) == (AuditError, 2)
    assert 'File "' not in "".join(capfd.readouterr())


def test_a_task_that_fails_after_the_first_and_is_never_fetched_prints_no_traceback(local_ray, caplog):
    import ray

    actor = ray.remote(type("Trainer", (), {"train": lambda self, by: 1 / by})).remote()
    task = actor.train.remote(0)
    ray.get(actor.train.remote(1))  # Its calls run in turn. Waiting on the first would count as fetching it.
    logging.getLogger("ray").addHandler(caplog.handler)  # It does not pass its lines on.
    try:
        del task
        time.sleep(0.5)  # Ray reports it a moment after its handle goes.
    finally:
        logging.getLogger("ray").removeHandler(caplog.handler)
    assert 'File "' not in caplog.text
