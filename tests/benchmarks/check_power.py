"""What `check` finds with no option: on Adult over 10 seeds, on housing, and on an ONNX forest with no recipe.

    python -m tests.benchmarks.check_power DATA

DATA holds adult/ and housing/. Only the what-ifs, which change no figure here, are left out.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import skl2onnx

import shadowgraph
from shadowgraph.cluster import session
from tests.benchmarks.check_models import LABELS, LEARNERS, fitted, split

SEEDS = {"adult": 10, "housing": 2}


def audit(title, model, train, test, label):
    summary = shadowgraph.check(model, train, test, label, what_if=False, release="answers").summary
    found = summary["attacks"][summary["default_attack"]]
    auc, tpr = found["auc"]["value"], found["tpr_at_fpr"][1]["attainable"]
    print(
        f"  {title}: AUC {auc:.3f}, TPR {tpr['value']:.1%} ({tpr['low']:.1%} to {tpr['high']:.1%}), false flags "
        f"{summary['flags_true_fpr']['value']:.2%}, {summary['shadows']} shadows ({summary['shadow_recipe']}), "
        f"{summary['default_attack']}, fault: {summary['resemblance']['fault']}",
        flush=True,
    )
    return auc, tpr["value"], summary["flags_true_fpr"]["value"]


def onnx_forest(data):
    train, test = split(data, "adult", 0)
    encoder, forest = fitted("adult", "forest", train, 0)
    pairs = [(encoder.transform(part).astype(np.float32), part.income) for part in (train, test)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "forest.onnx")
        path.write_bytes(skl2onnx.to_onnx(forest, pairs[0][0][:1]).SerializeToString())
        own, blind = (audit(name, model, *pairs, None)[1] for name, model in (("clones", forest), ("ONNX", path)))
    print(f"The ONNX forest with no recipe: {blind / own:.0%} of the TPR that its clones give")


def main():
    with session.connect():
        onnx_forest(sys.argv[1])
        for dataset, learner in reversed(LEARNERS):
            rows = []
            for seed in range(SEEDS[dataset]):
                train, test = split(sys.argv[1], dataset, seed)
                rows.append(audit(f"seed {seed}", fitted(dataset, learner, train, seed), train, test, LABELS[dataset]))
            auc, tpr, flags = np.mean(rows, axis=0)
            print(f"{dataset}, {learner}: AUC {auc:.3f}, TPR {tpr:.1%} at 1% FPR, false flags {flags:.2%}", flush=True)


if __name__ == "__main__":
    main()
