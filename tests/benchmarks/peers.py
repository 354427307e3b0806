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
from tests.benchmarks import check_cost
from tests.benchmarks.check_models import fitted, split


def main():
    parts = split(sys.argv[1], "adult", 0)
    encoder, forest = fitted("adult", "forest", parts[0], 0)
    sides = [(encoder.transform(part), (part.income == ">50K").to_numpy(int)) for part in parts]
    forest.set_params(n_jobs=None).fit(*sides[0])
    tables = [pd.DataFrame(rows).add_prefix("x").assign(income=labels) for rows, labels in sides]
    for options in ("", "--shadows 15 --no-what-if"):  # Neither peer computes what-ifs.
        summary, seconds, _, _ = check_cost.run(forest, *tables, "income", options)
        auc, tpr = (summary["headline"][figure]["value"] for figure in ("auc", "tpr"))
        print(
            f"check {options}: {summary['shadows']} shadows, {seconds:.1f} s, AUC {auc:.3f}, TPR {tpr:.1%}", flush=True
        )

    with tempfile.TemporaryDirectory() as folder:
        joblib.dump((forest, *sides), f"{folder}/forest.joblib")
        command = [sys.argv[2], "-I", Path(__file__).with_name("peer_attacks.py"), "results.json"]
        subprocess.run(command, cwd=folder, check=True)
        for name, (seconds, members, others) in json.loads(Path(folder, "results.json").read_text()).items():
            roc = Roc.of(np.nan_to_num(np.r_[members, others]), np.arange(len(members) + len(others)) < len(members))
            print(f"{name}: {seconds:.0f} s, AUC {roc.auc().value:.3f}, TPR {roc.at(0.01).figure.value:.1%}")


if __name__ == "__main__":
    main()
