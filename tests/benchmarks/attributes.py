"""Attribute inference on real tables: python -m tests.benchmarks.attributes DATA [CASE ...]"""

import sys
import time
from pathlib import Path

import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import shadowgraph

ADULT = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex capital_gain "
    "capital_loss hours_per_week native_country income"
)
STAYS = (
    "patient_nbr race gender age admission_type_id discharge_disposition_id time_in_hospital num_lab_procedures "
    "num_procedures num_medications number_inpatient number_diagnoses diag_1 insulin readmitted"
)


def adult(data):
    return pd.read_csv(Path(data, "adult", "train.csv.gz"), names=ADULT.split(), skipinitialspace=True), "income"


def housing(data):
    return pd.read_csv(next(Path(data, "housing").glob("*.csv*"))), "median_house_value"


def hospital(data):
    table = pd.read_csv(next(Path(data, "hospital").glob("*.csv*")), usecols=STAYS.split())
    return table.assign(readmitted=table.readmitted == "<30"), "readmitted"


def pipeline(learner):
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")
    text = OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=50)
    return make_pipeline(make_column_transformer(numbers, remainder=text), learner)


# The table, its number of records, the learner, and the options.
CASES = {
    "forest": (adult, 8000, RandomForestClassifier(random_state=0), {"sensitive": "occupation"}),
    "logistic": (adult, 8000, LogisticRegression(max_iter=500), {"sensitive": "occupation"}),
    "boosting": (adult, 8000, LGBMClassifier(n_estimators=200, verbose=-1), {"sensitive": ["occupation", "race"]}),
    "ridge": (housing, 4000, Ridge(), {"sensitive": "median_income"}),
    "regression": (housing, 4000, RandomForestRegressor(30, random_state=0), {"sensitive": "median_income"}),
    "patients": (
        hospital,
        4000,
        RandomForestClassifier(30, random_state=0),
        {"sensitive": ["race", "diag_1"], "person": "patient_nbr"},
    ),
}


def split(table, count, person, seed):
    """Three quarters of `count` people are members."""
    people = table[person] if person else table.index.to_series()
    drawn = people.drop_duplicates().sample(count, random_state=seed)
    return table[people.isin(drawn[: 3 * count // 4])], table[people.isin(drawn[3 * count // 4 :])]


def main(data, *cases, seed=1):
    for case in cases or CASES:
        read, count, learner, options = CASES[case]
        table, label = read(data)
        train, test = split(table, count, options.get("person"), seed)
        model = pipeline(learner).fit(train.drop(columns=[label, options.get("person", label)]), train[label])
        started = time.monotonic()
        fixed = {"shadows": 8, "what_if": False, "release": "answers", "max_attribute_gain": 0.05}
        summary = shadowgraph.check(model, train, test, label, **fixed, **options).summary
        print(
            f"{case}, in {time.monotonic() - started:.0f} s: {summary['gate']['outcome']}.", summary["gate"]["reason"]
        )
        for found in summary["attributes"]:
            print(f"  {found['column']}: {found['answers']} answers, {found['members_asked']:,} members")
            for name, each in found.items():
                if isinstance(each, dict):
                    print(f"    {name:20}{each['value']:7.1%} ({each['low']:.1%} to {each['high']:.1%})")


if __name__ == "__main__":
    main(*sys.argv[1:])
