"""Set-ups that real teams have, on Adult and on hospital stays: the records, and the models that they are fitted to."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from tests.benchmarks.check_models import adult

MEMBERS, TESTED, STRANGERS = 5000, 3000, 5000
ROWS_EACH = 5
LEARNERS = {
    "forest": RandomForestClassifier(40, min_samples_leaf=5),
    "shallow forest": RandomForestClassifier(40, max_depth=4, min_samples_leaf=50),
    "boosting": LGBMClassifier(n_estimators=60, num_leaves=16, verbose=-1),
    "shallow boosting": LGBMClassifier(n_estimators=30, num_leaves=4, min_child_samples=100, verbose=-1),
    "linear": LogisticRegression(C=0.02),
}
# Near enough to be taken for the model's own, and each leaks less.
TAMER = {
    "forest": {"min_samples_leaf": 10},
    "shallow forest": {"max_depth": 3},
    "boosting": {"n_estimators": 40},
    "shallow boosting": {"n_estimators": 20},
    "linear": {"C": 0.01},
}
WRONG_RECIPES = {
    "a tamer recipe": lambda learner: clone(LEARNERS[learner]).set_params(**TAMER[learner]),
    "another family's recipe": lambda learner: LEARNERS["boosting" if learner == "linear" else "linear"],
}


@cache
def records(data, dataset):
    """Numeric features, a `label`, a `person` and a `time`."""
    if dataset == "adult":
        table = pd.concat([adult(data, "train"), adult(data, "test")], ignore_index=True)
        label, person = table.pop("income") == ">50K", np.arange(len(table))
        time = 0
    else:
        table = pd.read_csv(Path(data, "hospital/stays.csv.gz"), keep_default_na=False)
        label, person, time = table.pop("readmitted") == "<30", table.pop("patient_nbr"), table.pop("encounter_id")
    numbers, flags = table.select_dtypes("number"), pd.get_dummies(table.select_dtypes(exclude="number"), dtype=float)
    features = pd.concat([(numbers - numbers.mean()) / numbers.std(), flags.loc[:, flags.mean() > 0.03]], axis=1)
    features.columns = [f"x{place}" for place in range(features.shape[1])]
    return features.assign(label=label.astype(int), person=person, time=time)


@dataclass(frozen=True)
class Audit:
    train: pd.DataFrame
    test: pd.DataFrame | None
    options: dict = field(default_factory=dict)
    unused: tuple = ()
    """Columns that are in the files, though neither the model nor the options use them."""
    recipe: Callable | None = None
    """From the learner's name."""
    needs_stand_ins: bool = False


@dataclass(frozen=True)
class SetUp:
    """`truly` is the audit with nothing wrong, on non-members of its own. The others are what a user might run."""

    truly: Audit
    right: dict
    wrong: dict = field(default_factory=dict)

    def fitted(self, learner, seed):
        train, model = self.truly.train, clone(LEARNERS[learner]).set_params(random_state=seed)
        return model.fit(train.filter(regex=r"^x\d"), train.label, sample_weight=train.get("weight"))


def _split(rows):
    """The members, the user's test file, and other non-members that only the true leak is measured on."""
    return rows[:MEMBERS], rows[MEMBERS : MEMBERS + TESTED], rows[MEMBERS + TESTED :][:STRANGERS]


def _with_several_rows(dataset, table, rows, rng):
    """In the order of the people, who are shuffled."""
    if dataset == "adult":  # Each is seen several times, with slightly different numbers.
        people = rows.loc[rows.index[: len(rows) // ROWS_EACH].repeat(ROWS_EACH)].reset_index(drop=True)
        people[["x0", "x1", "x5"]] += 0.1 * rng.normal(size=(len(people), 3))
        return people
    people = table[table.groupby("person").person.transform("size") >= 3]  # Patients who really came back.
    return people.set_index("person").loc[rng.permutation(people.person.unique())].reset_index()


def _with_stand_ins(train, test=None, **options):
    return Audit(train, test, options, needs_stand_ins=True)


def _with_any_recipe(truly, audit):
    wrong = {way: replace(audit, recipe=recipe) for way, recipe in WRONG_RECIPES.items()}
    return SetUp(truly, {"its own recipe": audit}, wrong)


def _by_time(table, draw):
    """Patients of the first third of the stays are members or strangers. The test stays are from the last third."""
    rng, rank = np.random.default_rng(draw), table.time.rank(pct=True)
    early = table[rank < 1 / 3]
    early = early.set_index("person").loc[rng.permutation(early.person.unique())].reset_index()
    train, late = early[:MEMBERS], table[rank > 2 / 3].sample(TESTED, random_state=rng)
    truly = Audit(train, early[~early.person.isin(train.person)][:STRANGERS], {"person": "person"})
    return _with_any_recipe(truly, _with_stand_ins(train, late, person="person"))


def set_ups(data, dataset, draw):
    rng, table = np.random.default_rng([draw, len(dataset)]), records(data, dataset)
    rows = table.sample(frac=1, random_state=rng).drop_duplicates("person")
    train, test, strangers = _split(rows)
    sizes = {f"{size:,} test rows": Audit(train, test[:size]) for size in (100, 300, 1000, TESTED)}
    yield "clean", SetUp(Audit(train, strangers), sizes)
    # Adult has no test file, and the hospital's is from a later period.
    alone = {"undeclared, with no test file": _with_stand_ins(train)} if dataset == "adult" else {}
    if dataset == "adult":
        yield "no test file", _with_any_recipe(Audit(train, strangers), _with_stand_ins(train))
    else:
        yield "a later test file", _by_time(table, draw)
    seen = pd.concat([train, test[: TESTED // 3]])
    yield "refitted", SetUp(Audit(seen, strangers), {}, {"a third of the test file trained on": Audit(train, test)})
    part = train.sample(frac=0.4, random_state=rng)
    yield "40% of the file", SetUp(Audit(part, strangers), {}, {"all of the file given": Audit(train, test)} | alone)

    heavy, *others = _split(rows.assign(weight=rng.lognormal(0, 1.2, len(rows))))
    right, truly = (Audit(heavy, each, {"weight": "weight"}) for each in others)
    yield "weights", SetUp(truly, {"with --weight": right}, {"no --weight": Audit(train, test)} | alone)

    share = rows.label.mean()
    rare, *others = _split(rows[(rows.label == 0) | (rng.random(len(rows)) < 0.02 / 0.98 * (1 - share) / share)])
    yield "a class of 2%", SetUp(Audit(rare, others[1]), {"3,000 test rows": Audit(rare, others[0])})

    people, by_person = _with_several_rows(dataset, table, rows, rng), {"person": "person"}
    dealt = people[: MEMBERS + TESTED].sample(frac=1, random_state=rng)
    others = people[~people.person.isin(dealt.person)]
    train, test = dealt[:MEMBERS], dealt[MEMBERS:]
    truly, right = (Audit(train, each, by_person) for each in (others[TESTED:][:STRANGERS], others[:TESTED]))
    yield (
        "people",
        SetUp(
            truly,
            {"held out whole, with --person": right},
            {
                "dealt by row": Audit(train, test),
                "dealt by row, with their ids": Audit(train, test, unused=("person",)),
            },
        ),
    )
