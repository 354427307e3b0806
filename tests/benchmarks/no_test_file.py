"""A default forest and a logistic regression at a ceiling of 10%, with no test file and with one from a later period.

    python -m tests.benchmarks.no_test_file DATA KEPT [answers|file]

DATA holds adult/ and hospital/. KEPT is a folder for the store. The last argument is what is released.
"""

import logging
import sys

from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import shadowgraph
from shadowgraph.cluster import session
from tests.benchmarks.check_models import adult
from tests.benchmarks.practice_models import records

EARLY, LATE = 20_000, 10_000


def audits(data):
    """Each has a title, the training and test records, and further options."""
    people, members = records(data, "adult").drop(columns=["person", "time"]), len(adult(data, "train"))
    yield "Adult, its test file", people[:members], people[members:], {}
    yield "Adult, no test file", people[:members], None, {}
    stays = records(data, "hospital").sort_values("time").drop(columns="time")
    yield "Early stays, tested on late ones", stays[:EARLY], stays[-LATE:], {"person": "person"}


def main():
    data, kept, release = [*sys.argv[1:], "answers"][:3]
    logging.getLogger("shadowgraph").setLevel(logging.ERROR)
    usual = {"max_tpr": 0.1, "release": release, "what_if": False, "store": kept}
    with session.connect():
        for title, train, test, options in audits(data):
            for model in (RandomForestClassifier(random_state=0), LogisticRegression(max_iter=1000)):
                model.fit(train.filter(regex=r"^x\d"), train.label)
                run = shadowgraph.check(model, train, test, "label", **usual, **options).summary
                tpr = "{value:.1%} ({low:.1%} to {high:.1%})".format(**run["headline"]["tpr"])
                cause = run["stand_ins"]["cause"] if run["stand_ins"] else "true non-members"
                print(f"{title}, {type(model).__name__}: {tpr}, {run['shadows']} shadows, {cause}.", flush=True)
                print(f"  {run['gate']['outcome']}: {run['gate']['reason']}", flush=True)


if __name__ == "__main__":
    main()
