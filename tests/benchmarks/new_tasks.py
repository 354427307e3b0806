"""What `check` finds in a forest of seven labels, and in a Gaussian mixture from its losses alone.

    python -m tests.benchmarks.new_tasks DATA [SEEDS]

DATA holds drugs/. Each seed draws the target's members anew. The figures are the default attack's, which is chosen on
held-out shadows.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.mixture import GaussianMixture

import shadowgraph
from shadowgraph.cluster import session

TRAITS = [f"trait {number}" for number in range(12)]
# Each label's place among the survey's columns.
PLACES = {
    "amphetamines": 14,
    "benzodiazepines": 16,
    "cannabis": 18,
    "cocaine": 20,
    "ecstasy": 22,
    "lsd": 26,
    "nicotine": 29,
}
LABELS = list(PLACES)
SHADOWS = 16


def survey(data):
    """A label says whether the substance was used in the last year."""
    answers = pd.read_csv(Path(data, "drugs/survey.csv.gz"), header=None)
    traits = answers.iloc[:, 1:13].set_axis(TRAITS, axis=1)
    return traits.assign(**{name: (answers[place] >= "CL3").astype(int) for name, place in PLACES.items()})


def fit_mixture(components, records, seed):
    return GaussianMixture(components, reg_covar=1e-3, random_state=seed).fit(records)


def mixture_losses(mixture, records):
    return -mixture.score_samples(records)


def forest(leaf, train, test, seed):
    model = RandomForestClassifier(min_samples_leaf=leaf, random_state=seed).fit(train[TRAITS], train[LABELS])
    return shadowgraph.check(model, train, test, label=LABELS, shadows=SHADOWS, what_if=False, release="answers")


def mixture(components, train, test, seed):
    recipe = shadowgraph.LossRecipe(partial(fit_mixture, components), mixture_losses)
    train, test = train[TRAITS], test[TRAITS]
    return shadowgraph.check(recipe.train(train, seed), train, test, recipe=recipe, shadows=SHADOWS)


def main(data, seeds=3):
    records = survey(data)
    audits = {f"a forest with leaves of {leaf}": partial(forest, leaf) for leaf in (1, 5)}
    audits |= {f"a mixture of {count}": partial(mixture, count) for count in (10, 20, 30)}
    for title, audit in audits.items():
        for seed in range(int(seeds)):
            members = np.random.default_rng(seed).permutation(len(records)) < len(records) // 2
            summary = audit(records[members], records[~members], seed).summary
            found, loss = (summary["attacks"][name] for name in (summary["default_attack"], "loss"))
            print(
                f"{title}, seed {seed}: AUC {found['auc']['value']:.3f} and TPR "
                f"{found['tpr_at_fpr'][1]['attainable']['value']:.1%} by {summary['default_attack']}, AUC "
                f"{loss['auc']['value']:.3f} by the loss alone. Verdict: {summary['verdict']['level']}.",
                flush=True,
            )


if __name__ == "__main__":
    with session.connect():
        main(*sys.argv[1:])
