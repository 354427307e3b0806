"""How often a rise is seen, when each month's model has new records: python -m tests.benchmarks.monthly DATA"""

import itertools
import sys

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

import shadowgraph
from shadowgraph.shadows import splits
from shadowgraph.verdict.change import compare
from shadowgraph.verdict.summary import RunSummary
from tests.benchmarks.attributes import adult, hospital

MONTHS, RECORDS, SHADOWS = 10, 3200, 8
USUAL, OTHERS = 10, (5, 2)  # The fewest records in a leaf.


def months(data):
    """Adult's are random draws. The hospital's follow each other in time, over the whole file, and so drift."""
    people, label = adult(data)
    yield "Adult", np.array_split(people.sample(frac=1, random_state=0).index, MONTHS), people, label
    stays, label = hospital(data)
    stays = stays.drop_duplicates("patient_nbr").drop(columns=["patient_nbr", "diag_1"])
    yield "hospital", np.array_split(stays.index, MONTHS), stays, label


def audit(month, inputs, labels, leaf, rng):
    def table(members):
        forest = RandomForestClassifier(30, min_samples_leaf=leaf, random_state=int(rng.integers(2**31)))
        outputs = forest.fit(inputs[members], labels[members]).predict_proba(inputs)
        return {"label": labels, "prediction": outputs, "member": members}

    shadows = [table(splits.shadow_members(np.arange(len(labels)), 0, shadow)) for shadow in range(SHADOWS)]
    summary = shadowgraph.score(table(rng.random(len(labels)) < 0.5), shadows, what_if=False, summary_only=True).summary
    return RunSummary.from_dict(summary | {"reproduce": {"dataset_digest": month}})


def main(data):
    rng = np.random.default_rng(0)
    for name, periods, table, label in months(data):
        inputs, labels = (
            pd.get_dummies(table.drop(columns=label)),
            pd.Series(pd.factorize(table[label])[0], table.index),
        )
        runs = {
            leaf: [
                audit(month, inputs.loc[rows[:RECORDS]].to_numpy(float), labels[rows[:RECORDS]].to_numpy(), leaf, rng)
                for month, rows in list(enumerate(periods))[:: 1 if leaf == USUAL else 3]
            ]
            for leaf in (USUAL, *OTHERS)
        }
        for leaf, later in runs.items():
            pairs = [(a, b) for a, b in itertools.product(runs[USUAL], later) if a.reproduce != b.reproduce]
            changes = [compare(*pair) for pair in pairs]
            assert all(each.differences for each in changes)
            rises = sum(each.outcome == "rose" for each in changes)
            tpr = np.mean([run.leading.at(run.fpr).figure.value for run in later])
            auc = np.mean([run.leading.auc.value for run in later])
            print(f"{name}, leaves of {USUAL} then {leaf}: {rises} of {len(pairs)} rose. TPR {tpr:.1%}, AUC {auc:.3f}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
