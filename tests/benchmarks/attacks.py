"""The default attack beside the best other, and its flags, on small networks whose recipe may differ from the shadows'.

    python -m tests.benchmarks.attacks DATASET

DATASET needs 30,000 images. They are shrunk to 16x16; 20,000 are the candidates, and the rest train a
target that has seen none of them.
"""

import math
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import nn

import shadowgraph
from shadowgraph import images
from shadowgraph.attacks.calibration import threshold_for
from shadowgraph.data.references.pipeline import read_dataset
from shadowgraph.metrics.roc import Roc
from shadowgraph.models.engine import hardware
from shadowgraph.models.engine.engine import Engine
from shadowgraph.models.engine.learner import Job
from shadowgraph.models.recipe import Recipe
from shadowgraph.shadows import splits

CANDIDATES, RECORDS = 20_000, 30_000


def network(shape, classes, width=192):
    hidden = nn.Linear(math.prod(shape), width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    return nn.Sequential(
        nn.Flatten(), nn.BatchNorm1d(math.prod(shape), affine=False), *hidden, nn.Linear(width, classes)
    )


SHADOW = Recipe(network, batch_size=64, epochs=20)
TARGETS = {
    "the same recipe": SHADOW,
    "half the epochs": replace(SHADOW, epochs=10),
    "twice the epochs": replace(SHADOW, epochs=40),
    "twice the width": replace(SHADOW, build=partial(network, width=384)),
    "weight decay 0.001": replace(SHADOW, optimizer=partial(torch.optim.Adam, weight_decay=0.001)),
}


def with_half_aside(non_members):
    """The mean and the spread over many halves, as the rate from any one is mostly chance."""
    halves = np.random.default_rng(0).random((50, len(non_members))) < 0.5
    rates = [(non_members[~aside] > threshold_for(non_members[aside], 0.01)).mean() for aside in halves]
    return f"{np.mean(rates):.2%} ± {np.std(rates):.2%}"


def attack(labels, target, shadows):
    """`target` and each shadow are (logits, members). Only the fixed flags use any of the target's non-members."""

    def table(logits, members=None):
        return {"label": labels, "logits": logits} | ({} if members is None else {"member": members})

    run, members = shadowgraph.score(table(target[0]), [table(*each) for each in shadows], what_if=False), target[1]
    scores, summary = run.table.to_pandas().astype({"id": int}).sort_values("id"), run.summary
    flags = "withheld" if summary["flags_withheld"] else f"{scores.flagged[~members].mean():.2%}"
    flags += f" | {with_half_aside(scores.score.to_numpy()[~members])}"
    if not members.any():
        return f"{summary['estimated_member_share']['value']:.0%} look like members | | {flags}"
    curves = {name: Roc.of(scores[f"score_{name}"].to_numpy(), members) for name in summary["attacks_run"]}
    own = curves.pop(summary["default_attack"])
    best = max(roc.tpr_splitting_ties(0.01) for roc in curves.values())
    return f"{own.auc().value:.3f}, {own.tpr_splitting_ties(0.01):.1%} | {best:.1%} | {flags}"


def main():
    hardware.dedicate_process(1)
    examples = read_dataset(sys.argv[1]).examples
    channels = len(images.decode(examples.inputs[0]).getbands())
    pixels, labels = images.decode_all(examples.inputs.files[:RECORDS], (16, 16, channels)), examples.labels[:RECORDS]
    groups = np.arange(CANDIDATES)

    def train(recipe, members, seed):
        engine = Engine(recipe, pixels, labels, len(examples.class_names))
        padded = np.pad(members, (0, RECORDS - CANDIDATES), constant_values=not members.any())
        return next(engine.train([Job("model", padded, seed)])).outputs_NC[:CANDIDATES], members

    shadows = [train(SHADOW, splits.shadow_members(groups, 1, number), 10 + number) for number in range(4)]
    print(
        "Target | Shadows | The default's AUC and TPR at 1% FPR | The best other's TPR | Flags | With a set-aside half"
    )
    targets = {
        name: (recipe, splits.practice_members(groups, seed), seed)
        for seed, (name, recipe) in enumerate(TARGETS.items(), 200)
    }
    targets["trained on none of them"] = SHADOW, np.zeros(CANDIDATES, dtype=bool), 199
    for name, training in targets.items():
        target = train(*training)
        for count in (4, 2):
            print(f"{name} | {count} | {attack(labels[:CANDIDATES], target, shadows[:count])}", flush=True)


if __name__ == "__main__":
    main()
