"""The tables and models that the benchmarks of `check` audit."""

from pathlib import Path

import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

ADULT = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex capital_gain "
    "capital_loss hours_per_week native_country income"
)
LABELS = {"adult": "income", "housing": "median_house_value"}
SIZES = {"adult": (8000, 2000), "housing": (4500, 1500)}
LEARNERS = {
    ("adult", "forest"): RandomForestClassifier,
    ("adult", "LightGBM"): lambda **more: LGBMClassifier(n_estimators=200, verbose=-1, **more),
    ("housing", "forest"): RandomForestRegressor,
    ("housing", "LightGBM"): lambda **more: LGBMRegressor(n_estimators=200, verbose=-1, **more),
}


def adult(data, name):
    table = pd.read_csv(Path(data, "adult", f"{name}.csv.gz"), names=ADULT.split(), skipinitialspace=True, comment="|")
    return table.assign(income=table.income.str.rstrip("."))


def split(data, dataset, seed):
    table = adult(data, "train") if dataset == "adult" else pd.read_csv(Path(data, "housing/housing.csv.gz"))
    members, others = SIZES[dataset]
    rows = table.sample(members + others, random_state=seed)
    return rows[:members], rows[members:]


def fitted(dataset, learner, train, seed):
    numbers = SimpleImputer(), make_column_selector(dtype_include="number")
    encoder = make_column_transformer(numbers, remainder=OneHotEncoder(handle_unknown="ignore"), sparse_threshold=0)
    model = make_pipeline(encoder, LEARNERS[dataset, learner](random_state=seed, n_jobs=1))
    return model.fit(train.drop(columns=LABELS[dataset]), train[LABELS[dataset]])
