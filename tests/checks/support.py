"""A made-up table of people, with every kind of column, and models of it."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

FEATURES, NUMBERS = ["Age", "hours", "job", "owner"], ["Age", "hours"]


def people(count=600, seed=0):
    """The first three quarters are for training."""
    rng = np.random.default_rng(seed)
    age, hours = rng.integers(18, 80, count), rng.normal(40, 9, count).round(3)
    job, owner = rng.choice(["cook", "clerk", "nurse"], count), rng.random(count) < 0.4
    pay = age / 15 + hours / 9 + 1.5 * (job == "nurse") + owner + rng.normal(size=count)
    frame = pd.DataFrame({"Age": age, "hours": np.where(np.arange(count) % 97 == 5, np.nan, hours), "job": job})
    frame = frame.assign(owner=owner, pay=(1000 * pay).round(2), band=np.where(pay > np.median(pay), "high", "low"))
    return frame[: 3 * count // 4], frame[3 * count // 4 :]


def pipeline(learner):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((SimpleImputer(), NUMBERS), (encoder, ["job", "owner"])), learner)


def write_files(train, test):
    train.to_csv("train.csv", index=False)
    test[test.columns[::-1]].to_csv("test.csv.gz", index=False)
    return "--train", "train.csv", "--test", "test.csv.gz"
