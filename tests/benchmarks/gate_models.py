"""The real models that the gate's benchmark audits. Each is trained once, and its outputs are kept in a folder."""

import gzip
import io
import warnings
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from PIL import Image
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier as Boosting
from sklearn.ensemble import RandomForestClassifier as Forest
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

RECORDS = 20_000


def network(epochs, rate=0.001, width=128):
    return MLPClassifier((width,), batch_size=128, max_iter=epochs, learning_rate_init=rate, tol=0, n_iter_no_change=99)


DEAD = network(1, rate=1e-12)
RECIPES = {
    "adult": {
        "forest": Forest(50),
        "forest, leaves of 3": Forest(50, min_samples_leaf=3),
        "forest, leaves of 50": Forest(50, min_samples_leaf=50),
        "boosting, 200 trees": Boosting(max_iter=200, early_stopping=False, min_samples_leaf=10),
        "boosting, 60 trees": Boosting(max_iter=60, early_stopping=False),
        "tree of depth 6": DecisionTreeClassifier(max_depth=6),
        "logistic regression": LogisticRegression(C=0.1),
    },
    "cifar100": {"network, 20 epochs": network(20), "network, 8 epochs": network(8), "network, 1 epoch": network(1)},
    "mnist": {"network, 30 epochs": network(30, 0.003), "network, 2 epochs": network(2)},
}


@cache
def records(data, name):
    """Standardised features, and labels."""
    if name == "adult":
        table = pd.read_csv(Path(data, name, "train.csv.gz"), header=None, nrows=RECORDS)
        inputs, labels = pd.get_dummies(table.iloc[:, :-1]), pd.factorize(table.iloc[:, -1])[0]
    elif name == "cifar100":
        table = pq.read_table(sorted(Path(data, name).rglob("train*.parquet"))).slice(0, RECORDS)
        pictures = (Image.open(io.BytesIO(cell["bytes"])).resize((12, 12)) for cell in table["img"].to_pylist())
        inputs, labels = np.stack([np.ravel(each) for each in pictures]), table["fine_label"].to_numpy()
    else:
        pixels, labels = (
            np.frombuffer(gzip.decompress(next(Path(data, name).glob(pattern)).read_bytes()), np.uint8, offset=offset)
            for pattern, offset in (("train-images*", 16), ("train-labels*", 8))
        )
        inputs = pixels.reshape(-1, 14, 2, 14, 2)[:RECORDS].mean(axis=(2, 4)).reshape(RECORDS, -1)
    scaled = StandardScaler().fit_transform(np.asarray(inputs, dtype=np.float32)).clip(-6, 6)
    return scaled, labels[:RECORDS].astype(np.int64)


def outputs(data, kept, dataset, recipe, number, rows=RECORDS):
    """The table of one model, trained on half of the first `rows`. Models 2k and 2k + 1 take opposite halves."""
    inputs, labels = records(data, dataset)
    path = Path(kept, f"{dataset} {recipe} {number} {rows}.npy")
    seed = zlib.crc32(f"{dataset} {recipe} {number // 2}".encode())
    members = (np.random.default_rng(seed).permutation(rows) < rows // 2) ^ bool(number % 2)
    if not path.exists():
        model = clone(RECIPES[dataset].get(recipe, DEAD)).set_params(random_state=(seed + number) % 2**32)
        with warnings.catch_warnings(action="ignore"):  # A short training has not converged, on purpose.
            model.fit(inputs[:rows][members], labels[:rows][members])
        probabilities = np.zeros((rows, labels.max() + 1), dtype=inputs.dtype if dataset != "adult" else float)
        probabilities[:, model.classes_] = model.predict_proba(inputs[:rows])
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, probabilities)
    return {"id": np.arange(rows), "label": labels[:rows], "prediction": np.load(path), "member": members}
