"""The tests that every task passes."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import scipy.special

import shadowgraph
from shadowgraph.attacks.signals import Stat
from shadowgraph.data.examples import Examples
from shadowgraph.data.outputs import predictions
from shadowgraph.data.subject import Subject
from shadowgraph.inputs import Numbers
from shadowgraph.records import Predictions
from shadowgraph.tasks import TASKS, task_of_labels
from tests.support import TokenWorld, World

RECORDS = 1200


class Quantities(World):
    """Training pulls a record's prediction a third of the way to its label."""

    def __init__(self):
        super().__init__(RECORDS)
        self.labels, self._usual_error = 1000 * self.rng.normal(size=RECORDS), 500 * self.rng.normal(size=RECORDS)

    def model(self, members):
        error = self._usual_error * (1 - members / 3) + 60 * self.rng.normal(size=RECORDS)
        return Predictions(self.ids, self.labels, (self.labels + error)[:, None], "quantities")


class SeveralLabels(World):
    """Three correlated labels, the last of three classes. Training raises each true class a little."""

    def __init__(self):
        super().__init__(RECORDS)
        trait_NL = self.rng.normal(size=(RECORDS, 1)) + self.rng.normal(size=(RECORDS, 3))
        self.labels = (trait_NL > 0) + (trait_NL > 1) * np.array([0, 0, 1])
        self._is_true = self.labels[:, :, None] == np.arange(3)
        self._usual = 2 * self._is_true + 2 * self.rng.normal(size=(RECORDS, 3, 3))
        self._usual[:, :2, 2] = -np.inf

    def model(self, members):
        raised = 0.5 * members[:, None, None] * self._is_true + 0.3 * self.rng.normal(size=self._usual.shape)
        outputs_NC = scipy.special.softmax(self._usual + raised, axis=2).reshape(RECORDS, -1)
        return Predictions(self.ids, self.labels, outputs_NC, "probabilities")


class BareLosses(World):
    """Losses of either sign, as a density's are."""

    def __init__(self):
        super().__init__(RECORDS)
        self._usual = 3 * self.rng.normal(size=RECORDS)

    def model(self, members):
        losses = self._usual - 0.6 * members + 0.3 * self.rng.normal(size=RECORDS)
        return Predictions(self.ids, np.zeros(RECORDS), losses[:, None], "quantities")


WORLDS = {
    "classification": lambda: World(RECORDS, leak=1.5),
    "regression": Quantities,
    "language": lambda: TokenWorld(RECORDS),
    "multilabel": SeveralLabels,
    "losses": BareLosses,
}
WITH_LABELS = [name for name, task in TASKS.items() if task.labels.column_count != 0]


def subject_of(name, model, members=None):
    table = TASKS[name].read(TASKS[name].to_table(model, members), "the table", None)
    return Subject(table.predictions, table.class_names, table.predictions.ids, table.membership)


@pytest.mark.parametrize("name", TASKS)
def test_a_table_reads_back_and_gives_finite_signals_on_any_worker(name):
    world = WORLDS[name]()
    members = world.half()
    model = world.model(members)
    subject = subject_of(name, model, members)
    np.testing.assert_array_equal(subject.predictions.outputs_NC, model.outputs_NC)
    np.testing.assert_array_equal(subject.truth.member, members)
    task = TASKS[name].of(subject)
    for each in pickle.loads(pickle.dumps([task, *task.what_ifs()])):
        signals = each.signals(subject.predictions)
        assert np.isfinite(signals.stats_NS).all()
        assert ((signals[Stat.LIKELIHOOD] >= 0) & (signals[Stat.LIKELIHOOD] <= 1)).all()
        assert signals[Stat.CONFIDENCE][members].mean() > signals[Stat.CONFIDENCE][~members].mean()


@pytest.mark.parametrize("name", TASKS)
def test_it_describes_its_model_and_its_records(name):
    world = WORLDS[name]()
    members = world.half()
    subject = subject_of(name, world.model(members), members)
    task, model = TASKS[name].of(subject), subject.predictions
    assert (task.name, task.labels.task) == (name, name)
    assert task.has_learned(model, members)
    assert task.quality(model) == pytest.approx(task.signals(model)[Stat.QUALITY].mean())
    assert task.fit_in_words(task.signals(model)[Stat.CONFIDENCE][0])
    assert bool(task.label_columns(subject)) == bool(task.label_in_words(subject, 0)) == (name in WITH_LABELS)
    assert all(len(each) == RECORDS for each in task.label_columns(subject).values())
    assert all(place < len(subject.class_names) and len(each) for place, each in task.classes(model.labels).items())


@pytest.mark.parametrize("name", WITH_LABELS)
def test_every_label_of_a_canary_is_wrong(name):
    world = WORLDS[name]()
    subject, rows = subject_of(name, world.model(world.half())), np.arange(100)
    examples = Examples(world.ids, Numbers(np.zeros((RECORDS, 1))), subject.predictions.labels, subject.class_names)
    assert task_of_labels(examples) is TASKS[name]
    assert (TASKS[name].mislabelled(examples, rows, world.rng) != examples.labels[rows]).all()


@pytest.mark.parametrize("name", WITH_LABELS)
def test_outputs_of_other_records_and_missing_outputs_are_refused(name):
    world = WORLDS[name]()
    model = world.model(world.half())
    with pytest.raises(shadowgraph.InputError, match="would miss"):
        TASKS[name].of(subject_of(name, replace(model, outputs_NC=model.outputs_NC[::-1])))
    model.outputs_NC[4] = np.nan
    with pytest.raises(shadowgraph.InputError, match="row 5"):
        subject_of(name, model)


@pytest.mark.parametrize("name", TASKS)
def test_shadows_strengthen_the_attack_and_calibrate_its_flags(name):
    world = WORLDS[name]()
    members, shadows = world.half(), [TASKS[name].to_table(*each) for each in world.shadows(6)]
    target = TASKS[name].to_table(world.model(members), members)
    summary = shadowgraph.score(target, shadows, task=name, fpr=0.05, what_if=False, max_auc=0.6).summary
    assert summary["headline"]["auc"]["value"] > summary["attacks"]["loss"]["auc"]["value"] + 0.1
    assert 0.02 < summary["flags_true_fpr"]["value"] < 0.09
    assert (summary["resemblance"]["resembles"], summary["gate"]["outcome"]) == (True, "crossed")


def test_quantities_in_another_unit_or_under_the_wrong_task_get_advice():
    world = Quantities()
    model = world.model(world.half())
    with pytest.raises(shadowgraph.InputError, match="in one unit"):
        shadowgraph.score(predictions.to_table(replace(model, outputs_NC=100 * model.outputs_NC)), task="regression")
    with pytest.raises(shadowgraph.InputError, match="regression"):
        shadowgraph.score(predictions.to_table(model))
