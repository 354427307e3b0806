"""Runs SACRO-ML's and ART's attacks on a saved forest. `peers` starts it with the Python that has those installed."""

import json
import sys
import time
from pathlib import Path

import joblib
import numpy as np
from art.attacks.inference.membership_inference import MembershipInferenceBlackBox
from art.estimators.classification import SklearnClassifier
from sacroml.attacks.likelihood_attack import LIRAAttack
from sacroml.attacks.target import Target


class Lira(LIRAAttack):
    """Keeps its scores. Its own option for that adds a test for each record, which would count against its time."""

    def _save_attack_metrics(self, scores, *more):
        self.scores = np.array(scores, dtype=float)[:, 1]
        super()._save_attack_metrics(scores, *more)


forest, (train, train_labels), (test, test_labels) = joblib.load("forest.joblib")
results = {}

# The first trains the 100 shadows, and the others reuse them.
for mode, fixed in (("offline", False), ("online-carlini", False), ("online-carlini", True)):
    started = time.perf_counter()
    attack = Lira("sacro", write_report=False, mode=mode, fix_variance=fixed)
    attack.attack(Target(model=forest, X_train=train, y_train=train_labels, X_test=test, y_test=test_labels))
    scores = attack.scores
    name = f"SACRO-ML LiRA, {mode}{', one variance' * fixed}"
    results[name] = time.perf_counter() - started, scores[: len(train)].tolist(), scores[len(train) :].tolist()

# ART's attack learns from the true membership of half of the records, which no real attacker has.
for learner in ("rf", "gb", "nn"):
    started, half, other = time.perf_counter(), len(train) // 2, len(test) // 2
    attack = MembershipInferenceBlackBox(SklearnClassifier(forest), "prediction", learner, nn_model_epochs=20)
    known = train[:half], train_labels[:half], test[:other], test_labels[:other]
    attack.fit(*known)
    rest = (train[half:], train_labels[half:]), (test[other:], test_labels[other:])
    scores = [attack.infer(*side, probabilities=True)[:, -1].tolist() for side in rest]
    results[f"ART black box, {learner}"] = time.perf_counter() - started, *scores

Path(sys.argv[1]).write_text(json.dumps(results))
