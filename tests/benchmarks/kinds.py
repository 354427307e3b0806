"""CatBoost, MLflow, Keras and a torch module on Adult, at a usual size and at ten times that.

For each: how far our predictions are from its library's, and whether its replicas bear its shadows out.

python -m tests.benchmarks.kinds DATA [KIND ...] [--sizes 3900 39000] [--release answers]
"""

import argparse
import tempfile
from contextlib import chdir

import numpy as np
import pandas as pd
import scipy.special

import shadowgraph
from shadowgraph.verdict.checks import unlike_replicas
from shadowgraph.verdict.summary import RunSummary
from tests.benchmarks.check_models import adult

SHADOWS = 10


def in_catboost(rows, labels):
    import catboost

    model = catboost.CatBoostClassifier(100, verbose=0, allow_writing_files=False, thread_count=1, random_seed=1)
    model.fit(rows, labels, cat_features=list(rows.select_dtypes("category"))).save_model("model.cbm")
    return "model.cbm", lambda asked: model.predict_proba(asked)[:, 1], {}


def in_a_registry(rows, labels):
    import lightgbm

    from tests.checks.mlflow_support import flavour

    model = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1, random_state=1).fit(rows, labels)

    def register():
        flavour("tracking").set_tracking_uri(f"sqlite:///{tempfile.mkdtemp(dir='.')}/mlflow.db")
        with flavour("tracking.fluent").start_run():
            flavour("lightgbm").log_model(
                model, name="model", registered_model_name="adult", pip_requirements=["numpy"]
            )
        return "models:/adult/1"

    return register, lambda asked: model.predict_proba(asked)[:, 1], {}


def in_keras(rows, labels):
    from tests.checks.networks import keras

    keras.utils.set_random_seed(1)
    hidden = [keras.layers.Dense(64, "relu") for _ in range(2)]
    model = keras.Sequential([keras.Input(rows.shape[1:]), *hidden, keras.layers.Dense(1, "sigmoid")])
    model.compile("adam", "binary_crossentropy")
    model.fit(rows.to_numpy(), labels, epochs=7, batch_size=128, verbose=0)
    model.save("model.keras")
    return "model.keras", lambda asked: model.predict(asked.to_numpy(), batch_size=4096, verbose=0)[:, 0], {}


def train(model, inputs, labels, epochs=7):
    import torch

    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(epochs):
        for batch in torch.randperm(len(labels)).split(128):
            optimizer.zero_grad()
            torch.nn.functional.nll_loss(model(inputs[batch]).log(), labels[batch]).backward()
            optimizer.step()


def in_torch(rows, labels):
    import torch
    from torch import nn

    torch.manual_seed(1)
    hidden = nn.Linear(rows.shape[1], 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()
    model = nn.Sequential(*hidden, nn.Linear(64, 2), nn.Softmax(1))
    train(model, torch.tensor(rows.to_numpy()), torch.tensor(labels))
    return model, lambda asked: model(torch.tensor(asked.to_numpy()))[:, 1].detach().numpy(), {"recipe": train}


def as_categories(table):
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))


def as_numbers(table):
    numbers = table.select_dtypes("number")
    return pd.get_dummies(table.assign(**(numbers - numbers.mean()) / numbers.std())).astype(np.float32)


KINDS = {
    "catboost": (in_catboost, as_categories),
    "mlflow": (in_a_registry, as_categories),
    "keras": (in_keras, as_numbers),
    "torch": (in_torch, as_numbers),
}


def measure(kind, table, members, release):
    (fit, encode), table = KINDS[kind], table[: members * 5 // 4]
    rows, labels = encode(table.drop(columns="income")), (table.income == ">50K").to_numpy(np.int64)
    model, ask, more = fit(rows[:members], labels[:members])
    model = model() if kind == "mlflow" else model

    whole = rows.assign(income=labels, key=range(len(rows)))
    options = {"id": "key", "shadows": SHADOWS, "max_tpr": 0.1, "release": release, "out": "out", **more}
    run = RunSummary.from_dict(shadowgraph.check(model, whole[:members], whole[members:], "income", **options).summary)

    answers = pd.read_parquet("out/answers.parquet")
    ours = scipy.special.softmax(np.stack(answers.logits), 1) if "logits" in answers else np.stack(answers.prediction)
    gap = np.abs(ours[:, 1] - ask(rows)[answers.id.astype(int)]).max()
    replicas = "fail" if unlike_replicas(run) else "pass"
    print(
        f"{kind}, {members:,} members: predictions within {gap:.0e}; replicas {replicas} (distance "
        f"{run.replication.distance:.3f}, between them {run.replication.between_replicas:.3f}); gate "
        f"{run.gate.outcome} at {run.leading.at(run.fpr).figure.value:.1%}",
        flush=True,
    )
    if run.gate.outcome == "undecided":
        print(f"  {run.gate.reason}", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--sizes", nargs="+", type=int, default=[3900, 39000])
    parser.add_argument("--release", default="file")
    given = parser.parse_args()
    table = pd.concat([adult(given.data, name) for name in ("train", "test")]).sample(frac=1, random_state=0)
    for kind in given.kinds:
        for members in given.sizes:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                measure(kind, table.reset_index(drop=True), members, given.release)


if __name__ == "__main__":
    main()
