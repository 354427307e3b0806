"""What tree models' files give away.

    python tests/benchmarks/leaves.py DATA solves   # Each file's leaves alone, in CPU seconds. About a minute.
    python tests/benchmarks/leaves.py DATA checks   # Whole audits, and files of other records. About 6 minutes.
    python tests/benchmarks/leaves.py DATA scale    # 100,000 rows. About a minute.

Names after the part choose among its models. The solver was tuned on Adult's training file. These use its test file.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from check_models import adult
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.base import clone
from xgboost import XGBClassifier, XGBRegressor

import shadowgraph
from shadowgraph.cluster import session
from shadowgraph.metrics.roc import Roc
from shadowgraph.models.jobs import FileAttack
from shadowgraph.models.leaves.attack import attack_file
from shadowgraph.models.leaves.reading import Candidates
from shadowgraph.models.leaves.stripping import stripped

RECORDS, SHARE, FPR = 10_000, 0.8, 0.01
QUIET = {"verbose": -1, "n_jobs": 1}
MODELS = {
    "lightgbm-200": ("adult", LGBMClassifier(n_estimators=200, **QUIET)),
    "lightgbm": ("adult", LGBMClassifier(**QUIET)),
    "xgboost": ("adult", XGBClassifier(n_jobs=1)),
    "xgboost-depth-3": ("adult", XGBClassifier(max_depth=3, n_jobs=1)),
    "xgboost-depth-4-subsample": ("adult", XGBClassifier(max_depth=4, subsample=0.8, n_jobs=1)),
    "histogram": ("adult", ensemble.HistGradientBoostingClassifier()),
    "gradient": ("adult", ensemble.GradientBoostingClassifier()),
    "forest": ("adult", ensemble.RandomForestClassifier()),
    "forest-leaves-10": ("adult", ensemble.RandomForestClassifier(min_samples_leaf=10)),
    "forest-leaves-50": ("adult", ensemble.RandomForestClassifier(min_samples_leaf=50)),
    "forest-depth-4": ("adult", ensemble.RandomForestClassifier(max_depth=4)),
    "housing-lightgbm": ("housing", LGBMRegressor(**QUIET)),
    "housing-xgboost": ("housing", XGBRegressor(n_jobs=1)),
    "housing-forest-leaves-10": ("housing", ensemble.RandomForestRegressor(min_samples_leaf=10)),
    "hospital-lightgbm": ("hospital", LGBMClassifier(**QUIET)),
    "hospital-forest": ("hospital", ensemble.RandomForestClassifier()),
}


def rows(data, dataset):
    """Features and a label, in a random order. Adult's first rows are those of its test file."""
    if dataset == "adult":
        table = pd.concat([adult(data, name).sample(frac=1, random_state=2) for name in ("test", "train")])
        label = (table.pop("income") == ">50K").astype(int)
    elif dataset == "housing":
        table = pd.read_csv(Path(data, "housing/housing.csv.gz")).dropna().sample(frac=1, random_state=2)
        label = table.pop("median_house_value")
    else:
        table = pd.read_csv(Path(data, "hospital/stays.csv.gz")).sample(frac=1, random_state=2)
        label = table.readmitted.astype("category").cat.codes.astype(int)
        table = table.select_dtypes("number").iloc[:, 2:].join(table[["race", "gender", "age", "insulin"]])
    features = pd.get_dummies(table, dtype=float).astype(float)
    return features.set_axis([f"x{n}" for n in range(features.shape[1])], axis=1).assign(label=label.to_numpy())


def fitted(model, table):
    return clone(model).set_params(random_state=0).fit(table.drop(columns="label"), table.label)


def solve(name, model, table):
    members = np.arange(len(table)) < SHARE * len(table)
    model = fitted(model, table[members])
    listed = Candidates(table.drop(columns="label"), table.label.to_numpy(), np.ones(len(table)), SHARE)
    cells = []
    for file in (model, stripped(model)):
        started = time.process_time()
        found = attack_file(file, listed, FileAttack())
        tpr = Roc.of(found.log_ratios, members).tpr_splitting_ties(FPR)
        cells.append(f"{tpr:.1%} in {time.process_time() - started:.1f} s {' '.join(found.gaps)}")
    print(f"{name:28} whole {cells[0]:22} stripped {cells[1]}", flush=True)


def check(name, model, table, store):
    members = int(SHARE * RECORDS)
    train, test, others = table[:members], table[members:RECORDS], table[RECORDS : RECORDS + members]
    own, of_others = fitted(model, train), fitted(model, others)
    for case, file in {"own": own, "other records": of_others, "others, stripped": stripped(of_others)}.items():
        started = time.monotonic()
        result = shadowgraph.check(file, train, test, label="label", store=store, what_if=False)
        summary, flagged = result.summary, result.table["flagged"]
        tprs = {
            attack: f"{next(each for each in found['tpr_at_fpr'] if each['fpr'] == FPR)['tpr']['value']:.1%}"
            for attack, found in summary["attacks"].items()
            if attack in ("learned", "leaves", "file")
        }
        flags = "withheld" if summary["flags_withheld"] else f"{np.mean(flagged.to_numpy()):.1%}"
        print(
            f"{name}, {case}: {tprs}, default {summary['default_attack']}, flagged {flags}, "
            f"{summary['shadows_true_fpr']['value']:.1%} of the test rows over the threshold, by list "
            f"{[round(each['tpr']['value'], 3) for each in summary['leaves']['by_list']]}, "
            f"{time.monotonic() - started:.0f} s",
            flush=True,
        )


def main(data, part, *names):
    usual = {"solves": MODELS, "checks": ["lightgbm", "forest"], "scale": ["hospital-lightgbm"]}[part]
    tables = {dataset: rows(data, dataset) for dataset in {MODELS[name][0] for name in names or usual}}
    chosen = [(name, MODELS[name][1], tables[MODELS[name][0]]) for name in names or usual]
    if part != "checks":
        for name, model, table in chosen:
            solve(name, model, table[: RECORDS if part == "solves" else 10 * RECORDS])
        return
    with tempfile.TemporaryDirectory() as store, session.connect():
        for each in chosen:
            check(*each, store)


if __name__ == "__main__":
    main(*sys.argv[1:])
