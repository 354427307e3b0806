"""Set-ups that real teams have, on Adult and on hospital stays: the records, and the models that they are fitted to."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from tests.benchmarks.check_models import adult

MEMBERS, TESTED, STRANGERS = 5000, 3000, 7500
ROWS_EACH = 5
LEARNERS = {
    "forest": RandomForestClassifier(40, min_samples_leaf=5),
    "shallow forest": RandomForestClassifier(40, max_depth=4, min_samples_leaf=50),
    "boosting": LGBMClassifier(n_estimators=60, num_leaves=16, verbose=-1),
    "shallow boosting": LGBMClassifier(n_estimators=30, num_leaves=4, min_child_samples=100, verbose=-1),
    "linear": LogisticRegression(C=0.02),
}


@cache
def records(data, dataset):
    """Numeric features, a `label` and a `person`."""
    if dataset == "adult":
        table = pd.concat([adult(data, "train"), adult(data, "test")], ignore_index=True)
        label, person = table.pop("income") == ">50K", np.arange(len(table))
    else:
        table = pd.read_csv(Path(data, "hospital/stays.csv.gz"), keep_default_na=False).drop(columns="encounter_id")
        label, person = table.pop("readmitted") == "<30", table.pop("patient_nbr")
    numbers, flags = table.select_dtypes("number"), pd.get_dummies(table.select_dtypes(exclude="number"), dtype=float)
    features = pd.concat([(numbers - numbers.mean()) / numbers.std(), flags.loc[:, flags.mean() > 0.03]], axis=1)
    features.columns = [f"x{place}" for place in range(features.shape[1])]
    return features.assign(label=label.astype(int), person=person)


@dataclass(frozen=True)
class Audit:
    train: pd.DataFrame
    test: pd.DataFrame
    options: dict = field(default_factory=dict)


@dataclass(frozen=True)
class SetUp:
    """`truly` is the audit with nothing wrong and many non-members. The others are what a user might run."""

    truly: Audit
    right: dict
    wrong: dict = field(default_factory=dict)

    def fitted(self, learner, seed):
        train, model = self.truly.train, clone(LEARNERS[learner]).set_params(random_state=seed)
        return model.fit(train.filter(regex=r"^x\d"), train.label, sample_weight=train.get("weight"))


def set_ups(data, dataset, draw):
    rng, table = np.random.default_rng([draw, len(dataset)]), records(data, dataset)
    rows = table.sample(frac=1, random_state=rng).drop_duplicates("person")

    def split(rows):
        return rows[:MEMBERS], rows[MEMBERS : MEMBERS + STRANGERS]

    train, strangers = split(rows)
    test = strangers[:TESTED]
    yield (
        "clean",
        SetUp(
            Audit(train, strangers),
            {f"{size:,} test rows": Audit(train, strangers[:size]) for size in (300, 1000, TESTED)},
        ),
    )
    seen = pd.concat([train, test[: TESTED // 3]])
    yield (
        "refitted",
        SetUp(Audit(seen, strangers[TESTED // 3 :]), {}, {"a third of the test file trained on": Audit(train, test)}),
    )
    part = train.sample(frac=0.4, random_state=rng)
    yield "40% of the file", SetUp(Audit(part, strangers), {}, {"all of the file given": Audit(train, test)})

    weighted = rows.assign(weight=rng.lognormal(0, 1.2, len(rows)))
    heavy, others = split(weighted)
    given = {"weight": "weight"}
    yield (
        "weights",
        SetUp(
            Audit(heavy, others, given),
            {"with --weight": Audit(heavy, others[:TESTED], given)},
            {"no --weight": Audit(train, test)},
        ),
    )

    share = rows.label.mean()
    rare, others = split(rows[(rows.label == 0) | (rng.random(len(rows)) < 0.02 / 0.98 * (1 - share) / share)])
    yield "a class of 2%", SetUp(Audit(rare, others), {"3,000 test rows": Audit(rare, others[:TESTED])})

    by_person = {"person": "person"}
    if dataset == "adult":  # Each is seen several times, with slightly different numbers.
        people = rows[: (MEMBERS + STRANGERS) // ROWS_EACH]
        people = people.loc[people.index.repeat(ROWS_EACH)].reset_index(drop=True)
        people[["x0", "x1", "x5"]] += 0.1 * rng.normal(size=(len(people), 3))
    else:  # Patients who really came back.
        people = table[table.groupby("person").person.transform("size") >= 3]
        people = people.set_index("person").loc[rng.permutation(people.person.unique())].reset_index()
    whole = people[people.person.isin(people.person[:MEMBERS])]
    others = people[len(whole) :][:STRANGERS]
    yield "people", SetUp(Audit(whole, others, by_person), {"with --person": Audit(whole, others[:TESTED], by_person)})
    dealt = people[: MEMBERS + TESTED].sample(frac=1, random_state=rng)
    others = people[~people.person.isin(dealt.person)][:STRANGERS]
    train, test = dealt[:MEMBERS], dealt[MEMBERS:]
    yield "people, dealt by row", SetUp(Audit(train, others, by_person), {}, {"no --person": Audit(train, test)})
