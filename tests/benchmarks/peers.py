"""`check` beside SACRO-ML's LiRA and ART's black-box attack, on one random forest of Adult.

    python -m tests.benchmarks.peers DATA PYTHON

PYTHON is the interpreter of an environment with sacroml, adversarial-robustness-toolbox, torch and this
scikit-learn. Both peers need numbers, so all three get the encoded rows.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from shadowgraph.metrics.roc import Roc
from tests.benchmarks import costs
from tests.benchmarks.check_models import fitted, split
from tests.support import read_summary


def check(forest, train, test, options):
    """Of its answers, as the peers' attacks are. Returns the seconds of the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        joblib.dump(forest, f"{folder}/model.joblib")
        train.to_csv(f"{folder}/train.csv", index=False)
        test.to_csv(f"{folder}/test.csv", index=False)
        command = "check model.joblib --trust-pickle --train train.csv --test test.csv --label income --out out"
        cost = costs.of_shadowgraph(*f"{command} --release answers {options}".split(), cwd=folder)
        summary = read_summary(f"{folder}/out")
    auc, tpr = (summary["headline"][figure]["value"] for figure in ("auc", "tpr"))
    print(f"check {options}: {summary['shadows']} shadows, {cost}, AUC {auc:.3f}, TPR {tpr:.1%}", flush=True)
    return cost.seconds


def main():
    parts = split(sys.argv[1], "adult", 0)
    encoder, forest = fitted("adult", "forest", parts[0], 0)
    sides = [(encoder.transform(part), (part.income == ">50K").to_numpy(int)) for part in parts]
    forest.set_params(n_jobs=None).fit(*sides[0])
    tables = [pd.DataFrame(rows).add_prefix("x").assign(income=labels) for rows, labels in sides]
    # Neither peer computes what-ifs.
    ours = {options: check(forest, *tables, options) for options in ("", "--shadows 15 --no-what-if")}

    with tempfile.TemporaryDirectory() as folder:
        joblib.dump((forest, *sides), f"{folder}/forest.joblib")
        command = [sys.argv[2], "-I", Path(__file__).with_name("peer_attacks.py"), "results.json"]
        subprocess.run(command, cwd=folder, check=True)
        results = json.loads(Path(folder, "results.json").read_text())
        for name, (seconds, members, others) in results.items():
            roc = Roc.of(np.nan_to_num(np.r_[members, others]), np.arange(len(members) + len(others)) < len(members))
            print(f"{name}: {seconds:.0f} s, AUC {roc.auc().value:.3f}, TPR {roc.at(0.01).figure.value:.1%}")
    for options, seconds in ours.items():
        print(f"check {options} is {results['SACRO-ML LiRA, offline'][0] / seconds:.1f} times as fast as SACRO-ML")


if __name__ == "__main__":
    main()
