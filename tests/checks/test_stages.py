"""A target that is attacked in stages, as a sweep's candidates are."""

from unittest.mock import Mock

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from shadowgraph import files
from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.examining import Examination
from shadowgraph.audits.preparation import InMemory
from shadowgraph.cluster.sweep_workers import SweepWorkers
from shadowgraph.models.leaves import attack
from shadowgraph.targets.model_target import ModelSettings


def test_the_file_is_searched_and_attacked_once_and_every_stage_has_what_was_found(store, no_ray, monkeypatch):
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(400, 4)), rng.integers(0, 2, 400)
    sections = {
        "reference": {"dataset": "train", "non_members": "test"},
        "target": ModelSettings.in_memory(DecisionTreeClassifier(random_state=0).fit(rows[:200], labels[:200])),
        "shadows": {"count": 8},
        "score": {"what_if": False},
    }
    config, given = (
        AuditConfig.model_validate(sections),
        InMemory((rows[:200], labels[:200]), (rows[200:], labels[200:])),
    )
    monkeypatch.setattr(files, "inspect_file", searched := Mock(side_effect=files.inspect_file))
    monkeypatch.setattr(attack, "attack_file", attacked := Mock(side_effect=attack.attack_file))
    with SweepWorkers() as workers:
        examination = Examination(config, store, given, workers)
        stages = [examination.attacked(rounds).scored.findings for rounds in (1, None)]
    assert (searched.call_count, attacked.call_count) == (1, 1)
    assert [each.shadows for each in stages] == [4, 8]
    assert all(each.file.has_trees and each.attacks["leaves"].auc.value > 0.8 for each in stages)
