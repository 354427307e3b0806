import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from shadowgraph.data.examples import Examples
from shadowgraph.data.membership.traits import Traits
from shadowgraph.files import inspect_file
from shadowgraph.inputs.frame import Frame
from shadowgraph.inputs.numbers import NumbersWithGaps
from shadowgraph.inputs.texts import Texts
from shadowgraph.models.trained.model import Contents

QUANTITIES, CATEGORIES = ["age", "income", "debt", "height", "visits"], ["country", "job"]


def customers(count, seed=0):
    """A table, a class and a quantity. The countries have a long tail, so that some occur once."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 90, count),
            "income": rng.lognormal(10, 0.5, count).round(2),
            "debt": rng.gamma(2, 3, count),
            "height": rng.normal(170, 9, count).round(1),
            "visits": rng.poisson(3, count),
            "country": [f"land {each}" for each in rng.zipf(1.6, count) % 60],
            "job": rng.choice(["cook", "nurse", "clerk"], count),
        }
    )
    amount = frame.age / 30 + frame.debt / 4 + (frame.job == "cook") + rng.gamma(3, 0.5, count)
    return frame, (amount > amount.median()).to_numpy().astype(int), amount.to_numpy()


def encoded(learner, categories=CATEGORIES, scaler=None, sparse=False):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=sparse)
    steps = make_column_transformer((scaler or StandardScaler(), QUANTITIES), (encoder, categories), sparse_threshold=1)
    return make_pipeline(steps, learner)


def examples_of(records, labels, people=None):
    if isinstance(records, pd.DataFrame):
        inputs = Frame(records)
    else:
        inputs = Texts.of(records) if isinstance(records, list) else NumbersWithGaps(records)
    classes = [str(each) for each in np.unique(labels)] if labels.dtype.kind == "i" else []
    traits = Traits(None if people is None else np.array(people, dtype=object))
    return Examples([f"row/{row}" for row in range(len(labels))], inputs, labels, classes, traits=traits)


def inspected(model, records, labels, members, people=None, shuffled=False):
    """The first `members` records are the members. `shuffled` gives the audit another order than the fit had."""
    contents = model if isinstance(model, Contents) else Contents(model)
    order = np.random.default_rng(1).permutation(len(labels)) if shuffled else np.arange(len(labels))
    return inspect_file(contents, examples_of(records, labels, people).take(order), order < members)
